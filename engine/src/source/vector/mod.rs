//! The features of a vector file: held in memory, or read batch by batch from a table.

mod batch;
mod centres;
mod derived;
mod disk;
mod extended;
mod filter;
mod schema;
mod table;
mod values;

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
    FeatureIds, Field, GeometryType, PathKind, ReadOptions, Shapes, Table, VectorError,
    VectorFormat, centre, companion_files, degree_bounds, project,
};

pub(crate) use self::batch::Batch;
use self::centres::CentreCache;
pub(crate) use self::centres::LonLat;
pub(crate) use self::derived::{Derivation, PendingBuffer};
pub(crate) use self::extended::rename_apart;
pub(crate) use self::filter::FeatureFilter;
pub use self::filter::FilterMask;
pub(crate) use self::schema::{Schema, SchemaColumn, ShownFields};
pub(crate) use self::table::{FeatureTable, ImageScan, Scan, TableDetails, Visitor};
pub(crate) use self::values::{number, numbers, texts};
use super::SourceFiles;
use super::remote::Watch;
use super::snapshot::{Snapshot, pending_wal};
use crate::Error;
use crate::cache_key::CacheKey;

/// A set of features as columns: those of a file, or derived ones such as an overlay's result.
#[derive(Debug)]
pub struct VectorSource {
    pub(crate) shapes: Arc<Shapes>,
    pub(crate) fields: Arc<[Field]>,
    pub(crate) ids: FeatureIds,
    /// The CRS that the geometry is stored in.
    pub crs: Crs,
    /// A hash that changes whenever the features or their CRS do.
    pub(crate) fingerprint: blake3::Hash,
    /// The bounding box in degrees, and a point on one feature. `None` without geometry.
    pub(crate) extent: Option<(Bounds, LonLat)>,
    /// Map centres under filters and in overlays.
    pub(crate) centres: CentreCache,
    /// The format of the file that the features were read from.
    pub(crate) format: Option<VectorFormat>,
    /// The usual extension for the file.
    pub(crate) extension: &'static str,
    /// The table that was read, if the file has several.
    pub(crate) table: Option<String>,
    /// What was assumed or left out in reading the file.
    pub(crate) notes: Vec<String>,
    /// The main file, then its sidecars. Empty for derived features.
    pub(crate) sources: Vec<Arc<Source>>,
    takes_sidecars: bool,
    pub(crate) watch: Watch,
    /// The buffer that these features are a placeholder for.
    pub(crate) pending: Option<PendingBuffer>,
    /// The limits that the file was read under, which also bound its filters.
    limits: Limits,
    /// The share of the memory budget for layers, or of that for overlays.
    _lease: Lease,
}

impl VectorSource {
    /// Reads a file. `content` identifies an upload's bytes; a file that is served in place is
    /// identified by its path, size and modification time.
    pub(crate) fn read(
        source: Arc<Source>,
        snapshot: Option<&Snapshot>,
        options: &ReadOptions,
        content: Option<&str>,
    ) -> Result<Self, Error> {
        let sidecars = if options.sidecars { companion_files(source.path()) } else { Vec::new() };
        let sidecars: Result<Vec<_>, _> = sidecars.iter().map(|path| source.beside(path)).collect();
        let wal = snapshot.map(|snapshot| Arc::clone(&snapshot.wal));
        let sources: Vec<_> = std::iter::once(source).chain(sidecars?).chain(wal).collect();
        let path = snapshot.map_or(sources[0].path(), |snapshot| &snapshot.path);
        let table = Table::read(path, options);
        // A file that changed during the read may have given a mix of versions, even if it parsed.
        sources.iter().try_for_each(|source| source.check())?;
        let table = table.map_err(read_error)?;
        let (bytes, Table { shapes, fields, ids, crs, format, name, notes, .. }) =
            (table.bytes(), table);
        let mut hasher = blake3::Hasher::new();
        match content {
            Some(content) => drop(hasher.update(content.as_bytes())),
            None => sources.iter().for_each(|source| source.identify(&mut hasher)),
        }
        let features =
            Self::of_columns(shapes, fields, ids, crs, hasher.finalize(), options.limits);
        options.lease.shrink_to(bytes);
        let source = Self {
            _lease: options.lease.clone(),
            extension: extension(&sources[0], format),
            table: name,
            format: Some(format),
            notes,
            sources,
            takes_sidecars: options.sidecars,
            ..features
        };
        Ok(Self {
            fingerprint: source.identity(&source.fingerprint, options.encoding.as_deref()),
            ..source
        })
    }

    /// Features that come from no file, and hold no lease on memory.
    pub(crate) fn of_columns(
        shapes: Shapes,
        fields: Vec<Field>,
        ids: FeatureIds,
        crs: Crs,
        fingerprint: blake3::Hash,
        limits: Limits,
    ) -> Self {
        let shapes = Arc::new(shapes);
        let degrees = project(&shapes, &crs, &Crs::wgs84());
        Self {
            shapes,
            fields: fields.into(),
            ids,
            crs,
            fingerprint,
            extent: degree_bounds(&degrees).zip(centre(&degrees).map(Into::into)),
            centres: CentreCache::default(),
            format: None,
            extension: "",
            table: None,
            notes: Vec::new(),
            sources: Vec::new(),
            takes_sidecars: false,
            watch: Watch::default(),
            pending: None,
            limits,
            _lease: Lease::default(),
        }
    }

    /// The counts and the format, for a layer's description.
    pub(crate) fn details(&self) -> TableDetails {
        let types = self.shapes.types().chunk_by(|a, b| a == b).map(|run| run[0]);
        TableDetails {
            feature_count: self.shapes.len(),
            vertex_count: self.shapes.points().len(),
            geometry_types: types.filter(|&kind| kind != GeometryType::Null).collect(),
            format: self.format.map_or("", VectorFormat::name),
            size: self.sources.first().map_or(0, |source| source.size()),
        }
    }

    /// The fingerprint of these features, when read from a file with this `content` in this
    /// encoding.
    pub(crate) fn identity(&self, content: &blake3::Hash, encoding: Option<&str>) -> blake3::Hash {
        CacheKey::new(content)
            .field(self.crs.definition())
            .field(self.table.as_deref())
            .field(encoding)
            .finish()
    }

    /// The key column, such as a GeoPackage's `fid`, unless it is one of the fields.
    pub(crate) fn key(&self) -> Option<&Field> {
        self.ids.key_beside(&self.fields)
    }

    /// The columns that a parameter can name: the fields, and then the key.
    pub(crate) fn columns(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().chain(self.key())
    }

    /// The geometry, with that of the features which fail a filter emptied.
    pub fn filtered_shapes(&self, passing: &FilterMask) -> Arc<Shapes> {
        let only = |_| Arc::new(self.shapes.only(passing.among(0..self.shapes.len())));
        passing.flags().map_or_else(|| Arc::clone(&self.shapes), only)
    }

    /// The geometry that passes a filter, in WGS 84.
    pub(crate) fn degrees(&self, passing: &FilterMask) -> Arc<Shapes> {
        project(&self.filtered_shapes(passing), &self.crs, &Crs::wgs84())
    }

    /// These features as an input to an overlay.
    pub(crate) fn side(&self) -> Side<'_> {
        Side { shapes: &self.shapes, fields: &self.fields, crs: &self.crs }
    }

    /// Refuses a layer of only points or lines, since `what` needs polygons.
    pub(crate) fn check_polygons(&self, what: &str) -> Result<(), Error> {
        let kinds = self.shapes.path_kinds();
        match kinds.first().filter(|_| !kinds.iter().any(|kind| kind.is_ring())) {
            None => Ok(()),
            Some(kind) => {
                let geometry = if *kind == PathKind::Line { "lines" } else { "points" };
                Err(Error::BadParameter(format!(
                    "{what} needs polygons, and the vector layer has {geometry}"
                )))
            }
        }
    }

    /// Projects the geometry into a CRS.
    pub(crate) fn geometry(&self, crs: &Crs) -> Geometry {
        Geometry::new(project(&self.shapes, &self.crs, crs), crs.period())
    }
}

fn read_error(error: VectorError) -> Error {
    match error {
        VectorError::Unrecognised => Error::Unrecognised(error.to_string()),
        other => other.into(),
    }
}

fn extension(source: &Source, format: VectorFormat) -> &'static str {
    let mut start = [0; 4];
    File::open(source.path()).and_then(|mut file| file.read_exact(&mut start)).ok();
    match (&start, format) {
        (b"PK\x03\x04", VectorFormat::Kml) => "kmz",
        (b"PK\x03\x04", _) => "zip",
        ([0x1f, 0x8b, ..], _) => format.gzipped_extension(),
        _ => format.extension(),
    }
}

impl SourceFiles for VectorSource {
    fn watch(&self) -> &Watch {
        &self.watch
    }

    /// Whether a file that was read has since changed, or a sidecar file has appeared.
    fn has_changed(&self) -> bool {
        let path = self.sources[0].path();
        let sidecars = || companion_files(path).len() + usize::from(pending_wal(path).is_some());
        self.sources.iter().any(|source| source.has_changed())
            || (self.takes_sidecars && sidecars() != self.sources.len() - 1)
    }

    fn main_file(&self) -> Option<(&Path, &'static str)> {
        Some((self.main_source()?.path(), self.extension))
    }

    fn main_source(&self) -> Option<&Arc<Source>> {
        self.sources.first()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    impl VectorSource {
        /// Reads the text of a file.
        pub(crate) fn for_test(text: &str) -> Arc<Self> {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            let source = Source::new(file.path()).unwrap();
            Arc::new(Self::read(source, None, &ReadOptions::default(), Some(text)).unwrap())
        }

        /// Points with these properties, at longitudes 0, 1, 2 and so on along the equator.
        pub(crate) fn test_points(properties: &[Value]) -> Arc<Self> {
            let features = properties.iter().zip(0..).map(|(properties, longitude)| {
                let geometry = json!({"type": "Point", "coordinates": [longitude, 0]});
                json!({"type": "Feature", "geometry": geometry, "properties": properties})
            });
            Self::for_test(
                &json!({"type": "FeatureCollection", "features": features.collect::<Value>()})
                    .to_string(),
            )
        }
    }
}
