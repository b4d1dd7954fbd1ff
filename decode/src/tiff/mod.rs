//! The GeoTIFF reader and writer. Only this module knows tags, directories and `GeoKeys`.

mod bands;
mod directory;
mod georeference;
mod metadata;
mod shift_grid;
mod structure;
mod tags;
mod write;

use std::collections::{HashSet, VecDeque};
use std::io::{self, Seek, Write};
use std::sync::Arc;

use tilery_config::Limits;

pub use self::directory::Role;

pub use self::metadata::{BandMeaning, gdal_metadata};
pub(crate) use self::shift_grid::read_shift_grid;
use self::structure::{Directory, Structure};
use self::tags::{Tags, tag};
pub use self::write::{Description, ImageEntry, TiffWriter, write_cog};
use crate::format::{Arrays, Georeference, Header};
use crate::{DecodeError, Encoding, RasterFormat, Source};

/// GeoTIFF and BigTIFF.
pub(crate) const FORMAT: RasterFormat = RasterFormat {
    driver: "GTiff",
    extensions: &["tif", "tiff", "gtiff", "cog"],
    world_file_suffixes: &[".tfw", ".tifw", ".tiffw", ".wld", ".tfwx"],
    has_signature: |head| {
        matches!(head, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
    },
    open,
};

fn open(source: &Arc<Source>, limits: &Limits) -> Result<Header, DecodeError> {
    let mut file = TiffFile::open(source, limits)?;
    let arrays = file.arrays(false)?;
    // Only the first directory holds georeferencing and metadata.
    let mut tags = Tags::new(&mut file.structure, &file.directories[0].1);
    let bands = bands::read_bands(&mut tags, &arrays.images[0])?;
    Ok(Header { arrays, bands, georeference: georeference::read_georeference(&mut tags)? })
}

/// Reads a TIFF that only adds arrays to another raster: `.ovr`, `.msk`, or overviews that we built.
pub(crate) fn read_arrays(source: &Arc<Source>, limits: &Limits) -> Result<Arrays, DecodeError> {
    TiffFile::open(source, limits)?.arrays(true)
}

/// Reads a TIFF that only places another raster, as in a `GeoJP2` box.
pub(crate) fn read_only_georeference(
    source: &Arc<Source>,
    limits: &Limits,
) -> Result<Georeference, DecodeError> {
    let mut file = TiffFile::open(source, limits)?;
    georeference::read_georeference(&mut Tags::new(&mut file.structure, &file.directories[0].1))
}

/// An array in a file of built overviews.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BuiltArray {
    pub(crate) size: (u32, u32),
    pub(crate) encoding: Encoding,
    pub(crate) is_mask: bool,
}

/// Starts a file of built overviews, which [`read_arrays`] reads back.
pub(crate) fn overview_writer<W: Write + Seek>(
    out: W,
    arrays: &[BuiltArray],
) -> io::Result<TiffWriter<W>> {
    let entry = |&BuiltArray { size, encoding, is_mask }| ImageEntry {
        role: if is_mask { Role::OverviewMask } else { Role::Overview },
        size,
        encoding,
    };
    TiffWriter::new(out, Description::default(), arrays.iter().map(entry))
}

/// An open TIFF. Only its first page is served, so no other is read.
struct TiffFile {
    source: Arc<Source>,
    structure: Structure,
    /// The first image, and the overviews and masks that follow it. Never empty.
    directories: Vec<(Role, Directory)>,
    limits: Limits,
}

impl TiffFile {
    fn open(source: &Arc<Source>, limits: &Limits) -> Result<Self, DecodeError> {
        let mut structure = Structure::open(source)?;
        let mut pending = VecDeque::from([structure.first]);
        let (mut seen, mut directories) = (HashSet::new(), Vec::new());
        while let Some(offset) = pending.pop_front() {
            if !seen.insert(offset) {
                return Err(DecodeError::Damaged("its directories form a loop".into()));
            }
            let directory = structure.directory(offset)?;
            let mut tags = Tags::new(&mut structure, &directory);
            let role = Role::from_flags(tags.integer(tag::SUBFILE_TYPE)?.unwrap_or(0));
            if directories.is_empty() {
                pending.extend(
                    tags.integers(tag::SUB_DIRECTORIES)?.iter().take(limits.max_directories),
                );
            } else if role == Role::Full {
                break;
            }
            let count = directories.len() + 1;
            let message = format_args!("its first page has at least {count} directories");
            limits.max_directories().check(count, message)?;
            pending
                .extend(Some(directory.next).filter(|next| *next != 0 && !pending.contains(next)));
            directories.push((role, directory));
        }
        Ok(Self { source: Arc::clone(source), structure, directories, limits: *limits })
    }

    /// Unless `may_start_with_mask`, the first directory is the image whatever its flags say.
    fn arrays(&mut self, may_start_with_mask: bool) -> Result<Arrays, DecodeError> {
        let (byte_order, mut arrays) = (self.structure.byte_order, Arrays::default());
        for (index, (role, directory)) in self.directories.iter().enumerate() {
            let mut tags = Tags::new(&mut self.structure, directory);
            match directory::read_image(&mut tags, &self.source, byte_order, &self.limits) {
                Ok(mask) if role.is_mask() && (index > 0 || may_start_with_mask) => {
                    arrays.masks.push(mask);
                }
                Ok(image) => arrays.images.push(image),
                // A thumbnail in some other encoding is no reason to refuse the file.
                Err(DecodeError::Unsupported(_) | DecodeError::TooLarge(_))
                    if *role == Role::Overview && index > 0 => {}
                Err(error) => return Err(error),
            }
        }
        Ok(arrays)
    }
}
