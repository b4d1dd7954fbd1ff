//! What a vector layer shows: a file's features, held in memory.

mod centres;
mod filter;
mod shown_fields;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use tilery_config::{Lease, Limits};
use tilery_decode::Source;
use tilery_geo::{Bounds, Crs};
use tilery_overlay::Side;
use tilery_rasterize::Geometry;
use tilery_vector::{
    FeatureIds, Field, PathKind, ReadOptions, Shapes, Table, VectorError, centre, companion_files,
    degree_bounds, project,
};

use self::centres::CentreCache;
pub(crate) use self::centres::LonLat;
pub use self::filter::FilterMask;
pub(crate) use self::filter::{
    attribute, field_index, field_kind, is_only_text, numbers, ranks, texts,
};
pub(crate) use self::shown_fields::ShownFields;
use super::SourceFiles;
use super::remote::Watch;
use super::snapshot::{Snapshot, pending_wal};
use crate::Error;
use crate::cache_key::CacheKey;

#[derive(Debug)]
pub struct VectorSource {
    pub(crate) shapes: Arc<Shapes>,
    pub(crate) fields: Arc<[Field]>,
    pub(crate) ids: FeatureIds,
    pub crs: Crs,
    /// Changes whenever its features or their place do.
    pub(crate) fingerprint: blake3::Hash,
    /// Its box in degrees, and a point on one of its features, unless it has no geometry.
    pub(crate) place: Option<(Bounds, (f64, f64))>,
    /// The same under filters and in overlays.
    pub(crate) centres: CentreCache,
    pub(crate) format: &'static str,
    /// The usual one for its file.
    pub(crate) extension: &'static str,
    pub(crate) table: Option<String>,
    pub(crate) notes: Vec<String>,
    /// Its file, then those beside it; none if it is derived.
    pub(crate) sources: Vec<Arc<Source>>,
    takes_sidecars: bool,
    pub(crate) watch: Watch,
    /// What it stands in for, if its shapes are not the real ones.
    pub(crate) pending: Option<PendingBuffer>,
    /// Those that it was read under.
    pub(crate) limits: Limits,
    /// Its part of the budget for layers, or for overlays.
    _lease: Lease,
}

impl VectorSource {
    /// `content` identifies an upload's bytes. A file in place is known by its path, size and time.
    pub(crate) fn read(
        source: Arc<Source>,
        snapshot: Option<&Snapshot>,
        options: &ReadOptions,
        content: Option<&str>,
    ) -> Result<Self, Error> {
        let beside = if options.sidecars { companion_files(source.path()) } else { Vec::new() };
        let beside: Result<Vec<_>, _> = beside.iter().map(|path| source.beside(path)).collect();
        let wal = snapshot.map(|snapshot| Arc::clone(&snapshot.wal));
        let sources: Vec<_> = std::iter::once(source).chain(beside?).chain(wal).collect();
        let path = snapshot.map_or(sources[0].path(), |snapshot| &snapshot.path);
        let table = Table::read(path, options);
        // What was read of a file that changed meanwhile may be a mix, whether or not it parsed.
        sources.iter().try_for_each(|source| source.check())?;
        let table = table.map_err(|error| match error {
            VectorError::Unrecognised => Error::Unrecognised(error.to_string()),
            other => other.into(),
        })?;
        let (bytes, Table { shapes, fields, ids, crs, format, name, notes }) =
            (table.bytes(), table);
        let mut hasher = blake3::Hasher::new();
        match content {
            Some(content) => drop(hasher.update(content.as_bytes())),
            None => sources.iter().for_each(|source| source.identify(&mut hasher)),
        }

        let shapes = Arc::new(shapes);
        let degrees = project(&shapes, &crs, &Crs::wgs84());
        options.lease.shrink_to(bytes);
        let source = Self {
            limits: options.limits,
            _lease: options.lease.clone(),
            fingerprint: hasher.finalize(),
            place: degree_bounds(&degrees).zip(centre(&degrees).map(Into::into)),
            centres: CentreCache::default(),
            extension: extension(&sources[0], format),
            table: name,
            shapes,
            fields: fields.into(),
            ids,
            crs,
            format,
            notes,
            sources,
            takes_sidecars: options.sidecars,
            watch: Watch::default(),
            pending: None,
        };
        Ok(Self {
            fingerprint: source.identity(&source.fingerprint, options.encoding.as_deref()),
            ..source
        })
    }

    /// The fingerprint of these features, when read from a file with this `content` in this encoding.
    pub(crate) fn identity(&self, content: &blake3::Hash, encoding: Option<&str>) -> blake3::Hash {
        CacheKey::new(content)
            .field(self.crs.definition())
            .field(self.table.as_deref())
            .field(encoding)
            .finish()
    }

    /// The same features with other shapes, which no layer shows. `how` tells them from others made from these.
    pub(crate) fn derived(&self, shapes: Shapes, how: &str) -> Arc<Self> {
        Arc::new(self.with_shapes(Arc::new(shapes), how))
    }

    /// Other features in the same CRS, which hold a lease.
    pub(crate) fn leased(
        &self,
        shapes: Shapes,
        (fields, ids): (Vec<Field>, FeatureIds),
        how: &str,
        lease: Lease,
    ) -> Arc<Self> {
        Arc::new(Self {
            fields: fields.into(),
            ids,
            _lease: lease,
            ..self.with_shapes(Arc::new(shapes), how)
        })
    }

    pub(crate) fn with_shapes(&self, shapes: Arc<Shapes>, how: &str) -> Self {
        let (place, format, extension, table, notes, sources, pending) = Default::default();
        let (crs, fingerprint) = (self.crs.clone(), self.derived_fingerprint(how));
        Self {
            shapes,
            fields: Arc::clone(&self.fields),
            ids: self.ids.clone(),
            crs,
            fingerprint,
            place,
            centres: CentreCache::default(),
            format,
            extension,
            table,
            notes,
            sources,
            takes_sidecars: false,
            watch: Watch::default(),
            pending,
            limits: self.limits,
            _lease: Lease::default(),
        }
    }

    pub(crate) fn derived_fingerprint(&self, how: &str) -> blake3::Hash {
        blake3::keyed_hash(self.fingerprint.as_bytes(), how.as_bytes())
    }

    pub(crate) fn standing_in_for(self, pending: PendingBuffer) -> Self {
        Self { pending: Some(pending), ..self }
    }

    /// The key column, such as a GeoPackage's `fid`, unless it is one of the fields.
    pub(crate) fn key(&self) -> Option<&Field> {
        self.ids.key_beside(&self.fields)
    }

    /// All that a parameter can name: the fields, and then the key.
    pub(crate) fn columns(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().chain(self.key())
    }

    /// Its shapes, with those that a filter leaves out emptied.
    pub fn chosen_shapes(&self, chosen: &FilterMask) -> Arc<Shapes> {
        let only = |_| Arc::new(self.shapes.only(chosen.among(0..self.shapes.len())));
        chosen.flags().map_or_else(|| Arc::clone(&self.shapes), only)
    }

    /// The shapes that pass a filter, in WGS 84.
    pub(crate) fn degrees(&self, chosen: &FilterMask) -> Arc<Shapes> {
        project(&self.chosen_shapes(chosen), &self.crs, &Crs::wgs84())
    }

    pub(crate) fn side(&self) -> Side<'_> {
        Side { shapes: &self.shapes, fields: &self.fields, crs: &self.crs }
    }

    /// Whether it has polygons, which `what` needs, unless it has no geometry at all.
    pub(crate) fn check_polygons(&self, what: &str) -> Result<(), Error> {
        let kinds = self.shapes.path_kinds();
        match kinds.first().filter(|_| !kinds.iter().any(|kind| kind.is_ring())) {
            None => Ok(()),
            Some(kind) => {
                let found = if *kind == PathKind::Line { "lines" } else { "points" };
                Err(Error::BadParameter(format!(
                    "{what} needs polygons, and the vector layer has {found}"
                )))
            }
        }
    }

    /// Its shapes in a system.
    pub(crate) fn geometry(&self, crs: &Crs) -> Geometry {
        Geometry::new(project(&self.shapes, &self.crs, crs), crs.period())
    }
}

fn extension(source: &Source, format: &str) -> &'static str {
    let mut start = [0; 4];
    File::open(source.path()).and_then(|mut file| file.read_exact(&mut start)).ok();
    match format {
        _ if start == *b"PK\x03\x04" => "zip",
        "GeoJSON" => "geojson",
        "FlatGeobuf" => "fgb",
        "Shapefile" => "shp",
        "GeoPackage" => "gpkg",
        "GeoParquet" => "parquet",
        _ => "csv",
    }
}

impl SourceFiles for VectorSource {
    fn watch(&self) -> &Watch {
        &self.watch
    }

    /// Whether a file that was read has since changed, or a new one lies beside it.
    fn has_changed(&self) -> bool {
        let path = self.sources[0].path();
        let beside = || companion_files(path).len() + usize::from(pending_wal(path).is_some());
        self.sources.iter().any(|source| source.has_changed())
            || (self.takes_sidecars && beside() != self.sources.len() - 1)
    }

    fn main_file(&self) -> Option<(&Path, &'static str)> {
        Some((self.main_source()?.path(), self.extension))
    }

    fn main_source(&self) -> Option<&Arc<Source>> {
        self.sources.first()
    }
}

/// A buffer that is yet to be made. Its stand-in has the right fields, and boxes for shapes.
#[derive(Debug)]
pub(crate) struct PendingBuffer {
    pub(crate) source: Arc<VectorSource>,
    pub(crate) metres: f64,
    /// For each feature, a box in degrees that holds its buffer.
    pub(crate) reach: Geometry,
}
