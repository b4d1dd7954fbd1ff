"""A small town as layers, a sprite, and MapLibre styles that draw them."""

import io
import json

import numpy as np
import shapely
from PIL import Image
from rasterio.transform import from_bounds

from support.features import PLANE, geojson
from support.server import MERCATOR, rgba

# The town fills this tile, which MapLibre shows in 512 pixels at the same zoom.
TILE = MERCATOR.tile(10.5, 45.5, 12)
BOUNDS = MERCATOR.xy_bounds(TILE)
PIXEL = (BOUNDS.right - BOUNDS.left) / 512
ICONS = {"red": (220, 0, 0, 255), "blue": (0, 0, 220, 255)}


def placed(geometry):
    """A geometry in the tile's pixels, in Web Mercator."""
    return shapely.transform(geometry, lambda xy: xy * [PIXEL, -PIXEL] + [BOUNDS.left, BOUNDS.top])


def vector_files():
    """GeoJSON by layer id."""
    random = np.random.default_rng(7)
    corners = [(x, y) for x in range(16, 480, 80) for y in range(16, 480, 80)]
    blocks = [shapely.box(x, y, x + 70, y + 70) for x, y in corners]
    blocks = [block - block.centroid.buffer(9 * (n % 3)) for n, block in enumerate(blocks)]
    along = np.linspace(24, 488, 60)
    roads = [np.c_[along, y + 18 * np.sin(along / 45 + y)] for y in range(50, 500, 58)]
    wells = shapely.points(np.add(corners, 35) + random.uniform(-20, 20, (36, 2)))
    columns = {
        "blocks": {
            "use": [["park", "homes", "works", None][n % 4] for n in range(36)],
            "pop": [None if n == 5 else 25 * n for n in range(36)],
        },
        "roads": {
            "class": ["main", "lane", "path", "rail"] * 2,
            "lanes": [4, 2, 1, 1, 6, 2, 1, 2],
            "name": [f"Road {n}" for n in range(8)],
        },
        "wells": {
            "depth": random.uniform(5, 100, 36).round(1).tolist(),
            "kind": ["red", "blue"] * 18,
            "name": [f"Well {n}" for n in range(36)],
        },
    }
    shapes = {"blocks": blocks, "roads": shapely.linestrings(roads), "wells": wells}
    return {name: geojson(map(placed, shapes[name]), **columns[name]) for name in shapes}


def stock(server, write=None):
    """Uploads the town, and with `write` its hills as `dem`."""
    for name, text in vector_files().items():
        server.send(text, name)
    if write:
        y, x = np.mgrid[-256:768, -256:768]
        heights = 500 + 260 * np.sin(x / 37) * np.cos(y / 53) + 0.4 * x
        area = placed(shapely.box(-256, -256, 768, 768)).bounds
        placing = {"crs": PLANE, "transform": from_bounds(*area, 1024, 1024)}
        server.upload(write(heights.astype("float32"), "dem.tif", **placing), "dem")


def write_sprite(folder):
    """Squares of 12 CSS pixels, and stripes, at both pixel ratios. Returns the sprite's address."""
    for ratio, suffix in ((1, ""), (2, "@2x")):
        side = 12 * ratio
        sheet = np.zeros((side, 3 * side, 4), "uint8")
        sheet[:, :side], sheet[:, side : 2 * side] = ICONS.values()
        sheet[: side // 2, 2 * side :] = (0, 120, 0, 255)
        Image.fromarray(sheet).save(folder / f"sprite{suffix}.png")
        index = {
            name: {"x": n * side, "y": 0, "width": side, "height": side, "pixelRatio": ratio}
            for n, name in enumerate([*ICONS, "stripes"])
        }
        (folder / f"sprite{suffix}.json").write_text(json.dumps(index))
    return str(folder / "sprite")


def layer(kind, source, paint=None, **rest):
    """A style layer. Its properties are named without the prefix of its kind."""
    paint = {f"{kind}-{name}": value for name, value in (paint or {}).items()}
    return {"type": kind, "paint": paint, **({"source": source} if source else {}), **rest}


def style(*layers, **rest):
    """A style whose sources are made from the `source` of its layers, which is an address."""
    types = {"raster": "raster", "hillshade": "raster-dem", "color-relief": "raster-dem"}
    sources, listed = {}, []
    for number, each in enumerate(layers):
        listed.append({"id": f"{each['type']}{number}", **each})
        if "source" in each:
            kind = types.get(each["type"], "vector")
            name = listed[-1]["source"] = f"{kind} {each['source']}"
            sources[name] = {"type": kind, "url": f"tilery://{each['source']}"}
    return {"version": 8, "sources": sources, "layers": listed, **rest}


PAPER = layer("background", None, {"color": "hsl(47, 26%, 88%)"})
BY_USE = ["match", ["get", "use"], "park", "#9c9", ["homes", "works"], "tan", "silver"]
BY_POP = ["interpolate", ["linear"], ["get", "pop"], 0, "#ffc", 900, "#803"]
BY_LANES = ["interpolate", ["exponential", 1.5], ["zoom"], 8, 1, 14, ["*", 4, ["get", "lanes"]]]
ROUND = {"line-cap": "round", "line-join": "round"}
TOWN = [
    PAPER,
    layer("fill", "blocks", {"color": BY_USE, "outline-color": "#555"}),
    layer("fill", "blocks", {"color": "navy", "opacity": 0.3}, filter=[">", "pop", 600]),
    layer("line", "roads", {"color": "#333", "width": BY_LANES}, layout=ROUND),
    layer(
        "line",
        "roads",
        {"color": "gold", "width": {"base": 1.4, "stops": [[6, 0.5], [16, 9]]}},
        filter=["in", "class", "main", "lane"],
    ),
    layer(
        "circle",
        "wells",
        {
            "radius": ["+", 2, ["sqrt", ["get", "depth"]]],
            "color": ["get", "kind"],
            "opacity": 0.7,
            "stroke-width": 2,
            "stroke-color": "white",
        },
    ),
]


def picture(layer, side=512, **params):
    """The town's tile as one window."""
    box = ",".join(map(repr, BOUNDS))
    return rgba(layer.get(f"/bbox/{box}/{side}x{side}.png", crs=PLANE, **params))


def stitched(layer, suffix=".png"):
    """The same from the four tiles of the next zoom."""
    x, y, z = 2 * TILE.x, 2 * TILE.y, TILE.z + 1
    tiles = [[layer.get(f"/tiles/{z}/{x + i}/{y + j}{suffix}") for i in (0, 1)] for j in (0, 1)]
    return np.vstack([np.hstack([rgba(tile) for tile in row]) for row in tiles])


def difference(one, other):
    """Each pixel's greatest difference in a channel."""
    return np.abs(np.subtract(one, other, dtype=int)).max(axis=-1)


def on_black(image):
    return image[..., :3] * (image[..., 3:] / 255)


def decoded(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGBA"))
