"""Satellite scenes with a file for each band, as ESA names them, and what NumPy makes of them."""

import numpy as np
from affine import Affine

from support import cases

SIDE, CRS, WEST, NORTH = 48, "EPSG:32633", 400_000, 5_500_000
CLOUDS = "scl in (3,8,9,10)"
WINDOW = f"/bbox/{WEST},{NORTH - 10 * SIDE},{WEST + 10 * SIDE},{NORTH}/{SIDE}x{SIDE}"


def grid(metres):
    return {"crs": CRS, "transform": Affine(metres, 0, WEST, 0, -metres, NORTH)}


class Acquisition:
    """Level 2A bands of 10 m with a collar of zeros, and a scene classification of 20 m."""

    def __init__(self, day):
        random, self.day = np.random.default_rng(int(day)), day
        self.counts = {
            band: random.integers(1200, 6000, (SIDE, SIDE)).astype("uint16")
            for band in ("B02", "B03", "B04", "B08")
        }
        collar = 2 * random.integers(1, 8)
        for counts in self.counts.values():
            counts[:, :collar] = 0
        self.scl = random.choice(np.array([4, 5, 6, 3, 8, 9], "uint8"), (SIDE // 2, SIDE // 2))
        self.scl[:, : collar // 2] = 0

    def write(self, folder):
        """Writes the files, which like ESA's declare neither nodata nor a scale."""
        files = [(band, 10, counts) for band, counts in self.counts.items()]
        for band, metres, pixels in [*files, ("SCL", 20, self.scl)]:
            path = self.path(folder, band, metres)
            path.parent.mkdir(parents=True, exist_ok=True)
            cases.write(path, pixels[None], **grid(metres))

    def path(self, folder, band, metres=10):
        return folder / self.day / f"R{metres}m/T33UUP_{self.day}T101031_{band}_{metres}m.tif"

    def reflectance(self, *bands, is_masked=False):
        """By ESA's formula, with NaN for the collar and for clouds."""
        counts = np.stack([self.counts[band] for band in bands]).astype(float)
        offset = -1000 if self.day >= "20220125" else 0
        cloudy = np.isin(self.scl, (3, 8, 9, 10)).repeat(2, 0).repeat(2, 1) & is_masked
        return np.where((counts == 0) | cloudy, np.nan, (counts + offset) / 10_000)


def ndvi(red, nir):
    return (nir - red) / (nir + red)


def pixel_of(stack, scenes):
    """Each pixel of a stack (scene, band, row, column) from the scene that `scenes` names."""
    return np.take_along_axis(stack, scenes[None, None], 0)[0]


def first_valid(stack):
    return pixel_of(stack, (~np.isnan(stack[:, 0])).argmax(0))
