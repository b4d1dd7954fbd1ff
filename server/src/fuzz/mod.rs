//! Feeds our own parsers arbitrary input: under libFuzzer, and briefly from a seed as tests.

mod arrays;
mod grib_seeds;
#[cfg(fuzzing)]
mod guided;
mod jp2_seeds;
mod linked;
#[cfg(test)]
mod seeded;
mod seeds;
mod targets;

struct Target {
    name: &'static str,
    /// Valid inputs, from which mutation starts.
    seeds: fn() -> Vec<Vec<u8>>,
    /// Says whether the input was accepted, and panics on a fault.
    run: fn(&[u8]) -> bool,
}

impl Target {
    const ALL: [Self; 19] = [
        Self { name: "tiff", seeds: seeds::tiffs, run: targets::raster },
        Self { name: "jp2", seeds: jp2_seeds::files, run: targets::raster },
        Self { name: "netcdf", seeds: arrays::files, run: arrays::file },
        Self { name: "zarr", seeds: arrays::stores, run: arrays::store },
        Self { name: "grib", seeds: grib_seeds::files, run: arrays::file },
        Self { name: "vrt", seeds: linked::vrts, run: linked::vrt },
        Self { name: "catalog", seeds: linked::catalogs, run: linked::catalog },
        Self { name: "sidecars", seeds: seeds::sidecars, run: targets::sidecars },
        Self { name: "geokeys", seeds: seeds::geokeys, run: targets::geokeys },
        Self { name: "crs", seeds: seeds::crs_definitions, run: targets::crs },
        Self { name: "shiftgrid", seeds: seeds::shift_grids, run: targets::shift_grid },
        Self { name: "lzw", seeds: seeds::lzw, run: targets::lzw },
        Self { name: "wkb", seeds: seeds::wkb, run: targets::wkb },
        Self { name: "csv", seeds: seeds::csv, run: targets::vector_file },
        Self { name: "kml", seeds: seeds::kml, run: targets::vector_file },
        Self { name: "gpx", seeds: seeds::gpx, run: targets::vector_file },
        Self { name: "topojson", seeds: seeds::topojson, run: targets::vector_file },
        Self { name: "expression", seeds: seeds::expressions, run: targets::expression },
        Self { name: "wmts", seeds: seeds::wmts, run: targets::wmts },
    ];
}
