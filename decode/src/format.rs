//! The registry of raster formats, and what a format's reader returns.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use tilery_config::Limits;
use tilery_geo::{Affine, ControlPoint, Crs, GeoError};

use crate::{Bands, BlockImage, DecodeError, Source, jp2, tiff};

/// A raster file format.
#[derive(Debug)]
pub struct RasterFormat {
    /// The name of GDAL's driver for the format.
    pub driver: &'static str,
    /// File extensions in lower case, the usual one first.
    pub extensions: &'static [&'static str],
    /// Suffixes of the format's world files, with the dot.
    pub(crate) world_file_suffixes: &'static [&'static str],
    /// Whether a file that starts with these bytes has this format.
    pub(crate) has_signature: fn(&[u8]) -> bool,
    /// Parses a file's header, without reading any block.
    pub(crate) open: fn(&Arc<Source>, &Limits) -> Result<Header, DecodeError>,
}

/// What a file says of itself, before its sidecar files are applied.
pub(crate) struct Header {
    pub(crate) arrays: Arrays,
    pub(crate) bands: Bands,
    pub(crate) georeference: Georeference,
}

/// The arrays of a file. A mask belongs to the image of the same size.
#[derive(Default)]
pub(crate) struct Arrays {
    /// The full-resolution image, then its overviews in any order.
    pub(crate) images: Vec<BlockImage>,
    pub(crate) masks: Vec<BlockImage>,
}

/// A file's own georeferencing. An error here counts only if nothing else supplies that part.
pub(crate) struct Georeference {
    /// From pixel coordinates, with (0, 0) at the first pixel's outer corner, to the CRS.
    pub(crate) transform: Result<Affine, DecodeError>,
    /// Ground control points, which count only if there is no `transform`.
    pub(crate) control_points: Vec<ControlPoint>,
    /// A scan's resolution across and down, since ArcGIS measures its control points in inches.
    pub(crate) dots_per_inch: Option<(f64, f64)>,
    /// Whether there are rational polynomial coefficients, which are not applied.
    pub(crate) has_rpcs: bool,
    pub(crate) crs: Result<Option<Crs>, GeoError>,
    /// The name of the vertical CRS's unit.
    pub(crate) vertical_unit: Option<&'static str>,
}

impl RasterFormat {
    /// Every format that is read.
    pub const ALL: &[Self] = &[tiff::FORMAT, jp2::FORMAT];
    /// The format of a raster that is a slice of a multidimensional file, and no file of its own.
    pub(crate) const SLICE: Self = Self {
        driver: "MEM",
        extensions: &["nc"],
        world_file_suffixes: &[],
        has_signature: |_| false,
        open: |_, _| Err(DecodeError::Unsupported("a slice that is opened as a file".into())),
    };
    /// How many of a file's first bytes [`Self::detect`] needs.
    const SIGNATURE_BYTES: u64 = 8;

    /// The format of a file that starts with `head`, if it is a raster.
    pub fn detect(head: &[u8]) -> Option<&'static Self> {
        Self::ALL.iter().find(|format| (format.has_signature)(head))
    }

    /// The format that a path's extension suggests.
    pub fn of_name(path: &Path) -> Option<&'static Self> {
        let extension = path.extension()?;
        Self::ALL.iter().find(|format| {
            format.extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
        })
    }

    pub(crate) fn of_source(source: &Source) -> Result<&'static Self, DecodeError> {
        let mut head = Vec::new();
        source.open()?.take(Self::SIGNATURE_BYTES).read_to_end(&mut head)?;
        Self::detect(&head).ok_or_else(|| DecodeError::UnknownFormat(describe_signature(&head)))
    }
}

/// What a file that starts with `head` looks like, for the message that refuses it.
pub fn describe_signature(head: &[u8]) -> String {
    match &head[..head.len().min(8)] {
        [] => "the file is empty".into(),
        [0x89, b'P', b'N', b'G', ..] => "it is a PNG".into(),
        [0xff, 0xd8, 0xff, ..] => "it is a JPEG".into(),
        [b'P', b'K', 3, 4, ..] => "it is a zip archive".into(),
        [0x1f, 0x8b, ..] => "it is gzipped".into(),
        [b'-', b'-', ..] => {
            "it looks like a multipart form; send the file itself as the body".into()
        }
        other => format!("it starts with \"{}\"", other.escape_ascii()),
    }
}
