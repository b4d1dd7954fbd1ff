//! Images of a layer.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tilery_decode::Description;
use tilery_rasterize::Method;
use tilery_render::{Form, Output, Plan, Rendered, encode_jpeg, encode_webp};
use tilery_vector::{MvtTile, encode_mvt};

use crate::catalog::Vectors;
use crate::frame::Frame;
use crate::schedule::lost_work;
use crate::style::{Chosen, Making, Recipe};
use crate::tile_cache::{Key, Tile};
use crate::{Backend, Engine, Error, Format, Layer, Query, Region};

/// Outlines in a vector tile may move by this share of its width: two of its cells.
const MVT_TOLERANCE: f64 = 2.0 / MvtTile::EXTENT as f64;
/// Up to this many features are searched on the caller's thread, which is quicker than a hand-over.
const QUICK_FEATURES: usize = 20_000;

/// A checked request, whose identity is known before anything is drawn.
#[derive(Debug)]
pub struct ImageRequest {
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

impl Engine {
    /// Checks a request for an image.
    pub async fn request(
        &self,
        layer: &Layer,
        region: Region<'_>,
        format: Format,
        query: Query<'_>,
    ) -> Result<ImageRequest, Error> {
        let frame = Frame::of_region(region, &self.grids)?;
        let recipe = self.recipe(layer, format, query).await?;
        let mut hasher = blake3::Hasher::new_keyed(recipe.identity.as_bytes());
        frame.identify(&mut hasher);
        let hash = hasher.finalize();
        let key = Key::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]));
        Ok(ImageRequest { recipe, frame, format, key })
    }

    /// The image, from the cache or drawn now.
    pub async fn image(&self, request: &ImageRequest) -> Result<Image, Error> {
        let draw = async {
            let (file, backend) = self.draw(request).await?;
            self.metrics.count_tile(backend);
            // Spare capacity would be memory that the cache does not weigh.
            Ok::<Tile, _>((file.into_boxed_slice().into(), backend))
        };
        let ((bytes, backend), was_cached) = self.tiles.get_or_render(request.key, draw).await?;
        Ok(Image { bytes, backend, was_cached })
    }

    async fn draw(
        &self,
        ImageRequest { recipe, frame, format, .. }: &ImageRequest,
    ) -> Result<(Vec<u8>, Backend), Error> {
        let image = if *format == Format::Png { Output::Png } else { Output::Picture };
        let plan = match &recipe.making {
            Making::Warp(rasters, values) => {
                let output =
                    if *format == Format::Cog { frame.describe(rasters, values) } else { image };
                self.plan(rasters, values, &recipe.colours, frame, output).await?
            }
            Making::Rasterize(vectors, method) => {
                let plan = self.plan_shapes(vectors, method, frame).await?;
                let output = if *format == Format::Cog {
                    Output::Cog(Box::new(frame.describe_burn(&plan.form)))
                } else {
                    image
                };
                Plan { stages: recipe.colours.clone(), output, ..plan }
            }
            Making::Features { vectors, name, chosen } => {
                let tile = self.vector_tile(vectors, name, chosen, frame);
                return Ok((Box::pin(tile).await?, Backend::Cpu));
            }
        };
        match self.scheduler.render(plan, &recipe.cost).await? {
            (Rendered::File(file), backend) => Ok((file, backend)),
            (Rendered::Picture(picture), backend) => {
                let (is_jpeg, is_exact) = (*format == Format::Jpeg, recipe.is_exact);
                let encode = move || {
                    if is_jpeg { encode_jpeg(&picture) } else { encode_webp(&picture, is_exact) }
                };
                Ok((self.encode(encode).await?.map_err(Error::Internal)?, backend))
            }
            (Rendered::Blocks(_), _) => Err(lost_work()),
        }
    }

    async fn plan_shapes(
        &self,
        vectors: &Arc<Vectors>,
        method: &Method,
        frame: &Frame,
    ) -> Result<Plan, Error> {
        let geometry = self.geometries.get(vectors, &frame.crs).await?;
        let method = match method {
            Method::Draw(drawing) if frame.scale != 1 => {
                Method::Draw(Arc::new(drawing.scaled(frame.scale as f32)))
            }
            other => other.clone(),
        };
        let (started, &Frame { lattice, corner, size, .. }) = (Instant::now(), frame);
        let plan = move || Plan::of_shapes(geometry.plan(&lattice, corner, size, method));
        let plan = if vectors.shapes.len() <= QUICK_FEATURES {
            plan()
        } else {
            self.scheduler.pools().run(plan).await?
        };
        self.metrics.time(Backend::Cpu, "plan", started.elapsed());
        Ok(plan)
    }

    async fn vector_tile(
        &self,
        vectors: &Arc<Vectors>,
        name: &str,
        chosen: &Chosen,
        frame: &Frame,
    ) -> Result<Vec<u8>, Error> {
        let geometry = self.geometries.get(vectors, &frame.crs).await?;
        let (vectors, name, chosen, bounds) =
            (Arc::clone(vectors), name.to_owned(), chosen.clone(), frame.bounds);
        self.encode(move || {
            let (mut features, shifts) = geometry.find(&MvtTile::buffered(&bounds));
            features.retain(|&feature| chosen.has(feature as usize));
            encode_mvt(&MvtTile {
                name: &name,
                shapes: geometry.shapes((bounds.east - bounds.west) * MVT_TOLERANCE),
                fields: &vectors.fields,
                features: &features,
                bounds,
                shifts: &shifts,
            })
        })
        .await
    }

    /// Runs one of the encoders that only the CPU has.
    async fn encode<T: Send + 'static>(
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
