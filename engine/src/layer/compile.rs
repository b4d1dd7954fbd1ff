//! Compiles a query into a layer's style, and into a validated request for an image.

use std::sync::Arc;

use super::Layer;
use super::archive::stored_content;
use super::source::{Services, StyleRequest};
use crate::Error;
use crate::params::{FOR_DATA, Format, Parameters, Query, parameter_name};
use crate::style::{CompiledStyle, FeatureStyle, TileStyle};
use crate::tile::{ImageRequest, Region, TileContent, Viewport};

impl Layer {
    /// Validates a request for an image of `region`, whose pixels `viewport` describes.
    pub(crate) async fn image_request(
        &self,
        services: &Services,
        (region, viewport): (Region<'_>, Viewport),
        format: Format,
        query: Query<'_>,
    ) -> Result<ImageRequest, Error> {
        let content = match self.source.archive() {
            Some(archive) => stored_content(self, archive, region, format, query)?,
            None => TileContent::Rendered(self.tile_style(services, format, query).await?),
        };
        Ok(ImageRequest::new(content, viewport))
    }

    /// The compiled style of the layer's tiles in a format.
    pub async fn tile_style(
        &self,
        services: &Services,
        format: Format,
        query: Query<'_>,
    ) -> Result<TileStyle, Error> {
        Ok(match format {
            Format::Mvt => TileStyle::Features(self.feature_style(services, query).await?),
            _ => TileStyle::Image(self.image_style(services, format, query).await?, format),
        })
    }

    pub(crate) async fn image_style(
        &self,
        services: &Services,
        format: Format,
        query: Query<'_>,
    ) -> Result<Arc<CompiledStyle>, Error> {
        if let Some(style) = self.image_styles.get(format, query.0) {
            return Ok(style);
        }
        self.check_prefixes(query)?;
        // Boxed, so that a tile whose style is cached does not pay for the size of these futures.
        let style = match self.source.stack() {
            Some(stack) => Box::pin(stack.compile_image(services, self, format, query)).await?,
            None => {
                Box::pin(self.compile_image(services, Parameters::from_query(query)?, format))
                    .await?
            }
        };
        Ok(self.image_styles.insert(format, query.0, style))
    }

    pub(crate) async fn feature_style(
        &self,
        services: &Services,
        query: Query<'_>,
    ) -> Result<Arc<FeatureStyle>, Error> {
        if let Some(style) = self.feature_styles.get(Format::Mvt, query.0) {
            return Ok(style);
        }
        self.check_prefixes(query)?;
        let style = match self.source.stack() {
            Some(stack) => Box::pin(stack.compile_features(services, self, query)).await?,
            None => {
                Box::pin(self.compile_features(services, Parameters::from_query(query)?)).await?
            }
        };
        Ok(self.feature_styles.insert(Format::Mvt, query.0, style))
    }

    /// The cached image style of another API's parameters, or else the result of `compile`.
    /// `key` holds all that decides the style, and starts with `#` so that it equals no query.
    pub async fn cached_style<E>(
        &self,
        key: &str,
        compile: impl AsyncFnOnce() -> Result<CompiledStyle, E>,
    ) -> Result<Arc<CompiledStyle>, E> {
        if let Some(style) = self.image_styles.get(Format::Png, key) {
            return Ok(style);
        }
        Ok(self.image_styles.insert(Format::Png, key, Arc::new(Box::pin(compile()).await?)))
    }

    /// Compiles the image style of any layer but a stack.
    pub(crate) async fn compile_image(
        &self,
        services: &Services,
        overrides: Parameters,
        format: Format,
    ) -> Result<Arc<CompiledStyle>, Error> {
        let request = self.style_request(services, overrides)?;
        if request.overrides.one("fields").is_some() {
            let cause =
                "an image has none; it is for vector tiles, features, /point and /statistics";
            return Err(Error::parameter("fields", cause));
        }
        self.source.image_style(&request, format).await
    }

    /// Compiles the vector tile style of any layer but a stack.
    pub(crate) async fn compile_features(
        &self,
        services: &Services,
        overrides: Parameters,
    ) -> Result<Arc<FeatureStyle>, Error> {
        self.source.feature_style(&self.style_request(services, overrides)?).await
    }

    /// Makes a [`StyleRequest`], refusing parameters that are for another kind of layer.
    pub(crate) fn style_request<'a>(
        &'a self,
        services: &'a Services,
        overrides: Parameters,
    ) -> Result<StyleRequest<'a>, Error> {
        let has_contours = overrides.over(&self.style).has_contours();
        self.source.check_kind_with(&overrides, has_contours).map(|()| StyleRequest {
            services,
            layer: self,
            overrides,
        })
    }

    /// Refuses parameters of the form `ID.name`, which address one layer of a stack, unless this is
    /// a stack.
    pub fn check_prefixes(&self, query: Query<'_>) -> Result<(), Error> {
        if self.source.stack().is_some() {
            return Ok(());
        }
        query.pairs().try_for_each(|(name, _)| match name.rsplit_once('.') {
            Some((_, rest))
                if parameter_name(&name).is_none() && parameter_name(rest).is_some() =>
            {
                let kind = self.source.kind_name();
                let cause = format!("a prefix names a layer of a stack, and this is {kind}");
                Err(Error::parameter(&name, format!("{cause}; use \"{rest}\"")))
            }
            _ => Ok(()),
        })
    }

    /// Adds the saved style's nodata, alpha, mask and choice of scenes, which are all that statistics
    /// take from it.
    pub(crate) fn with_saved_data(&self, overrides: &Parameters) -> Parameters {
        overrides.over(&self.style.clone().only(FOR_DATA))
    }
}
