//! NetCDF-4, and any other HDF5 file whose datasets have dimension scales.
//!
//! The library parses the file's structure. Chunks are read and decoded by us, as every format's are.

mod chunked;
mod dataset;
mod storage;
mod values;

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::sync::Arc;

use hdf5_reader::io::Cursor;
use hdf5_reader::{Hdf5File, OpenOptions};
use tilery_decode::{DecodeError, Source};

use self::dataset::{Dataset, Scales};
use self::storage::Pages;
use crate::cube::{MAX_METADATA_BYTES, MetadataBudget};
use crate::library::guarded;
use crate::{Attributes, Cube, CubeFormat, CubeOptions, Group, StoredChunk};

pub(crate) const FORMAT: CubeFormat = CubeFormat {
    driver: "netCDF",
    extensions: &["nc", "nc4", "h5", "hdf5", "he5"],
    // A user block of 512 bytes may come first.
    has_signature: |head| {
        [0, 512].iter().any(|&at| head.get(at..).is_some_and(|rest| rest.starts_with(SIGNATURE)))
    },
    open,
};

const SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
/// The attributes through which NetCDF-4 is built on HDF5.
const HIDDEN_ATTRIBUTES: [&str; 6] =
    ["CLASS", "NAME", "_Netcdf4Dimid", "_Netcdf4Coordinates", "_nc3_strict", "_NCProperties"];

struct File {
    library: Hdf5File,
    source: Arc<Source>,
}

impl File {
    fn is_undefined(&self, address: u64) -> bool {
        Cursor::is_undefined_offset(address, self.library.superblock().offset_size)
    }

    /// The bytes at an address, which counts from the superblock.
    fn range(&self, address: u64, len: u64) -> StoredChunk {
        let start = address.saturating_add(self.library.superblock().base_address);
        let range = start..start.saturating_add(len);
        StoredChunk { source: Arc::clone(&self.source), range, variant: 0 }
    }
}

impl fmt::Debug for File {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(formatter)
    }
}

fn visible(mut attributes: Attributes) -> Attributes {
    attributes.0.retain(|(name, _)| !HIDDEN_ATTRIBUTES.contains(&name.as_str()));
    attributes
}

fn open(source: &Arc<Source>, options: &CubeOptions) -> Result<Cube, DecodeError> {
    let pages = Arc::new(Pages::new(source, &options.cache));
    // Without a resolver, the library follows no link to another file.
    let settings = OpenOptions::default()
        .with_chunk_cache_slots(1)
        .with_max_object_header_bytes(MAX_METADATA_BYTES as usize);
    let library = guarded(|| Hdf5File::from_storage_with_options(pages.clone(), settings))?;
    let (end, size) = (library.superblock().eof_address, source.size());
    if end > size {
        return Err(DecodeError::Truncated(format!("it should have {end} bytes, but has {size}")));
    }
    let file = Arc::new(File { library, source: Arc::clone(source) });
    let (mut groups, mut datasets, mut budget) =
        (Vec::new(), Vec::new(), MetadataBudget::default());
    let root = guarded(|| file.library.root_group())?;
    // Links may lead to a group twice, or back to its parent.
    let mut seen = HashSet::from([root.address()]);
    let mut waiting = VecDeque::from([(String::new(), root)]);
    while let Some((path, group)) = waiting.pop_front() {
        let attributes = file.attributes(&guarded(|| group.raw_attributes())?, &mut budget)?;
        let (subgroups, members) = guarded(|| group.members())?;
        for subgroup in subgroups.into_iter().filter(|subgroup| seen.insert(subgroup.address())) {
            waiting.push_back((budget.add_path(&path, subgroup.name())?, subgroup));
        }
        for member in &members {
            datasets.push(Dataset::read(&file, &path, member, &mut budget)?);
        }
        groups.push(Group { path, attributes: visible(attributes) });
    }
    pages.finish_opening();
    let scales = Scales::new(&datasets, &mut budget)?;
    let variables = datasets.into_iter().filter(Dataset::is_variable);
    let variables =
        variables.map(|dataset| dataset.into_variable(&file, &scales, options).map(Arc::new));
    let variables = variables.collect::<Result<_, _>>()?;
    Ok(Cube { format: &FORMAT, groups, variables, sources: vec![Arc::clone(source)], store: None })
}
