//! Decides from a file's first bytes which reader gets it.

use std::io::Read;

use tilery_archive::Container;
use tilery_cubes::CubeFormat;
use tilery_decode::{DecodeError, RasterFormat, Source, Vrt};

/// How many bytes [`FileFormat::detect`] needs.
pub(super) const SIGNATURE_BYTES: u64 = Vrt::SIGNATURE_BYTES as u64;

/// The kind of reader that a file needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileFormat {
    /// One of the [`RasterFormat`]s.
    Raster,
    /// One of the [`CubeFormat`]s.
    Cube,
    /// A virtual raster, which names other files.
    Vrt,
    /// STAC or MosaicJSON. Its keys may come late, so only [`Self::of_file`] tells it from `Vector`.
    Catalog,
    /// A tile archive. An `SQLite` database that has no tiles is read as a `GeoPackage`.
    Archive(Container),
    /// Anything else goes to the vector readers, since text formats have no signature.
    Vector,
}

impl FileFormat {
    pub(crate) fn detect(head: &[u8]) -> Self {
        let raster = RasterFormat::detect(head).map(|_| Self::Raster);
        let known = raster.or(Container::of_signature(head).map(Self::Archive));
        let known = known.or_else(|| CubeFormat::detect(head).map(|_| Self::Cube));
        known.unwrap_or_else(|| if Vrt::has_signature(head) { Self::Vrt } else { Self::Vector })
    }

    /// The format of a local file.
    pub(crate) fn of_file(source: &Source) -> Result<Self, DecodeError> {
        Ok(match Self::detect(&read_signature(source)?) {
            Self::Vector if tilery_catalogs::is_likely_catalog(source.open_local()?)? => {
                Self::Catalog
            }
            format => format,
        })
    }

    /// Whether the file names other files, which hold its pixels.
    pub(crate) fn has_links(self) -> bool {
        matches!(self, Self::Vrt | Self::Catalog)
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
