//! The trees that band maths and filters are parsed into, and their translation into programs.

use tilery_vector::FieldType;

use super::builder::{Builder, Value};
use super::operators::Operation;

/// A node of an expression tree.
///
/// A tree is a list of nodes in postfix order, so no walk over it recurses, however long a chain
/// such as `a or b or c` is.
#[derive(Clone, Debug)]
pub(super) enum Node {
    /// A real or a boolean constant.
    Real(f64),
    /// An integer constant. A sign is an operator.
    Integer(u64),
    /// A string constant.
    String(String),
    /// A band or a field, counted from 0.
    Input(usize),
    /// An operation on the subtrees before it, whose types are listed.
    Call(Operation, Vec<FieldType>),
}

/// Appends trees to a program, and returns the value of each. `input` loads a band or a field.
pub(super) fn emit<'a>(
    nodes: &[Node],
    builder: &'a Builder,
    input: impl Fn(usize) -> Value<'a>,
) -> Vec<Value<'a>> {
    let mut stack = Vec::new();
    for node in nodes {
        let value = match node {
            Node::Real(real) => builder.constant(*real),
            Node::Integer(integer) => builder.constant(*integer as f64),
            // A program only ever asks whether a string is null.
            Node::String(_) => builder.constant(0.0),
            Node::Input(index) => input(*index),
            Node::Call(operation, types) => {
                operation.emit(&stack.split_off(stack.len() - types.len()))
            }
        };
        stack.push(value);
    }
    stack
}
