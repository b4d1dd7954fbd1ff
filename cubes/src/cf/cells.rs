//! Places a grid by the longitude and latitude of each of its cells.

use std::collections::HashMap;

use parking_lot::Mutex;
use tilery_config::Excess;
use tilery_decode::DecodeError;
use tilery_geo::{Crs, GridAxes, Placement};

use super::axis::{Measure, grid_axis};
use super::encoding::read_physical;
use super::grid::{Grid, Pair, degrees_in, unplaced};

/// The most cells of a curvilinear grid. Each takes 14 bytes, and 60 while the grid is opened.
const MAX_CELLS: u64 = 32 << 20;

/// The grids that have been placed, so that the files of one folder share theirs.
#[derive(Debug, Default)]
pub struct SharedGrids(Mutex<HashMap<blake3::Hash, Placement>>);

impl SharedGrids {
    pub(super) fn get_or_make(
        &self,
        identity: blake3::Hash,
        make: impl FnOnce() -> Result<Placement, DecodeError>,
    ) -> Result<Placement, DecodeError> {
        let mut grids = self.0.lock();
        if let Some(placement) = grids.get(&identity) {
            return Ok(placement.clone());
        }
        Ok(grids.entry(identity).or_insert(make()?).clone())
    }
}

pub(super) fn place_cells(pair: Pair<'_>, shared: &SharedGrids) -> Result<Grid, DecodeError> {
    let [.., rows, columns] = &pair.variables[0].dimensions[..] else {
        return Err(unplaced("its longitudes have no two dimensions"));
    };
    let count = rows.len.saturating_mul(columns.len);
    if count > MAX_CELLS {
        let cause = format!("its curvilinear grid has {count} cells, and the limit is {MAX_CELLS}");
        return Err(Excess(cause).into());
    } else if rows.len < 2 || columns.len < 2 {
        return Err(unplaced("its longitudes and latitudes lie along one line"));
    }
    let [lons, lats] = pair.variables.map(|coordinate| {
        let (mut values, name) = (read_physical(coordinate)?, coordinate.name());
        let mut steps = values.chunks(count as usize).map(bytemuck::cast_slice::<f64, u64>);
        let first = steps.next().ok_or_else(|| unplaced(format_args!("\"{name}\" is empty")))?;
        if steps.any(|step| step != first) {
            return Err(unplaced(format_args!(
                "\"{name}\" changes from step to step, so the grid moves"
            )));
        }
        let scale = degrees_in(coordinate);
        values.truncate(count as usize);
        values.iter_mut().for_each(|value| *value *= scale);
        Ok(values)
    });
    let (lons, lats, width) = (lons?, lats?, columns.len as usize);
    let mut hasher = blake3::Hasher::new();
    hasher.update(&columns.len.to_le_bytes()).update(bytemuck::cast_slice(&lons));
    let identity = hasher.update(bytemuck::cast_slice(&lats)).finalize();
    let place = || {
        if let Some(axes) = as_axes(&lons, &lats, width) {
            return Ok(Placement::from_axes(Crs::wgs84(), axes)?);
        }
        let fill = undeclared_fill(&lons, &lats);
        let checked = |(&lon, &lat): (&f64, &f64)| {
            let is_given = lon.abs() <= 720.0 && lat.abs() <= 90.0 && Some((lon, lat)) != fill;
            if is_given { (lon, lat) } else { (f64::NAN, f64::NAN) }
        };
        let size = (columns.len as u32, rows.len as u32);
        Ok(Placement::from_cells(Crs::wgs84(), lons.iter().zip(&lats).map(checked), size)?)
    };
    Ok(Grid {
        dimensions: pair.dimensions,
        placement: shared.get_or_make(identity, place)?,
        identity,
    })
}

/// The place that NEMO and others give the cells that they leave out, such as blocks of land. No two
/// cells in a row truly lie there.
fn undeclared_fill(lons: &[f64], lats: &[f64]) -> Option<(f64, f64)> {
    let is_repeated =
        |fill| lons.windows(2).zip(lats.windows(2)).any(|(x, y)| x == [fill; 2] && y == x);
    [0.0, -1.0].into_iter().find(|&fill| is_repeated(fill)).map(|fill| (fill, fill))
}

/// The grid's axes, if every row has the same longitudes and every column the same latitudes.
fn as_axes(lons: &[f64], lats: &[f64], width: usize) -> Option<GridAxes> {
    let is_rectilinear = lons.chunks(width).all(|row| row == &lons[..width])
        && lats.chunks(width).all(|row| row.iter().all(|lat| *lat == row[0]));
    let column = is_rectilinear.then(|| lats.iter().step_by(width).copied().collect())?;
    Some(GridAxes {
        x: grid_axis(lons[..width].to_vec(), &[], Measure::Longitude).ok()?,
        y: grid_axis(column, &[], Measure::Latitude).ok()?,
        pole: None,
    })
}
