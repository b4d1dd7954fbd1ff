//! GeoTIFF structure, block codecs and block caches.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod bands;
mod block;
mod cache;
mod classes;
mod codec;
mod cost;
mod device;
mod error;
mod format;
mod image;
mod predictor;
mod pyramid;
mod raster;
mod record;
mod remote;
mod rows;
mod sample;
mod sidecar;
mod source;
mod spectral;
mod tiff;
mod units;
mod unpack;
mod verification;
mod xml;

pub use bands::{Bands, Palette};
pub use block::{Block, HostBlock};
pub use cache::{CacheMetrics, Clock, DecodeCounts, HostBlocks, resident_bytes};
pub use classes::{Class, Classes};
pub use codec::Codec;
pub use device::{BlockLoads, DecodePolicy, DeviceBlock, DeviceDecoder, Loader, PROGRAMS, Supply};
pub use error::DecodeError;
pub use format::{RasterFormat, describe_signature};
pub use image::BlockImage;
pub use predictor::Predictor;
pub use pyramid::{OverviewMethod, Pyramid};
pub use raster::{Level, OpenOptions, Raster};
pub use remote::{Fetched, RemoteBytes};
pub use sample::{Missing, Nodata, Sample, SampleType};
pub use source::Source;
pub use tiff::{
    BandMeaning, Description, Encoding, ImageEntry, Role, TiffWriter, gdal_metadata, write_cog,
};
