//! The output formats of tiles and windows.

/// The format of a tile or a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// PNG, of colours.
    Png,
    /// JPEG, of colours.
    Jpeg,
    /// WebP, of colours.
    WebP,
    /// A cloud-optimised GeoTIFF, of values.
    Cog,
    /// A Mapbox Vector Tile, of features.
    Mvt,
}

impl Format {
    /// The format that a file extension names.
    pub fn from_extension(extension: &str) -> Option<Self> {
        let known = [
            ("png", Self::Png),
            ("jpg", Self::Jpeg),
            ("jpeg", Self::Jpeg),
            ("webp", Self::WebP),
            ("tif", Self::Cog),
            ("tiff", Self::Cog),
            ("mvt", Self::Mvt),
            ("pbf", Self::Mvt),
        ];
        known
            .into_iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(extension))
            .map(|(_, format)| format)
    }

    /// The format's usual file extension.
    pub fn extension(self) -> &'static str {
        ["png", "jpg", "webp", "tif", "mvt"][self as usize]
    }

    /// The format's media type.
    pub fn media_type(self) -> &'static str {
        [
            "image/png",
            "image/jpeg",
            "image/webp",
            "image/tiff; application=geotiff; profile=cloud-optimized",
            "application/vnd.mapbox-vector-tile",
        ][self as usize]
    }
}
