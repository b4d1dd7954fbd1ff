//! Turns records and paths into what a layer shows.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use tilery_config::{AllowedPaths, Budget, Excess, Limits, Settings};
use tilery_decode::{DecodeError, OpenOptions, Raster, Source};
use tilery_geo::Crs;
use tilery_vector::ReadOptions;

use super::archive::TileArchive;
use super::dataset::Dataset;
use super::folder_mosaic::{Listing, found_mosaic};
use super::raster::RasterSource;
use super::remote::{RemoteFiles, is_remote};
use super::vector::VectorSource;
use crate::Error;
use crate::catalog::keep_allowed_folders;
use crate::layer::{Content, Layer, LayerOptions, LayerSource, Member, Record, Stacked};
use crate::store::{DEMO, Store, has_content};
use crate::style::Parameters;

/// A short list can name a folder's mosaic many times.
const MAX_MOSAIC_FILES: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct Opener {
    pub(crate) store: Store,
    pub(crate) remote: RemoteFiles,
    /// What definitions and `url=` may name.
    pub(crate) allowed: AllowedPaths,
    /// What files served in place may link to: the same, and all else that is served in place.
    pub(crate) served: AllowedPaths,
    pub(crate) limits: Limits,
    pub(crate) vector_memory: Budget,
}

impl Opener {
    pub(crate) fn new(store: Store, settings: &Settings) -> Result<Self, Error> {
        let resolve = |path: &PathBuf| {
            path.canonicalize()
                .map_err(|error| Error::Unusable(format!("--allow {}: {error}", path.display())))
        };
        let allowed: Vec<_> = settings.allow.iter().map(resolve).collect::<Result<_, _>>()?;
        let served = settings.paths.iter().filter_map(|path| path.canonicalize().ok());
        let served = AllowedPaths::new(served.chain(allowed.iter().cloned()).collect());
        let remote = RemoteFiles::for_server(settings)?;
        Ok(Self { served, ..Self::with(store, remote, allowed, &settings.limits) })
    }

    /// Whoever runs a command may read any file that they can.
    pub(crate) fn for_command(store: Store, settings: &Settings) -> Result<Self, Error> {
        Ok(Self::with(
            store,
            RemoteFiles::for_command(settings)?,
            vec!["/".into()],
            &settings.limits,
        ))
    }

    fn with(store: Store, remote: RemoteFiles, allowed: Vec<PathBuf>, limits: &Limits) -> Self {
        let vector_memory = Budget::new(limits.max_vector_memory());
        let allowed = AllowedPaths::new(allowed);
        Self { store, remote, served: allowed.clone(), allowed, limits: *limits, vector_memory }
    }

    /// `layer` finds the layers that it is made of.
    pub(crate) fn open(
        &self,
        record: &Record,
        layer: impl Fn(&str) -> Result<Arc<Layer>, Error>,
    ) -> Result<LayerSource, Error> {
        let options = &record.options;
        match &record.content {
            Content::Source { url } if is_remote(url) => self.url(url, options),
            Content::Mosaic { layers, url: Some(url) } if layers.is_empty() && is_remote(url) => {
                self.prefix_mosaic(url, given_crs(options)?.as_ref()).map(LayerSource::Raster)
            }
            Content::Upload { file, blake3 } => self.upload(file, blake3, options),
            Content::Source { url } => match self.permit(url)? {
                path if path.is_dir() => Err(Error::Unusable(format!(
                    "{} is a folder; its type must be Mosaic",
                    told(url)
                ))),
                path => self.in_place(&path, options),
            },
            Content::Mosaic { layers, url: Some(url) } if layers.is_empty() => {
                self.folder_mosaic(url, given_crs(options)?.as_ref()).map(LayerSource::Raster)
            }
            Content::Mosaic { layers, url: None } if !layers.is_empty() => {
                layer_mosaic(layers, layer).map(LayerSource::Raster)
            }
            Content::Stack { layers } => {
                let count = layers.len();
                self.limits
                    .max_stack_layers()
                    .check(count, format_args!("the stack has {count} layers"))?;
                let member = |own: &Stacked| {
                    let (layer, style) = (layer(&own.id)?, parameters(&own.style)?);
                    style.over(&layer.style).check(&layer.data).map(|()| Member { layer, style })
                };
                LayerSource::stack(layers.iter().map(member).collect::<Result<_, _>>()?)
            }
            Content::Overlay { op, left, right, settings } => {
                let data =
                    LayerSource::overlay(op, [layer(left)?, layer(right)?], parameters(settings)?)?;
                if let LayerSource::Overlay(overlay) = &data {
                    overlay.check_geometry()?;
                }
                Ok(data)
            }
            Content::Mosaic { .. } => Err(Error::Unusable(
                "a Mosaic needs either \"layers\", a list of ids, or \"url\", a folder".into(),
            )),
        }
    }

    fn upload(
        &self,
        file: &str,
        blake3: &str,
        options: &LayerOptions,
    ) -> Result<LayerSource, Error> {
        let crs = given_crs(options)?;
        if let Some(dataset) = self.shared_upload(file, blake3, crs.clone())? {
            return Ok(lone(dataset));
        }
        let source = Source::new(&self.store.source_path(file)).map_err(unreadable)?;
        match Raster::open(&source, &OpenOptions { crs, sidecars: false, limits: self.limits }) {
            Err(DecodeError::NotTiff(found)) => {
                let data = self.vectors(Arc::clone(&source), options, Some(blake3), &found)?;
                // A text file that has lost its end may still be a sound one.
                if data.vectors().is_some() && !has_content(source.path(), blake3)? {
                    return Err(Error::Unusable("its stored file is damaged".into()));
                }
                Ok(data)
            }
            raster => {
                let raster = raster.map_err(unreadable)?;
                Ok(lone(Dataset::new(raster, blake3.as_bytes(), &self.store, file)))
            }
        }
    }

    /// The demo and downloads lie in the store, where nobody else writes.
    pub(crate) fn source(
        &self,
        path: &Path,
        allowed: &AllowedPaths,
    ) -> Result<Arc<Source>, DecodeError> {
        let is_own = path.starts_with(self.store.derived_stem(""))
            || path.starts_with(self.store.root().join(DEMO));
        if is_own { Source::new(path) } else { Source::foreign(path, allowed) }
    }

    /// Opens a local file that `--allow` allows.
    pub(crate) fn in_place(
        &self,
        path: &Path,
        options: &LayerOptions,
    ) -> Result<LayerSource, Error> {
        self.in_place_within(path, &self.allowed, options)
    }

    pub(crate) fn in_place_within(
        &self,
        path: &Path,
        allowed: &AllowedPaths,
        options: &LayerOptions,
    ) -> Result<LayerSource, Error> {
        let crs = given_crs(options)?;
        let source = self.source(path, allowed).map_err(unreadable)?;
        match self.raster_in_place(&source, crs) {
            Err(DecodeError::NotTiff(found)) => self.vectors(source, options, None, &found),
            dataset => dataset.map(lone).map_err(unreadable),
        }
    }

    /// Reads a file that is no TIFF; `found` says what it looks like. An upload has a hash of its `content`.
    fn vectors(
        &self,
        source: Arc<Source>,
        options: &LayerOptions,
        content: Option<&str>,
        found: &str,
    ) -> Result<LayerSource, Error> {
        let snapshot = if content.is_none() { self.snapshot(&source)?.map(Arc::new) } else { None };
        if let Some(archive) = TileArchive::open(&source, snapshot.as_ref(), content)? {
            return Ok(archive);
        }
        let options = ReadOptions {
            crs: given_crs(options)?,
            table: options.table.clone(),
            encoding: options.encoding.clone(),
            sidecars: content.is_none(),
            limits: self.limits,
            lease: self.vector_memory.lease(),
        };
        match VectorSource::read(source, snapshot.as_deref(), &options, content) {
            Err(Error::Unrecognised(_)) => Err(Error::Unrecognised(format!(
                "not a TIFF or a vector file: {found}; expected a GeoTIFF, GeoJSON, FlatGeobuf, \
                 a zipped Shapefile, a GeoPackage, GeoParquet, CSV with coordinate or WKT columns, \
                 MBTiles or PMTiles"
            ))),
            vectors => Ok(LayerSource::Vector(Arc::new(vectors?))),
        }
    }

    fn raster_in_place(
        &self,
        source: &Arc<Source>,
        crs: Option<Crs>,
    ) -> Result<Arc<Dataset>, DecodeError> {
        let raster =
            Raster::open(source, &OpenOptions { crs, sidecars: true, limits: self.limits })?;
        let identity = raster.file_identity();
        Ok(Dataset::new(raster, identity.as_bytes(), &self.store, &identity.to_hex()[..32]))
    }

    /// The path that a definition names, with links and `..` resolved, if the operator allows it.
    fn permit(&self, url: &str) -> Result<PathBuf, Error> {
        let path = local_path(url);
        // Whether a path exists is told only within the allowed folders.
        match path
            .ancestors()
            .find_map(|ancestor| Some((ancestor == path, ancestor.canonicalize().ok()?)))
        {
            Some((true, real)) if self.allowed.has(&real) => Ok(real),
            Some((false, real)) if self.allowed.has(&real) => {
                Err(Error::Unusable(format!("{} does not exist", told(url))))
            }
            _ => Err(Error::NotAllowed(format!(
                "{} is not in a local folder that the server was given with --allow",
                told(url)
            ))),
        }
    }

    fn folder_mosaic(&self, url: &str, crs: Option<&Crs>) -> Result<Arc<RasterSource>, Error> {
        self.permit(url)?;
        // Links stay in the path, so that listing it again follows one that was repointed.
        let folder = &std::path::absolute(local_path(url))?;
        let (listing, mut paths) = Listing::of(folder, self.store.root())
            .map_err(|error| Error::Unusable(format!("the folder cannot be listed: {error}")))?;
        keep_allowed_folders(&mut paths, &self.allowed);
        let open = |path: &PathBuf| {
            let source = self.source(path, &self.allowed);
            source
                .and_then(|source| self.raster_in_place(&source, crs.cloned()))
                .map_err(unreadable)
        };
        let name = |path: &PathBuf| path.strip_prefix(folder).unwrap_or(path).display().to_string();
        let found = paths.par_iter().map(|path| (name(path), open(path))).collect();
        let mosaic = found_mosaic(&folder.display(), found)?;
        mosaic.listing.get_or_init(|| listing);
        Ok(mosaic)
    }
}

fn local_path(url: &str) -> &Path {
    Path::new(url.strip_prefix("file://").unwrap_or(url))
}

/// Whether a link in a definition's local `url` no longer leads to the file that was opened.
pub(crate) fn is_repointed(url: &str, opened: &Path) -> bool {
    !is_remote(url) && !local_path(url).canonicalize().is_ok_and(|real| real == opened)
}

pub(crate) fn given_crs(options: &LayerOptions) -> Result<Option<Crs>, Error> {
    let crs = options.crs.as_deref().map(Crs::parse).transpose();
    crs.map_err(|error| Error::parameter("crs", error))
}

fn parameters(object: &impl serde::Serialize) -> Result<Parameters, Error> {
    Parameters::from_json(&serde_json::to_vec(object).map_err(std::io::Error::other)?)
}

pub(crate) fn lone(dataset: Arc<Dataset>) -> LayerSource {
    LayerSource::Raster(RasterSource::new(vec![dataset], false, Vec::new()))
}

fn layer_mosaic(
    ids: &[String],
    layer: impl Fn(&str) -> Result<Arc<Layer>, Error>,
) -> Result<Arc<RasterSource>, Error> {
    let mut datasets: Vec<(Arc<Dataset>, _)> = Vec::new();
    for id in ids {
        let unusable = |error: Error| {
            Error::Unusable(format!("the layer \"{id}\" cannot be in the mosaic: {error}"))
        };
        let member = layer(id)?;
        let nodata = member.style.one("nodata").and_then(|text| text.parse().ok());
        let member = member
            .data
            .rasters()
            .ok_or_else(|| unusable(Error::Unusable(format!("it is {}", member.data.kind()))))?;
        datasets
            .first()
            .iter()
            .try_for_each(|(first, _)| RasterSource::check_member(&first.original, member.first()))
            .map_err(unusable)?;
        datasets.extend(member.datasets.iter().map(|dataset| (Arc::clone(dataset), nodata)));
        if datasets.len() > MAX_MOSAIC_FILES {
            return Err(Excess(format!(
                "the mosaic's layers have over {MAX_MOSAIC_FILES} files, which is the limit"
            ))
            .into());
        }
    }
    Ok(RasterSource::of_layers(datasets))
}

/// A source that cannot be read is its layer's fault, not the server's.
fn unreadable(error: DecodeError) -> Error {
    match error {
        DecodeError::Io { .. } => Error::Unusable(error.to_string()),
        other => other.into(),
    }
}

/// A path for a message. Those who read of a stored definition must not learn its folders.
fn told(url: &str) -> String {
    format!("\"{}\"", Path::new(url).file_name().unwrap_or_default().display())
}
