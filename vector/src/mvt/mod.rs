//! Mapbox Vector Tiles, version 2.1.

mod clipper;
mod polygons;

use fast_mvt::{MvtCoord, MvtFeatureBuilder, MvtGeomType, MvtLayerBuilder, MvtResult, MvtValueRef};
use tilery_geo::Bounds;

use crate::ids::unsigned_id;
use crate::parts::parts;
use crate::{PathKind, Properties, Shapes, Value};
use clipper::{Cell, TileClipper};
use polygons::Polygons;

/// What goes into a tile of one layer.
#[derive(Clone, Copy, Debug)]
pub struct MvtTile<'a> {
    /// The layer's name. The format needs one, so an empty name is written as `layer`.
    pub name: &'a str,
    /// The geometry, in the CRS of `bounds` and at the level of detail wanted.
    pub shapes: &'a Shapes,
    /// The ids, and the attributes to include.
    pub properties: &'a Properties<'a>,
    /// The features that may reach [`Self::buffered`], in drawing order.
    pub features: &'a [u32],
    /// The tile, without its buffer.
    pub bounds: Bounds,
    /// What to add to x for each copy of the world: `[0.0]` for the geometry as it is.
    pub shifts: &'a [f64],
}

impl MvtTile<'_> {
    /// The tile's width and height in its integer coordinates.
    pub const EXTENT: u32 = 4096;
    /// How far geometry is kept beyond each side, in the same units.
    pub const BUFFER: u32 = 64;

    /// A tile's bounds with its buffer: where to search for its features.
    pub fn buffered(bounds: &Bounds) -> Bounds {
        let fraction = f64::from(Self::BUFFER) / f64::from(Self::EXTENT);
        bounds.padded(
            (bounds.east - bounds.west) * fraction,
            (bounds.north - bounds.south) * fraction,
        )
    }
}

/// Encodes a tile: no bytes if nothing is left after clipping and rounding.
///
/// An id that is not an unsigned integer is left out. A collection becomes one feature for each dimension.
#[expect(clippy::missing_panics_doc, reason = "no layer holds enough points to overflow a count")]
pub fn encode_mvt(tile: &MvtTile) -> Vec<u8> {
    write(tile).expect("the layer has a name, and no path is empty or too long")
}

fn write(tile: &MvtTile) -> MvtResult<Vec<u8>> {
    let clippers: Vec<TileClipper> =
        tile.shifts.iter().map(|&dx| TileClipper::new(&tile.bounds, dx)).collect();
    let mut layer = MvtLayerBuilder::new(if tile.name.is_empty() { "layer" } else { tile.name })?;
    let (mut points, mut lines, mut polygons) = (Vec::new(), Vec::new(), Polygons::new());
    let coordinate = |cell: Cell| MvtCoord { x: cell.x, y: cell.y };
    for feature in tile.features.iter().map(|&feature| feature as usize) {
        for part in parts(tile.shapes, feature) {
            for clipper in &clippers {
                match part.kind {
                    PathKind::Points => points.extend(clipper.points(part.points)),
                    PathKind::Line => lines.extend(clipper.lines(part.points)),
                    PathKind::Shell | PathKind::Hole => {
                        polygons.add(part.paths().map(|ring| clipper.ring(ring)));
                    }
                }
            }
        }
        let areas = polygons.take();
        if !areas.is_empty() {
            let mut builder = layer.feature_of(MvtGeomType::Polygon);
            for (at, ring) in areas.into_iter().flat_map(|rings| rings.into_iter().enumerate()) {
                builder.ring(ring.into_iter().map(coordinate), at == 0)?;
            }
            layer = finish(builder, tile.properties, feature)?;
        }
        if !lines.is_empty() {
            let mut builder = layer.feature_of(MvtGeomType::LineString);
            for line in lines.drain(..) {
                builder.line(line.into_iter().map(coordinate))?;
            }
            layer = finish(builder, tile.properties, feature)?;
        }
        if !points.is_empty() {
            let mut builder = layer.feature_of(MvtGeomType::Point);
            points.dedup();
            builder.points(points.drain(..).map(coordinate))?;
            layer = finish(builder, tile.properties, feature)?;
        }
    }
    Ok(if layer.num_features() == 0 { Vec::new() } else { layer.encode() })
}

fn finish(
    mut builder: MvtFeatureBuilder,
    Properties { fields, ids }: &Properties<'_>,
    feature: usize,
) -> MvtResult<MvtLayerBuilder> {
    builder.id(unsigned_id(ids.get(feature)));
    for field in fields {
        let value = match field.value(feature) {
            Value::Null => continue,
            Value::Boolean(value) => MvtValueRef::Bool(value),
            Value::Integer(value) => MvtValueRef::SInt(value),
            Value::Real(value) => MvtValueRef::Double(value),
            Value::Text(value) => MvtValueRef::String(value),
        };
        builder.tag_ref(&field.name, value)?;
    }
    Ok(builder.end())
}
