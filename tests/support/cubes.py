"""Writes cubes with xarray, and compares a layer with a grid's values at its own cell centres."""

import warnings

import numpy as np
import pyproj
import pytest
import xarray as xr

from .server import MERCATOR, values

LON, LAT = {"units": "degrees_east"}, {"units": "degrees_north"}
TO_MERCATOR = pyproj.Transformer.from_crs(4326, 3857, always_xy=True)
# Packed values become float32, where xarray may give float64.
PRECISION = 2e-7


def numbered(*shape, dtype="float32"):
    """An array in which no two cells have the same value."""
    return np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)


def on_degrees(lons, lats, times=None, **variables):
    """A dataset over longitudes and latitudes. By default its one variable is numbered."""
    coords = {"lat": ("lat", np.asarray(lats), LAT), "lon": ("lon", np.asarray(lons), LON)}
    if times is not None:
        coords = {"time": times} | coords
    dims, shape = list(coords), xr.Dataset(coords=coords).sizes
    variables = variables or {"field": numbered(*(shape[name] for name in dims))}
    return xr.Dataset({name: (dims, data) for name, data in variables.items()}, coords)


def save(dataset, path, **options):
    """Writes NetCDF-4, or a Zarr store if the name ends so."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        # Zarr warns that consolidated metadata is no part of version 3.
        warnings.simplefilter("ignore")
        (dataset.to_zarr if path.suffix == ".zarr" else dataset.to_netcdf)(path, **options)
    return path


def source(server, path):
    """The layer of a file or a folder in place."""
    return server.define({"type": "Source", "url": str(path)})


def degrees_of(crs, x, y):
    """The longitude and latitude of each cell of projected axes, on the CRS's own datum."""
    crs = pyproj.CRS(crs)
    geodetic = crs.source_crs if crs.is_derived else crs.geodetic_crs
    return pyproj.Transformer.from_crs(crs, geodetic, always_xy=True).transform(*np.meshgrid(x, y))


def point(layer, lon, lat, **params):
    return layer.get(f"/point/{float(lon)!r},{float(lat)!r}", **params).json()["values"]


def chosen_cells(is_placed, expected, count):
    """The corners, some cells with data and some without."""
    height, width = expected.shape
    corners = [row * width + col for row in (0, height - 1) for col in (0, width - 1)]
    cells, random = [cell for cell in corners if is_placed.flat[cell]], np.random.default_rng(1)
    for wanted, size in ((np.isfinite(expected), count), (np.isnan(expected), count // 4)):
        all_cells = np.flatnonzero(is_placed & wanted)
        cells += list(random.choice(all_cells, min(size, len(all_cells)), replace=False))
    return cells


def check_centres(layer, lons, lats, expected, count=12, **params):
    """Points, and tiles whose pixels are much smaller than a cell, have the expected values at the
    cells' centres. Longitudes and latitudes are axes, or have the grid's shape. NaN is nodata."""
    expected = np.asarray(expected, float)
    lons, lats = np.asarray(lons, float), np.asarray(lats, float)
    if lons.ndim == 1:
        lons, lats = np.meshgrid(lons, lats)
    with np.errstate(invalid="ignore"):
        lons, is_placed = (lons + 180) % 360 - 180, np.isfinite(lons) & (np.abs(lats) < 89.99)
    assert np.isfinite(expected[is_placed]).any()
    margin = PRECISION * np.nanmax(np.abs(expected))
    cells = chosen_cells(is_placed, expected, count)
    for cell in cells:
        (found,), due = (
            point(layer, lons.flat[cell], lats.flat[cell], **params),
            expected.flat[cell],
        )
        due = None if np.isnan(due) else pytest.approx(due, abs=margin)
        assert found == due, np.unravel_index(cell, expected.shape)

    zoom, is_mapped = layer.get().json()["maxzoom"] + 3, is_placed & (np.abs(lats) < 85)
    cells = [cell for cell in cells if is_mapped.flat[cell]]
    for cell in cells[:: max(1, len(cells) // 4)]:
        tile = MERCATOR.tile(lons.flat[cell], lats.flat[cell], zoom)
        (pixels,), has_data = values(layer.tile(tile, ".tif", **params))
        (west, south, east, north), box = MERCATOR.bounds(tile), MERCATOR.xy_bounds(tile)
        inside = is_mapped & (west <= lons) & (lons < east) & (south < lats) & (lats <= north)
        x, y = TO_MERCATOR.transform(lons[inside], lats[inside])
        side = (box.right - box.left) / 256
        rows, cols = (np.clip(at // side, 0, 255).astype(int) for at in (box.top - y, x - box.left))
        found = np.where(has_data, pixels, np.nan)[rows, cols]
        np.testing.assert_allclose(found, expected[inside], atol=margin, rtol=0, err_msg=str(tile))
