//! Reading and writing TIFF's structure.

mod directory;
mod georeference;
mod metadata;
mod structure;
mod tags;
mod write;

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use tilery_config::Limits;

pub use self::directory::Role;
pub(crate) use self::georeference::Georeference;
pub use self::metadata::{BandMeaning, gdal_metadata};
use self::structure::{Directory, Structure};
pub(crate) use self::tags::{Tags, tag};
pub use self::write::{Description, Encoding, ImageEntry, TiffWriter, write_cog};
use crate::{BlockImage, DecodeError, Source};

/// An open TIFF. Only its first page is served, so no other is read.
pub(crate) struct TiffFile {
    source: Arc<Source>,
    structure: Structure,
    /// The first image, and the overviews and masks that follow it. It is not empty.
    directories: Vec<(Role, Directory)>,
    limits: Limits,
}

impl TiffFile {
    pub(crate) fn open(source: &Arc<Source>, limits: &Limits) -> Result<Self, DecodeError> {
        let mut structure = Structure::open(source)?;
        let mut waiting = VecDeque::from([structure.first]);
        let (mut seen, mut directories) = (HashSet::new(), Vec::new());
        while let Some(offset) = waiting.pop_front() {
            if !seen.insert(offset) {
                return Err(DecodeError::Damaged("its directories form a loop".into()));
            }
            let directory = structure.directory(offset)?;
            let mut tags = Tags::new(&mut structure, &directory);
            let role = Role::from_flags(tags.integer(tag::SUBFILE_TYPE)?.unwrap_or(0));
            if directories.is_empty() {
                waiting.extend(
                    tags.integers(tag::SUB_DIRECTORIES)?.iter().take(limits.max_directories),
                );
            } else if role == Role::Full {
                break;
            }
            let count = directories.len() + 1;
            let found = format_args!("its first page has at least {count} directories");
            limits.max_directories().check(count, found)?;
            waiting
                .extend(Some(directory.next).filter(|next| *next != 0 && !waiting.contains(next)));
            directories.push((role, directory));
        }
        Ok(Self { source: Arc::clone(source), structure, directories, limits: *limits })
    }

    /// The tags of the first directory, which alone holds georeferencing and metadata.
    pub(crate) fn first_tags(&mut self) -> Tags<'_> {
        Tags::new(&mut self.structure, &self.directories[0].1)
    }

    /// The first image, and its overviews and masks.
    pub(crate) fn images(&mut self) -> Result<Vec<(Role, BlockImage)>, DecodeError> {
        let (big_endian, mut images) = (self.structure.big_endian, Vec::new());
        for (role, directory) in &self.directories {
            let mut tags = Tags::new(&mut self.structure, directory);
            match directory::read_image(&mut tags, &self.source, big_endian, &self.limits) {
                Ok(image) => images.push((*role, image)),
                // A thumbnail in some other encoding is no reason to refuse the file.
                Err(DecodeError::Unsupported(_) | DecodeError::TooLarge(_))
                    if *role == Role::Overview && !images.is_empty() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(images)
    }
}
