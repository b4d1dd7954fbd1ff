//! The readers and writers, on files that the tests make. `tests/test_vector_reading.py` holds
//! them against GDAL.
#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod allocator;
mod csv;
mod damage;
mod files;
mod geojson;
mod geopackage;
mod geoparquet;
mod shapefile;
mod support;
mod writers;
mod zips;
