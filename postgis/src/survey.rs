//! Measures a spatial column: its count, extent, geometry types and SRIDs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tilery_geo::Bounds;
use tilery_vector::GeometryType;
use tokio_postgres::Row;

use crate::database::Purpose;
use crate::error::Result;
use crate::sql::Parameters;
use crate::table::GeometryColumn;
use crate::{Database, PostgisError};

/// A table of more rows, or one that takes longer to read, is measured from a sample and its index.
const MAX_COUNTED_ROWS: i64 = 2_000_000;
const MAX_TIME: Duration = Duration::from_secs(5);
const SAMPLED_ROWS: usize = 1000;
/// A survey that took longer than this also describes later versions, for `REUSE` times as long.
const SLOW: Duration = Duration::from_millis(250);
const REUSE: u32 = 20;
/// Beyond every real coordinate, and within the range of an index's single precision.
const FAR: f64 = 1e30;

/// What a spatial column holds.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// The number of rows.
    pub features: usize,
    /// The number of vertices.
    pub vertices: usize,
    /// The types of geometry.
    pub types: BTreeSet<GeometryType>,
    /// A bounding box of all the geometry, in the layer's CRS; `None` if there is none or it is unknown.
    pub bounds: Option<Bounds>,
    /// Whether the counts and the types come from a sample.
    pub is_estimate: bool,
    pub(crate) srids: BTreeSet<i32>,
}

/// A survey that was slow, and the time until which a table that keeps changing is spared another.
pub(crate) struct PastSurvey {
    survey: Survey,
    stamp: String,
    expiry: Instant,
}

impl Database {
    /// Surveys a column, unless that was done lately. Also returns when a survey of older rows expires.
    pub(crate) fn survey(
        self: &Arc<Self>,
        column: &GeometryColumn,
        (definition, stamp): (blake3::Hash, &str),
        estimated_rows: i64,
    ) -> Result<(Survey, Option<Instant>)> {
        let started = Instant::now();
        self.surveys.lock().retain(|_, past| past.expiry > started);
        if let Some(past) = self.surveys.lock().get(&definition) {
            return Ok((past.survey.clone(), (past.stamp != stamp).then_some(past.expiry)));
        }
        let mut survey = self.measure(column, estimated_rows)?;
        if survey.srids.len() > 1 {
            let srids = survey.srids;
            survey = Survey { srids, ..self.measure(&column.of_mixed_srids(), estimated_rows)? };
        }
        if started.elapsed() > SLOW {
            let expiry = Instant::now() + started.elapsed() * REUSE;
            let past = PastSurvey { survey: survey.clone(), stamp: stamp.into(), expiry };
            self.surveys.lock().insert(definition, past);
        }
        Ok((survey, None))
    }

    fn measure(self: &Arc<Self>, column: &GeometryColumn, estimated_rows: i64) -> Result<Survey> {
        let brief = Purpose::Open(MAX_TIME.min(self.timing.statement()));
        if estimated_rows <= MAX_COUNTED_ROWS {
            match self.aggregate(column, (Parameters::default(), ""), brief) {
                Err(PostgisError::TimedOut(_)) => {}
                survey => return survey,
            }
        }
        let limit = format!("LIMIT {SAMPLED_ROWS}");
        let sample = self.aggregate(column, (Parameters::default(), &limit), self.opening())?;
        if sample.features < SAMPLED_ROWS {
            return Ok(sample);
        }
        let features = sample.features.max(estimated_rows as usize);
        Ok(Survey {
            vertices: (sample.vertices as f64 / sample.features as f64 * features as f64) as usize,
            // Without statistics or an index the extent stays unknown, which is no error.
            bounds: self.extent_by_index(column, brief).ok().flatten(),
            is_estimate: true,
            features,
            ..sample
        })
    }

    /// Surveys the rows that an ending of a statement leaves.
    fn aggregate(
        self: &Arc<Self>,
        column: &GeometryColumn,
        (parameters, ending): (Parameters, &str),
        purpose: Purpose,
    ) -> Result<Survey> {
        let (gis, relation, planar) = (&column.functions, &column.relation, column.planar());
        let text = format!(
            "SELECT {sides}, srid, kind, rows, vertices FROM (
                SELECT {gis}.ST_SRID(g) AS srid, {gis}.GeometryType(g) AS kind, count(*) AS rows,
                    sum({gis}.ST_NPoints(g))::int8 AS vertices, {gis}.ST_Extent(g) AS box
                FROM (SELECT {planar} AS g FROM {relation} t {ending}) shapes GROUP BY 1, 2) groups",
            sides = sides(gis)
        );
        let mut survey = Survey::default();
        for row in self.rows(parameters.finish(text), purpose)? {
            let bounds = bounds_of(&row)?;
            survey.bounds = survey.bounds.into_iter().chain(bounds).reduce(|a, b| a.union(&b));
            // An empty geometry often has no SRID, and needs none.
            survey.srids.extend(row.try_get::<_, Option<i32>>(4)?.filter(|_| bounds.is_some()));
            survey.types.extend(row.try_get::<_, Option<&str>>(5)?.and_then(GeometryType::named));
            survey.features += row.try_get::<_, i64>(6)? as usize;
            survey.vertices += row.try_get::<_, Option<i64>>(7)?.unwrap_or(0) as usize;
        }
        Ok(survey)
    }

    /// The planner's estimate, widened to the few rows that the index finds outside it.
    fn extent_by_index(
        self: &Arc<Self>,
        column: &GeometryColumn,
        purpose: Purpose,
    ) -> Result<Option<Bounds>> {
        if column.is_geography || column.is_mixed {
            return Ok(None);
        }
        let (gis, source, mut parameters) =
            (&column.functions, &column.source, Parameters::default());
        let names =
            [&source.schema, &source.table, &source.column].map(|name| parameters.text(name));
        let text = format!(
            "SELECT {} FROM {gis}.ST_EstimatedExtent({}) box",
            sides(gis),
            names.join(", ")
        );
        let row = self.rows(parameters.finish(text), purpose)?.pop();
        let Some(estimate) = row.as_ref().map(bounds_of).transpose()?.flatten() else {
            return Ok(None);
        };
        let world = Bounds { west: -FAR, south: -FAR, east: FAR, north: FAR };
        let outside = [
            Bounds { east: estimate.west, ..world },
            Bounds { west: estimate.east, ..world },
            Bounds { north: estimate.south, ..world },
            Bounds { south: estimate.north, ..world },
        ];
        let mut parameters = Parameters::default();
        let tests = outside.map(|bounds| column.touches(&bounds, &mut parameters));
        let outliers = self.aggregate(
            column,
            (parameters, &format!("WHERE {}", tests.join(" OR "))),
            purpose,
        )?;
        Ok(Some(outliers.bounds.map_or(estimate, |bounds| bounds.union(&estimate))))
    }
}

/// The expressions for the sides of `box`, which [`bounds_of`] reads.
fn sides(gis: &str) -> String {
    ["XMin", "YMin", "XMax", "YMax"].map(|side| format!("{gis}.ST_{side}(box)")).join(", ")
}

fn bounds_of(row: &Row) -> Result<Option<Bounds>> {
    let side = |index| Ok(row.try_get::<_, Option<f64>>(index)?.filter(|side| side.is_finite()));
    let sides: Option<Vec<f64>> = (0..4).map(side).collect::<Result<_>>()?;
    Ok(sides.map(|sides| Bounds {
        west: sides[0],
        south: sides[1],
        east: sides[2],
        north: sides[3],
    }))
}
