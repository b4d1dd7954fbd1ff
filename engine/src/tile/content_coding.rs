//! Vector tiles with and without gzip, each made once.
//!
//! The tile cache holds a tile as it was drawn or stored. The other coding is a second entry.

use bytes::Bytes;
use tilery_archive::{gzip, is_gzipped, unpack_tile};

use super::ImageRequest;
use crate::Error;
use crate::engine::Engine;

impl Engine {
    /// The bytes of a request's vector tile, gzipped or not as asked.
    pub async fn transcoded(
        &self,
        request: &ImageRequest,
        tile: Bytes,
        wants_gzip: bool,
    ) -> Result<Bytes, Error> {
        if is_gzipped(&tile) == wants_gzip {
            return Ok(tile);
        }
        let convert = move || -> Result<_, Error> {
            Ok(if wants_gzip { gzip(&tile)? } else { unpack_tile(tile.into())? })
        };
        // Keys are hashes, so the inverse of one is as good as another.
        self.tiles.get_or_convert(!request.key(), async { self.encode(convert).await? }).await
    }
}
