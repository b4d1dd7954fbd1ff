//! The names, titles and units of parameters, as ecCodes and cfgrib give them.

use std::sync::LazyLock;

use super::field::{Parameter, Quantity};

const ECMWF: u16 = 98;
/// ECMWF renamed many parameters after this version of the master tables.
const LAST_OLD_TABLES: u8 = 34;

/// Rules that name parameters, written by `tools/make_grib_parameters.py`. The columns are:
///
/// 1. `edition.centre.discipline.category.number`, with centre 0 for the WMO. Rows are sorted by it.
/// 2. `old` or `new` if the rule holds only before or after ECMWF's renaming.
/// 3. A rank. The highest of the rules that match wins, and of equal ones the WMO's.
/// 4. Conditions, as [`Quantity::satisfies`] reads them.
/// 5. The name, the short name if it differs, units, title, and CF standard name.
static RULES: LazyLock<Vec<&str>> =
    LazyLock::new(|| include_str!("../../data/grib_parameters.tsv").lines().collect());

/// How a parameter is called. Unknown strings are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Naming {
    /// cfgrib's name for the variable, such as `t2m`.
    pub(super) name: String,
    /// ecCodes' `shortName`, such as `2t`.
    pub(super) short_name: &'static str,
    pub(super) title: String,
    pub(super) units: &'static str,
    pub(super) standard_name: &'static str,
    /// Whether the name already tells the level, the statistic and the constituent.
    pub(super) has_level: bool,
    pub(super) has_statistic: bool,
    pub(super) has_constituent: bool,
}

/// Other centres that follow ECMWF's local tables name it as their subcentre.
pub(super) fn uses_ecmwf_tables(parameter: Parameter) -> bool {
    parameter.centre == ECMWF || parameter.subcentre == ECMWF
}

impl Quantity {
    pub(super) fn naming(&self) -> Naming {
        let Parameter { edition, centre, tables_version, code: [a, b, c], .. } = self.parameter;
        let is_ecmwf = uses_ecmwf_tables(self.parameter);
        let generation = if is_ecmwf && tables_version <= LAST_OLD_TABLES { "old" } else { "new" };
        let centres = is_ecmwf.then_some(ECMWF).into_iter().chain([centre, 0]);
        let best = centres
            .flat_map(|centre| rules(&format!("{edition}.{centre}.{a}.{b}.{c}")))
            .map(|rule| {
                let mut columns = rule.split('\t');
                std::array::from_fn::<_, 9, _>(|_| columns.next().unwrap_or_default())
            })
            .filter(|[_, only, _, conditions, ..]| {
                (only.is_empty() || *only == generation)
                    && conditions.split_whitespace().all(|condition| self.satisfies(condition))
            })
            .max_by_key(|[_, _, rank, ..]| rank.parse::<u8>().unwrap_or(0));
        let Some([_, _, _, conditions, name, short_name, units, title, standard_name]) = best
        else {
            let numbers = if edition == 1 { format!("{b}.{c}") } else { format!("{a}.{b}.{c}") };
            return Naming {
                name: format!("param_{}", numbers.replace('.', "_")),
                title: format!("Parameter {numbers} of centre {centre}"),
                ..Naming::default()
            };
        };
        Naming {
            name: name.into(),
            short_name: if short_name.is_empty() { name } else { short_name },
            title: title.into(),
            units,
            standard_name,
            has_level: conditions.contains('v'),
            has_statistic: conditions.contains('t'),
            has_constituent: conditions.contains('c'),
        }
    }

    /// Whether a rule's condition holds: a letter for a property, and then its value.
    fn satisfies(&self, condition: &str) -> bool {
        let (letter, wanted) = condition.split_at(1);
        let [first, second] = self.surfaces;
        let found = match letter {
            "s" => Some(first.kind.into()),
            "v" => first.value(),
            "S" => Some(second.kind.into()),
            "V" => second.value(),
            "t" => self.statistic.map(f64::from),
            "p" => self.process.map(f64::from),
            "c" => self.constituent.map(f64::from),
            _ => Some(self.duration as f64 / 3600.0),
        };
        found.is_some_and(|found| wanted.parse() == Ok(found))
    }
}

fn rules(key: &str) -> &'static [&'static str] {
    let key_of = |rule: &'static str| rule.split('\t').next().unwrap_or_default();
    let start = RULES.partition_point(|&rule| key_of(rule) < key);
    &RULES[start..RULES.partition_point(|&rule| key_of(rule) <= key)]
}
