//! A placemark's fields: those that every one has, and its `ExtendedData`.

use foldhash::{HashMap, HashSet};

use crate::Value;
use crate::error::Result;
use crate::read::attributes::{Attributes, Kind, parsed};
use crate::read::builder::TableBuilder;
use crate::read::meter::Meter;
use crate::read::source_key::SourceKey;
use crate::read::xml::{Element, Xml};

/// The fields that GDAL gives every KML layer. They are the table's first columns, in this order.
#[derive(Clone, Copy)]
pub(super) enum Standard {
    Id,
    Name,
    Description,
    Timestamp,
    Begin,
    End,
    AltitudeMode,
    Tessellate,
    Extrude,
    Visibility,
}

const STANDARD: [(&str, Kind); 12] = [
    ("id", Kind::Text),
    ("Name", Kind::Text),
    ("description", Kind::Text),
    ("timestamp", Kind::Text),
    ("begin", Kind::Text),
    ("end", Kind::Text),
    ("altitudeMode", Kind::Text),
    ("tessellate", Kind::Integer),
    ("extrude", Kind::Integer),
    ("visibility", Kind::Integer),
    ("drawOrder", Kind::Integer),
    ("icon", Kind::Text),
];

/// GDAL's value for a flag that the file does not set.
pub(super) const UNSET: Value<'static> = Value::Integer(-1);

impl Standard {
    pub(super) fn set(self, value: Value<'_>, builder: &mut TableBuilder) -> Result<()> {
        builder.attributes.set(builder.row(), self as usize, value)
    }

    /// Sets the field from the element just opened.
    pub(super) fn read(self, xml: &mut Xml<'_>, builder: &mut TableBuilder) -> Result<()> {
        let text = xml.text()?;
        let value = match self {
            Self::Name | Self::Description => Value::Text(&text),
            Self::Tessellate | Self::Extrude | Self::Visibility => {
                Value::Integer(matches!(text.trim(), "1" | "true").into())
            }
            _ if text.trim().is_empty() => Value::Null,
            _ => Value::Text(text.trim()),
        };
        self.set(value, builder)
    }
}

#[derive(Default)]
pub(super) struct Fields {
    /// The fields that each `Schema` declares, by its id, until a placemark uses it.
    unused_schemas: HashMap<String, Vec<(String, Kind)>>,
    /// The declared types, by the schema's id and then the field's name.
    kinds: HashMap<String, HashMap<String, Kind>>,
    /// The columns of `ExtendedData`, by their names in the file.
    columns: HashMap<String, usize>,
    /// The columns with values of no declared type.
    untyped: HashSet<usize>,
    /// The columns of elements that few placemarks have.
    optional: HashMap<&'static str, usize>,
    id_count: usize,
}

impl Fields {
    pub(super) fn new(attributes: &mut Attributes) -> Result<Self> {
        for (name, kind) in STANDARD {
            attributes.add(name, Some(kind))?;
        }
        Ok(Self::default())
    }

    pub(super) fn schema(
        &mut self,
        xml: &mut Xml<'_>,
        schema: &Element<'_>,
        meter: &Meter,
    ) -> Result<()> {
        let mut declared = Vec::new();
        xml.children(|_, field| {
            let Some(name) = field.attribute("name") else { return Ok(()) };
            let kind = match field.attribute("type").as_deref() {
                Some("int" | "uint" | "short" | "ushort") => Kind::Integer,
                Some("float" | "double") => Kind::Real,
                Some("bool") => Kind::Boolean,
                _ => Kind::Text,
            };
            declared.push((name.into_owned(), kind));
            meter.spend(2 * size_of::<(String, Kind)>())
        })?;
        if let Some(id) = schema.attribute("id").or_else(|| schema.attribute("name")) {
            meter.spend(4 * size_of::<String>())?;
            self.kinds.insert(id.to_string(), declared.iter().cloned().collect());
            self.unused_schemas.insert(id.into_owned(), declared);
        }
        Ok(())
    }

    pub(super) fn begin(
        &mut self,
        placemark: &Element<'_>,
        builder: &mut TableBuilder,
    ) -> Result<()> {
        if let Some(id) = placemark.attribute("id") {
            self.id_count += 1;
            Standard::Id.set(Value::Text(&id), builder)?;
        }
        Standard::Visibility.set(UNSET, builder)
    }

    /// Reads a child of a placemark.
    pub(super) fn read(
        &mut self,
        xml: &mut Xml<'_>,
        element: &Element<'_>,
        builder: &mut TableBuilder,
    ) -> Result<()> {
        match element.name() {
            "name" => Standard::Name.read(xml, builder),
            "description" => Standard::Description.read(xml, builder),
            "visibility" => Standard::Visibility.read(xml, builder),
            "when" => Standard::Timestamp.read(xml, builder),
            "begin" => Standard::Begin.read(xml, builder),
            "end" => Standard::End.read(xml, builder),
            "Snippet" | "snippet" => self.optional("snippet", xml, builder),
            "TimeStamp" | "TimeSpan" | "ExtendedData" => {
                xml.children(|xml, child| self.read(xml, child, builder))
            }
            "Data" => self.data(xml, element, builder),
            "SchemaData" => self.schema_data(xml, element, builder),
            _ => Ok(()),
        }
    }

    fn optional(
        &mut self,
        name: &'static str,
        xml: &mut Xml<'_>,
        builder: &mut TableBuilder,
    ) -> Result<()> {
        if !self.optional.contains_key(name) {
            self.optional.insert(name, builder.attributes.add(name, Some(Kind::Text))?);
        }
        builder.attributes.set(builder.row(), self.optional[name], Value::Text(&xml.text()?))
    }

    fn data(
        &mut self,
        xml: &mut Xml<'_>,
        data: &Element<'_>,
        builder: &mut TableBuilder,
    ) -> Result<()> {
        let name = data.attribute("name").unwrap_or_default();
        let column = self.column(&name, None, &mut builder.attributes)?;
        xml.children(|xml, child| match child.name() {
            "value" => builder.attributes.set(builder.row(), column, Value::Text(&xml.text()?)),
            _ => Ok(()),
        })
    }

    fn schema_data(
        &mut self,
        xml: &mut Xml<'_>,
        data: &Element<'_>,
        builder: &mut TableBuilder,
    ) -> Result<()> {
        let address = data.attribute("schemaUrl").unwrap_or_default();
        let id = address.rsplit('#').next().unwrap_or_default();
        for (name, kind) in self.unused_schemas.remove(id).unwrap_or_default() {
            self.column(&name, Some(kind), &mut builder.attributes)?;
        }
        let kinds = self.kinds.remove_entry(id);
        xml.children(|xml, child| {
            let name = child.attribute("name").filter(|_| child.name() == "SimpleData");
            let Some(name) = name else { return Ok(()) };
            let kind = kinds.as_ref().and_then(|(_, kinds)| kinds.get(&*name).copied());
            let column = self.column(&name, kind, &mut builder.attributes)?;
            let text = xml.text()?;
            let value = parsed(text.trim(), kind.unwrap_or(Kind::Text));
            builder.attributes.set(builder.row(), column, value)
        })?;
        self.kinds.extend(kinds);
        Ok(())
    }

    fn column(
        &mut self,
        name: &str,
        kind: Option<Kind>,
        attributes: &mut Attributes,
    ) -> Result<usize> {
        if let Some(&column) = self.columns.get(name) {
            return Ok(column);
        }
        // As in GDAL, punctuation becomes an underscore unless a schema declares the name, and the
        // name of a standard field gets a 2.
        let is_replaced = |c: char| kind.is_none() && c.is_ascii() && !c.is_ascii_alphanumeric();
        let mut plain = name.replace(is_replaced, "_");
        if STANDARD.iter().any(|(standard, _)| standard.eq_ignore_ascii_case(&plain)) {
            plain.push('2');
        }
        let column = attributes.add(&plain, kind)?;
        self.columns.insert(name.into(), column);
        self.untyped.extend(kind.is_none().then_some(column));
        Ok(column)
    }

    /// Adds the name of each placemark's folder, if they are given, and decides on the ids.
    pub(super) fn finish<'a>(
        self,
        folders: Option<impl Iterator<Item = &'a str>>,
        builder: &mut TableBuilder,
    ) -> Result<()> {
        if let Some(folders) = folders {
            let column = builder.attributes.add("folder", Some(Kind::Text))?;
            for (row, name) in folders.enumerate() {
                builder.attributes.set(row, column, Value::Text(name))?;
            }
        }
        for column in self.untyped {
            builder.attributes.find_numeric_reading(column, builder.row())?;
        }
        if self.id_count == builder.row() {
            builder.key = SourceKey::Field("id".into());
        }
        Ok(())
    }
}
