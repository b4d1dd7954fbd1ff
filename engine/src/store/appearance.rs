//! A layer's saved style and changed titles, which files served in place have too.

use std::fs;

use super::{DocumentKind, IfExists, STYLES, Store};
use crate::Error;

impl Store {
    /// The ids that have a saved style or a changed title.
    pub(crate) fn styled_ids(&self) -> Result<Vec<String>, Error> {
        if let Some(shared) = &self.shared {
            let kinds = [DocumentKind::Style, DocumentKind::Titles].into_iter();
            return Ok(kinds.flat_map(|kind| shared.documents(kind)).map(|(id, _)| id).collect());
        }
        let names = self.files(STYLES)?;
        let documents = names.iter().filter_map(|(name, _)| DocumentKind::of_name(STYLES, name));
        Ok(documents.map(|(_, id)| id.to_owned()).collect())
    }

    fn read(&self, kind: DocumentKind, id: &str) -> Option<Vec<u8>> {
        match &self.shared {
            Some(shared) => shared.read(kind, id).map(Vec::from),
            None => fs::read(self.json_path(kind, id)).ok(),
        }
    }

    pub(crate) fn read_style(&self, id: &str) -> Option<Vec<u8>> {
        self.read(DocumentKind::Style, id)
    }

    pub(crate) fn write_style(
        &self,
        id: &str,
        style: &serde_json::Value,
        if_exists: IfExists,
    ) -> Result<(), Error> {
        if_exists.check(self.read_style(id).is_some(), DocumentKind::Style, id)?;
        // An empty style is removed instead, which works on a full disk.
        if style.as_object().is_some_and(serde_json::Map::is_empty) {
            return self.remove(DocumentKind::Style, id);
        }
        self.write(DocumentKind::Style, id, format!("{style:#}").into(), if_exists)
    }

    pub(crate) fn read_titles(&self, id: &str) -> Option<Vec<u8>> {
        self.read(DocumentKind::Titles, id)
    }

    /// Saves a layer's changed title and attribution, or for `None` removes them.
    pub(crate) fn write_titles(&self, id: &str, json: Option<Vec<u8>>) -> Result<(), Error> {
        match json {
            Some(json) => self.write(DocumentKind::Titles, id, json, IfExists::Replace),
            None => self.remove(DocumentKind::Titles, id),
        }
    }

    /// Removes a layer's style and titles.
    pub(crate) fn remove_appearance(&self, id: &str) -> Result<(), Error> {
        self.remove(DocumentKind::Style, id)?;
        self.read_titles(id).map_or(Ok(()), |_| self.write_titles(id, None))
    }
}
