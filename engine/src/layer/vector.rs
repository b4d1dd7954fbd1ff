//! Vector layers: the features of one file, in memory.

use std::sync::Arc;

use async_trait::async_trait;
use tilery_geo::{Bounds, Crs, TileGrid};
use tilery_vector::centre;

use super::source::{LayerSource, StyleRequest};
use crate::Error;
use crate::analysis::FeatureSet;
use crate::cache_key::CacheKey;
use crate::features::{FeatureSource, InMemoryLayer};
use crate::metadata::{
    Details, SourceSummary, VectorLayer, described, dimension, fitting_zoom, vector_layer,
};
use crate::params::{FOR_ALL_RENDERED, FOR_DRAWING, FOR_LABELS, FOR_VECTORS, Format, Parameters};
use crate::source::{FilterMask, LonLat, SourceFiles, TableDetails, VectorSource};
use crate::style::{
    CompiledStyle, FeatureLayer, FeatureStyle, VectorStyle, merge_vector_parameters,
};

/// A layer of one [`VectorSource`].
#[derive(Debug)]
pub(crate) struct VectorFileLayer(pub(crate) Arc<VectorSource>);

#[async_trait(?Send)]
impl LayerSource for VectorFileLayer {
    fn kind_name(&self) -> &'static str {
        "a vector layer"
    }

    fn summary(&self, _: &TileGrid) -> SourceSummary {
        summary_of(&self.0, &self.0.details())
    }

    fn accepts(&self, parameter: &str) -> bool {
        accepts_for_vectors(parameter)
    }

    fn check_style(&self, parameters: &Parameters) -> Result<(), Error> {
        // Some faults show only with the data. The result is dropped, so any identity will do.
        let style = VectorStyle::parse(parameters, &self.0.schema(), Format::Png)?;
        style.bind(&self.0, self.0.fingerprint).map(drop)
    }

    fn vectors(&self) -> Option<&Arc<VectorSource>> {
        Some(&self.0)
    }

    fn files(&self) -> Option<&dyn SourceFiles> {
        Some(&*self.0)
    }

    fn has_features(&self) -> bool {
        true
    }

    fn styled_centre(&self, style: &Parameters) -> Option<LonLat> {
        self.0.centres.get(blake3::hash(style.one("filter")?.as_bytes()), || {
            centre(&self.0.degrees(&FilterMask::new(style, &self.0).ok()?)).map(Into::into)
        })
    }

    fn vector_layers(&self, name: &str, style: &Parameters) -> Result<Vec<VectorLayer>, Error> {
        Ok(vec![vector_layer(name, &self.0, style, dimension(&self.0))?])
    }

    async fn image_style(
        &self,
        request: &StyleRequest<'_>,
        format: Format,
    ) -> Result<Arc<CompiledStyle>, Error> {
        let ((parameters, identity), vectors) =
            (image_identity(request, &self.0, format), Arc::clone(&self.0));
        let compile = move || {
            VectorStyle::parse(&parameters, &vectors.schema(), format)?.bind(&vectors, identity)
        };
        request.layer.image_styles.compile_once(format, identity, compile).await
    }

    async fn feature_style(&self, request: &StyleRequest<'_>) -> Result<Arc<FeatureStyle>, Error> {
        let style =
            feature_style_of(request, &self.0, Arc::new(InMemoryLayer(Arc::clone(&self.0))))?;
        // Equal styles share one filter, and so its mask.
        let identity = style.identity;
        request
            .layer
            .feature_styles
            .get_or_compile(Format::Mvt, identity, async { Ok(style) })
            .await
    }

    async fn features(
        &self,
        _: &StyleRequest<'_>,
        _: Option<(Bounds, &Crs)>,
    ) -> Result<FeatureSet, Error> {
        Ok(Arc::clone(&self.0).into())
    }
}

pub(super) fn accepts_for_vectors(parameter: &str) -> bool {
    [FOR_ALL_RENDERED, FOR_VECTORS, FOR_DRAWING, FOR_LABELS]
        .iter()
        .any(|names| names.contains(&parameter))
}

/// A request's parameters over the saved style, and the identity of the image style that they make.
pub(super) fn image_identity(
    request: &StyleRequest<'_>,
    vectors: &VectorSource,
    format: Format,
) -> (Parameters, blake3::Hash) {
    let parameters =
        merge_vector_parameters(&request.overrides, &request.layer.style, vectors, format);
    let mut key = CacheKey::for_style(&vectors.fingerprint);
    let identity = key.field(&parameters).field(format.extension()).finish();
    (parameters, identity)
}

/// The vector tile style for a source whose features have the schema and the fingerprint of `vectors`.
pub(super) fn feature_style_of(
    request: &StyleRequest<'_>,
    vectors: &VectorSource,
    source: Arc<dyn FeatureSource>,
) -> Result<FeatureStyle, Error> {
    let (name, schema) = (request.layer.id.clone(), vectors.schema());
    let parameters = request.overrides.over(&request.layer.style);
    let identity = CacheKey::for_style(&vectors.fingerprint)
        .field(parameters.one("filter"))
        .field(parameters.one("fields"))
        .field(&*name)
        .finish();
    let (fields, filter) = (schema.shown_fields(&parameters)?, schema.filter(&parameters)?);
    Ok(FeatureStyle { layers: vec![FeatureLayer { name, source, fields, filter }], identity })
}

const WORLD: Bounds = Bounds { west: -180.0, south: -90.0, east: 180.0, north: 90.0 };

/// The range of a vector layer's maximum zoom. Features have no resolution, so it is at least
/// street level.
const VECTOR_ZOOMS: [u8; 2] = [14, 22];

pub(super) fn summary_of(vectors: &VectorSource, details: &TableDetails) -> SourceSummary {
    let (bounds, centre) = vectors.extent.unwrap_or((WORLD, (0.0, 0.0)));
    SourceSummary {
        bounds,
        centre,
        sample: centre,
        crs: Some(vectors.crs.clone()),
        zooms: (0, fitting_zoom(&bounds).saturating_add(4).clamp(VECTOR_ZOOMS[0], VECTOR_ZOOMS[1])),
        details: Details::Vector {
            feature_count: details.feature_count,
            vertex_count: details.vertex_count,
            geometry_types: details.geometry_types.iter().map(|kind| format!("{kind:?}")).collect(),
            fields: vectors.fields.iter().map(|field| described(&field.name, field)).collect(),
            format: details.format,
            table: vectors.table.clone(),
            notes: vectors.notes.clone(),
            size: details.size,
            computation: Box::default(),
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tilery_config::Settings;
    use tilery_render::{Rendered, Rgba};

    use super::*;
    use crate::layer::Services;
    use crate::tile::Viewport;

    /// The colour at each of three points, whose `n` is 1, 2 and 3, under a style of these rules.
    fn rendered(rules: &[&str], format: Format) -> Result<[Rgba; 3], Error> {
        let points = VectorSource::test_points(&[1, 2, 3].map(|n| json!({"n": n})));
        let style = VectorStyle::of_rules(rules, &points.schema(), format)
            .bind(&points, points.fingerprint)?;
        // Each point is at the centre of a square of 15 pixels a side.
        let bounds = Bounds { west: -0.5, south: -0.5, east: 2.5, north: 0.5 };
        let viewport = Viewport::new(Crs::wgs84(), bounds, (45, 15));
        let services = Services::start(&Settings::default())?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (Rendered::Pixels(image), _) = runtime.block_on(async {
            let plan = services.planner.plan_image(&style, &viewport, Format::WebP).await?;
            services.scheduler().render(plan, &style.latency).await
        })?
        else {
            panic!("a plan for WebP gives pixels");
        };
        Ok([7, 22, 37].map(|column| 7 * 45 + column).map(|pixel| {
            let [red, green, blue] = image.values::<u8>().as_chunks().0[pixel];
            [red, green, blue, image.alpha()[pixel]]
        }))
    }

    #[test]
    fn rules_are_drawn_in_order() {
        let (red, blue, clear) = ([255, 0, 0, 255], [0, 0, 255, 255], [0; 4]);
        let (low, high) = ("fill_color=red&filter=n<=2", "fill_color=blue&filter=n>=2");
        assert_eq!(rendered(&[low], Format::Png).unwrap(), [red, red, clear]);
        assert_eq!(rendered(&[low, high], Format::Png).unwrap(), [red, blue, blue]);
        assert_eq!(rendered(&[high, low], Format::Png).unwrap(), [red, red, blue]);
        let burned = r#"merge=max&attribute=n&colormap={"1":"blue"}&opacity=0.6"#;
        assert_eq!(
            rendered(&[low, burned], Format::Png).unwrap(),
            [[102, 0, 153, 255], red, clear]
        );
    }

    #[test]
    fn rules_that_give_values_cannot_be_combined() {
        assert!(matches!(rendered(&["", "attribute=n"], Format::Cog), Err(Error::BadParameter(_))));
        assert!(matches!(rendered(&[], Format::Png), Err(Error::BadParameter(_))));
    }
}
