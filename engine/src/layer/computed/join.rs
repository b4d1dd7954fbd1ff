//! The definition of a `Join`: a vector layer with the fields of a table, by key.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ComputedLayer, filter_of, malformed};
use crate::Error;
use crate::analysis::{JoinReport, join_by_key};
use crate::cache_key::CacheKey;
use crate::layer::record::{LayerDefinition, OpenContext, Rank};
use crate::layer::source::SharedSource;
use crate::layer::vector::VectorFileLayer;
use crate::metadata::{Computation, JoinDetails};
use crate::params::{Parameters, SIDE_FILTERS};

/// The stored form of a join.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct JoinDefinition {
    pub(crate) layer: String,
    /// The table's id. A record's `table` is an option of files, so this has another name there.
    pub(crate) rows: String,
    /// Each key field of the layer, with the table's.
    pub(crate) on: BTreeMap<String, String>,
    /// `left.filter` and `right.filter`.
    pub(crate) settings: Value,
}

/// The names of a join's keys, as a definition may give them.
#[derive(Deserialize)]
#[serde(untagged, expecting = "\"on\" is not an object of field names, a name, or a list of names")]
enum Keys {
    Pairs(BTreeMap<String, String>),
    Shared(Vec<String>),
    One(String),
}

impl JoinDefinition {
    /// Reads a definition, given its `table` and the members that no other kind has.
    pub(crate) fn parse(table: Option<String>, rest: Map<String, Value>) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Given {
            layer: String,
            on: Keys,
            #[serde(flatten)]
            settings: Map<String, Value>,
        }
        let form = r#"{"type":"Join","layer":ID,"table":ID,"on":{FIELD:FIELD}}"#;
        let Given { layer, on, settings } =
            serde_json::from_value(rest.into()).map_err(|error| malformed(error, form))?;
        let on: BTreeMap<_, _> = match on {
            Keys::Pairs(pairs) => pairs,
            Keys::Shared(names) => names.into_iter().map(|name| (name.clone(), name)).collect(),
            Keys::One(name) => [(name.clone(), name)].into(),
        };
        match (table, settings.keys().find(|key| !SIDE_FILTERS.contains(&key.as_str()))) {
            (_, Some(key)) => Err(malformed(
                format!(
                    "unknown field \"{key}\"; the optional ones are left.filter and right.filter"
                ),
                form,
            )),
            (Some(rows), _) if !on.is_empty() => {
                Ok(Self { layer, rows, on, settings: settings.into() })
            }
            _ => Err(malformed("it needs a table, and a key", form)),
        }
    }
}

impl LayerDefinition for JoinDefinition {
    fn members(&self) -> Vec<&str> {
        vec![&self.layer, &self.rows]
    }

    fn rank(&self) -> Rank {
        Rank::Join
    }

    fn open(&self, context: &OpenContext<'_>) -> Result<SharedSource, Error> {
        let (layer, table) = ((context.member)(&self.layer)?, (context.member)(&self.rows)?);
        let (settings, shown) =
            (Parameters::from_value(&self.settings)?, layer.vectors("a Join's \"layer\"")?);
        let features = shown.subset("left.filter", filter_of(&layer, "left.filter", &settings))?;
        let rows = table
            .source
            .rows()
            .cloned()
            .map_or_else(|| table.vectors("a Join's \"table\", unless it has no geometry,"), Ok)?;
        let rows = rows.subset("right.filter", filter_of(&table, "right.filter", &settings))?;
        let on: Vec<_> = self.on.iter().map(|(left, right)| (&**left, &**right)).collect();
        let (fields, report) = join_by_key(&features, &rows, &on, &context.files.vector_memory)?;
        let JoinReport { matched, unmatched_features, unmatched_rows, .. } = &report;
        if *matched == 0 && unmatched_features.count > 0 && unmatched_rows.count > 0 {
            let (left, right) = (unmatched_features.examples(), unmatched_rows.examples());
            return Err(Error::Unusable(format!(
                "no key matches: the layer has {left}, and the table has {right}"
            )));
        }
        let fingerprint = CacheKey::new(&features.fingerprint)
            .field("join")
            .field(rows.fingerprint)
            .field(&on[..])
            .finish();
        let mut joined =
            features.with_fields(fields, fingerprint, context.files.vector_memory.lease())?;
        for (side, what) in [
            (unmatched_features, "features that got no row"),
            (unmatched_rows, "rows that no feature got"),
        ] {
            joined.notes.extend(
                (side.count > 0)
                    .then(|| format!("{what}: {}, with {}", side.count, side.examples())),
            );
        }
        let details = JoinDetails {
            layer: self.layer.clone(),
            table: self.rows.clone(),
            on: self.on.clone(),
            report,
        };
        Ok(Arc::new(ComputedLayer {
            known: VectorFileLayer(Arc::new(joined)),
            members: [layer, table],
            summary: None,
            computation: Computation { join: Some(details), summary: None },
            _shown: shown,
        }))
    }
}
