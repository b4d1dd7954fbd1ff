//! Remote FlatGeobuf and GeoParquet: one file, read by ranges for as long as that is cheaper than
//! downloading it, or all the files under a prefix.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tilery_config::{Lease, written_size};
use tilery_geo::Bounds;
use tilery_remote::{Bucket, Head, Listed, Location, Object};
use tilery_vector::{FilePiece, FileWindow, ImportedFile, RangedFile, Table};

use super::derived::{AddFiles, DerivedFile, DerivedName};
use super::open::{is_data_path, is_parquet_name, of_member};
use super::{DiskTable, TableFiles};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::source::remote::{Ownership, PrefixListing, RangeCache, RemoteFile};
use crate::source::vector::table::MarkVisitor;
use crate::source::{
    Batch, FeatureTable, FileOpener, FileSource, ImageScan, LayerOptions, Scan, SourceFiles,
    TableDetails, VectorSource, Visitor, Watch,
};

/// A file of up to this size is downloaded at once.
const MIN_RANGED_BYTES: u64 = 16 << 20;
/// One scan reads at most this much by ranges. If the file can be downloaded, at most this fraction of it.
const MAX_SCAN_BYTES: u64 = 256 << 20;
const SCANS_PER_DOWNLOAD: u64 = 2;
/// Features are fetched and decoded in batches of about this many bytes.
const BATCH_BYTES: u64 = 8 << 20;

/// A remote file with an index.
#[derive(Debug)]
struct RangedTable {
    file: RangedFile,
    cache: RangeCache,
    sample: Arc<VectorSource>,
    files: TableFiles,
    opener: FileOpener,
    options: LayerOptions,
    /// The bytes that scans have decoded. Once they pass the file's size, a download would have been cheaper.
    decoded_bytes: AtomicU64,
    derived: Arc<DerivedFile>,
    /// The file's indexed copy, which answers all scans once it is there.
    local: OnceLock<DiskTable>,
    downloading: Mutex<()>,
}

/// How a scan is answered.
enum Route<'a> {
    Local(&'a DiskTable),
    Ranges(Vec<FilePiece>, FileWindow),
}

impl FileOpener {
    /// Opens a large remote FlatGeobuf or GeoParquet file without downloading it. `None` if it is any
    /// other file, or has no index. Blocks.
    pub(in crate::source) fn ranged_vector_file(
        &self,
        head @ (object, start): &Head,
        options: &LayerOptions,
    ) -> Result<Option<FileSource>, Error> {
        let is_indexable = start.starts_with(b"fgb") || start.starts_with(b"PAR1");
        if !is_indexable
            || object.size() <= MIN_RANGED_BYTES.min(self.max_in_memory_bytes())
            || object.is_copy()
        {
            return Ok(None);
        }
        let (opener, copied, read_as) = (self.clone(), Arc::clone(object), options.clone());
        let add_files: AddFiles = Box::new(move |import| {
            let (_folder, path) = opener.copy_of(&copied)?;
            Ok(import
                .add(&ImportedFile::alone(&path, true), &opener.read_options(&read_as, false)?)?)
        });
        let url = object.location().to_string();
        let name = (DerivedName::Location(url.as_bytes()), options);
        let derived =
            Arc::new(DerivedFile::new(self, name, (&object.identity(), object.size()), add_files));
        let source = RemoteFile::source_of(head, Ownership::External(self.remote.max_download));
        let files = TableFiles {
            main: Some((source, if start.starts_with(b"fgb") { "fgb" } else { "parquet" })),
            has_changed: Box::new(|| false),
            watch: Watch::of_downloads(std::slice::from_ref(object)),
        };
        if let Some(table) = DiskTable::of_earlier_run(self, &derived) {
            return Ok(Some(FileSource::Table(Arc::new(DiskTable {
                files: Some(files),
                ..table
            }))));
        }
        let cache =
            RangeCache::new(Arc::clone(object), self.folder.clone(), self.remote.max_download);
        let fetch = |ranges: &[Range<u64>]| cache.fetch(ranges);
        // Whatever is wrong with the file or its server, the download meets it too, and reports it.
        let Ok(Some(file)) =
            RangedFile::open((start, object.size()), &fetch, &self.read_options(options, false)?)
        else {
            return Ok(None);
        };
        // A catalog of STAC items is GeoParquet too.
        if file.schema.fields.iter().any(|field| field.name == "assets") {
            return Ok(None);
        }
        Ok(Some(FileSource::Table(Arc::new(RangedTable {
            sample: Arc::new(self.schema_of(&file, &derived)),
            file,
            cache,
            files,
            opener: self.clone(),
            options: options.clone(),
            decoded_bytes: AtomicU64::default(),
            derived,
            local: OnceLock::new(),
            downloading: Mutex::default(),
        }))))
    }

    fn schema_of(&self, file: &RangedFile, derived: &DerivedFile) -> VectorSource {
        let Table { shapes, fields, ids, crs, format, mut notes, .. } = file.schema.clone();
        notes.push("the file is read by ranges, so its vertices are not counted".into());
        let centre = |bounds: Bounds| {
            let width = (bounds.east - bounds.west).rem_euclid(360.0 + 1e-9);
            ((bounds.west + width / 2.0 + 180.0).rem_euclid(360.0) - 180.0, bounds.centre().1)
        };
        let fingerprint = CacheKey::new(&derived.identity).field("ranges").finish();
        VectorSource {
            extent: file.extent().map(|bounds| (bounds, centre(bounds))),
            format: Some(format),
            notes,
            ..VectorSource::of_columns(shapes, fields, ids, crs, fingerprint, self.limits)
        }
    }

    /// Downloads an object to a file, which goes with the folder.
    fn copy_of(
        &self,
        object: &Arc<Object>,
    ) -> Result<(tempfile::TempDir, std::path::PathBuf), Error> {
        let folder = self.folder.temporary_folder()?;
        let path = folder.path().join("file");
        object.download(File::create(&path)?, self.remote.max_download)?;
        Ok((folder, path))
    }

    /// Opens the GeoParquet files under a bucket's prefix as one layer. `None` if it has none. Blocks.
    pub(in crate::source) fn parquet_prefix(
        &self,
        prefix: &Location,
        options: &LayerOptions,
    ) -> Result<Option<FileSource>, Error> {
        let is_wanted = |file: &Listed| {
            is_parquet_name(Path::new(&file.key)) && is_data_path(Path::new(&file.key))
        };
        let listing = Arc::new(PrefixListing::new(
            Bucket::new(&self.remote.remote, prefix.clone())?,
            is_wanted,
        )?);
        let (mut files, mut version) =
            (listing.files.clone(), CacheKey::new(&blake3::hash(b"prefix")));
        if files.is_empty() {
            return Ok(None);
        }
        files.sort_by(|a, b| Path::new(&a.key).cmp(Path::new(&b.key)));
        for file in &files {
            version.field(&*file.key).field(&*file.etag).bytes(&file.size.to_le_bytes());
        }
        let size = files.iter().map(|file| file.size).sum();
        let (opener, root, read_as) = (self.clone(), prefix.clone(), options.clone());
        let add_files: AddFiles = Box::new(move |import| {
            let found = format_args!(
                "the prefix's files must be downloaded, and have {}",
                written_size(size as usize)
            );
            opener.limits.max_download().check(size as usize, found)?;
            let mut add = |key: &str| {
                let (object, _) = opener.remote.head(root.child(key), &opener.remote.allowed)?;
                let (_folder, path) = opener.copy_of(&object)?;
                Ok(import.add(
                    &ImportedFile::among_others(&path, true, key),
                    &opener.read_options(&read_as, false)?,
                )?)
            };
            files
                .iter()
                .try_for_each(|file| add(&file.key).map_err(|error| of_member(&file.key, error)))
        });
        let url = prefix.to_string();
        let name = (DerivedName::Location(url.as_bytes()), options);
        let mut table = DiskTable::open(
            self,
            &Arc::new(DerivedFile::new(self, name, (&version.finish(), size), add_files)),
        )?;
        table.files = Some(TableFiles {
            main: None,
            has_changed: Box::new(|| false),
            watch: Watch::of_listing(listing),
        });
        Ok(Some(FileSource::Table(Arc::new(table))))
    }
}

impl RangedTable {
    fn route(&self, scan: &Scan) -> Result<Route<'_>, Error> {
        if let Some(local) = self.local.get() {
            return Ok(Route::Local(local));
        }
        let (size, limit) = (self.derived.source_bytes, self.opener.limits.max_download());
        let can_download = size <= limit.max as u64;
        let max_bytes = if can_download {
            MAX_SCAN_BYTES.min(size / SCANS_PER_DOWNLOAD)
        } else {
            MAX_SCAN_BYTES
        };
        // While another scan downloads the file, small ones go on by ranges.
        let is_spent = can_download
            && self.decoded_bytes.load(Relaxed) > size
            && !self.downloading.is_locked();
        if let Some((bounds, crs)) = scan.window.as_ref().filter(|_| !is_spent) {
            let window = self.file.window((bounds, crs), scan.includes_null_geometry);
            if let Some(pieces) =
                self.file.locate(&window, max_bytes, &|ranges| self.cache.fetch(ranges))?
            {
                return Ok(Route::Ranges(pieces, window));
            }
        }
        let found = format_args!(
            "this needs over {} of the remote file; zoom in, or else it must be downloaded, but it has {}",
            written_size(max_bytes as usize),
            written_size(size as usize)
        );
        limit.check(size as usize, found)?;
        let _guard = self.downloading.lock();
        if let Some(local) = self.local.get() {
            return Ok(Route::Local(local));
        }
        let local = DiskTable::open(&self.opener, &self.derived)?;
        self.check_schema(&local.sample.fields)?;
        self.cache.clear();
        Ok(Route::Local(self.local.get_or_init(|| local)))
    }

    /// Refuses fields that their values have made wider than the file declares them.
    fn check_schema(&self, fields: &[tilery_vector::Field]) -> Result<(), Error> {
        let types = |fields: &[tilery_vector::Field]| {
            fields.iter().map(tilery_vector::Field::field_type).collect::<Vec<_>>()
        };
        if types(fields) == types(&self.sample.fields) {
            return Ok(());
        }
        Err(Error::Unusable(
            "the remote file's features do not all have the fields that it declares; upload it"
                .into(),
        ))
    }

    fn read(
        &self,
        (pieces, window): (&[FilePiece], &FileWindow),
        scan: &Scan,
        visit: &Visitor<'_>,
    ) -> Result<(), Error> {
        let mut rest = pieces;
        while !rest.is_empty() {
            scan.check()?;
            let mut bytes = 0;
            let has_room = |piece: &&FilePiece| {
                let has_room = bytes < BATCH_BYTES;
                bytes += if has_room { piece.bytes.end - piece.bytes.start } else { 0 };
                has_room
            };
            let (pieces, after) = rest.split_at(rest.iter().take_while(has_room).count());
            let options = self.opener.read_options(&self.options, false)?;
            let (Table { shapes, fields, ids, .. }, mut rows) =
                self.file.read((pieces, window), &|ranges| self.cache.fetch(ranges), &options)?;
            self.check_schema(&fields)?;
            self.decoded_bytes.fetch_add(bytes, Relaxed);
            let positions = pieces.iter().flat_map(|piece| piece.positions.clone()).collect();
            let batch = Batch::new(&self.sample, scan, (shapes, fields, ids), positions);
            rows.retain(|&row| batch.passing.has(row));
            visit(batch.gather(&rows))?;
            rest = after;
        }
        Ok(())
    }
}

impl FeatureTable for RangedTable {
    fn sample(&self) -> &Arc<VectorSource> {
        &self.sample
    }

    fn details(&self) -> TableDetails {
        let declared = || TableDetails {
            feature_count: self.file.facts.feature_count,
            vertex_count: 0,
            geometry_types: self.file.facts.geometry_types.clone(),
            format: self.file.schema.format.name(),
            size: self.derived.source_bytes,
        };
        self.local.get().map_or_else(declared, FeatureTable::details)
    }

    fn lease(&self) -> Lease {
        self.opener.vector_memory.lease()
    }

    fn files(&self) -> Option<&dyn SourceFiles> {
        Some(&self.files)
    }

    fn is_remote(&self) -> bool {
        self.local.get().is_none()
    }

    fn derived_stem(&self) -> Option<&Path> {
        Some(&self.derived.stem)
    }

    fn scan(&self, scan: &Scan, visit: &Visitor<'_>) -> Result<(), Error> {
        match self.route(scan)? {
            Route::Local(local) => local.scan(scan, visit),
            Route::Ranges(pieces, window) => self.read((&pieces, &window), scan, visit),
        }
    }

    fn scan_image(
        &self,
        image: &ImageScan<'_>,
        visit_marks: &MarkVisitor<'_>,
        visit: &Visitor<'_>,
    ) -> Result<(), Error> {
        match self.route(image.scan)? {
            Route::Local(local) => local.scan_image(image, visit_marks, visit),
            Route::Ranges(pieces, window) => self.read((&pieces, &window), image.scan, visit),
        }
    }

    fn scan_tile(&self, scan: &Scan, tolerance: f64, visit: &Visitor<'_>) -> Result<u8, Error> {
        match self.route(scan)? {
            Route::Local(local) => local.scan_tile(scan, tolerance, visit),
            Route::Ranges(pieces, window) => self.read((&pieces, &window), scan, visit).map(|()| 0),
        }
    }
}
