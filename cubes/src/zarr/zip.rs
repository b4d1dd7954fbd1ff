//! A Zarr store in a local or remote zip, which is read in place.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use tilery_config::{Excess, written_size};
use tilery_decode::{DecodeError, RemoteBytes, Source};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use super::{MARKERS, has_name, prefix_of};
use crate::array::MAX_CHUNK_BYTES;
use crate::reader::SourceReader;
use crate::{ChunkCache, CubeOptions, Store, StoredChunk};

/// A member's own header, which ends with the lengths of the name and the extra fields that follow.
const HEADER_BYTES: u64 = 30;
/// Room for that name and those fields, so that one request fetches a member with its header.
const USUAL_EXTRA_BYTES: u64 = 1024;

#[derive(Clone, Copy, Debug)]
struct Member {
    header_start: u64,
    stored_len: u64,
    len: u64,
    crc: u32,
    method: CompressionMethod,
    is_encrypted: bool,
}

#[derive(Debug)]
pub(crate) struct ZipStore {
    file: Arc<Source>,
    /// By their keys in the store.
    members: BTreeMap<String, Member>,
    cache: Arc<ChunkCache>,
}

/// A compressed member as a file, which is inflated into the cache when it is first read.
#[derive(Debug)]
struct Deflated {
    key: String,
    member: Member,
    stored: StoredChunk,
    /// The zip, which owns the entry in the cache.
    file: Arc<Source>,
    cache: Arc<ChunkCache>,
}

fn damaged(error: ZipError) -> DecodeError {
    match error {
        ZipError::Io(error)
            if error
                .get_ref()
                .is_some_and(<dyn std::error::Error + Send + Sync>::is::<DecodeError>) =>
        {
            error.into()
        }
        error => DecodeError::Damaged(format!("it is no complete zip: {error}")),
    }
}

/// A zip's members by name. Of those with one name, as zarr-python leaves them, the last counts.
fn members(file: &Source) -> Result<BTreeMap<String, Member>, DecodeError> {
    let (archive, mut members) =
        (ZipArchive::new(SourceReader::new(file)).map_err(damaged)?, BTreeMap::new());
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index).map_err(damaged)?;
        let member = Member {
            header_start: entry.header_start(),
            stored_len: entry.compressed_size(),
            len: entry.size(),
            crc: entry.crc32(),
            method: entry.compression(),
            is_encrypted: entry.encrypted(),
        };
        let name = entry.name().map_err(damaged)?.replace('\\', "/");
        members.insert(name.trim_start_matches("./").trim_start_matches('/').to_owned(), member);
    }
    Ok(members)
}

/// The prefixes of the outermost stores among `members`, each empty or with a final slash.
fn roots(members: &BTreeMap<String, Member>) -> Vec<&str> {
    let markers = members.keys().filter(|name| !name.starts_with("__MACOSX/")).filter_map(|name| {
        let (prefix, last) = name.split_at(name.rfind('/').map_or(0, |slash| slash + 1));
        MARKERS.contains(&last).then_some(prefix)
    });
    let mut roots: Vec<_> = markers.collect();
    let depth = |prefix: &&str| prefix.matches('/').count();
    let outermost = roots.iter().map(depth).min();
    roots.retain(|prefix| Some(depth(prefix)) == outermost);
    roots.dedup();
    roots
}

impl ZipStore {
    /// Whether a file is a zip with a store in it.
    pub(crate) fn is_in(file: &Source) -> bool {
        members(file).is_ok_and(|members| !roots(&members).is_empty())
    }

    pub(crate) fn new(file: &Arc<Source>, options: &CubeOptions) -> Result<Self, DecodeError> {
        let members = members(file)?;
        let parent =
            |root: &str| prefix_of(Path::new(root).parent().and_then(Path::to_str).unwrap_or(""));
        let root = match roots(&members)[..] {
            [] => String::new(),
            [root] => root.to_owned(),
            // These are the nodes of one store that has no root group.
            [first, ref others @ ..]
                if !has_name(first.as_ref())
                    && others.iter().all(|other| parent(other) == parent(first)) =>
            {
                parent(first)
            }
            [first, second, ..] => {
                return Err(DecodeError::Unsupported(format!(
                    "a zip of several Zarr stores, such as \"{first}\" and \"{second}\"; zip each by itself"
                )));
            }
        };
        let within =
            |(name, member): (String, _)| Some((name.strip_prefix(&root)?.to_owned(), member));
        let members = members.into_iter().filter_map(within).collect();
        Ok(Self { file: Arc::clone(file), members, cache: Arc::clone(&options.cache) })
    }

    /// Finds a member's content. With `reads_ahead`, it is read with its header.
    fn member(&self, key: &str, reads_ahead: bool) -> Result<Option<StoredChunk>, DecodeError> {
        let Some(&member) = self.members.get(key) else { return Ok(None) };
        let range = |start: u64, len: u64| match start.saturating_add(len) {
            end if end <= self.file.size() => {
                Ok(StoredChunk { source: Arc::clone(&self.file), range: start..end, variant: 0 })
            }
            _ => Err(DecodeError::Truncated(format!("\"{key}\" runs past the end of the zip"))),
        };
        let mut first = range(member.header_start, HEADER_BYTES)?;
        if reads_ahead && member.stored_len <= MAX_CHUNK_BYTES as u64 {
            first.range.end =
                self.file.size().min(first.range.end + USUAL_EXTRA_BYTES + member.stored_len);
        }
        let mut bytes = first.read()?;
        if !bytes.starts_with(b"PK\x03\x04") {
            return Err(DecodeError::Damaged(format!("the zip has no header for \"{key}\"")));
        }
        let length_at = |at: usize| u64::from(u16::from_le_bytes([bytes[at], bytes[at + 1]]));
        let skipped = HEADER_BYTES + length_at(26) + length_at(28);
        let mut stored = range(member.header_start + skipped, member.stored_len)?;
        if stored.range.end <= first.range.end {
            bytes.truncate((skipped + member.stored_len) as usize);
            stored = StoredChunk::in_memory(bytes.split_off(skipped as usize));
        }
        match member.method {
            _ if member.is_encrypted => Err(DecodeError::Unsupported("an encrypted zip".into())),
            CompressionMethod::Stored => Ok(Some(stored)),
            CompressionMethod::Deflated
                if member.len.max(member.stored_len) <= MAX_CHUNK_BYTES as u64 =>
            {
                let (file, cache) = (Arc::clone(&self.file), Arc::clone(&self.cache));
                let deflated = Arc::new(Deflated { key: key.into(), member, stored, file, cache });
                Ok(Some(StoredChunk::whole(Source::from_remote(key, member.len, deflated))))
            }
            CompressionMethod::Deflated => Err(DecodeError::TooLarge(Excess(format!(
                "\"{key}\" unpacks to over {}, which is the limit; zip the store without compression",
                written_size(MAX_CHUNK_BYTES)
            )))),
            method => Err(DecodeError::Unsupported(format!(
                "a zip that is compressed with {method}; zip the store without compression"
            ))),
        }
    }
}

impl Store for ZipStore {
    fn open(&self, key: &str) -> Result<Option<StoredChunk>, DecodeError> {
        self.member(key, false)
    }

    fn document(&self, key: &str) -> Result<Option<StoredChunk>, DecodeError> {
        self.fetch(key, 0)
    }

    fn fetch(&self, key: &str, _: u64) -> Result<Option<StoredChunk>, DecodeError> {
        self.member(key, self.file.remote().is_some())
    }

    fn folders(&self, prefix: &str) -> Result<Option<Vec<String>>, DecodeError> {
        let (mut names, mut from) = (Vec::new(), prefix.to_owned());
        while let Some((key, _)) = self.members.range(from..).next()
            && let Some(rest) = key.strip_prefix(prefix)
        {
            from = match rest.split_once('/') {
                Some((name, _)) => {
                    names.push(name.to_owned());
                    // The character after the slash, to skip all that is in the folder.
                    format!("{prefix}{name}0")
                }
                None => format!("{key}\0"),
            };
        }
        Ok(Some(names))
    }
}

impl Deflated {
    fn inflate(&self) -> Result<Vec<u8>, DecodeError> {
        let (stored, mut bytes) = (self.stored.read()?, Vec::new());
        let mut reader = CrcReader::new(DeflateDecoder::new(&stored[..]).take(self.member.len));
        let is_whole =
            reader.read_to_end(&mut bytes).is_ok_and(|len| len as u64 == self.member.len);
        if is_whole && reader.crc().sum() == self.member.crc {
            return Ok(bytes);
        }
        Err(DecodeError::Damaged(format!("\"{}\" in the zip does not unpack", self.key)))
    }
}

impl RemoteBytes for Deflated {
    fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize, DecodeError> {
        let Member { header_start, len, .. } = self.member;
        // Only a shard is read in parts, and so is worth keeping.
        let bytes = if into.len() as u64 == len {
            Arc::new(self.inflate()?)
        } else {
            self.cache.get((&self.file, header_start), len as usize, || self.inflate())?
        };
        let part = bytes.get(offset as usize..offset as usize + into.len());
        into.copy_from_slice(
            part.ok_or_else(|| DecodeError::Damaged("members of the zip overlap".into()))?,
        );
        Ok(into.len())
    }

    fn has_changed(&self) -> bool {
        false
    }
}
