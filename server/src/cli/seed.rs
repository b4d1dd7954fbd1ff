//! `tilery seed` and `tilery merge`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use tilery_archive::Shard;
use tilery_config::{BackendChoice, Settings};
use tilery_engine::{Error, LayerOptions};
use tilery_seed::{Estimate, Progress, SeedRequest, Seeder, merge_shards};

use crate::Failure;

const BAR: &str = "{wide_bar} {pos} of {len} tiles, {msg}{eta} left";

#[derive(Debug, Args)]
pub(crate) struct Seed {
    /// A file or URL, a folder of rasters, the id of a stored or declared layer, or a stack of those: dem,roads
    source: PathBuf,
    /// Where the tiles go. The same command resumes a run that was stopped, and another --zoom adds to it
    #[arg(long, value_name = "DIR|X.mbtiles|X.pmtiles|s3://...")]
    out: PathBuf,
    /// One zoom, or a range [default: the layer's]
    #[arg(long, value_name = "8-14", allow_hyphen_values = true)]
    zoom: Option<String>,
    /// Rendering parameters, as in a URL: `colormap_name=viridis`
    #[arg(long)]
    query: Option<String>,
    /// The tiles' format
    #[arg(long, value_name = "png|jpg|webp|tif|mvt", default_value = "png")]
    format: String,
    /// 2 makes the tiles of @2x, with twice the pixels a side
    #[arg(long, value_name = "1|2", default_value_t = 1)]
    scale: u32,
    /// A tile matrix set's id, or a file that defines one in OGC JSON [default: Web Mercator]
    #[arg(long, value_name = "ID|FILE")]
    grid: Option<String>,
    /// Only tiles in this bounding box, in degrees; west beyond east crosses the antimeridian
    #[arg(long, value_name = "W,S,E,N", allow_hyphen_values = true, conflicts_with = "coverage")]
    bbox: Option<String>,
    /// Only tiles that intersect the features of a vector file or a stored layer
    #[arg(long, value_name = "FILE")]
    coverage: Option<PathBuf>,
    /// Only one of N equal parts, counted from 0
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Count the tiles and estimate their size, and write nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// The CRS of a file that declares none
    #[arg(long, value_name = "CRS")]
    source_crs: Option<String>,
    /// The table to read, of a file that has several
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// The encoding of the file's text
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Host memory for decoded blocks [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    pub(crate) block_cache: Option<String>,
    /// Host memory for vector geometry, projected and indexed [default: 1GiB]
    #[arg(long, value_name = "SIZE")]
    pub(crate) geometry_cache: Option<String>,
    /// Accepted as for serving, but no finished tile is kept
    #[arg(long, value_name = "SIZE", hide = true)]
    pub(crate) tile_cache: Option<String>,
    /// Give the source to nvCOMP unverified; a damaged one can hang the GPU
    #[arg(long)]
    pub(crate) trust_sources: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Merge {
    /// The archive of every shard of one run
    #[arg(required = true, value_name = "SHARD")]
    shards: Vec<PathBuf>,
    /// Where the tiles go
    #[arg(long, value_name = "DIR|X.mbtiles|X.pmtiles|s3://...")]
    out: PathBuf,
}

/// Seeds, then ends the process with no clean-up, which would wait for a GPU that is still starting.
pub(crate) fn run(settings: &Settings, flags: &Seed) -> ! {
    stop_on_signals();
    let outcome = seed(settings, flags).map_err(|error| explained(&error));
    let said = outcome.map(|lines| writeln!(std::io::stdout(), "{lines}").ok());
    let status = said.inspect_err(|cause| eprintln!("error: {cause}")).is_err();
    // SAFETY: a plain system call, after all output has been written.
    unsafe { libc::_exit(status.into()) }
}

/// Runs or estimates the seeding, and returns the summary to print.
fn seed(settings: &Settings, flags: &Seed) -> Result<String, Error> {
    let (started, mut settings) = (Instant::now(), settings.clone());
    if flags.dry_run {
        settings.backend = BackendChoice::Cpu;
    }
    let grid_file = flags.grid.as_deref().map(Path::new).filter(|path| path.is_file());
    settings.grid.retain(|path| Some(&**path) != grid_file);
    settings.grid.extend(grid_file.map(Path::to_owned));
    // Kept to the end of the process, since freeing a GPU's memory takes longer than ending does.
    let seeder = Box::leak(Box::new(Seeder::start(&settings)?));
    let bbox = flags.bbox.as_deref().map(|text| {
        super::rasterize::numbers(text, &[',']).ok_or_else(|| {
            Error::BadParameter(format!("--bbox: \"{text}\" is not west,south,east,north"))
        })
    });
    let coverage = flags.coverage.as_deref().map(|path| {
        let layer = seeder.open(path, &LayerOptions::default());
        layer.map_err(|error| Error::Unusable(format!("--coverage: {error}")))
    });
    let request = SeedRequest {
        zoom: flags.zoom.clone(),
        query: flags.query.clone().unwrap_or_default(),
        format: flags.format.clone(),
        scale: flags.scale,
        grid: if grid_file.is_some() { seeder.last_tms() } else { flags.grid.clone() },
        bbox: bbox.transpose()?,
        coverage: coverage.transpose()?,
        shard: flags.shard.unwrap_or(Shard::WHOLE),
    };
    let options = LayerOptions {
        crs: flags.source_crs.clone(),
        table: flags.table.clone(),
        encoding: flags.encoding.clone(),
        ..LayerOptions::default()
    };
    let layer = seeder.open(&flags.source, &options)?;
    if flags.dry_run {
        return Ok(table(&seeder.estimate(&layer, &request, &flags.out)?));
    }
    let (bar, mut earlier) = (bar(), 0);
    let progress = seeder.write(&layer, &request, &flags.out, |progress| {
        let rate = (progress.done() - progress.earlier) as f64 / started.elapsed().as_secs_f64();
        bar.set_length(progress.total);
        bar.set_position(progress.done());
        bar.set_message(format!("{rate:.0} a second, "));
        // Tiles that were there already say nothing about the time left.
        if std::mem::replace(&mut earlier, progress.earlier) < progress.earlier {
            bar.reset_eta();
        }
    });
    bar.finish_and_clear();
    Ok(summary(&progress?, started.elapsed().as_secs_f64()))
}

pub(crate) fn merge(settings: &Settings, flags: &Merge) -> Result<(), Failure> {
    stop_on_signals();
    let bar = bar();
    let merged = merge_shards(settings, &flags.shards, &flags.out, |done, total| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    });
    bar.finish_and_clear();
    let (tiles, shards) = (merged.map_err(|error| explained(&error))?, flags.shards.len());
    Ok(writeln!(std::io::stdout(), "{tiles} tiles from {shards} shards")?)
}

fn explained(error: &Error) -> String {
    if let Error::DiskFull(cause) = error {
        format!("{cause}; make room and repeat the command, which goes on from here")
    } else {
        super::command::in_flags(error)
    }
}

/// A progress bar, shown only on a terminal.
fn bar() -> ProgressBar {
    let style = ProgressStyle::with_template(BAR);
    ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

fn summary(progress: &Progress, seconds: f64) -> String {
    let &Progress { total, earlier, on_cpu, on_gpu, stored, .. } = progress;
    if stored == 0 {
        tracing::warn!("no tile shows anything; check the area, the zooms and the query");
    }
    let (blank, rate) = (total - stored, (on_cpu + on_gpu) as f64 / seconds);
    format!(
        "{stored} tiles in {seconds:.2} s, {rate:.0} tiles/s: \
         {on_gpu} made on the GPU, {on_cpu} on the CPU, {earlier} earlier; {blank} blank and left out"
    )
}

fn table(estimate: &Estimate) -> String {
    let size = |bytes| DecimalBytes(bytes).to_string();
    let rows = estimate.zooms.iter().map(|level| {
        format!("zoom {:>2} {:>14} {:>12}\n", level.zoom, level.tiles, size(level.bytes))
    });
    let (rows, tiles): (String, _) = (rows.collect(), estimate.tiles);
    format!("{rows}{tiles} tiles to make, about {}; nothing was written", size(estimate.bytes))
}

/// Exits on SIGINT and SIGTERM, which a container's first process would otherwise ignore.
/// Seeding is safe to stop at any moment.
fn stop_on_signals() {
    extern "C" fn stop(signal: libc::c_int) {
        const MESSAGE: &str = "\ninterrupted; the same command goes on from here\n";
        // SAFETY: both calls are allowed in a signal handler.
        unsafe {
            libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
            libc::_exit(128 + signal);
        }
    }
    let handler = stop as extern "C" fn(libc::c_int) as libc::sighandler_t;
    // SAFETY: the handler does only what is safe there. A limit on file sizes becomes a plain error.
    unsafe {
        libc::signal(libc::SIGINT, handler);
        libc::signal(libc::SIGTERM, handler);
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}
