//! Which column is the geometry, how it is encoded, and in which CRS.

use std::collections::BTreeSet;

use parquet::basic::{LogicalType, Type as Physical};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::{SchemaDescriptor, TypePtr};
use serde_json::Value as Json;

use super::values;
use crate::GeometryType;
use crate::error::{Result, invalid, listed, quoted};
use crate::read::builder::{FileCrs, TableBuilder};
use crate::read::geometries::simple_type;
use crate::read::source_key::SourceKey;

/// How the geometry is encoded. Indices are among the leaf columns of the schema.
#[derive(Clone, Copy)]
pub(super) enum Encoded {
    Wkb(usize),
    Native { of: GeometryType, x: usize, y: usize },
}

pub(super) struct Attribute {
    pub schema: TypePtr,
    /// The attribute's leaf column; `None` for a list, a map or a struct.
    pub leaf: Option<usize>,
    /// The index among the table's attributes.
    pub column: usize,
}

pub(super) struct Plan {
    /// `None` for a plain table.
    pub geometry: Option<Encoded>,
    pub attributes: Vec<Attribute>,
    pub crs: FileCrs,
    /// The leaf columns of each row's west, south, east and north.
    pub covering: Option<[usize; 4]>,
    /// The types that the metadata declares.
    pub geometry_types: BTreeSet<GeometryType>,
}

impl Plan {
    pub(super) fn new(file: &FileMetaData, builder: &mut TableBuilder) -> Result<Self> {
        let geo = key_value(file, "geo").map(serde_json::from_str::<Json>).transpose();
        let geo = geo.map_err(|error| invalid!("its \"geo\" metadata is not JSON: {error}"))?;
        let geo = geo.unwrap_or_default();
        let schema = file.schema_descr();
        let roots = schema.root_schema().get_fields();
        // Checked before any work that is quadratic in the columns. Some are geometry and its bounding box.
        builder.meter.check_fields(schema.num_columns() / 2)?;
        let is_geometry = |root: &TypePtr| {
            geo["columns"].get(root.name()).is_some() || logical_type_crs(root).is_some()
        };
        let find = |is_it: &dyn Fn(&TypePtr) -> bool| roots.iter().position(is_it);
        let primary = find(&|root| geo["primary_column"] == root.name())
            .or_else(|| find(&is_geometry))
            .or_else(|| find(&is_plainly_wkb));
        if primary.is_none() && !builder.is_plain_table {
            return Err(invalid!(
                "found Parquet with the columns {} and no geometry; expected GeoParquet. To use it \
                 in a Join, upload it with ?geometry=none",
                listed(roots.iter().map(|root| root.name()))
            ));
        }
        let described =
            primary.map_or(&Json::Null, |primary| &geo["columns"][roots[primary].name()]);

        let mut attributes = Vec::new();
        for (index, root) in roots.iter().enumerate() {
            let is_bbox = described["covering"]["bbox"]["xmin"][0] == root.name();
            if Some(index) != primary && is_geometry(root) {
                builder.notes.add(format!("left out the further geometry {}", quoted(root.name())));
            } else if Some(index) != primary && !is_bbox {
                let is_flat = |&leaf: &usize| schema.column(leaf).max_rep_level() == 0;
                let leaf = leaves(schema, index).next().filter(|_| root.is_primitive());
                let leaf = leaf.filter(is_flat);
                let kind = leaf.map(|leaf| values::kind(&schema.column(leaf)));
                let column = builder.attributes.add(root.name(), kind)?;
                attributes.push(Attribute { schema: root.clone(), leaf, column });
            }
        }
        // GDAL names the column that holds its feature ids.
        let gdal = key_value(file, "gdal:schema").and_then(|text| text.parse::<Json>().ok());
        if let Some(name) = gdal.as_ref().and_then(|schema| schema["fid"].as_str()) {
            builder.key = SourceKey::Field(name.into());
        }
        let Some(primary) = primary.filter(|_| !builder.is_plain_table) else {
            return Ok(Self {
                geometry: None,
                attributes,
                crs: FileCrs::Implied,
                covering: None,
                geometry_types: BTreeSet::new(),
            });
        };
        builder.is_spherical = described["edges"] == "spherical" || is_geography(&roots[primary]);
        let geometry = encoded(schema, primary, described["encoding"].as_str().unwrap_or("WKB"))?;
        let side = |name: &str| {
            let path = described["covering"]["bbox"][name].as_array()?;
            (0..schema.num_columns()).find(|&leaf| path == schema.column(leaf).path().parts())
        };
        let covering = (|| Some([side("xmin")?, side("ymin")?, side("xmax")?, side("ymax")?]))();
        let names =
            described["geometry_types"].as_array().into_iter().flatten().filter_map(Json::as_str);
        let geometry_types =
            names.filter_map(|name| simple_type(name.split(' ').next()?).ok()).collect();
        Ok(Self {
            geometry: Some(geometry),
            attributes,
            crs: crs(file, described, &roots[primary]),
            covering,
            geometry_types,
        })
    }
}

fn key_value<'a>(file: &'a FileMetaData, key: &str) -> Option<&'a str> {
    file.key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref()
}

fn leaves(schema: &SchemaDescriptor, root: usize) -> impl Iterator<Item = usize> {
    (0..schema.num_columns()).filter(move |&leaf| schema.get_column_root_idx(leaf) == root)
}

/// The CRS of a column with one of Parquet's geometry types, which may be empty; `None` for other columns.
fn logical_type_crs(root: &TypePtr) -> Option<&str> {
    match root.get_basic_info().logical_type_ref()? {
        LogicalType::Geometry(geometry) => Some(geometry.crs.as_deref().unwrap_or_default()),
        LogicalType::Geography(geography) => Some(geography.crs.as_deref().unwrap_or_default()),
        _ => None,
    }
}

fn is_geography(root: &TypePtr) -> bool {
    matches!(root.get_basic_info().logical_type_ref(), Some(LogicalType::Geography(_)))
}

/// Tools that do not know GeoParquet drop its metadata and keep the column.
fn is_plainly_wkb(root: &TypePtr) -> bool {
    let names = ["geometry", "geom", "wkb", "wkb_geometry"];
    root.is_primitive()
        && root.get_physical_type() == Physical::BYTE_ARRAY
        && names.iter().any(|name| name.eq_ignore_ascii_case(root.name()))
}

fn encoded(schema: &SchemaDescriptor, root: usize, encoding: &str) -> Result<Encoded> {
    let leaf = |name: Option<&str>, physical, depth| {
        leaves(schema, root).find(|&leaf| {
            let column = schema.column(leaf);
            name.is_none_or(|name| column.name() == name)
                && (column.physical_type(), column.max_rep_level()) == (physical, depth)
        })
    };
    let native = || {
        let of = simple_type(encoding).ok()?;
        let depth = match of {
            GeometryType::Point => 0,
            GeometryType::MultiPoint | GeometryType::LineString => 1,
            GeometryType::MultiLineString | GeometryType::Polygon => 2,
            GeometryType::MultiPolygon => 3,
            GeometryType::Null | GeometryType::GeometryCollection => return None,
        };
        let [x, y] = ["x", "y"].map(|axis| leaf(Some(axis), Physical::DOUBLE, depth));
        Some(Encoded::Native { of, x: x?, y: y? })
    };
    let is_wkb = encoding.eq_ignore_ascii_case("WKB");
    let encoded =
        if is_wkb { leaf(None, Physical::BYTE_ARRAY, 0).map(Encoded::Wkb) } else { native() };
    encoded.ok_or_else(|| {
        invalid!(
            "the geometry's encoding, {}, is unknown or does not fit its column; expected WKB, or \
             lists of x and y",
            quoted(encoding)
        )
    })
}

fn crs(file: &FileMetaData, described: &Json, root: &TypePtr) -> FileCrs {
    const UNKNOWN: FileCrs = FileCrs::Missing("the file's CRS is unknown");

    match (described.get("crs"), logical_type_crs(root)) {
        (Some(Json::Null), _) | (None, Some("srid:0")) => UNKNOWN,
        (Some(Json::String(text)), _) => FileCrs::parse(text),
        (Some(json), _) => FileCrs::parse(&json.to_string()),
        (None, None) if described.is_null() => UNKNOWN,
        (None, None | Some("")) => FileCrs::Implied,
        (None, Some(text)) => match text.split_once(':') {
            Some(("srid", code)) => FileCrs::parse(code),
            Some(("projjson", key)) => key_value(file, key).map_or(UNKNOWN, FileCrs::parse),
            _ => FileCrs::parse(text),
        },
    }
}
