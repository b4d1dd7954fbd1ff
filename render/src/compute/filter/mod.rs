//! Filters: conditions on the fields of features, evaluated on columns.
//!
//! Strings and integers are compared here, exactly. Real arithmetic and logic are a
//! [`Calculation`], so a function gives the same value in a filter as in band maths.

mod rows;

use tilery_config::Limits;
use tilery_decode::SampleType;
use tilery_vector::{Field, FieldType};

use self::rows::Rows;
use super::builder::Builder;
use super::condition::necessary_condition;
use super::interpreter::STRIDE;
use super::operators::{Comparison, Operation};
use super::syntax::{Inputs, Trees};
use super::tree::{Node, emit};
use super::{Calculation, MissingInput};
use crate::StyleError;

/// An `f64` holds every integer up to this.
const MAX_EXACT_INTEGER: u64 = 1 << 53;

/// A condition that has been checked against a schema.
#[derive(Debug)]
pub struct Filter {
    /// The comparisons that cannot be made in `f64`, and the conditions within them.
    exact: Vec<Condition>,
    /// The rest of the tree. Its inputs are the schema's fields, and then the results of `exact`.
    program: Calculation,
    /// The indices of the fields that are used as strings.
    string_fields: Vec<usize>,
    used_fields: Vec<usize>,
    necessary: tilery_vector::Condition,
}

#[derive(Debug)]
enum Condition {
    /// Each operand is a constant or a field.
    Strings(Comparison, Vec<Node>),
    /// Each operand is a tree of integers.
    Integers(Comparison, Vec<Node>),
    /// The first argument of a `where` between integers.
    Choice(Calculation),
}

impl Filter {
    /// Parses text such as `pop > 1000 and state == 'TX'`, given each field's name and type.
    ///
    /// A field of strings may be listed as real, to use its [`Field::numeric_reading`].
    pub fn parse(
        text: &str,
        schema: &[(&str, FieldType)],
        limits: &Limits,
    ) -> Result<Self, StyleError> {
        let tree = Trees::parse(text, Inputs::Fields(schema), limits.max_expression_depth())?;
        if tree.inputs.is_empty() {
            let cause = "it uses no field; a field's name goes bare or in `backticks`";
            return Err(StyleError(cause.into()));
        } else if tree.outputs != [FieldType::Boolean] {
            return Err(StyleError("it must be one comparison, such as pop > 1000".into()));
        }
        let necessary = necessary_condition(&tree.nodes);
        let (nodes, exact) = split_off_exact(tree.nodes, schema.len())?;
        let fields = tree.inputs.iter().map(|&field| field as usize);
        Ok(Self {
            exact,
            necessary,
            program: compile(&nodes)?,
            used_fields: fields.clone().collect(),
            string_fields: fields.filter(|&field| schema[field].1 == FieldType::Text).collect(),
        })
    }

    /// The indices in the schema of the fields that the filter reads.
    pub fn fields(&self) -> &[usize] {
        &self.used_fields
    }

    /// A simpler condition that every feature which passes also meets, for a source to narrow its reads.
    pub fn necessary_condition(&self) -> &tilery_vector::Condition {
        &self.necessary
    }

    /// Whether each of `count` features passes. `fields` are those of the schema, in its order.
    pub fn evaluate(&self, fields: &[&Field], count: usize) -> Vec<bool> {
        let (mut passes, mut registers) = (Vec::with_capacity(count), Vec::new());
        let mut rows = Rows::new(fields, &self.exact);
        for first in (0..count).step_by(STRIDE) {
            let end = count.min(first + STRIDE);
            rows.move_to(first..end, &self.string_fields);
            let results =
                self.program.run_on_inputs(&mut registers, |input, out| rows.load(input, out));
            passes.extend(results[..end - first].iter().map(|&result| result == 1.0));
        }
        passes
    }
}

fn compile(tree: &[Node]) -> Result<Calculation, StyleError> {
    let builder = Builder::default();
    builder.output(emit(tree, &builder, |input| builder.band(input))[0]);
    builder.finish(SampleType::F64, MissingInput::Pass)
}

/// Replaces each comparison that must be exact by an input, numbered from `first_input`.
fn split_off_exact(
    tree: Vec<Node>,
    first_input: usize,
) -> Result<(Vec<Node>, Vec<Condition>), StyleError> {
    // `starts` has the first node of each subtree that still awaits its operator.
    let (mut nodes, mut starts, mut exact) = (Vec::new(), Vec::new(), Vec::new());
    for node in tree {
        let Node::Call(operation, types) = &node else {
            starts.push(nodes.len());
            nodes.push(node);
            continue;
        };
        let operand_starts = starts.split_off(starts.len() + 1 - types.len());
        let start = starts[starts.len() - 1];
        // Even a rounded field compares correctly with a constant below 2^53, and that is quicker.
        let fits_real =
            matches!(nodes[start..], [Node::Input(_), Node::Integer(..MAX_EXACT_INTEGER)]);
        exact.push(match (*operation, &types[..]) {
            (Operation::Compare(comparison), [FieldType::Text, FieldType::Text]) => {
                Condition::Strings(comparison, nodes.split_off(start))
            }
            (Operation::Compare(comparison), [FieldType::Integer, FieldType::Integer])
                if !fits_real =>
            {
                Condition::Integers(comparison, nodes.split_off(start))
            }
            (Operation::Select, [_, FieldType::Integer, FieldType::Integer]) => {
                let input = Node::Input(first_input + exact.len());
                let mut choice: Vec<_> = nodes.splice(start..operand_starts[0], [input]).collect();
                choice.extend([Node::Real(1.0), Node::Real(0.0), node.clone()]);
                exact.push(Condition::Choice(compile(&choice)?));
                nodes.push(node);
                continue;
            }
            _ => {
                nodes.push(node);
                continue;
            }
        });
        nodes.push(Node::Input(first_input + exact.len() - 1));
    }
    Ok((nodes, exact))
}

#[cfg(test)]
mod tests {
    use tilery_vector::{Column, Texts};

    use super::*;

    const WIDE: i64 = 1_234_567_890_123_456_789;

    /// Four features, of which the last has only nulls, repeated past one stride.
    fn fields() -> Vec<Field> {
        fn repeated<T: Copy>(values: [Option<T>; 3]) -> impl Iterator<Item = Option<T>> {
            (0..4 * STRIDE + 4).map(move |row| values.get(row % 4).copied().flatten())
        }
        let strings = |values: [&str; 3]| {
            let mut strings = Texts::default();
            repeated(values.map(Some)).for_each(|string| strings.push(string));
            Column::Text(strings)
        };
        let reals = repeated([0.5, 1000.0, -2.0].map(Some)).map(|real| real.unwrap_or(f64::NAN));
        let columns = [
            ("n", Column::Integer(repeated([7, -7, 0].map(Some)).collect())),
            ("k", Column::Integer(repeated([WIDE, WIDE + 1, i64::MIN].map(Some)).collect())),
            ("x", Column::Real(reals.collect())),
            ("port", Column::Boolean(repeated([true, false, true].map(Some)).collect())),
            ("name", strings(["Oslo", "Århus", ""])),
            ("other name", strings(["Oslo", "Zug", "O"])),
        ];
        columns.map(|(name, column)| Field { name: name.into(), column }).into()
    }

    /// Which of the four features pass.
    fn passing(text: &str) -> Result<Vec<usize>, StyleError> {
        let fields = fields();
        let schema: Vec<_> =
            fields.iter().map(|field| (&*field.name, field.field_type())).collect();
        let filter = Filter::parse(text, &schema, &Limits::default())?;
        let passes = filter.evaluate(&Vec::from_iter(&fields), 4 * STRIDE + 4);
        assert_eq!(passes, passes[..4].repeat(STRIDE + 1), "{text}");
        Ok((0..4).filter(|&feature| passes[feature]).collect())
    }

    fn check(cases: &[(&str, &[usize])]) {
        for &(text, expected) in cases {
            assert_eq!(
                passing(&text.replace("WIDE", &WIDE.to_string())).unwrap(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn strings_compare_by_code_point() {
        check(&[
            ("name == 'Oslo'", &[0]),
            ("name == ''", &[2]),
            ("name > 'Z'", &[1]),
            ("'Osl' < NAME and name <= 'Oslo'", &[0]),
            ("name >= `other name`", &[0, 1]),
        ]);
    }

    #[test]
    fn integers_keep_all_64_bits() {
        check(&[
            ("k == WIDE", &[0]),
            ("k > WIDE", &[1]),
            ("abs(-k) == WIDE + 1", &[1]),
            ("k % 2 == 1", &[0]),
            ("k & 1 == 1", &[0]),
            ("k - WIDE == 1", &[1]),
            ("k == -9223372036854775808", &[2]),
            ("k + k < k", &[2]),
            ("where(port, k, 0) == WIDE", &[0]),
            ("where(x > 1, k, 0) == WIDE", &[]),
            ("where(name == 'Oslo', 0, where(k > WIDE, k, 1)) - 1 == WIDE", &[1]),
            ("k in (5, WIDE + 1)", &[1]),
            ("minimum(k, WIDE) != maximum(k, WIDE)", &[1, 2, 3]),
        ]);
    }

    #[test]
    fn integer_operations_agree_with_real_ones() {
        let operations =
            ["n % 4", "n % -4", "3 % n", "~n", "n | 8", "n ^ 1", "n & 5", "n - 1", "abs(n)"];
        let extremes = ["minimum(n, 1)", "minimum(1, n)", "maximum(n, 1)", "maximum(1, n)"];
        for operation in operations.into_iter().chain(extremes) {
            for value in -9..=15 {
                let [integer, real] =
                    ["", ".0"].map(|end| format!("({operation}) == {value}{end}"));
                assert_eq!(passing(&integer).unwrap(), passing(&real).unwrap(), "{integer}");
            }
        }
    }

    #[test]
    fn a_null_passes_only_inequality_and_isnull() {
        check(&[
            ("name != 'Oslo'", &[1, 2, 3]),
            ("k != WIDE", &[1, 2, 3]),
            ("n != 7 and x != 1000", &[2, 3]),
            ("n <= 7 or x <= 0 or name <= 'Oslo' or k <= WIDE", &[0, 1, 2]),
            ("isnull(name) & isnull(n) & isnull(x) & isnull(port)", &[3]),
            ("~port", &[1]),
            ("not port", &[1, 3]),
        ]);
    }

    #[test]
    fn in_tests_membership_of_a_list() {
        check(&[
            ("name in ('Oslo', '')", &[0, 2]),
            ("name NOT IN ['Oslo',]", &[1, 2, 3]),
            ("n + 7 in (0, 7) and x < 0 or x in (0.5)", &[0, 2]),
            ("not n in (-7, 7)", &[2, 3]),
        ]);
        let codes: Vec<_> = (0..500).map(|code| format!("'{code:05}'")).collect();
        assert_eq!(passing(&format!("name in ({},'Oslo')", codes.join(","))).unwrap(), [0]);
    }

    #[test]
    fn types_mix_in_one_condition() {
        check(&[
            ("floor(log10(x)) == 3", &[1]),
            ("n / 2 == 3.5", &[0]),
            ("where(name == 'Oslo', n, x) > 6", &[0, 1]),
            ("(k > WIDE) + (name == 'Århus') + port == 2", &[1]),
        ]);
    }

    #[test]
    fn long_chains_are_evaluated_and_other_excesses_refused() {
        assert_eq!(passing(&format!("n{} == 2007", "+1".repeat(2000))).unwrap(), [0]);
        for (text, message) in [
            (format!("{}n > 0", "-".repeat(2000)), "nested"),
            (format!("{}1 > 0", "exp(x)+".repeat(200)), "too complex"),
            (format!("name == '{}'", "a".repeat(5000)), "characters"),
            ("name > 1".into(), "compared with text"),
            ("abs(name) > 1".into(), "compared with text"),
            ("n + 1".into(), "one comparison"),
            ("n in ()".into(), "empty"),
            ("n in (1 2)".into(), "expected \",\""),
            ("n in (1) == 1".into(), "chained"),
            ("name in (1)".into(), "compared with text"),
            (format!("{}n{}", "(".repeat(20), " in (0, 1, 2))".repeat(20)), "too complex"),
            ("1 > 0".into(), "no field"),
        ] {
            assert!(passing(&text).unwrap_err().0.contains(message), "{message}");
        }
    }
}
