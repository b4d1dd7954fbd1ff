//! Moves a field's values from the order in which they are stored to their rows and columns.

use crate::grib::grid::{Layout, Row};

/// How many of the first `points` bits of a bitmap are set.
pub(super) fn count_present(bitmap: &[u8], points: usize) -> Result<usize, String> {
    if 8 * bitmap.len() < points {
        return Err(format!("its bitmap has {} bytes for {points} points", bitmap.len()));
    }
    let last = bitmap.get(points / 8).map_or(0, |&byte| u32::from(byte) >> (8 - points % 8));
    let whole: usize = bitmap[..points / 8].iter().map(|byte| byte.count_ones() as usize).sum();
    Ok(whole + last.count_ones() as usize)
}

/// Spreads the first `present` values over the points whose bits are set. The others become NaN.
pub(super) fn spread(bitmap: &[u8], mut present: usize, values: &mut [f32]) {
    for point in (0..values.len()).rev() {
        let is_present = bitmap[point / 8] & (0x80 >> (point % 8)) != 0;
        present -= usize::from(is_present);
        values[point] = if is_present { values[present] } else { f32::NAN };
    }
}

impl Layout {
    /// Whether [`Self::arrange`] needs the stored values apart from its output.
    pub(super) fn needs_copy(&self) -> bool {
        self.rows.is_some() || self.scanning.is_by_column()
    }

    /// Reverses every second row of stored values, or column if they are stored by column.
    pub(super) fn reverse_odd_lines(&self, mut values: &mut [f32]) {
        let Some(rows) = &self.rows else {
            let len = if self.scanning.is_by_column() { self.height } else { self.width };
            return values.chunks_exact_mut(len).skip(1).step_by(2).for_each(<[f32]>::reverse);
        };
        let lines = rows.iter().filter_map(|row| values.split_off_mut(..row.len));
        lines.skip(1).step_by(2).for_each(<[f32]>::reverse);
    }

    /// Makes `out` rows from north to south, each from west to east. The stored values are in `copy`
    /// if the layout [needs one](Self::needs_copy), and otherwise in `out`.
    pub(super) fn arrange(&self, mut copy: &[f32], out: &mut [f32]) {
        let (width, height) = (self.width, self.height);
        if let Some(rows) = &self.rows {
            for (row, out) in rows.iter().zip(out.chunks_exact_mut(width)) {
                row.expand(copy.split_off(..row.len).unwrap_or_default(), out);
            }
        } else if self.scanning.is_by_column() {
            for (y, row) in out.chunks_exact_mut(width).enumerate() {
                row.iter_mut().enumerate().for_each(|(x, value)| *value = copy[x * height + y]);
            }
        }
        if self.scanning.is_westward() {
            out.chunks_exact_mut(width).for_each(<[f32]>::reverse);
        }
        if self.scanning.is_northward() {
            let (top, bottom) = out.split_at_mut(height / 2 * width);
            let pairs = top.chunks_exact_mut(width).zip(bottom.rchunks_exact_mut(width));
            pairs.for_each(|(upper, lower)| upper.swap_with_slice(lower));
        }
    }
}

impl Row {
    /// Gives each column the value of the nearest point.
    fn expand(&self, points: &[f32], out: &mut [f32]) {
        let Some(last) = points.len().checked_sub(1) else { return out.fill(f32::NAN) };
        for (column, value) in out.iter_mut().enumerate() {
            // The first column may lie before the first point.
            let after = (self.origin + self.step * column as f64 + 1.5) as usize;
            *value = points[match after {
                0 if self.wraps => last,
                _ if self.wraps && after > points.len() => 0,
                _ => after.saturating_sub(1).min(last),
            }];
        }
    }
}
