//! Zonal statistics as GeoJSON, with one feature for each polygon.

use std::collections::HashSet;

use serde_json::{Value, json};
use tilery_vector::{to_degrees, write_geojson_features};

use super::table::{ZonalRow, ZonalStatistics};
use crate::Error;
use crate::analysis::ordered::Ordered;

impl ZonalStatistics {
    /// The polygons in WGS 84, with their statistics and then their fields as properties. With several
    /// bands, each statistic's name starts with its band's, as in `b1_mean`, and any date comes before that.
    pub fn to_geojson(&self) -> Result<Vec<u8>, Error> {
        let vectors = &self.vectors;
        let (degrees, mut out) = (to_degrees(&vectors.shapes, &vectors.crs), Vec::new());
        let zones = self.selected.among(0..vectors.shapes.len());
        write_geojson_features(&mut out, (&degrees, &vectors.ids), zones, |out, zone| {
            Ok(serde_json::to_writer(out, &self.properties(zone))?)
        })?;
        Ok(out)
    }

    fn properties(&self, zone: usize) -> Ordered<Value> {
        let mut properties = Vec::new();
        for ZonalRow { datetime, band, count, sum, mean, min, max, requested, classes, .. } in
            self.rows_of(zone)
        {
            let has_bands = self.bands.iter().take(2).any(|other| other != band);
            let parts = datetime.into_iter().chain(has_bands.then_some(band));
            let prefix: String = parts.flat_map(|part| [part, "_"]).collect();
            let always = [
                ("count", Some(count)),
                ("sum", Some(sum)),
                ("mean", mean),
                ("min", min),
                ("max", max),
            ];
            let numbers =
                always.into_iter().chain(requested.0.iter().map(|(name, value)| (&**name, *value)));
            let values = numbers
                .map(|(name, value)| (name, json!(value)))
                .chain(classes.map(|classes| ("classes", json!(classes))));
            properties.extend(values.map(|(name, value)| (format!("{prefix}{name}"), value)));
        }
        properties.extend(
            self.vectors.fields.iter().map(|field| (field.name.clone(), json!(field.value(zone)))),
        );
        // A JSON reader keeps only the last of two equal names.
        let mut taken = HashSet::new();
        for (name, _) in &mut properties {
            while !taken.insert(name.clone()) {
                name.push_str("_2");
            }
        }
        Ordered(properties)
    }
}
