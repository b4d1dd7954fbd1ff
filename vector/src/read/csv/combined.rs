//! A latitude and a longitude in one cell, such as `47.37, 8.54` or `(47°22'N 8°32'E)`.

use super::names::Order;
use super::numbers::degrees;
use crate::Point;
use crate::error::{Result, invalid, quoted};

/// A cell's two values, and their order if letters such as N and E show it.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    values: [f64; 2],
    order: Option<Order>,
}

impl Pair {
    pub(super) fn parse(cell: &str) -> Option<Self> {
        /// Longer than any pair, even in degrees, minutes and seconds.
        const MAX_BYTES: usize = 96;
        // An address may come before the brackets.
        let inside = cell.rsplit(['(', '[', '{']).next()?.trim_end_matches([')', ']', '}']).trim();
        if inside.len() > MAX_BYTES {
            return None;
        }
        let inside = without_altitude(inside);
        // A comma may be a decimal mark, and a space may follow degrees, so they are tried last.
        let separators = [";", "|", "/", ", ", ",", "\t", " "];
        let halves = separators.iter().filter_map(|separator| {
            let (first, second) = inside.split_once(separator)?;
            (!second.trim_start().contains(separator)).then_some((first, second))
        });
        // Otherwise a hemisphere's letter ends the first value, or starts the second.
        let letters = inside.match_indices(['N', 'S', 'E', 'W']).filter(|(offset, _)| *offset > 0);
        let at_letter = letters.take(1).flat_map(|(offset, _)| [offset + 1, offset]);
        halves.chain(at_letter.map(|offset| inside.split_at(offset))).find_map(Self::of_halves)
    }

    fn of_halves((first, second): (&str, &str)) -> Option<Self> {
        let [first, second] = [first, second].map(|half| half.trim_matches([' ', '\'', '"']));
        let read = |[a, b]: [[char; 2]; 2]| Some([degrees(first, a)?, degrees(second, b)?]);
        let (latitude, longitude) = (['N', 'S'], ['E', 'W']);
        match (read([latitude, longitude]), read([longitude, latitude])) {
            (Some(values), Some(_)) => Some(Self { values, order: None }),
            (Some(values), None) => Some(Self { values, order: Some(Order::LatLon) }),
            (None, values) => Some(Self { values: values?, order: Some(Order::LonLat) }),
        }
    }

    /// The longitude and the latitude. The cell's own order wins over the column's.
    pub(super) fn point(self, order: Order) -> Point {
        let [first, second] = self.values;
        match self.order.unwrap_or(order) {
            Order::LatLon => [second, first],
            Order::LonLat => [first, second],
        }
    }

    /// The order that the cell shows, by its letters or by a value that no latitude has.
    fn shown_order(self) -> Option<Order> {
        let is_only_longitude = |value: f64| value.abs() > 90.0 && value.abs() <= 360.0;
        self.order.or(match self.values.map(is_only_longitude) {
            [false, true] => Some(Order::LatLon),
            [true, false] => Some(Order::LonLat),
            _ => None,
        })
    }
}

/// The first two of three numbers, as in `47.37, 8.54, 408`. Decimal points in both show that no
/// comma is a decimal mark.
fn without_altitude(cell: &str) -> &str {
    const SEPARATORS: [char; 3] = [',', ';', ' '];
    let is_number = |part: &str| part.parse::<f64>().is_ok();
    let Some((pair, _)) = cell.rsplit_once(SEPARATORS).filter(|(_, last)| is_number(last)) else {
        return cell;
    };
    let parts = || pair.split(SEPARATORS).filter(|part| !part.is_empty());
    let is_pair = parts().count() == 2 && parts().all(|part| part.contains('.') && is_number(part));
    if is_pair { pair.trim_end_matches(SEPARATORS) } else { cell }
}

/// The order in a column whose name does not state it. A few mistyped cells must not decide.
pub(super) fn order_of<'a>(name: &str, cells: impl Iterator<Item = &'a str>) -> Result<Order> {
    let (mut total, mut votes) = (0, [0_usize; 2]);
    for pair in cells.filter_map(Pair::parse) {
        total += 1;
        pair.shown_order().into_iter().for_each(|order| votes[order as usize] += 1);
    }
    let is_shown = |order: &Order| {
        let (own, other) = (votes[*order as usize], votes[1 - *order as usize]);
        10 * own >= total && own > 4 * other && (own > 1 || total <= 3)
    };
    [Order::LatLon, Order::LonLat].into_iter().find(is_shown).ok_or_else(|| {
        invalid!(
            "the column {} has pairs of coordinates, but nothing shows whether latitude or \
             longitude comes first; call it \"lat_lon\" or \"lon_lat\"",
            quoted(name)
        )
    })
}
