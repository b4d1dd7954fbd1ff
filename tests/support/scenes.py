"""Rasters whose blocks are exactly Web Mercator tiles, so that each right tile is known."""

import numpy as np
from rasterio.io import MemoryFile
from rasterio.transform import from_bounds

from support.server import MERCATOR, rgba

ZOOM, WEST, NORTH = 12, 2176, 1408
# Without it, a layer's first tile also looks at whether the file is too dark to see.
AS_STORED = "rescale=0,255"


class Scene:
    """Grey noise, `across` tiles a side, as a COG unless `options` say otherwise."""

    def __init__(self, seed=0, across=4, west=WEST, **options):
        side, self.across, self.west = 256 * across, across, west
        self.pixels = np.random.default_rng(seed).integers(0, 256, (side, side), np.uint8)
        first = MERCATOR.xy_bounds(west, NORTH, ZOOM)
        last = MERCATOR.xy_bounds(west + across - 1, NORTH + across - 1, ZOOM)
        transform = from_bounds(first.left, last.bottom, last.right, first.top, side, side)
        profile = {"width": side, "height": side, "count": 1, "dtype": "uint8", "crs": "EPSG:3857"}
        options = options or {"driver": "COG", "blocksize": 256, "resampling": "nearest"}
        with MemoryFile() as memory:
            with memory.open(transform=transform, compress="deflate", **profile, **options) as file:
                file.write(self.pixels, 1)
            self.content = memory.read()

    def path(self, column=0, row=0, query=AS_STORED):
        return f"/tiles/{ZOOM}/{self.west + column}/{NORTH + row}.png?{query}"

    def inside(self, column=0, row=0):
        """A magnified tile that needs no block but its own."""
        x, y = 4 * (self.west + column) + 1, 4 * (NORTH + row) + 1
        return f"/tiles/{ZOOM + 2}/{x}/{y}.png?{AS_STORED}"

    def shows_inside(self, layer, column=0, row=0):
        due = self.pixels[256 * row + 64 :, 256 * column + 64 :][:64, :64]
        return np.array_equal(rgba(layer.get(self.inside(column, row)))[::4, ::4, 0], due)

    def is_in(self, reply, column=0, row=0):
        due = self.pixels[256 * row :, 256 * column :][:256, :256]
        found = rgba(reply)
        return np.array_equal(found[..., 0], due) and (found[..., 3] == 255).all()

    def shows(self, layer, column=0, row=0):
        return self.is_in(layer.get(self.path(column, row)), column, row)
