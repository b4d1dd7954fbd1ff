//! `tilery export`.

use std::path::PathBuf;

use clap::Args;
use tilery_config::Settings;
use tilery_engine::{ExportRequest, LayerOptions, Query, export_to_file};

use super::command::run_with_progress;
use super::rasterize::numbers;
use crate::Failure;

#[derive(Debug, Args)]
pub(crate) struct Export {
    /// A raster file, a folder or a URL, or the id of a stored layer
    source: PathBuf,
    /// The file to write
    #[arg(long, value_name = "X.tif")]
    out: PathBuf,
    /// Rendering parameters, as in a URL: 'expression=(b4-b3)/(b4%2Bb3)'
    #[arg(long)]
    query: Option<String>,
    /// The bounding box, in the result's CRS [default: the whole layer]
    #[arg(long, value_name = "W,S,E,N", allow_hyphen_values = true)]
    bbox: Option<String>,
    /// The result's CRS [default: the source's]
    #[arg(long)]
    crs: Option<String>,
    /// A pixel's size, in units of the result's CRS [default: the source's]
    #[arg(long, value_name = "SIZE|X,Y", allow_hyphen_values = true)]
    resolution: Option<String>,
    /// The CRS of a file that declares none
    #[arg(long, value_name = "CRS")]
    source_crs: Option<String>,
}

pub(crate) fn run(settings: &Settings, flags: &Export) -> Result<(), Failure> {
    let bounds = flags.bbox.as_deref().map(|text| {
        numbers(text, &[','])
            .ok_or_else(|| format!("--bbox: \"{text}\" is not west,south,east,north"))
    });
    let resolution = flags.resolution.as_deref().map(|text| {
        (numbers(text, &[',']).or(numbers(text, &[]).map(|[side]| [side; 2])))
            .ok_or_else(|| format!("--resolution: \"{text}\" is not one number or two"))
    });
    let request = ExportRequest {
        source: &flags.source,
        options: LayerOptions { crs: flags.source_crs.clone(), ..LayerOptions::default() },
        out: &flags.out,
        bounds: bounds.transpose()?,
        resolution: resolution.transpose()?,
        crs: flags.crs.as_deref(),
        query: Query(flags.query.as_deref().unwrap_or_default().trim_start_matches('?')),
    };
    let (width, height) =
        run_with_progress(|progress| export_to_file(settings, request, progress))?;
    println!("{width} x {height} pixels in {}", flags.out.display());
    Ok(())
}
