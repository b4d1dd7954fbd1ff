//! Writes the cells of a CSV file so that a spreadsheet takes text as text.

use std::fmt::Write;

use tilery_vector::Value;

pub(super) fn push_cell(csv: &mut String, cell: Value<'_>) {
    csv.push(',');
    push_value(csv, cell);
}

pub(super) fn push_value(csv: &mut String, value: Value<'_>) {
    match value {
        Value::Null => Ok(()),
        // In some locales, spreadsheets split cells at semicolons.
        Value::Text(text)
            if text.contains([',', ';', '\t', '"', '\r', '\n']) || is_formula(text) =>
        {
            let guard = if is_formula(text) { "'" } else { "" };
            write!(csv, "\"{guard}{}\"", text.replace('"', "\"\""))
        }
        Value::Text(text) => write!(csv, "{text}"),
        other => write!(csv, "{}", serde_json::json!(other)),
    }
    .ok();
}

/// Whether a spreadsheet would run a cell as a formula. A leading apostrophe prevents that.
fn is_formula(text: &str) -> bool {
    text.trim_start().starts_with(['=', '+', '-', '@']) && !text.parse().is_ok_and(f64::is_finite)
}
