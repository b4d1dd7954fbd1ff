//! Reads the sprites that a MapLibre style names, within what the operator allows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value as Json;
use tokio::sync::OnceCell;

use super::definition::{MapDefinition, unusable};
use crate::Error;
use crate::cache_key::CacheKey;
use crate::source::{FileOpener, LinkReader, is_remote};
use crate::style::map::Sprite;
use crate::threads::blocking;

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_SHEETS: usize = 16;
/// The id of the sheet whose images have no prefix.
const DEFAULT_ID: &str = "default";

/// A style's sprite sheets. Remote ones are read for the first image, so that a server starts without them.
#[derive(Debug)]
pub(super) struct Sprites {
    /// Each sheet's id, and its address without the extension.
    pub(super) sheets: Vec<(String, String)>,
    /// The names of images that the style writes out.
    names: BTreeSet<String>,
    reader: LinkReader,
    loaded: OnceCell<LoadedSprites>,
}

#[derive(Debug)]
pub(super) struct LoadedSprites {
    /// The images for the pixel ratios 1 and 2.
    pub(super) by_ratio: [Arc<Sprite>; 2],
    /// The files by the names under which they are served, such as `default@2x.png`.
    pub(super) files: BTreeMap<String, Bytes>,
    pub(super) identity: blake3::Hash,
}

impl Sprites {
    /// Blocks.
    pub(super) fn open(
        definition: &MapDefinition,
        names: BTreeSet<String>,
        files: &FileOpener,
    ) -> Result<Self, Error> {
        let listed = match &definition.style["sprite"] {
            Json::String(url) => Some(vec![(DEFAULT_ID, url.as_str())]),
            Json::Array(sheets) if sheets.len() <= MAX_SHEETS => {
                sheets.iter().map(|sheet| sheet["id"].as_str().zip(sheet["url"].as_str())).collect()
            }
            _ => None,
        };
        let listed = listed.ok_or_else(|| {
            unusable(format_args!(
                "\"sprite\" must be an address, or up to {MAX_SHEETS} objects with an id and a url"
            ))
        })?;
        let reader = files.link_reader(definition.file.as_deref())?;
        let resolved = |(id, url): (&str, &str)| Ok((id.to_owned(), reader.resolve(url)?));
        let sheets = listed.into_iter().map(resolved).collect::<Result<Vec<_>, Error>>();
        let sheets = sheets.map_err(|cause| unusable(format_args!("its sprite: {cause}")))?;
        sheets.iter().try_for_each(|(_, url)| reader.check(&with_suffix(url, ".json")))?;
        let is_local = !sheets.iter().any(|(_, url)| is_remote(url));
        let loaded =
            OnceCell::new_with(is_local.then(|| load(&reader, &sheets, &names)).transpose()?);
        Ok(Self { sheets, names, reader, loaded })
    }

    pub(super) async fn loaded(&self) -> Result<&LoadedSprites, Error> {
        let read = || {
            let (reader, sheets) = (self.reader.clone(), self.sheets.clone());
            let names = self.names.clone();
            blocking(move || load(&reader, &sheets, &names))
        };
        self.loaded.get_or_try_init(read).await
    }

    /// A note for each image that the sprite is known to lack.
    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let sprites = self.loaded.get().into_iter().flat_map(|loaded| &loaded.by_ratio);
        let missing: BTreeSet<_> = sprites.flat_map(|sprite| sprite.missing()).collect();
        missing.into_iter().map(|name| format!("the sprite has no image \"{name}\""))
    }
}

/// An address with a suffix on its path, which in a URL comes before the query.
fn with_suffix(url: &str, suffix: &str) -> String {
    match url.split_once('?').filter(|_| is_remote(url)) {
        Some((path, query)) => format!("{path}{suffix}?{query}"),
        None => format!("{url}{suffix}"),
    }
}

fn load(
    reader: &LinkReader,
    sheets: &[(String, String)],
    names: &BTreeSet<String>,
) -> Result<LoadedSprites, Error> {
    let (mut by_ratio, mut files) = (<[Sprite; 2]>::default(), BTreeMap::new());
    let mut key = CacheKey::new(&blake3::hash(b"sprite"));
    for (id, url) in sheets {
        let read = |ratio: &str| {
            let file = |extension| {
                reader.read(&with_suffix(url, &format!("{ratio}.{extension}")), MAX_FILE_BYTES)
            };
            Ok::<_, Error>([file("json")?, file("png")?].map(Bytes::from))
        };
        let plain = read("")?;
        let doubled = match read("@2x") {
            // Many sprites have only one size.
            Err(Error::Unusable(_)) => plain.clone(),
            doubled => doubled?,
        };
        let prefix = if id == DEFAULT_ID { String::new() } else { format!("{id}:") };
        for (sprite, (ratio, [index, png])) in
            by_ratio.iter_mut().zip([("", plain), ("@2x", doubled)])
        {
            let added = sprite.add_sheet(&prefix, &index, &png);
            added.map_err(|cause| unusable(format_args!("the sprite \"{id}{ratio}\": {cause}")))?;
            key.bytes(&index).bytes(&png);
            files.extend([(format!("{id}{ratio}.json"), index), (format!("{id}{ratio}.png"), png)]);
        }
    }
    // Looking them up records those that are missing, before anything is drawn.
    for (sprite, name) in by_ratio.iter().flat_map(|it| names.iter().map(move |name| (it, name))) {
        sprite.get(name);
    }
    Ok(LoadedSprites { by_ratio: by_ratio.map(Arc::new), files, identity: key.finish() })
}
