//! Describes a layer of any kind to clients, from the summary of its source.

use tilery_geo::{Crs, TileGrid, Transformer};

use super::Layer;
use super::raster::MAX_DATES;
use super::stack::StackPart;
use crate::Error;
use crate::metadata::{
    LayerDescription, SourceSummary, TileRange, TilesetMetadata, TimeDimension, bounds_in_tms,
    fitting_zoom, limits, tms_suits, widened, width,
};
use crate::params::{Format, Parameters, Query};

/// Features have no resolution, so their tiles are advertised at least to the zoom that shows buildings.
const MIN_VECTOR_MAX_ZOOM: u8 = 20;

const METRES_PER_DEGREE: f64 = 110_000.0;

impl Layer {
    /// The layer's description. Zooms are those of Web Mercator.
    pub fn describe(&self) -> LayerDescription {
        let tms = &TileGrid::standard()[0];
        let SourceSummary { bounds, centre, sample, crs, zooms, details } =
            self.source.summary(tms);
        let styled_centre =
            self.styled_parts(Query("")).ok().and_then(|parts| Self::centre(&parts));
        let (centre, sample) = styled_centre.map_or((centre, sample), |centre| (centre, centre));
        let zoom = fitting_zoom(&bounds).saturating_add(2).min(zooms.1).max(zooms.0);
        let point =
            Transformer::new(&Crs::wgs84(), tms.crs()).apply(sample.0, sample.1.clamp(-85.0, 85.0));
        let (column, row) = point.and_then(|(x, y)| tms.tile_at(zoom, x, y)).unwrap_or_default();
        LayerDescription {
            id: self.id.clone(),
            title: self.title().into(),
            attribution: self.attribution().map(str::to_owned),
            bounds: [bounds.west, bounds.south, bounds.east, bounds.north],
            center: centre.into(),
            datum_shift: crs.as_ref().and_then(|crs| crs.datum_shift(centre)),
            crs: crs.map(|crs| crs.definition().to_owned()),
            minzoom: zooms.0,
            maxzoom: zooms.1,
            details,
            style: self.style(),
            address: self.address.clone(),
            extension: self.usual_format().extension(),
            sample_tile: (zoom, column, row),
        }
    }

    /// A point at which the styled parts show something, or `None` if the summary's centre will do.
    ///
    /// In a stack the point is on the smallest layer, where the others most likely have data too.
    fn centre(parts: &[StackPart<'_>]) -> Option<(f64, f64)> {
        if let [part] = parts {
            return part.layer.source.styled_centre(&part.overrides);
        }
        let tms = &TileGrid::standard()[0];
        let size = |summary: &SourceSummary| {
            width(&summary.bounds) + summary.bounds.north - summary.bounds.south
        };
        let measured = parts.iter().map(|part| (part.layer.source.summary(tms), part));
        let (summary, part) = measured.min_by(|a, b| size(&a.0).total_cmp(&size(&b.0)))?;
        part.layer.source.styled_centre(&part.overrides).or(Some(summary.centre))
    }

    /// The layer's tileset metadata in a query's style, which may change an overlay's fields and extent.
    pub fn tileset(&self, query: Query<'_>) -> Result<TilesetMetadata, Error> {
        if self.is_plain_table() {
            return Err(self.lacks("a map"));
        }
        let summary = self.source.summary(&TileGrid::standard()[0]);
        let (mut vector_layers, mut has_legend, mut buffer) = (Vec::new(), true, 0.0_f64);
        let parts = self.styled_parts(query)?;
        let centre = Self::centre(&parts).unwrap_or(summary.centre);
        let time = parts.iter().find_map(|part| part.layer.time_dimension(&part.overrides));
        for StackPart { layer, name, overrides: style } in parts {
            let algorithm = style.one("algorithm").unwrap_or_default().to_ascii_lowercase();
            has_legend &= !matches!(&*algorithm, "terrainrgb" | "terrarium");
            buffer = buffer.max(layer.source.margin(&style)?);
            vector_layers.extend(layer.source.vector_layers(&name, &style)?);
        }
        let degrees = widened(summary.bounds, buffer / METRES_PER_DEGREE);
        let (west, east) = if degrees.west < degrees.east {
            (degrees.west, degrees.east)
        } else {
            (-180.0, 180.0)
        };
        let side = width(&degrees).max(degrees.north - degrees.south);
        Ok(TilesetMetadata {
            id: self.id.clone(),
            address: self.address.clone(),
            title: self.title().into(),
            attribution: Some(self.credits().join("; ")).filter(|all| !all.is_empty()),
            bounds: [west, degrees.south, east, degrees.north],
            centre: centre.into(),
            zooms: summary.zooms.0..=summary.zooms.1,
            overview_zoom: ((720.0 / side).log2() as u8).max(summary.zooms.0).min(summary.zooms.1),
            has_legend: has_legend && self.stored_format().is_none(),
            stored_format: self.stored_format(),
            vector_layers,
            time,
            degrees,
            crs: summary.crs,
        })
    }

    /// The steps of the cube that the layer is, or that it clips.
    fn time_dimension(&self, style: &Parameters) -> Option<TimeDimension> {
        let Some(rasters) = self.source.rasters() else {
            if let Some(map) = self.source.map() {
                let of_part = |part: &StackPart<'_>| {
                    part.layer.time_dimension(&part.overrides.over(&part.layer.style))
                };
                return map.parts(style).iter().find_map(of_part);
            }
            let left = *self.source.members().first()?;
            return left.time_dimension(&style.over(&left.style));
        };
        let (values, default) = rasters.step_names(style, MAX_DATES)?;
        Some(TimeDimension { values, default })
    }

    /// Whether the layer is a cube that has time, or is made of one.
    pub fn has_time_dimension(&self) -> bool {
        let is_cube = self.source.rasters().is_some_and(|rasters| rasters.is_cube());
        (is_cube && self.source.accepts("datetime"))
            || (self.source.rasters().is_none()
                && self.source.members().iter().any(|it| it.has_time_dimension()))
    }

    /// Whether the layer, or any member of a stack, has vector tiles.
    pub fn has_vector_tiles(&self) -> bool {
        match self.source.stack() {
            Some(_) => self.source.members().iter().any(|layer| layer.has_features()),
            None => self.has_features() || self.stored_format() == Some(Format::Mvt),
        }
    }

    /// The tiles of a tile matrix set that show the layer, or `None` if none does.
    pub fn coverage(&self, tileset: &TilesetMetadata, tms: &TileGrid) -> Option<TileRange> {
        let is_stored = tileset.stored_format.is_some();
        let tms = match self.source.archive() {
            Some(archive) => archive.has_tms(tms.id()).then(|| archive.tms())?,
            None => tms,
        };
        let bounds = bounds_in_tms(tms, tileset.degrees)?.intersection(&tms.bounds())?;
        let max_zoom = if is_stored || tileset.vector_layers.is_empty() {
            self.source.summary(tms).zooms.1
        } else {
            let zoom = MIN_VECTOR_MAX_ZOOM.max(*tileset.zooms.end());
            tms.zoom_for(tms.crs().degree() * 360.0 / 256.0 / f64::from(zoom).exp2())
        };
        let first = if is_stored { *tileset.zooms.start() } else { 0 };
        let zooms = first.min(tms.max_zoom())..=max_zoom.min(tms.max_zoom());
        let limits: Vec<_> = zooms.filter_map(|zoom| limits(tms, zoom, &bounds)).collect();
        (!limits.is_empty()).then(|| TileRange { grid: tms.clone(), bounds, limits })
    }

    /// A stack's members, or else this layer, each with the parameters that it is drawn with.
    pub(super) fn styled_parts(&self, query: Query<'_>) -> Result<Vec<StackPart<'_>>, Error> {
        let mut parts = match self.source.stack() {
            Some(stack) => stack.parts(self, query)?,
            None => vec![StackPart {
                layer: self,
                name: self.id.clone(),
                overrides: Parameters::from_query(query)?,
            }],
        };
        parts.iter_mut().for_each(|part| part.overrides = part.overrides.over(&part.layer.style));
        Ok(parts)
    }

    /// The layer's tiles in each suitable tile matrix set. The others are served too, but not advertised.
    pub fn coverages(&self, tileset: &TilesetMetadata, sets: &[TileGrid]) -> Vec<TileRange> {
        sets.iter()
            .filter(|tms| tms_suits(tms, tileset))
            .filter_map(|tms| self.coverage(tileset, tms))
            .collect()
    }

    /// The `attribution` option, or else the archive's.
    fn attribution(&self) -> Option<&str> {
        let stored = || self.source.archive()?.archive.about().attribution.as_deref();
        self.options.attribution.as_deref().or_else(stored)
    }

    pub(super) fn credits(&self) -> Vec<&str> {
        if let Some(attribution) = self.attribution() {
            return vec![attribution];
        }
        let mut credits = Vec::new();
        for credit in self.source.members().into_iter().flat_map(|member| member.credits()) {
            if !credits.contains(&credit) {
                credits.push(credit);
            }
        }
        credits
    }
}
