//! The viewer's own files, embedded from server/viewer/src.

macro_rules! embedded {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../viewer/src/", $name)))),*]
    };
}

/// The page's template, with `{name}` placeholders.
pub(super) const PAGE: &str = include_str!("../../../viewer/src/index.html");

pub(super) const FILES: &[(&str, &str)] = embedded![
    "about.js",
    "address-bar.js",
    "addresses.js",
    "api.js",
    "base.css",
    "catalog.js",
    "colours.js",
    "controls.css",
    "cube-style.js",
    "dialogs.js",
    "dom.js",
    "form.js",
    "icon.svg",
    "inspector.js",
    "layers.js",
    "layout.css",
    "legend.js",
    "library.js",
    "main.js",
    "map.css",
    "map.js",
    "overlay.js",
    "panels.css",
    "params.js",
    "raster-style.js",
    "readout.js",
    "saving.js",
    "sheets.js",
    "stack.js",
    "state.js",
    "stretch.js",
    "thumbnails.js",
    "tiles.js",
    "token.js",
    "upload.js",
    "vector-style.js",
    "widgets.js",
    "zip.js",
];
