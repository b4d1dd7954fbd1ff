//! MapLibre styles that are served in place. Such a file is made of other layers, so it opens after them.

use std::io::Read;
use std::sync::Arc;

use tilery_decode::Source;

use super::in_place::InPlace;
use super::opener::Opener;
use crate::Error;
use crate::layer::{MAX_DEFINITION_BYTES, MapDefinition, Record};
use crate::source::LayerOptions;

/// One version of a style's file.
#[derive(Debug)]
pub(super) struct StyleFile {
    pub(super) source: Arc<Source>,
    /// The style as a definition, or what is wrong with it.
    pub(super) record: Result<Record, Error>,
}

impl Opener {
    /// A local file with the style that it holds now, if it holds one. Blocks.
    pub(super) fn with_style(&self, file: InPlace) -> InPlace {
        let read = || {
            file.path
                .extension()
                .filter(|it| it.eq_ignore_ascii_case("json") && !file.is_remote())?;
            let allowed = self.files.served.and_named(&file.argument).ok()?;
            let (source, mut bytes) = (self.files.source(&file.path, &allowed).ok()?, Vec::new());
            source.open_local().ok()?.take(MAX_DEFINITION_BYTES).read_to_end(&mut bytes).ok()?;
            let json =
                tilery_config::decode_utf8(&bytes).ok().filter(|it| it.contains("\"layers\""))?;
            let mut record = MapDefinition::read(&json, &LayerOptions::default())?;
            record.iter_mut().for_each(|record| record.content.set_file(&file.path));
            Some(Arc::new(StyleFile { source, record }))
        };
        InPlace { style: read(), ..file }
    }
}
