//! Which values the overviews of a whole mosaic hold, and which requests may read them.

use std::sync::Arc;

use tilery_render::{Resampling, Selection};

use super::params::{AlphaUse, ValueParams};
use super::values::Values;
use crate::Error;
use crate::cache_key::CacheKey;
use crate::params::{FOR_DATA, Parameters};
use crate::source::{CellFiles, RasterSource};

/// A mosaic of files with up to this many bands has them all in its overviews.
const MAX_SHARED_BANDS: usize = 8;

/// The overviews that a style reads at low zooms.
#[derive(Debug)]
pub(crate) struct Overviews {
    /// The merged values that the cells hold.
    pub(crate) stored: Values,
    /// Where each of the style's bands is among those.
    bands: Vec<u32>,
    pub(crate) files: CellFiles,
    /// A hash of the saved style's part in the cells, and one of all that decides them but the scenes.
    pub(crate) family: blake3::Hash,
    pub(crate) key: blake3::Hash,
}

impl Values {
    /// Has the values of the layer `id` come from its overviews at low zooms, if it is large enough.
    ///
    /// Only the saved style has overviews, so that readers cannot fill the disk with those of others.
    pub(crate) fn use_overviews(
        &mut self,
        (id, rasters): (&str, &RasterSource),
        (parameters, saved): (&Parameters, &Parameters),
    ) {
        let Some(files) = rasters.lattice().and_then(|_| rasters.cell_files(id)) else { return };
        let is_saved = |name: &&str| parameters.all(name).eq(saved.all(name));
        let mut deciding = [FOR_DATA, &["pixel_selection"]].concat();
        deciding.extend(self.composite.is_some().then_some("unscale"));
        let all = rasters.bands().values();
        let has_all = self.composite.is_none()
            && self.selection == Some(Selection::First)
            && all.len() <= MAX_SHARED_BANDS
            && self.bands.iter().all(|band| all.contains(band));
        deciding.extend(["bidx", "bands", "expression"].into_iter().filter(|_| !has_all));
        if !deciding.iter().all(is_saved)
            || self.resampling == Resampling::Mode
            || rasters.model.is_grey
        {
            return;
        }
        // As in a file's own overviews, pictures are averaged, and other values only on request.
        let is_picture = rasters.model.sample.bytes() == 1 && rasters.bands().colour.is_some();
        let is_averaged = is_picture || self.resampling != Resampling::Nearest;
        let stored = self.merged_bands(
            if has_all { all } else { self.bands.clone() },
            if is_averaged { Resampling::Average } else { Resampling::Nearest },
        );
        let position =
            |band| stored.bands.iter().position(|other| other == band).unwrap_or(0) as u32;
        let family = CacheKey::for_style(&blake3::hash(b"overviews"))
            .field(saved.clone().only(&deciding))
            .finish();
        let shape = stored.first_shape(rasters, (1, 1));
        let mut key = CacheKey::new(&family);
        key.field(is_averaged)
            .field(stored.opaque)
            .field(shape.sample.name())
            .field(shape.missing.fill);
        key.field(stored.composite.as_deref());
        for &band in &stored.bands {
            let (layer, band) = (rasters.bands(), band as usize);
            key.field(&*layer.names[band]).field(layer.scaling[band]).field(band as u64);
        }
        let bands = self.bands.iter().map(position).collect();
        self.overviews =
            Some(Arc::new(Overviews { bands, files, family, key: key.finish(), stored }));
    }
}

impl Overviews {
    /// How to read a style's bands from a mosaic of cells, or else all the cells' bands.
    pub(crate) fn reading(
        &self,
        cells: &RasterSource,
        style: Option<&Values>,
    ) -> Result<Values, Error> {
        let params = ValueParams {
            bands: style.map(|_| self.bands.clone()).unwrap_or_default(),
            resampling: Some(style.unwrap_or(&self.stored).resampling),
            alpha: AlphaUse::None,
            ..ValueParams::default()
        };
        Values::new(&params, cells)
    }
}
