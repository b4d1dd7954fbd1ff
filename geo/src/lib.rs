//! Coordinate systems, affine transforms and tile grids.
