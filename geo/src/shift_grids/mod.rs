//! Datum shifts by grid files: the files that this process has, and PROJ's choice among them.
//!
//! The files are given once, before any CRS is made, so that equal CRSs always shift alike.

mod describe;
mod grid;
mod stated;
mod step;

use std::collections::HashMap;
use std::sync::OnceLock;

pub(crate) use describe::describe;
pub use describe::{BetterShift, ShiftDescription, ShiftMethod};
pub use grid::{Lattice, NodeReader, ShiftGrid, ShiftKind, Subgrid};
pub(crate) use stated::StatedGrids;

use self::step::Step;
use crate::datum::{AreaShift, Datum};
use crate::table::{Row, Table};

static DATUM_PAIRS: Table = Table(include_str!("../../data/datum_pairs.tsv"));
static LISTS: Table = Table(include_str!("../../data/grid_lists.tsv"));
static NAMES: Table = Table(include_str!("../../data/grid_names.tsv"));
static OPERATIONS: Table = Table(include_str!("../../data/grid_operations.tsv"));

static FILES: OnceLock<Vec<ShiftGrid>> = OnceLock::new();
static USABLE: OnceLock<Usable> = OnceLock::new();

/// A published way from one datum to another.
type Operation = AreaShift<Vec<Step>>;

/// The operations that the files allow, in only those lists where one of them reads a file.
struct Usable {
    /// By the list's number.
    lists: Vec<Vec<Operation>>,
    /// The list's number, by the codes of its source and target datums.
    pairs: HashMap<(u32, u32), usize>,
}

/// Makes every CRS of this process use `grids`. Only the first call counts.
pub fn install_shift_grids(grids: Vec<ShiftGrid>) {
    FILES.get_or_init(|| grids);
    USABLE.get_or_init(|| {
        let usable = |list: Row| {
            let resolve = |row: Row| AreaShift::from_row(row, step::parse(row.text(4), published)?);
            let operations: Vec<_> = members(list).filter_map(resolve).collect();
            if operations.iter().any(has_grid) { operations } else { Vec::new() }
        };
        let pair = |row: Row| Some(((row.get(0)?, row.get(1)?), row.get(2)?));
        Usable {
            lists: LISTS.rows().map(usable).collect(),
            pairs: DATUM_PAIRS.rows().filter_map(pair).collect(),
        }
    });
}

/// Whether PROJ looks for a file of this name when it shifts between EPSG's or ESRI's datums.
pub fn is_published_grid(name: &str) -> bool {
    let names = || OPERATIONS.rows().flat_map(|row| step::grid_names(row.text(4)));
    spellings(name).any(|spelling| names().any(|used| used == spelling))
}

/// A file's name, and then the names that other releases of PROJ have for it.
fn spellings(name: &str) -> impl Iterator<Item = &str> {
    let of_row = |row: Row| [row.text(0)].into_iter().chain(row.text(1).split_terminator(','));
    let row = NAMES.containing(name).find(|&row| of_row(row).any(|known| known == name));
    std::iter::once(name).chain(row.into_iter().flat_map(of_row).map(|known| -> &str { known }))
}

/// The installed file with this name, or with its older or newer one.
fn published(name: &str, kind: ShiftKind) -> Option<&'static ShiftGrid> {
    let files = FILES.get()?;
    spellings(name)
        .find_map(|name| files.iter().find(|file| file.name == name && file.kind == kind))
}

fn members(list: Row) -> impl Iterator<Item = Row> {
    list.list(1).filter_map(|number| OPERATIONS.find(number))
}

fn has_grid(operation: &Operation) -> bool {
    step::grids(&operation.shift).next().is_some()
}

fn usable(list: usize) -> &'static [Operation] {
    USABLE.get().and_then(|usable| usable.lists.get(list)).map_or(&[], Vec::as_slice)
}

/// The operation that PROJ takes for a point, with the result. `None` if there is none, or if it is
/// not `wanted`.
fn choose(
    operations: &'static [Operation],
    point: (f64, f64),
    is_reversed: bool,
    wanted: impl Fn(&Operation) -> bool,
) -> Option<(&'static Operation, (f64, f64))> {
    // An area of use may be wider than its grid. PROJ then tries the next best, twice at most.
    let mut failed: [Option<&Operation>; 3] = [None; 3];
    for attempt in 0..failed.len() {
        let is_untried =
            |next: &&Operation| !failed.iter().flatten().any(|&old| std::ptr::eq(old, *next));
        let best = AreaShift::best_at(operations.iter().filter(is_untried), point)?;
        if !wanted(best) {
            break;
        }
        if let Some(result) = step::apply(&best.shift, point, is_reversed) {
            return Some((best, result));
        }
        failed[attempt] = Some(best);
    }
    None
}

/// The grids between a datum and WGS 84.
#[derive(Debug, Clone, Copy)]
pub(crate) enum DatumGrids {
    /// The number of a list of operations that start at WGS 84.
    Published(usize),
    Stated(StatedGrids),
}

impl DatumGrids {
    pub(crate) const NONE: DatumGrids = DatumGrids::Published(0);

    pub(crate) fn stated(&self) -> Option<&StatedGrids> {
        match self {
            DatumGrids::Stated(stated) => Some(stated),
            DatumGrids::Published(_) => None,
        }
    }

    /// Whether any of the grids is installed.
    pub(crate) fn may_apply(&self) -> bool {
        !matches!(*self, DatumGrids::Published(list) if usable(list).is_empty())
    }

    /// Shifts a point to or from WGS 84. `None` where a Helmert shift, or none, applies instead.
    #[inline]
    pub(crate) fn shift(&self, point: (f64, f64), is_to_wgs84: bool) -> Option<(f64, f64)> {
        match self {
            DatumGrids::Published(0) => None,
            DatumGrids::Published(list) => {
                Some(choose(usable(*list), point, is_to_wgs84, has_grid)?.1)
            }
            DatumGrids::Stated(stated) => stated.shift(point, is_to_wgs84),
        }
    }
}

/// The operations that join two datums without WGS 84 between them, such as NTF and RGF93.
#[derive(Debug, Clone, Copy)]
pub(crate) struct DirectShift {
    operations: &'static [Operation],
    is_reversed: bool,
}

impl DirectShift {
    /// `None` unless an installed grid joins the datums.
    pub(crate) fn between(from: &Datum, to: &Datum) -> Option<DirectShift> {
        let pairs = &USABLE.get()?.pairs;
        let code = |datum: &Datum| datum.code.filter(|_| datum.grids.stated().is_none());
        let (from, to) = (code(from)?, code(to)?);
        let operations = usable(*pairs.get(&(from.min(to), from.max(to)))?);
        (!operations.is_empty()).then_some(DirectShift { operations, is_reversed: from > to })
    }

    pub(crate) fn reversed(self) -> DirectShift {
        DirectShift { is_reversed: !self.is_reversed, ..self }
    }

    /// The shifted point. `None` where only a ballpark operation is left, since the way through
    /// WGS 84 is then better.
    pub(crate) fn apply(self, point: (f64, f64)) -> Option<(f64, f64)> {
        let is_published = |operation: &Operation| !operation.name.is_empty();
        Some(choose(self.operations, point, self.is_reversed, is_published)?.1)
    }
}
