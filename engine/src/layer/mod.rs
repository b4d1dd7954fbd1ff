//! Layers: a source with an id and a saved style. Each kind of source has a file or a folder here.

mod archive;
mod compile;
mod computed;
mod definition;
mod describe;
mod dimensions;
mod extent;
mod feature_table;
mod file;
mod id;
mod map;
mod overlay;
mod pages;
mod plain_table;
mod queries;
mod raster;
mod record;
mod source;
mod stack;
mod vector;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use tilery_decode::DecodeError;
use tilery_geo::TileGrid;

use self::archive::only_stored_tiles;
pub use self::definition::Definition;
pub(crate) use self::definition::{
    Content, MAX_DEFINITION_BYTES, parse_definition, read_definition,
};
pub(crate) use self::extent::Extent;
pub(crate) use self::feature_table::TableLayer;
pub(crate) use self::file::{SourceDefinition, layer_source};
pub(crate) use self::id::{MAX_ID_LENGTH, check_id, is_id_character};
pub(crate) use self::map::MapDefinition;
pub(crate) use self::overlay::Overlay;
pub use self::overlay::operation_names;
pub(crate) use self::raster::RasterLayer;
pub use self::raster::{raster_values, stretch_statistics};
pub(crate) use self::record::{OpenContext, Rank, Record, parse_record};
use self::source::LayerSource;
pub use self::source::{Services, SharedSource};
pub(crate) use self::stack::Stack;
use crate::Error;
use crate::params::{
    FOR_ALL_RENDERED, FOR_CONTOURS, FOR_CUBES, FOR_OVERLAYS, FOR_RASTERS, FOR_SCENES, Format,
    Parameters,
};
use crate::source::{Dataset, LayerOptions, SourceFiles, VectorSource, Watch};
use crate::style::{CompiledStyle, FeatureStyle, StyleCache};

/// A layer. It is immutable: replacing or restyling makes a new one, so a request sees one version.
#[derive(Debug)]
pub struct Layer {
    pub(crate) id: String,
    /// The URL path under which the layer's routes lie.
    pub(crate) address: String,
    pub(crate) options: LayerOptions,
    /// What the layer shows.
    pub source: SharedSource,
    /// The saved style, used for each parameter that a request leaves out.
    pub style: Parameters,
    pub(crate) image_styles: StyleCache<CompiledStyle>,
    pub(crate) feature_styles: StyleCache<FeatureStyle>,
}

impl Layer {
    /// A layer with no saved style.
    pub fn new(id: &str, options: LayerOptions, source: SharedSource) -> Self {
        let features = source.feature_count();
        let steps = source.rasters().and_then(|rasters| Some(rasters.cube()?.step_count()));
        Self {
            id: id.into(),
            address: format!("/layers/{id}"),
            options,
            source,
            style: Parameters::default(),
            image_styles: steps.map_or_else(|| StyleCache::new(features), StyleCache::for_steps),
            feature_styles: StyleCache::new(features),
        }
    }

    /// The layer's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The layer's title, or else its id.
    pub fn title(&self) -> &str {
        self.options.title.as_deref().unwrap_or(&self.id)
    }

    /// The layer's saved style, as JSON.
    pub fn style(&self) -> serde_json::Value {
        self.style.to_json()
    }

    /// The path or URL of the file behind the layer.
    pub fn source_path(&self) -> Result<&Path, Error> {
        let file = self.source.files().and_then(SourceFiles::main_file);
        file.map(|(path, _)| path).ok_or_else(|| {
            Error::NotFound(format!(
                "\"{}\" is made of several files, of other layers or of a database's rows, and has no one source file",
                self.id
            ))
        })
    }

    /// Opens the local file behind the layer. Fails if it has been replaced. Blocks.
    pub fn open_source(&self) -> Result<File, Error> {
        self.source_path()?;
        let source = self.source.files().and_then(SourceFiles::main_source);
        let opened = source.ok_or(DecodeError::Changed).and_then(|source| source.open_local());
        opened
            .map_err(|error| Error::Unusable(format!("the layer's file cannot be opened: {error}")))
    }

    /// A file name for downloads of the layer's file.
    pub fn source_name(&self) -> String {
        let file = self.source.files().and_then(SourceFiles::main_file);
        format!("{}.{}", self.id, file.map_or("tif", |(_, extension)| extension))
    }

    /// Whether this is a table with no geometry, which has no map.
    pub fn is_plain_table(&self) -> bool {
        self.source.rows().is_some()
    }

    /// Whether this is a vector layer, or an overlay of two.
    pub fn has_features(&self) -> bool {
        self.source.has_features()
    }

    /// The format of the stored tiles, if the layer is an archive.
    pub fn stored_format(&self) -> Option<Format> {
        self.source.archive().map(|archive| archive.format)
    }

    /// The tile matrix set of the layer's tiles, if it is an archive.
    pub fn stored_tms(&self) -> Option<&'static TileGrid> {
        self.source.archive().map(|archive| archive.tms())
    }

    /// The format of the layer's tiles when a request names none.
    pub fn usual_format(&self) -> Format {
        self.stored_format().unwrap_or(Format::Png)
    }

    /// The layer's features in memory, or an error which says that `what` needs a vector layer. Blocks.
    pub fn vectors(&self, what: &str) -> Result<Arc<VectorSource>, Error> {
        self.source.load_vectors()?.ok_or_else(|| self.needs_vectors(what))
    }

    /// Makes missing overviews be built in `folder`, for a command that only reads the store.
    pub fn derive_in(&self, folder: &Path) {
        self.source.members().into_iter().for_each(|member| member.derive_in(folder));
        self.source.rasters().inspect(|rasters| rasters.derive_in(folder));
    }

    fn needs_vectors(&self, what: &str) -> Error {
        let (id, kind) = (&self.id, self.source.kind_name());
        Error::BadParameter(format!("\"{id}\" is {kind}, and {what} needs a vector layer"))
    }

    /// The error for asking this kind of layer for `what`, which it cannot render or measure.
    fn lacks(&self, what: &str) -> Error {
        if self.source.archive().is_some() {
            only_stored_tiles(self)
        } else if self.is_plain_table() {
            Error::BadParameter(format!(
                "\"{}\" is a table with no geometry; a Join adds it to a vector layer",
                self.id
            ))
        } else {
            self.needs_vectors(what)
        }
    }
}

impl dyn LayerSource {
    /// The watches on the remote files of this source and of its members.
    pub fn watches(&self) -> Vec<&Watch> {
        let watch = self.files().map(SourceFiles::watch).filter(|watch| !watch.is_empty());
        watch
            .into_iter()
            .chain(self.members().into_iter().flat_map(|layer| layer.source.watches()))
            .collect()
    }

    /// Whether any of the source's files, excluding its members', has changed since it was opened.
    pub(crate) fn has_changed(&self) -> bool {
        self.files().is_some_and(SourceFiles::has_changed)
    }

    /// Removes an uploaded file, once no request reads it any more.
    pub(crate) fn discard(&self) {
        self.files().inspect(|files| files.discard());
        self.table().inspect(|table| table.discard());
        self.rasters().and_then(|rasters| rasters.cube()).inspect(|cube| cube.discard());
    }

    /// The dataset, if the source is a single raster file.
    pub(crate) fn single_raster(&self) -> Option<&Arc<Dataset>> {
        self.rasters()?.single_file()
    }

    /// A hash that changes with any of the files that the source shows.
    pub fn fingerprint(&self) -> blake3::Hash {
        let content = self
            .rasters()
            .map(|rasters| rasters.fingerprint)
            .or(self.table().map(|table| table.sample().fingerprint));
        content.unwrap_or_else(|| {
            let members = self.members().into_iter().map(|layer| layer.source.fingerprint());
            let parts = members.chain(self.map().map(|map| map.fingerprint));
            let members = parts.flat_map(|part| *part.as_bytes());
            blake3::hash(&members.collect::<Vec<_>>())
        })
    }

    /// Checks that the parameters make a valid style for the source.
    pub(crate) fn check(&self, parameters: &Parameters) -> Result<(), Error> {
        self.check_kind(parameters)?;
        parameters.blending()?;
        self.check_style(parameters)
    }

    /// Refuses a parameter that is for another kind of layer.
    pub(crate) fn check_kind(&self, parameters: &Parameters) -> Result<(), Error> {
        self.check_kind_with(parameters, parameters.has_contours())
    }

    /// As [`Self::check_kind`], for part of a style that may draw contours, which take a stroke.
    fn check_kind_with(&self, parameters: &Parameters, has_contours: bool) -> Result<(), Error> {
        let accepts =
            |name: &str| self.accepts(name) || (has_contours && FOR_CONTOURS.contains(&name));
        let Some(name) = parameters.first_refused(accepts) else { return Ok(()) };
        if let Some(rasters) =
            self.rasters().filter(|_| FOR_SCENES.contains(&name) || FOR_CUBES.contains(&name))
        {
            rasters.check_picking(name)?;
        }
        let kinds = [
            (FOR_RASTERS, "rasters"),
            (&FOR_SCENES[..2], "mosaics that have dates"),
            (FOR_CUBES, "NetCDF, Zarr and GRIB cubes"),
            (FOR_OVERLAYS, "overlays"),
            (FOR_ALL_RENDERED, "layers that are rendered"),
        ];
        let kind = kinds
            .into_iter()
            .find(|(names, _)| names.contains(&name))
            .map_or("vector layers", |(_, kind)| kind);
        Err(Error::parameter(name, format!("it is for {kind}, and this is {}", self.kind_name())))
    }

    /// The subset of the parameters that the source accepts.
    pub(crate) fn suiting(&self, parameters: &Parameters) -> Parameters {
        parameters.filtered(|name| self.accepts(name))
    }

    /// How many features or scenes a compiled style of this source may hold values for.
    fn feature_count(&self) -> usize {
        let members = self.members().into_iter().map(|layer| layer.source.feature_count());
        let scenes = self.rasters().map(|rasters| rasters.scenes.len());
        self.vectors().map(|vectors| vectors.shapes.len()).or(scenes).unwrap_or(members.sum())
    }
}
