"""A small series of cloudy scenes, described as STAC by pystac."""

import datetime as dt
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pystac
import rasterio
import shapely
from affine import Affine
from pystac.extensions.classification import Classification, ClassificationExtension
from pystac.extensions.eo import Band, EOExtension
from pystac.extensions.projection import ProjectionExtension
from pystac.extensions.raster import DataType, RasterBand, RasterExtension
from rasterio.warp import transform_bounds

from support.server import values

CRS, SIDE = "EPSG:32633", 120
GRID = Affine(10, 0, 400_000, 0, -10, 5_300_000)
COMMON_NAMES = {"B02": "blue", "B03": "green", "B04": "red", "B08": "nir"}
CLEAR, CLOUD = 4, 9
SCALE = 0.0001


@dataclass
class Scene:
    item: pystac.Item
    physical: dict[str, np.ndarray]
    """By common name, with NaN for nodata. `scl` is repeated to the finest grid."""


def write_band(path, pixels, transform, **options):
    shape = {"height": pixels.shape[-2], "width": pixels.shape[-1], "dtype": pixels.dtype}
    pixels = pixels.reshape(-1, *pixels.shape[-2:])
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", count=len(pixels), crs=CRS, transform=transform, **shape, **options
    ) as file:
        file.write(pixels)
    return str(path)


def make_scene(folder, month, grid=GRID):
    """Only the item has the nodata, scale and offset. As in Sentinel-2, the offset changes."""
    random, name = np.random.default_rng(month), f"S{month}"
    bounds = transform_bounds(CRS, "EPSG:4326", *rasterio.transform.array_bounds(SIDE, SIDE, grid))
    footprint = json.loads(shapely.to_geojson(shapely.box(*bounds)))
    time = dt.datetime(2021, month, 4, 10, 10, 31, tzinfo=dt.UTC)
    item = pystac.Item(name, footprint, list(bounds), time, {"platform": f"sat-{month % 2}"})
    EOExtension.ext(item, add_if_missing=True).cloud_cover = 10.5 * (month % 4)
    ProjectionExtension.ext(item, add_if_missing=True).code = CRS
    offset, physical = -0.1 * (month > 2), {}

    def add(key, pixels, transform):
        href = write_band(folder / name / f"{key}.tif", pixels, transform)
        item.add_asset(key, pystac.Asset(href, media_type=pystac.MediaType.GEOTIFF, roles=["data"]))
        projection = ProjectionExtension.ext(item.assets[key])
        projection.shape, projection.transform = list(pixels.shape), list(transform)[:6]
        return RasterExtension.ext(item.assets[key], add_if_missing=True)

    for key, common in COMMON_NAMES.items():
        stored = random.integers(1500, 5000, (SIDE, SIDE), dtype="uint16")
        stored[:, : 7 * month] = 0
        described = RasterBand.create(0, data_type=DataType.UINT16, scale=SCALE, offset=offset)
        add(key, stored, grid).bands = [described]
        EOExtension.ext(item.assets[key]).bands = [Band.create(key, common)]
        physical[common] = np.where(stored > 0, stored * SCALE + offset, np.nan)
    classes = random.choice([CLEAR, CLOUD], (SIDE // 2, SIDE // 2)).astype("uint8")
    band = RasterBand.create(data_type=DataType.UINT8)
    ClassificationExtension.ext(band).classes = [
        Classification.create(CLEAR, name="vegetation", color_hint="00A000"),
        Classification.create(CLOUD, name="cloud", color_hint="FFFFFF"),
    ]
    add("scl", classes, grid * Affine.scale(2)).bands = [band]
    physical["scl"] = classes.repeat(2, 0).repeat(2, 1)
    item.add_asset(
        "thumbnail", pystac.Asset("https://example.invalid/a.png", media_type="image/png")
    )
    return Scene(item, physical)


def as_dict(scene, old="", new=""):
    """The item's JSON, with the start of its addresses replaced."""
    text = json.dumps(scene.item.to_dict(include_self_link=False, transform_hrefs=False))
    return json.loads(text.replace(str(old), new))


def with_common_bands(item):
    """An item with STAC 1.1's one list of bands, in place of those of eo and raster."""
    prefixes = {"common_name": "eo:", "scale": "raster:", "offset": "raster:"}
    for asset in item["assets"].values():
        lists = [asset.pop(key) for key in ("eo:bands", "raster:bands") if key in asset]
        if lists:
            band = {
                prefixes.get(key, "") + key: value for (one,) in lists for key, value in one.items()
            }
            # What all of an asset's bands share belongs to the asset.
            asset |= {key: band.pop(key) for key in ("raster:scale", "nodata") if key in band}
            asset["bands"] = [band]
    return item


def save(path: Path, document):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def read(layer, grid=GRID, **params):
    """A layer's first band on the scenes' grid, with NaN where it has no data."""
    box = ",".join(map(repr, rasterio.transform.array_bounds(SIDE, SIDE, grid)))
    reply = layer.get(f"/bbox/{box}/{SIDE}x{SIDE}.tif", crs=CRS, resampling="nearest", **params)
    pixels, has_data = values(reply)
    return np.where(has_data, pixels[0], np.nan)


def latest_clear(scenes, band="red"):
    """NumPy's composite of scenes, the first of which is on top."""
    result = np.full((SIDE, SIDE), np.nan)
    for scene in reversed(scenes):
        usable = (scene.physical["scl"] != CLOUD) & ~np.isnan(scene.physical[band])
        result[usable] = scene.physical[band][usable]
    return result


def assert_close(ours, expected):
    """Physical values are 32-bit floats."""
    assert not np.isnan(expected).all()
    np.testing.assert_allclose(ours, expected, atol=2e-6)
