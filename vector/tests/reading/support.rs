use std::fs;

use serde_json::Value as Json;
use tilery_geo::Crs;
use tilery_vector::{ReadOptions, Table, VectorError, write_geojson};

pub(crate) fn read_with(
    bytes: impl AsRef<[u8]>,
    options: &ReadOptions,
) -> Result<Table, VectorError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Table::read(file.path(), options)
}

pub(crate) fn in_crs(crs: &str) -> ReadOptions {
    ReadOptions { crs: Some(Crs::parse(crs).unwrap()), ..Default::default() }
}

pub(crate) fn of_table(table: &str) -> ReadOptions {
    ReadOptions { table: Some(table.into()), ..Default::default() }
}

#[track_caller]
pub(crate) fn read(bytes: impl AsRef<[u8]>) -> Table {
    read_with(bytes, &ReadOptions::default()).unwrap()
}

#[track_caller]
pub(crate) fn assert_refused(bytes: impl AsRef<[u8]>, cause: &str) {
    let error = read_with(bytes, &ReadOptions::default()).unwrap_err();
    let is_named = matches!(
        error,
        VectorError::Invalid(_) | VectorError::NoFeatures(_) | VectorError::TooLarge(_)
    ) && error.to_string().contains(cause);
    assert!(is_named, "{error:?} lacks {cause:?}");
}

#[track_caller]
pub(crate) fn assert_asks_for_crs(bytes: impl AsRef<[u8]>) {
    let error = read_with(bytes, &ReadOptions::default()).unwrap_err();
    assert!(matches!(&error, VectorError::MissingCrs(how) if how.contains("?crs=")), "{error:?}");
}

#[track_caller]
pub(crate) fn assert_noted(table: &Table, note: &str) {
    assert!(table.notes.iter().any(|text| text.contains(note)), "{:?} lacks {note:?}", table.notes);
}

#[track_caller]
pub(crate) fn assert_same(actual: &Table, expected: &Table) {
    let contents = |table: &Table| {
        let types =
            table.fields.iter().map(|field| (field.name.clone(), field.field_type().name()));
        (as_geojson(table), types.collect::<Vec<_>>())
    };
    assert_eq!(contents(actual), contents(expected));
}

/// A field's values as an array.
#[track_caller]
pub(crate) fn values(table: &Table, name: &str) -> Json {
    let field = table.fields.iter().find(|field| field.name == name).unwrap();
    (0..table.shapes.len()).map(|row| serde_json::to_value(field.value(row)).unwrap()).collect()
}

pub(crate) fn as_geojson(table: &Table) -> String {
    let mut bytes = Vec::new();
    write_geojson(&mut bytes, &table.shapes, &table.fields[..].into(), 0..table.shapes.len())
        .unwrap();
    String::from_utf8(bytes).unwrap()
}
