//! Layers of pre-rendered tiles, which are served as they are stored.

use std::sync::Arc;

use async_trait::async_trait;
use tilery_archive::TileCoord;
use tilery_geo::{Bounds, Crs, TileGrid, Transformer};
use tilery_vector::FieldType;

use super::Layer;
use super::source::{LayerSource, StyleRequest};
use crate::Error;
use crate::analysis::{Sampling, Statistics};
use crate::metadata::{Details, SourceSummary, VectorLayer};
use crate::params::{Format, Parameters, Query};
use crate::source::{SourceFiles, TileArchive};
use crate::tile::{Region, TileContent};

/// A layer of one [`TileArchive`].
#[derive(Debug)]
pub(crate) struct ArchiveLayer(pub(crate) Arc<TileArchive>);

#[async_trait(?Send)]
impl LayerSource for ArchiveLayer {
    fn kind_name(&self) -> &'static str {
        "an archive of finished tiles"
    }

    fn accepts(&self, _: &str) -> bool {
        false
    }

    fn check_style(&self, _: &Parameters) -> Result<(), Error> {
        Ok(())
    }

    fn archive(&self) -> Option<&Arc<TileArchive>> {
        Some(&self.0)
    }

    fn files(&self) -> Option<&dyn SourceFiles> {
        Some(&*self.0)
    }

    fn summary(&self, _: &TileGrid) -> SourceSummary {
        let about = self.0.archive.about();
        let ([west, south, east, north], centre) = (about.bounds, about.centre().into());
        let mercator = &TileGrid::standard()[0];
        let middle = |TileCoord { z, x, y }| {
            let (x, y) = mercator.tile_bounds(z, x, y)?.centre();
            Transformer::new(mercator.crs(), &Crs::wgs84()).apply(x, y)
        };
        SourceSummary {
            bounds: Bounds { west, south, east, north },
            centre,
            sample: self.0.sample.and_then(middle).unwrap_or(centre),
            crs: Some(mercator.crs().clone()),
            zooms: about.zooms.into(),
            details: Details::Archive {
                format: about.format.extension(),
                container: self.0.archive.container().name(),
                vector_layers: about.vector_layers.clone(),
                size: self.0.size,
            },
        }
    }

    /// The layers that the archive's metadata lists.
    fn vector_layers(&self, _: &str, _: &Parameters) -> Result<Vec<VectorLayer>, Error> {
        let listed =
            self.0.archive.about().vector_layers.as_ref().and_then(|layers| layers.as_array());
        let described = |layer: &serde_json::Value| {
            let fields = layer["fields"].as_object().into_iter().flatten().map(|(name, kind)| {
                let kind = match kind.as_str() {
                    Some("Number") => FieldType::Real,
                    Some("Boolean") => FieldType::Boolean,
                    _ => FieldType::Text,
                };
                (name.clone(), kind)
            });
            let id = layer["id"].as_str()?.to_owned();
            Some(VectorLayer { id, fields: fields.collect(), dimension: None })
        };
        Ok(listed.into_iter().flatten().filter_map(described).collect())
    }

    async fn statistics(
        &self,
        request: &StyleRequest<'_>,
        _: Sampling,
    ) -> Result<Statistics, Error> {
        Err(only_stored_tiles(request.layer))
    }
}

/// The stored tile that `region` names. The region has been validated against its tile matrix set.
pub(crate) fn stored_content(
    layer: &Layer,
    archive: &Arc<TileArchive>,
    region: Region<'_>,
    format: Format,
    query: Query<'_>,
) -> Result<TileContent, Error> {
    layer.source.check_kind(&Parameters::from_query(query)?)?;
    match region {
        Region::Tile { grid: tms, coord: [z, x, y], .. }
            if archive.has_format(format) && tms.is_none_or(|id| archive.has_tms(id)) =>
        {
            let coord = TileCoord { z: z as u8, x: x as u32, y: y as u32 };
            Ok(TileContent::Stored(Arc::clone(archive), coord, format))
        }
        _ => Err(only_stored_tiles(layer)),
    }
}

/// The error for asking an archive for anything but its stored tiles.
pub(crate) fn only_stored_tiles(layer: &Layer) -> Error {
    let (id, extension) = (&layer.id, layer.usual_format().extension());
    Error::BadParameter(format!(
        "\"{id}\" is an archive of finished tiles, and has only those: \
         /tiles/{{z}}/{{x}}/{{y}}.{extension} in WebMercatorQuad, with no style"
    ))
}
