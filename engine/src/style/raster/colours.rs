//! Compiles the colours of a style, with defaults for the parameters that are left out.

use std::sync::Arc;

use tilery_decode::{Class, SampleType};
use tilery_render::{
    Algorithm, ColourMap, Paint, RasterBuffer, RasterShape, Rgba, Selection, Stage, Terrain,
    apply_stages,
};

use super::classes::Classes;
use super::meaning::class_of;
use super::params::{ColourParams, named_ramp};
use super::stretch::{BYTES, byte_ranges, percentile_ranges};
use super::values::Values;
use crate::Error;
use crate::band_statistics::{BandStatistics, Classifier};
use crate::cache_key::CacheKey;
use crate::params::Parameters;
use crate::source::{DefaultRamp, RasterSource};
use crate::style::legend::Legend;

/// Which statistics the default stretch needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StretchNeed {
    /// The ranges are known.
    None,
    /// Only whether bytes are too dark, or too alike, to tell apart.
    Brightness,
    /// The 2nd and 98th percentiles.
    Percentiles,
}

/// The compiled colours of a style.
#[derive(Debug)]
pub struct Colours {
    /// The stages that paint values.
    pub(crate) stages: Vec<Stage>,
    /// What the colours mean.
    pub(crate) legend: Legend,
    /// A hash of all that decides the stages, apart from the layer's content.
    pub(crate) key: blake3::Hash,
    /// Whether the colours stand for classes, which lossy compression would mix.
    pub(crate) has_classes: bool,
}

impl Colours {
    /// Rescales any number of bands to bytes, for a file of values rather than an image.
    pub fn rescaled(params: &ColourParams, shape: &RasterShape) -> Result<Self, Error> {
        let ranges = ranges_per_band(&params.ranges, shape.bands as usize);
        let calculation = Algorithm::Rescale(ranges.clone()).compile(ranges.len(), shape.sample);
        let calculation = calculation.map_err(|error| Error::parameter("rescale", error))?;
        let (stages, key) = (
            vec![Stage::Compute(Arc::new(calculation))],
            blake3::hash(bytemuck::cast_slice(&ranges)),
        );
        Ok(Self { legend: Legend::Scales(ranges, stages.clone()), stages, key, has_classes: false })
    }
}

/// The colours that `stages` give to pixels whose `bands` values lie side by side.
pub(crate) fn painted(samples: &[f64], bands: usize, stages: &[Stage]) -> Vec<Rgba> {
    let count = samples.len() / bands;
    if count == 0 {
        return Vec::new();
    }
    let mut image =
        RasterBuffer::new(RasterShape::new((count as u32, 1), bands as u32, SampleType::F64));
    let (values, alpha) = image.parts_mut::<f64>();
    values.copy_from_slice(samples);
    alpha.fill(255);
    let image = apply_stages(image, stages);
    let [red, green, blue] = [0, 1, 2].map(|channel| {
        let mut levels = vec![0.0; count];
        image.load(0, channel % image.shape().bands as usize, &mut levels);
        levels
    });
    (0..count)
        .map(|at| [red[at] as u8, green[at] as u8, blue[at] as u8, image.alpha()[at]])
        .collect()
}

fn ranges_per_band(ranges: &[[f64; 2]], bands: usize) -> Vec<[f64; 2]> {
    match ranges {
        [first, ..] if ranges.len() != bands => vec![*first; bands],
        _ => ranges.to_vec(),
    }
}

/// A request's colour parameters, checked against its values.
#[derive(Clone, Debug)]
pub struct Colouring {
    /// Empty until the default stretch is known.
    ranges: Vec<[f64; 2]>,
    /// The parameters, whose colour map a palette or an attribute table may supply.
    params: ColourParams,
    bands: usize,
    sample: SampleType,
    inverted: bool,
    premultiplied: bool,
    stretch: Stretch,
}

/// How a default stretch is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stretch {
    /// Bytes are shown as they are, if they are legible so.
    Picture,
    /// Values of any type are stretched.
    Measured,
    /// As `Measured`, with zero in the middle if the values lie on both sides of it.
    Diverging,
}

impl Colouring {
    /// Parses and checks the colour parameters for values that do not come from a raster.
    pub(crate) fn new(
        parameters: &Parameters,
        bands: usize,
        sample: SampleType,
    ) -> Result<Self, Error> {
        Self::checked(ColourParams::parse(parameters)?, bands, sample)
    }

    fn checked(params: ColourParams, bands: usize, sample: SampleType) -> Result<Self, Error> {
        if !matches!(bands, 1 | 3) {
            return Err(Error::BadParameter(format!(
                "an image shows 1 or 3 bands, not {bands}; choose them with bidx, or ask for .tif"
            )));
        }
        if params.has_map() && bands != 1 {
            return Err(Error::parameter(
                "colormap",
                format_args!("a colour map needs one band, not {bands}; choose it with bidx"),
            ));
        }
        let ranges = ranges_per_band(&params.ranges, bands);
        let stretch = Stretch::Picture;
        Ok(Self { ranges, params, bands, sample, inverted: false, premultiplied: false, stretch })
    }

    /// Checks the parameters against a raster's values, and adds what the file says about its
    /// colours.
    pub fn of_raster(
        params: ColourParams,
        values: &Values,
        rasters: &RasterSource,
    ) -> Result<Self, Error> {
        let (shape, bands) = (values.shape(rasters, (1, 1)), rasters.bands());
        let mut colouring = Self::checked(params, shape.bands as usize, shape.sample)?;
        if !colouring.is_rescaled() {
            colouring = colouring.or_palette(values, rasters);
        }
        let is_as_stored = values.is_stored() && !colouring.params.has_map();
        colouring.inverted = is_as_stored && bands.min_is_white && colouring.bands == 1;
        colouring.premultiplied = is_as_stored && bands.premultiplied;
        if rasters.is_cube() && colouring.bands == 1 {
            colouring.stretch = Stretch::Measured;
        }
        if let Some(product) = &values.terrain {
            product.add_default_colours(&mut colouring.params)?;
        }
        colouring.stages(&vec![BYTES; colouring.bands])?;
        Ok(colouring.with_known_range(values, rasters))
    }

    /// Uses the raster's palette, if the values index one and no colour map is set.
    #[must_use]
    pub fn or_palette(mut self, values: &Values, rasters: &RasterSource) -> Self {
        if let Some(palette) = &rasters.bands().palette
            && values.is_palette(rasters)
            && !self.params.has_map()
        {
            self.params.map =
                Some(ColourMap::discrete((0..).map(f64::from).zip(palette.iter().copied())));
            self.params.legend = Some(Legend::Palette(Arc::clone(palette)));
        }
        self
    }

    fn is_rescaled(&self) -> bool {
        !self.params.ranges.is_empty()
    }

    /// Whether neither the request nor a palette has chosen colours.
    pub(crate) fn is_default(&self) -> bool {
        !self.params.has_map() && self.params.formula.is_none() && !self.is_rescaled()
    }

    /// Uses an attribute table's colours. `present` lists the band's values, if they are a few
    /// integers.
    ///
    /// Names alone get contrasting colours, unless they only label some flags among measurements.
    pub(crate) fn with_table(mut self, classes: &[Class], present: Option<&[i64]>) -> Self {
        let mut classes = classes.to_vec();
        if classes.iter().all(|class| class.colour.is_none()) {
            let values = present.unwrap_or_default().iter().map(|&value| value as f64);
            let unnamed: Vec<_> =
                values.filter(|&value| class_of(&classes, value).is_none()).collect();
            let (name, steps) =
                if classes.len() + unnamed.len() <= 10 { ("tab10", 10) } else { ("tab20", 20) };
            let Some(ramp) =
                ColourMap::named(name).filter(|_| present.is_some() && unnamed.len() <= 1)
            else {
                return self;
            };
            classes.extend(unnamed.iter().map(|&value| Class {
                values: [value; 2],
                name: String::new(),
                colour: None,
            }));
            for (rank, class) in classes.iter_mut().enumerate() {
                class.colour = Some(ramp.at((256 * (rank % steps) + 128) / steps));
            }
        }
        let interval =
            |class: &Class| Some(([class.values[0], class.values[1].next_up()], class.colour?));
        // The first class that holds a value must win, and among intervals the last one does.
        let map =
            ColourMap::intervals(&classes.iter().rev().filter_map(interval).collect::<Vec<_>>());
        (self.params.map, self.params.legend) = (Some(map), Some(Legend::Table(classes)));
        Self { ranges: vec![BYTES], inverted: false, ..self }
    }

    /// Uses the ramp that suits a cube's variable, if the request has chosen no colours.
    pub(crate) fn or_default_ramp(mut self, values: &Values, rasters: &RasterSource) -> Self {
        let is_free = self.params.map.is_none() && self.params.formula.is_none();
        if self.stretch == Stretch::Picture || !is_free || values.terrain.is_some() {
            return self;
        }
        let is_derived = matches!(values.selection, Some(Selection::Count | Selection::Stdev));
        let own = rasters
            .default_ramp(values.bands[0])
            .filter(|_| !is_derived && values.bands.len() == 1);
        let ramp = own.unwrap_or(DefaultRamp::PLAIN);
        if ramp.is_diverging {
            self.stretch = Stretch::Diverging;
        }
        self.params.map = ColourMap::named(ramp.name);
        self
    }

    /// Uses `map` if no colour map is set.
    pub(crate) fn or_coloured(mut self, map: ColourMap) -> Self {
        self.params.map.get_or_insert(map);
        self
    }

    /// Sets the default stretch where the kind of values decides it.
    fn with_known_range(mut self, values: &Values, rasters: &RasterSource) -> Self {
        let is_bytes = self.sample == SampleType::U8;
        let known = match values.terrain_kind() {
            _ if self.is_rescaled() => None,
            _ if self.has_classes() => Some(BYTES),
            _ if values.algorithm.is_some() => is_bytes.then_some(BYTES),
            Some(Terrain::Slope) => Some([0.0, 90.0]),
            Some(Terrain::Aspect) => Some([0.0, 360.0]),
            Some(kind) if kind.keeps_heights() => None,
            Some(_) => Some(BYTES),
            None if let Some(cube) = rasters.model.cube
                && values.selection == Some(Selection::Count) =>
            {
                Some([0.0, cube.steps as f64])
            }
            None if self.stretch != Stretch::Picture => None,
            None if values.selection == Some(Selection::Count) && values.calculation.is_none() => {
                Some([0.0, rasters.scenes.len().clamp(1, 10) as f64])
            }
            None if rasters.model.is_grey => Some(BYTES),
            None if is_bytes && rasters.model.bits < 8 => {
                Some([0.0, f64::from((1 << rasters.model.bits) - 1)])
            }
            None => (is_bytes
                && (self.params.formula.is_some() && self.bands == 3 || self.params.map.is_some()))
            .then_some(BYTES),
        };
        self.ranges.extend(known.into_iter().flat_map(|range| vec![range; self.bands]));
        self
    }

    /// Whether values are looked up as they are, so that one between two classes has no colour.
    pub fn has_classes(&self) -> bool {
        matches!(self.params.map, Some(ColourMap::Classes { .. })) || self.params.classes.is_some()
    }

    /// How the breaks of `classes` are to be found in the data, until [`Self::set_breaks`] has them.
    pub(crate) fn classifier(&self) -> Option<Classifier> {
        if let Some(Classes::Wanted(classifier)) = self.params.classes {
            Some(classifier)
        } else {
            None
        }
    }

    pub(crate) fn set_breaks(&mut self, breaks: Vec<f64>) {
        self.params.classes = Some(Classes::Breaks { breaks, are_given: false });
    }

    /// Which statistics [`Self::finish`] needs.
    pub fn need(&self) -> StretchNeed {
        match self.sample {
            _ if !self.ranges.is_empty() => StretchNeed::None,
            SampleType::U8 if self.stretch == Stretch::Picture => StretchNeed::Brightness,
            _ => StretchNeed::Percentiles,
        }
    }

    /// Compiles the colours, with a default stretch from the statistics that [`Self::need`] names.
    pub fn finish(
        self,
        statistics: &[BandStatistics],
        selection: Option<Selection>,
    ) -> Result<Colours, Error> {
        let stretch = |range: [f64; 2]| match range {
            [low, high] if selection == Some(Selection::Stdev) => [0.0, (high - low) / 2.0],
            [low, high] if self.stretch == Stretch::Diverging && low < 0.0 && high > 0.0 => {
                [low.min(-high), high.max(-low)]
            }
            range => range,
        };
        let mut ranges = match self.need() {
            StretchNeed::None => self.ranges.clone(),
            StretchNeed::Brightness => byte_ranges(statistics),
            StretchNeed::Percentiles => {
                percentile_ranges(statistics).into_iter().map(stretch).collect()
            }
        };
        ranges.resize(self.bands, BYTES);
        self.finish_over(ranges)
    }

    /// Compiles the colours of one band. `range` gives the default stretch, if one is needed.
    pub(crate) fn finish_with(self, range: impl FnOnce() -> [f64; 2]) -> Result<Colours, Error> {
        let known = self.ranges.first().copied().or(self.has_classes().then_some(BYTES));
        self.finish_over(vec![known.unwrap_or_else(range)])
    }

    /// Compiles the colours, stretched over one range for each band.
    pub fn finish_over(mut self, ranges: Vec<[f64; 2]>) -> Result<Colours, Error> {
        let mut breaks = Vec::<f64>::new();
        if let Some(classes) = &self.params.classes {
            let ramp = self.params.map.take().map_or_else(|| named_ramp("viridis"), Ok)?;
            let classes = classes.coloured(&ramp)?;
            breaks.extend(classes.breaks.iter().chain([&f64::from(classes.are_given)]));
            self.params.map = Some(ColourMap::intervals(&classes.intervals()));
            self.params.legend = Some(Legend::Breaks(classes));
        }
        let (stages, has_classes) = (self.stages(&ranges)?, self.has_classes());
        // A palette or an attribute table follows from the layer's content, which the style's key
        // holds.
        let key = CacheKey::new(&blake3::hash(bytemuck::cast_slice(&ranges)))
            .field(&self.params)
            .field((has_classes, &breaks[..]))
            .field((self.inverted, self.premultiplied))
            .finish();
        let legend = self.params.legend.unwrap_or_else(|| Legend::Scales(ranges, stages.clone()));
        Ok(Colours { stages, legend, key, has_classes })
    }

    fn stages(&self, ranges: &[[f64; 2]]) -> Result<Vec<Stage>, Error> {
        let mut paint = Paint::stretching(ranges.to_vec());
        if self.premultiplied {
            paint = paint.unmultiplied();
        }
        if self.inverted {
            paint.add_curve(0, |level| 255 - level);
        }
        let mut stages = Vec::new();
        if let Some(formula) = &self.params.formula {
            (stages, paint) =
                formula.after(paint).map_err(|error| Error::parameter("color_formula", error))?;
        }
        if let Some(map) = &self.params.map {
            // As in TiTiler, classes apply to the stretched levels when there is a stretch.
            let of_levels = self.is_rescaled() || self.sample == SampleType::U8;
            paint = paint.with_colours(if of_levels { map.for_bytes() } else { map.clone() });
        }
        if !(paint.keeps_bytes() && (self.sample == SampleType::U8 || !stages.is_empty())) {
            stages.push(Stage::Paint(Arc::new(paint)));
        }
        Ok(stages)
    }
}
