//! Statements, with their parameters kept apart from their text.

use tokio_postgres::types::{ToSql, Type};

pub(crate) type Parameter = (Box<dyn ToSql + Send + Sync>, Type);

/// A name as an SQL identifier.
pub(crate) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The parameters of a statement that is being written. Each method returns the placeholder.
#[derive(Default)]
pub(crate) struct Parameters(Vec<Parameter>);

pub(crate) struct Statement {
    pub(crate) text: String,
    pub(crate) parameters: Vec<Parameter>,
}

impl Parameters {
    fn push(&mut self, value: impl ToSql + Send + Sync + 'static, sql_type: Type) -> String {
        self.0.push((Box::new(value), sql_type));
        format!("${}", self.0.len())
    }

    pub(crate) fn integer(&mut self, value: i64) -> String {
        self.push(value, Type::INT8)
    }

    pub(crate) fn real(&mut self, value: f64) -> String {
        self.push(value, Type::FLOAT8)
    }

    pub(crate) fn text(&mut self, value: &str) -> String {
        self.push(value.to_owned(), Type::TEXT)
    }

    pub(crate) fn finish(self, text: impl Into<String>) -> Statement {
        Statement { text: text.into(), parameters: self.0 }
    }
}
