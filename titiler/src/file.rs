//! TiTiler's image formats.

use tilery_decode::{Description, SampleType};
use tilery_engine::Error;
use tilery_render::{ImageWithMask, RasterBuffer, encode_jpeg, encode_webp};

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
    pub(crate) fn read(given: Param<'_>) -> Result<Self, RequestError> {
        let names = EXTENSIONS.map(|(name, _)| name);
        match EXTENSIONS.iter().find(|(name, _)| *name == given.text) {
            Some(&(_, own)) => Ok(own),
            None if given.text == "jp2" => Err(given.lacking(&names)),
            None => Err(given.not_among("enum", &names)),
        }
    }

    /// The one that a path's extension names, or else the `format` parameter.
    pub(crate) fn of(
        params: &QueryParams<'_>,
        extension: Option<&str>,
    ) -> Result<Self, RequestError> {
        let given = extension.map(|text| Param::in_path("format", text));
        given.or(params.last("format")).map_or(Ok(Self::Automatic), Self::read)
    }

    pub(crate) fn purpose(self) -> Purpose {
        match self {
            Self::Png => Purpose::Png,
            Self::Tiff | Self::Npy => Purpose::Data,
            _ => Purpose::Display,
        }
    }

    /// The media type of a file that was made for it.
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

/// How a picture becomes a file.
#[derive(Debug)]
pub(crate) struct Writing<'a> {
    pub(crate) file_type: FileType,
    pub(crate) has_mask: bool,
    pub(crate) is_exact: bool,
    /// The bytes for a hidden pixel, if it is not to keep its own.
    pub(crate) blank: Option<&'a [u8]>,
    pub(crate) description: Description,
}

impl Writing<'_> {
    pub(crate) fn write(self, mut picture: RasterBuffer) -> Result<Vec<u8>, Error> {
        let (shape, is_opaque) =
            (*picture.shape(), picture.alpha().iter().fold(255, |all, own| all & own) == 255);
        let file_type = match self.file_type {
            FileType::Automatic if is_opaque && !self.is_exact => FileType::Jpeg,
            FileType::Automatic => FileType::Png,
            FileType::Jpg => FileType::Jpeg,
            other => other,
        };
        let has_mask = self.has_mask && file_type != FileType::Jpeg;
        if !is_opaque {
            let (values, alpha) = picture.parts_mut::<u8>();
            if let Some(blank) = self.blank {
                let pixels = values.chunks_exact_mut(blank.len()).zip(&*alpha);
                pixels
                    .filter(|(_, alpha)| **alpha == 0)
                    .for_each(|(own, _)| own.copy_from_slice(blank));
            }
            if !has_mask {
                alpha.fill(255);
            }
        }
        let banded = ImageWithMask { image: &picture, has_mask };
        let rgb = shape.bands == 3 && shape.sample == SampleType::U8;
        match file_type {
            FileType::Jpeg => Ok(encode_jpeg(&picture)),
            FileType::WebP => encode_webp(&picture, self.is_exact).map_err(Error::Internal),
            FileType::Tiff => Ok(banded.tiff(Description { rgb, ..self.description })),
            FileType::Npy => Ok(banded.npy()),
            _ => Ok(banded.png()),
        }
    }
}
