//! Builds a table while a file is read, and decides on its CRS.

use std::rc::Rc;

use tilery_config::Encoding;
use tilery_geo::{Crs, GeoError};

use super::VectorFormat;
use super::attributes::Attributes;
use super::faults::{Faults, Outlier, are_not_degrees, outliers};
use super::geometries::Geometries;
use super::meter::Meter;
use super::source_key::SourceKey;
use super::{Table, great_circles};
use crate::error::{Result, counted, quoted};
use crate::{Shapes, VectorError};

pub(super) struct TableBuilder {
    pub meter: Rc<Meter>,
    pub geometries: Geometries,
    pub attributes: Attributes,
    pub key: SourceKey,
    /// Whether the file says that its edges are great circles.
    pub is_spherical: bool,
    pub notes: Notes,
    guessed_encoding: Option<&'static str>,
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
        let (key, is_spherical, notes, guessed_encoding) = Default::default();
        Self {
            meter: Rc::clone(meter),
            geometries,
            attributes,
            key,
            is_spherical,
            notes,
            guessed_encoding,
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

    pub(super) fn finish(
        self,
        format: VectorFormat,
        file_crs: FileCrs,
        user_crs: Option<&Crs>,
    ) -> Result<Table> {
        self.finish_with(format, file_crs, user_crs, &|feature| format!("feature {}", feature + 1))
    }

    /// As [`Self::finish`], with the format's own way to say where a feature is in the file.
    pub(super) fn finish_with(
        self,
        format: VectorFormat,
        file_crs: FileCrs,
        user_crs: Option<&Crs>,
        position: &dyn Fn(usize) -> String,
    ) -> Result<Table> {
        let Self { meter, geometries, attributes, key, is_spherical, mut notes, guessed_encoding } =
            self;
        let (mut shapes, mut faults) = geometries.finish(&mut notes)?;
        let is_implied = matches!((&file_crs, user_crs), (FileCrs::Implied, None));
        let crs = choose_crs(file_crs, user_crs, &mut notes)?;
        if crs.is_geographic() {
            let range = RangeCheck { is_implied, position, meter: &meter };
            range.apply(&mut shapes, &mut faults, &mut notes)?;
        }
        faults.note(&mut notes);
        if is_spherical && crs.is_geographic() {
            shapes = great_circles::densified(&shapes, &meter)?;
        }
        let mut fields = attributes.finish(shapes.len(), &mut notes)?;
        let ids = key.finish(&mut fields, shapes.len(), &meter)?;
        Ok(Table {
            shapes,
            fields,
            ids,
            crs,
            format,
            name: None,
            notes: notes.finish(),
            guessed_encoding,
        })
    }
}

fn choose_crs(file_crs: FileCrs, user_crs: Option<&Crs>, notes: &mut Notes) -> Result<Crs> {
    let ask = |cause: &str| {
        Err(VectorError::MissingCrs(format!(
            "{cause}; name the coordinate system with ?crs=, such as ?crs=EPSG:4326 for longitude \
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
            notes.add(format!("the file's own coordinate system was not used ({why})"));
            user_crs.clone()
        }
        (_, Some(user_crs)) => user_crs.clone(),
        (FileCrs::Implied, None) => Crs::wgs84(),
        (FileCrs::Unusable(why), None) => {
            return ask(&format!("the file's coordinate system cannot be used ({why})"));
        }
        (FileCrs::Missing(cause), None) => return ask(cause),
    };

    Ok(crs)
}

/// Deals with coordinates that are out of range for degrees.
struct RangeCheck<'a> {
    /// Whether degrees are only assumed, and neither the file nor the user has stated a CRS.
    is_implied: bool,
    position: &'a dyn Fn(usize) -> String,
    meter: &'a Meter,
}

impl RangeCheck<'_> {
    fn apply(&self, shapes: &mut Shapes, faults: &mut Faults, notes: &mut Notes) -> Result<()> {
        let cause = |Outlier { point: [x, y], .. }| {
            format!("the point ({x:?}, {y:?}), which is not a longitude and a latitude")
        };
        let described = |outlier: Outlier| {
            format!("{} has {}", (self.position)(outlier.feature), cause(outlier))
        };
        let Some(first) = outliers(shapes).next() else { return Ok(()) };
        let is_widespread = are_not_degrees(shapes);
        if is_widespread && self.is_implied {
            return Err(VectorError::MissingCrs(format!(
                "{}; swap x and y if they are reversed, or name the coordinate system with ?crs=",
                described(first)
            )));
        }
        // In a stated CRS, a shape that overshoots a pole is still drawn up to it.
        let is_bad = |outlier: &Outlier| !is_widespread && (self.is_implied || outlier.is_whole);
        if let Some(kept) = outliers(shapes).find(|outlier| !is_bad(outlier)) {
            notes.add(described(kept));
        }
        let mut bad = Vec::new();
        for outlier in outliers(shapes).filter(is_bad) {
            let found = format_args!("found {}", cause(outlier));
            faults.add(|| (self.position)(outlier.feature), found);
            bad.push(outlier.feature);
        }
        if !bad.is_empty() {
            self.meter.hold(shapes.bytes())?;
            *shapes = shapes.only((0..shapes.len()).filter(|row| bad.binary_search(row).is_err()));
            shapes.shrink_to_fit();
        }
        Ok(())
    }
}
