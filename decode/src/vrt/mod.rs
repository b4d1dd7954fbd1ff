//! GDAL's virtual rasters (VRT) of simple and complex sources.
//!
//! A VRT is one raster whose blocks are composed from those of its source files, by GDAL's rules.
//! So warping sees the pixels that GDAL's would, and a VRT can stand wherever a GeoTIFF can.

mod compose;
mod document;
mod levels;
mod window;

use std::path::Path;
use std::sync::Arc;

use tilery_config::{Limits, written_size};

pub(crate) use self::compose::Composition;
use self::document::{Layout, SourceBand};
use crate::format::{Georeference, Header};
use crate::raster::{Overrides, Sidecars};
use crate::{DecodeError, OpenOptions, Raster, RasterFormat, Source};

/// VRTs are not among [`RasterFormat::ALL`], since they cannot be opened without their sources, and
/// since one that lies in a folder or a zip only repeats the files beside it.
static FORMAT: RasterFormat = RasterFormat {
    driver: "VRT",
    extensions: &["vrt"],
    world_file_suffixes: &[],
    has_signature: Vrt::has_signature,
    open: |_, _| Err(DecodeError::Unsupported("a VRT, without its sources".into())),
};

/// `gdalbuildvrt` writes about 450 bytes for each band of each file.
const MAX_BYTES: u64 = 256 << 20;

/// A parsed VRT whose source files are yet to be opened.
pub struct Vrt {
    file: Arc<Source>,
    layout: Layout,
    overrides: Overrides,
}

impl Vrt {
    /// How many of a file's first bytes [`Self::has_signature`] needs, as in GDAL.
    pub const SIGNATURE_BYTES: usize = 1024;

    /// Whether a file that starts with `head` is a VRT.
    pub fn has_signature(head: &[u8]) -> bool {
        let head = &head[..head.len().min(Self::SIGNATURE_BYTES)];
        let text = tilery_config::decode_text(head, Some(tilery_config::Encoding::UTF_8)).content;
        text.trim_start().starts_with('<') && text.contains("<VRTDataset")
    }

    /// Whether a path has a VRT's extension.
    pub fn has_name(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("vrt"))
    }

    /// Parses a file, and refuses by name the kinds of VRT that are not read.
    pub fn parse(file: &Arc<Source>, limits: &Limits) -> Result<Self, DecodeError> {
        if file.size() > MAX_BYTES {
            let limit = written_size(MAX_BYTES as usize);
            return Err(tilery_config::Excess(format!(
                "the VRT has over {limit}, which is the limit"
            ))
            .into());
        }
        let mut bytes = vec![0; file.size() as usize];
        file.read_at(0, &mut bytes)?;
        let text = tilery_config::decode_text(&bytes, None).content;
        let xml = crate::xml::parse(text.trim_start())
            .ok_or_else(|| DecodeError::Damaged("the VRT is not well-formed XML".into()))?;
        let root = xml.root_element();
        let (layout, overrides) = (Layout::read(root, limits)?, Overrides::read(root)?);
        Ok(Self { file: Arc::clone(file), layout, overrides })
    }

    /// The distinct files that the VRT names: paths, URLs, or GDAL's `/vsi` paths.
    pub fn files(&self) -> &[String] {
        &self.layout.files
    }

    /// The raster, given that of each of [`Self::files`].
    pub fn open(
        self,
        files: Vec<Arc<Raster>>,
        options: &OpenOptions,
    ) -> Result<Raster, DecodeError> {
        let Self { file, mut layout, overrides } = self;
        layout.bind(&files)?;
        let arrays = levels::arrays(&layout, &file, &files, &options.limits)?;
        let georeference = Georeference {
            transform: Err(DecodeError::NotGeoreferenced("the VRT has no GeoTransform".into())),
            control_points: Vec::new(),
            dots_per_inch: None,
            has_rpcs: false,
            crs: Ok(None),
            vertical_unit: None,
        };
        let header = Header { arrays, bands: layout.meaning, georeference };
        let mut raster =
            Raster::assemble(&file, &FORMAT, (header, overrides), &Sidecars::default(), options)?;
        raster.members = files;
        check_download(&raster)?;
        Ok(raster)
    }
}

/// Building what a VRT lacks reads its remote files whole, and so is held to `--max-download`.
fn check_download(raster: &Raster) -> Result<(), DecodeError> {
    let pyramid = crate::Pyramid { method: crate::OverviewMethod::Sample, thumbnails: false };
    let inputs =
        raster.pyramid_inputs(pyramid).filter_map(|image| image.table.composition.as_ref());
    let bytes: usize = inputs.map(Composition::remote_bytes).sum();
    let size = written_size(bytes);
    let found = format_args!(
        "its remote files lack overviews or tiles, and building them would download {size}"
    );
    Ok(raster.limits.max_download().check(bytes, found)?)
}

fn unsupported(feature: impl std::fmt::Display) -> DecodeError {
    DecodeError::Unsupported(format!(
        "a VRT with {feature}; only simple and complex sources are read, so convert it with \
         `gdal_translate -of COG in.vrt out.tif`"
    ))
}

fn damaged(cause: impl std::fmt::Display) -> DecodeError {
    DecodeError::Damaged(format!("the VRT {cause}"))
}

impl SourceBand {
    /// The index of the band, or of the band whose mask this is.
    fn index(self) -> u32 {
        let (Self::Values(band) | Self::Mask(band)) = self;
        band
    }
}
