//! Writes tiled, pixel-interleaved, little-endian TIFFs from blocks that are already compressed.

use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;

use tilery_geo::{Affine, GeoKeys};

use super::directory::COMPRESSIONS;
use super::{Role, tag};
use crate::{Encoding, Nodata, Palette, Predictor, SampleType};

/// Both headers point to a first directory right behind them.
const HEADER: [u8; 8] = [b'I', b'I', 42, 0, 8, 0, 0, 0];
const BIG_HEADER: [u8; 16] = [b'I', b'I', 43, 0, 8, 0, 0, 0, 16, 0, 0, 0, 0, 0, 0, 0];

/// One image of a file.
#[derive(Clone, Copy, Debug)]
pub struct ImageEntry {
    /// The image's relation to the first image.
    pub role: Role,
    /// Width and height in pixels.
    pub size: (u32, u32),
    /// The layout and encoding of the image's blocks.
    pub encoding: Encoding,
}

/// What the file says about its pixels.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// The geotransform and CRS of the first image.
    pub georeference: Option<(Affine, GeoKeys)>,
    /// The value of missing samples.
    pub nodata: Option<Nodata>,
    /// Whether the first three bands are red, green and blue.
    pub rgb: bool,
    /// Whether the last band is alpha.
    pub alpha: bool,
    /// The colours of a single band of 8 or 16 bits.
    pub palette: Option<Palette>,
    /// The XML of [`gdal_metadata`](super::gdal_metadata).
    pub metadata: Option<Arc<str>>,
}

/// Writes a cloud-optimised GeoTIFF: directories first, then blocks from the coarsest level to the
/// finest. `images` go finest first, each followed by its mask, and must total under 4 GiB.
pub fn write_cog(description: &Description, images: &[(ImageEntry, Vec<&[u8]>)]) -> Vec<u8> {
    let mut located: Vec<_> =
        images.iter().map(|(entry, blocks)| (*entry, vec![(0, 0); blocks.len()])).collect();
    let directories_end =
        HEADER.len() + directories(description, &located, HEADER.len() as u64, false).len();
    let mut order: Vec<_> = (0..images.len()).collect();
    order.sort_by_key(|&index| images[index].0.size);
    let mut file = Vec::with_capacity(
        directories_end
            + images.iter().flat_map(|(_, blocks)| blocks).map(|b| b.len()).sum::<usize>(),
    );
    file.extend(HEADER);
    file.resize(directories_end, 0);
    for index in order {
        for (block, range) in images[index].1.iter().zip(&mut located[index].1) {
            *range = (file.len() as u64, block.len() as u64);
            file.extend_from_slice(block);
        }
    }
    file[HEADER.len()..directories_end].copy_from_slice(&directories(
        description,
        &located,
        HEADER.len() as u64,
        false,
    ));
    file
}

/// Writes a file of any size, block by block, after room for its directories.
///
/// The file is cloud-optimised if the coarsest blocks come first, and a BigTIFF if it reaches 4
/// GiB.
#[derive(Debug)]
pub struct TiffWriter<W> {
    out: W,
    position: u64,
    description: Description,
    images: Vec<LocatedImage>,
}

/// An image with the offset and length of each block.
type LocatedImage = (ImageEntry, Vec<(u64, u64)>);

impl<W: Write + Seek> TiffWriter<W> {
    /// Starts a file that will hold `images`.
    pub fn new(
        mut out: W,
        description: Description,
        images: impl IntoIterator<Item = ImageEntry>,
    ) -> io::Result<Self> {
        let located = |entry: ImageEntry| {
            let (size, block) = (entry.size, entry.encoding.block);
            (
                entry,
                vec![(0, 0); size.0.div_ceil(block.0) as usize * size.1.div_ceil(block.1) as usize],
            )
        };
        let mut images: Vec<LocatedImage> = images.into_iter().map(located).collect();
        let header_len = BIG_HEADER.len() + directories(&description, &images, 0, true).len();
        images.iter_mut().for_each(|(_, blocks)| blocks.clear());
        Ok(Self {
            position: out.seek(SeekFrom::Start(header_len as u64))?,
            out,
            description,
            images,
        })
    }

    /// Adds an image's next block, in row order. Images may be interleaved.
    pub fn append(&mut self, image: usize, block: &[u8]) -> io::Result<()> {
        self.out.write_all(block)?;
        self.images[image].1.push((self.position, block.len() as u64));
        self.position += block.len() as u64;
        Ok(())
    }

    /// Writes the directories.
    pub fn finish(mut self) -> io::Result<W> {
        let big = self.position > u32::MAX.into();
        let header = if big { &BIG_HEADER[..] } else { &HEADER };
        self.out.rewind()?;
        self.out.write_all(header)?;
        self.out.write_all(&directories(
            &self.description,
            &self.images,
            header.len() as u64,
            big,
        ))?;
        self.out.flush()?;
        Ok(self.out)
    }
}

struct Field {
    tag: u16,
    kind: u16,
    count: usize,
    bytes: Vec<u8>,
}

impl Field {
    fn new<T: bytemuck::Pod>(tag: u16, kind: u16, values: &[T]) -> Self {
        Self { tag, kind, count: values.len(), bytes: bytemuck::cast_slice(values).to_vec() }
    }

    fn shorts(tag: u16, values: &[u16]) -> Self {
        Self::new(tag, 3, values)
    }

    fn longs(tag: u16, values: &[u32]) -> Self {
        Self::new(tag, 4, values)
    }

    fn doubles(tag: u16, values: &[f64]) -> Self {
        Self::new(tag, 12, values)
    }

    fn text(tag: u16, text: &str) -> Self {
        Self::new(tag, 2, &[text.as_bytes(), &[0]].concat())
    }

    fn offsets(tag: u16, values: impl Iterator<Item = u64>, big: bool) -> Self {
        if big {
            Self::new(tag, 16, &values.collect::<Vec<_>>())
        } else {
            Self::longs(tag, &values.map(|value| value as u32).collect::<Vec<_>>())
        }
    }
}

/// The chain of directories, each followed by its long values, to be written at offset `start`.
fn directories(
    description: &Description,
    images: &[LocatedImage],
    start: u64,
    big: bool,
) -> Vec<u8> {
    let (count_size, word_size) = if big { (8, 8) } else { (2, 4) };
    let put = |out: &mut Vec<u8>, value: usize, size: usize| {
        out.extend(&(value as u64).to_le_bytes()[..size]);
    };
    let mut out = Vec::new();
    for (index, image) in images.iter().enumerate() {
        let mut fields = image_fields(description, image, big);
        if index == 0 {
            fields.extend(
                description
                    .georeference
                    .iter()
                    .flat_map(|(transform, keys)| georeference_fields(transform, keys)),
            );
            fields.extend(
                description.metadata.iter().map(|xml| Field::text(tag::GDAL_METADATA, xml)),
            );
        }
        fields.sort_by_key(|field| field.tag);
        let values_start = start as usize
            + out.len()
            + count_size
            + fields.len() * (4 + 2 * word_size)
            + word_size;
        let mut values = Vec::new();
        put(&mut out, fields.len(), count_size);
        for mut field in fields {
            out.extend([field.tag, field.kind].iter().flat_map(|number| number.to_le_bytes()));
            put(&mut out, field.count, word_size);
            if field.bytes.len() <= word_size {
                field.bytes.resize(word_size, 0);
                out.extend(field.bytes);
            } else {
                put(&mut out, values_start + values.len(), word_size);
                values.extend(field.bytes);
                values.resize(values.len().next_multiple_of(2), 0);
            }
        }
        put(
            &mut out,
            if index + 1 < images.len() { values_start + values.len() } else { 0 },
            word_size,
        );
        out.extend(values);
    }
    out
}

fn image_fields(
    description: &Description,
    (entry, blocks): &LocatedImage,
    big: bool,
) -> Vec<Field> {
    let Encoding { block, bands, sample, bits, codec, predictor } = entry.encoding;
    let compression = COMPRESSIONS.iter().find(|entry| entry.0 == codec).map_or(0, |entry| entry.1);
    let per_band = |value: u16| vec![value; bands as usize];
    let is_mask = entry.role.is_mask();
    let palette = description
        .palette
        .as_ref()
        .filter(|_| !is_mask && bands == 1 && matches!(sample, SampleType::U8 | SampleType::U16));
    let (photometric, colour_bands) = match () {
        () if is_mask => (4, 1),
        () if palette.is_some() => (3, 1),
        () if description.rgb && bands >= 3 => (2, 3),
        () => (1, 1),
    };
    let format = if sample.is_float() { 3 } else { 1 + u16::from(sample.is_signed_integer()) };
    let mut fields = vec![
        Field::longs(tag::SUBFILE_TYPE, &[entry.role as u32]),
        Field::longs(tag::WIDTH, &[entry.size.0]),
        Field::longs(tag::HEIGHT, &[entry.size.1]),
        Field::shorts(tag::BITS_PER_SAMPLE, &per_band(bits as u16)),
        Field::shorts(tag::COMPRESSION, &[compression]),
        Field::shorts(tag::PHOTOMETRIC, &[photometric]),
        Field::shorts(tag::SAMPLES_PER_PIXEL, &[bands as u16]),
        Field::shorts(tag::PLANAR, &[1]),
        Field::longs(tag::TILE_WIDTH, &[block.0]),
        Field::longs(tag::TILE_HEIGHT, &[block.1]),
        Field::offsets(tag::TILE_OFFSETS, blocks.iter().map(|block| block.0), big),
        Field::offsets(tag::TILE_LENGTHS, blocks.iter().map(|block| block.1), big),
        Field::shorts(tag::SAMPLE_FORMAT, &per_band(format)),
    ];
    fields.extend(
        (predictor != Predictor::None).then(|| Field::shorts(tag::PREDICTOR, &[predictor as u16])),
    );
    let is_alpha = |band| description.alpha && band + 1 == bands;
    let extras: Vec<_> = (colour_bands..bands).map(|band| 2 * u16::from(is_alpha(band))).collect();
    fields.extend((!extras.is_empty()).then(|| Field::shorts(tag::EXTRA_SAMPLES, &extras)));
    fields
        .extend(palette.map(|palette| Field::shorts(tag::COLOUR_MAP, &colour_map(palette, bits))));
    fields.extend(
        description
            .nodata
            .filter(|_| !is_mask)
            .map(|nodata| Field::text(tag::GDAL_NODATA, &nodata.to_string())),
    );
    fields
}

fn colour_map(palette: &Palette, bits: u32) -> Vec<u16> {
    let level = |channel: usize, index: usize| {
        palette.get(index).map_or(0, |colour| u16::from(colour[channel]) * 257)
    };
    (0..3).flat_map(|channel| (0..1 << bits).map(move |index| level(channel, index))).collect()
}

fn georeference_fields(transform: &Affine, keys: &GeoKeys) -> Vec<Field> {
    let Affine { a, b, c, d, e, f } = *transform;
    let mut fields = if b == 0.0 && d == 0.0 && e < 0.0 {
        vec![
            Field::doubles(tag::PIXEL_SCALE, &[a, -e, 0.0]),
            Field::doubles(tag::TIE_POINTS, &[0.0, 0.0, 0.0, c, f, 0.0]),
        ]
    } else {
        let rows = [[a, b, 0.0, c], [d, e, 0.0, f], [0.0; 4], [0.0, 0.0, 0.0, 1.0]];
        vec![Field::doubles(tag::TRANSFORMATION, rows.as_flattened())]
    };
    fields.push(Field::shorts(tag::GEO_KEYS, &keys.directory));
    fields.extend(
        (!keys.doubles.is_empty()).then(|| Field::doubles(tag::GEO_DOUBLES, &keys.doubles)),
    );
    fields.extend((!keys.ascii.is_empty()).then(|| Field::text(tag::GEO_ASCII, &keys.ascii)));
    fields
}
