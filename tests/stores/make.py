"""Has a released binary make a store with every kind of record: make.py BINARY FOLDER.

Run it from tests/, as `python -m stores.make`, once for each new format. A store that is here is
never made again or changed.
"""

import io
import json
import os
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
from rasterio.transform import Affine
from shapely import box
from stores.content import COLOURS, FIELDS, FLOOD, PATTERN, WIDE
from support import cases
from support.features import PLANE, geojson
from support.server import Server


def raster(path, pixels, west=0, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    place = {"crs": PLANE, "transform": Affine(1, 0, west, 0, -1, 64)}
    cases.write(path, pixels, **place | options)
    return Path(path)


def two_shapefiles(folder):
    for name, shape in [("drought", box(0, 0, 1, 1)), ("flood", FLOOD)]:
        frame = geopandas.GeoDataFrame({"depth": [3]}, geometry=[shape], crs=PLANE)
        frame.to_file(folder / f"{name}.shp")
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted([*folder.glob("drought.*"), *folder.glob("flood.*")]):
            archive.write(path, path.name)
    return packed.getvalue()


def fill(server, work):
    credit = {"title": "Höhe & Tiefe", "attribution": "Generated"}
    server.upload(raster(work / "a.tif", PATTERN + 1), "grey")
    server.upload(raster(work / "a.tif", PATTERN), "grey", **credit)
    server.upload(raster(work / "a.tif", COLOURS, crs=None), "colour", crs=PLANE)
    server.upload(raster(work / "a.tif", WIDE, tiled=False), "wide")
    server.upload(raster(work / "a.tif", PATTERN[:, :32] + 1, west=32), "east")
    server.send(geojson(FIELDS, crop=[5, 7]), "fields")
    server.send(two_shapefiles(work), "flood", table="flood")
    wells = "x,y,name\n10.5,20.5,Колодец\n".encode("koi8-r")
    server.send(wells, "wells", crs=PLANE, encoding="koi8-r")
    # Relative to the server's folder, so that the store works wherever it is copied.
    raster("outside/lone.tif", PATTERN + 2, crs=None)
    raster("outside/scenes/west.tif", PATTERN[:, :32])
    raster("outside/scenes/east.tif", PATTERN[:, 32:], west=32)
    red = {"fill_color": "red", "stroke_color": "none"}
    sides = {"left": "fields", "right": "flood"}
    for name, definition in {
        "source": {"type": "Source", "url": "outside/lone.tif", "crs": PLANE},
        "folder": {"type": "Mosaic", "url": "outside/scenes"},
        "mosaic": {"type": "Mosaic", "layers": ["east", "grey"]},
        "stack": {"type": "Stack", "layers": ["colour", {"id": "flood", "style": red}]},
        "overlay": {"type": "Overlay", "op": "intersection", **sides, "min_area": 100},
    }.items():
        server.ask("PUT", f"/layers/{name}", json=definition)
    for name, style in {
        "grey": {"expression": "255 - b1", "rescale": "0,255"},
        "fields": {"attribute": "crop", "merge": "last", "rescale": "0,255"},
        "placed": {"bidx": "3", "rescale": "0,255"},
    }.items():
        server.ask("PUT", f"/layers/{name}/style", json=style)


def main(binary, folder):
    folder.mkdir()
    os.chdir(folder)
    placed = raster("outside/placed.tif", COLOURS)
    server = Server(binary, Path("data"), placed, "--allow", "outside", "--backend", "cpu")
    try:
        with TemporaryDirectory() as work:
            fill(server, Path(work))
        layers = server.get("/layers").json()["layers"]
    finally:
        server.stop()
        server.log_path.unlink()
    lasting = ("kind", "title", "attribution", "crs", "style", "fields", "feature_count", "dtype")
    described = {
        entry["id"]: {key: entry[key] for key in lasting if key in entry} for entry in layers
    }
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in described.items())
    Path("described.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
