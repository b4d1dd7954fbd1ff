//! Writes a page's features as GeoJSON, in any CRS.

use std::sync::Arc;

use tilery_geo::{Crs, Transformer};
use tilery_vector::{Point, Shapes, project, to_degrees, write_geojson_items};

use super::FeaturePage;
use crate::Error;

impl FeaturePage {
    /// How many features the page has.
    pub fn count(&self) -> usize {
        self.features.len()
    }

    /// Appends the features to `out`, with commas between them. Blocks.
    pub fn write(
        &self,
        (crs, is_northing_first): (&Crs, bool),
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let vectors = &*self.features.vectors;
        let mut shapes = reprojected(&vectors.shapes, &vectors.crs, crs);
        // Edges that were straight in the source CRS may intersect once projected.
        if self.is_overlay && *crs != vectors.crs {
            shapes = tilery_overlay::repair(shapes);
        }
        if is_northing_first {
            shapes = Arc::new(swapped(&shapes));
        }
        Ok(write_geojson_items(out, &shapes, &self.fields.of(vectors), 0..self.count())?)
    }
}

/// Features in another CRS, vertex for vertex. One that the CRS cannot show whole is cut.
fn reprojected(shapes: &Arc<Shapes>, from: &Crs, to: &Crs) -> Arc<Shapes> {
    if from == to {
        return Arc::clone(shapes);
    } else if *to == Crs::wgs84() {
        return to_degrees(shapes, from);
    }
    let (transformer, mut out) = (Transformer::new(from, to), Shapes::default());
    let transform = |&[x, y]: &Point| transformer.apply(x, y).map(Point::from);
    for feature in 0..shapes.len() {
        let paths = shapes.paths(feature).map(|(kind, points)| {
            Some((kind, points.iter().map(transform).collect::<Option<Vec<_>>>()?))
        });
        match paths.collect::<Option<Vec<_>>>() {
            Some(paths) => {
                paths.into_iter().for_each(|(kind, points)| out.push_path(kind, points));
                out.end_feature(shapes.types()[feature]);
            }
            None => out.append(&project(&Arc::new(shapes.gather([feature])), from, to)),
        }
    }
    Arc::new(out)
}

fn swapped(shapes: &Shapes) -> Shapes {
    let mut out = Shapes::default();
    for feature in 0..shapes.len() {
        for (kind, points) in shapes.paths(feature) {
            out.push_path(kind, points.iter().map(|&[x, y]| [y, x]));
        }
        out.end_feature(shapes.types()[feature]);
    }
    out
}
