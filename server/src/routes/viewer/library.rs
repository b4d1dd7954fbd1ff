//! The viewer's map library, which browsers take from a CDN unless the server has a copy.

use std::path::{Path, PathBuf};

use actix_web::web::Bytes;
use base64::Engine as _;
use sha2::{Digest, Sha384};

/// The library's CDN URL, and on a second line its integrity hash.
const PINNED: &str = include_str!("../../../viewer/library.txt");
/// Paths tried within a folder: the bare file, the npm package, or a folder that holds the package.
const CANDIDATES: [&str; 5] =
    ["ol.js", "dist/ol.js", "ol/dist/ol.js", "package/dist/ol.js", "node_modules/ol/dist/ol.js"];
/// Where the wheel installs the library, relative to the binary's folder.
const INSTALLED: &str = "../share/tilery/viewer";

pub(super) fn public_address() -> &'static str {
    PINNED.lines().next().unwrap_or_default()
}

pub(super) fn integrity() -> &'static str {
    PINNED.lines().nth(1).unwrap_or_default()
}

/// The copy in the chosen folder, or else one that was installed with the binary.
pub(super) fn local_copy(chosen: Option<&Path>) -> Result<Option<Bytes>, String> {
    if let Some(folder) = chosen {
        return read(folder).map(Some).map_err(|cause| format!("viewer_library: {cause}"));
    }
    // The installed copy is optional, so a fault in it does not stop the server.
    Ok(installed_folder().and_then(|folder| {
        read(&folder).inspect_err(|cause| tracing::warn!("the viewer uses the CDN: {cause}")).ok()
    }))
}

fn installed_folder() -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.parent()?.join(INSTALLED)).filter(|folder| folder.is_dir())
}

fn read(folder: &Path) -> Result<Bytes, String> {
    let remedy = format!("scripts/viewer-library fetches it, or copy {}", public_address());
    let path = (CANDIDATES.iter().map(|name| folder.join(name)).find(|path| path.is_file()))
        .ok_or_else(|| format!("{} has no ol.js or dist/ol.js; {remedy}", folder.display()))?;
    let bytes =
        std::fs::read(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let hash = base64::engine::general_purpose::STANDARD.encode(Sha384::digest(&bytes));
    if integrity() != format!("sha384-{hash}") {
        return Err(format!("{} is not the pinned OpenLayers; {remedy}", path.display()));
    }
    Ok(bytes.into())
}
