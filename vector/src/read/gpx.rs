//! GPX 1.0 and 1.1, with the tables and fields of GDAL's driver.

use super::attributes::{Kind, parsed};
use super::builder::{FileCrs, TableBuilder};
use super::choose_table;
use super::faults::is_degrees;
use super::xml::{ENTITIES_NOTE, Element, Xml};
use crate::error::{Result, counted, invalid, listed, quoted};
use crate::{GeometryType, Point, Value, VectorError};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Table {
    Waypoints,
    Routes,
    Tracks,
    RoutePoints,
    TrackPoints,
}

const TABLES: [(Table, &str); 5] = [
    (Table::Waypoints, "waypoints"),
    (Table::Routes, "routes"),
    (Table::Tracks, "tracks"),
    (Table::RoutePoints, "route_points"),
    (Table::TrackPoints, "track_points"),
];

const LINKS: &str = "link1_href link1_text link1_type link2_href link2_text link2_type";

impl Table {
    /// The names of the fields that the table has even if no feature sets them.
    fn fields(self, is_version_1_0: bool) -> Vec<&'static str> {
        let (position, motion) = match self {
            Self::Routes | Self::Tracks => {
                return split(&["name cmt desc src", LINKS, "number type"]);
            }
            Self::Waypoints => ("", ""),
            Self::RoutePoints => ("route_fid route_point_id", ""),
            Self::TrackPoints => (
                "track_fid track_seg_id track_seg_point_id",
                if is_version_1_0 { "course speed" } else { "" },
            ),
        };
        split(&[
            position,
            "ele time",
            motion,
            "magvar geoidheight name cmt desc src",
            if is_version_1_0 { "url urlname" } else { LINKS },
            "sym type fix sat hdop vdop pdop ageofdgpsdata dgpsid",
        ])
    }
}

fn split(lists: &[&'static str]) -> Vec<&'static str> {
    lists.iter().flat_map(|list| list.split_whitespace()).collect()
}

/// The type of a field that the standard defines.
fn kind(name: &str) -> Option<Kind> {
    match name {
        "ele" | "course" | "speed" | "magvar" | "geoidheight" | "hdop" | "vdop" | "pdop"
        | "ageofdgpsdata" => Some(Kind::Real),
        "sat" | "dgpsid" | "number" | "route_fid" | "route_point_id" | "track_fid"
        | "track_seg_id" | "track_seg_point_id" => Some(Kind::Integer),
        "time" | "name" | "cmt" | "desc" | "src" | "url" | "urlname" | "sym" | "type" | "fix" => {
            Some(Kind::Text)
        }
        _ => None,
    }
}

/// Reads one table, or by default the waypoints, routes and tracks together.
pub(super) fn read(text: &str, table: Option<&str>, builder: &mut TableBuilder) -> Result<FileCrs> {
    let names = TABLES.map(|(_, name)| name.to_owned());
    let only = table.map(|_| choose_table(&names, table)).transpose()?.map(|index| TABLES[index].0);
    let (is_version_1_0, counts, bad_vertices) = Default::default();
    let mut reader = Reader { builder, only, is_version_1_0, counts, bad_vertices };
    let mut xml = Xml::new(text, reader.builder.meter.root_depth());
    xml.document(|xml, root| {
        reader.is_version_1_0 = root.attribute("version").is_some_and(|version| version == "1.0");
        xml.children(|xml, child| match child.name() {
            "wpt" => reader.point(xml, child, Table::Waypoints, &[]),
            "rte" => reader.line(xml, Table::Routes),
            "trk" => reader.line(xml, Table::Tracks),
            _ => Ok(()),
        })
    })?;
    let Reader { counts, bad_vertices, .. } = reader;
    let filled = || names.iter().zip(counts).filter(|(_, count)| *count > 0).map(|(name, _)| name);
    match table {
        _ if builder.row() > 0 => {}
        Some(name) if filled().count() > 0 => {
            let (name, others) = (quoted(name), listed(filled()));
            return Err(invalid!("the GPX file has no {name}; ?table= takes {others}"));
        }
        _ => {
            let cause = "the GPX file has no waypoints, routes or tracks";
            return Err(VectorError::NoFeatures(cause.into()));
        }
    }
    if only.is_none() && counts[..3].iter().filter(|&&count| count > 0).count() > 1 {
        builder.notes.add(format!(
            "the file's waypoints, routes and tracks are in one layer; ?table= picks one of {}",
            listed(filled())
        ));
    }
    if bad_vertices > 0 {
        let points = counted(bad_vertices, "point");
        builder.notes.add(format!("left out {points} of routes or tracks with a bad lat or lon"));
    }
    if xml.has_entities {
        builder.notes.add(ENTITIES_NOTE);
    }

    Ok(FileCrs::Implied)
}

struct Reader<'a> {
    builder: &'a mut TableBuilder,
    only: Option<Table>,
    is_version_1_0: bool,
    /// The features met so far in each table, whether they were read or not.
    counts: [usize; TABLES.len()],
    bad_vertices: usize,
}

impl Reader<'_> {
    /// Counts a feature, and tells whether to read it. A table's first adds the table's fields.
    fn begin(&mut self, table: Table) -> Result<bool> {
        let is_vertex = matches!(table, Table::RoutePoints | Table::TrackPoints);
        let is_read = self.only.map_or(!is_vertex, |only| only == table);
        if is_read && self.counts[table as usize] == 0 {
            for name in table.fields(self.is_version_1_0) {
                self.column(name)?;
            }
        }
        self.counts[table as usize] += 1;
        Ok(is_read)
    }

    fn column(&mut self, name: &str) -> Result<usize> {
        let attributes = &mut self.builder.attributes;
        attributes.find(name).map_or_else(|| attributes.add(name, kind(name)), Ok)
    }

    fn set(&mut self, name: &str, value: Value<'_>) -> Result<()> {
        let column = self.column(name)?;
        self.builder.attributes.set(self.builder.row(), column, value)
    }

    /// Reads a point as a feature, if its table is wanted. `indices` place it in its route or track.
    fn point(
        &mut self,
        xml: &mut Xml<'_>,
        element: &Element<'_>,
        table: Table,
        indices: &[(&str, usize)],
    ) -> Result<()> {
        if !self.begin(table)? {
            return Ok(());
        }
        for &(name, index) in indices {
            self.set(name, Value::Integer(index as i64))?;
        }
        let mut links = 0;
        xml.children(|xml, child| self.field(xml, child, &mut links))?;
        let (number, out) = (self.builder.row() + 1, &mut self.builder.geometries);
        let read = position(element).and_then(|point| out.points([point].into_iter()));
        out.end_or_reject(read.map(|()| GeometryType::Point), || {
            format!("{}, feature {number}", xml.line(element.offset))
        })
    }

    /// Reads a route or a track.
    fn line(&mut self, xml: &mut Xml<'_>, table: Table) -> Result<()> {
        let (index, is_read) = (self.counts[table as usize], self.begin(table)?);
        let (mut route, mut links, mut children) = (Vec::new(), 0, 0..);
        xml.children(|xml, child| match (table, child.name()) {
            (Table::Routes, "rtept") => {
                let point = children.next().unwrap_or_default();
                self.vertex(child, is_read.then_some(&mut route))?;
                let indices = [("route_fid", index), ("route_point_id", point)];
                self.point(xml, child, Table::RoutePoints, &indices)
            }
            (Table::Tracks, "trkseg") => {
                self.segment(xml, [index, children.next().unwrap_or_default()], is_read)
            }
            _ if is_read => self.field(xml, child, &mut links),
            _ => Ok(()),
        })?;
        let out = &mut self.builder.geometries;
        match table {
            _ if !is_read => Ok(()),
            Table::Tracks => out.end_feature(GeometryType::MultiLineString),
            _ => {
                out.line(route.into_iter()).and_then(|()| out.end_feature(GeometryType::LineString))
            }
        }
    }

    fn segment(
        &mut self,
        xml: &mut Xml<'_>,
        [track, segment]: [usize; 2],
        is_read: bool,
    ) -> Result<()> {
        let (mut path, mut points) = (Vec::new(), 0..);
        xml.children(|xml, child| {
            if child.name() != "trkpt" {
                return Ok(());
            }
            self.vertex(child, is_read.then_some(&mut path))?;
            let point = points.next().unwrap_or_default();
            let indices =
                [("track_fid", track), ("track_seg_id", segment), ("track_seg_point_id", point)];
            self.point(xml, child, Table::TrackPoints, &indices)
        })?;
        if is_read { self.builder.geometries.line(path.into_iter()) } else { Ok(()) }
    }

    /// Adds a point to a path, if one is being read. One bad fix does not spoil a recording.
    fn vertex(&mut self, element: &Element<'_>, path: Option<&mut Vec<Point>>) -> Result<()> {
        let Some(path) = path else { return Ok(()) };
        match position(element) {
            Ok(point) if is_degrees(point) => path.push(point),
            _ => self.bad_vertices += 1,
        }
        self.builder.meter.check_pending(path.len())
    }

    fn field(&mut self, xml: &mut Xml<'_>, element: &Element<'_>, links: &mut usize) -> Result<()> {
        match (element.name(), kind(element.name())) {
            (name, Some(kind)) => self.set(name, parsed(&xml.text()?, kind)),
            ("link", _) if *links < 2 => {
                *links += 1;
                let address = element.attribute("href");
                let address = address.as_deref().map_or(Value::Null, Value::Text);
                self.set(&format!("link{links}_href"), address)?;
                xml.children(|xml, child| match child.name() {
                    part @ ("text" | "type") => {
                        self.set(&format!("link{links}_{part}"), Value::Text(&xml.text()?))
                    }
                    _ => Ok(()),
                })
            }
            ("extensions", _) => xml.children(|xml, child| self.extension(xml, child)),
            _ => Ok(()),
        }
    }

    fn extension(&mut self, xml: &mut Xml<'_>, element: &Element<'_>) -> Result<()> {
        let (column, text) = (self.column(&element.full_name().replace(':', "_"))?, xml.text()?);

        let is_code = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
        let value = if is_code { Value::Text(&text) } else { parsed(&text, Kind::Integer) };
        self.builder.attributes.set(self.builder.row(), column, value)
    }
}

fn position(element: &Element<'_>) -> Result<Point> {
    let coordinate = |name| {
        let text = element.attribute(name).unwrap_or_default();
        // Some programs write their locale's decimal comma.
        let number = text.trim().parse().or_else(|_| text.trim().replace(',', ".").parse());
        let number = number.ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| invalid!("found {name}={}; expected a number", quoted(&text)))
    };
    Ok([coordinate("lon")?, coordinate("lat")?])
}
