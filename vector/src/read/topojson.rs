//! TopoJSON: geometries that are made of shared arcs, with quantized coordinates or plain ones.

use super::builder::{FileCrs, TableBuilder};
use super::choose_table;
use super::geojson::{self, position};
use super::geometries::simple_type;
use super::json::Json;
use super::meter::{Depth, Meter};
use super::sniff::HEAD_BYTES;
use crate::error::{Result, counted, invalid, quoted};
use crate::{GeometryType, Point};

/// GDAL's name for the table of the objects that are not collections.
const LOOSE_OBJECTS: &str = "TopoJSON";

/// Whether the start of some JSON has TopoJSON's words. Its `type` may come last.
pub(super) fn has_keywords(text: &str) -> bool {
    let head = &text[..text.floor_char_boundary(HEAD_BYTES)];
    ["\"Topology\"", "\"arcs\"", "\"objects\""].iter().any(|word| head.contains(word))
}

pub(super) fn is_topology(text: &str, root_depth: Depth) -> bool {
    has_keywords(text)
        && geojson::type_of(&mut Json::new(text, root_depth))
            .is_ok_and(|name| name.is_some_and(|name| name == "Topology"))
}

/// A collection, or the objects that are not collections, each with its name.
enum Table<'a> {
    Collection(Json<'a>),
    Loose(Vec<(String, Json<'a>)>),
}

/// The members of a topology, which may come in any order.
#[derive(Default)]
struct Members<'a> {
    names: Vec<String>,
    tables: Vec<Table<'a>>,
    arcs: Option<Json<'a>>,
    transform: Option<Json<'a>>,
    crs: Option<Json<'a>>,
}

impl<'a> Members<'a> {
    fn find(text: &'a str, meter: &Meter) -> Result<Self> {
        let (mut json, mut members) = (Json::new(text, meter.root_depth()), Self::default());
        json.object(|json, member| {
            match member {
                "objects" => return members.find_tables(json, meter),
                _ if json.null() => return Ok(()),
                "arcs" => members.arcs = Some(*json),
                "transform" => members.transform = Some(*json),
                "crs" => members.crs = Some(*json),
                _ => {}
            }
            json.skip()
        })
        .map_err(|error| error.at(format_args!("line {}", json.line())))?;
        if members.names.is_empty() {
            return Err(invalid!("the TopoJSON has no objects"));
        }
        Ok(members)
    }

    fn find_tables(&mut self, json: &mut Json<'a>, meter: &Meter) -> Result<()> {
        let mut loose = Vec::new();
        json.object(|json, name| {
            meter.spend(name.len() + size_of::<(String, Table<'_>)>())?;
            match { *json }.find("geometries") {
                Ok(Some(geometries)) => {
                    self.names.push(name.into());
                    self.tables.push(Table::Collection(geometries));
                }
                _ => loose.push((name.to_owned(), *json)),
            }
            json.skip()
        })?;
        self.names.push(match &loose[..] {
            [] => return Ok(()),
            [(name, _)] => name.clone(),
            _ => LOOSE_OBJECTS.into(),
        });
        self.tables.push(Table::Loose(loose));
        Ok(())
    }
}

pub(super) fn table_names(text: &str, meter: &Meter) -> Result<Vec<String>> {
    Members::find(text, meter).map(|members| members.names)
}

/// Reads one table, and returns its name if the file has several.
pub(super) fn read(
    text: &str,
    table: Option<&str>,
    builder: &mut TableBuilder,
) -> Result<(FileCrs, Option<String>)> {
    let Members { names, mut tables, arcs, transform, crs } = Members::find(text, &builder.meter)?;
    let chosen = choose_table(&names, table)?;
    let transform = transform.map(Transform::read).transpose();
    let transform = transform.map_err(|error| error.at("the transform"))?;
    let arcs = Arcs::read(arcs, transform, &builder.meter)?;
    let mut reader = Reader { features: geojson::Reader::new(builder), arcs, transform };
    if let Some(mut crs) = crs {
        reader.features.other(&mut crs, "crs")?;
    }
    match &mut tables[chosen] {
        Table::Collection(json) => json.array(|json| reader.feature(json, None))?,
        Table::Loose(objects) => {
            objects.iter_mut().try_for_each(|(name, json)| reader.feature(json, Some(name)))?;
        }
    }
    Ok((reader.features.finish(), (names.len() > 1).then(|| names[chosen].clone())))
}

/// The scale and the offset that turn quantized positions into coordinates.
#[derive(Clone, Copy)]
struct Transform([Point; 2]);

impl Transform {
    fn read(json: Json<'_>) -> Result<Self> {
        let pair = |name| {
            let pair = { json }.find(name)?.map(|mut json| position(&mut json)).transpose()?;
            let pair = pair.flatten().filter(|pair| pair.iter().all(|number| number.is_finite()));
            pair.ok_or_else(|| invalid!("it has no {} of two finite numbers", quoted(name)))
        };
        Ok(Self([pair("scale")?, pair("translate")?]))
    }

    fn apply(self, point: Point) -> Point {
        let [scale, offset] = self.0;
        [0, 1].map(|axis| point[axis] * scale[axis] + offset[axis])
    }
}

/// The points of all arcs.
struct Arcs {
    points: Vec<Point>,
    /// The index of each arc's first point, followed by the number of points.
    offsets: Vec<usize>,
    /// The indices of the arcs that could not be read, in order.
    damaged: Vec<usize>,
}

impl Arcs {
    fn read(json: Option<Json<'_>>, transform: Option<Transform>, meter: &Meter) -> Result<Self> {
        let mut arcs = Self { points: Vec::new(), offsets: vec![0], damaged: Vec::new() };
        let Some(mut json) = json else { return Ok(arcs) };
        json.array(|json| {
            // Quantized positions are differences from the one before.
            let mut sum = [0.0; 2];
            let arc = json.recover(|json| {
                json.array(|json| {
                    let Some(point) = position(json)? else { return Ok(()) };
                    sum = [sum[0] + point[0], sum[1] + point[1]];
                    meter.spend(size_of::<Point>())?;
                    arcs.points.push(transform.map_or(point, |transform| transform.apply(sum)));
                    Ok(())
                })
            })?;
            arcs.damaged.extend(arc.is_err().then_some(arcs.offsets.len() - 1));
            arcs.offsets.push(arcs.points.len());
            meter.spend(2 * size_of::<usize>())
        })
        .map_err(|error| error.at("the arcs"))?;
        Ok(arcs)
    }

    /// The points of an arc, and whether to reverse them. -1 is the first arc reversed.
    fn get(&self, number: f64) -> Result<(&[Point], bool)> {
        let index = (if number < 0.0 { -1.0 - number } else { number }) as usize;
        let count = self.offsets.len() - 1;
        if number.fract() != 0.0 || index >= count {
            return Err(invalid!(
                "found the arc {number}, but the file has {}",
                counted(count, "arc")
            ));
        }
        if self.damaged.binary_search(&index).is_ok() {
            return Err(invalid!("the arc {index} is not a list of positions"));
        }
        Ok((&self.points[self.offsets[index]..self.offsets[index + 1]], number < 0.0))
    }
}

struct Reader<'a> {
    /// Ids, properties and the CRS are as in GeoJSON.
    features: geojson::Reader<'a>,
    arcs: Arcs,
    transform: Option<Transform>,
}

impl Reader<'_> {
    /// Reads a geometry object as a feature. The `name` of a loose object is its default id.
    fn feature(&mut self, json: &mut Json<'_>, name: Option<&str>) -> Result<()> {
        let (start, builder) = (*json, &self.features.builder);
        let (number, root_depth) = (builder.row() + 1, builder.meter.root_depth());
        let read = json.recover(|json| {
            let mut has_id = false;
            json.object(|json, member| match member {
                "id" => self.features.id(json).map(|()| has_id = true),
                "properties" if json.peek() == Some(b'{') => self.features.properties(json),
                _ => json.skip(),
            })?;
            if let Some(name) = name.filter(|_| !has_id) {
                self.features.set_id(crate::Value::Text(name))?;
            }
            self.geometry(start, root_depth)
        });
        let position = || format!("line {}, feature {number}", start.line());
        let read = read.map_err(|error| error.at(position()))?;
        self.features.builder.geometries.end_or_reject(read, position)
    }

    fn geometry(&mut self, mut json: Json<'_>, depth: Depth) -> Result<GeometryType> {
        let name = json.find("type")?.filter(|name| !{ *name }.null());
        let Some(mut name) = name else { return Ok(GeometryType::Null) };
        let name = name.string()?;
        let of = simple_type(&name)?;
        let member = match of {
            GeometryType::GeometryCollection => "geometries",
            GeometryType::Point | GeometryType::MultiPoint => "coordinates",
            _ => "arcs",
        };
        let json =
            &mut json.find(member)?.ok_or_else(|| invalid!("the {name} has no {member:?}"))?;
        match of {
            GeometryType::GeometryCollection => json.array(|json| {
                self.geometry(*json, depth.deeper()?)?;
                json.skip()
            }),
            GeometryType::Point => self.point(json),
            GeometryType::MultiPoint => json.array(|json| self.point(json)),
            GeometryType::LineString => self.path(json, of),
            GeometryType::MultiPolygon => json.array(|json| self.paths(json, of)),
            _ => self.paths(json, of),
        }?;
        Ok(of)
    }

    fn point(&mut self, json: &mut Json<'_>) -> Result<()> {
        let point = position(json)?;
        let point = point.map(|point| self.transform.map_or(point, |by| by.apply(point)));
        self.features.builder.geometries.points(point.into_iter())
    }

    fn paths(&mut self, json: &mut Json<'_>, of: GeometryType) -> Result<()> {
        self.features.builder.geometries.begin_polygon();
        json.array(|json| self.path(json, of))
    }

    fn path(&mut self, json: &mut Json<'_>, of: GeometryType) -> Result<()> {
        let out = &mut self.features.builder.geometries;
        // An arc may be used any number of times, so the path is measured before it is made.
        let mut length = 0;
        { *json }.array(|json| {
            let (points, _) = self.arcs.get(json.number()?)?;
            length += points.len().saturating_sub(usize::from(length > 0));
            Ok(())
        })?;
        // Quantizing collapses the smallest rings. GDAL leaves those out too.
        if length < 4 && matches!(of, GeometryType::Polygon | GeometryType::MultiPolygon) {
            return json.skip();
        }
        out.check_path(length)?;
        let mut path = Vec::with_capacity(length);
        json.array(|json| {
            let (points, is_reversed) = self.arcs.get(json.number()?)?;
            // Each arc starts where the one before it ends.
            let shared = usize::from(!path.is_empty());
            if is_reversed {
                path.extend(points.iter().rev().skip(shared));
            } else {
                path.extend(points.iter().skip(shared));
            }
            Ok(())
        })?;
        out.path(of, path.into_iter())
    }
}
