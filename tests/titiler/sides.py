"""Asks Tilery and TiTiler the same thing, and compares what they say."""

import io
import warnings
from dataclasses import dataclass

import morecantile
import numpy as np
import pytest
import rasterio
import requests
from rasterio.enums import ColorInterp, Resampling
from rasterio.io import MemoryFile
from rasterio.transform import Affine
from rasterio.warp import transform
from support.patience import PATIENCE

WIDTH, HEIGHT = 640, 480
UTM = {"crs": "EPSG:32633", "transform": Affine(30, 0, 412_350, 0, -30, 5_316_420)}
DEGREES = {"crs": "EPSG:4326", "transform": Affine(0.0004, 0, 13.82, 0, -0.00027, 47.995)}
MERCATOR = {"crs": "EPSG:3857", "transform": Affine(45, 0, 1_538_900, 0, -45, 6_105_900)}
NAMES = ["rgb", "wide", "dem", "palette", "alpha", "mask", "degrees", "mercator"]
# All files hold these. The bounds reach into their nodata, and the last point lies in it.
BOX = "13.9,47.9,14.02,47.97"
PLACE, IN_GAP = (13.9012, 47.9013), (14.0, 47.96)
TRIANGLE = {
    "type": "Feature",
    "properties": {"name": "field"},
    "geometry": {
        "type": "Polygon",
        "coordinates": [[[13.9, 47.9], [14.02, 47.91], [14.0, 47.97], [13.9, 47.9]]],
    },
}


def waves(count):
    """Bands from 0.1 to 0.9, in which any two neighbours differ."""
    rows, cols = np.indices((HEIGHT, WIDTH))
    grain = (7 * rows + 3 * cols) % 11 / 110
    smooth = [np.sin(cols / (40 + 9 * n) + n) * np.cos(rows / (31 + 7 * n)) for n in range(count)]
    return 0.45 + 0.35 * np.stack(smooth) + grain


def gap():
    rows, cols = np.indices((HEIGHT, WIDTH))
    return (cols - 440) ** 2 + (rows - 130) ** 2 < 60**2


def write(path, pixels, then=lambda file: None, **options):
    count, height, width = pixels.shape
    shape = {"count": count, "height": height, "width": width, "dtype": pixels.dtype}
    with rasterio.open(path, "w", tiled=True, compress="deflate", **shape, **UTM | options) as file:
        file.write(pixels)
        then(file)
        file.build_overviews([2, 4], Resampling.nearest)
    return path


def write_files(folder):
    def scale(file):
        file.scales, file.offsets = [0.0001] * 4, [-0.1] * 4

    def paint(file):
        file.write_colormap(1, {n: (40 * n, 255 - 30 * n, 90, 255) for n in range(7)})

    def mark_alpha(file):
        file.colorinterp = [*file.colorinterp[:3], ColorInterp.alpha]

    def record(file):
        file.descriptions = ['height <"m" & more>']
        file.update_tags(1, STATISTICS_MINIMUM=-400, STATISTICS_MAXIMUM=400)

    rgb, shown = (waves(3) * 255).astype("uint8"), np.where(gap(), 0, 255).astype("uint8")
    alpha = shown.copy()
    alpha[380:420, 100:300] = 128
    made = {
        "rgb": (rgb, {}),
        "wide": ((waves(4) * 9000 * ~gap()).astype("uint16"), {"nodata": 0, "then": scale}),
        "dem": (np.where(gap(), -9999, waves(1) * 900).astype("float32"), {"nodata": -9999}),
        "palette": (((waves(1) * 6 + 1) * ~gap()).astype("uint8"), {"nodata": 0, "then": paint}),
        "alpha": (np.concatenate([rgb, [alpha]]), {"then": mark_alpha}),
        "mask": (rgb, {"then": lambda file: file.write_mask(shown)}),
        "degrees": ((waves(1) * 900 - 450).astype("int16"), {"then": record, **DEGREES}),
        "mercator": (rgb[:1], MERCATOR),
    }
    return {name: write(folder / f"{name}.tif", spec[0], **spec[1]) for name, spec in made.items()}


def tile(zoom, place=PLACE, grid="WebMercatorQuad"):
    found = morecantile.tms.get(grid).tile(*place, zoom)
    return f"/cog/tiles/{grid}/{found.z}/{found.x}/{found.y}"


def place_of(row, col):
    """The longitude and latitude of a pixel of the files in UTM."""
    x, y = UTM["transform"] * (col + 0.5, row + 0.5)
    return tuple(axis[0] for axis in transform(UTM["crs"], "EPSG:4326", [x], [y]))


def pixels(reply):
    """Bands, rows and columns."""
    assert reply.status_code == 200, reply.text
    if reply.headers["Content-Type"] == "application/x-binary":
        return np.load(io.BytesIO(reply.content))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with MemoryFile(reply.content) as memory, memory.open() as file:
            return file.read()


def bbox(reply):
    return [float(number) for number in reply.headers["Content-Bbox"].split(",")]


def agreement(ours, theirs, tolerance=0):
    """The share of pixels with the same mask, which is the last band, and the same values."""
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    shown = theirs[-1] > 0
    assert shown.any()
    with np.errstate(invalid="ignore", over="ignore"):
        alike = np.abs(ours[:-1].astype(float) - theirs[:-1]) <= tolerance
    same = (ours[-1] == theirs[-1]) & (alike.all(axis=0) | ~shown)
    return same[shown | (ours[-1] > 0)].mean()


def assert_alike(ours, theirs, rel=1e-9, path=""):
    """Two JSON values have the same keys, types and texts, and near numbers."""
    assert type(ours) is type(theirs), path
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys(), path
        for key in ours:
            assert_alike(ours[key], theirs[key], rel, f"{path}/{key}")
    elif isinstance(ours, list):
        for index, (item, other) in enumerate(zip(ours, theirs, strict=True)):
            assert_alike(item, other, rel, f"{path}/{index}")
    elif isinstance(ours, int | float):
        assert ours == pytest.approx(theirs, rel=rel), path
    else:
        assert ours == theirs, path


@dataclass
class Pair:
    session: requests.Session
    our_url: str
    their_url: str
    files: dict

    def ask(self, host, path, name, body=None, **params):
        params = {"url": self.files.get(name, name), **params} if name else params
        method = "GET" if body is None else "POST"
        return self.session.request(method, host + path, params=params, json=body, timeout=PATIENCE)

    def ours(self, path, name=None, **params):
        return self.ask(self.our_url, path, name, **params)

    def theirs(self, path, name=None, **params):
        return self.ask(self.their_url, path, name, **params)

    def replies(self, path, name=None, status=200, **params):
        """Ours and theirs, which have this status and one media type."""
        ours, theirs = self.ours(path, name, **params), self.theirs(path, name, **params)
        assert (ours.status_code, theirs.status_code) == (status, status), ours.text[:300]
        assert ours.headers["Content-Type"] == theirs.headers["Content-Type"]
        return ours, theirs

    def documents(self, path, name=None, **params):
        return [reply.json() for reply in self.replies(path, name, **params)]

    def images(self, path, name, **params):
        """Ours and theirs, which have the same bounds and shape."""
        ours, theirs = self.replies(path, name, **params)
        assert ours.headers.get("Content-Crs") == theirs.headers.get("Content-Crs")
        assert bbox(ours) == pytest.approx(bbox(theirs), rel=1e-8)
        ours, theirs = pixels(ours), pixels(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        return ours, theirs
