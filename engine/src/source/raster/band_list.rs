//! Makes scenes out of bands that lie in separate files or layers.

use std::sync::Arc;

use tilery_catalogs::BitField;
use tilery_config::Limits;
use tilery_decode::{Bands, Classes, Nodata, Palette};

use super::RasterSource;
use super::dataset::Dataset;
use super::files::SceneFile;
use super::model::{BandModel, BandType};
use super::placed::Placed;
use super::scene::{BandSource, Scene, SceneBand, SceneContent};
use crate::cache_key::CacheKey;
use crate::params::Parameters;

/// What a source says about one of its bands.
#[derive(Clone, Debug)]
pub(crate) struct BandDescription {
    pub(crate) name: String,
    pub(crate) aliases: Vec<String>,
    /// From the band's values to physical ones.
    pub(crate) scaling: (f64, f64),
    pub(crate) unit: String,
    pub(crate) classes: Option<Classes>,
    pub(crate) bit_fields: Vec<BitField>,
    /// Whether the values are codes or flags, which must not be averaged.
    pub(crate) is_categorical: bool,
    pub(crate) kind: BandType,
}

impl BandDescription {
    /// A band of a file, as the file describes it.
    pub(super) fn of_file(name: &str, bands: &Bands, band: u32, kind: BandType) -> Self {
        let palette = bands.palette.as_ref().filter(|_| band == 0).map(palette_classes);
        let classes = bands.classes.get(&band).cloned().or(palette);
        Self {
            name: name.into(),
            aliases: Vec::new(),
            scaling: bands.scaling[band as usize],
            unit: bands.units[band as usize].clone(),
            is_categorical: classes.is_some(),
            classes,
            bit_fields: Vec::new(),
            kind,
        }
    }

    /// Adds the bit fields that another scene has in this band.
    pub(super) fn add_bit_fields(&mut self, fields: Vec<BitField>) {
        /// Bounds what a catalog of many layouts can add.
        const MAX_BIT_FIELDS: usize = 256;
        for field in fields {
            if self.bit_fields.len() < MAX_BIT_FIELDS && !self.bit_fields.contains(&field) {
                self.bit_fields.push(field);
                self.is_categorical = true;
            }
        }
    }
}

/// A palette as classes, since only a whole file can have a palette.
fn palette_classes(palette: &Palette) -> Classes {
    let class = |(value, &colour): (u32, _)| tilery_decode::Class {
        values: [value.into(); 2],
        name: String::new(),
        colour: Some(colour),
    };
    (0..).zip(palette.iter()).map(class).collect()
}

impl BandModel {
    /// The model of some bands, which are not empty. Those called red, green and blue are its true colour.
    pub(super) fn describing(all: Vec<BandDescription>, grid: (Arc<Placed>, Limits)) -> Self {
        let (mut bands, mut aliases, mut types) = (Bands::default(), Vec::new(), Vec::new());
        let categorical = (0..).zip(&all).filter(|(_, band)| band.is_categorical);
        let categorical = categorical.map(|(index, _)| index).collect();
        let mut bit_fields = Vec::new();
        for (index, band) in (0..).zip(all) {
            // Where scenes disagree on a field, it would be read from the wrong bits of some.
            let is_agreed =
                |field: &&BitField| !band.bit_fields.iter().any(|other| other.contradicts(field));
            let agreed = band.bit_fields.iter().filter(is_agreed);
            bit_fields.extend(agreed.map(|field| (index, field.clone())));
            bands.names.push(band.name);
            bands.scaling.push(band.scaling);
            bands.units.push(band.unit);
            bands.metadata.push(std::collections::BTreeMap::new());
            bands.classes.extend(band.classes.map(|classes| (index, classes)));
            aliases.extend(band.aliases.into_iter().map(|alias| (alias, index)));
            types.push(band.kind);
        }
        let names = || bands.names.iter().zip(0..).chain(aliases.iter().map(|(a, at)| (a, *at)));
        let find = |colour: &str| names().find(|(name, _)| name.eq_ignore_ascii_case(colour));
        let [red, green, blue] = ["red", "green", "blue"].map(|colour| Some(find(colour)?.1));
        let named = red.zip(green).zip(blue).map(|((red, green), blue)| [red, green, blue]);
        bands.true_colour = named.or_else(|| bands.described_colours());
        Self { categorical, bit_fields, ..Self::of_bands((bands, aliases), types, grid) }
    }
}

/// One band of a scene that is put together from files and layers.
#[derive(Clone, Debug)]
pub(crate) struct NamedBand {
    pub(crate) description: BandDescription,
    band: SceneBand,
    placed: Arc<Placed>,
    fingerprint: blake3::Hash,
    limits: Limits,
}

impl NamedBand {
    /// A band of a file, counted from 0, which the file must have.
    pub(crate) fn of_file(name: &str, dataset: Arc<Dataset>, band: u32) -> Self {
        let raster = &dataset.original;
        let kind = BandType {
            has_gaps: raster.bands.alpha.is_some() || raster.levels[0].mask.is_some(),
            ..BandType::new(raster.sample(), raster.bands.nodata, false)
        };
        Self {
            description: BandDescription::of_file(name, &raster.bands, band, kind),
            placed: Arc::clone(&dataset.placed),
            fingerprint: CacheKey::new(&dataset.fingerprint).field(band).finish(),
            limits: raster.limits,
            band: SceneBand {
                source: BandSource::File(SceneFile::Open(dataset), band),
                scaling: None,
                nodata: None,
            },
        }
    }

    /// The one band that another source gives with `parameters`. Its scenes are picked already.
    pub(crate) fn of_layer(
        description: BandDescription,
        rasters: Arc<RasterSource>,
        parameters: Parameters,
    ) -> Self {
        Self {
            placed: rasters.whole_grid(),
            fingerprint: CacheKey::new(&rasters.fingerprint).field(&parameters).finish(),
            limits: rasters.model.limits,
            band: SceneBand {
                source: BandSource::Layer(rasters, Arc::new(parameters)),
                scaling: Some(description.scaling),
                nodata: None,
            },
            description,
        }
    }

    /// Replaces the file's nodata value.
    pub(crate) fn set_nodata(&mut self, nodata: Nodata) {
        self.band.nodata = Some(nodata);
        self.description.kind.nodata = Some(nodata);
        self.fingerprint = CacheKey::new(&self.fingerprint).field(&*nodata.to_string()).finish();
    }

    /// Replaces the file's scale and offset, which `unscale` applies.
    pub(crate) fn set_scaling(&mut self, scaling: (f64, f64)) {
        (self.description.scaling, self.band.scaling) = (scaling, Some(scaling));
        self.fingerprint = CacheKey::new(&self.fingerprint).field(scaling).finish();
    }
}

impl RasterSource {
    /// One scene of some bands, which are not empty and may differ in CRS, extent and resolution.
    pub(crate) fn of_bands(mut bands: Vec<NamedBand>) -> Arc<Self> {
        let grids: Vec<_> = bands.iter().map(|band| Arc::clone(&band.placed)).collect();
        let placed = Placed::covering(&grids).unwrap_or_else(|| Arc::clone(&grids[0]));
        let (mut key, whole) = (CacheKey::new(&blake3::hash(b"bands")), &placed.placement);
        for band in &mut bands {
            key.field(&*band.description.name).field(band.fingerprint);
            let part = &band.placed.placement;
            band.description.kind.has_gaps |=
                part.crs() != whole.crs() || part.bounds() != whole.bounds();
        }
        let content =
            SceneContent::Bands(bands.iter().map(|band| Some(band.band.clone())).collect());
        let scene = Scene::new("bands", content, Arc::clone(&placed), key.finish());
        let limits = bands[0].limits;
        let descriptions = bands.into_iter().map(|band| band.description).collect();
        let model = Arc::new(BandModel::describing(descriptions, (placed, limits)));
        let layers: Vec<_> = scene.layers().cloned().collect();
        Arc::new(Self::of_scenes(vec![Arc::new(scene)], model, false).following(&layers))
    }
}
