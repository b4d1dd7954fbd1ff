//! `tilery overlay`.

use std::time::Duration;

use indicatif::ProgressBar;
use tilery_config::Settings;
use tilery_engine::{LayerOptions, OverlayRequest, Query, overlay_to_file};

use super::Overlay;
use crate::Failure;

pub(crate) fn run(settings: &Settings, flags: &Overlay) -> Result<(), Failure> {
    let options = |values: [&Option<String>; 3]| {
        let [crs, table, encoding] = values.map(Option::clone);
        LayerOptions { crs, table, encoding, ..LayerOptions::default() }
    };
    let request = OverlayRequest {
        operation: &flags.operation,
        sides: [
            (&flags.left, options([&flags.left_crs, &flags.left_table, &flags.left_encoding])),
            (&flags.right, options([&flags.right_crs, &flags.right_table, &flags.right_encoding])),
        ],
        out: &flags.out,
        query: Query(flags.query.as_deref().unwrap_or_default().trim_start_matches('?')),
    };
    // The spinner shows only on a terminal.
    let spinner = ProgressBar::new_spinner().with_message(flags.operation.clone());
    spinner.enable_steady_tick(Duration::from_millis(200));
    let outcome = super::command::run(overlay_to_file(settings, request));
    spinner.finish_and_clear();
    let (count, [left, right]) = outcome?;
    eprintln!("{count} features written; {left} left and {right} right features were repaired");
    Ok(())
}
