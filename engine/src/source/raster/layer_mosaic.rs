//! Sources that are made of other layers' scenes.

use std::sync::Arc;

use super::model::{BandModel, BandType, check_member};
use super::{RasterSource, Scene};
use crate::Error;
use crate::source::FileOpener;

impl RasterSource {
    /// A mosaic of other layers' scenes. The layers are not empty, and pass [`Self::check_layer`].
    pub(crate) fn of_layers(
        layers: &[Arc<Self>],
        scenes: Vec<Arc<Scene>>,
        files: &FileOpener,
    ) -> Arc<Self> {
        let first = &layers[0].model;
        let mut model = if first.has_band_files() {
            let joined = |band: usize| {
                let of_layer = |model: &BandModel| {
                    let is_converted = model.bands.scaling[band] != first.bands.scaling[band];
                    let BandType { sample, nodata, .. } = model.types[band];
                    model.types[band].and(BandType::new(sample, nodata, is_converted))
                };
                let each = layers.iter().map(|layer| of_layer(&layer.model));
                each.fold(first.types[band], BandType::and)
            };
            BandModel::of_bands(
                (first.bands.clone(), first.aliases.clone()),
                (0..first.types.len()).map(joined).collect(),
                (Arc::clone(&first.placed), first.limits),
            )
        } else {
            // A file that is not open is known by its layer's model.
            let known = scenes.iter().filter_map(|scene| scene.file_bands());
            let unknown = layers.iter().filter(|layer| layer.has_items());
            let unknown = unknown.map(|layer| (layer.bands(), layer.model.sample, None));
            let described = (&first.bands, first.bits, first.limits);
            BandModel::of_files(described, Arc::clone(&first.placed), known.chain(unknown))
        };
        for field in layers.iter().flat_map(|layer| &layer.model.fields) {
            if model.fields.iter().all(|(name, _)| *name != field.0) {
                model.fields.push(field.clone());
            }
        }
        model.categorical.clone_from(&first.categorical);
        let mut mosaic = Self::of_scenes(scenes, Arc::new(model), true).following(layers);
        mosaic.opener.get_or_insert_with(|| Arc::new(files.clone()));
        Arc::new(mosaic)
    }

    /// Makes the source open the files of other layers as those do, and notice when they change.
    pub(super) fn following(mut self, layers: &[Arc<Self>]) -> Self {
        for layer in layers {
            self.opener = self.opener.or_else(|| layer.opener.clone());
            self.origin = self.origin.or_else(|| layer.origin.clone());
            self.stale_flags.extend_from_slice(&layer.stale_flags);
        }
        self.watch.add(layers.iter().map(|layer| &layer.watch));
        self
    }

    /// Checks that another layer's scenes can be in a mosaic with these.
    pub(crate) fn check_layer(&self, other: &Self) -> Result<(), Error> {
        let names = |source: &Self| source.bands().names.join(", ");
        if other.search.is_some() {
            Err(Error::Unusable("it is a search, whose scenes are not known beforehand".into()))
        } else if other.is_cube() {
            Err(Error::Unusable(
                "it is a cube; a Mosaic of a folder joins the files of cubes".into(),
            ))
        } else if self.model.has_band_files() != other.model.has_band_files() {
            Err(Error::Unusable("only one of it and the mosaic has a file for each band".into()))
        } else if self.model.has_band_files() && self.bands().names != other.bands().names {
            let (found, expected) = (names(other), names(self));
            Err(Error::Unusable(format!(
                "it has the bands {found} where the mosaic has {expected}"
            )))
        } else {
            check_member(self.bands(), other.bands())
        }
    }
}
