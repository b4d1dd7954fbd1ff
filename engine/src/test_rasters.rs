//! Small GeoTIFFs and an engine that draws them, for unit tests.

use std::sync::Arc;

use tempfile::TempDir;
use tilery_config::{BackendChoice, Settings};
use tilery_decode::{Description, Sample};
use tilery_geo::{Affine, Bounds, Crs};
use tilery_render::{RasterBuffer, RasterShape, encode_cog};

use crate::layer::Layer;
use crate::params::{Format, Query};
use crate::source::LayerOptions;
use crate::style::CompiledStyle;
use crate::tile::Viewport;
use crate::{Engine, Error};

pub(crate) struct Fixture {
    pub(crate) engine: Arc<Engine>,
    runtime: tokio::runtime::Runtime,
    folder: TempDir,
}

/// A square in Web Mercator, whose south edge is the equator.
pub(crate) fn square(west: f64, side: f64) -> Bounds {
    Bounds { west, south: 0.0, east: west + side, north: side }
}

pub(crate) fn viewport(bounds: Bounds, side: u32) -> Viewport {
    Viewport::new(Crs::web_mercator(), bounds, (side, side))
}

/// An opaque square image, whose samples are a function of the column.
pub(crate) fn image<T: Sample>(side: u32, bands: u32, value: impl Fn(u32) -> T) -> RasterBuffer {
    let mut image = RasterBuffer::new(RasterShape::new((side, side), bands, T::TYPE));
    let (values, alpha) = image.parts_mut::<T>();
    (0..).zip(values).for_each(|(index, sample)| *sample = value(index / bands % side));
    alpha.fill(255);
    image
}

impl Fixture {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let settings = Settings {
            backend: BackendChoice::Cpu,
            threads: 1,
            data_dir: folder.path().join("data"),
            ..Settings::default()
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        Self { engine: Engine::for_command(&settings).unwrap(), runtime, folder }
    }

    /// Writes a file with pixels of one metre. `levels` are the image and its overviews.
    pub(crate) fn write(&self, name: &str, west: f64, levels: &[RasterBuffer], tags: Description) {
        let (side, path) = (levels[0].shape().width, self.folder.path().join(name));
        let transform = Affine::north_up(square(west, side.into()), side, side);
        let tags = Description {
            georeference: Some((transform, Crs::web_mercator().to_geokeys())),
            ..tags
        };
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, encode_cog(&tags, &Vec::from_iter(levels))).unwrap();
    }

    /// Opens a file, or a folder as a mosaic.
    pub(crate) fn open(&self, name: &str) -> Arc<Layer> {
        self.engine
            .catalog()
            .open_named(&self.folder.path().join(name), &LayerOptions::default())
            .unwrap()
    }

    /// A layer of one image, with its corner at the origin.
    pub(crate) fn layer(&self, name: &str, image: RasterBuffer, tags: Description) -> Arc<Layer> {
        self.write(name, 0.0, &[image], tags);
        self.open(name)
    }

    pub(crate) fn run<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    pub(crate) fn style(
        &self,
        layer: &Layer,
        format: Format,
        query: &str,
    ) -> Result<Arc<CompiledStyle>, Error> {
        self.run(layer.image_style(self.engine.services(), format, Query(query)))
    }
}
