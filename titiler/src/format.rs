//! TiTiler's image formats.

use std::sync::Arc;

use tilery_decode::{Description, SampleType};
use tilery_engine::{CacheKey, CompiledStyle, Encoding, Error, HostEncoder, KeyField, Viewport};
use tilery_render::{ImageWithMask, RasterBuffer, encode_jpeg, encode_webp};

use crate::feature::Cutline;
use crate::params::{Param, QueryParams, RequestError};
use crate::render_params::Purpose;

const EXTENSIONS: [(&str, FileType); 8] = [
    ("png", FileType::Png),
    ("pngraw", FileType::Png),
    ("jpeg", FileType::Jpeg),
    ("jpg", FileType::Jpg),
    ("webp", FileType::WebP),
    ("tif", FileType::Tiff),
    ("tiff", FileType::Tiff),
    ("npy", FileType::Npy),
];

/// The format of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    /// JPEG, unless that would lose transparency or exact colours; then PNG.
    Automatic,
    /// PNG.
    Png,
    /// JPEG.
    Jpeg,
    /// JPEG, under the media type that TiTiler gives to `.jpg`.
    Jpg,
    /// WebP.
    WebP,
    /// GeoTIFF.
    Tiff,
    /// A `NumPy` array.
    Npy,
}

impl FileType {
    pub(crate) fn read(param: Param<'_>) -> Result<Self, RequestError> {
        let names = EXTENSIONS.map(|(name, _)| name);
        match EXTENSIONS.iter().find(|(name, _)| *name == param.text) {
            Some(&(_, file_type)) => Ok(file_type),
            None if param.text == "jp2" => Err(param.unsupported(&names)),
            None => Err(param.not_among("enum", &names)),
        }
    }

    /// The format that a path's extension names, or else the `format` parameter.
    pub(crate) fn of(
        params: &QueryParams<'_>,
        extension: Option<&str>,
    ) -> Result<Self, RequestError> {
        let param = extension.map(|text| Param::in_path("format", text));
        param.or(params.last("format")).map_or(Ok(Self::Automatic), Self::read)
    }

    pub(crate) fn purpose(self) -> Purpose {
        match self {
            Self::Png => Purpose::Png,
            Self::Tiff | Self::Npy => Purpose::Data,
            _ => Purpose::Display,
        }
    }

    /// The media type of a `file` that was written in this format.
    pub fn media_type(self, file: &[u8]) -> &'static str {
        match self {
            Self::Automatic if file.starts_with(b"\x89PNG") => "image/png",
            Self::Png => "image/png",
            Self::Automatic | Self::Jpeg => "image/jpeg",
            Self::Jpg => "image/jpg",
            Self::WebP => "image/webp",
            Self::Tiff => "image/tiff; application=geotiff",
            Self::Npy => "application/x-binary",
        }
    }
}

/// How a request's image is written.
#[derive(Debug)]
pub(crate) struct Writer {
    pub(crate) file_type: FileType,
    /// `return_mask`.
    pub(crate) has_mask: bool,
    /// The feature outside which pixels are masked.
    pub(crate) cutline: Option<Cutline>,
}

impl Writer {
    /// One of the engine's own encodings where that gives the same file, so that a GPU can write
    /// it.
    pub(crate) fn into_encoding(self, style: &CompiledStyle) -> Encoding {
        match (self.file_type, self.has_mask) {
            _ if self.cutline.is_some() || style.sample_type() != SampleType::U8 => {
                Encoding::Host(Arc::new(self))
            }
            (FileType::Automatic, true) if !style.is_exact => Encoding::JpegIfOpaque,
            (FileType::Automatic | FileType::Png, true) => Encoding::PngWithAlpha,
            (FileType::Png, false) => Encoding::UnmaskedPng,
            (FileType::Jpeg | FileType::Jpg, _) => Encoding::UnmaskedJpeg,
            _ => Encoding::Host(Arc::new(self)),
        }
    }

    /// Encodes on the CPU. `is_exact` rules out lossy compression, unless JPEG was requested.
    pub(crate) fn write_file(
        &self,
        mut image: RasterBuffer,
        is_exact: bool,
        description: Description,
    ) -> Result<Vec<u8>, Error> {
        let is_opaque = || image.alpha().iter().fold(255, |all, alpha| all & alpha) == 255;
        let file_type = match self.file_type {
            FileType::Automatic if !is_exact && is_opaque() => FileType::Jpeg,
            FileType::Jpg => FileType::Jpeg,
            other => other,
        };
        if !self.has_mask || file_type == FileType::Jpeg {
            image.parts_mut::<u8>().1.fill(255);
        }
        let banded = ImageWithMask { image: &image, has_mask: self.has_mask };
        let rgb = image.shape().bands == 3 && image.shape().sample == SampleType::U8;
        match file_type {
            FileType::Jpeg => Ok(encode_jpeg(&image)),
            FileType::WebP => encode_webp(&image, is_exact).map_err(Error::Internal),
            FileType::Tiff => Ok(banded.tiff(Description { rgb, ..description })),
            FileType::Npy => Ok(banded.npy()),
            _ => Ok(banded.png()),
        }
    }
}

impl HostEncoder for Writer {
    fn encode(
        &self,
        mut image: RasterBuffer,
        style: &CompiledStyle,
        viewport: &Viewport,
    ) -> Result<Vec<u8>, Error> {
        if let Some(cutline) = &self.cutline {
            cutline.cut(viewport, &mut image);
        }
        if let Some(background) = style.background() {
            let (values, alpha) = image.parts_mut::<u8>();
            let pixels = values.chunks_exact_mut(background.len()).zip(&*alpha);
            pixels
                .filter(|(_, alpha)| **alpha == 0)
                .for_each(|(pixel, _)| pixel.copy_from_slice(background));
        }
        let mut description = Description::default();
        if self.file_type == FileType::Tiff {
            description.georeference = Some((viewport.transform(), viewport.crs.to_geokeys()));
            description.metadata = style.gdal_metadata();
        }
        self.write_file(image, style.is_exact, description)
    }

    /// A cutline may have any number of vertices.
    fn is_slow(&self) -> bool {
        self.cutline.is_some()
    }
}

impl KeyField for Writer {
    fn write(&self, key: &mut CacheKey) {
        key.field((self.file_type as u8, self.has_mask)).field(self.cutline.as_ref());
    }
}
