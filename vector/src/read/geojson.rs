//! GeoJSON: collections, features and bare geometries, alone or one after another.

use std::borrow::Cow;

use tilery_geo::Crs;

use super::builder::{FileCrs, TableBuilder};
use super::geometries::{simple_type, type_code};
use super::json::Json;
use super::meter::Depth;
use super::sniff::{HEAD_BYTES, unread};
use super::source_key::SourceKey;
use crate::error::{Result, invalid, quoted};
use crate::{GeometryType, Point, Value, VectorError};

pub(super) fn read(text: &str, builder: &mut TableBuilder) -> Result<FileCrs> {
    let root_depth = builder.meter.root_depth();
    let mut json = Json::new(text, root_depth);
    check_is_geojson(json, text)?;
    let mut reader = Reader::new(builder);
    reader.sequence(&mut json).map_err(|error| {
        error.at(format_args!("line {}, feature {}", json.line(), reader.builder.row() + 1))
    })?;
    Ok(reader.finish())
}

/// Whether the start of some JSON uses GeoJSON's words.
pub(super) fn has_keywords(head: &str) -> bool {
    ["\"Feature", "\"features\"", "\"coordinates\""].iter().any(|word| head.contains(word))
}

/// What comes before GeoJSON that is inside other text, such as a script.
pub(super) fn preamble(text: &str) -> Option<&str> {
    let (before, after) = text[..text.floor_char_boundary(HEAD_BYTES)].split_once('{')?;
    let has_type = ["\"type\":", "\"type\" :"].iter().any(|member| after.contains(member));
    (has_type && has_keywords(after)).then_some(before)
}

fn check_is_geojson(mut json: Json<'_>, text: &str) -> Result<()> {
    json.eat(b'[');
    let head = &text[..text.floor_char_boundary(1 << 16)];
    match type_of(&mut json) {
        Ok(Some(name)) if type_code(&name).is_some() => Ok(()),
        Ok(None) if head.contains("\"esri") || head.contains("\"spatialReference\"") => {
            Err(unread("Esri JSON"))
        }
        // Reading the file gives the better error.
        _ if has_keywords(head) => Ok(()),
        _ => Err(VectorError::Unrecognised),
    }
}

pub(super) fn type_of<'a>(json: &mut Json<'a>) -> Result<Option<Cow<'a, str>>> {
    json.find("type")?.map(|mut value| value.string()).transpose()
}

fn required_type<'a>(json: &mut Json<'a>) -> Result<Cow<'a, str>> {
    type_of(json)?.ok_or_else(|| {
        invalid!("found an object with no \"type\"; expected a GeoJSON feature or geometry")
    })
}

pub(super) struct Reader<'a> {
    pub builder: &'a mut TableBuilder,
    root_depth: Depth,
    crs: Option<String>,
    path: Vec<Point>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(builder: &'a mut TableBuilder) -> Self {
        let (crs, path) = Default::default();
        builder.key = SourceKey::Members;
        Self { root_depth: builder.meter.root_depth(), builder, crs, path }
    }

    /// What the file says of its CRS.
    pub(super) fn finish(self) -> FileCrs {
        self.crs.as_deref().map_or(FileCrs::Implied, FileCrs::parse)
    }

    fn sequence(&mut self, json: &mut Json<'_>) -> Result<()> {
        while let Some(byte) = json.peek() {
            if byte == b'[' {
                json.array(|json| self.any(json, self.root_depth))?;
            } else {
                self.record(json)?;
            }
            json.eat(b',');
        }
        Ok(())
    }

    /// Reads an object at the top level. Where each line is one, a broken line is a bad feature.
    fn record(&mut self, json: &mut Json<'_>) -> Result<()> {
        let (start, row) = (*json, self.builder.row());
        let outcome = self.any(json, self.root_depth);
        let Err(VectorError::Invalid(_)) = outcome else { return outcome };
        let mut next = start;
        let is_one_line = self.builder.row() == row
            && next
                .take_line()
                .is_some_and(|line| line.trim() != "{" && !line.contains("\"features\""))
            && (next.is_at_record() || (row > 0 && { next }.peek().is_none()));
        if !is_one_line {
            return outcome;
        }
        *json = next;
        self.end(outcome.map(|()| GeometryType::Null), start)
    }

    fn any(&mut self, json: &mut Json<'_>, depth: Depth) -> Result<()> {
        if json.null() {
            return self.builder.geometries.end_feature(GeometryType::Null);
        }
        let start = *json;
        let name = type_of(&mut { start }).ok().flatten();
        let has = |member| { start }.find(member).is_ok_and(|found| found.is_some());
        let is = |wanted, member| {
            name.as_ref().map_or_else(|| has(member), |name| name.eq_ignore_ascii_case(wanted))
        };
        if is("FeatureCollection", "features") {
            return self.collection(json, depth.deeper()?);
        }
        let is_feature = is("Feature", "geometry");
        let read = json.recover(|json| {
            if is_feature { self.feature(json) } else { self.geometry(json, self.root_depth) }
        })?;
        self.end(read, start)
    }

    fn end(&mut self, read: Result<GeometryType>, start: Json<'_>) -> Result<()> {
        let (number, out) = (self.builder.row() + 1, &mut self.builder.geometries);
        match read {
            Ok(geometry_type) => out.end_feature(geometry_type)?,
            Err(_) => {
                out.end_or_reject(read, || format!("line {}, feature {number}", start.line()))?;
            }
        }
        self.builder.offer_part(|| self.crs.as_deref().map_or(FileCrs::Implied, FileCrs::parse))
    }

    fn collection(&mut self, json: &mut Json<'_>, depth: Depth) -> Result<()> {
        let mut has_features = false;
        json.object(|json, member| match member {
            "features" => {
                has_features = true;
                if json.null() { Ok(()) } else { json.array(|json| self.any(json, depth)) }
            }
            _ => self.other(json, member),
        })?;
        if has_features { Ok(()) } else { Err(invalid!("the collection has no \"features\"")) }
    }

    fn feature(&mut self, json: &mut Json<'_>) -> Result<GeometryType> {
        // A bad geometry is reported only after the properties that follow it have been read.
        let mut geometry = None;
        json.object(|json, member| match member {
            "geometry" if geometry.is_some() => {
                geometry = Some(Err(invalid!("found \"geometry\" twice")));
                json.skip()
            }
            "geometry" => json
                .recover(|json| self.geometry(json, self.root_depth))
                .map(|read| geometry = Some(read)),
            // PHP writes an empty object as an empty array.
            "properties" if json.peek() == Some(b'{') => self.properties(json),
            "id" => self.id(json),
            _ => self.other(json, member),
        })?;
        geometry.unwrap_or(Ok(GeometryType::Null))
    }

    pub(super) fn id(&mut self, json: &mut Json<'_>) -> Result<()> {
        self.set_id(json.value(&mut Cow::default())?)
    }

    pub(super) fn set_id(&mut self, id: Value<'_>) -> Result<()> {
        let row = self.builder.row();
        self.builder.ids.set(row, id, &self.builder.meter)
    }

    pub(super) fn properties(&mut self, json: &mut Json<'_>) -> Result<()> {
        let (row, attributes) = (self.builder.row(), &mut self.builder.attributes);
        let mut likely = 0;
        json.object(|json, name| {
            let column = attributes.find_or_add(name, likely)?;
            likely = column + 1;
            attributes.set(row, column, json.value(&mut Cow::default())?)
        })
    }

    fn geometry(&mut self, json: &mut Json<'_>, depth: Depth) -> Result<GeometryType> {
        let mut ahead = *json;
        if ahead.null() || (ahead.eat(b'{') && ahead.eat(b'}')) {
            *json = ahead;
            return Ok(GeometryType::Null);
        }
        let name = required_type(json)?;
        let geometry_type = simple_type(&name)?;
        let is_collection = geometry_type == GeometryType::GeometryCollection;
        let content = if is_collection { "geometries" } else { "coordinates" };
        let mut has_content = false;
        json.object(|json, member| {
            if member != content {
                return self.other(json, member);
            }
            has_content = true;
            if json.null() {
                Ok(())
            } else if is_collection {
                json.array(|json| self.geometry(json, depth.deeper()?).map(drop))
            } else {
                self.coordinates(json, geometry_type)
            }
        })?;
        if has_content { Ok(geometry_type) } else { Err(invalid!("the {name} has no {content:?}")) }
    }

    fn coordinates(&mut self, json: &mut Json<'_>, of: GeometryType) -> Result<()> {
        match of {
            GeometryType::Point => self.builder.geometries.points(position(json)?.into_iter()),
            GeometryType::MultiPoint | GeometryType::LineString => self.path(json, of),
            GeometryType::MultiPolygon => {
                json.array(|json| self.coordinates(json, GeometryType::Polygon))
            }
            _ => {
                self.builder.geometries.begin_polygon();
                json.array(|json| self.path(json, of))
            }
        }
    }

    fn path(&mut self, json: &mut Json<'_>, of: GeometryType) -> Result<()> {
        self.path.clear();
        json.array(|json| {
            self.path.extend(position(json)?);
            self.builder.meter.check_pending(self.path.len())
        })?;
        self.builder.geometries.path(of, self.path.iter().copied())
    }

    /// Steps over a member that any object may have.
    pub(super) fn other(&mut self, json: &mut Json<'_>, member: &str) -> Result<()> {
        if member != "crs" {
            return json.skip();
        }
        let mut text = Cow::default();
        let Value::Text(text) = json.value(&mut text)? else { return Ok(()) };
        let name = crs_name(text);
        match &self.crs {
            Some(known) if *known != name && Crs::parse(known) != Crs::parse(&name) => {
                Err(invalid!(
                    "found the CRS {} after {}; a file may have only one",
                    quoted(&name),
                    quoted(known)
                ))
            }
            _ => {
                self.crs = Some(name);
                Ok(())
            }
        }
    }
}

/// The name in a `crs` member of any of the forms that came before RFC 7946.
fn crs_name(member: &str) -> String {
    let parsed: serde_json::Value = serde_json::from_str(member).unwrap_or_default();
    let named =
        ["name", "code", "urn", "href"].iter().find_map(|key| parsed["properties"].get(key));
    match named {
        Some(serde_json::Value::String(name)) => name.clone(),
        Some(code) => code.to_string(),
        None => member.to_owned(),
    }
}

pub(super) fn position(json: &mut Json<'_>) -> Result<Option<Point>> {
    let (mut point, mut count) = ([0.0; 2], 0);
    json.array(|json| {
        // JavaScript writes NaN as null.
        let number = if json.null() { f64::NAN } else { json.number()? };
        if let Some(slot) = point.get_mut(count) {
            *slot = number;
        }
        count += 1;
        Ok(())
    })?;
    match count {
        0 => Ok(None),
        1 => Err(invalid!("found a position with one number; expected x and y")),
        _ => Ok(Some(point)),
    }
}
