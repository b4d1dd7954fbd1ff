//! Finds the part of a filter that only compares fields with constants.

use tilery_vector::{Comparison, Condition, Constant, FieldType, Test};

use super::builder::Builder;
use super::operators::Operation;
use super::tree::Node;

/// What is known of a subtree.
enum Term {
    Field(usize),
    Constant(Constant),
    /// A boolean that is never null: the conditions that are necessary for false and for true.
    Boolean([Condition; 2]),
    Unknown,
}

const UNKNOWN: [Condition; 2] = [Condition::ALWAYS, Condition::ALWAYS];

/// A condition that holds wherever a boolean tree is true.
pub(super) fn necessary_condition(tree: &[Node]) -> Condition {
    let mut stack = Vec::new();
    for node in tree {
        let term = match node {
            Node::Real(real) => real_term(Some(*real)),
            Node::Integer(integer) => integer_term(Some((*integer).into())),
            Node::String(text) => Term::Constant(Constant::Text(text.clone())),
            Node::Input(field) => Term::Field(*field),
            Node::Call(operation, types) => {
                call(*operation, types, stack.split_off(stack.len() - types.len()))
            }
        };
        stack.push(term);
    }
    let [_, when_true] = stack.pop().map_or(UNKNOWN, outcomes);
    when_true
}

fn real_term(real: Option<f64>) -> Term {
    real.filter(|real| real.is_finite())
        .map_or(Term::Unknown, |real| Term::Constant(Constant::Real(real)))
}

fn integer_term(integer: Option<i128>) -> Term {
    let integer = integer.and_then(|integer| integer.try_into().ok());
    integer.map_or(Term::Unknown, |integer| Term::Constant(Constant::Integer(integer)))
}

fn tested(index: usize, test: &Test) -> [Condition; 2] {
    [false, true].map(|result| Condition::Field { index, test: test.clone(), result })
}

/// The conditions that are necessary for a boolean not to be true, and to be true.
fn outcomes(term: Term) -> [Condition; 2] {
    match term {
        Term::Field(index) => tested(index, &Test::Compare(Comparison::Equal, Constant::Real(1.0))),
        Term::Constant(Constant::Real(0.0)) => [Condition::ALWAYS, Condition::Any(Vec::new())],
        Term::Boolean(outcomes) => outcomes,
        _ => UNKNOWN,
    }
}

/// An operation's result for constants.
fn folded(operation: Operation, operands: &[f64]) -> Option<f64> {
    let builder = Builder::default();
    let operands: Vec<_> = operands.iter().map(|&operand| builder.constant(operand)).collect();
    operation.emit(&operands).as_constant()
}

fn call(operation: Operation, types: &[FieldType], mut operands: Vec<Term>) -> Term {
    let are_booleans = types.iter().all(|&operand| operand == FieldType::Boolean);
    match (operation, &operands[..]) {
        (Operation::IsNull, &[Term::Field(index)]) => Term::Boolean(tested(index, &Test::IsNull)),
        (Operation::Compare(comparison), [Term::Field(index), Term::Constant(constant)]) => {
            compared(*index, comparison, constant)
        }
        (Operation::Compare(comparison), [Term::Constant(constant), Term::Field(index)]) => {
            compared(*index, comparison.mirrored(), constant)
        }
        (Operation::Integer(_, exact), &[Term::Constant(Constant::Integer(integer))]) => {
            integer_term(exact(Some(integer.into()), None))
        }
        (Operation::Integer(..), &[Term::Constant(Constant::Real(real))]) => {
            real_term(folded(operation, &[real]))
        }
        // The operators are told apart by their truth tables. `~` leaves a null as it is.
        (Operation::Logic(_), [operand]) if are_booleans => {
            let is_two_valued = matches!(operand, Term::Boolean(_));
            if is_two_valued || folded(operation, &[f64::NAN]) == Some(1.0) {
                let [when_false, when_true] = outcomes(operands.remove(0));
                Term::Boolean([when_true, when_false])
            } else {
                Term::Unknown
            }
        }
        (Operation::Logic(_) | Operation::Bitwise(..), [_, _]) if are_booleans => {
            let [right, left] = [1, 0].map(|index| outcomes(operands.remove(index)));
            let ([left_false, left_true], [right_false, right_true]) = (left, right);
            match [[0.0, 1.0], [1.0, 1.0]].map(|inputs| folded(operation, &inputs)) {
                [Some(0.0), Some(1.0)] => {
                    Term::Boolean([left_false.or(right_false), left_true.and(right_true)])
                }
                [Some(1.0), Some(1.0)] => {
                    Term::Boolean([left_false.and(right_false), left_true.or(right_true)])
                }
                _ => Term::Unknown,
            }
        }
        _ => Term::Unknown,
    }
}

fn compared(index: usize, comparison: Comparison, constant: &Constant) -> Term {
    let is_negated = comparison == Comparison::NotEqual;
    let comparison = if is_negated { Comparison::Equal } else { comparison };
    let [when_false, when_true] = tested(index, &Test::Compare(comparison, constant.clone()));
    Term::Boolean(if is_negated { [when_true, when_false] } else { [when_false, when_true] })
}
