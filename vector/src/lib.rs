//! Vector data as columns: reading and writing it, projecting, simplifying and indexing it.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod centre;
mod concatenate;
mod condition;
mod error;
mod field;
mod flatgeobuf_schema;
mod hit;
mod ids;
mod image_window;
mod index;
mod indexed;
mod mvt;
mod parts;
mod plane;
mod project;
mod read;
mod shapes;
mod simplify;
mod write;

pub use centre::centre;
pub use concatenate::concatenate;
pub use condition::{Comparison, Condition, Constant, Test};
pub use error::VectorError;
pub use field::{Column, Field, FieldType, Texts, Value};
pub use hit::{distance, mapped_distance, touches};
pub use ids::{FeatureIds, Properties};
pub use image_window::{Dimension, ImageWindow, Mark, MarkUse};
pub use index::Index;
pub use indexed::{
    DegreeWindow, Import, ImportedFile, IndexedFile, IndexedLayer, RowFilter, RowQuery, RowVisitor,
    Rows, ScanError,
};
pub use mvt::{
    MAX_MVT_BYTES, MvtLayer, MvtTile, Thinner, Thinning, encode_bounded_mvt, encode_mvt,
    position_hash, thinning_rank,
};
pub use project::{
    SNAPPING, bounds_in, count_hidden, degree_bounds, extent_in, project, to_degrees,
};
pub use read::{
    DecodedWkb, EXTENSIONS, Fetch, FilePiece, FileWindow, NestedRow, ParquetRows, PathStep,
    RangedFacts, RangedFile, ReadOptions, Records, Table, VectorFormat, WkbDecoder,
    companion_extensions, companion_files, read_wkb_column, table_names, without_gz,
};
pub use shapes::{GeometryType, PathKind, Point, Shapes};
pub use simplify::Simplifier;
pub use write::{
    FlatGeobufWriter, GeoJsonWriter, write_flatgeobuf, write_geojson, write_geojson_features,
    write_geojson_items,
};
