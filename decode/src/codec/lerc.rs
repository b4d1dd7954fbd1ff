use std::borrow::Cow;
use std::io::Read;

use lerc_core::PixelData;

use super::{BlockShape, Codec, Decoded, Regularity, describe};
use crate::Missing;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub(super) fn decode(stored: &[u8], shape: BlockShape, out: &mut [u8]) -> Decoded {
    let blobs = unwrap_outer_codec(stored, shape)?;
    let bands = shape.bands;
    let (mut rest, mut first_band, mut mask) = (&blobs[..], 0, None::<Vec<u8>>);
    // One blob holds every band, unless their masks differ: then each has its own.
    while first_band < bands && (first_band == 0 || rest.starts_with(b"Lerc2")) {
        let info = match &mask {
            Some(mask) => lerc_reader::inspect_first_with_mask(rest, mask),
            None => lerc_reader::inspect_first(rest),
        };
        let info = info.map_err(|error| error.to_string())?;
        shape.check_size(info.width as usize, info.height as usize)?;
        let depth = info.depth as usize;
        if depth == 0 || first_band + depth > bands {
            return Err(format!("it holds {} bands, not {bands}", first_band + depth));
        }
        let blob = match &mask {
            Some(mask) => lerc_reader::decode_first_with_mask(rest, mask),
            None => lerc_reader::decode_first(rest),
        };
        let blob = blob.map_err(|error| error.to_string())?;
        mask = blob.mask;
        // Bytes are copied as they are: in a big-endian file they are not yet numbers.
        let (size, values) = (shape.sample.bytes(), as_bytes(&blob.pixels));
        if values.len() != info.width as usize * info.height as usize * depth * size {
            return Err(format!("its samples are not {}", shape.sample.name()));
        }
        let fill = Missing::new(shape.sample, None).fill.to_le_bytes();
        for (index, (pixel, values)) in
            out.chunks_exact_mut(bands * size).zip(values.chunks_exact(depth * size)).enumerate()
        {
            let samples = &mut pixel[first_band * size..][..depth * size];
            if is_valid(mask.as_deref(), index) {
                samples.copy_from_slice(values);
            } else {
                samples
                    .chunks_exact_mut(size)
                    .for_each(|sample| sample.copy_from_slice(&fill[..size]));
            }
        }
        first_band += depth;
        rest = rest.get(info.blob_size..).unwrap_or_default();
    }
    match bands - first_band {
        0 => {}
        // An alpha band of only 0 and 255 is stored as the blob's mask.
        1 if shape.sample.bytes() == 1 => {
            for (index, pixel) in out.chunks_exact_mut(bands).enumerate() {
                pixel[bands - 1] = if is_valid(mask.as_deref(), index) { 255 } else { 0 };
            }
        }
        _ => return Err(format!("it holds {first_band} bands, not {bands}")),
    }
    Ok(Regularity::Regular)
}

fn as_bytes(pixels: &PixelData) -> &[u8] {
    match pixels {
        PixelData::I8(values) => bytemuck::cast_slice(values),
        PixelData::U8(values) => values,
        PixelData::I16(values) => bytemuck::cast_slice(values),
        PixelData::U16(values) => bytemuck::cast_slice(values),
        PixelData::I32(values) => bytemuck::cast_slice(values),
        PixelData::U32(values) => bytemuck::cast_slice(values),
        PixelData::F32(values) => bytemuck::cast_slice(values),
        PixelData::F64(values) => bytemuck::cast_slice(values),
    }
}

fn is_valid(mask: Option<&[u8]>, pixel: usize) -> bool {
    mask.is_none_or(|mask| mask.get(pixel).is_some_and(|&flag| flag != 0))
}

fn unwrap_outer_codec(stored: &[u8], shape: BlockShape) -> Result<Cow<'_, [u8]>, String> {
    if stored.starts_with(b"Lerc2") || stored.starts_with(b"CntZImage") {
        return Ok(stored.into());
    }
    let outer = if stored.starts_with(&ZSTD_MAGIC) { Codec::Zstd } else { Codec::Deflate };
    // A blob is at most its samples, a mask and headers.
    let limit = 2 * shape.padded_len() as u64 + 256 * shape.bands as u64;
    let mut blobs = Vec::new();
    outer
        .stream(stored)
        .and_then(|stream| stream.take(limit).read_to_end(&mut blobs))
        .map_err(describe)?;
    Ok(blobs.into())
}
