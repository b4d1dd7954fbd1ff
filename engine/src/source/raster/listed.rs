//! A file of a folder or a prefix, as far as it is known without opening it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use tilery_decode::{Bands, Class, Raster, SampleType};
use tilery_geo::{Affine, Bounds, Crs, Placement};
use tilery_remote::Location;

use super::dataset::Dataset;
use super::files::SceneFile;
use super::placed::Placed;
use crate::Error;
use crate::period::Period;
use crate::source::FileOpener;
use crate::source::open::unreadable;
use crate::source::remote::{ListedSidecars, PrefixListing};

/// What a mosaic needs of a file's header. Most files of a folder share one.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(super) bands: Bands,
    pub(super) sample: SampleType,
    pub(super) bits: u32,
}

/// A usable raster of a folder.
#[derive(Clone, Debug)]
pub(crate) struct FolderFile {
    /// The path within the folder.
    pub(super) name: String,
    pub(super) file: SceneFile,
    pub(super) header: Arc<Header>,
    pub(super) fingerprint: blake3::Hash,
    /// The bounding box in degrees.
    pub(super) footprint: Bounds,
    pub(super) size: (u32, u32),
    /// The date in the metadata or the name, and that at which the file was written.
    pub(super) stated: Option<Period>,
    pub(super) written: Option<Period>,
}

impl FolderFile {
    /// A file that stays open.
    pub(crate) fn open(name: &str, dataset: Arc<Dataset>) -> Self {
        let raster = &dataset.original;
        Self {
            name: name.into(),
            header: Arc::new(Header::of(raster)),
            fingerprint: dataset.fingerprint,
            footprint: raster.placement.degrees(),
            size: raster.placement.size(),
            stated: dataset.stated_period(name),
            written: dataset.written_period(),
            file: SceneFile::Open(dataset),
        }
    }
}

/// Where the files of one mosaic are.
#[derive(Debug)]
pub(crate) struct Folder {
    pub(crate) root: FolderRoot,
    /// The CRS of files that declare none.
    pub(crate) crs: Option<Crs>,
    /// Set once a file is found to differ from its listing.
    pub(crate) is_stale: Arc<AtomicBool>,
}

#[derive(Debug)]
pub(crate) enum FolderRoot {
    Local(PathBuf),
    Remote(Location, Arc<ListedSidecars>, Arc<PrefixListing>),
}

impl Folder {
    /// The folder's path or URL.
    pub(super) fn address(&self) -> String {
        match &self.root {
            FolderRoot::Local(path) => path.display().to_string(),
            FolderRoot::Remote(prefix, ..) => prefix.to_string(),
        }
    }

    /// Opens one of the folder's files. Blocks.
    pub(super) fn open(&self, files: &FileOpener, name: &str) -> Result<Arc<Dataset>, Error> {
        match &self.root {
            FolderRoot::Local(folder) => (files.source(&folder.join(name), &files.allowed))
                .and_then(|source| files.raster_in_place(&source, self.crs.clone()))
                .map_err(unreadable),
            FolderRoot::Remote(prefix, sidecars, _) => {
                files.mosaic_member(&prefix.child(name), sidecars, self.crs.as_ref())
            }
        }
    }

    /// Has a prefix's listing count as changed once a read finds that this file has.
    pub(super) fn watch(&self, dataset: &Dataset) {
        if let (FolderRoot::Remote(.., listing), Some(file)) = (&self.root, dataset.remote()) {
            listing.watch(file);
        }
    }
}

/// A file that is opened only when a request reads it.
#[derive(Debug)]
pub(crate) struct ListedFile {
    pub(super) folder: Arc<Folder>,
    pub(super) name: String,
    pub(super) header: Arc<Header>,
    pub(super) fingerprint: blake3::Hash,
    /// The name of the file's derived files.
    pub(super) stem: String,
    pub(super) grid: (Crs, Affine, (u32, u32)),
    /// The pixels of its coarsest level.
    pub(super) coarsest_pixels: f64,
    pub(super) placed: OnceLock<Option<Arc<Placed>>>,
}

impl ListedFile {
    pub(super) fn placed(&self) -> Option<&Arc<Placed>> {
        let (crs, transform, (width, height)) = &self.grid;
        let make =
            || Placement::new(crs.clone(), *transform, *width, *height).ok().map(Placed::new);
        self.placed.get_or_init(make).as_ref()
    }

    /// The file's path, if it is local.
    pub(super) fn path(&self) -> Option<PathBuf> {
        let FolderRoot::Local(folder) = &self.folder.root else { return None };
        Some(folder.join(&self.name))
    }

    /// Opens the file, unless it is no longer the one that was listed. Blocks.
    pub(super) fn open(&self, files: &FileOpener) -> Result<Arc<Dataset>, Error> {
        let changed = || {
            // A listing may miss the change, as when an object is uploaded again with the same ETag.
            files.open_files.outdated.lock().insert(self.fingerprint);
            self.folder.is_stale.store(true, Ordering::Relaxed);
            // A local file is refused as when it changes during a read: no other server is at fault.
            let is_local = matches!(self.folder.root, FolderRoot::Local(_));
            let kind = if is_local { Error::Unusable } else { Error::SourceChanged };
            kind("its file has changed".into())
        };
        match self.folder.open(files, &self.name) {
            Ok(dataset) if dataset.fingerprint == self.fingerprint => {
                self.folder.watch(&dataset);
                Ok(dataset)
            }
            Err(error) if error.is_remote() => Err(error),
            // The file could be opened when it was listed, so the folder must be listed again.
            _ => Err(changed()),
        }
    }
}

/// A [`Header`] as it is stored.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct HeaderRecord {
    sample: String,
    bits: u32,
    names: Vec<String>,
    scaling: Vec<(f64, f64)>,
    units: Vec<String>,
    classes: BTreeMap<u32, Vec<ClassRecord>>,
    colour: Option<[u32; 3]>,
    true_colour: Option<[u32; 3]>,
    alpha: Option<u32>,
    premultiplied: bool,
    min_is_white: bool,
    palette: Option<Vec<[u8; 4]>>,
    nodata: Option<String>,
}

type ClassRecord = ([f64; 2], String, Option<[u8; 4]>);

impl Header {
    fn of(raster: &Raster) -> Self {
        Self { bands: raster.bands.clone(), sample: raster.sample(), bits: raster.bits }
    }

    pub(super) fn record(&self) -> HeaderRecord {
        let class = |class: &Class| (class.values, class.name.clone(), class.colour);
        let bands = &self.bands;
        HeaderRecord {
            sample: self.sample.name().into(),
            bits: self.bits,
            names: bands.names.clone(),
            scaling: bands.scaling.clone(),
            units: bands.units.clone(),
            classes: (bands.classes.iter())
                .map(|(&band, classes)| (band, classes.iter().map(class).collect()))
                .collect(),
            colour: bands.colour,
            true_colour: bands.true_colour,
            alpha: bands.alpha,
            premultiplied: bands.premultiplied,
            min_is_white: bands.min_is_white,
            palette: bands.palette.as_deref().map(<[_]>::to_vec),
            nodata: bands.nodata.map(|nodata| nodata.to_string()),
        }
    }
}

impl HeaderRecord {
    /// The header, or `None` if the record is damaged.
    pub(super) fn header(&self) -> Option<Header> {
        let class = |(values, name, colour): &ClassRecord| Class {
            values: *values,
            name: name.clone(),
            colour: *colour,
        };
        let (count, mut bands) = (self.names.len(), Bands::default());
        let mut indices = self.colour.iter().chain(&self.true_colour).flatten().chain(&self.alpha);
        let is_whole = count > usize::from(self.alpha.is_some())
            && (self.scaling.len(), self.units.len()) == (count, count)
            && indices.all(|&band| (band as usize) < count)
            && (1..=64).contains(&self.bits);
        (bands.names, bands.scaling) = (self.names.clone(), self.scaling.clone());
        (bands.units, bands.metadata) = (self.units.clone(), vec![BTreeMap::new(); count]);
        bands.classes = (self.classes.iter())
            .map(|(&band, classes)| (band, classes.iter().map(class).collect()))
            .collect();
        (bands.colour, bands.true_colour, bands.alpha) =
            (self.colour, self.true_colour, self.alpha);
        (bands.premultiplied, bands.min_is_white) = (self.premultiplied, self.min_is_white);
        bands.palette = self.palette.as_deref().map(Arc::from);
        bands.nodata = self.nodata.as_deref().map(str::parse).transpose().ok()?;
        let sample = SampleType::ALL.into_iter().find(|sample| sample.name() == self.sample)?;
        is_whole.then_some(Header { bands, sample, bits: self.bits })
    }
}
