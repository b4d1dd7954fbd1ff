//! Tells the catalog formats from other files, and gives each to its reader.

use std::borrow::Cow;
use std::io::{self, Read, Seek, SeekFrom};

use flate2::read::MultiGzDecoder;
use tilery_config::{Encoding, Lease, Limits, decode_text, decode_utf8};

use crate::builder::Builder;
use crate::error::{CatalogError, Result};
use crate::stac::{self, Api, Document};
use crate::{Catalog, MosaicJson};

/// How much of a JSON file or a Parquet footer is searched for the keys that mark a catalog. With
/// sorted keys, an item's version comes after all its assets.
const SEARCHED_BYTES: u64 = 1 << 20;
const PARQUET: &[u8] = b"PAR1";
const GZIP: &[u8] = &[0x1f, 0x8b];

/// What a catalog's file holds.
#[derive(Debug)]
pub enum Content {
    /// One STAC item.
    Item(Catalog),
    /// The items of a STAC catalog, collection or item collection, or of stac-geoparquet.
    Items(Catalog),
    /// A MosaicJSON.
    Mosaic(MosaicJson),
    /// The landing page of a STAC API.
    Api(Api),
}

/// Reads the documents that a catalog links to.
pub trait Links {
    /// What ends the reading of the whole catalog, such as a link that is not allowed.
    type Error: From<CatalogError>;

    /// For each URL or path, the file's bytes, or why it is left out.
    fn read_all(&self, hrefs: &[&str]) -> Result<Vec<Result<Vec<u8>, String>>, Self::Error>;
}

/// Reads catalogs within limits.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    /// The limits that a catalog is held to.
    pub limits: &'a Limits,
    /// The memory lease, which grows before each allocation and is left at the peak.
    pub lease: &'a Lease,
    /// Whether to read files of many items. Otherwise they are [`CatalogError::Unrecognised`], and
    /// so left to be read as vector files of their footprints.
    pub reads_item_lists: bool,
}

/// Whether a file has the keys of STAC or MosaicJSON. Only reading it tells for sure.
pub fn is_likely_catalog(mut file: impl Read + Seek) -> io::Result<bool> {
    let mut head = Vec::new();
    file.by_ref().take(64).read_to_end(&mut head)?;
    let has_any = |text: &str, keys: &[&str]| keys.iter().any(|key| text.contains(key));
    if head.starts_with(PARQUET) {
        let schema = String::from_utf8_lossy(&parquet_footer(&mut file)?).into_owned();
        return Ok(["assets", "href", "datetime"].iter().all(|key| schema.contains(key))
            || has_any(&schema, &["stac_version", "stac_extensions", "stac-geoparquet"]));
    }
    let text = |bytes| decode_text(bytes, Some(Encoding::UTF_8)).content;
    let mut start = Vec::new();
    file.rewind()?;
    if head.starts_with(GZIP) {
        // Damage is for the reader of the file's format to report.
        MultiGzDecoder::new(file).take(SEARCHED_BYTES).read_to_end(&mut start).ok();
    } else if text(&head).trim_start().chars().next().is_none_or(|first| first == '{') {
        file.take(SEARCHED_BYTES).read_to_end(&mut start)?;
    }
    let start = text(&start);
    Ok(start.trim_start().starts_with('{')
        && has_any(&start, &["\"stac_version\"", "\"mosaicjson\""]))
}

/// The start of a Parquet file's footer, where its schema is. Empty if the file is damaged.
fn parquet_footer(file: &mut (impl Read + Seek)) -> io::Result<Vec<u8>> {
    let (size, mut length, mut footer) = (file.seek(SeekFrom::End(0))?, [0; 4], Vec::new());
    let Some(end) = size.checked_sub(8) else { return Ok(footer) };
    file.seek(SeekFrom::Start(end))?;
    file.read_exact(&mut length)?;
    if let Some(start) = end.checked_sub(u32::from_le_bytes(length).into()) {
        file.seek(SeekFrom::Start(start))?;
        file.take(SEARCHED_BYTES).read_to_end(&mut footer)?;
    }
    Ok(footer)
}

impl Reader<'_> {
    /// Reads a file whose URL or absolute path is `base`, and the documents that it links to.
    pub fn read<L: Links>(
        &self,
        file: Vec<u8>,
        base: Option<&str>,
        links: &L,
    ) -> Result<Content, L::Error> {
        let mut builder = Builder::new(self.limits, self.lease);
        let file = builder.records.admit(file).map_err(CatalogError::from)?;
        if file.starts_with(PARQUET) {
            if !self.reads_item_lists {
                return Err(CatalogError::Unrecognised.into());
            }
            stac::read_parquet(file.into(), base, &mut builder)?;
            return Ok(Content::Items(builder.finish_with_items()?));
        }
        let text = json_text(&file)?;
        let content = match Document::parse(&text)? {
            Document::Mosaic => {
                return Ok(Content::Mosaic(MosaicJson::read(&text, base, builder)?));
            }
            Document::Items { is_single: false, .. } if !self.reads_item_lists => {
                return Err(CatalogError::Unrecognised.into());
            }
            Document::Items { items, is_single, next } => {
                stac::add_items(&items, base, None, &mut builder)?;
                if next.is_some() {
                    builder.skip("further pages", "they are read only in a search of a STAC API");
                }
                if is_single { Content::Item } else { Content::Items }
            }
            Document::Catalog(catalog) => {
                if let Some(api) = Api::of_landing_page(&catalog, base) {
                    return Ok(Content::Api(api));
                }
                stac::crawl(&catalog, base, links, &mut builder)?;
                Content::Items
            }
        };
        Ok(content(builder.finish_with_items()?))
    }
}

/// A file's JSON. Python writes a nodata value of NaN or infinity as a bare word, which is not JSON,
/// so those become the strings that STAC has for them.
pub(crate) fn json_text(bytes: &[u8]) -> Result<Cow<'_, str>> {
    const WORDS: [(&str, &str); 3] =
        [("-Infinity", "\"-inf\""), ("Infinity", "\"inf\""), ("NaN", "\"nan\"")];
    let text = decode_utf8(bytes).map_err(|cause| CatalogError::Malformed(cause.into()))?;
    if !WORDS.iter().any(|(word, _)| text.contains(word)) {
        return Ok(text);
    }
    let (mut valid, mut is_in_string) = (String::with_capacity(text.len()), false);
    for piece in text.split_inclusive('"') {
        let backslashes = piece.bytes().rev().skip(1).take_while(|&byte| byte == b'\\').count();
        if is_in_string {
            valid.push_str(piece);
        } else {
            valid += &WORDS
                .iter()
                .fold(piece.to_owned(), |piece, (word, quoted)| piece.replace(word, quoted));
        }
        is_in_string = !is_in_string || backslashes % 2 == 1;
    }
    Ok(valid.into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_bare_words_become_strings() {
        let text = super::json_text(br#"{"NaN \" NaN\\": [NaN, -Infinity], "a": "Infinity"}"#);
        assert_eq!(text.unwrap(), r#"{"NaN \" NaN\\": ["nan", "-inf"], "a": "Infinity"}"#);
    }
}
