"""Writes JPEG 2000 files with OpenJPEG, and compares a layer with what GDAL reads of them."""

import numpy as np
import rasterio
from rasterio.transform import Affine

from support.server import values

GRID = Affine(10, 0, 500_000, 0, -10, 5_000_000)
LOSSLESS = {"reversible": "yes", "quality": 100}
# As in a Sentinel-2 band file, but for the tiles' size.
SENTINEL = LOSSLESS | {"nbits": 15, "geojp2": "no", "resolutions": 5, "progression": "LRCP"}


def landscape(dtype="uint8", count=1, shape=(333, 421), bits=None):
    """Waves, noise and a flat patch, which together span the type or its low `bits` bits."""
    random = np.random.default_rng(count)
    rows, columns = np.indices(shape)
    waves = [np.sin(columns / (17 + band)) * np.cos(rows / (29 - band)) for band in range(count)]
    shares = np.clip(0.5 + 0.5 * np.array(waves) + random.normal(0, 0.02, (count, *shape)), 0, 1)
    shares[:, : shape[0] // 3, : shape[1] // 3] = 0
    limits = np.iinfo(dtype)
    bits = bits or limits.bits
    return (shares * (2**bits - 1) - (2 ** (bits - 1) if limits.min else 0)).astype(dtype)


def write_jp2(path, pixels, colormap=None, colorinterp=None, **options):
    count, height, width = pixels.shape
    profile = {"crs": "EPSG:32633", "transform": GRID, "count": count, "dtype": pixels.dtype}
    profile["resolutions"] = min(4, min(height, width).bit_length())
    with rasterio.open(path, "w", "JP2OpenJPEG", width, height, **profile | options) as file:
        file.write(pixels)
        if colorinterp:
            file.colorinterp = colorinterp
        if colormap:
            file.write_colormap(1, colormap)
    return path


def tiles(side):
    return {"blockxsize": side, "blockysize": side}


def gdal_levels(path):
    """The file at full resolution, and then each of the overviews that GDAL finds in it."""
    with rasterio.open(path) as file:
        count = len(file.overviews(1))
        yield file
    for level in range(count):
        with rasterio.open(path, overview_level=level) as file:
            yield file


def assert_level_is_gdals(layer, file, tolerance=0):
    found, _ = values(layer.native(file, "tif", bidx=list(file.indexes), alpha="none"))
    due = file.read()
    assert found.dtype == due.dtype
    difference = np.abs(found.astype(int) - due)
    assert difference.max() <= tolerance, file.shape
    assert difference.mean() < (0.01 if due.itemsize == 1 else 0.3), file.shape


def assert_levels_are_gdals(layer, path, tolerance=0):
    """Returns the number of levels. Lossy files need a tolerance: their wavelet is computed in
    32-bit floats, with constants that differ from OpenJPEG's in the fifth digit."""
    count = 0
    for file in gdal_levels(path):
        assert_level_is_gdals(layer, file, tolerance)
        count += 1
    return count
