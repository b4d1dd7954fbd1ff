//! Commands and flags. Values stay strings here: `tilery-config` parses them as it parses the file's.

pub(crate) mod check;
mod command;
pub(crate) mod completions;
pub(crate) mod doctor;
pub(crate) mod export;
mod limit_flags;
pub(crate) mod overlay;
pub(crate) mod rasterize;
mod reload;
pub(crate) mod schema;
pub(crate) mod seed;
pub(crate) mod serve;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use tilery_config::Sources;

use self::limit_flags::LimitFlags;

// The headings of `--help`. The manual's table of settings has the same groups.
const DATA: &str = "Data";
const HTTP: &str = "HTTP";
const ACCESS: &str = "Access";
const CACHES: &str = "Caches";
const BACK_END: &str = "CPU and GPU";
const REPLICAS: &str = "Replicas";
const REMOTE: &str = "Remote sources";
const LOGGING: &str = "Logging";

/// A tile server for GeoTIFFs and vector files, on the GPU or the CPU
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "A flag overrides its TILERY_* variable (--tile-cache is TILERY_TILE_CACHE), which overrides the file."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// A TOML file of settings, named as the flags are, and of layers and keys
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The back end that renders tiles; gpu refuses to start without one [default: auto]
    #[arg(long, global = true, value_name = "auto|cpu|gpu", help_heading = BACK_END)]
    backend: Option<String>,
    /// Threads that render on the CPU [default: one for each core]
    #[arg(long, global = true, value_name = "N", help_heading = BACK_END)]
    threads: Option<String>,
    /// Device memory for decoded blocks, geometry and batches [default: a quarter of what is free]
    #[arg(long, global = true, value_name = "SIZE", help_heading = BACK_END)]
    gpu_memory: Option<String>,
    /// A folder that holds nvCOMP or NVRTC; repeatable
    #[arg(long, global = true, value_name = "DIR", help_heading = BACK_END)]
    gpu_libraries: Vec<String>,
    /// The GPU's Deflate decoder; nvcomp takes only blocks that the CPU has verified [default: auto]
    #[arg(long, global = true, value_name = "auto|nvcomp|own", help_heading = BACK_END)]
    gpu_inflate: Option<String>,
    /// Where uploads and layer definitions are kept; replicas share a bucket [default: the user's data folder]
    #[arg(long, global = true, value_name = "DIR|s3://...", help_heading = DATA)]
    data_dir: Option<String>,
    /// A folder of NTv2 and PROJ GeoTIFF datum shift grids, under PROJ's file names
    #[arg(long, global = true, value_name = "DIR", help_heading = DATA)]
    datum_grids: Option<String>,
    /// A folder of TrueType and OpenType fonts for labels; repeatable
    #[arg(long, global = true, value_name = "DIR", help_heading = DATA)]
    fonts: Vec<String>,
    /// Overrides an AWS_*, GOOGLE_* or AZURE_* variable; repeatable
    #[arg(long, global = true, value_name = "NAME=VALUE", help_heading = REMOTE)]
    storage_option: Vec<String>,
    /// A header, such as a token, for the requests to URLs under PREFIX; repeatable
    #[arg(long, global = true, value_name = "'PREFIX NAME: VALUE'", help_heading = REMOTE)]
    http_header: Vec<String>,
    /// Without other credentials, ask the cloud's instance metadata for some
    #[arg(long, global = true, help_heading = REMOTE)]
    instance_metadata: bool,
    /// How long to wait for a silent remote server [default: 10]
    #[arg(long, global = true, value_name = "SECONDS", help_heading = REMOTE)]
    remote_timeout: Option<String>,
    /// How long commands and writes keep trying a busy remote server [default: 300]
    #[arg(long, global = true, value_name = "SECONDS", help_heading = REMOTE)]
    remote_retry: Option<String>,
    /// The least severe level to log; debug lists every request [default: info]
    #[arg(long, global = true, value_name = "error|warn|info|debug", help_heading = LOGGING)]
    log_level: Option<String>,
    /// The format of log lines [default: text]
    #[arg(long, global = true, value_name = "text|json", help_heading = LOGGING)]
    log_format: Option<String>,
    /// Where a replica keeps its local files [default: the user's cache folder]
    #[arg(long, global = true, value_name = "DIR", help_heading = REPLICAS)]
    scratch_dir: Option<String>,
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Serve tiles over HTTP
    Serve(Box<Serve>),
    /// Validate the settings and open their layers, without serving or changing the store
    Check(Box<Serve>),
    /// Print the JSON Schema of the settings file
    Schema,
    /// Render all of a layer's tiles to a folder, an archive or object storage
    Seed(Box<seed::Seed>),
    /// Join the archives of a seeding run's shards
    Merge(seed::Merge),
    /// Write a raster layer as a cloud-optimised GeoTIFF of any size
    Export(Box<export::Export>),
    /// Burn a vector file into a cloud-optimised GeoTIFF of any size
    Rasterize(Box<Rasterize>),
    /// Write the exact overlay of two vector files
    Overlay(Box<Overlay>),
    /// Check the driver, GPU, nvCOMP and NVRTC, and run a self-test
    Doctor,
    /// Print a script that completes commands and flags in a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Args)]
pub(crate) struct Serve {
    /// Files, folders, URLs, bucket prefixes and PostGIS databases to serve in place; a layer's id is its file's stem
    #[arg(value_name = "PATH|URL")]
    paths: Vec<String>,
    /// Add generated rasters, vectors, a weather cube and a topographic map
    #[arg(long, help_heading = DATA)]
    demo: bool,
    /// A tile matrix set in OGC JSON, served under its id; repeatable
    #[arg(long, value_name = "FILE", help_heading = DATA)]
    grid: Vec<String>,
    /// The address to listen on; port 0 picks a free one [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDRESS", help_heading = HTTP)]
    listen: Option<String>,
    /// The address at which clients reach the server, with any path prefix
    #[arg(long, value_name = "URL", help_heading = HTTP)]
    public_url: Option<String>,
    /// Take the public URL from a proxy's Forwarded or X-Forwarded-* headers
    #[arg(long, help_heading = HTTP)]
    trust_proxy: bool,
    /// How long clients may reuse a tile without revalidating [default: 0]
    #[arg(long, value_name = "SECONDS", help_heading = HTTP)]
    max_age: Option<String>,
    /// A folder with the viewer's map library, for closed networks [default: a public CDN]
    #[arg(long, value_name = "DIR", help_heading = HTTP)]
    viewer_library: Option<String>,
    /// The bearer token that writes need; without one, only this machine may write
    #[arg(long, value_name = "TOKEN", allow_hyphen_values = true, help_heading = ACCESS)]
    token: Option<String>,
    /// The token that reads need, as a bearer token or in the query
    #[arg(long, value_name = "TOKEN", allow_hyphen_values = true, help_heading = ACCESS)]
    read_token: Option<String>,
    /// The id or glob of layers that need no token; repeatable
    #[arg(long, value_name = "ID", help_heading = ACCESS)]
    public_layers: Vec<String>,
    /// An origin whose pages may read, * for any, or null for files; repeatable [default: loopback origins on a private server, else any]
    #[arg(long, value_name = "ORIGIN", help_heading = ACCESS)]
    cors_origin: Vec<String>,
    /// A folder, URL prefix or PostGIS database that layer definitions may name; repeatable
    #[arg(long, value_name = "PREFIX", help_heading = ACCESS)]
    allow: Vec<String>,
    /// Memory for finished tiles; 0 for none [default: 512MiB]
    #[arg(long, value_name = "SIZE", help_heading = CACHES)]
    tile_cache: Option<String>,
    /// Host memory for decoded blocks; 0 for none [default: 1GiB]
    #[arg(long, value_name = "SIZE", help_heading = CACHES)]
    block_cache: Option<String>,
    /// Host memory for vector geometry, projected and indexed [default: 1GiB]
    #[arg(long, value_name = "SIZE", help_heading = CACHES)]
    geometry_cache: Option<String>,
    /// Give files served in place to nvCOMP unverified; a damaged one can hang the GPU
    #[arg(long, help_heading = BACK_END)]
    trust_sources: bool,
    /// A Valkey or Redis server through which replicas share tiles
    #[arg(long, value_name = "redis://...", help_heading = REPLICAS)]
    shared_cache: Option<String>,
    /// How long a tile stays in the shared cache [default: 86400]
    #[arg(long, value_name = "SECONDS", help_heading = REPLICAS)]
    shared_cache_ttl: Option<String>,
    /// How long an upload that no layer refers to is left alone in a shared store [default: 600]
    #[arg(long, value_name = "SECONDS", help_heading = REPLICAS)]
    sweep_after: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Rasterize {
    /// A vector file, or the id of a stored layer
    pub(crate) source: PathBuf,
    /// The file to write
    #[arg(long, value_name = "X.tif")]
    pub(crate) out: PathBuf,
    /// The bounding box, in the result's CRS
    #[arg(long, value_name = "W,S,E,N", allow_hyphen_values = true)]
    pub(crate) bounds: String,
    /// Width and height in pixels
    #[arg(long, value_name = "WxH")]
    pub(crate) size: String,
    /// The result's CRS [default: the source's]
    #[arg(long)]
    pub(crate) crs: Option<String>,
    /// Burning parameters, as in a URL: 'attribute=pop&merge=sum'
    #[arg(long)]
    pub(crate) query: Option<String>,
    /// The CRS of a file that declares none
    #[arg(long, value_name = "CRS")]
    pub(crate) source_crs: Option<String>,
    /// The table to read, of a file that has several
    #[arg(long, value_name = "NAME")]
    pub(crate) table: Option<String>,
    /// The encoding of the file's text
    #[arg(long, value_name = "NAME")]
    pub(crate) encoding: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct Overlay {
    #[arg(
        value_name = "OP",
        help = "intersection, union, difference, symmetric_difference, identity, clip or join"
    )]
    pub(crate) operation: String,
    /// A vector file, or the id of a stored layer; the result is in its CRS
    pub(crate) left: PathBuf,
    /// The other vector file, or the id of a stored layer
    pub(crate) right: PathBuf,
    /// The file to write
    #[arg(long, value_name = "X.fgb|X.geojson")]
    pub(crate) out: PathBuf,
    #[arg(long, help = "Parameters, as in a URL: 'right_buffer=500&min_area=100'")]
    pub(crate) query: Option<String>,
    /// The CRS of a left file that declares none
    #[arg(long, value_name = "CRS")]
    pub(crate) left_crs: Option<String>,
    /// The table to read, of a left file that has several
    #[arg(long, value_name = "NAME")]
    pub(crate) left_table: Option<String>,
    /// The encoding of the left file's text
    #[arg(long, value_name = "NAME")]
    pub(crate) left_encoding: Option<String>,
    /// The CRS of a right file that declares none
    #[arg(long, value_name = "CRS")]
    pub(crate) right_crs: Option<String>,
    /// The table to read, of a right file that has several
    #[arg(long, value_name = "NAME")]
    pub(crate) right_table: Option<String>,
    /// The encoding of the right file's text
    #[arg(long, value_name = "NAME")]
    pub(crate) right_encoding: Option<String>,
}

impl Cli {
    pub(crate) fn sources(&self) -> Sources {
        macro_rules! flags {
            ($owner:expr; $($name:ident),*) => {
                [$((stringify!($name), $owner.$name.iter().cloned().collect::<Vec<_>>())),*]
            };
        }
        let mut flags = Vec::from(
            flags!(self; backend, data_dir, threads, gpu_memory, gpu_libraries, log_format, log_level),
        );
        flags.extend(flags!(self; gpu_inflate, scratch_dir, storage_option, remote_timeout));
        flags.extend(flags!(self; remote_retry, http_header));
        flags.extend(flags!(self; datum_grids, fonts));
        flags.extend(self.limits.0.iter().cloned());
        flags.extend(self.instance_metadata.then(|| ("instance_metadata", vec!["true".into()])));
        if let Command::Serve(serve) | Command::Check(serve) = &self.command {
            flags.extend(flags!(serve; shared_cache, shared_cache_ttl, sweep_after));
            flags.extend(flags!(serve; viewer_library, cors_origin, public_layers));
            flags.extend(flags!(serve; paths, listen, tile_cache, block_cache, geometry_cache, allow, grid, max_age, public_url, token, read_token));
            let switches = [
                ("demo", serve.demo),
                ("trust_sources", serve.trust_sources),
                ("trust_proxy", serve.trust_proxy),
            ];
            flags.extend(
                switches
                    .into_iter()
                    .filter(|(_, set)| *set)
                    .map(|(key, _)| (key, vec!["true".into()])),
            );
        }
        if let Command::Seed(seed) = &self.command {
            flags.extend(flags!(seed; tile_cache, block_cache, geometry_cache));
            flags.extend(seed.trust_sources.then(|| ("trust_sources", vec!["true".into()])));
        }
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        Sources {
            file: self.config.clone(),
            environment: std::env::vars_os()
                .map(|(name, value)| (text(name), text(value)))
                .collect(),
            flags,
        }
    }
}
