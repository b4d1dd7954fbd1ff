//! Reads the rows of a table that lie in a window and may pass a filter.

use tilery_geo::{Bounds, Crs};
use tilery_vector::{Condition, FeatureIds, Field, Shapes, bounds_in, read_wkb_column};
use tokio_postgres::Row;

use crate::column::cells;
use crate::database::Purpose;
use crate::error::Result;
use crate::filter::FilterWriter;
use crate::sql::{Parameters, Statement};
use crate::table::GeometryColumn;
use crate::{PostgisError, Table};

/// A window on the globe is a polygon only up to this many degrees a side. A larger one reads all rows.
const MAX_GEOGRAPHY_DEGREES: f64 = 80.0;
/// Such a polygon has this many edges a side, and is padded by more than they stray from the parallels.
const GEOGRAPHY_STEPS: f64 = 16.0;

/// Which rows and columns to read. More rows than these may come.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a choice of its own")]
pub struct Selection<'a> {
    /// A bounding box and its CRS.
    pub window: Option<(Bounds, &'a Crs)>,
    /// Whether a window also takes the rows whose geometry is null.
    pub includes_null_geometry: bool,
    /// The indices of the fields.
    pub fields: &'a [usize],
    /// A condition on the fields.
    pub condition: &'a Condition,
    /// Whether the geometry is read.
    pub needs_geometry: bool,
    /// Whether the ids are read.
    pub needs_ids: bool,
    /// Whether the rows come by ascending position.
    pub is_ordered: bool,
    /// For an ordered read, the lowest position and the most rows.
    pub page: Option<(i64, usize)>,
    /// Whether the read may take any time while rows keep coming.
    pub is_long: bool,
}

/// A batch of rows as columns.
#[derive(Debug)]
pub struct Rows {
    /// Each row's geometry, which is null if it was not selected.
    pub shapes: Shapes,
    /// Every field. One that was not selected has no values.
    pub fields: Vec<Field>,
    /// Each row's key, or else its position.
    pub ids: FeatureIds,
    /// Each row's place in the order of drawing.
    pub positions: Vec<i64>,
}

impl Table {
    /// Gives the selected rows to `visit` in batches, until it fails or `is_cancelled`. Blocks.
    pub fn scan<E: From<PostgisError>>(
        &self,
        selection: &Selection<'_>,
        is_cancelled: &dyn Fn() -> bool,
        mut visit: impl FnMut(Rows) -> Result<(), E>,
    ) -> Result<(), E> {
        let purpose = if selection.is_long { Purpose::Long } else { Purpose::Window };
        let (statement, mut refusal) = (self.statement(selection), None);
        let outcome = self.database.stream(statement, purpose, is_cancelled, &mut |rows| {
            visit(self.decode(selection, &rows)?).map_err(|error| {
                refusal = Some(error);
                PostgisError::Cancelled
            })
        });
        match outcome {
            Ok(()) | Err(PostgisError::Cancelled) => {}
            Err(PostgisError::Changed(_)) => self.version.mark_changed(),
            // A layer that is made from the whole table stays broken until the table is opened again.
            Err(_) if selection.is_long => self.version.mark_changed(),
            Err(_) => {}
        }
        refusal.map_or(outcome.map_err(E::from), Err)
    }

    /// Up to `count` rows with all their columns. Blocks.
    pub fn first_rows(&self, count: usize) -> Result<Rows> {
        let selection = Selection {
            window: None,
            includes_null_geometry: false,
            fields: &(0..self.attributes.len()).collect::<Vec<_>>(),
            condition: &Condition::ALWAYS,
            needs_geometry: true,
            needs_ids: true,
            is_ordered: self.is_position_indexed,
            page: Some((i64::MIN, count)),
            is_long: false,
        };
        let statement = self.statement(&selection);
        self.decode(&selection, &self.database.rows(statement, self.database.opening())?)
    }

    fn is_selected(&self, selection: &Selection<'_>, field: usize) -> bool {
        selection.fields.contains(&field) || (selection.needs_ids && self.key == Some(field))
    }

    fn statement(&self, selection: &Selection<'_>) -> Statement {
        let GeometryColumn { functions: gis, relation, value, .. } = &self.geometry;
        let geometry = if selection.needs_geometry {
            format!("{gis}.ST_AsBinary({value})")
        } else {
            "NULL::bytea".into()
        };
        let mut columns = vec![format!("{}::int8", self.position), geometry];
        let fields = (0..self.attributes.len()).filter(|&field| self.is_selected(selection, field));
        columns.extend(fields.map(|field| self.attributes[field].selected()));
        let mut parameters = Parameters::default();
        let window = selection.window.map_or("TRUE".into(), |window| {
            let near = self.near(window, &mut parameters);
            if selection.includes_null_geometry {
                format!("{near} OR {value} IS NULL")
            } else {
                near
            }
        });
        let mut writer = FilterWriter {
            attributes: &self.attributes,
            is_utf8: self.is_utf8,
            parameters: &mut parameters,
        };
        let filter = writer.write(selection.condition);
        let order =
            if selection.is_ordered { format!("ORDER BY {}", self.order) } else { String::new() };
        let start = match selection.page {
            None | Some((i64::MIN, _)) => "TRUE".into(),
            Some((first, _)) if self.is_position_indexed => {
                format!("{} >= {}", self.position, parameters.integer(first))
            }
            // A view's key may be null, which sorts last.
            Some((first, _)) => {
                format!("({} < {}) IS NOT TRUE", self.position, parameters.integer(first))
            }
        };
        let limit = selection.page.map_or("ALL".into(), |(_, count)| count.to_string());
        parameters.finish(format!(
            "SELECT {} FROM {relation} t WHERE ({window}) AND {filter} AND {start} {order} LIMIT {limit}",
            columns.join(", ")
        ))
    }

    /// The condition that a row's geometry may show in a window.
    fn near(&self, (bounds, crs): (Bounds, &Crs), parameters: &mut Parameters) -> String {
        let Some(bounds) = bounds_in(&bounds, crs, &self.crs) else { return "FALSE".into() };
        let column = &self.geometry;
        if column.is_geography {
            return column.touches_on_globe(&bounds, parameters);
        }
        let Some(period) = self.crs.period() else { return column.touches(&bounds, parameters) };
        // Longitudes may be written from -180, from 0, or on past the antimeridian.
        let nearest = bounds.moved(-(bounds.centre().0 / period).round() * period);
        let copies =
            [0.0, -period, period].map(|shift| column.touches(&nearest.moved(shift), parameters));
        if !self.crs.is_geographic() {
            return copies.join(" OR ");
        }
        // A shape that jumps across the antimeridian, or rings a pole, shows outside its bounding box.
        // That box is over half the world wide, and so holds one of these two meridians.
        let (south, north) = (bounds.south.min(0.0), bounds.north.max(0.0));
        let [greenwich, opposite] = [0.0, period / 2.0]
            .map(|x| column.touches(&Bounds { west: x, south, east: x, north }, parameters));
        let (gis, value, half) = (&column.functions, &column.value, parameters.real(period / 2.0));
        let is_wide = format!("{gis}.ST_XMax({value}) - {gis}.ST_XMin({value}) > {half}");
        format!("{} OR (({greenwich} OR {opposite}) AND {is_wide})", copies.join(" OR "))
    }

    fn decode(&self, selection: &Selection<'_>, rows: &[Row]) -> Result<Rows> {
        // A view's key may be null, which sorts last.
        let positions = cells(rows, 0).map(|position| Ok(position?.unwrap_or(i64::MAX)));
        let positions: Vec<i64> = positions.collect::<Result<_>>()?;
        let geometries: Vec<Option<&[u8]>> = cells(rows, 1).collect::<Result<_>>()?;
        let limits = &self.database.timing.limits;
        let shapes =
            read_wkb_column(geometries.iter().copied(), self.geometry.is_geography, limits)?;
        let (mut fields, mut index) = (Vec::new(), 2);
        for (field, attribute) in self.attributes.iter().enumerate() {
            let is_selected = self.is_selected(selection, field);
            fields.push(attribute.read(if is_selected { rows } else { &[] }, index)?);
            index += usize::from(is_selected);
        }
        let ids = match self.key.filter(|_| selection.needs_ids) {
            Some(key) => FeatureIds::new(fields[key].clone()),
            None => FeatureIds::numbered(positions.iter().copied()),
        };
        Ok(Rows { shapes, fields, ids, positions })
    }
}

impl GeometryColumn {
    fn envelope(&self, bounds: &Bounds, parameters: &mut Parameters) -> String {
        let sides = [bounds.west, bounds.south, bounds.east, bounds.north];
        let sides = sides.map(|side| parameters.real(side)).join(", ");
        format!("{}.ST_MakeEnvelope({sides}, {})", self.functions, self.srid)
    }

    /// The condition that a geometry's bounding box meets `bounds`, which its index can answer.
    pub(crate) fn touches(&self, bounds: &Bounds, parameters: &mut Parameters) -> String {
        format!(
            "{} OPERATOR({}.&&) {}",
            self.value,
            self.functions,
            self.envelope(bounds, parameters)
        )
    }

    /// The same for a geography, whose bounding box is in three dimensions.
    fn touches_on_globe(&self, bounds: &Bounds, parameters: &mut Parameters) -> String {
        let side = (bounds.east - bounds.west).max(bounds.north - bounds.south);
        if side > MAX_GEOGRAPHY_DEGREES {
            return "TRUE".into();
        }
        // A polygon with no area would be a point or a line.
        let step = side / GEOGRAPHY_STEPS + 1e-7;
        let padded = bounds.padded(step, step);
        let padded =
            Bounds { south: padded.south.max(-90.0), north: padded.north.min(90.0), ..padded };
        let (gis, envelope, step) =
            (&self.functions, self.envelope(&padded, parameters), parameters.real(step));
        format!(
            "{} OPERATOR({gis}.&&) {gis}.ST_Segmentize({envelope}, {step})::{gis}.geography",
            self.value
        )
    }
}
