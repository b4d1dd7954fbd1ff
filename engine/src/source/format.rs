//! Decides from a file's first bytes which reader gets it.

use std::io::Read;

use tilery_archive::Container;
use tilery_decode::{DecodeError, RasterFormat, Source};

/// How many bytes [`FileFormat::detect`] needs.
pub(super) const SIGNATURE_BYTES: u64 = 64;

/// The kind of reader that a file needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileFormat {
    /// One of the [`RasterFormat`]s.
    Raster,
    /// A tile archive. An `SQLite` database that has no tiles is read as a `GeoPackage`.
    Archive(Container),
    /// Anything else goes to the vector readers, since text formats have no signature.
    Vector,
}

impl FileFormat {
    pub(crate) fn detect(head: &[u8]) -> Self {
        let raster = RasterFormat::detect(head).map(|_| Self::Raster);
        raster.or(Container::of_signature(head).map(Self::Archive)).unwrap_or(Self::Vector)
    }
}

/// The first bytes of a local file.
pub(crate) fn read_signature(source: &Source) -> Result<Vec<u8>, DecodeError> {
    let mut head = Vec::new();
    source.open_local()?.take(SIGNATURE_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signatures_choose_the_reader() {
        for tiff in [b"II*\0", b"II+\0", b"MM\0*", b"MM\0+"] {
            assert_eq!(FileFormat::detect(tiff), FileFormat::Raster);
        }
        assert_eq!(FileFormat::detect(b"PMTiles\x03"), FileFormat::Archive(Container::PmTiles));
        assert_eq!(
            FileFormat::detect(b"SQLite format 3\0"),
            FileFormat::Archive(Container::MbTiles)
        );
        for other in [&b""[..], b"II", b"lon,lat", b"PK\x03\x04"] {
            assert_eq!(FileFormat::detect(other), FileFormat::Vector);
        }
    }
}
