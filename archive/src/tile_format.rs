//! The formats that a tileset's tiles may have.

/// The format of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TileFormat {
    /// PNG.
    Png,
    /// JPEG.
    Jpeg,
    /// WebP.
    Webp,
    /// TIFF.
    Tiff,
    /// Mapbox Vector Tile.
    Mvt,
    /// Unsupported, or not declared. An open [`crate::Archive`] never has this as its main format.
    Unknown,
}

impl TileFormat {
    /// The format with an extension or a media type.
    pub fn of_name(name: &str) -> Self {
        match name.to_ascii_lowercase().trim_start_matches("image/") {
            "png" | "png8" | "png24" | "png32" => Self::Png,
            "jpg" | "jpeg" => Self::Jpeg,
            "webp" => Self::Webp,
            "tif" | "tiff" => Self::Tiff,
            "pbf" | "mvt" | "application/vnd.mapbox-vector-tile" | "application/x-protobuf" => {
                Self::Mvt
            }
            _ => Self::Unknown,
        }
    }

    /// A tile's format, by its signature. Vector tiles have none, so they are the default.
    pub fn of_tile(tile: &[u8]) -> Self {
        match tile {
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [0xff, 0xd8, ..] => Self::Jpeg,
            [b'R', b'I', b'F', b'F', ..] => Self::Webp,
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => Self::Tiff,
            _ => Self::Mvt,
        }
    }

    /// The usual file extension.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Png => "png",
            Self::Jpeg => "jpg",
            Self::Webp => "webp",
            Self::Tiff => "tif",
            Self::Mvt => "mvt",
            Self::Unknown => "unknown",
        }
    }
}
