//! `tilery check`.

use tilery_config::Settings;
use tilery_engine::check_layers;

use crate::Failure;
use crate::routes::Viewer;

/// Opens what the settings name, as `serve` would. The settings themselves have been read by now.
pub(crate) fn run(settings: &Settings) -> Result<(), Failure> {
    Viewer::new(settings)?;
    check_layers(settings)?;
    let (layers, keys) = (settings.layers.len(), settings.keys.len());
    match &settings.file {
        Some(file) => println!("{} is valid; layers: {layers}, keys: {keys}", file.display()),
        None => println!("The settings are valid; no file is given, by --config or TILERY_CONFIG"),
    }
    Ok(())
}
