//! Cloud-optimised GeoTIFF: Deflate blocks of values and of a one-bit mask. `encode.cu` is the
//! twin.

use tilery_decode::{
    Codec, Description, Encoding, ImageEntry, Predictor, Role, SampleType, write_cog,
};

use super::{Encoder, deflate};
use crate::{RasterBuffer, RasterShape};
use tilery_buffer::grow;

const MAX_BLOCK: u32 = 512;

/// One block of an image's values or mask.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    pub(super) left: u32,
    pub(super) top: u32,
    pub(super) side: u32,
    pub(super) is_mask: bool,
}

impl Part {
    /// The block's size in bytes before compression.
    pub(super) fn len(&self, shape: &RasterShape) -> usize {
        let pixels = (self.side * self.side) as usize;
        if self.is_mask { pixels / 8 } else { pixels * shape.pixel_bytes() }
    }
}

fn block_side(shape: &RasterShape) -> u32 {
    shape.width.max(shape.height).next_multiple_of(16).min(MAX_BLOCK)
}

/// The blocks of the values, then those of the mask.
pub(super) fn parts(shape: &RasterShape) -> impl Iterator<Item = Part> + use<> {
    parts_of_side(shape, block_side(shape))
}

fn parts_of_side(shape: &RasterShape, side: u32) -> impl Iterator<Item = Part> + use<> {
    let (across, down) = (shape.width.div_ceil(side), shape.height.div_ceil(side));
    (0..2 * across * down).map(move |index| Part {
        left: index % across * side,
        top: index / across % down * side,
        side,
        is_mask: index >= across * down,
    })
}

/// The entries of a level's values and of its mask.
pub fn cog_entries(shape: &RasterShape, side: u32, is_overview: bool) -> [ImageEntry; 2] {
    let (size, sample) = (shape.size(), shape.sample);
    let values = Encoding {
        block: (side, side),
        bands: shape.bands,
        sample,
        bits: 8 * sample.bytes() as u32,
        codec: Codec::Deflate,
        predictor: Predictor::best_for(sample),
    };
    let mask = Encoding {
        bands: 1,
        sample: SampleType::U8,
        bits: 1,
        predictor: Predictor::None,
        ..values
    };
    let roles =
        if is_overview { [Role::Overview, Role::OverviewMask] } else { [Role::Full, Role::Mask] };
    [(roles[0], values), (roles[1], mask)].map(|(role, encoding)| ImageEntry {
        role,
        size,
        encoding,
    })
}

/// Writes the file around each level's compressed [`parts`].
pub(super) fn assemble(description: &Description, levels: &[(RasterShape, Vec<&[u8]>)]) -> Vec<u8> {
    let images = levels.iter().enumerate().flat_map(|(index, (shape, blocks))| {
        let halves = blocks.chunks_exact(blocks.len() / 2).map(<[_]>::to_vec);
        cog_entries(shape, block_side(shape), index > 0).into_iter().zip(halves)
    });
    write_cog(description, &images.collect::<Vec<_>>())
}

pub(crate) fn encode(
    description: &Description,
    levels: &[&RasterBuffer],
    encoder: &mut Encoder,
) -> Vec<u8> {
    let compressed: Vec<_> = levels.iter().map(|image| blocks(image, encoder)).collect();
    let levels = levels
        .iter()
        .zip(&compressed)
        .map(|(image, blocks)| (*image.shape(), blocks.iter().map(Vec::as_slice).collect()));
    assemble(description, &levels.collect::<Vec<_>>())
}

/// An image's [`parts`], compressed.
pub(crate) fn blocks(image: &RasterBuffer, encoder: &mut Encoder) -> Vec<Vec<u8>> {
    parts(image.shape()).map(|part| compress(image, part, encoder)).collect()
}

/// The compressed blocks of an image's values and then of its mask, padded to `side` pixels.
pub fn cog_blocks(image: &RasterBuffer, side: u32) -> Vec<Vec<u8>> {
    let mut encoder = Encoder::default();
    parts_of_side(image.shape(), side).map(|part| compress(image, part, &mut encoder)).collect()
}

/// A TIFF of the values alone.
pub(super) fn encode_unmasked(description: &Description, image: &RasterBuffer) -> Vec<u8> {
    let (shape, mut encoder) = (image.shape(), Encoder::default());
    let parts = parts(shape).filter(|part| !part.is_mask);
    let blocks: Vec<_> = parts.map(|part| compress(image, part, &mut encoder)).collect();
    let [entry, _] = cog_entries(shape, block_side(shape), false);
    write_cog(description, &[(entry, blocks.iter().map(Vec::as_slice).collect())])
}

fn compress(image: &RasterBuffer, part: Part, encoder: &mut Encoder) -> Vec<u8> {
    let shape = image.shape();
    let len = part.len(shape);
    let stream = &mut bytemuck::cast_slice_mut(grow(&mut encoder.stream, len.div_ceil(8)))[..len];
    stream.fill(0);
    let (row_bytes, width) =
        (len / part.side as usize, part.side.min(shape.width - part.left) as usize);
    for (y, row) in (part.top..shape.height).zip(stream.chunks_exact_mut(row_bytes)) {
        let first = y as usize * shape.width as usize + part.left as usize;
        if part.is_mask {
            for (byte, pixels) in row.iter_mut().zip(image.alpha()[first..][..width].chunks(8)) {
                *byte = pixels
                    .iter()
                    .enumerate()
                    .fold(0, |byte, (bit, &alpha)| byte | u8::from(alpha > 0) << (7 - bit));
            }
        } else {
            let size = shape.pixel_bytes();
            row[..width * size]
                .copy_from_slice(&image.values::<u8>()[first * size..][..width * size]);
        }
    }
    if !part.is_mask {
        Predictor::best_for(shape.sample).apply(
            stream,
            row_bytes,
            shape.sample,
            shape.bands as usize,
        );
    }
    let compressed = grow(&mut encoder.compressed, deflate::bound(len));
    let compressed_len = deflate::compress(stream, compressed);
    compressed[..compressed_len].to_vec()
}
