//! Describes in OpenAPI the routes that `/stac`, `/mosaicjson` and `/zarr` share with `/cog`.

use serde_json::{Map, Value, json};
use utoipa::IntoParams;

use super::parameters::{AssetAsBand, Assets, Group, PixelSelection, Variable};

/// The starts of the shared paths, after the family's name. `/zarr` has all, `/stac` all but the last, and
/// `/mosaicjson` three.
const SHARED: [&str; 9] = [
    "/tiles/",
    "/{tileMatrixSetId}/",
    "/WMTSCapabilities.xml",
    "/point/",
    "/statistics",
    "/preview",
    "/bbox/",
    "/feature",
    "/info",
];

/// Adds a copy of each shared path for each family, with the family's own parameters.
pub(in crate::routes) fn add_shared_paths(paths: &mut Map<String, Value>) {
    let assets = [Assets::into_params(|| None), AssetAsBand::into_params(|| None)].concat();
    let families = [
        ("stac", &SHARED[..8], json!(assets)),
        (
            "zarr",
            &SHARED[..],
            json!([Variable::into_params(|| None), Group::into_params(|| None)].concat()),
        ),
        ("mosaicjson", &SHARED[..3], json!(PixelSelection::into_params(|| None))),
    ];
    let of_file: Vec<_> = paths
        .iter()
        .filter_map(|(path, item)| Some((path.strip_prefix("/cog")?.to_owned(), item.clone())))
        .collect();
    for (family, starts, own) in families {
        for (path, item) in
            of_file.iter().filter(|(path, _)| starts.iter().any(|start| path.starts_with(start)))
        {
            let mut item = item.clone();
            for operation in item.as_object_mut().into_iter().flat_map(Map::values_mut) {
                let id = operation["operationId"].as_str().unwrap_or_default();
                operation["operationId"] = id.replacen("cog", family, 1).into();
                if let Some(parameters) = operation["parameters"].as_array_mut() {
                    parameters.retain(|parameter| family != "stac" || parameter["name"] != "bidx");
                    parameters.extend(own.as_array().into_iter().flatten().cloned());
                }
                if family == "mosaicjson" && path.starts_with(SHARED[0]) {
                    operation["responses"]["204"] =
                        json!({"description": "No file reaches the tile"});
                }
            }
            paths.insert(format!("/{family}{path}"), item);
        }
    }
}
