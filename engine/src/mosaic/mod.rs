//! Reads many files as one raster.

mod grid;
mod members;

pub(crate) use self::grid::{GridWindow, PixelGrid};
pub(crate) use self::members::{Member, check_stack, footprints_under, plan_of_warps, plan_warps};
