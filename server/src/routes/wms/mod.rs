//! WMS 1.3.0 and 1.1.1: for all layers, or for one in a style. A map is a window of a stack.

mod capabilities;
mod exception;
mod layer_entry;
mod openapi;
mod params;
mod style;

use std::sync::Arc;
use std::time::Instant;

use actix_web::{HttpRequest, HttpResponse};
use tilery_engine::{
    Accepted, CatalogView, Format, Layer, Parameters, Query, Region, StyleUse, checked_bounds,
};
use tilery_geo::Affine;

use self::capabilities::Capabilities;
pub(super) use self::openapi::Api;
use self::params::{Operation, Version, WmsParams};
use super::forwarded_query::ForwardedQuery;
use super::ows::{Exception, InfoFormat, Listings, PixelInfo};
use super::tilejson::checked_tileset;
use super::{LayerRef, Reply, State, images, legends, run_blocking};

type Answer = Result<HttpResponse, Exception>;

/// One request.
struct Call<'a> {
    request: &'a HttpRequest,
    state: &'a State,
    /// `None` for the service of all layers.
    layer_ref: Option<LayerRef<'a>>,
    params: WmsParams<'a>,
}

pub(super) async fn answer(
    request: &HttpRequest,
    state: &State,
    layer_ref: Option<LayerRef<'_>>,
) -> Reply {
    let params = WmsParams::of_query(Query(request.query_string()));
    let call = Call { request, state, layer_ref, params };
    let outcome = match call.params.operation() {
        Ok(Operation::Capabilities) => call.capabilities().await,
        Ok(Operation::FeatureInfo) => call.feature_info().await,
        Ok(Operation::Legend) => call.legend().await,
        Ok(Operation::Map) => match call.map().await {
            Err(failure) => exception::as_image(&state.engine, &call.params, failure).await,
            map => map,
        },
        Err(failure) => Err(failure),
    };
    outcome.map_err(|failure| exception::report(failure, call.params.version()))
}

/// A layer's name in WMS, where a comma separates names.
fn name_of(layer: &Layer) -> String {
    layer.id().replace(',', "_")
}

impl Call<'_> {
    async fn capabilities(&self) -> Answer {
        let (request, state, version) = (self.request, self.state, self.params.version());
        let mut document = Capabilities {
            engine: Arc::clone(&state.engine),
            catalog: state.catalog(request),
            base: state.base(request),
            version,
            title: "Tilery".into(),
            path: "/wms".into(),
            style: self.params.style()?,
        };
        let media_type = version.capabilities_type();
        let Some(layer_ref) = self.layer_ref else {
            Parameters::from_query(document.style.query())?;
            // A cache buster must not make the server write the document anew.
            let rendering = Accepted { style: StyleUse::Whole, route: &[] };
            document.style = (document.style)
                .retaining(|name, _| rendering.takes(name.rsplit('.').next().unwrap_or(name)));
            let variant = format!("WMS {} {}", version.name(), document.style.query().0);
            let write = move |layers: Vec<Arc<Layer>>| document.write(&layers).into_bytes();
            return Ok(Listings::respond(request, state, (variant, media_type), write).await?);
        };
        let layer = layer_ref.find(&document.catalog).await?;
        // An archive has tiles, and so passes the check of those, but no windows.
        layer.tile_style(state.engine.services(), Format::Png, document.style.query()).await?;
        let tileset =
            checked_tileset(state, Arc::clone(&layer), Format::Png, &document.style).await?;
        (document.title, document.path) = (tileset.title, format!("{}/wms", tileset.address));
        let xml = run_blocking(move || document.write(&[layer])).await?;
        Ok(HttpResponse::Ok().content_type(media_type).body(xml))
    }

    async fn map(&self) -> Answer {
        let (params, engine, started) = (&self.params, &self.state.engine, Instant::now());
        let catalog = self.state.catalog(self.request);
        let (window, format) = (params.window(engine)?, params.format()?);
        let names = self.names("Layers")?;
        let layer = self.layer(&catalog, ("Layers", &names)).await?;
        let mut style = params.style()?;
        let listed: Vec<_> = names.split(',').collect();
        for (name, chosen) in listed.iter().zip(params.styles(listed.len())?) {
            let Some(chosen) = chosen else { continue };
            let member = self.layer(&catalog, ("Layers", name)).await?;
            let prefix = if listed.len() > 1 { format!("{name}.") } else { String::new() };
            style = style::with_named(&style, (&member, &prefix), chosen)?;
        }
        let style = style::with_dimensions(style, &layer, params)?;
        let size = [window.size.0, window.size.1].map(u64::from);
        let region = Region::Window { crs: Some(window.crs_name), bounds: window.bounds, size };
        let wanted = (engine.request(&layer, region, format, style.query()).await?)
            .presented(params.pixel_ratio(), params.background(format)?);
        catalog.check_image(&layer, &wanted)?;
        let image = async { Ok((engine.tiles().image(&wanted).await?, format.media_type())) };
        Ok(images::respond(self.request, self.state, (wanted.key(), started), image).await?)
    }

    async fn feature_info(&self) -> Answer {
        let (params, engine) = (&self.params, &self.state.engine);
        let catalog = self.state.catalog(self.request).for_data();
        let (window, format) = (params.window(engine)?, params.info_format()?);
        let ((width, height), limit) = (window.size, params.feature_count()?.to_string());
        let pixels =
            Affine::north_up(checked_bounds("bbox", window.bounds, &window.crs)?, width, height);
        let mut info = PixelInfo::new(&window.crs, &pixels, params.pixel(window.size)?);
        info.describes_bands = true;
        let queried = self.names("Query_Layers")?;
        let shown = self.names("Layers").unwrap_or_else(|_| queried.clone());
        let (shown, count): (Vec<_>, _) = (shown.split(',').collect(), queried.split(',').count());
        let limited = engine.limits().max_stack_layers();
        let listed = limited.check(count, format_args!("{count} layers are queried"));
        listed.map_err(|excess| Exception::invalid("Query_Layers", excess.0))?;
        let (given, named) = (params.style()?, params.styles(shown.len())?);
        for name in queried.split(',') {
            let layer = self.layer(&catalog, ("Query_Layers", name)).await?;
            if !layer.answers_points() {
                let cause = format!("\"{name}\" has no values or features to give");
                return Err(Exception::new("LayerNotQueryable", "Query_Layers", cause));
            }
            let mut style = if shown.len().max(count) > 1 {
                ForwardedQuery::of(Query(&layer.share_of(given.query())), &[])
            } else {
                given.clone()
            };
            if let Some(chosen) = shown.iter().position(|&it| it == name).and_then(|at| named[at]) {
                style = style::with_named(&style, (&layer, ""), chosen)?;
            }
            let style = style::with_dimensions(style, &layer, params)?.with("limit", &limit);
            info.add(engine, layer, style).await?;
        }
        Ok(info.respond(format.unwrap_or(InfoFormat::Text)))
    }

    async fn legend(&self) -> Answer {
        let (params, catalog) = (&self.params, self.state.catalog(self.request));
        let is_json = params.is_legend_json()?;
        let layer = self.layer(&catalog, ("Layer", &self.names("Layer")?)).await?;
        let mut style = params.style()?;
        if let Some(chosen) = params.legend_style() {
            style = style::with_named(&style, (&layer, ""), chosen)?;
        }
        let style = style::with_dimensions(style, &layer, params)?;
        let legend = layer.legend(self.state.engine.services(), style.query()).await?;
        let mut response = legends::cacheable(self.state);
        Ok(if is_json {
            response.json(legend)
        } else {
            response.content_type(Format::Png.media_type()).body(legend.png())
        })
    }

    /// The comma-separated names under a key. A layer's own service needs none, and has just one.
    fn names(&self, key: &str) -> Result<String, Exception> {
        match self.layer_ref {
            Some(_) => Ok(self.params.0.get(key).unwrap_or_default().replace(',', "_")),
            None => self.params.0.needed(key).map(str::to_owned),
        }
    }

    /// The layer, or the stack of layers, that [`Self::names`] gave for a key.
    async fn layer(
        &self,
        catalog: &CatalogView,
        (key, names): (&str, &str),
    ) -> Result<Arc<Layer>, Exception> {
        let Some(layer_ref) = self.layer_ref else {
            let found = catalog.layer(names).await;
            return found.map_err(|error| exception::of_lookup(key, error));
        };
        let layer = layer_ref.find(catalog).await?;
        let name = name_of(&layer);
        if names.is_empty() || names == name {
            return Ok(layer);
        }
        Err(Exception::not_among(key, names, &[&name]).coded("LayerNotDefined"))
    }
}

impl Version {
    fn capabilities_type(self) -> &'static str {
        self.pick("application/vnd.ogc.wms_xml", "text/xml")
    }

    fn exception_type(self) -> &'static str {
        self.pick("application/vnd.ogc.se_xml", "text/xml")
    }
}
