//! The engine's modules import in one direction.

use std::fs;
use std::path::Path;

/// The top-level modules. Each may import only from those before it.
const ORDER: &[&str] = &[
    "error",
    "cache_key",
    "metrics",
    "threads",
    "period",
    "params",
    "band_statistics",
    "source",
    "schedule",
    "features",
    "style",
    "tile",
    "analysis",
    "metadata",
    "layer",
    "store",
    "demo",
    "catalog",
    "engine",
    "export",
];

/// The text of a source file, or of all those in a folder. Tests may use the whole engine, so they
/// are left out.
fn sources(path: &Path) -> String {
    match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| sources(&entry.path())).collect(),
        Err(_) if path.ends_with("tests.rs") => String::new(),
        Err(_) => fs::read_to_string(path).expect("a source file"),
    }
}

#[test]
fn modules_import_only_from_those_before_them() {
    let rank = |name: &str| ORDER.iter().position(|module| *module == name);
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for path in folder.read_dir().expect("the source folder").flatten().map(|entry| entry.path()) {
        let name = path.file_stem().and_then(|stem| stem.to_str()).expect("a module's name");
        if matches!(name, "lib" | "test_rasters") {
            continue;
        }
        assert!(rank(name).is_some(), "{name} has no place in the order");
        for import in sources(&path).split("crate::").skip(1) {
            let module =
                import.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next();
            let is_lower = |module: &str| rank(module).is_some() && rank(module) <= rank(name);
            assert!(
                module.is_some_and(|module| module == "Error" || is_lower(module)),
                "{name} imports crate::{module:?}"
            );
        }
    }
}
