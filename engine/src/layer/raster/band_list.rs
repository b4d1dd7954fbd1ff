//! The definition of a `Bands` layer: named bands from several files or layers.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tilery_decode::Nodata;

use super::RasterLayer;
use crate::Error;
use crate::layer::record::{LayerDefinition, OpenContext, Rank};
use crate::layer::source::{LayerSource, SharedSource};
use crate::params::Parameters;
use crate::source::{
    BandDescription, BandType, Dataset, FileSource, NamedBand, RasterSource, is_remote,
    map_concurrently, product_encoding,
};
use crate::style::{ValueParams, Values};

const MAX_BANDS: usize = 1024;

/// One scene whose bands come from files and other layers, in the order in which they are listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BandsDefinition {
    pub(crate) bands: IndexMap<String, BandDefinition>,
}

/// Where one band of a `Bands` layer comes from: `url` or `layer`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "a band such as {\"url\":FILE} or {\"layer\":ID}")]
pub(crate) struct BandDefinition {
    /// The path or URL of a raster.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    /// The id of a raster layer.
    #[serde(skip_serializing_if = "Option::is_none")]
    layer: Option<String>,
    /// Rendering parameters that give one band, such as `bidx`, `expression` and `datetime`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    style: Map<String, Value>,
}

impl BandsDefinition {
    pub(crate) fn urls_mut(&mut self) -> Vec<&mut String> {
        self.bands.values_mut().filter_map(|band| band.url.as_mut()).collect()
    }

    pub(crate) fn urls(&self) -> impl Iterator<Item = &str> {
        self.bands.values().filter_map(|band| band.url.as_deref())
    }
}

impl LayerDefinition for BandsDefinition {
    /// A remote file comes first, so that the layer opens in the background.
    fn url(&self) -> Option<&str> {
        let url = self.urls().find(|url| is_remote(url)).or_else(|| self.urls().next());
        url.filter(|_| self.rank() == Rank::File)
    }

    /// A layer with members does not open in the background, so this covers its remote files too.
    fn is_refreshed(&self) -> bool {
        self.urls().any(|url| !is_remote(url) || self.rank() == Rank::Bands)
    }

    fn names_files(&self) -> bool {
        self.urls().next().is_some()
    }

    fn members(&self) -> Vec<&str> {
        self.bands.values().filter_map(|band| band.layer.as_deref()).collect()
    }

    fn rank(&self) -> Rank {
        if self.members().is_empty() { Rank::File } else { Rank::Bands }
    }

    fn open(&self, context: &OpenContext<'_>) -> Result<SharedSource, Error> {
        if !(1..=MAX_BANDS).contains(&self.bands.len()) {
            return Err(Error::Unusable(format!(
                "a Bands layer needs \"bands\", from 1 to {MAX_BANDS} of them, such as \
                 {{\"red\":{{\"url\":FILE}},\"nir\":{{\"layer\":ID}}}}"
            )));
        }
        let mut urls: Vec<_> = self.urls().collect();
        urls.sort_unstable();
        urls.dedup();
        let (opener, options) = (context.files, context.options);
        let files = map_concurrently(&urls, |url| match opener.open(url, options)? {
            FileSource::Raster(dataset) => Ok(dataset),
            _ => Err(Error::Unusable("its file is not a raster".into())),
        });
        let file = |url: &str| files[urls.partition_point(|other| *other < url)].clone();
        let open = |(name, band): (&String, &BandDefinition)| {
            let opened = check_name(name).and_then(|()| band.open(name, context, file));
            opened.map_err(|error| match error {
                Error::NotAllowed(cause) => {
                    Error::NotAllowed(format!("the band \"{name}\": {cause}"))
                }
                other => other.behind(format_args!("the band \"{name}\"")),
            })
        };
        let bands = self.bands.iter().map(open).collect::<Result<_, _>>()?;
        Ok(Arc::new(RasterLayer(RasterSource::of_bands(bands))))
    }
}

fn check_name(name: &str) -> Result<(), Error> {
    if name.is_empty() || name != name.trim() || name.contains([',', '`']) {
        let cause = "a name must not be empty, end in a space, or hold a comma or a backtick";
        return Err(Error::Unusable(cause.into()));
    }
    Ok(())
}

impl BandDefinition {
    fn open(
        &self,
        name: &str,
        context: &OpenContext<'_>,
        file: impl Fn(&str) -> Result<Arc<Dataset>, Error>,
    ) -> Result<NamedBand, Error> {
        let own = Parameters::from_value(&self.style)?;
        let (rasters, style) = match (&self.url, &self.layer) {
            (Some(url), None) => (RasterSource::of_file(file(url)?), own.clone()),
            (None, Some(id)) => {
                let layer = (context.member)(id)?;
                let rasters = layer.source.rasters().ok_or_else(|| {
                    Error::Unusable(format!("the layer \"{id}\" is {}", layer.source.kind_name()))
                })?;
                (Arc::clone(rasters), own.over(&layer.style))
            }
            _ => return Err(Error::Unusable("it needs either \"url\" or \"layer\"".into())),
        };
        (&RasterLayer(Arc::clone(&rasters)) as &dyn LayerSource).check_kind(&own)?;
        let (rasters, params) = (rasters.narrowed(&style)?, ValueParams::parse(&style, false)?);
        let values = Values::new(&params, &rasters)?;
        let shape = values.shape(&rasters, (1, 1));
        if shape.bands != 1 {
            return Err(Error::Unusable(format!(
                "it has {} bands; choose one with a style such as {{\"bidx\":1}}",
                shape.bands
            )));
        }
        let is_plain = values.is_stored() && values.composite.is_none();
        let is_plain = is_plain && !style.has_any(&["resampling", "alpha"]);
        if let Some(dataset) = rasters.single_file().filter(|_| is_plain) {
            return Ok(band_of_file(name, dataset, values.bands[0], params.nodata));
        }
        let meaning = values.meanings(&rasters).remove(0);
        let kind = BandType::new(shape.sample, shape.missing.nodata(shape.sample), false);
        let description = BandDescription {
            name: name.into(),
            aliases: Vec::new(),
            scaling: meaning.scaling,
            unit: meaning.unit,
            is_categorical: meaning.classes.is_some(),
            classes: meaning.classes,
            bit_fields: Vec::new(),
            kind: BandType { has_gaps: true, ..kind },
        };
        Ok(NamedBand::of_layer(description, rasters, style))
    }
}

/// A band as its file stores it, with what the file's product adds to that.
fn band_of_file(
    name: &str,
    dataset: &Arc<Dataset>,
    index: u32,
    nodata: Option<Nodata>,
) -> NamedBand {
    let (raster, mut band) =
        (&dataset.original, NamedBand::of_file(name, Arc::clone(dataset), index));
    let path = raster.source().path().to_string_lossy();
    let product = product_encoding(&path, raster.sample()).unwrap_or_default();
    if let Some(nodata) = nodata.or(product.nodata.filter(|_| raster.bands.nodata.is_none())) {
        band.set_nodata(nodata);
    }
    if let Some(scaling) = product.scaling.filter(|_| band.description.scaling == (1.0, 0.0)) {
        band.set_scaling(scaling);
    }
    band.description.classes = band.description.classes.take().or(product.classes);
    band.description.bit_fields = product.bit_fields;
    band.description.is_categorical |= product.is_categorical;
    band
}
