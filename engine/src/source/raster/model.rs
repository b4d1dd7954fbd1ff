//! The bands that all of a source's scenes share, and the type in which their values are merged.

use std::sync::Arc;

use tilery_catalogs::BitField;
use tilery_config::Limits;
use tilery_decode::{Bands, Missing, Nodata, Raster, SampleType};
use tilery_vector::FieldType;

use super::cube::CubeBands;
use super::placed::Placed;
use crate::Error;

/// What describes every scene of a source, so that one style suits them all.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is an independent fact")]
pub(crate) struct BandModel {
    pub(crate) bands: Bands,
    /// Other names of bands, such as STAC's common names.
    pub(crate) aliases: Vec<(String, u32)>,
    /// A sample type that holds every scene's values.
    pub(crate) sample: SampleType,
    /// The nodata value that all files share.
    pub(crate) nodata: Option<Nodata>,
    /// Each band's own type, where scenes have a file for each band. Otherwise it is empty.
    pub(crate) types: Vec<BandType>,
    /// The bands among `types` whose values are codes or flags, which must not be averaged.
    pub(crate) categorical: Vec<u32>,
    /// The named bits of quality bands, each with its band.
    pub(crate) bit_fields: Vec<(u32, BitField)>,
    /// For each band of a catalog's items, the key of its asset and its index in that file.
    pub(crate) assets: Vec<(String, u32)>,
    /// Whether the files differ in scale, offset or length unit. All are then converted to the first's.
    pub(crate) has_mixed_scales: bool,
    /// Whether every file has an alpha band, and whether every file has the type `sample`.
    pub(crate) all_have_alpha: bool,
    pub(crate) has_one_type: bool,
    /// Whether the files are black and white scans, read as 8-bit grey.
    pub(crate) is_grey: bool,
    /// Bits of a stored sample.
    pub(crate) bits: u32,
    pub(crate) limits: Limits,
    /// The name and type of each property of a catalog's items.
    pub(crate) fields: Vec<(String, FieldType)>,
    /// Set if the bands are a cube's variables.
    pub(crate) cube: Option<CubeBands>,
    /// The finest pixel grid of one scene.
    pub(crate) placed: Arc<Placed>,
}

/// The values of one band, over all scenes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BandType {
    pub(crate) sample: SampleType,
    pub(crate) nodata: Option<Nodata>,
    /// Whether the band may be missing where others have data, other than by its nodata value.
    pub(crate) has_gaps: bool,
    /// Whether stored values are scaled to give the band's.
    pub(crate) is_converted: bool,
}

impl BandType {
    /// A band as a file stores it, which may have to be converted.
    pub(crate) fn new(stored: SampleType, nodata: Option<Nodata>, is_converted: bool) -> Self {
        let sample = if is_converted { float_for(stored) } else { stored };
        Self { sample, nodata: nodata.filter(|_| !is_converted), has_gaps: false, is_converted }
    }

    /// The type that holds the values of both.
    pub(super) fn and(self, other: Self) -> Self {
        let is_alike = (self.sample, self.nodata) == (other.sample, other.nodata);
        Self {
            sample: self.sample.wider(other.sample),
            nodata: self.nodata.filter(|_| is_alike),
            has_gaps: self.has_gaps
                || other.has_gaps
                || (!is_alike && self.nodata.or(other.nodata).is_some()),
            is_converted: self.is_converted || other.is_converted,
        }
    }
}

/// A file's bands and type, and the nodata value that replaces its own.
pub(super) type FileBands<'a> = (&'a Bands, SampleType, Option<Nodata>);

impl BandModel {
    /// The model of files that each hold all bands. `first` describes them, and all pass [`check_member`].
    pub(super) fn of_files<'a>(
        (first, bits, limits): (&Bands, u32, Limits),
        placed: Arc<Placed>,
        files: impl Iterator<Item = FileBands<'a>> + Clone,
    ) -> Self {
        let has_mixed_scales = files.clone().any(|(bands, ..)| differs_in_scale(first, bands));
        let types = files.clone().map(|(_, sample, _)| sample);
        let widest = types.clone().reduce(SampleType::wider).unwrap_or(SampleType::U8);
        // Converted values have fractions, and may lie beyond the range of the stored type.
        let sample = if has_mixed_scales { float_for(widest) } else { widest };
        let all_have_alpha = files.clone().all(|(bands, ..)| bands.alpha.is_some());
        let mut rules = files.map(|(bands, sample, saved)| (sample, saved.or(bands.nodata)));
        let rule = |(sample, nodata)| (sample, Missing::new(sample, nodata));
        let shared = rules.next().filter(|&first| rules.all(|other| rule(other) == rule(first)));
        Self {
            bands: first.clone(),
            aliases: Vec::new(),
            sample,
            nodata: shared.and_then(|(_, nodata)| nodata).filter(|_| !has_mixed_scales),
            types: Vec::new(),
            has_mixed_scales,
            all_have_alpha,
            has_one_type: types.clone().all(|other| other == sample),
            is_grey: false,
            bits,
            limits,
            fields: Vec::new(),
            categorical: Vec::new(),
            bit_fields: Vec::new(),
            assets: Vec::new(),
            cube: None,
            placed,
        }
    }

    /// The model of scenes that have a file for each band. `types` is not empty.
    pub(super) fn of_bands(
        (bands, aliases): (Bands, Vec<(String, u32)>),
        types: Vec<BandType>,
        (placed, limits): (Arc<Placed>, Limits),
    ) -> Self {
        let all = types.iter().copied().fold(types[0], BandType::and);
        Self {
            bands,
            aliases,
            sample: all.sample,
            nodata: all.nodata,
            types,
            has_mixed_scales: false,
            all_have_alpha: false,
            has_one_type: false,
            is_grey: false,
            bits: 8 * all.sample.bytes() as u32,
            limits,
            fields: Vec::new(),
            categorical: Vec::new(),
            bit_fields: Vec::new(),
            assets: Vec::new(),
            cube: None,
            placed,
        }
    }

    /// Whether each band may be in a file of its own.
    pub(crate) fn has_band_files(&self) -> bool {
        !self.types.is_empty()
    }

    /// The type in which some bands are merged, which is not empty.
    pub(crate) fn type_of(&self, bands: &[u32]) -> BandType {
        let each = bands.iter().filter_map(|&band| self.types.get(band as usize).copied());
        each.reduce(BandType::and).unwrap_or(BandType {
            sample: self.sample,
            nodata: self.nodata,
            has_gaps: false,
            is_converted: self.has_mixed_scales,
        })
    }

    /// Checks that a file of a catalog, which was not opened with its layer, suits the model.
    pub(crate) fn check_file(&self, raster: &Raster) -> Result<(), Error> {
        check_member(&self.bands, &raster.bands)?;
        if !self.has_mixed_scales && differs_in_scale(&self.bands, &raster.bands) {
            return Err(Error::Unusable("its scale or offset differs from the mosaic's".into()));
        }
        check_type(raster.sample(), self.sample)
    }
}

/// Checks that values of the type `found` keep their worth as the type `merged`.
pub(crate) fn check_type(found: SampleType, merged: SampleType) -> Result<(), Error> {
    if merged.is_float() || found.wider(merged) == merged {
        return Ok(());
    }
    let (found, merged) = (found.name(), merged.name());
    Err(Error::Unusable(format!("it has {found} values where the layer has {merged}")))
}

/// Checks that `other` has the band layout of `first`, so that one style suits both.
pub(crate) fn check_member(first: &Bands, other: &Bands) -> Result<(), Error> {
    let (expected, count) = (first.values().len(), other.values().len());
    match () {
        () if count != expected => {
            Err(Error::Unusable(format!("it has {count} bands where the mosaic has {expected}")))
        }
        () if other.palette != first.palette => {
            Err(Error::Unusable("its palette differs from the mosaic's".into()))
        }
        () if other.min_is_white != first.min_is_white => {
            Err(Error::Unusable("it and the mosaic differ in whether 0 is white".into()))
        }
        () => Ok(()),
    }
}

fn differs_in_scale(first: &Bands, other: &Bands) -> bool {
    if first.scaling == other.scaling && first.units == other.units && first.alpha == other.alpha {
        return false;
    }
    let mut pairs = first.values().into_iter().zip(other.values());
    pairs.any(|(to, from)| conversion((other, from), (first, to)) != [1.0, 0.0])
}

/// The gain and offset from the stored values of one band to those of another.
pub(crate) fn conversion(from: (&Bands, u32), to: (&Bands, u32)) -> [f64; 2] {
    // A file that declares no unit is assumed to have the other's.
    let has_units = [from, to].iter().all(|(bands, band)| !bands.units[*band as usize].is_empty());
    let [from, to] = [from, to].map(|(bands, band)| {
        let metres = if has_units { bands.metres_per_unit(band) } else { 1.0 };
        let (scale, offset) = bands.scaling[band as usize];
        (scale * metres, offset * metres)
    });
    rescaling(from, to)
}

/// The gain and offset from values of one scale and offset to those of another.
pub(crate) fn rescaling(from: (f64, f64), to: (f64, f64)) -> [f64; 2] {
    if to.0 == 0.0 { [1.0, 0.0] } else { [from.0 / to.0, (from.1 - to.1) / to.0] }
}

/// The narrowest floating-point type that holds a type's values.
pub(crate) fn float_for(sample: SampleType) -> SampleType {
    sample.wider(SampleType::F32)
}
