//! Times each step from a file to a layer that can be drawn, and measures the peak memory.
//!
//! Usage: `cargo bench -p tilery-vector`. It prints a Markdown table.

use std::env;
use std::error::Error;
use std::f64::consts::TAU;
use std::fs::{self, File};
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use tilery_geo::Crs;
use tilery_vector::{
    Column, Field, GeometryType, Index, PathKind, ReadOptions, Shapes, Simplifier, Table, project,
    write_flatgeobuf, write_geojson,
};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const RUNS: usize = 3;
const SMALL_POLYGON: usize = 10;

fn main() -> Result<()> {
    if let [_, flag, path] = &env::args().collect::<Vec<_>>()[..]
        && flag == "--load"
    {
        return load(path.as_ref());
    }
    println!("| Polygons | Format | Vertices | Read s | Project s | Index s | Rank s | Peak MB |");
    println!("|---|---|---|---|---|---|---|---|");
    let file = tempfile::NamedTempFile::new()?;
    for is_one in [false, true] {
        for format in ["GeoJSON", "FlatGeobuf"] {
            for vertices in [1_000_000, 10_000_000] {
                let count = if is_one { 1 } else { vertices / SMALL_POLYGON };
                write(file.path(), format, &islands(count, vertices / count))?;
                let [read, project, index, rank, peak] = best_of_runs(file.path())?;
                println!(
                    "| {count} | {format} | {vertices} | {read:.3} | {project:.3} | {index:.3} | \
                     {rank:.3} | {peak:.0} |"
                );
            }
        }
    }
    Ok(())
}

/// Polygons on a grid, whose coasts have detail at every scale and seven decimals.
fn islands(count: usize, vertices: usize) -> Shapes {
    let (mut shapes, mut rng) = (Shapes::default(), fastrand::Rng::with_seed(1));
    let columns = count.isqrt();
    let side = 100.0 / columns as f64;
    for island in 0..count {
        let centre = [island % columns, island / columns].map(|at| (at as f64 + 0.5) * side - 50.0);
        let phase = TAU * rng.f64();
        let corner = |at: usize| {
            let angle = TAU * at as f64 / (vertices - 1) as f64;
            let waves = (1..12).map(|octave| 4_f64.powi(octave));
            let bays: f64 = waves.map(|waves| (waves * angle + phase).sin() / waves).sum();
            let (radius, (sin, cos)) = (side * (1.0 + bays) / 3.0, angle.sin_cos());
            [centre[0] + radius * cos, centre[1] + radius * sin].map(|v| (v * 1e7).round() / 1e7)
        };
        shapes.push_path(PathKind::Shell, (0..vertices - 1).map(corner));
        shapes.end_feature(GeometryType::Polygon);
    }
    shapes
}

fn write(path: &Path, format: &str, shapes: &Shapes) -> Result<()> {
    let (file, all) = (File::create(path)?, 0..shapes.len());
    let column = Column::Real(all.clone().map(|feature| feature as f64 / 8.0).collect());
    let fields = [Field { name: "value".into(), column }];
    match format {
        "GeoJSON" => write_geojson(file, shapes, &fields[..].into(), all)?,
        _ => write_flatgeobuf(file, "islands", &Crs::wgs84(), shapes, &fields[..].into(), all)?,
    }
    Ok(())
}

/// Each run is a process, so that its peak is its own.
fn best_of_runs(path: &Path) -> Result<[f64; 5]> {
    let mut best = [f64::INFINITY; 5];
    for _ in 0..RUNS {
        let run = Command::new(env::current_exe()?).arg("--load").arg(path).output()?;
        if !run.status.success() {
            return Err(String::from_utf8_lossy(&run.stderr).into());
        }
        let figures: [f64; 5] = serde_json::from_slice(&run.stdout)?;
        best = std::array::from_fn(|at| best[at].min(figures[at]));
    }
    Ok(best)
}

fn load(path: &Path) -> Result<()> {
    let (table, read) = timed(|| Table::read(path, &ReadOptions::default()));
    let table = table?;
    let source = Arc::new(table.shapes);
    let (shapes, project) = timed(|| project(&source, &table.crs, &Crs::web_mercator()));
    let (_index, index) = timed(|| Index::new(&shapes));
    let (_simplifier, rank) = timed(|| Simplifier::new(&shapes));
    println!("{:?}", [read, project, index, rank, peak_megabytes()?]);
    Ok(())
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let started = Instant::now();
    (black_box(work()), started.elapsed().as_secs_f64())
}

fn peak_megabytes() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes: f64 = line.ok_or("there is no VmHWM")?.trim_end_matches("kB").trim().parse()?;
    Ok(kibibytes * 1024.0 / 1e6)
}
