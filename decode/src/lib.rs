//! Reads raster files as arrays of blocks, and decodes and caches those on the CPU and the GPU.
//!
//! A [`RasterFormat`] parses a file's header into [`BlockImage`]s, each of which locates its blocks
//! and names the [`CodecChain`] that decodes them. Caches, verification, GPU decoding and overview
//! building see only those arrays.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod array;
mod bands;
mod cache;
mod codec;
mod device;
mod error;
mod format;
mod jp2;
mod pyramid;
mod raster;
mod sample;
mod shift_grids;
mod source;
mod tiff;
mod vrt;
mod xml;

pub use array::{Block, BlockImage, BlockLocation, BlockSource, Encoding, HostBlock, Layout};
pub use bands::{Bands, Class, Classes, Palette};
pub use cache::{CacheMetrics, Clock, DecodeCounts, HostBlocks, resident_bytes};
pub use codec::{Codec, CodecChain, Predictor, unshuffle};
pub use device::{
    BlockLoads, DecodePolicy, DeviceBlock, DeviceDecoder, DeviceReader, Loader, PROGRAMS,
    ReaderSlot, Supply,
};
pub use error::DecodeError;
pub use format::{RasterFormat, describe_signature};
pub use jp2::{Gathered, decode_codestream};
pub use pyramid::{OverviewMethod, Pyramid};
pub use raster::{
    Level, OpenOptions, Raster, RemoteFolder, SidecarKind, SidecarName, is_sidecar_name,
};
pub use sample::{Missing, Nodata, Sample, SampleType};
pub use shift_grids::{open_shift_grid, shift_grids_identity, use_shift_grids};
pub use source::{Fetched, RemoteBytes, Source};
pub use tiff::{BandMeaning, Description, ImageEntry, Role, TiffWriter, gdal_metadata, write_cog};
pub use vrt::Vrt;
