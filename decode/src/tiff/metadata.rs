//! Writes the `GDAL_METADATA` tag, which carries what a band's values mean.

use std::fmt::Write;

use crate::{Class, Classes};

/// What one band's values mean.
#[derive(Clone, Debug, PartialEq)]
pub struct BandMeaning {
    /// The band's description; empty if it has none.
    pub name: String,
    /// The unit of the band's physical values; empty if it has none.
    pub unit: String,
    /// Scale and offset, from stored to physical values.
    pub scaling: (f64, f64),
    /// Names and colours of the band's values.
    pub classes: Option<Classes>,
}

/// A larger attribute table would outweigh the tile that carries it.
const MAX_WRITTEN_CLASSES: usize = 1024;

/// The XML of the `GDAL_METADATA` tag; `None` if there is nothing to record.
pub fn gdal_metadata(bands: &[BandMeaning]) -> Option<String> {
    let mut xml = String::new();
    for (index, band) in bands.iter().enumerate() {
        let mut item = |name: &str, role: &str, content: &str| {
            if !content.is_empty() {
                write!(
                    xml,
                    r#"<Item name="{name}" sample="{index}" role="{role}">{content}</Item>"#
                )
                .ok();
            }
        };
        // GDAL unescapes an item's text twice.
        item("DESCRIPTION", "description", &escape(&escape(&band.name)));
        item("UNITTYPE", "unittype", &escape(&escape(&band.unit)));
        if band.scaling != (1.0, 0.0) {
            item("SCALE", "scale", &format!("{:?}", band.scaling.0));
            item("OFFSET", "offset", &format!("{:?}", band.scaling.1));
        }
        if let Some(classes) =
            band.classes.as_ref().filter(|classes| classes.len() <= MAX_WRITTEN_CLASSES)
        {
            item("DEFAULT_RASTER_ATTRIBUTE_TABLE", "rat", &attribute_table(classes));
        }
    }
    (!xml.is_empty()).then(|| format!("<GDALMetadata>{xml}</GDALMetadata>"))
}

fn attribute_table(classes: &[Class]) -> String {
    // Name, GDAL's field type and GDAL's usage.
    let mut columns = vec![("Name", 2, 2)];
    let has_ranges = classes.iter().any(|class| class.values[0] != class.values[1]);
    let has_colours = classes.iter().any(|class| class.colour.is_some());
    columns.extend(if has_ranges {
        &[("Min", 1, 3), ("Max", 1, 4)][..]
    } else {
        &[("Value", 1, 5)]
    });
    if has_colours {
        columns.extend([("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8), ("Alpha", 0, 9)]);
    }
    let mut xml = String::from(r#"<GDALRasterAttributeTable tableType="thematic">"#);
    for (index, (name, kind, usage)) in columns.iter().enumerate() {
        write!(xml, r#"<FieldDefn index="{index}"><Name>{name}</Name><Type>{kind}</Type><Usage>{usage}</Usage></FieldDefn>"#).ok();
    }
    for (index, class) in classes.iter().enumerate() {
        let values = class.values.iter().take(1 + usize::from(has_ranges)).map(f64::to_string);
        let levels = class.colour.unwrap_or_default().map(|level| level.to_string());
        let cells: Vec<_> = [escape(&class.name)]
            .into_iter()
            .chain(values)
            .chain(levels)
            .take(columns.len())
            .collect();
        write!(xml, r#"<Row index="{index}"><F>{}</F></Row>"#, cells.join("</F><F>")).ok();
    }
    xml + "</GDALRasterAttributeTable>"
}

fn escape(text: &str) -> String {
    text.replace(char::is_control, " ")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
