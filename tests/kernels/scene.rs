//! Seeded rasters, written as TIFFs and opened again.

use std::sync::Arc;

use fastrand::Rng;
use tempfile::NamedTempFile;
use tilery_decode::{
    Codec, Description, Encoding, ImageEntry, Missing, Nodata, OpenOptions, Predictor, Raster,
    Role, Sample, SampleType, Source, TiffWriter, with_sample_type,
};
use tilery_geo::{Affine, Crs};
use tilery_render::{
    Plan, RasterBuffer, RasterShape, Reading, Resampling, Target, Warp, WarpSource,
};

pub(crate) const NODATA: Nodata = Nodata::Integer(77);

#[derive(Clone, Copy, Debug)]
pub(crate) struct SceneSpec {
    pub(crate) size: (u32, u32),
    pub(crate) block: (u32, u32),
    pub(crate) bands: u32,
    pub(crate) sample: SampleType,
    pub(crate) codec: Codec,
    pub(crate) predictor: Predictor,
    pub(crate) masked: bool,
}

pub(crate) const SMALL: SceneSpec = SceneSpec {
    size: (150, 110),
    block: (48, 32),
    bands: 3,
    sample: SampleType::U8,
    codec: Codec::Deflate,
    predictor: Predictor::None,
    masked: false,
};

pub(crate) struct Scene {
    pub(crate) raster: Raster,
    /// The pixels that the file was written from, opaque throughout.
    pub(crate) pixels: RasterBuffer,
    pub(crate) file: NamedTempFile,
}

/// Runs of noise, of slopes and of one value, with nodata, and for floats NaN and infinity.
pub(crate) fn pixels(shape: RasterShape, random: &mut Rng) -> RasterBuffer {
    let mut image = RasterBuffer::new(shape);
    with_sample_type!(shape.sample, T => {
        let (values, alpha) = image.parts_mut::<T>();
        alpha.fill(255);
        for run in values.chunks_mut(random.usize(30..3000)) {
            let (kind, base) = (random.u8(..8), random.f64() * 100.0);
            for (index, value) in run.iter_mut().enumerate() {
                *value = match kind {
                    0 => T::from_low_bytes(random.u64(..)),
                    1 => T::from_f64(base),
                    2 => T::from_f64([77.0, 77.0, 76.0, 78.0, f64::NAN, f64::INFINITY, 0.0, -0.0][random.usize(..8)]),
                    3 => T::from_f64(f64::from(random.u8(..4))),
                    _ => T::from_f64(base + (index % 97) as f64 + 4.0 * random.f64()),
                };
            }
        }
    });
    image
}

impl Scene {
    pub(crate) fn new(spec: SceneSpec, random: &mut Rng) -> Self {
        Self::at(spec, &Affine::scaling(1.0, 1.0), random)
    }

    /// A scene whose pixels `offset` maps to those of one from [`Self::new`].
    pub(crate) fn at(spec: SceneSpec, offset: &Affine, random: &mut Rng) -> Self {
        let SceneSpec { size, block, bands, sample, codec, predictor, masked } = spec;
        let values =
            Encoding { block, bands, sample, bits: 8 * sample.bytes() as u32, codec, predictor };
        let mask = Encoding {
            block: (32, 16),
            bands: 1,
            sample: SampleType::U8,
            bits: 8,
            codec,
            predictor: Predictor::None,
        };
        let entries = [(Role::Full, values), (Role::Mask, mask)]
            .map(|(role, encoding)| ImageEntry { role, size, encoding });
        let entries = &entries[..=usize::from(masked)];
        let mut images: Vec<_> = entries
            .iter()
            .map(|entry| {
                pixels(RasterShape::new(size, entry.encoding.bands, entry.encoding.sample), random)
            })
            .collect();
        let transform =
            Affine { a: 2000.0, b: 300.0, c: 400_000.0, d: 200.0, e: -2000.0, f: 6_000_000.0 };
        let georeference =
            Some((offset.then(&transform), Crs::from_epsg(32633).unwrap().to_geokeys()));
        let description = Description { georeference, ..Description::default() };
        let mut writer =
            TiffWriter::new(NamedTempFile::new().unwrap(), description, entries.iter().copied())
                .unwrap();
        for (index, (entry, image)) in entries.iter().zip(&images).enumerate() {
            let (width, height) = entry.encoding.block;
            for corner in (0..size.1)
                .step_by(height as usize)
                .flat_map(|y| (0..size.0).step_by(width as usize).map(move |x| (x, y)))
            {
                writer.append(index, &encode_block(image, corner, entry.encoding)).unwrap();
            }
        }
        let file = writer.finish().unwrap();
        let raster =
            Raster::open(&Source::new(file.path()).unwrap(), &OpenOptions::default()).unwrap();
        Self { raster, pixels: images.swap_remove(0), file }
    }

    pub(crate) fn verify(&self) {
        self.raster
            .images()
            .for_each(|image: &Arc<_>| image.verify(|block| block.decode().map(drop)).unwrap());
    }

    pub(crate) fn reading(&self, nodata: Option<Nodata>, resampling: Resampling) -> Reading {
        let missing = Missing::new(self.raster.sample(), nodata);
        Reading { resampling, ..Reading::new(self.raster.bands.values(), missing) }
    }

    /// A square in Web Mercator around a point in the scene, with `scale` source pixels per output
    /// pixel.
    pub(crate) fn target(&self, side: u32, scale: f64, random: &mut Rng) -> Target {
        let view = self.raster.placement.view(&Crs::web_mercator());
        let (bounds, step) = (view.footprint()[0], scale / view.density().unwrap());
        let mut within = |low: f64, high: f64| low + (high - low) * (0.2 + 0.6 * random.f64());
        let half = step * f64::from(side) / 2.0;
        let (c, f) =
            (within(bounds.west, bounds.east) - half, within(bounds.south, bounds.north) + half);
        Target {
            transform: Affine { a: step, b: 0.0, c, d: 0.0, e: -step, f },
            corner: (0, 0),
            size: (side, side),
            period: None,
        }
    }

    pub(crate) fn plan(&self, reading: &Reading, target: &Target) -> Plan {
        let mut blocks = Vec::new();
        let view = &self.raster.placement.view(&Crs::web_mercator());
        let source = WarpSource { raster: &self.raster, view, reading, has_neighbours: false };
        Plan::of_warp(Warp::plan(&source, target, &mut blocks).unwrap(), blocks)
    }

    /// A plan that copies all the scene's pixels unchanged.
    pub(crate) fn whole(&self) -> Plan {
        whole(&self.raster)
    }
}

pub(crate) fn whole(raster: &Raster) -> Plan {
    let (image, mut blocks) = (raster.full(), Vec::new());
    let reading = Reading::new(raster.bands.values(), Missing::new(image.sample, None));
    Plan::of_warp(
        Warp::window(
            raster,
            &raster.levels[0],
            &reading,
            ((0, 0), (image.width, image.height)),
            &mut blocks,
        )
        .unwrap(),
        blocks,
    )
}

fn encode_block(image: &RasterBuffer, (left, top): (u32, u32), encoding: Encoding) -> Vec<u8> {
    let (shape, mut block) = (
        image.shape(),
        RasterBuffer::new(RasterShape::new(encoding.block, encoding.bands, encoding.sample)),
    );
    let (bytes, row_bytes) =
        (block.parts_mut::<u8>().0, encoding.block.0 as usize * shape.pixel_bytes());
    let rows =
        image.values::<u8>().chunks(shape.width as usize * shape.pixel_bytes()).skip(top as usize);
    for (from, to) in rows.zip(bytes.chunks_mut(row_bytes)) {
        to.iter_mut()
            .zip(&from[left as usize * shape.pixel_bytes()..])
            .for_each(|(to, from)| *to = *from);
    }
    encoding.predictor.apply(bytes, row_bytes, encoding.sample, encoding.bands as usize);
    match encoding.codec {
        Codec::Deflate => {
            let mut compressor = libdeflater::Compressor::default();
            let mut out = vec![0; compressor.zlib_compress_bound(bytes.len())];
            let len = compressor.zlib_compress(bytes, &mut out).unwrap();
            out[..len].to_vec()
        }
        Codec::Zstd => zstd::bulk::compress(bytes, 3).unwrap(),
        Codec::Lzw => weezl::encode::Encoder::with_tiff_size_switch(weezl::BitOrder::Msb, 8)
            .encode(bytes)
            .unwrap(),
        _ => bytes.to_vec(),
    }
}
