//! The tables of a baseline JPEG at quality 85, and the header that declares them.
//!
//! The quantisation tables and Huffman code lengths are the examples in annex K of ITU-T T.81.

use std::sync::LazyLock;

use bytemuck::Zeroable;
use tilery_gpu::shared_struct;

use crate::RasterShape;

/// Quality 85 takes this percentage of each quantisation step.
const STEP_PERCENT: u32 = 30;
#[rustfmt::skip]
const LUMA_STEPS: [u8; 64] = [
    16, 11, 10, 16, 24, 40, 51, 61,     12, 12, 14, 19, 26, 58, 60, 55,
    14, 13, 16, 24, 40, 57, 69, 56,     14, 17, 22, 29, 51, 87, 80, 62,
    18, 22, 37, 56, 68, 109, 103, 77,   24, 35, 55, 64, 81, 104, 113, 92,
    49, 64, 78, 87, 103, 121, 120, 101, 72, 92, 95, 98, 112, 100, 103, 99,
];
/// The top left corner of the chroma table; every other step is 99.
const CHROMA_STEPS: [[u8; 4]; 4] =
    [[17, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]];
/// Half the cosine of each multiple of π/16, up to π/2.
const HALF_COSINES: [f32; 9] = [
    0.5,
    0.490_392_64,
    0.461_939_77,
    0.415_734_8,
    0.353_553_4,
    0.277_785_12,
    0.191_341_72,
    0.097_545_16,
    0.0,
];

/// How many codes have each length from 1, and the commonest symbols. The others follow in order.
type Code = ([u8; 16], &'static [u8]);

/// The Huffman tables for luma and then chroma: DC first, then AC.
#[rustfmt::skip]
const CODES: [[Code; 2]; 2] = [
    [
        ([0, 1, 5, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0], &[]),
        ([0, 2, 1, 3, 3, 2, 4, 3, 5, 5, 4, 4, 0, 0, 1, 125], &[
            0x01, 0x02, 0x03, 0x00, 0x04, 0x11, 0x05, 0x12, 0x21, 0x31, 0x41, 0x06, 0x13, 0x51, 0x61,
            0x07, 0x22, 0x71, 0x14, 0x32, 0x81, 0x91, 0xa1, 0x08, 0x23, 0x42, 0xb1, 0xc1, 0x15, 0x52,
            0xd1, 0xf0, 0x24, 0x33, 0x62, 0x72, 0x82,
        ]),
    ],
    [
        ([0, 3, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0], &[]),
        ([0, 2, 1, 2, 4, 4, 3, 4, 7, 5, 4, 4, 0, 1, 2, 119], &[
            0x00, 0x01, 0x02, 0x03, 0x11, 0x04, 0x05, 0x21, 0x31, 0x06, 0x12, 0x41, 0x51, 0x07, 0x61,
            0x71, 0x13, 0x22, 0x32, 0x81, 0x08, 0x14, 0x42, 0x91, 0xa1, 0xb1, 0xc1, 0x09, 0x23, 0x33,
            0x52, 0xf0, 0x15, 0x62, 0x72, 0xd1, 0x0a, 0x16, 0x24, 0x34, 0xe1, 0x25, 0xf1,
        ]),
    ],
];

pub(super) const END_OF_BLOCK: u8 = 0x00;
pub(super) const SIXTEEN_ZEROS: u8 = 0xf0;

shared_struct! {
    /// The encoder's tables. Where there are two, the first is for luma and the second for chroma.
    pub(crate) struct JpegTables {
        /// The DCT basis: each sample position's weight in each frequency.
        cosines: [[f32; 8]; 8],
        /// The reciprocal of each coefficient's quantisation step.
        reciprocals: [[f32; 64]; 2],
        /// The coefficient at each zigzag position.
        zigzag: [u8; 64],
        /// Each symbol's code, shifted above its length in the low byte: for DC, and for AC.
        codes: [[[u32; 256]; 2]; 2],
    }
}

pub(super) static TABLES: LazyLock<JpegTables> = LazyLock::new(|| {
    let mut tables = JpegTables {
        cosines: std::array::from_fn(|position| {
            std::array::from_fn(|frequency| cosine(frequency, position))
        }),
        reciprocals: [0, 1].map(|kind| std::array::from_fn(|at| 1.0 / f32::from(step(kind, at)))),
        zigzag: std::array::from_fn(|at| at as u8),
        ..JpegTables::zeroed()
    };
    // The diagonals are walked up and down in turn.
    tables.zigzag.sort_by_key(|at| {
        let (row, column) = (at / 8, at % 8);
        (row + column, if (row + column) % 2 == 0 { column } else { row })
    });
    for (kind, class) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let (mut symbols, mut bits) = (symbols(kind, class), 0);
        for (length, &count) in (1..).zip(&CODES[kind][class].0) {
            for symbol in symbols.by_ref().take(count.into()) {
                tables.codes[kind][class][usize::from(symbol)] = bits << 8 | length;
                bits += 1;
            }
            bits <<= 1;
        }
    }
    tables
});

fn cosine(frequency: usize, position: usize) -> f32 {
    let angle = (2 * position + 1) * frequency % 32;
    match angle.min(32 - angle) {
        _ if frequency == 0 => HALF_COSINES[4],
        angle @ 0..=8 => HALF_COSINES[angle],
        angle => -HALF_COSINES[16 - angle],
    }
}

fn step(kind: usize, at: usize) -> u8 {
    let of_chroma = || CHROMA_STEPS.get(at / 8).and_then(|row| row.get(at % 8).copied());
    let full = if kind == 0 { LUMA_STEPS[at] } else { of_chroma().unwrap_or(99) };
    ((u32::from(full) * STEP_PERCENT + 50) / 100) as u8
}

/// The symbols in code order. A symbol is a value's bit count, and for AC the preceding zero run
/// too.
fn symbols(kind: usize, class: usize) -> impl Iterator<Item = u8> {
    let common = CODES[kind][class].1;
    let exists = move |symbol: &u8| {
        if class == 0 { *symbol <= 11 } else { (1..=10).contains(&(symbol % 16)) }
    };
    common.iter().copied().chain((0..=255).filter(exists).filter(|symbol| !common.contains(symbol)))
}

/// A whole file: the header, the coded blocks that `write_blocks` appends, and the end.
pub(super) fn write_file(
    shape: &RasterShape,
    capacity: usize,
    write_blocks: impl FnOnce(&mut Vec<u8>),
) -> Vec<u8> {
    static DECLARATIONS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| [0, 1].map(declarations));
    let mut file = Vec::with_capacity(capacity + 640);
    file.extend([0xff, 0xd8]);
    push_segment(&mut file, 0xe0, b"JFIF\0\x01\x02\0\0\x01\0\x01\0\0");
    let is_grey = shape.bands == 1;
    DECLARATIONS
        .iter()
        .take(if is_grey { 1 } else { 2 })
        .for_each(|segments| file.extend(segments));
    let ([height_high, height_low], [width_high, width_low]) =
        ((shape.height as u16).to_be_bytes(), (shape.width as u16).to_be_bytes());
    if is_grey {
        push_segment(
            &mut file,
            0xc0,
            &[8, height_high, height_low, width_high, width_low, 1, 1, 0x11, 0],
        );
        push_segment(&mut file, 0xda, &[1, 1, 0, 0, 63, 0]);
    } else {
        // Chroma is subsampled 4:2:0.
        let frame = [
            8,
            height_high,
            height_low,
            width_high,
            width_low,
            3,
            1,
            0x22,
            0,
            2,
            0x11,
            1,
            3,
            0x11,
            1,
        ];
        push_segment(&mut file, 0xc0, &frame);
        push_segment(&mut file, 0xda, &[3, 1, 0, 2, 0x11, 3, 0x11, 0, 63, 0]);
    }
    write_blocks(&mut file);
    file.extend([0xff, 0xd9]);
    file
}

/// The DQT and DHT segments for luma (`kind` 0) or chroma (1).
fn declarations(kind: usize) -> Vec<u8> {
    let (mut out, steps) = (Vec::new(), TABLES.zigzag.map(|at| step(kind, at.into())));
    push_segment(&mut out, 0xdb, &[&[kind as u8], &steps[..]].concat());
    for (class, (counts, _)) in CODES[kind].iter().enumerate() {
        let name = (class << 4 | kind) as u8;
        let body: Vec<_> = [name].into_iter().chain(*counts).chain(symbols(kind, class)).collect();
        push_segment(&mut out, 0xc4, &body);
    }
    out
}

fn push_segment(file: &mut Vec<u8>, marker: u8, body: &[u8]) {
    file.extend([0xff, marker]);
    file.extend((body.len() as u16 + 2).to_be_bytes());
    file.extend(body);
}
