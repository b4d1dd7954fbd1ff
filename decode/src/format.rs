//! The raster formats that are read, and how a file's first bytes identify one.

/// A raster file format.
#[derive(Debug)]
pub struct RasterFormat {
    /// The file extensions that it is looked for under, in lower case.
    pub extensions: &'static [&'static str],
    /// Whether a file that starts with these bytes has this format.
    has_signature: fn(&[u8]) -> bool,
}

impl RasterFormat {
    /// Every format that is read.
    pub const ALL: &[Self] = &[Self {
        extensions: &["tif", "tiff", "gtiff", "cog"],
        has_signature: |head| {
            matches!(head, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
        },
    }];

    /// The format of a file that starts with `head`, if it is a raster.
    pub fn detect(head: &[u8]) -> Option<&'static Self> {
        Self::ALL.iter().find(|format| (format.has_signature)(head))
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
