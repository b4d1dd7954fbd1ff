//! PNG with the Paeth filter on every row. `encode.cu` is the twin.

use super::{Encoder, deflate};
use crate::{RasterBuffer, RasterShape};
use tilery_buffer::{grow, unpack_triples, vectorised};

const SIGNATURE: [u8; 8] = *b"\x89PNG\r\n\x1a\n";
const SUBTRACT_LEFT: u8 = 1;
const PAETH: u8 = 4;
/// PNG's colour type for one to four channels.
const COLOUR_TYPES: [u8; 4] = [0, 4, 2, 6];

pub(crate) fn encode(image: &RasterBuffer, encoder: &mut Encoder) -> Vec<u8> {
    encode_bytes(image, !is_opaque(image), encoder)
}

pub(crate) fn is_opaque(image: &RasterBuffer) -> bool {
    vectorised(
        #[inline(always)]
        || image.alpha().iter().fold(255, |all, alpha| all & alpha) == 255,
    )
}

pub(crate) fn encode_bytes(
    image: &RasterBuffer,
    has_alpha: bool,
    encoder: &mut Encoder,
) -> Vec<u8> {
    let shape = image.shape();
    let channels = shape.bands as usize + usize::from(has_alpha);
    let len = (1 + shape.width as usize * channels) * shape.height as usize;
    let stream = &mut bytemuck::cast_slice_mut(grow(&mut encoder.stream, len.div_ceil(8)))[..len];
    vectorised(
        #[inline(always)]
        || filter(image, channels, &mut encoder.rows, stream),
    );
    write_file(shape, channels, stream, &mut encoder.compressed)
}

/// Encodes an image of 16-bit samples, with every band as a channel.
pub(super) fn encode_words(image: &RasterBuffer, encoder: &mut Encoder) -> Vec<u8> {
    let (shape, channels) = (image.shape(), image.shape().bands as usize);
    let samples = shape.width as usize * channels;
    let len = (1 + 2 * samples) * shape.height as usize;
    let stream = &mut bytemuck::cast_slice_mut(grow(&mut encoder.stream, len.div_ceil(8)))[..len];
    let rows = image.values::<u16>().chunks_exact(samples);
    for (row, out) in rows.zip(stream.chunks_exact_mut(1 + 2 * samples)) {
        out[0] = SUBTRACT_LEFT;
        let lefts = std::iter::repeat_n(&0, channels).chain(row);
        for ((out, value), left) in out[1..].as_chunks_mut::<2>().0.iter_mut().zip(row).zip(lefts) {
            *out = [0, 1].map(|at| value.to_be_bytes()[at].wrapping_sub(left.to_be_bytes()[at]));
        }
    }
    write_file(shape, channels, stream, &mut encoder.compressed)
}

/// Compresses filtered rows, and writes the chunks around them.
fn write_file(
    shape: &RasterShape,
    channels: usize,
    stream: &[u8],
    buffer: &mut Vec<u8>,
) -> Vec<u8> {
    let compressed = grow(buffer, deflate::bound(stream.len()));
    let compressed_len = deflate::compress(stream, compressed);
    let mut header = [0; 13];
    header[..4].copy_from_slice(&shape.width.to_be_bytes());
    header[4..8].copy_from_slice(&shape.height.to_be_bytes());
    header[8..10].copy_from_slice(&[8 * shape.sample.bytes() as u8, COLOUR_TYPES[channels - 1]]);
    let chunks = [(b"IHDR", &header[..]), (b"IDAT", &compressed[..compressed_len]), (b"IEND", &[])];
    let mut file = Vec::with_capacity(
        SIGNATURE.len() + chunks.iter().map(|(_, data)| data.len() + 12).sum::<usize>(),
    );
    file.extend(SIGNATURE);
    for (name, data) in chunks {
        file.extend((data.len() as u32).to_be_bytes());
        let start = file.len();
        file.extend(name);
        file.extend_from_slice(data);
        file.extend(crc32fast::hash(&file[start..]).to_be_bytes());
    }
    file
}

#[inline(always)]
fn filter(image: &RasterBuffer, channels: usize, rows: &mut Vec<u8>, stream: &mut [u8]) {
    let (width, bands) = (image.shape().width as usize, image.shape().bands as usize);
    // Each row is kept behind one pixel of zeros, which stands for what lies to its left.
    let padded = (width + 1) * channels;
    let rows = grow(rows, 2 * padded);
    rows.fill(0);
    let (mut above, mut row) = rows.split_at_mut(padded);
    let sources =
        image.values::<u8>().chunks_exact(width * bands).zip(image.alpha().chunks_exact(width));
    for ((values, alpha), out) in sources.zip(stream.chunks_exact_mut(1 + width * channels)) {
        match channels {
            2 => add_alpha_to_greys::<2>(values, alpha, &mut row[2..]),
            4 => add_alpha_to_colours(values, alpha, &mut row[4..]),
            _ => row[channels..].copy_from_slice(values),
        }
        out[0] = PAETH;
        let neighbours = row.iter().zip(&above[channels..]).zip(&*above);
        for ((out, &value), ((&left, &up), &corner)) in
            out[1..].iter_mut().zip(&row[channels..]).zip(neighbours)
        {
            *out = value.wrapping_sub(paeth(left, up, corner));
        }
        std::mem::swap(&mut above, &mut row);
    }
}

/// Interleaves grey levels with alpha. Hidden pixels become black, so that they compress well and leak nothing.
#[inline(always)]
pub(super) fn add_alpha_to_greys<const CHANNELS: usize>(
    values: &[u8],
    alpha: &[u8],
    out: &mut [u8],
) {
    for ((out, &grey), &alpha) in
        out.as_chunks_mut::<CHANNELS>().0.iter_mut().zip(values).zip(alpha)
    {
        *out = std::array::from_fn(|channel| match channel {
            _ if channel == CHANNELS - 1 => alpha,
            _ if alpha == 0 => 0,
            _ => grey,
        });
    }
}

/// [`add_alpha_to_greys`] for three bands, which vectorises only by way of whole words.
#[inline(always)]
pub(super) fn add_alpha_to_colours(values: &[u8], alpha: &[u8], out: &mut [u8]) {
    const STRETCH: usize = 256;
    let (mut words, outs) = ([0; STRETCH], out.as_chunks_mut::<4>().0.chunks_mut(STRETCH));
    for ((out, colours), alpha) in
        outs.zip(values.as_chunks().0.chunks(STRETCH)).zip(alpha.chunks(STRETCH))
    {
        unpack_triples(colours, &mut words);
        for ((out, &word), &alpha) in out.iter_mut().zip(&words).zip(alpha) {
            *out = (if alpha == 0 { 0 } else { word | u32::from(alpha) << 24 }).to_le_bytes();
        }
    }
}

/// PNG's predictor, arranged to stay within bytes so that it vectorises twice as wide.
#[inline(always)]
fn paeth(left: u8, up: u8, corner: u8) -> u8 {
    // `u8::abs_diff` goes through 32 bits.
    let apart = |a: u8, b: u8| a.max(b) - a.min(b);
    let (to_left, to_up) = (apart(up, corner), apart(left, corner));
    let to_corner = if (left < corner) == (up < corner) {
        to_left.saturating_add(to_up)
    } else {
        apart(to_left, to_up)
    };
    let (nearer, distance) = if to_left <= to_up { (left, to_left) } else { (up, to_up) };
    if distance <= to_corner { nearer } else { corner }
}

#[cfg(test)]
mod tests {
    use tilery_decode::SampleType;

    use crate::{RasterBuffer, RasterShape, encode_png};

    #[test]
    fn an_independent_decoder_reads_every_colour_type() {
        let mut random = fastrand::Rng::with_seed(3);
        for case in 0..80 {
            let (bands, opaque) = ([1, 3][case % 2], case % 4 < 2);
            let mut image = RasterBuffer::new(RasterShape::new(
                (random.u32(1..300), random.u32(2..200)),
                bands as u32,
                SampleType::U8,
            ));
            let (values, alpha) = image.parts_mut::<u8>();
            random.fill(values);
            alpha
                .iter_mut()
                .for_each(|alpha| *alpha = if opaque { 255 } else { random.u8(..4) * 80 });
            let decoded = image::load_from_memory(&encode_png(&image)).unwrap();
            assert_eq!(usize::from(decoded.color().channel_count()), bands + usize::from(!opaque));
            for ((pixel, colour), &alpha) in decoded
                .to_rgba8()
                .pixels()
                .zip(image.values::<u8>().chunks(bands))
                .zip(image.alpha())
            {
                let shown = |channel: usize| if alpha == 0 { 0 } else { colour[channel % bands] };
                assert_eq!(pixel.0, [shown(0), shown(1), shown(2), alpha]);
            }
        }
    }
}
