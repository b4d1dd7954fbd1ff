//! The `.tab` file with which MapInfo registers an image.

use tilery_geo::{ControlPoint, Crs, GeoError};

use crate::DecodeError;
use crate::bands::finite;

/// A raster table's control points and CRS.
#[derive(Debug, Default)]
pub(super) struct RasterTable {
    pub(super) control_points: Vec<ControlPoint>,
    coord_sys: Option<String>,
    /// Whether the control points are in degrees, even if the CRS is projected.
    is_in_degrees: bool,
}

impl RasterTable {
    /// `None` if the text is not a raster's table. A vector table may share the image's name.
    pub(super) fn parse(text: &str) -> Result<Option<Self>, DecodeError> {
        let (mut table, mut is_raster) = (Self::default(), false);
        for line in text.split(['\n', '\r']).map(str::trim) {
            let lower = line.to_ascii_lowercase();
            let words = lower.split([' ', '\t', '(', ')', ',', ';', '"']);
            match words.filter(|word| !word.is_empty()).take(4).collect::<Vec<_>>()[..] {
                ["type", kind, ..] => is_raster = kind == "raster",
                ["coordsys", ..] => table.coord_sys = Some(line.into()),
                ["units", unit, ..] => table.is_in_degrees = unit == "degree",
                ref numbers if is_raster && line.starts_with('(') => {
                    let list = lower.split("label").next().unwrap_or_default();
                    let numbers: Vec<_> = numbers.iter().map(|word| finite(word)).collect();
                    // More commas than two pairs and a separator have would be decimal ones.
                    let ([Some(x), Some(y), Some(column), Some(row)], ..=3) =
                        (&numbers[..], list.matches(',').count())
                    else {
                        return Err(DecodeError::Damaged(
                            "a control point in its .tab file is not (x,y) (column,row)".into(),
                        ));
                    };
                    let point = ControlPoint { pixel: (*column, *row), coordinates: (*x, *y) };
                    table.control_points.push(point);
                }
                _ => {}
            }
        }
        Ok(Some(table).filter(|table| !table.control_points.is_empty()))
    }

    /// The CRS of the control points, or with `of_points` false, that of a world file beside the table.
    pub(super) fn crs(&self, of_points: bool) -> Option<Result<Crs, GeoError>> {
        Some(Crs::from_mapinfo(self.coord_sys.as_ref()?, of_points && self.is_in_degrees))
    }
}
