//! The store's format, and the step from format 1 to format 2.
//!
//! The step removes the old derived files, records the encodings of uploads and the ids of the files in
//! place, and only then rewrites `store.json`, so a start that was cut short just takes it again.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use tilery_config::Limits;
use tilery_decode::Source;
use tilery_vector::{Column, ReadOptions, Table, VectorError, VectorFormat};

use super::durable::write_durably;
use super::shared::source_key;
use super::{DocumentKind, IfExists, MARKER, SOURCES, Store};
use crate::Error;
use crate::layer::{Content, Record};
use crate::source::{FileFormat, LayerOptions, UploadedFile, read_signature};

pub(crate) const FORMAT: u64 = 2;
/// The encoding that gives each byte as the low eight bits of one character.
const RAW_BYTES: &str = "x-user-defined";

pub(crate) fn new_marker() -> String {
    format!("{{\"format\": {FORMAT}}}\n")
}

/// The format that a `store.json` names, if this version reads it.
pub(crate) fn read_marker(json: &[u8]) -> io::Result<u64> {
    let marker = serde_json::from_slice::<serde_json::Value>(json);
    match marker.ok().and_then(|marker| marker["format"].as_u64()) {
        Some(format @ 1..=FORMAT) => Ok(format),
        Some(other) => Err(io::Error::other(format!(
            "it has store format {other}, and this version reads up to {FORMAT}; upgrade Tilery"
        ))),
        None => Err(io::Error::other(format!("its {MARKER} names no store format"))),
    }
}

impl Store {
    /// Whether the store had format 1 when it was opened.
    pub(crate) fn is_migrating(&self) -> bool {
        self.shared.as_ref().map_or(self.format, |shared| shared.format) < FORMAT
    }

    /// Whether a file in `derived/` is one that format 1 built, which is never used again.
    pub(crate) fn is_outdated(&self, name: &str) -> bool {
        self.format < FORMAT && name.split('.').nth(1) == Some("1")
    }

    /// Writes into each upload's record the encoding that format 1 read it in, where today's rules would
    /// choose another. `download` copies an upload from the bucket, unless it is a raster.
    pub(crate) fn record_encodings(
        &self,
        limits: &Limits,
        download: impl Fn(&UploadedFile, &LayerOptions) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if !self.is_migrating() {
            return Ok(());
        }
        for (id, record) in self.records()? {
            let Ok(record) = record else { continue };
            let Content::Upload(upload) = &record.content else { continue };
            let (path, mut options) = (self.source_path(&upload.file), record.options.clone());
            // Format 1 also skipped a byte-order mark in a `crs` that was pasted from a .prj.
            options.crs = options.crs.map(|crs| crs.replace('\u{feff}', ""));
            let migrate = || {
                download(upload, &options)?;
                let encoding = format_1_encoding(&path, &options, limits)?;
                options.encoding = encoding.map(Into::into).or(options.encoding);
                self.replace_options(&id, &record, options)
            };
            let Err(error) = migrate() else { continue };
            tracing::warn!(layer = id, "the encoding of an upload cannot be recorded: {error}");
            // A full disk or a failed download is tried again at the next start, but not a bad file.
            let is_bad =
                matches!(error, Error::Unusable(_) | Error::MissingCrs(_) | Error::TooLarge(_));
            if !is_bad && !self.is_missing_from_bucket(&upload.file) {
                self.is_migration_incomplete.store(true, Relaxed);
            }
        }
        Ok(())
    }

    fn is_missing_from_bucket(&self, file: &str) -> bool {
        let listing = self.shared.as_ref().and_then(|shared| shared.bucket.list(SOURCES).ok());
        listing.is_some_and(|listing| listing.iter().all(|object| object.key != source_key(file)))
    }

    fn replace_options(&self, id: &str, old: &Record, options: LayerOptions) -> Result<(), Error> {
        if (&options.crs, &options.encoding) == (&old.options.crs, &old.options.encoding) {
            return Ok(());
        }
        // A replica that has finished its migration may have replaced the layer meanwhile.
        if let Some(shared) = &self.shared {
            shared.lock_sync().and_then(|_lock| shared.pull())?;
        }
        if self.upload_of(id).as_deref() != old.upload() {
            return Ok(());
        }
        let record = Record { content: old.content.clone(), options };
        let json = serde_json::to_vec_pretty(&record).map_err(io::Error::other)?;
        self.write(DocumentKind::Record, id, json, IfExists::Replace)
    }

    /// Called once the ids of the files in place are durable.
    pub(crate) fn finish_migration(&self) -> Result<(), Error> {
        if self.is_migration_incomplete.load(Relaxed) {
            return Ok(());
        }
        if self.is_migrating() {
            self.write_top_level(MARKER, new_marker().into())?;
            tracing::info!("the store now has format {FORMAT}, which earlier versions refuse");
        }
        if self.shared.is_some() && self.format < FORMAT {
            write_durably(&self.root().join(MARKER), new_marker().as_bytes())?;
        }
        Ok(())
    }
}

/// The encoding that format 1 read a file in; `None` if today's rules are sure to give the same text.
///
/// Format 1 recognised UTF-16 without a byte-order mark, even against `encoding`. It read other
/// undeclared text as UTF-8 if that was valid, or else as Windows-1252.
fn format_1_encoding(
    path: &Path,
    options: &LayerOptions,
    limits: &Limits,
) -> Result<Option<&'static str>, Error> {
    if !path.exists()
        || FileFormat::detect(&read_signature(&*Source::new(path)?)?) != FileFormat::Vector
    {
        return Ok(None);
    }
    let (crs, table) = (options.given_crs()?, options.table.clone());
    let base = ReadOptions { crs, table, limits: *limits, ..ReadOptions::default() };
    let read = |encoding: Option<&str>| {
        Table::read(path, &ReadOptions { encoding: encoding.map(Into::into), ..base.clone() })
    };
    Ok(match read(options.encoding.as_deref()) {
        Ok(Table { guessed_encoding: None, .. }) => None,
        Ok(Table { guessed_encoding: Some(guess), format, .. }) => {
            let is_unicode = guess == "UTF-8";
            let was_unicode = if format == VectorFormat::Shapefile {
                is_utf8(&read(Some(RAW_BYTES))?)
            } else {
                is_unicode
            };
            if was_unicode { (!is_unicode).then_some("utf-8") } else { Some("windows-1252") }
        }
        // The text is UTF-16, or another guess has garbled the names of its coordinate columns.
        Err(VectorError::Unrecognised | VectorError::NoFeatures(_) | VectorError::Invalid(_)) => {
            ["utf-16le", "utf-16be", "windows-1252"]
                .into_iter()
                .find(|label| read(Some(label)).is_ok())
        }
        Err(error) => return Err(error.into()),
    })
}

/// Whether format 1 took a .dbf for UTF-8. Strings could be cut inside their last character, as long
/// as another was whole and not ASCII. The table was read as [`RAW_BYTES`].
fn is_utf8(table: &Table) -> bool {
    let strings = table.fields.iter().flat_map(|field| {
        let values =
            if let Column::Text(texts) = &field.column { Some(texts.iter()) } else { None };
        values.into_iter().flatten().flatten().chain([&*field.name])
    });
    let (mut has_whole, mut has_cut) = (false, false);
    for string in strings.filter(|string| !string.is_ascii()) {
        match String::from_utf8(string.chars().map(|byte| byte as u8).collect()) {
            Ok(_) => has_whole = true,
            Err(error) if error.utf8_error().error_len().is_none() => has_cut = true,
            Err(_) => return false,
        }
    }
    has_whole || !has_cut
}
