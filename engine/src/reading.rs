//! Images and values of a layer.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde_json::Value;
use tilery_decode::{Sample, SampleType};
use tilery_geo::{Bounds, Crs, Transformer};
use tilery_render::{Output, Picture, Rendered, encode_jpeg, encode_webp};

use crate::planner::Frame;
use crate::style::Recipe;
use crate::tile_cache::{Key, Tile};
use crate::{Backend, Engine, Error, Format, Layer, Query};

const LONGEST_SIDE: u32 = 4096;
/// A point is read as a pixel this much smaller than the source's.
const POINT_SHARE: f64 = 1.0 / 1024.0;

/// Which part of the world an image shows.
#[derive(Clone, Copy, Debug)]
pub enum Region<'a> {
    /// A tile.
    Tile {
        /// The grid's id; by default Web Mercator.
        grid: Option<&'a str>,
        /// Zoom, column and row.
        place: [u64; 3],
        /// How many times the grid's tile size.
        scale: u32,
    },
    /// Any window.
    Window {
        /// Its coordinate system; by default WGS 84.
        crs: Option<&'a str>,
        /// West, south, east and north.
        bounds: [f64; 4],
        /// Width and height in pixels.
        size: [u64; 2],
    },
}

/// A checked request, whose identity is known before anything is drawn.
#[derive(Debug)]
pub struct ImageRequest {
    layer: Arc<Layer>,
    recipe: Arc<Recipe>,
    frame: Frame,
    format: Format,
    key: Key,
}

impl ImageRequest {
    /// Equal for requests with the same pixels, on any back end and after any restart.
    pub fn key(&self) -> u128 {
        self.key
    }
}

/// A finished image.
#[derive(Debug)]
pub struct Image {
    /// The file.
    pub bytes: Bytes,
    /// What drew it.
    pub backend: Backend,
    /// Whether it was drawn for another request.
    pub was_cached: bool,
}

/// A layer's values at one place.
#[derive(Debug, Serialize)]
pub struct PointValues {
    coordinates: [f64; 2],
    /// Null where there is no data.
    values: Vec<Value>,
    band_names: Vec<String>,
}

impl Engine {
    /// Checks a request for an image.
    pub async fn request(
        &self,
        layer: Arc<Layer>,
        region: Region<'_>,
        format: Format,
        query: Query<'_>,
    ) -> Result<ImageRequest, Error> {
        let frame = self.frame(region)?;
        let recipe = self.recipe(&layer, format, query).await?;
        let Bounds { west, south, east, north } = frame.bounds;
        let mut hasher = blake3::Hasher::new_keyed(recipe.identity.as_bytes());
        for number in [west, south, east, north, frame.size.0.into(), frame.size.1.into()] {
            hasher.update(&number.to_le_bytes());
        }
        let hash = hasher.update(frame.crs.definition().as_bytes()).finalize();
        let key = Key::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]));
        Ok(ImageRequest { layer, recipe, frame, format, key })
    }

    /// The image, from the cache or drawn now.
    pub async fn image(&self, request: &ImageRequest) -> Result<Image, Error> {
        let ((bytes, backend), was_cached) =
            self.tiles.get_or_render(request.key, self.draw(request)).await?;
        Ok(Image { bytes, backend, was_cached })
    }

    async fn draw(
        &self,
        ImageRequest { layer, recipe, frame, format, .. }: &ImageRequest,
    ) -> Result<Tile, Error> {
        let output = match format {
            Format::Png => Output::Png,
            Format::Cog => frame.describe(&layer.rasters, &recipe.values),
            Format::Jpeg | Format::WebP => Output::Picture,
        };
        let plan =
            self.plan(&layer.rasters, &recipe.values, &recipe.colours, frame, output).await?;
        let (rendered, backend) = self.scheduler.render(plan, &recipe.cost).await?;
        let file = match rendered {
            Rendered::File(file) => file,
            Rendered::Picture(picture) => {
                let (is_jpeg, is_exact, metrics) =
                    (*format == Format::Jpeg, recipe.is_exact, Arc::clone(&self.metrics));
                let encode = move || {
                    let started = std::time::Instant::now();
                    let file = if is_jpeg {
                        encode_jpeg(&picture)
                    } else {
                        encode_webp(&picture, is_exact)
                    };
                    metrics.time(Backend::Cpu, "encode", started.elapsed());
                    file
                };
                self.scheduler.pools().run(encode).await?.map_err(Error::Internal)?
            }
        };
        self.metrics.count_tile(backend);
        // Spare capacity would be memory that the cache does not weigh.
        Ok((file.into_boxed_slice().into(), backend))
    }

    fn frame(&self, region: Region<'_>) -> Result<Frame, Error> {
        match region {
            Region::Tile { grid, place: [z, x, y], scale } => {
                let grid = self.grids.get(grid)?;
                let zoom = u8::try_from(z).unwrap_or(u8::MAX);
                let outside = |limits| {
                    Error::NotFound(format!(
                        "the tile {z}/{x}/{y} is outside {}, which has {limits}",
                        grid.id()
                    ))
                };
                let ((columns, rows), size) = grid
                    .matrix_size(zoom)
                    .zip(grid.tile_size(zoom))
                    .ok_or_else(|| outside(format!("zooms 0 to {}", grid.max_zoom())))?;
                let bounds = u32::try_from(x)
                    .ok()
                    .zip(u32::try_from(y).ok())
                    .and_then(|(x, y)| grid.tile_bounds(zoom, x, y));
                let bounds = bounds.ok_or_else(|| {
                    outside(format!("{columns} columns and {rows} rows at that zoom"))
                })?;
                Ok(Frame {
                    crs: grid.crs().clone(),
                    bounds,
                    size: (size.0 * scale, size.1 * scale),
                })
            }
            Region::Window { crs, bounds: [west, south, east, north], size: [width, height] } => {
                let crs = parse_crs(crs)?;
                // West beyond east is how a box across the antimeridian is written.
                let east = east + Frame::period(&crs).filter(|_| east < west).unwrap_or(0.0);
                if ![east - west, north - south].iter().all(|side| (1e-12..1e12).contains(side)) {
                    return Err(Error::parameter(
                        "bbox",
                        "it must be west,south,east,north, with west below east and south below north",
                    ));
                }
                match (width.min(height), width.max(height)) {
                    (0, _) => {
                        Err(Error::parameter("size", "the width and the height must be at least 1"))
                    }
                    (_, longest) if longest > LONGEST_SIDE.into() => Err(Error::TooLarge(format!(
                        "the image is {width} x {height} pixels, and the limit is {LONGEST_SIDE} a side"
                    ))),
                    _ => Ok(Frame {
                        crs,
                        bounds: Bounds { west, south, east, north },
                        size: (width as u32, height as u32),
                    }),
                }
            }
        }
    }

    /// The values that a `.tif` would have at a place, given in `crs` or in WGS 84.
    pub async fn point(
        &self,
        layer: &Layer,
        [x, y]: [f64; 2],
        crs: Option<&str>,
        query: Query<'_>,
    ) -> Result<PointValues, Error> {
        let (rasters, given) = (&layer.rasters, parse_crs(crs)?);
        let in_degrees = if given == Crs::wgs84() {
            Some((x, y))
        } else {
            Transformer::new(&given, &Crs::wgs84()).apply(x, y)
        };
        if !in_degrees.is_some_and(|(lon, lat)| lon.abs() <= 540.0 && lat.abs() <= 90.0) {
            return Err(Error::parameter(
                "point",
                format_args!("{x},{y} is not on Earth; the order is longitude,latitude"),
            ));
        }
        let recipe = self.recipe(layer, Format::Cog, query).await?;
        let (own_rasters, own_crs) = (Arc::clone(rasters), given.clone());
        let views = self.scheduler.pools().run(move || own_rasters.views(&own_crs)).await?;
        let density =
            views.each.iter().filter_map(tilery_geo::View::density).reduce(f64::max).unwrap_or(1e6);
        // A slope needs neighbours a source pixel away.
        let half = if recipe.values.needs_border() { 0.5 } else { 0.5 * POINT_SHARE } / density;
        let frame = Frame {
            crs: given,
            bounds: Bounds { west: x - half, south: y - half, east: x + half, north: y + half },
            size: (1, 1),
        };
        let picture = self
            .scheduler
            .read(self.plan(rasters, &recipe.values, &[], &frame, Output::Picture).await?)
            .await?;
        let values: Vec<_> =
            (0..picture.form().bands as usize).map(|band| first_value(&picture, band)).collect();
        let band_names = match &recipe.values.terrain {
            Some((terrain, _)) => vec![terrain.name().to_owned(); values.len()],
            None => recipe.values.names.clone(),
        };
        Ok(PointValues { coordinates: [x, y], values, band_names })
    }
}

fn parse_crs(text: Option<&str>) -> Result<Crs, Error> {
    text.map_or_else(|| Ok(Crs::wgs84()), Crs::parse)
        .map_err(|error| Error::parameter("crs", error))
}

/// Integers stay integers, so that 64-bit ones are exact.
fn first_value(picture: &Picture, band: usize) -> Value {
    let mut value = [0.0];
    picture.load(0, band, &mut value);
    match picture.form().sample {
        _ if picture.alpha()[0] == 0 || value[0].is_nan() => Value::Null,
        SampleType::F32 | SampleType::F64 => value[0].into(),
        SampleType::U64 => picture.values::<u64>()[band].into(),
        SampleType::I64 => picture.values::<i64>()[band].into(),
        _ => i64::from_f64(value[0]).into(),
    }
}
