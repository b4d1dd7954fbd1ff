//! Opens a table or a view: its fields, its key, its geometry and its CRS.

use std::sync::Arc;
use std::time::Instant;

use tilery_config::Sensitive;
use tilery_geo::Crs;
use tilery_vector::{FieldType, GeometryType};

use crate::column::{Attribute, SqlColumn};
use crate::error::Result;
use crate::sql::{Parameters, quoted};
use crate::version::State;
use crate::{Database, PostgisError, SpatialColumn, Survey, Version};

const WGS_84: i32 = 4326;
/// The names that GDAL, QGIS and shp2pgsql give keys. A view has no primary key, so these stand in.
const KEY_NAMES: [&str; 5] = ["id", "fid", "gid", "ogc_fid", "objectid"];
/// A geography's extent follows its great circles in steps of this many metres.
const SEGMENT_METRES: u32 = 50_000;

/// A spatial column, and how statements refer to it.
#[derive(Clone, Debug)]
pub(crate) struct GeometryColumn {
    pub(crate) source: SpatialColumn,
    /// The table's quoted name.
    pub(crate) relation: String,
    /// The quoted schema of PostGIS, which need not be on the search path.
    pub(crate) functions: String,
    /// The expression of the geometry or geography.
    pub(crate) value: String,
    pub(crate) is_geography: bool,
    /// Whether the column allows only one type of geometry, as `geometry(Point)` does.
    has_declared_type: bool,
    /// Whether rows have several SRIDs, and `value` converts them.
    pub(crate) is_mixed: bool,
    pub(crate) srid: i32,
}

impl GeometryColumn {
    fn new(source: SpatialColumn, column: &SqlColumn) -> Self {
        // The modifier of PostGIS's types has the SRID in 20 bits, above a byte for the type.
        let srid = if column.modifier < 0 { 0 } else { column.modifier >> 8 & 0xf_ffff };
        let is_geography = column.type_name == "geography";
        Self {
            relation: source.relation(),
            functions: quoted(&column.type_schema),
            value: column.reference(),
            // The two lowest bits of that byte are for Z and M.
            has_declared_type: column.modifier >= 0 && column.modifier & 0xfc != 0,
            is_mixed: false,
            srid: if is_geography && srid == 0 { WGS_84 } else { srid },
            is_geography,
            source,
        }
    }

    /// The column with every row converted to WGS 84, which no index helps with.
    pub(crate) fn of_mixed_srids(&self) -> Self {
        let (gis, value) = (&self.functions, &self.value);
        let mut value = format!("{gis}.ST_Transform({value}::{gis}.geometry, {WGS_84})");
        if self.is_geography {
            value = format!("{value}::{gis}.geography");
        }
        Self { value, is_mixed: true, srid: WGS_84, ..self.clone() }
    }

    /// The expression of a geometry that has the column's extent.
    pub(crate) fn planar(&self) -> String {
        let (gis, value) = (&self.functions, &self.value);
        if self.is_geography {
            format!("{gis}.ST_Segmentize({value}, {SEGMENT_METRES})::{gis}.geometry")
        } else {
            value.clone()
        }
    }
}

/// A table or a view as it was defined when it was opened. Its rows are read anew for each scan.
#[derive(Debug)]
pub struct Table {
    pub(crate) database: Arc<Database>,
    pub(crate) geometry: GeometryColumn,
    pub(crate) attributes: Vec<Attribute>,
    /// The index of the attribute that has the features' ids.
    pub(crate) key: Option<usize>,
    /// The expression of an integer that orders the rows, and stays the same between scans.
    pub(crate) position: String,
    /// What follows `ORDER BY`: the position, and if rows may share one, a hash of their values.
    /// Without that, each page's query may order such rows anew, and so skip some and repeat others.
    pub(crate) order: String,
    /// Whether no position is null, and the first rows by position can be had without reading them all.
    pub(crate) is_position_indexed: bool,
    pub(crate) is_utf8: bool,
    /// The CRS of the geometry.
    pub crs: Crs,
    /// What the spatial column holds.
    pub survey: Survey,
    /// What was assumed or left out.
    pub notes: Vec<String>,
    /// A hash of the address without its password, the table and its columns.
    pub definition: blake3::Hash,
    /// A hash of the definition and of the state of the rows.
    pub fingerprint: blake3::Hash,
    /// Tells when the table must be opened again.
    pub version: Arc<Version>,
}

impl Table {
    /// Opens a spatial column. `given_crs` is for one with no usable SRID. Blocks.
    pub fn open(
        database: &Arc<Database>,
        source: SpatialColumn,
        given_crs: Option<Crs>,
    ) -> Result<Self> {
        let checked = Instant::now();
        let state = State::read(database, &source, (database.opening(), None))?;
        let spatial = state.columns.iter().find(|column| column.name == source.column);
        let gone = || PostgisError::Changed(format!("the column {} is gone", source.full_name()));
        let mut geometry = GeometryColumn::new(source.clone(), spatial.ok_or_else(gone)?);
        let address = &database.address;
        let login = (&address.host, &address.user, address.options.as_ref().map(Sensitive::reveal));
        let described = format!(
            "{:?}",
            (
                address,
                login,
                source.full_name(),
                &state.columns,
                given_crs.as_ref().map(Crs::definition)
            )
        );
        let definition = blake3::hash(described.as_bytes());
        let (survey, expiry) =
            database.survey(&geometry, (definition, &state.stamp), state.estimated_rows)?;

        let mut notes = Vec::new();
        if survey.srids.len() > 1 {
            notes.push(
                "the rows have several SRIDs, so each query converts them all to EPSG:4326".into(),
            );
            geometry = geometry.of_mixed_srids();
        } else if let Some(&srid) = survey.srids.first() {
            geometry.srid = srid;
        }
        if survey.is_estimate {
            notes.push(
                "the table is large or slow to read, so its counts and types are estimates".into(),
            );
        }
        let is_empty = survey.srids.is_empty() && geometry.srid == 0;
        let crs = match (stated_crs(database, &geometry)?, given_crs) {
            (Ok(crs), _) | (Err(_), Some(crs)) => crs,
            (Err(_), None) if is_empty => Crs::wgs84(),
            (Err(cause), None) => return Err(PostgisError::MissingCrs(cause)),
        };
        let mut attributes = Vec::new();
        for column in state.columns.iter().filter(|column| column.name != source.column) {
            match column.attribute() {
                Some(attribute) => attributes.push(attribute),
                None => notes
                    .push(format!("left out the {} column {:?}", column.type_name, column.name)),
            }
        }
        let key_column = state.columns.iter().find(|column| column.is_key);
        let has_null_key =
            key_column.map_or(Ok(false), |key| has_null(database, &geometry, key))?;
        let primary_key =
            key_column.and_then(|key| attributes.iter().position(|it| it.name == key.name));
        let key =
            primary_key.or_else(|| stand_in_key(&attributes).filter(|_| !state.has_row_addresses));
        let integer_key = key.filter(|&key| attributes[key].field_type == FieldType::Integer);
        let position = match integer_key {
            Some(key) => attributes[key].value.clone(),
            None if state.has_row_addresses => {
                "((t.ctid::text::point)[0]::int8 * 2048 + (t.ctid::text::point)[1]::int8)".into()
            }
            None => row_hash(
                &geometry,
                key.map_or(&attributes[..], |key| &attributes[key..=key]),
                key.is_none(),
            ),
        };
        // A parent's primary key does not bind the tables that inherit from it.
        let is_unique = key == primary_key && state.has_row_addresses && !has_null_key;
        let order = if key.is_none() || is_unique {
            position.clone()
        } else {
            format!("{position}, {}", row_hash(&geometry, &attributes, true))
        };
        let stamped = [definition.as_bytes(), crs.definition().as_bytes(), state.stamp.as_bytes()];
        Ok(Self {
            database: Arc::clone(database),
            fingerprint: blake3::hash(&stamped.concat()),
            is_position_indexed: integer_key.is_some()
                && integer_key == primary_key
                && !has_null_key,
            is_utf8: state.is_utf8,
            version: Version::new((Arc::clone(database), source), (state, checked), expiry),
            geometry,
            attributes,
            key,
            position,
            order,
            crs,
            survey,
            notes,
            definition,
        })
    }

    /// The table's name, as [`SpatialColumn::name`] gives it.
    pub fn name(&self) -> String {
        self.geometry.source.name()
    }

    /// The type that the column demands of every geometry. The survey alone cannot tell, since it may
    /// be of a sample, or of older rows.
    pub fn shared_geometry_type(&self) -> Option<GeometryType> {
        let types = &self.survey.types;
        types.first().copied().filter(|_| self.geometry.has_declared_type && types.len() == 1)
    }

    /// The indices of the fields that are dates or timestamps.
    pub fn date_fields(&self) -> Vec<usize> {
        (0..self.attributes.len()).filter(|&field| self.attributes[field].is_date).collect()
    }
}

/// Whether a key is null in some row, which the unique index of a materialized view allows.
fn has_null(database: &Arc<Database>, geometry: &GeometryColumn, key: &SqlColumn) -> Result<bool> {
    if key.is_not_null {
        return Ok(false);
    }
    let text =
        format!("SELECT 1 FROM {} t WHERE {} IS NULL LIMIT 1", geometry.relation, key.reference());
    Ok(!database.rows(Parameters::default().finish(text), database.opening())?.is_empty())
}

fn stand_in_key(attributes: &[Attribute]) -> Option<usize> {
    KEY_NAMES
        .iter()
        .find_map(|name| attributes.iter().position(|it| it.name.eq_ignore_ascii_case(name)))
}

/// A hash of some values in 53 bits, which JavaScript can hold as an id.
fn row_hash(geometry: &GeometryColumn, attributes: &[Attribute], with_geometry: bool) -> String {
    let values = attributes.iter().map(|attribute| &*attribute.value);
    let values: Vec<_> = values.chain(with_geometry.then_some(&*geometry.value)).collect();
    format!(
        "(hashtextextended(ROW({})::text COLLATE \"C\", 0) & {})",
        values.join(", "),
        (1_u64 << 53) - 1
    )
}

/// The CRS of a column's SRID, by its authority's code or else its definition; or why there is none.
fn stated_crs(database: &Arc<Database>, column: &GeometryColumn) -> Result<Result<Crs, String>> {
    let (srid, mut parameters) = (column.srid, Parameters::default());
    if srid == 0 {
        return Ok(Err(format!("the table {} has no SRID", column.source.name())));
    }
    let text = format!(
        "SELECT auth_name || ':' || auth_srid, srtext::text, proj4text::text FROM {}.spatial_ref_sys WHERE srid = {}",
        column.functions,
        parameters.integer(srid.into())
    );
    let mut outcome = Err(format!("the SRID {srid} is not in spatial_ref_sys"));
    for row in database.rows(parameters.finish(text), database.opening())? {
        for index in 0..3 {
            let Some(text) =
                row.try_get::<_, Option<&str>>(index)?.filter(|text| !text.trim().is_empty())
            else {
                continue;
            };
            outcome = outcome.or_else(|_| {
                Crs::parse(text)
                    .map_err(|error| format!("the SRID {srid} cannot be used ({error})"))
            });
        }
    }
    Ok(outcome)
}
