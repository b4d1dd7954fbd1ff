//! Simple conditions on fields, by which a source can avoid reading features that a filter rejects.

/// A comparison operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is an operator's name")]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    /// The comparison that means the same once its operands are swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }
}

/// What a field is compared with.
#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    /// An integer, which an integer field is compared with exactly.
    Integer(i64),
    /// A finite number, which a field is compared with as an `f64`. Booleans are 0 and 1.
    Real(f64),
    /// A string, which is compared by code point.
    Text(String),
}

/// A test of one field's value.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    /// Whether the value is null.
    IsNull,
    /// A comparison, which is false for a null. It is never [`Comparison::NotEqual`].
    Compare(Comparison, Constant),
}

/// A condition in which only tests are negated, so that leaving one out can only admit more features.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// Every one of these holds. With none, that is true.
    All(Vec<Self>),
    /// At least one of these holds.
    Any(Vec<Self>),
    /// A test of a field has a result.
    Field {
        /// The field's index in the schema.
        index: usize,
        /// The test.
        test: Test,
        /// The result that meets the condition.
        result: bool,
    },
}

impl Condition {
    /// The condition that every feature meets.
    pub const ALWAYS: Self = Self::All(Vec::new());

    /// The condition that both hold. A chain of these stays flat.
    pub fn and(self, other: Self) -> Self {
        let parts =
            |condition| if let Self::All(parts) = condition { parts } else { vec![condition] };
        let mut all = parts(self);
        all.extend(parts(other));
        if all.len() == 1 { all.remove(0) } else { Self::All(all) }
    }

    /// The condition that either holds. A chain of these stays flat.
    pub fn or(self, other: Self) -> Self {
        if self == Self::ALWAYS || other == Self::ALWAYS {
            return Self::ALWAYS;
        }
        let parts =
            |condition| if let Self::Any(parts) = condition { parts } else { vec![condition] };
        let mut any = parts(self);
        any.extend(parts(other));
        if any.len() == 1 { any.remove(0) } else { Self::Any(any) }
    }
}
