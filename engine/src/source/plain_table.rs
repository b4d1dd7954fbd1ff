//! Opens a file as a table with no geometry.

use std::sync::Arc;

use tilery_decode::Source;
use tilery_geo::Crs;
use tilery_vector::{ReadOptions, VectorFormat};

use super::open::Provenance;
use super::{FileOpener, FileSource, LayerOptions, VectorSource};
use crate::Error;

impl FileOpener {
    pub(super) fn plain_table(
        &self,
        source: Arc<Source>,
        options: &LayerOptions,
        provenance: Provenance<'_>,
    ) -> Result<FileSource, Error> {
        const EXPECTED: &str = "geometry=none reads a CSV or Parquet file";
        let options = ReadOptions {
            crs: Some(Crs::wgs84()),
            table: options.table.clone(),
            encoding: options.encoding.clone(),
            is_plain_table: true,
            sidecars: false,
            limits: self.limits,
            lease: self.vector_memory.lease(),
            wkb_decoder: None,
        };
        let content =
            if let Provenance::Upload(upload) = provenance { Some(&*upload.blake3) } else { None };
        match VectorSource::read(source, None, &options, content) {
            Ok(rows)
                if matches!(rows.format, Some(VectorFormat::Csv | VectorFormat::GeoParquet)) =>
            {
                Ok(FileSource::Rows(Arc::new(rows)))
            }
            Ok(vectors) => Err(Error::Unusable(format!(
                "{EXPECTED}, and this is {}; without it, a Join can still take its fields",
                vectors.details().format
            ))),
            Err(Error::Unrecognised(_)) => {
                Err(Error::Unrecognised(format!("{EXPECTED}, and this is neither")))
            }
            Err(error) => Err(error),
        }
    }
}
