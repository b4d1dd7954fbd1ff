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
use tilery_render::{Combine, Form, Output, Plan, Rendered, encode_webp};
use tilery_vector::{MvtTile, encode_mvt};

pub(crate) use self::admission::Admission;
pub use self::admission::Place;
pub(crate) use self::cache::{Key, Tile, TileCache};
pub(crate) use self::grids::{Grids, archive_grid};
pub(crate) use self::plan::{check_stack, footprints_under, plan_of_warps};
pub(crate) use self::remote_admission::RemoteQueues;
pub use self::viewport::Region;
pub(crate) use self::viewport::{Frame, box_in, checked_box, checked_size, parse_crs, served_size};
use crate::Error;
use crate::engine::Engine;
use crate::layer::{Data, Layer};
use crate::schedule::{Backend, lost_work};
use crate::style::{Format, Making, Query, Recipe};

/// Outlines in a vector tile may move by this share of its width: two of its cells.
const MVT_TOLERANCE: f64 = 2.0 / MvtTile::EXTENT as f64;
/// A larger image takes as many places in the queue as it has tiles.
pub(crate) const TILE_PIXELS: usize = 256 * 256;

/// A checked request, whose identity is known before anything is drawn.
#[derive(Debug)]
pub struct ImageRequest {
    recipe: Arc<Recipe>,
    frame: Frame,
    format: Format,
    key: Key,
}

impl ImageRequest {
    pub(crate) fn new(recipe: Arc<Recipe>, frame: Frame, format: Format) -> Self {
        let mut hasher = blake3::Hasher::new_keyed(recipe.identity.as_bytes());
        frame.identify(&mut hasher);
        let hash = hasher.finalize();
        let key = Key::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]));
        Self { recipe, frame, format, key }
    }

    /// The one asked for, unless the image is from an archive that mixes PNG and JPEG.
    pub fn format_of(&self, image: &Image) -> Format {
        let is_stored = matches!(self.recipe.making, Making::Stored(..));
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
        let frame = Frame::of_region(region, &self.grids, &self.limits)?;
        let recipe = match &layer.data {
            Data::Archive(archive) => layer.stored_recipe(archive, region, (format, query))?,
            _ => self.recipe(layer, format, query).await?,
        };
        Ok(ImageRequest::new(recipe, frame, format))
    }

    /// The image, from the cache or drawn now.
    pub async fn image(&self, request: &ImageRequest) -> Result<Image, Error> {
        let draw = async {
            let (width, height) = request.frame.size;
            let weight = (width as usize * height as usize).div_ceil(TILE_PIXELS);
            let remote = self.remote_renders.admit(&request.recipe, weight);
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
        ImageRequest { recipe, frame, format, .. }: &ImageRequest,
    ) -> Result<Tile, Error> {
        if let Making::Stored(archive, place) = &recipe.making {
            return Ok((
                Box::pin(archive::read(archive, *place, frame)).await?.into(),
                Backend::Cpu,
            ));
        } else if *format == Format::Mvt {
            return Ok((Box::pin(self.vector_tile(recipe, frame)).await?.into(), Backend::Cpu));
        }
        let plan = self.plan_image(recipe, frame, *format).await?;
        match self.scheduler.render(plan, &recipe.cost).await? {
            (Rendered::File(file), backend) => Ok((file, backend)),
            (Rendered::Picture(picture), backend) => {
                let is_exact = recipe.is_exact;
                let encode = move || encode_webp(&picture, is_exact);
                Ok((self.encode(encode).await?.map_err(Error::Internal)?.into(), backend))
            }
            (Rendered::Blocks(_), _) => Err(lost_work()),
        }
    }

    /// Its result is the file, or the picture for a format that only the CPU encodes.
    pub(crate) async fn plan_image(
        &self,
        recipe: &Recipe,
        frame: &Frame,
        format: Format,
    ) -> Result<Plan, Error> {
        let mut plan = self.plan_recipe(recipe, frame).await?;
        if format != Format::Cog && recipe.coat.1 < 1.0 {
            plan = Plan::of_parts(vec![plan], Combine::Colours(vec![recipe.as_coat(0)]));
        }
        plan.output = match (format, &recipe.making) {
            (Format::Png, _) => Output::Png,
            (Format::Jpeg, _) => Output::Jpeg,
            (Format::Cog, Making::Warp(rasters, values)) => frame.describe(rasters, values),
            (Format::Cog, making) => Output::Cog(Box::new(Description {
                rgb: matches!(making, Making::Stack(_)),
                ..frame.describe_burn(&plan.last_form())
            })),
            _ => Output::Picture,
        };
        Ok(plan)
    }

    /// A stack's layers follow one another.
    pub(crate) async fn vector_tile(
        &self,
        recipe: &Recipe,
        frame: &Frame,
    ) -> Result<Vec<u8>, Error> {
        let (mut tile, bounds, reach) =
            (Vec::new(), frame.bounds, MvtTile::buffered(&frame.bounds));
        for (in_stack, recipe) in recipe.layers() {
            let Making::Features(features, listing) = &recipe.making else { continue };
            let near =
                self.near(features, |crs| box_in(&reach, &frame.crs, crs), &frame.crs).await?;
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

impl Frame {
    /// What a COG of burned values says about itself.
    pub(crate) fn describe_burn(&self, form: &Form) -> Description {
        Description {
            place: Some((self.transform(), self.crs.to_geokeys())),
            nodata: form.missing.nodata(form.sample),
            ..Description::default()
        }
    }
}
