//! `tilery rasterize`.

use tilery_config::Settings;
use tilery_engine::{LayerOptions, Query, RasterizeRequest, rasterize_to_file};

use super::Rasterize;
use crate::Failure;

pub(crate) fn run(settings: &Settings, flags: &Rasterize) -> Result<(), Failure> {
    let request = RasterizeRequest {
        source: &flags.source,
        options: LayerOptions {
            crs: flags.source_crs.clone(),
            table: flags.table.clone(),
            encoding: flags.encoding.clone(),
            ..LayerOptions::default()
        },
        out: &flags.out,
        bounds: numbers(&flags.bounds, &[',']).ok_or_else(|| {
            format!("--bounds: \"{}\" is not west,south,east,north", flags.bounds)
        })?,
        size: numbers(&flags.size, &['x', 'X'])
            .ok_or_else(|| format!("--size: \"{}\" is not a size such as 800x600", flags.size))?,
        crs: flags.crs.as_deref(),
        query: Query(flags.query.as_deref().unwrap_or_default().trim_start_matches('?')),
    };
    super::command::run_with_progress(|progress| rasterize_to_file(settings, request, progress))
}

pub(crate) fn numbers<T: std::str::FromStr, const N: usize>(
    text: &str,
    between: &[char],
) -> Option<[T; N]> {
    let numbers: Option<Vec<T>> =
        text.split(between).map(|item| item.trim().parse().ok()).collect();
    numbers?.try_into().ok()
}
