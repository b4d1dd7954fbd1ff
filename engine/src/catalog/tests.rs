//! The catalog's rules, on a real store in a temporary folder.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;
use tilery_config::Settings;

use super::Catalog;
use super::writes::Change;
use crate::Error;
use crate::layer::parse_record;
use crate::params::Parameters;
use crate::source::LayerOptions;
use crate::store::IfExists;

struct Fixture {
    catalog: Catalog,
    folder: TempDir,
}

impl Fixture {
    /// A catalog with the polygon layers `a` and `b`.
    fn new() -> Self {
        let fixture = Self::open(TempDir::new().unwrap());
        fixture.put("a", &square(0.0)).unwrap();
        fixture.put("b", &square(0.5)).unwrap();
        fixture
    }

    fn open(folder: TempDir) -> Self {
        let settings = Settings { data_dir: folder.path().into(), ..Settings::default() };
        Self { catalog: Catalog::open(&settings).unwrap(), folder }
    }

    /// Closes the catalog, lets `meanwhile` change its folder, and opens it again.
    fn restart(self, meanwhile: impl FnOnce(&dyn Fn(&str) -> PathBuf)) -> Self {
        let Self { catalog, folder } = self;
        drop(catalog);
        meanwhile(&|name| folder.path().join(name));
        Self::open(folder)
    }

    fn put_with(
        &self,
        id: &str,
        body: &Value,
        options: LayerOptions,
        if_exists: IfExists,
    ) -> Result<Change, Error> {
        let mut upload = self.catalog.begin_upload(id, 0, if_exists)?;
        upload.write(&[body.to_string()])?;
        self.catalog.put(id, upload, options, (if_exists, &super::Scope::everything()), |_| Ok(()))
    }

    fn put(&self, id: &str, body: &Value) -> Result<Change, Error> {
        self.put_with(id, body, LayerOptions::default(), IfExists::Replace)
    }

    fn record(&self, id: &str) -> Value {
        let json = fs::read(self.folder.path().join(format!("layers/{id}.json")));
        serde_json::from_slice(&json.unwrap()).unwrap()
    }

    fn upload_of(&self, id: &str) -> String {
        self.record(id)["file"].as_str().unwrap().into()
    }

    fn has(&self, folder: &str, file: &str) -> bool {
        self.folder.path().join(folder).join(file).exists()
    }

    fn fingerprint(&self, id: &str) -> blake3::Hash {
        self.catalog.get(id).unwrap().source.fingerprint()
    }
}

fn square(west: f64) -> Value {
    let ring = [[west, 0.0], [west + 1.0, 0.0], [west + 1.0, 1.0], [west, 1.0], [west, 0.0]];
    json!({"type": "Polygon", "coordinates": [ring]})
}

fn stack(layers: &[&str]) -> Value {
    json!({"type": "Stack", "layers": layers})
}

fn overlay(left: &str, right: &str) -> Value {
    json!({"type": "Overlay", "op": "intersection", "left": left, "right": right})
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Error>, cause: &str) {
    let message = result.err().expect("a refusal").to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn members_must_exist_and_have_a_lower_rank() {
    let store = Fixture::new();
    store.put("both", &overlay("a", "b")).unwrap();
    store.put("map", &stack(&["a", "both"])).unwrap();

    assert_refused(store.put("new", &stack(&["map"])), "list the members of that stack");
    assert_refused(store.put("new", &overlay("a", "both")), "list the members of that overlay");
    assert_refused(store.put("new", &stack(&["new"])), "it is the stack itself");
    assert_refused(store.put("new", &stack(&["nothing"])), "there is no such layer");
    assert!(matches!(store.catalog.get("new"), Err(Error::NotFound(_))));
}

#[test]
fn a_member_cannot_be_replaced_by_what_would_break_its_dependents() {
    let store = Fixture::new();
    store.put("map", &stack(&["a"])).unwrap();
    let before = (store.record("a"), store.fingerprint("map"));

    assert!(matches!(store.put("a", &stack(&["b"])), Err(Error::Conflict(_))));
    assert_eq!((store.record("a"), store.fingerprint("map")), before);
}

#[test]
fn a_cycle_in_the_records_breaks_only_its_own_layers() {
    let store = Fixture::new().restart(|path| {
        for (id, member) in [("x", "y"), ("y", "x")] {
            let record = json!({"type": "Stack", "layers": [{"id": member}]});
            fs::write(path(&format!("layers/{id}.json")), record.to_string()).unwrap();
        }
    });
    assert_refused(store.catalog.get("x"), "it is itself made of layers");
    assert!(store.catalog.ids_to_refresh("x").is_empty());

    store.put("y", &square(2.0)).unwrap();
    assert_eq!(store.catalog.get("x").unwrap().source.members()[0].id(), "y");
}

#[test]
fn a_member_can_be_deleted_only_after_its_dependents() {
    let store = Fixture::new();
    store.put("map", &stack(&["a"])).unwrap();
    let upload = store.upload_of("a");

    assert_refused(store.catalog.delete("a"), "\"a\" is part of the stack \"map\"");
    store.catalog.delete("map").unwrap();
    assert!(store.has("sources", &upload));
    store.catalog.delete("a").unwrap();
    assert!(!store.has("sources", &upload) && !store.has("layers", "a.json"));
    assert!(matches!(store.catalog.delete("a"), Err(Error::NotFound(_))));
}

#[test]
fn replacing_a_member_rebuilds_its_dependents_and_no_others() {
    let store = Fixture::new();
    store.put("both", &overlay("a", "b")).unwrap();
    store.put("map", &stack(&["both"])).unwrap();
    store.put("other", &stack(&["b"])).unwrap();
    let (before, other) = (store.fingerprint("map"), store.catalog.get("other").unwrap());

    assert!(!store.put("a", &square(0.25)).unwrap().created);
    assert_ne!(store.fingerprint("map"), before);
    assert!(std::sync::Arc::ptr_eq(&store.catalog.get("other").unwrap(), &other));

    store.put("a", &square(0.0)).unwrap();
    assert_eq!(store.fingerprint("map"), before);
}

#[test]
fn if_none_match_refuses_to_replace_a_layer_or_a_style() {
    let store = Fixture::new();
    let create = |id| store.put_with(id, &square(3.0), LayerOptions::default(), IfExists::Refuse);
    assert!(matches!(create("a"), Err(Error::Exists(_))));
    assert!(create("c").unwrap().created);

    let style = || Parameters::from_json(br#"{"opacity": 0.5}"#).unwrap();
    store.catalog.set_style("a", style(), IfExists::Refuse).unwrap();
    assert_refused(store.catalog.set_style("a", style(), IfExists::Refuse), "a saved style for");
}

#[test]
fn if_none_match_loses_to_a_write_that_finishes_during_its_upload() {
    let store = Fixture::new();
    let mut upload = store.catalog.begin_upload("c", 0, IfExists::Refuse).unwrap();
    upload.write(&[square(3.0).to_string()]).unwrap();
    let file = upload.permanent_name();
    store.put("c", &square(0.0)).unwrap();

    let late = store.catalog.put(
        "c",
        upload,
        LayerOptions::default(),
        (IfExists::Refuse, &super::Scope::everything()),
        |_| Ok(()),
    );
    assert!(matches!(late, Err(Error::Exists(_))));
    assert_eq!(store.fingerprint("c"), store.fingerprint("a"));
    assert!(!store.has("sources", &file));
}

#[test]
fn malformed_definitions_are_refused_with_their_cause() {
    let store = Fixture::new();
    for (definition, cause) in [
        (json!({"type": "Pile"}), "its type is \"Pile\""),
        (json!({"type": "Source"}), "a Source has a url and no layers"),
        (json!({"type": "Stack", "layers": ["a"], "colour": 1}), "unknown field \"colour\""),
        (json!({"type": "Overlay", "left": "a"}), "an Overlay has op, left and right"),
        (json!({"type": "Mosaic", "layers": ["a"]}), "cannot be in the mosaic"),
    ] {
        assert_refused(store.put("new", &definition), cause);
    }
    let url = store.folder.path().join("store.json");
    let outside_allow = store.put("new", &json!({"type": "Source", "url": url}));
    assert!(matches!(outside_allow, Err(Error::NotAllowed(_))));
    assert!(!store.has("layers", "new.json"));
}

#[test]
fn a_requests_options_override_its_definitions() {
    let store = Fixture::new();
    let definition =
        json!({"type": "Stack", "layers": ["a"], "title": "Body", "attribution": "Kept"});
    let options = LayerOptions { title: Some("Query".into()), ..LayerOptions::default() };
    store.put_with("map", &definition, options, IfExists::Replace).unwrap();

    let options = &store.restart(|_| {}).catalog.get("map").unwrap().options;
    assert_eq!(
        (options.title.as_deref(), options.attribution.as_deref()),
        (Some("Query"), Some("Kept"))
    );
}

#[test]
fn records_keep_their_stored_form() {
    for record in [
        json!({"type": "Upload", "file": "0123-abc", "blake3": "0123", "crs": "EPSG:4326"}),
        json!({"type": "Source", "url": "/data/a.gpkg", "table": "roads", "encoding": "latin1"}),
        json!({"type": "Mosaic", "layers": ["a", "b"], "title": "Both"}),
        json!({"type": "Mosaic", "url": "s3://bucket/scenes/"}),
        json!({"type": "Stack", "layers": [{"id": "a", "style": {"opacity": 0.5}}]}),
        json!({"type": "Overlay", "op": "union", "left": "a", "right": "b", "settings": {"buffer": 5}}),
    ] {
        assert_eq!(json!(parse_record(record.to_string().as_bytes()).unwrap()), record);
    }
}

#[test]
fn a_record_names_its_content_and_the_upload_that_it_replaced() {
    let store = Fixture::new();
    let old = store.upload_of("a");
    store.put("a", &square(2.0)).unwrap();

    let (file, hash) = (store.upload_of("a"), blake3::hash(square(2.0).to_string().as_bytes()));
    let record =
        json!({"type": "Upload", "file": file, "blake3": hash.to_string(), "replaces": old});
    assert_eq!(store.record("a"), record);
    assert!(store.has("sources", &file) && !store.has("sources", &old));
}

#[test]
fn an_upload_without_a_record_is_set_aside_until_its_record_returns() {
    let store = Fixture::new();
    let (file, record) = (store.upload_of("a"), store.record("a"));

    let store = store.restart(|path| fs::remove_file(path("layers/a.json")).unwrap());
    assert!(store.has("set-aside", &file) && !store.has("sources", &file));

    let store = store.restart(|path| fs::write(path("layers/a.json"), record.to_string()).unwrap());
    assert!(store.has("sources", &file) && store.catalog.get("a").is_ok());
}

#[test]
fn an_upload_with_a_tombstone_is_deleted_unless_a_record_refers_to_it() {
    let store = Fixture::new();
    let (a, b) = (store.upload_of("a"), store.upload_of("b"));
    let store = store.restart(|path| {
        fs::remove_file(path("layers/a.json")).unwrap();
        fs::write(path(&format!("disposable/{a}@a")), "").unwrap();
        fs::write(path(&format!("disposable/{b}@b")), "").unwrap();
    });
    assert!(!store.has("sources", &a) && !store.has("set-aside", &a));
    assert!(store.has("sources", &b) && !store.has("disposable", &format!("{b}@b")));
}

#[test]
fn a_damaged_record_keeps_its_id_and_every_orphan() {
    let store = Fixture::new();
    let file = store.upload_of("a");
    let store = store.restart(|path| fs::write(path("layers/a.json"), "{").unwrap());

    assert_refused(store.catalog.get("a"), "its stored record is damaged");
    assert!(store.has("sources", &file));
    assert!(!store.put("a", &square(0.0)).unwrap().created);
}

#[test]
fn a_replaced_upload_survives_only_if_its_replacement_is_lost() {
    for is_replacement_lost in [false, true] {
        let store = Fixture::new();
        let old = store.upload_of("a");
        store.put("a", &square(2.0)).unwrap();
        let new = store.upload_of("a");
        let store = store.restart(|path| {
            fs::write(path(&format!("sources/{old}")), square(0.0).to_string()).unwrap();
            if is_replacement_lost {
                fs::remove_file(path(&format!("sources/{new}"))).unwrap();
            }
        });
        assert!(!store.has("sources", &old));
        assert_eq!(store.has("set-aside", &old), is_replacement_lost);
    }
}
