//! Names and colours of a band's values, from a raster attribute table or category names.

use std::sync::Arc;

use roxmltree::Node;
use tilery_config::Encoding;

use crate::bands::finite;

/// Rows beyond this many describe segments or a histogram, not classes.
const MAX_ROWS: usize = 1 << 16;
const MAX_COLUMNS: usize = 1024;
/// The language driver id for the writer's own code page, which ArcGIS uses for Windows-1252.
const ANSI_LANGUAGE_DRIVER: u8 = 0x57;

/// One row of an attribute table.
#[derive(Clone, Debug, PartialEq)]
pub struct Class {
    /// The inclusive range of pixel values in the class; both ends are equal for a single value.
    pub values: [f64; 2],
    /// The class name; empty if the table has none.
    pub name: String,
    /// The class's RGBA colour, if the table has colours.
    pub colour: Option<[u8; 4]>,
}

/// A band's classes. The first that holds a value counts, as in GDAL.
pub type Classes = Arc<[Class]>;

/// A column's purpose: GDAL's `GDALRATFieldUsage`, and the column names that imply it.
type Usage = (u8, &'static [&'static str]);

const NAME: Usage =
    (2, &["class_name", "classname", "class_names", "class", "name", "label", "category"]);
const MIN: Usage = (3, &["min", "value_min"]);
const MAX: Usage = (4, &["max", "value_max"]);
const VALUE: Usage = (5, &["value"]);
const RGB: [Usage; 3] = [(6, &["red", "r"]), (7, &["green", "g"]), (8, &["blue", "b"])];
const ALPHA: Usage = (9, &["alpha", "opacity"]);

struct Column {
    name: String,
    usage: u8,
    is_string: bool,
}

struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<String>>,
    /// The first row's lowest value and each row's width, for a table with no column of values.
    binning: Option<(f64, f64)>,
}

impl Table {
    fn column(&self, (usage, names): Usage) -> Option<usize> {
        let named = |name: &&str| {
            self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
        };
        self.columns
            .iter()
            .position(|column| column.usage == usage)
            .or_else(|| names.iter().find_map(named))
    }

    /// The table's classes. `None` if it has neither names nor colours, like the counts that ArcGIS
    /// builds.
    fn classes(&self) -> Option<Classes> {
        let number = |row: &[String], column: Option<usize>| finite(row.get(column?)?);
        let name =
            self.column(NAME).or_else(|| self.columns.iter().position(|column| column.is_string));
        let [value, min, max, alpha] = [VALUE, MIN, MAX, ALPHA].map(|usage| self.column(usage));
        let rgb = RGB.map(|usage| self.column(usage));
        // ArcGIS and Imagine store levels from 0 to 1.
        let full_level = |columns: &[Option<usize>]| {
            let mut levels = self
                .rows
                .iter()
                .flat_map(|row| columns.iter().filter_map(|&column| number(row, column)));
            if levels.all(|level| level <= 1.0) { 1.0 } else { 255.0 }
        };
        let (full_colour, full_alpha) = (full_level(&rgb), full_level(&[alpha]));
        let class = |(index, row): (usize, &Vec<String>)| {
            let level =
                |column, full: f64| Some((number(row, column)? / full * 255.0).round() as u8);
            let values = match self.binning {
                _ if value.is_some() => [number(row, value)?; 2],
                _ if min.is_some() && max.is_some() => [number(row, min)?, number(row, max)?],
                Some((first, width)) if width != 1.0 || first.fract() != 0.0 => {
                    let low = first + width * index as f64;
                    [low, (low + width).next_down()]
                }
                binning => [binning.map_or(0.0, |(first, _)| first) + index as f64; 2],
            };
            let colour = match rgb.map(|column| level(column, full_colour)) {
                [Some(red), Some(green), Some(blue)] => {
                    Some([red, green, blue, level(alpha, full_alpha).unwrap_or(255)])
                }
                _ => None,
            };
            let name = name.and_then(|column| row.get(column)).map_or("", |name| name.trim());
            (colour.is_some() || !name.is_empty()).then(|| Class {
                values,
                name: name.into(),
                colour,
            })
        };
        let classes: Classes = self.rows.iter().enumerate().filter_map(class).collect();
        (!classes.is_empty() && self.rows.len() <= MAX_ROWS).then_some(classes)
    }
}

/// Reads the `GDALRasterAttributeTable` or the `CategoryNames` under a band's XML element.
pub(crate) fn from_xml(band: Node<'_, '_>) -> Option<Classes> {
    let text = |node: Node<'_, '_>| node.text().unwrap_or_default().to_owned();
    let attribute_table = children(band, "GDALRasterAttributeTable").next().and_then(|table| {
        let column = |field: Node<'_, '_>| {
            let child = |name| children(field, name).next().map(text).unwrap_or_default();
            let usage = child("Usage").trim().parse().unwrap_or(0);
            Column { name: child("Name"), usage, is_string: child("Type").trim() == "2" }
        };
        let rows = children(table, "Row").map(|row| children(row, "F").map(text).collect());
        let number = |name| finite(table.attribute(name)?);
        Table {
            columns: children(table, "FieldDefn").take(MAX_COLUMNS).map(column).collect(),
            rows: rows.take(MAX_ROWS + 1).collect(),
            binning: number("Row0Min").zip(number("BinSize")),
        }
        .classes()
    });
    attribute_table.or_else(|| {
        let names = children(children(band, "CategoryNames").next()?, "Category");
        Table {
            columns: vec![Column { name: String::new(), usage: NAME.0, is_string: true }],
            rows: names.take(MAX_ROWS + 1).map(|name| vec![text(name)]).collect(),
            binning: None,
        }
        .classes()
    })
}

fn children<'a, 'xml>(
    node: Node<'a, 'xml>,
    name: &'static str,
) -> impl Iterator<Item = Node<'a, 'xml>> {
    node.children().filter(move |child| child.has_tag_name(name))
}

/// Reads ArcGIS's `.vat.dbf`, a dBASE table of fixed-width rows. `None` if it is damaged.
pub(crate) fn from_dbf(file: &[u8]) -> Option<Classes> {
    let size = |at: usize| Some(usize::from(u16::from_le_bytes(*file.get(at..)?.first_chunk()?)));
    let (header_bytes, row_bytes) = (size(8)?, size(10)?.max(1));
    let fields = file.get(32..header_bytes)?.as_chunks::<32>().0;
    let fields: Vec<_> = fields.iter().take_while(|field| field[0] != b'\r').collect();
    if fields.iter().any(|field| field[16] == 0) {
        return None;
    }
    let rows = &file[header_bytes..];
    let encoding = match file[29] {
        ANSI_LANGUAGE_DRIVER => Encoding::from_code_page(1252),
        id => Encoding::from_language_driver(id),
    };
    let encoding = encoding.unwrap_or_else(|| Encoding::guess([rows].into_iter()));
    let text = |bytes: &[u8]| {
        let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        encoding.decode(bytes).0.trim().to_owned()
    };
    let cells = |mut row: &[u8]| -> Option<Vec<_>> {
        row.split_off_first();
        fields.iter().map(|field| row.split_off(..usize::from(field[16])).map(text)).collect()
    };
    let column = |field: &&[u8; 32]| Column {
        name: text(&field[..11]),
        usage: 0,
        is_string: field[11] == b'C',
    };
    let kept = rows.chunks_exact(row_bytes).filter(|row| row[0] != b'*');
    Table {
        columns: fields.iter().map(column).collect(),
        rows: kept.take(MAX_ROWS + 1).map(cells).collect::<Option<_>>()?,
        binning: None,
    }
    .classes()
}
