//! Parameter names of neighbouring tools: TiTiler, GeoServer, MapServer, ArcGIS, `pg_tileserv`,
//! OGC API, STAC, Matplotlib, rasterstats and GDAL.
//!
//! Ignoring one would silently give a different result from the one that was meant. A name that the
//! route itself takes is never looked up here. Names are in lower case, with `_` for `-`.

/// Our name, and what others call it.
const SYNONYMS: &[(&str, &str)] = &[
    (
        "filter",
        "where cql cql2 cql_filter ecql_filter filter_lang filter_crs sql query layerdefs \
         definitionexpression viewparams featureid featureids resourceid objectids fid ids",
    ),
    ("crs", "dst_crs coord_crs bbox_crs srs srsname t_srs srid epsg outsr insr bboxsr imagesr"),
    ("bbox", "bounds extent projwin spat te intersects"),
    ("limit", "count maxfeatures max_features resultrecordcount feature_count per_page"),
    ("offset", "startindex start_index resultoffset page skip"),
    ("format", "outputformat output_format"),
    ("dissolve", "groupby group_by"),
    ("tolerance", "distance"),
    ("histogram_bins", "bins nbins"),
    ("fields", "properties propertyname outfields columns select attributes"),
    ("stats", "add_stats statistics outstatistics"),
    ("colormap_name", "cmap color_map colour_map colourmap palette ramp colorramp color_ramp"),
    ("rescale", "vmin vmax min max clim colorscalerange stretch stretch_range range scale_range"),
    ("classes", "breaks scheme norm logscale"),
    ("bidx", "band bands band_index bandids indexes rgb rangesubset"),
    ("expression", "expr calc formula band_math"),
    ("nodata", "no_data nodata_value nodatavalue ndv srcnodata src_nodata"),
    ("resampling", "resample resampling_method resample_alg interpolation interpolations"),
    ("unscale", "mask_and_scale"),
    ("color_formula", "color_ops gamma contrast brightness saturation"),
    ("algorithm", "hillshade post_process renderingrule"),
    (
        "algorithm_params",
        "azimuth altitude angle_altitude azdeg altdeg baseval nodata_height multidirectional",
    ),
    ("z_exaggeration", "z_factor zfactor vert_exag exaggeration"),
    ("datetime", "time date"),
    ("variable", "var variables"),
    ("sortby", "sort orderby order_by orderbyfields"),
    ("pixel_selection", "mosaicrule mosaic_method"),
    ("attribute", "column field property color_by"),
    ("merge", "merge_alg agg"),
    ("fill_color", "color colour fill_colour facecolor"),
    ("stroke_color", "stroke edgecolor line_color outline_color"),
    ("stroke_width", "linewidth line_width weight"),
    ("stroke_dash", "dash dashes dasharray dash_array stroke_dasharray line_dasharray linestyle"),
    ("label", "labels text_field labelitem"),
    ("label_size", "text_size font_size fontsize"),
    ("radius", "markersize circle_radius"),
    ("opacity", "fill_opacity fillopacity transparency"),
];

/// What to do instead, for names that have no counterpart among our parameters.
const ADVICE: &[(&str, &str)] = &[
    (
        "choose a cube's level with \"sel\", bands with \"bidx\", or features with \"filter\"",
        "elevation subset",
    ),
    (
        "a layer's bands are chosen with \"bands\" or \"bidx\"",
        "assets asset asset_bidx asset_as_band",
    ),
    (
        "the size is in the path: @2x doubles a tile, and /bbox takes any width and height",
        "width height size tilesize tile_size scale resolution res",
    ),
    (
        "an overlay takes \"left_buffer\" and \"right_buffer\", and /bbox draws any window",
        "buffer padding",
    ),
    (
        "layers are named in the path, with commas between them",
        "layers layer collections typename typenames",
    ),
    (
        "a style is given by parameters such as \"rescale\" and \"colormap_name\", or saved at /layers/{id}/style",
        "style styles sld sld_body",
    ),
    (
        "a .png or .webp is transparent where there is no data, and a .jpg black",
        "return_mask transparent bgcolor",
    ),
    (
        "/statistics gives the median and the 2nd and 98th percentiles, and /cog/statistics any",
        "p percentile percentiles histogram_range",
    ),
    (
        "mask pixels in \"expression\", as in where(b4==1,nan,b1), or with /overlay/clip",
        "mask cutline",
    ),
];

/// What to use in place of another tool's parameter.
pub(crate) enum Counterpart {
    Parameter(&'static str),
    Advice(&'static str),
}

pub(crate) fn counterpart(name: &str) -> Option<Counterpart> {
    let find = |table: &'static [(&'static str, &str)]| {
        let row = table.iter().find(|row| row.1.split(' ').any(|listed| listed == name));
        row.map(|row| row.0)
    };
    find(SYNONYMS).map(Counterpart::Parameter).or_else(|| find(ADVICE).map(Counterpart::Advice))
}

/// Whether a parameter asks for what is done anyway, or is a cache buster with a meaningful name.
pub(crate) fn is_harmless(name: &str, value: &str) -> bool {
    match name {
        "f" => value.eq_ignore_ascii_case("json"),
        "style" | "styles" => value.eq_ignore_ascii_case("default"),
        "transparent" | "return_mask" => value.eq_ignore_ascii_case("true"),
        // Seconds or milliseconds since 1970; a date such as 20210701 has at most eight digits.
        "time" | "date" => value.parse::<f64>().is_ok_and(|clock| clock >= 1e9),
        _ => false,
    }
}
