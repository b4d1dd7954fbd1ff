//! Writes the overlay of two vector layers to a file.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use tilery_config::{Limits, Settings};
use tilery_vector::Shapes;

use super::atomic_file::AtomicFile;
use crate::Error;
use crate::analysis::{FeatureFormat, Selection};
use crate::catalog::open_single;
use crate::layer::{Layer, Overlay, Services};
use crate::params::{Parameters, Query, StyleUse};
use crate::source::LayerOptions;

/// What to overlay, and where to put the result.
#[derive(Debug)]
pub struct OverlayRequest<'a> {
    /// The operation's name.
    pub operation: &'a str,
    /// The left and right inputs: each a file or a stored layer's id, with its options.
    pub sides: [(&'a Path, LayerOptions); 2],
    /// The file to write, whose extension gives its format.
    pub out: &'a Path,
    /// The overlay's parameters, and `filter`.
    pub query: Query<'a>,
}

/// Writes the file. Returns how many features were written, and how many of each side were repaired.
pub async fn overlay_to_file(
    settings: &Settings,
    request: OverlayRequest<'_>,
) -> Result<(usize, [usize; 2]), Error> {
    let format = match request.out.extension().map(std::ffi::OsStr::to_ascii_lowercase) {
        Some(extension) if extension == "fgb" => FeatureFormat::FlatGeobuf,
        Some(extension) if extension == "geojson" || extension == "json" => FeatureFormat::GeoJson,
        _ => return Err(Error::parameter("out", "it must end in .fgb or .geojson")),
    };
    let parameters = Parameters::from_strict_query(request.query, StyleUse::Features)?;
    let open = |(path, options): (&Path, _), name: &str| {
        open_single(settings, path, &options).map_err(|error| {
            let flags = ["crs", "table", "encoding"].into_iter();
            let in_flags = |text: String, option| {
                text.replace(&format!("?{option}="), &format!("--{name}-{option} "))
            };
            Error::Unusable(format!(
                "{}: {}",
                tilery_config::without_secrets(&path.to_string_lossy()),
                flags.fold(error.to_string(), in_flags)
            ))
        })
    };
    let [left, right] = request.sides;
    let (left, right) = rayon::join(|| open(left, "left"), || open(right, "right"));
    let (left, right) = (left?, right?);
    let _loaded = left.vectors("the overlay command")?;
    let file = AtomicFile::new(request.out, &[&left, &right])?;
    let name = request.out.file_stem().unwrap_or_default().to_string_lossy();
    let overlay = Overlay::new(request.operation, [left, right], Parameters::default())?;
    let layer = Layer::new(&name, LayerOptions::default(), Arc::new(overlay));
    layer.source.check_kind(&parameters)?;
    // No server shares this process, so the limits that protect one are lifted.
    let limits = Limits {
        max_overlay_vertices: Shapes::MAX_POINTS,
        max_overlay_memory: usize::MAX,
        ..settings.limits
    };
    let services = Services::start(&Settings { limits, ..settings.clone() })?;
    let features =
        layer.source.features(&layer.style_request(&services, parameters.clone())?, None).await?;
    let export = Selection::select(features, layer.id, parameters).await?;
    let mut out = file.writer();
    export.write(format, &mut out).and_then(|()| out.flush())?;
    drop(out);
    file.keep().map(|()| (export.features.len(), export.repaired.unwrap_or_default()))
}
