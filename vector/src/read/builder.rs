//! Builds a table while a file is read, and decides on its CRS.

use std::rc::Rc;
use std::sync::Arc;

use tilery_config::Encoding;
use tilery_geo::{Crs, GeoError};

use super::VectorFormat;
use super::attributes::Attributes;
use super::geometries::Geometries;
use super::meter::Meter;
use super::range_check::RangeCheck;
use super::source_key::{IdColumn, KeyFacts, SourceKey, named};
use super::{Table, great_circles};
use crate::error::{Result, counted, quoted};
use crate::indexed::Part;
use crate::{FeatureIds, Field, Shapes, VectorError};

pub(super) struct TableBuilder {
    pub meter: Rc<Meter>,
    pub geometries: Geometries,
    pub attributes: Attributes,
    pub key: SourceKey,
    pub ids: IdColumn,
    /// Whether the file says that its edges are great circles.
    pub is_spherical: bool,
    /// Whether a CSV or Parquet file is read with no geometry.
    pub is_plain_table: bool,
    pub notes: Notes,
    guessed_encoding: Option<&'static str>,
    range_check: RangeCheck,
    key_facts: KeyFacts,
    /// The CRS that the parts which have gone to a stream were taken to be in.
    streamed_crs: Option<Crs>,
}

/// Warnings for the user, which become the layer's `notes`.
#[derive(Default)]
pub(super) struct Notes {
    kept: Vec<String>,
    left_out: usize,
}

impl Notes {
    const MAX: usize = 16;

    pub(super) fn add(&mut self, note: impl Into<String>) {
        if self.kept.len() < Self::MAX {
            self.kept.push(note.into());
        } else {
            self.left_out += 1;
        }
    }

    /// Adds notes ahead of the others. The caller bounds their number.
    pub(super) fn add_first(&mut self, notes: impl Iterator<Item = String>) {
        self.kept.splice(..0, notes);
    }

    fn finish(mut self) -> Vec<String> {
        if self.left_out > 0 {
            self.kept.push(format!("and {}", counted(self.left_out, "more note")));
        }
        self.kept
    }
}

/// What a file says of its CRS.
#[derive(Clone)]
pub(super) enum FileCrs {
    Stated(Crs),
    /// The file states no CRS, but its format or its column names imply WGS 84.
    Implied,
    /// The file states a CRS that cannot be used, for this reason.
    Unusable(String),
    /// The file states no CRS. The string says so in the format's terms.
    Missing(&'static str),
}

impl From<Result<Crs, GeoError>> for FileCrs {
    fn from(parsed: Result<Crs, GeoError>) -> Self {
        parsed.map_or_else(|error| Self::Unusable(error.to_string()), Self::Stated)
    }
}

impl FileCrs {
    pub(super) fn parse(text: &str) -> Self {
        Crs::parse(text).into()
    }

    /// The CRS with an authority's code, or failing that the one in the WKT.
    pub(super) fn from_either(code: Option<&str>, wkt: Option<&str>) -> Option<Self> {
        let parsed = [code, wkt].into_iter().flatten().map(Crs::parse);
        parsed.reduce(Result::or).map(Self::from)
    }
}

impl TableBuilder {
    pub(super) fn new(meter: &Rc<Meter>) -> Self {
        let (geometries, attributes) = (Geometries::new(meter), Attributes::new(meter));
        let (key, ids, is_spherical, notes, guessed_encoding, range_check, key_facts, streamed_crs) =
            Default::default();
        Self {
            meter: Rc::clone(meter),
            geometries,
            attributes,
            key,
            ids,
            is_spherical,
            is_plain_table: false,
            notes,
            guessed_encoding,
            range_check,
            key_facts,
            streamed_crs,
        }
    }

    /// The index of the feature in progress.
    pub(super) fn row(&self) -> usize {
        self.geometries.len()
    }

    /// Tells the user if the text may be wrong: its encoding was guessed, or does not fit its bytes.
    pub(super) fn note_encoding(&mut self, guess: Option<Encoding>, has_errors: bool) {
        const ADVICE: &str = "name another with ?encoding=";
        self.guessed_encoding = guess.map(Encoding::name);
        if let Some(name) = self.guessed_encoding.filter(|&name| name != Encoding::UTF_8.name()) {
            self.notes.add(format!(
                "the text is not UTF-8 and names no encoding, so it was read as {name}; {ADVICE}"
            ));
        }
        if has_errors {
            self.notes.add(format!(
                "some bytes are not valid in the text's encoding and were replaced; {ADVICE}"
            ));
        }
    }

    /// Passes the features so far on to a stream, if there is one and they are enough for a part.
    ///
    /// A reader calls this between features, with what the file has said of its CRS.
    #[inline]
    pub(super) fn offer_part(&mut self, file_crs: impl FnOnce() -> FileCrs) -> Result<()> {
        if self.meter.is_part_full() { self.end_part(file_crs(), None) } else { Ok(()) }
    }

    /// Passes the features so far on to the stream. `position` is as for [`Self::finish_with`].
    pub(super) fn end_part(
        &mut self,
        file_crs: FileCrs,
        position: Option<Position<'_>>,
    ) -> Result<()> {
        let meter = Rc::clone(&self.meter);
        let Some(streaming) = &meter.streaming else { return Ok(()) };
        // The notes about the CRS are made at the end.
        let crs = self.choose_crs(file_crs, streaming.user_crs.as_ref(), &mut Notes::default())?;
        let (shapes, end) = (Arc::new(self.checked_shapes(&crs, position)?), self.row());
        let (columns, ids) = (self.attributes.drain(end)?, self.ids.drain(end, &meter)?);
        if let Some(name) = self.key.candidate() {
            let candidate = self.attributes.find(name).and_then(|index| columns[index].as_ref());
            self.key_facts.add(
                end - shapes.len()..end,
                [ids.as_ref().map(|ids| &ids.0), candidate],
                &meter,
            )?;
        }
        let unnamed = |(column, is_number)| {
            FeatureIds::mixed(Field { name: String::new(), column }, is_number)
        };
        let (ids, columns) =
            (&ids.map(unnamed).unwrap_or_default(), columns.iter().map(Option::as_ref).collect());
        streaming.stream.sorter.borrow_mut().push(&Part { shapes, crs: &crs, ids, columns })?;
        self.streamed_crs = Some(crs);
        meter.start_part()
    }

    fn choose_crs(
        &mut self,
        file_crs: FileCrs,
        user_crs: Option<&Crs>,
        notes: &mut Notes,
    ) -> Result<Crs> {
        self.range_check.is_implied = matches!((&file_crs, user_crs), (FileCrs::Implied, None));
        let crs = choose_crs(file_crs, user_crs, notes)?;
        if self.streamed_crs.as_ref().is_some_and(|earlier| *earlier != crs) {
            return Err(VectorError::MissingCrs(format!(
                "the file is large, and states its CRS {} only after its features; name \
                 that with ?crs=",
                quoted(crs.definition())
            )));
        }
        Ok(crs)
    }

    /// Takes the geometry so far, with coordinates checked and great circles densified.
    fn checked_shapes(&mut self, crs: &Crs, position: Option<Position<'_>>) -> Result<Shapes> {
        let mut shapes = self.geometries.drain();
        if !crs.is_geographic() {
            return Ok(shapes);
        }
        let first = self.row() - shapes.len();
        let numbered = |feature: usize| format!("feature {}", first + feature + 1);
        let reports = (&mut self.geometries.faults, &mut self.notes);
        self.range_check.apply(
            (&mut shapes, position.unwrap_or(&numbered)),
            reports,
            &self.meter,
        )?;
        if self.is_spherical { great_circles::densified(&shapes, &self.meter) } else { Ok(shapes) }
    }

    pub(super) fn finish(
        self,
        format: VectorFormat,
        file_crs: FileCrs,
        user_crs: Option<&Crs>,
    ) -> Result<Table> {
        self.finish_with(format, file_crs, user_crs, None)
    }

    /// As [`Self::finish`], with the format's own way to say where a feature of the last part is in the file.
    pub(super) fn finish_with(
        mut self,
        format: VectorFormat,
        file_crs: FileCrs,
        user_crs: Option<&Crs>,
        position: Option<Position<'_>>,
    ) -> Result<Table> {
        if self.streamed_crs.is_some() {
            self.end_part(file_crs.clone(), position)?;
        }
        let mut notes = std::mem::take(&mut self.notes);
        self.geometries.finish(&mut notes)?;
        let crs = self.choose_crs(file_crs, user_crs, &mut notes)?;
        self.notes = notes;
        let (shapes, end) = (self.checked_shapes(&crs, position)?, self.row());
        let Self { meter, attributes, key, mut ids, mut notes, mut key_facts, .. } = self;
        self.geometries.faults.note(&mut notes);
        let (mut fields, ids) = (attributes.finish(end, &mut notes)?, ids.drain(end, &meter)?);
        if let Some(name) = key.candidate() {
            let columns =
                [ids.as_ref().map(|ids| &ids.0), named(&fields, name).map(|field| &field.column)];
            key_facts.add(end - shapes.len()..end, columns, &meter)?;
        }
        let (has_id_column, attribute_count) = (ids.is_some(), fields.len());
        let ids = key.finish((ids, key_facts), &mut fields, (shapes.len(), &meter))?;
        if let Some(streaming) = meter.streaming.as_ref().filter(|_| self.streamed_crs.is_some()) {
            // A streamed feature's first value is its id, and its attributes follow.
            let key_field =
                ids.key().and_then(|key| fields.iter().position(|field| field.name == key.name));
            let mut slots: Vec<_> = (1..=attribute_count).collect();
            key_field
                .filter(|_| fields.len() > attribute_count)
                .into_iter()
                .for_each(|at| slots.insert(at, 0));
            let id_slot = key_field.filter(|_| !has_id_column).map_or(0, |at| slots[at]);
            streaming.stream.slots.set(Some((id_slot, slots)));
        }
        let (notes, guessed_encoding) = (notes.finish(), self.guessed_encoding);
        Ok(Table { shapes, fields, ids, crs, format, name: None, notes, guessed_encoding })
    }
}

/// Says where in the file a feature of the part in progress is.
type Position<'a> = &'a dyn Fn(usize) -> String;

fn choose_crs(file_crs: FileCrs, user_crs: Option<&Crs>, notes: &mut Notes) -> Result<Crs> {
    let ask = |cause: &str| {
        Err(VectorError::MissingCrs(format!(
            "{cause}; name the CRS with ?crs=, such as ?crs=EPSG:4326 for longitude \
             and latitude"
        )))
    };
    let crs = match (file_crs, user_crs) {
        (FileCrs::Stated(stated), user_crs) => {
            if let Some(user_crs) = user_crs.filter(|user_crs| **user_crs != stated) {
                let (stated, user_crs) =
                    (quoted(stated.definition()), quoted(user_crs.definition()));
                notes
                    .add(format!("the file states {stated}, which is used in place of {user_crs}"));
            }
            stated
        }
        (FileCrs::Unusable(why), Some(user_crs)) => {
            notes.add(format!("the file's own CRS was not used ({why})"));
            user_crs.clone()
        }
        (_, Some(user_crs)) => user_crs.clone(),
        (FileCrs::Implied, None) => Crs::wgs84(),
        (FileCrs::Unusable(why), None) => {
            return ask(&format!("the file's CRS cannot be used ({why})"));
        }
        (FileCrs::Missing(cause), None) => return ask(cause),
    };

    Ok(crs)
}
