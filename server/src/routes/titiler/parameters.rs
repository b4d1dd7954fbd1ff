//! The parameters of TiTiler's routes, as `/openapi.json` lists them.

#![expect(dead_code, reason = "the titiler crate reads the query; these only describe it")]

use utoipa::IntoParams;

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct File {
    /// The path or URL, within `--allow`, of a raster, a STAC item, a MosaicJSON or a cube.
    url: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Assets {
    /// Assets by their keys, or `:all:`. A key may be followed by `|bidx=1,2`, `|bands=red` or `|expression=b1`.
    assets: Vec<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct AssetAsBand {
    /// Whether each asset must have one band, which is then described by the asset's key.
    asset_as_band: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Variable {
    /// The name of a cube's variable.
    variable: String,
    /// `DIMENSION=VALUE` or `DIMENSION=nearest::VALUE`. The one dimension that keeps several values gives the bands.
    sel: Option<Vec<String>>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Group {
    /// The path of a group in the cube.
    group: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct PixelSelection {
    /// `first`, `highest`, `lowest`, `mean`, `median`, `stdev`, `count`, `lastbandlow` or `lastbandhigh`.
    pixel_selection: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Bands {
    /// Bands, counted from 1.
    bidx: Option<Vec<u32>>,
    /// Band maths over `b1`, `b2` and so on, with `;` between results.
    expression: Option<String>,
    /// A number, `nan`, `inf` or `-inf`, in place of the file's.
    nodata: Option<String>,
    /// Whether to apply each band's scale and offset.
    unscale: Option<bool>,
    /// `nearest`, `bilinear`, `cubic`, `lanczos`, `average` or `mode`.
    resampling: Option<String>,
    /// A kernel, as for `resampling`. It wins over `resampling` where the file is reprojected.
    reproject: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Algorithm {
    /// One of TiTiler's, such as `hillshade` or `terrainrgb`.
    algorithm: Option<String>,
    /// A JSON object of its settings.
    algorithm_params: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Colours {
    /// `min,max`, once or for each band.
    rescale: Option<Vec<String>>,
    /// Operations as in rio-color.
    color_formula: Option<String>,
    /// One of `/colorMaps`.
    colormap_name: Option<String>,
    /// JSON: colours for values or for intervals.
    colormap: Option<String>,
    /// Whether the image has a mask. It has by default.
    return_mask: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct TileSize {
    /// A tile's side in pixels.
    tilesize: Option<u32>,
    /// Pixels added on each side, in steps of 0.5.
    buffer: Option<f64>,
    /// Accepted and ignored, since kernels always read past a tile's edge.
    padding: Option<u32>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Sides {
    /// The maximum number of pixels on a side, unless the width or the height is given.
    max_size: Option<u32>,
    /// The width in pixels.
    width: Option<u32>,
    /// The height in pixels.
    height: Option<u32>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct CrsPair {
    /// The CRS of the coordinates; by default EPSG:4326.
    coord_crs: Option<String>,
    /// The CRS of the result; by default `coord_crs`.
    dst_crs: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Measures {
    /// Percentiles; by default 2 and 98.
    p: Option<Vec<u8>>,
    /// Whether the histogram counts classes.
    categorical: Option<bool>,
    /// The classes to count.
    c: Option<Vec<f64>>,
    /// A count, by default 10, or edges between commas.
    histogram_bins: Option<String>,
    /// `min,max`.
    histogram_range: Option<String>,
}
