//! Turns a [`Plan`] into a finished tile, on either back end, with the same pixels from both.
//!
//! Each stage's CPU code, CUDA source and launcher sit together under the stage's name.
//!
//! Internal to Tilery: this crate's API may change in any release.

mod combine;
mod compute;
mod contours;
mod cpu;
mod device;
mod encode;
mod gather;
mod gradient;
mod merge;
mod paint;
mod plan;
mod stamp;
mod warp;

pub use combine::{Blend, BlendLayer, Combine};
pub use compute::{
    Algorithm, BandNames, Calculation, ColourAdjustment, Expression, Filter, Formula, Light,
    MapShading, Regions, ShadingMethod, Terrain, TerrainParameters,
};
pub use contours::Contours;
pub use cpu::{apply_stages, render_on_cpu};
pub use device::{BatchOutcome, DeviceRenderer, PROGRAMS, RenderLane};
pub use encode::{
    ImageWithMask, cog_blocks, cog_entries, encode_cog, encode_jpeg, encode_png, encode_webp,
    with_alpha_band,
};
pub use gather::{Gather, GatheredBand};
pub use gradient::GroundSizes;
pub use merge::Selection;
pub use paint::{ColourMap, Paint, Rgba};
pub use plan::{Output, Plan, Rendered, Stage, Start, StyleError};
pub use stamp::{Bitmap, Ink, Stamp, Stamps};
pub use tilery_buffer::{RasterBuffer, RasterShape};
pub use warp::{Reading, Resampling, Target, Warp, WarpSource};
