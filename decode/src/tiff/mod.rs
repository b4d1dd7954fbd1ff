//! Reading and writing TIFF's structure.

mod directory;
mod georeference;
mod tags;
mod write;

use std::collections::{HashSet, VecDeque};
use std::io::{BufReader, Read};
use std::sync::Arc;

use tiff::decoder::Decoder;
use tiff::tags::{ByteOrder, IfdPointer};

pub use self::directory::Role;
pub(crate) use self::georeference::Georeference;
pub(crate) use self::tags::{Tags, tag};
pub use self::write::{Description, Encoding, ImageEntry, TiffWriter, write_cog};
use crate::source::Reader;
use crate::{DecodeError, Image, Source};

const MOST_DIRECTORIES: usize = 256;
const READ_AHEAD: usize = 16 << 10;

/// An open TIFF whose directories have been found.
pub(crate) struct TiffFile {
    source: Arc<Source>,
    decoder: Decoder<BufReader<Box<dyn Reader>>>,
    directories: Vec<tiff::Directory>,
}

impl TiffFile {
    pub(crate) fn open(source: &Arc<Source>) -> Result<Self, DecodeError> {
        check_signature(source)?;
        let reader = BufReader::with_capacity(READ_AHEAD, source.open()?);
        let mut decoder = Decoder::new(reader).map_err(tags::structure_error)?;
        let mut waiting: VecDeque<_> = decoder.ifd_pointer().into_iter().collect();
        let (mut seen, mut directories) = (HashSet::new(), Vec::new());
        while let Some(pointer) = waiting.pop_front() {
            if !seen.insert(pointer.0) {
                return Err(DecodeError::Damaged("its directories form a loop".into()));
            }
            // Further ones can only be more pages, and only the first page is served.
            if directories.len() == MOST_DIRECTORIES {
                break;
            }
            let directory = decoder.read_directory(pointer).map_err(tags::structure_error)?;
            if directories.is_empty() {
                let children = Tags::new(&mut decoder, &directory, source.size())
                    .integers(tag::SUB_DIRECTORIES)?;
                waiting.extend(children.into_iter().take(MOST_DIRECTORIES).map(IfdPointer));
            }
            waiting.extend(directory.next().filter(|next| !waiting.contains(next)));
            directories.push(directory);
        }
        Ok(Self { source: Arc::clone(source), decoder, directories })
    }

    /// The tags of the first directory, which alone holds georeferencing and metadata.
    pub(crate) fn first_tags(&mut self) -> Tags<'_> {
        Tags::new(&mut self.decoder, &self.directories[0], self.source.size())
    }

    /// The first image, and the overviews and masks that follow it before any other page.
    pub(crate) fn images(&mut self) -> Result<Vec<(Role, Image)>, DecodeError> {
        let big_endian = self.decoder.byte_order() == ByteOrder::BigEndian;
        let mut images = Vec::new();
        for directory in &self.directories {
            let mut tags = Tags::new(&mut self.decoder, directory, self.source.size());
            let role = Role::from_flags(tags.integer(tag::SUBFILE_TYPE)?.unwrap_or(0));
            if role == Role::Full && !images.is_empty() {
                break;
            }
            match directory::read_image(&mut tags, &self.source, big_endian) {
                Ok(image) => images.push((role, image)),
                // A thumbnail in some other encoding is no reason to refuse the file.
                Err(DecodeError::Unsupported(_))
                    if role == Role::Overview && !images.is_empty() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(images)
    }
}

fn check_signature(source: &Source) -> Result<(), DecodeError> {
    let mut start = Vec::new();
    source.open()?.take(8).read_to_end(&mut start)?;
    let found = match start.as_slice() {
        [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => return Ok(()),
        [] => "the file is empty".into(),
        [0x89, b'P', b'N', b'G', ..] => "it is a PNG".into(),
        [0xff, 0xd8, 0xff, ..] => "it is a JPEG".into(),
        [b'P', b'K', 3, 4, ..] => "it is a zip archive".into(),
        [0x1f, 0x8b, ..] => "it is gzipped".into(),
        [b'-', b'-', ..] => {
            "it looks like a multipart form; send the file itself as the body".into()
        }
        other => format!("it starts with \"{}\"", other.escape_ascii()),
    };
    Err(DecodeError::NotTiff(found))
}
