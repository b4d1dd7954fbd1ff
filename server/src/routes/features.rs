//! A vector layer's features, streamed as they are encoded.

use std::io::{self, BufWriter, Write};

use actix_web::web::Bytes;
use actix_web::{HttpRequest, HttpResponse};
use futures_util::{StreamExt, stream};
use tilery_engine::{Engine, Error, FeatureFormat, Layer, Query, Style};
use tokio::sync::mpsc;

use super::{Reply, numbers};

/// Chunks that are buffered for a slow client.
const CHUNKS_AHEAD: usize = 4;

struct ChunkSender(mpsc::Sender<io::Result<Bytes>>);

impl Write for ChunkSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes)));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A vector layer's features.
#[utoipa::path(
    get, path = "/layers/{id}/features.{format}", tag = "Reading", operation_id = "features",
    params(
        ("format" = String, Path, pattern = "^(geojson|fgb)$", description = "GeoJSON in WGS 84, or FlatGeobuf in the layer's CRS"),
        ("bbox" = Option<String>, Query, description = "`west,south,east,north`: only the features that touch it"),
        ("crs" = Option<String>, Query, description = "The CRS of `bbox`; EPSG:4326 by default"),
        ("dissolve" = Option<String>, Query, description = "A field to dissolve by: features that share its value are merged"),
        ("offset" = Option<u64>, Query), ("limit" = Option<u64>, Query), Style,
    ),
    responses((status = 200, description = "The features", content((Object = "application/geo+json"), ("application/flatgeobuf")))),
)]
pub(super) async fn export(
    request: &HttpRequest,
    engine: &Engine,
    layer: &Layer,
    format: FeatureFormat,
) -> Reply {
    let query = Query(request.query_string());
    let bbox = query.get("bbox").map(|text| numbers(&text, "a bbox: west,south,east,north"));
    let permit = engine.admit_long_request()?;
    let export = layer.export(engine.services(), bbox.transpose()?, query).await?;
    let mut response = HttpResponse::Ok();
    if let Some(([left, right], backend)) = export.repaired() {
        response.insert_header(("x-tilery-repaired", format!("{left},{right}")));
        response.insert_header(("x-tilery-backend", backend.name()));
    }
    let (sender, mut chunks) = mpsc::channel(CHUNKS_AHEAD);
    // A thread of its own, since it waits for the client and must not use up a shared pool.
    let write = move || {
        let _permit = permit;
        let mut out = BufWriter::new(ChunkSender(sender.clone()));
        let written = export.write(format, &mut out).and_then(|()| out.flush());
        // The start of a file that then failed is not sent, so that the error can have its status.
        drop(out.into_parts());
        if let Err(error) = written {
            sender.blocking_send(Err(error)).ok();
        }
    };
    std::thread::Builder::new().name("export".into()).spawn(write).map_err(Error::from)?;
    let first = chunks
        .recv()
        .await
        .transpose()
        .map_err(|error| error.downcast().unwrap_or_else(Error::from))?;
    let body = stream::iter(first.map(Ok))
        .chain(stream::poll_fn(move |context| chunks.poll_recv(context)));
    Ok(response.content_type(format.media_type()).streaming(body))
}
