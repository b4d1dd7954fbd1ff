//! Images of a layer.

mod admission;
mod archive;
mod cache;
mod content_coding;
mod grids;
mod plan;
mod remote_admission;
mod viewport;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tilery_decode::Description;
use tilery_render::{Combine, Output, Plan, RasterShape, Rendered, encode_webp};
use tilery_vector::{MvtTile, encode_mvt};

pub(crate) use self::admission::Admission;
pub use self::admission::Permit;
pub(crate) use self::cache::{Key, Tile, TileCache};
pub(crate) use self::grids::{Grids, archive_grid};
pub(crate) use self::plan::{check_stack, footprints_under, plan_of_warps};
pub(crate) use self::remote_admission::RemoteAdmission;
pub use self::viewport::Region;
pub(crate) use self::viewport::{
    Viewport, bounds_in, checked_bounds, checked_size, parse_crs, served_size,
};
use crate::Error;
use crate::engine::Engine;
use crate::layer::{Layer, LayerSource};
use crate::schedule::{Backend, lost_work};
use crate::style::{CompiledStyle, Format, Query, RenderSource};

/// Outlines in a vector tile may move by this share of its width: two of its cells.
const MVT_TOLERANCE: f64 = 2.0 / MvtTile::EXTENT as f64;
/// A larger image takes as many places in the queue as it has tiles.
pub(crate) const TILE_PIXELS: usize = 256 * 256;

/// A checked request, whose identity is known before anything is drawn.
#[derive(Debug)]
pub struct ImageRequest {
    compiled: Arc<CompiledStyle>,
    viewport: Viewport,
    format: Format,
    key: Key,
}

impl ImageRequest {
    pub(crate) fn new(compiled: Arc<CompiledStyle>, viewport: Viewport, format: Format) -> Self {
        let mut hasher = blake3::Hasher::new_keyed(compiled.identity.as_bytes());
        viewport.identify(&mut hasher);
        let hash = hasher.finalize();
        let key = Key::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]));
        Self { compiled, viewport, format, key }
    }

    /// The one asked for, unless the image is from an archive that mixes PNG and JPEG.
    pub fn format_of(&self, image: &Image) -> Format {
        let is_stored = matches!(self.compiled.source, RenderSource::Stored(..));
        let found =
            is_stored.then(|| Format::from_extension(tilery_archive::format_of(&image.bytes)));
        found.flatten().unwrap_or(self.format)
    }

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

impl Engine {
    /// Checks a request for an image.
    pub async fn request(
        &self,
        layer: &Layer,
        region: Region<'_>,
        format: Format,
        query: Query<'_>,
    ) -> Result<ImageRequest, Error> {
        let viewport = Viewport::of_region(region, &self.grids, &self.limits)?;
        let compiled = match &layer.data {
            LayerSource::Archive(archive) => {
                layer.stored_recipe(archive, region, (format, query))?
            }
            _ => self.compiled(layer, format, query).await?,
        };
        Ok(ImageRequest::new(compiled, viewport, format))
    }

    /// The image, from the cache or drawn now.
    pub async fn image(&self, request: &ImageRequest) -> Result<Image, Error> {
        let draw = async {
            let (width, height) = request.viewport.size;
            let weight = (width as usize * height as usize).div_ceil(TILE_PIXELS);
            let remote = self.remote_renders.admit(&request.compiled, weight);
            let _place = remote.unwrap_or_else(|| self.renders.admit(weight))?;
            let (file, backend) = self.draw(request).await?;
            self.metrics.count_tile(backend);
            Ok((file, backend))
        };
        let ((bytes, backend), was_cached) = self.tiles.get_or_render(request.key, draw).await?;
        Ok(Image { bytes, backend, was_cached })
    }

    async fn draw(
        &self,
        ImageRequest { compiled, viewport, format, .. }: &ImageRequest,
    ) -> Result<Tile, Error> {
        if let RenderSource::Stored(archive, place) = &compiled.source {
            return Ok((
                Box::pin(archive::read(archive, *place, viewport)).await?.into(),
                Backend::Cpu,
            ));
        } else if *format == Format::Mvt {
            return Ok((
                Box::pin(self.vector_tile(compiled, viewport)).await?.into(),
                Backend::Cpu,
            ));
        }
        let plan = self.plan_image(compiled, viewport, *format).await?;
        match self.scheduler.render(plan, &compiled.cost).await? {
            (Rendered::File(file), backend) => Ok((file, backend)),
            (Rendered::Pixels(picture), backend) => {
                let is_exact = compiled.is_exact;
                let encode = move || encode_webp(&picture, is_exact);
                Ok((self.encode(encode).await?.map_err(Error::Internal)?.into(), backend))
            }
            (Rendered::Blocks(_), _) => Err(lost_work()),
        }
    }

    /// Its result is the file, or the picture for a format that only the CPU encodes.
    pub(crate) async fn plan_image(
        &self,
        compiled: &CompiledStyle,
        viewport: &Viewport,
        format: Format,
    ) -> Result<Plan, Error> {
        let mut plan = self.plan_recipe(compiled, viewport).await?;
        if format != Format::Cog && compiled.blending.1 < 1.0 {
            plan = Plan::of_parts(vec![plan], Combine::Colours(vec![compiled.blend_layer(0)]));
        }
        plan.output = match (format, &compiled.source) {
            (Format::Png, _) => Output::Png,
            (Format::Jpeg, _) => Output::Jpeg,
            (Format::Cog, RenderSource::Warp(rasters, values)) => {
                viewport.describe(rasters, values)
            }
            (Format::Cog, source) => Output::Cog(Box::new(Description {
                rgb: matches!(source, RenderSource::Stack(_)),
                ..viewport.describe_burn(&plan.last_form())
            })),
            _ => Output::Pixels,
        };
        Ok(plan)
    }

    /// A stack's layers follow one another.
    pub(crate) async fn vector_tile(
        &self,
        compiled: &CompiledStyle,
        viewport: &Viewport,
    ) -> Result<Vec<u8>, Error> {
        let (mut tile, bounds, reach) =
            (Vec::new(), viewport.bounds, MvtTile::buffered(&viewport.bounds));
        for (in_stack, compiled) in compiled.layers() {
            let RenderSource::Features(features, listing) = &compiled.source else { continue };
            let near = self
                .near(features, |crs| bounds_in(&reach, &viewport.crs, crs), &viewport.crs)
                .await?;
            let name = if in_stack.is_empty() { listing.name.clone() } else { in_stack.into() };
            let fields = listing.fields.clone();
            let encode = move || {
                let (mut features, shifts) = near.geometry.find(&reach);
                features.retain(|&feature| near.chosen.has(feature as usize));
                encode_mvt(&MvtTile {
                    name: &name,
                    shapes: near.geometry.shapes((bounds.east - bounds.west) * MVT_TOLERANCE),
                    properties: &fields.of(&near.vectors),
                    features: &features,
                    bounds,
                    shifts: &shifts,
                })
            };
            tile.extend(self.encode(encode).await?);
        }
        Ok(tile)
    }

    /// Runs one of the encoders that only the CPU has.
    pub(crate) async fn encode<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        let metrics = Arc::clone(&self.metrics);
        let timed = move || {
            let (started, file) = (Instant::now(), work());
            metrics.time(Backend::Cpu, "encode", started.elapsed());
            file
        };
        self.scheduler.pools().run(timed).await
    }
}

impl Viewport {
    /// What a COG of burned values says about itself.
    pub(crate) fn describe_burn(&self, form: &RasterShape) -> Description {
        Description {
            place: Some((self.transform(), self.crs.to_geokeys())),
            nodata: form.missing.nodata(form.sample),
            ..Description::default()
        }
    }
}
