//! Stores what a folder's files say about themselves, so that a restart opens none of them, and a
//! change to the folder only those that are new.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use tilery_geo::{Affine, Bounds, Crs};

use super::RasterSource;
use super::dataset::Dataset;
use super::files::SceneFile;
use super::folder_mosaic::mosaic_of_files;
use super::listed::{Folder, FolderFile, FolderRoot, Header, HeaderRecord, ListedFile};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::period::Period;
use crate::source::FileOpener;
use crate::source::remote::map_concurrently;

/// Files are opened this many at a time, which bounds the memory of their headers.
const FILES_AT_ONCE: usize = 4096;

/// The stored index of one folder.
#[derive(Debug, Default, Serialize, Deserialize)]
struct FootprintIndex {
    headers: Vec<HeaderRecord>,
    crss: Vec<String>,
    files: Vec<FileRecord>,
    /// The fingerprint of the mosaic, and a point on its data.
    centre: Option<(String, (f64, f64))>,
}

#[derive(Debug, Serialize, Deserialize)]
struct FileRecord {
    name: String,
    /// What the listing said of the file and its sidecars.
    stamp: u128,
    fingerprint: String,
    stem: String,
    /// Indices into the lists of [`FootprintIndex`].
    header: usize,
    crs: usize,
    transform: [f64; 6],
    size: (u32, u32),
    footprint: [f64; 4],
    coarsest_pixels: f64,
    stated: Option<Period>,
    written: Option<Period>,
}

/// A raster that a listing found: its name, and a hash of its and its sidecars' sizes and versions.
/// Without that hash it is opened at every start.
pub(crate) type Stamped = (String, Option<u128>);

/// An index with its headers and CRSs parsed.
struct Footprints {
    index: FootprintIndex,
    folder: Arc<Folder>,
    headers: Vec<Option<Arc<Header>>>,
    crss: Vec<Option<Crs>>,
    /// The position of each header in the index, by its JSON.
    known_headers: HashMap<String, usize>,
}

impl FileOpener {
    /// The mosaic of a folder's `listed` files, and of `others` that are open or unusable. Blocks.
    pub(crate) fn indexed_mosaic(
        &self,
        folder: Folder,
        listed: &[Stamped],
        others: Vec<(String, Result<Arc<Dataset>, Error>)>,
    ) -> Result<RasterSource, Error> {
        // A file may link to a place that only another `--allow` allows.
        let key = CacheKey::for_style(&blake3::hash(folder.address().as_bytes()))
            .field(folder.crs.as_ref().map(Crs::definition))
            .field(&*format!("{:?}", self.allowed))
            .finish();
        let stem = self.folder.derived_stem(&key.to_hex()[..32]);
        let path = stem.with_extension("footprints.json");
        let mut footprints = Footprints::read(&path, Arc::new(folder));
        let records = std::mem::take(&mut footprints.index.files);
        let mut old: HashMap<_, _> = records.iter().map(|file| (&*file.name, file)).collect();
        let mut files: Vec<_> = (listed.iter())
            .map(|(name, stamp)| {
                let record =
                    old.get(&**name).copied().filter(|record| Some(record.stamp) == *stamp)?;
                let file = footprints.file(record)?;
                if self.open_files.outdated.lock().remove(&file.fingerprint) {
                    return None;
                }
                old.remove(&**name);
                let is_remote = matches!(footprints.folder.root, FolderRoot::Remote(..));
                let open = is_remote.then(|| self.open_files.get(&record.fingerprint)).flatten();
                open.inspect(|dataset| footprints.folder.watch(dataset));
                Some(Ok(file))
            })
            .collect();
        let gone: Vec<_> = old.into_values().map(|record| record.fingerprint.clone()).collect();
        gone.iter().for_each(|fingerprint| self.open_files.discard(fingerprint));
        let is_gone: std::collections::HashSet<_> = gone.iter().collect();
        footprints.index.files = records;
        footprints.index.files.retain(|record| !is_gone.contains(&record.fingerprint));
        let (kept, new) = (footprints.index.files.len(), 0..files.len());
        let new: Vec<_> = new.filter(|&at| files[at].is_none()).collect();
        for chunk in new.chunks(FILES_AT_ONCE) {
            let names: Vec<_> = chunk.iter().map(|&at| &*listed[at].0).collect();
            for (&at, opened) in chunk.iter().zip(self.open_all(&footprints.folder, &names)?) {
                files[at] = Some(opened.map(|dataset| footprints.add(self, &listed[at], dataset)));
            }
        }
        let names = listed.iter().map(|(name, _)| name.clone());
        let others = others.into_iter().map(|(name, dataset)| {
            let file = dataset.map(|dataset| FolderFile::open(&name, dataset));
            (name, file)
        });
        let files: Vec<_> = names.zip(files.into_iter().flatten()).chain(others).collect();
        let mut mosaic = mosaic_of_files(self, &footprints.folder, &files)?;
        mosaic.index_stem = Some(stem);
        let fingerprint = mosaic.fingerprint.to_string();
        let index = &mut footprints.index;
        let centre = index.centre.take().filter(|(of, _)| *of == fingerprint).map(|(_, at)| at);
        let is_current = centre.is_some() && gone.is_empty() && index.files.len() == kept;
        let centre =
            *mosaic.derived.centre.get_or_init(|| centre.unwrap_or_else(|| mosaic.find_centre()));
        index.centre = Some((fingerprint, centre));
        if !is_current
            && !self.is_for_command
            && let Err(error) = self.save_footprints(index, &path)
        {
            tracing::warn!(
                "a mosaic's footprints are not stored, so the next start is slower: {error}"
            );
        }
        Ok(mosaic)
    }

    /// Opens files concurrently. A remote failure fails them all, since leaving a file out would make
    /// a hole that other replicas do not have.
    fn open_all(
        &self,
        folder: &Folder,
        names: &[&str],
    ) -> Result<Vec<Result<Arc<Dataset>, Error>>, Error> {
        if let FolderRoot::Local(root) = &folder.root {
            let open = |name: &&str| {
                let opened = folder.open(self, name);
                self.watcher.check_finished(&root.join(name)).and(opened)
            };
            return Ok(names.par_iter().map(open).collect());
        }
        // After one failure the other files are skipped, since each would wait as long to fail.
        let failure = OnceLock::new();
        let opened = map_concurrently(names, |name| match failure.get() {
            Some(error) => Err(Error::clone(error)),
            None => folder.open(self, name).inspect_err(|error| {
                if error.is_remote() {
                    failure.get_or_init(|| error.behind(name));
                }
            }),
        });
        failure.into_inner().map_or(Ok(opened), Err)
    }

    fn save_footprints(&self, index: &FootprintIndex, path: &Path) -> std::io::Result<()> {
        let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        self.folder.quota.meter(file.as_file()).write_all(&serde_json::to_vec(index)?)?;
        Ok(file.persist(path).map(drop)?)
    }
}

impl Footprints {
    /// The stored index, or an empty one if that is missing or damaged.
    fn read(path: &Path, folder: Arc<Folder>) -> Self {
        let json = std::fs::read(path).unwrap_or_default();
        let index: FootprintIndex = serde_json::from_slice(&json).unwrap_or_default();
        let text = |header| serde_json::to_string(header).unwrap_or_default();
        Self {
            headers: index.headers.iter().map(|record| record.header().map(Arc::new)).collect(),
            crss: index.crss.iter().map(|definition| Crs::parse(definition).ok()).collect(),
            known_headers: index.headers.iter().map(text).zip(0..).collect(),
            index,
            folder,
        }
    }

    /// The file that a record describes, or `None` if the record is damaged.
    fn file(&self, record: &FileRecord) -> Option<FolderFile> {
        let (header, crs) =
            (self.headers.get(record.header)?.clone()?, self.crss.get(record.crs)?.clone()?);
        let fingerprint = blake3::Hash::from_hex(&record.fingerprint).ok()?;
        let ([a, b, c, d, e, f], [west, south, east, north]) = (record.transform, record.footprint);
        let listed = ListedFile {
            folder: Arc::clone(&self.folder),
            name: record.name.clone(),
            header: Arc::clone(&header),
            fingerprint,
            stem: record.stem.clone(),
            grid: (crs, Affine { a, b, c, d, e, f }, record.size),
            coarsest_pixels: record.coarsest_pixels,
            placed: OnceLock::new(),
        };
        Some(FolderFile {
            name: record.name.clone(),
            file: SceneFile::Listed(Arc::new(listed)),
            header,
            fingerprint,
            footprint: Bounds { west, south, east, north },
            size: record.size,
            stated: record.stated,
            written: record.written,
        })
    }

    /// Records a file that has just been opened. One that a record cannot describe stays open.
    fn add(
        &mut self,
        files: &FileOpener,
        (name, stamp): &Stamped,
        dataset: Arc<Dataset>,
    ) -> FolderFile {
        let open = FolderFile::open(name, Arc::clone(&dataset));
        let Some(record) = stamp.and_then(|stamp| self.record(&open, &dataset, stamp)) else {
            return open;
        };
        let Some(file) = self.file(&record) else { return open };
        if let SceneFile::Listed(listed) = &file.file {
            listed.placed.get_or_init(|| Some(Arc::clone(&dataset.placed)));
        }
        self.folder.watch(&dataset);
        files.open_files.get_or_open(&record.fingerprint, false, || Ok(dataset)).ok();
        self.index.files.push(record);
        file
    }

    fn record(&mut self, file: &FolderFile, dataset: &Dataset, stamp: u128) -> Option<FileRecord> {
        let (raster, placement) = (&dataset.original, &dataset.original.placement);
        // The listing does not tell when the files that a VRT names change.
        let has_links = raster.format.extensions.contains(&"vrt");
        if has_links || placement.control_fit().is_some() || dataset.grey.is_some() {
            return None;
        }
        let definition = placement.crs().definition();
        let crs =
            self.index.crss.iter().position(|known| known == definition).unwrap_or_else(|| {
                self.crss.push(Crs::parse(definition).ok());
                self.index.crss.push(definition.into());
                self.crss.len() - 1
            });
        self.crss[crs].as_ref().filter(|parsed| *parsed == placement.crs())?;
        let record = file.header.record();
        let json = serde_json::to_string(&record).ok()?;
        let header = if let Some(&known) = self.known_headers.get(&json) {
            known
        } else {
            // JSON has no infinity.
            serde_json::from_str::<HeaderRecord>(&json).ok()?;
            self.headers.push(record.header().map(Arc::new));
            self.index.headers.push(record);
            *self.known_headers.entry(json).or_insert(self.headers.len() - 1)
        };
        let (Affine { a, b, c, d, e, f }, degrees) = (placement.transform(), file.footprint);
        Some(FileRecord {
            name: file.name.clone(),
            stamp,
            fingerprint: file.fingerprint.to_string(),
            stem: dataset.derived_stem().file_name()?.to_str()?.into(),
            header,
            crs,
            transform: [a, b, c, d, e, f],
            size: file.size,
            footprint: [degrees.west, degrees.south, degrees.east, degrees.north],
            coarsest_pixels: coarsest_pixels(raster),
            stated: file.stated,
            written: file.written,
        })
    }
}

/// The pixels of a raster's coarsest level.
pub(super) fn coarsest_pixels(raster: &tilery_decode::Raster) -> f64 {
    let pixels =
        |level: &tilery_decode::Level| f64::from(level.image.width) * f64::from(level.image.height);
    raster.levels.last().map_or(0.0, pixels)
}
