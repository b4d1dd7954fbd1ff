//! Mapbox Vector Tiles, version 2.1.

mod bounded;
mod clipper;
mod polygons;
mod rank;

use std::iter::repeat;

use fast_mvt::{MvtCoord, MvtFeatureBuilder, MvtGeomType, MvtLayerBuilder, MvtResult, MvtValueRef};
use tilery_geo::Bounds;

use crate::ids::unsigned_id;
use crate::parts::{Part, parts};
use crate::plane::{doubled_area, edges};
use crate::{PathKind, Properties, Shapes, Value};
pub use bounded::{MAX_MVT_BYTES, MvtLayer, Thinning, encode_bounded_mvt};
use clipper::{Cell, TileClipper};
use polygons::Polygons;
pub(crate) use rank::{RankCounts, is_single_point};
pub use rank::{Thinner, position_hash, thinning_rank};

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

/// Encodes a tile of any size: no bytes if nothing is left after clipping.
///
/// An id that is not an unsigned integer is left out. A collection becomes one feature for each dimension.
pub fn encode_mvt(tile: &MvtTile) -> Vec<u8> {
    encode_rounded(tile, 1)
}

/// Encodes a tile whose coordinates are multiples of `step`, which must divide the buffer.
fn encode_rounded(tile: &MvtTile, step: u32) -> Vec<u8> {
    write(tile, step).expect("the layer has a name, and no path is empty or too long")
}

/// Encodes the ids and attributes of some features, each as the same point.
fn encode_attributes(properties: &Properties<'_>, features: &[u32]) -> Vec<u8> {
    let write = || -> MvtResult<_> {
        let mut layer = MvtLayerBuilder::new("layer")?;
        for &feature in features {
            let mut builder = layer.feature_of(MvtGeomType::Point);
            builder.points([MvtCoord { x: 0, y: 0 }])?;
            layer = finish(builder, properties, feature as usize)?;
        }
        Ok(layer.encode())
    };
    write().expect("the layer has a name, and each feature a point")
}

fn write(tile: &MvtTile, step: u32) -> MvtResult<Vec<u8>> {
    let clippers: Vec<TileClipper> =
        tile.shifts.iter().map(|&dx| TileClipper::new(&tile.bounds, dx, step)).collect();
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
        let mut areas = polygons.take();
        if areas.is_empty() && lines.is_empty() && points.is_empty() {
            // A feature that rounds to nothing becomes one cell wide, so that it does not vanish.
            let part = parts(tile.shapes, feature).find(has_extent);
            for (part, clipper) in part.iter().flat_map(|part| repeat(part).zip(&clippers)) {
                match clipper.cell_square(part.points) {
                    Some(square) if part.kind.is_ring() => areas.push(vec![square.into()]),
                    Some(square) => lines.push(square[..2].into()),
                    None => {}
                }
            }
        }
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

/// Whether a part is a polygon with an area or a line with a length.
fn has_extent(part: &Part<'_>) -> bool {
    match part.kind {
        PathKind::Points => false,
        PathKind::Line => edges(part.points).any(|(a, b)| a != b),
        PathKind::Shell | PathKind::Hole => doubled_area(part.points) != 0.0,
    }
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
