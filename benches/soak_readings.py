"""Each kind of request that the soak's readers make, and how its answer is checked."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import requests
import shapely
import soak_layers as layers
from PIL import Image
from rasterio.io import MemoryFile
from soak_layers import CELL, CELLS, DATES, SHEET, Pixels, Tile, inset, shifted
from soak_layers import cell_values as cells
from soak_layers import raster_values as raster
from soak_layers import vector_values as vector

GREY = "rescale=0,255"
BURN = f"{GREY}&merge=last&attribute"
# The features of the first four rows of cells, in degrees.
NORTH = "bbox=0,-0.0438,1,0"
GET_MAP = "/wms?VERSION=1.3.0&REQUEST=GetMap&CRS=EPSG:3857&WIDTH=256&HEIGHT=256&FORMAT=image/png"

# Takes a reply, the tile that was asked for, and a version for each layer that was read.
Check = Callable[..., bool]


@dataclass(frozen=True)
class Reading:
    """A kind of request."""

    kind: str
    # The role of each layer that the answer depends on, with spaces between.
    roles: str
    # With their ids as {0} and {1}, and the tile as {tile} or {bbox}.
    address: str
    is_right: Check
    # How many zooms above the finest a tile may be.
    outs: tuple[int, ...] = (0, 0, 0, 1, 2)
    weight: float = 1


def decoded(reply: requests.Response) -> Pixels:
    """An image's first band, with 0 where it is not opaque."""
    if reply.headers["Content-Type"] == "image/png":
        pixels = np.asarray(Image.open(io.BytesIO(reply.content)).convert("RGBA"))
        return np.asarray(pixels[..., 0] * (pixels[..., 3] == 255), np.uint8)
    with MemoryFile(reply.content) as memory, memory.open() as file:
        return np.asarray(file.read(1), np.uint8)


def shows(
    *makers: Callable[[int, Tile], Pixels], combine: Callable[..., Pixels] = lambda pixels: pixels
) -> Check:
    """Checks every pixel against the layers' own values, with 0 for none."""

    def is_right(reply: requests.Response, tile: Tile, *versions: int) -> bool:
        # A definition comes first, and its version changes no pixel.
        pairs = zip(makers, versions[-len(makers) :], strict=True)
        return np.array_equal(decoded(reply), combine(*(make(at, tile) for make, at in pairs)))

    return is_right


def stacked(below: Pixels, above: Pixels) -> Pixels:
    return np.where(above > 0, above, below)


def clipped(values: Pixels, shapes: Pixels) -> Pixels:
    return np.where(shapes > 0, values, 0)


def median(*scenes: Pixels) -> Pixels:
    return np.asarray(np.median(scenes, axis=0), np.uint8)


def first_clear(*scenes: Pixels) -> Pixels:
    """The first scene's pixel that is not over 100."""
    return np.select([scene <= 100 for scene in scenes], scenes)


def highest_step(version: int, tile: Tile) -> Pixels:
    steps = [layers.cube_values(version, tile, step) for step in range(len(DATES))]
    return np.asarray(np.max(steps, axis=0), np.uint8)


def is_series(reply: requests.Response, _tile: Tile, version: int) -> bool:
    due = [layers.cube_values(version, Tile(0, 0, 0), step)[0, 0] for step in range(len(DATES))]
    return list(reply.json()["values"]) == [[value] for value in due]


def has_sheets(reply: requests.Response, tile: Tile, version: int) -> bool:
    """A mosaic's overviews have pixels of their own size, so only sheets' centres are exact."""
    side = SHEET >> tile.out
    centres = (slice(side // 2, None, side),) * 2
    return np.array_equal(decoded(reply)[centres], layers.sheet_values(version, tile)[centres])


def has_labels(reply: requests.Response, tile: Tile, version: int) -> bool:
    """A block covers each point of an even value, and nothing reaches the cells' corners."""
    is_inked, points = decoded(reply) == 255, (slice(layers.POINT_INSET, None, CELL),) * 2
    is_marked = cells(version, tile)[points] % 2 == 0
    return np.array_equal(is_inked[points], is_marked) and not is_inked[::CELL, ::CELL].any()


def has_contours(reply: requests.Response, tile: Tile, version: int) -> bool:
    """Lines are two pixels wide, and index contours four. They end short of the layer's edges."""
    is_inked, half = decoded(reply)[8:-8] == 255, layers.CONTOUR_INTERVAL // 2
    columns = tile.positions()[1][0] + 0.5 - layers.first_contour(version)
    distance = np.abs((columns + half) % layers.CONTOUR_INTERVAL - half)
    return bool(is_inked[:, distance < 1].all() and not is_inked[:, distance > 2].any())


def is_intersection(reply: requests.Response, _tile: Tile, left: int, right: int) -> bool:
    features = reply.json()["features"]
    versions = {
        (feature["properties"]["version_1"], feature["properties"]["version_2"])
        for feature in features
    }
    pieces = shapely.from_geojson([json.dumps(feature["geometry"]) for feature in features])
    degrees = (layers.SQUARE - abs(inset(left) - inset(right))) * layers.PIXEL_DEGREES
    return (
        len(features) == 4 * CELLS
        and versions == {(left, right)}
        and np.allclose(shapely.area(pieces), degrees**2, rtol=1e-3, atol=0)
    )


def has_items(reply: requests.Response, _tile: Tile, version: int) -> bool:
    found = [feature["properties"]["v"] for feature in reply.json()["features"]]
    return np.array_equal(found, shifted(np.arange(4 * CELLS), version))


def lists_only_readable(reply: requests.Response, _tile: Tile) -> bool:
    return "<Name>soak-zones</Name>" in reply.text and "<Name>hidden</Name>" not in reply.text


PICTURE = f"/layers/{{0}}/{{tile}}.png?{GREY}"
BURNED = f"/layers/{{0}}/{{tile}}.png?{BURN}"
PIECES = "/overlay/intersection/{0}/{1}"
ITEMS = f"/ogc/collections/{{0}}/items?{NORTH}&limit=1000"
READINGS = [
    Reading("raster tiles", "raster", PICTURE, shows(raster), weight=4),
    Reading("raster tiles", "raster", "/layers/{0}/{tile}.tif", shows(raster)),
    Reading("vector tiles", "vector", f"{BURNED}=v", shows(vector), weight=3),
    Reading(
        "stack tiles",
        "raster vector",
        f"/layers/{{0}},{{1}}/{{tile}}.png?{BURN}=v",
        shows(raster, vector, combine=stacked),
    ),
    Reading(
        "overlay tiles",
        "raster vector",
        f"/overlay/clip/{{0}}/{{1}}/{{tile}}.png?{GREY}",
        shows(raster, vector, combine=clipped),
    ),
    Reading(
        "overlay tiles",
        "vector vector",
        f"{PIECES}/{{tile}}.png?{BURN}=v_1",
        shows(vector, vector, combine=clipped),
    ),
    # With a filter, the pieces are cut exactly.
    Reading(
        "overlay tiles",
        "vector vector",
        f"{PIECES}/{{tile}}.png?{BURN}=v_2&filter=v_1>100",
        shows(vector, vector, combine=lambda left, right: right * (left > 100)),
    ),
    Reading(
        "overlays as features",
        "vector vector",
        f"{PIECES}/features.geojson?{NORTH}",
        is_intersection,
        weight=0.3,
    ),
    Reading(
        "tiles of Bands layers",
        "bands first third",
        f"{PICTURE}&expression=where(a>b,a,b)",
        shows(raster, raster, combine=np.maximum),
    ),
    Reading(
        "composite tiles",
        "composite first second third",
        f"{PICTURE}&pixel_selection=median",
        shows(raster, raster, raster, combine=median),
    ),
    Reading(
        "composite tiles",
        "composite first second third",
        f"{PICTURE}&mask=b1>100",
        shows(raster, raster, raster, combine=first_clear),
    ),
    Reading("tiles of a large mosaic", "sheets", PICTURE, has_sheets, outs=(0, 1, 2, 2)),
    *(
        Reading(
            kind, role, f"{address}&datetime={date}", shows(partial(values, step=step)), weight=0.5
        )
        for kind, role, address, values in [
            ("STAC tiles", "stac", PICTURE, layers.scene_values),
            # Unlike a raster, a single variable is drawn with a colour ramp.
            ("cube tiles", "cube", f"{PICTURE}&expression=b1;b1;b1", layers.cube_values),
        ]
        for step, date in enumerate(DATES)
    ),
    Reading("MosaicJSON tiles", "mosaicjson", PICTURE, shows(layers.scene_values)),
    Reading(
        "cube tiles",
        "cube",
        "/layers/{0}/{tile}.tif?datetime=2024&pixel_selection=highest",
        shows(highest_step),
    ),
    Reading("time series", "cube", "/layers/{0}/timeseries/0.0002,-0.0002", is_series, weight=0.3),
    Reading(
        "tiles of joins",
        "join rates zones",
        f"{BURNED}=rate",
        shows(cells, vector, combine=clipped),
    ),
    Reading(
        "tiles of summaries",
        "summary points zones",
        f"{BURNED}=sum",
        shows(cells, vector, combine=clipped),
    ),
    Reading(
        "tiles of maps",
        "map first zones",
        "/layers/{0}/{tile}.png",
        shows(raster, vector, combine=stacked),
    ),
    Reading(
        "labelled tiles",
        "points",
        "/layers/{0}/{tile}.png?radius=0&label=mark&label_color=white&label_halo=none",
        has_labels,
        outs=(0,),
    ),
    Reading(
        "contour tiles",
        "ramp",
        "/layers/{0}/{tile}.png?algorithm=contours&stroke_color=white&stroke_width=2"
        f"&interval={layers.CONTOUR_INTERVAL}",
        has_contours,
        outs=(0,),
    ),
    Reading(
        "WMS maps",
        "raster vector",
        f"{GET_MAP}&LAYERS={{0}},{{1}}&BBOX={{bbox}}&{BURN}=v",
        shows(raster, vector, combine=stacked),
    ),
    Reading(
        "WMS capabilities", "", "/wms?REQUEST=GetCapabilities", lists_only_readable, weight=0.2
    ),
    Reading("pages of OGC API - Features", "vector", ITEMS, has_items, weight=0.3),
    Reading("tiles of a watched folder", "watched", PICTURE, shows(raster)),
    Reading("tiles of a declared layer", "declared", PICTURE, shows(layers.scene_values)),
    Reading("PostGIS tiles", "postgis", f"{BURNED}=v", shows(vector)),
    Reading("PostGIS features", "postgis", ITEMS, has_items, weight=0.3),
]
