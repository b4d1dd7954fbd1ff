//! Tile coordinates, and the Hilbert curve that orders tiles.

/// A tile's zoom, column and row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TileCoord {
    /// The zoom.
    pub z: u8,
    /// The column.
    pub x: u32,
    /// The row, as in a tile's URL.
    pub y: u32,
}

impl TileCoord {
    /// The highest zoom whose tiles have a `PMTiles` id.
    pub const MAX_ZOOM: u8 = 31;

    /// Whether the coordinates are in range for a quadtree with one tile at zoom 0.
    pub(crate) fn is_in_pyramid(self) -> bool {
        self.z <= Self::MAX_ZOOM && self.x.max(self.y) >> self.z == 0
    }

    /// The tile's `PMTiles` id: zoom after zoom, each along the Hilbert curve.
    pub(crate) fn id(self) -> u64 {
        first_id(self.z) + hilbert_index(self.z, self.x, self.y)
    }

    /// Whether an id is the first of its zoom.
    pub(crate) fn starts_zoom(id: u64) -> bool {
        first_id(((3 * u128::from(id) + 1).ilog2() / 2).min(Self::MAX_ZOOM.into()) as u8) == id
    }

    pub(crate) fn of_id(id: u64) -> Self {
        let z = (0..=Self::MAX_ZOOM).rfind(|&z| first_id(z) <= id).unwrap_or(0);
        let (x, y) = hilbert_position(z, id - first_id(z));
        Self { z, x, y }
    }

    /// The row counted from the south (TMS), as `MBTiles` stores it.
    pub(crate) fn flipped_row(self) -> u32 {
        ((1_u64 << self.z) - 1 - u64::from(self.y)) as u32
    }
}

fn first_id(z: u8) -> u64 {
    ((1 << (2 * z)) - 1) / 3
}

/// A cell's index along the Hilbert curve that fills a square with sides of `1 << order`.
pub fn hilbert_index(order: u8, mut x: u32, mut y: u32) -> u64 {
    let mut index = 0;
    for bit in (0..order).rev() {
        let (is_right, is_low) = (x >> bit & 1, y >> bit & 1);
        index = index << 2 | u64::from((3 * is_right) ^ is_low);
        if is_low == 0 {
            (x, y) = if is_right == 1 { (!y, !x) } else { (y, x) };
        }
    }
    index
}

/// The inverse of [`hilbert_index`]: the column and row at an index.
pub fn hilbert_position(order: u8, index: u64) -> (u32, u32) {
    let (mut x, mut y) = (0, 0);
    for bit in 0..order {
        let (side, last) = (1_u32 << bit, (1_u32 << bit) - 1);
        (x, y) = match index >> (2 * bit) & 3 {
            0 => (y, x),
            1 => (x, y + side),
            2 => (x + side, y + side),
            _ => (side + last - y, last - x),
        };
    }
    (x, y)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_those_of_the_specification() {
        let known = [(0, 0, 0, 0), (1, 0, 1, 2), (1, 1, 0, 4), (12, 3423, 1763, 19_078_479)];
        for (z, x, y, id) in known {
            assert_eq!(
                (TileCoord { z, x, y }.id(), TileCoord::of_id(id)),
                (id, TileCoord { z, x, y })
            );
        }
    }
}
