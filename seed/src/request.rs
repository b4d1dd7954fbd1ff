//! A seeding request, and its validation.

use std::ops::RangeInclusive;
use std::sync::Arc;

use tilery_archive::Shard;
use tilery_engine::{Error, FilterMask, Format, Layer, Query, TilesetMetadata, checked_bounds};
use tilery_geo::{Bounds, Crs, TileGrid};
use tilery_vector::Shapes;

use crate::coverage::bounds_polygon;

/// Which tiles of a layer to make.
#[derive(Clone, Debug)]
pub struct SeedRequest {
    /// One zoom, or the first and the last as `8-14`; by default the layer's.
    pub zoom: Option<String>,
    /// Rendering parameters, as in a URL.
    pub query: String,
    /// The tiles' file extension.
    pub format: String,
    /// The device pixel ratio: 1, or 2 for `@2x`.
    pub scale: u32,
    /// The id of the tile matrix set; by default Web Mercator.
    pub grid: Option<String>,
    /// West, south, east and north, in degrees.
    pub bbox: Option<[f64; 4]>,
    /// A vector layer whose geometry the tiles must intersect.
    pub coverage: Option<Arc<Layer>>,
    /// The part of the tiles to make.
    pub shard: Shard,
}

impl SeedRequest {
    /// The format, and its usual extension.
    pub(crate) fn format(&self) -> Result<(Format, &'static str), Error> {
        let format =
            Format::from_extension(self.format.trim_start_matches('.')).ok_or_else(|| {
                let cause = format!("\"{}\" is not one of png, jpg, webp, tif, mvt", self.format);
                Error::parameter("format", cause)
            })?;
        if !(1..=2).contains(&self.scale) {
            return Err(Error::parameter("scale", format!("it is {}, not 1 or 2", self.scale)));
        }
        Ok((format, format.extension()))
    }

    /// The query, checked for typing errors.
    pub(crate) fn query(&self) -> Result<Query<'_>, Error> {
        let query = Query(self.query.trim_start_matches('?'));
        query.check_strictly().map(|()| query)
    }

    pub(crate) fn zooms(
        &self,
        tileset: &TilesetMetadata,
        tms: &TileGrid,
    ) -> Result<RangeInclusive<u8>, Error> {
        let Some(text) = &self.zoom else {
            let pixel = |zoom: u8| tms.crs().degree() * 360.0 / 256.0 / f64::from(zoom).exp2();
            let alike = |zoom: &u8| tms.zoom_for(pixel(*zoom));
            return Ok(alike(tileset.zooms.start())..=alike(tileset.zooms.end()));
        };
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (id, max_zoom) = (tms.id(), tms.max_zoom());
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first), Ok(last)) if first <= last && last <= max_zoom => Ok(first..=last),
            _ => Err(Error::parameter(
                "zoom",
                format!(
                    "\"{text}\" is not a zoom or a rising range such as 8-14, within {id}'s 0-{max_zoom}"
                ),
            )),
        }
    }

    /// The geometry that tiles must intersect, and its CRS.
    pub(crate) fn area(&self) -> Result<Option<(Arc<Shapes>, Crs)>, Error> {
        match (self.bbox, &self.coverage) {
            (Some(_), Some(_)) => Err(Error::parameter("bbox", "give it or a coverage, not both")),
            (None, None) => Ok(None),
            (None, Some(layer)) => {
                let vectors = layer.vectors("a coverage")?;
                let filter = layer.style.one("filter");
                let shapes =
                    vectors.filtered_shapes(&FilterMask::passing("coverage", filter, &vectors)?);
                if shapes.points().is_empty() {
                    let passing = filter.map_or("", |_| " that passes its saved filter");
                    return Err(Error::parameter(
                        "coverage",
                        format!("it has no geometry{passing}"),
                    ));
                }
                Ok(Some((shapes, vectors.crs.clone())))
            }
            (Some(bbox), None) => {
                let degrees @ Bounds { west, south, east, north } =
                    checked_bounds("bbox", bbox, &Crs::wgs84())?;
                if south < -90.0 || north > 90.0 || west.abs() > 360.0 || east - west > 360.0 {
                    return Err(Error::parameter("bbox", "it must be in degrees, longitude first"));
                }
                Ok(Some((bounds_polygon(degrees), Crs::wgs84())))
            }
        }
    }
}
