//! Tells users how a datum is shifted to WGS 84, and which grid would do better.

use serde::Serialize;
use utoipa::ToSchema;

use super::{DatumGrids, LISTS, ShiftKind, choose, has_grid, members, published, step, usable};
use crate::datum::{AreaShift, Datum};

/// The shift between a datum and WGS 84 at one point.
#[derive(Debug, Serialize, ToSchema)]
pub struct ShiftDescription {
    method: ShiftMethod,
    /// EPSG's or ESRI's name for the shift; null if the CRS states the shift, or there is none.
    name: Option<String>,
    /// The shift's rated accuracy in metres; null if unknown.
    accuracy: Option<f64>,
    /// The grid files that the shift reads.
    grids: Vec<String>,
    /// The most accurate shift that lacks a grid file, if that would be better.
    #[serde(skip_serializing_if = "Option::is_none")]
    better: Option<BetterShift>,
}

/// How a datum is shifted.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ShiftMethod {
    /// By interpolation in a grid.
    Grid,
    /// By three or seven parameters.
    Helmert,
    /// Not at all, as the datums agree within the rated accuracy.
    None,
    /// Not at all, as no shift is known. Positions may be hundreds of metres off.
    Ballpark,
}

/// A more accurate datum shift that cannot be used.
#[derive(Debug, Serialize, ToSchema)]
pub struct BetterShift {
    /// EPSG's or ESRI's name for the shift.
    name: String,
    /// The shift's rated accuracy in metres.
    accuracy: f64,
    /// The files that the folder of `--datum-grids` lacks.
    missing_grids: Vec<String>,
}

impl ShiftDescription {
    fn unrated(method: ShiftMethod) -> Self {
        Self { method, name: None, accuracy: None, grids: Vec::new(), better: None }
    }

    fn rated<T>(method: ShiftMethod, shift: &AreaShift<T>) -> Self {
        let accuracy = Some(shift.accuracy).filter(|&metres| metres >= 0.0);
        Self { name: Some(shift.name.into()), accuracy, ..Self::unrated(method) }
    }
}

pub(crate) fn describe(datum: &Datum, point: (f64, f64)) -> ShiftDescription {
    match &datum.grids {
        DatumGrids::Stated(stated) if stated.shift(point, false).is_some() => ShiftDescription {
            grids: stated.files().map(|file| file.name.clone()).collect(),
            ..ShiftDescription::unrated(ShiftMethod::Grid)
        },
        DatumGrids::Stated(_) => without_grids(datum, point),
        &DatumGrids::Published(list) => {
            let used = match choose(usable(list), point, false, has_grid) {
                Some((operation, _)) => ShiftDescription {
                    grids: step::grids(&operation.shift).map(|file| file.name.clone()).collect(),
                    ..ShiftDescription::rated(ShiftMethod::Grid, operation)
                },
                None => without_grids(datum, point),
            };
            ShiftDescription { better: better(list, point, used.accuracy), ..used }
        }
    }
}

fn without_grids(datum: &Datum, point: (f64, f64)) -> ShiftDescription {
    match datum.published_at(point).filter(|shift| !shift.name.is_empty()) {
        Some(rated) if rated.shift.is_some_and(|helmert| helmert.0 != [0.0; 7]) => {
            ShiftDescription::rated(ShiftMethod::Helmert, rated)
        }
        Some(rated) => ShiftDescription::rated(ShiftMethod::None, rated),
        None if datum.stated.is_some() => ShiftDescription::unrated(ShiftMethod::Helmert),
        None => ShiftDescription::unrated(ShiftMethod::Ballpark),
    }
}

fn better(list: usize, point: (f64, f64), accuracy: Option<f64>) -> Option<BetterShift> {
    let is_missing = |name: &&str| {
        published(name, ShiftKind::Offsets).or(published(name, ShiftKind::Translations)).is_none()
    };
    let candidates: Vec<_> = members(LISTS.find(list as u32)?)
        .filter_map(|row| {
            let missing = step::grid_names(row.text(4)).filter(is_missing).map(String::from);
            AreaShift::from_row(row, missing.collect::<Vec<_>>())
        })
        .filter(|candidate| !candidate.shift.is_empty())
        .filter(|candidate| (0.0..accuracy.unwrap_or(f64::INFINITY)).contains(&candidate.accuracy))
        .collect();
    let best = AreaShift::best_at(candidates.iter(), point)?;
    let missing_grids = best.shift.clone();
    Some(BetterShift { name: best.name.into(), accuracy: best.accuracy, missing_grids })
}
