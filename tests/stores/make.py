"""Has a released binary make a store with every kind of record: make.py BINARY FOLDER.

Run it from tests/, as `python -m stores.make`, once for each new format. Once a format is released,
its store is never made again or changed.
"""

import io
import json
import os
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas
import numpy as np
import shapely
import xarray
from rasterio.transform import Affine
from shapely import box
from stores.content import (
    API,
    COLOURS,
    FIELDS,
    FLOOD,
    IN_PLACE,
    PATTERN,
    SEARCH,
    WIDE,
    stac_api,
    stac_item,
)
from support import cases, maps
from support.features import PLANE, geojson
from support.server import Server, wait_until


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


def define(server, **definitions):
    for name, definition in definitions.items():
        server.ask("PUT", f"/layers/{name}", json=definition)


def begin_as_format_1(data):
    """Only the migration gives `ids.json` a file that hides a layer, and an unclaimed id."""
    for name, content in {
        "store.json": {"format": 1},
        "layers/hiding.json": {"type": "Source", "url": "outside/placed.tif"},
        "styles/Z-rich.json": {"opacity": 0.5},
    }.items():
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        (data / name).write_text(json.dumps(content))


def add_files_and_stacks(server, work):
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
    define(
        server,
        source={"type": "Source", "url": "outside/lone.tif", "crs": PLANE},
        folder={"type": "Mosaic", "url": "outside/scenes"},
        mosaic={"type": "Mosaic", "layers": ["east", "grey"]},
        stack={"type": "Stack", "layers": ["colour", {"id": "flood", "style": red}]},
        overlay={"type": "Overlay", "op": "intersection", **sides, "min_area": 100},
    )
    for name, style in {
        "grey": {"expression": "255 - b1", "rescale": "0,255"},
        "fields": {"attribute": "crop", "merge": "last", "rescale": "0,255"},
        "placed": {"bidx": "3", "rescale": "0,255"},
    }.items():
        server.ask("PUT", f"/layers/{name}/style", json=style)


def add_scenes_and_cubes(server, work, api):
    # An upload may name only absolute paths, and this one holds wherever the store is copied.
    server.send(json.dumps(stac_item("/proc/self/cwd/outside/placed.tif")), "item")
    centres, times = np.arange(64) + 0.5, np.array(["2024-01-01", "2024-01-02"], "datetime64[s]")
    steps = np.stack([PATTERN, 255 - PATTERN]).astype("int16")
    cube = xarray.Dataset(
        {"rain": (("time", "y", "x"), steps)}, {"time": times, "y": centres[::-1], "x": centres}
    )
    cube.to_netcdf(work / "a.nc", format="NETCDF3_CLASSIC", encoding={"time": {"dtype": "int32"}})
    server.upload(work / "a.nc", "cube", crs=PLANE)
    bands = {"one": {"url": "outside/placed.tif", "style": {"bidx": 2}}, "two": {"layer": "wide"}}
    define(
        server,
        bands={"type": "Bands", "bands": bands},
        search={"type": "Mosaic", "url": f"{api.url}/", "search": SEARCH},
    )
    server.ask("PUT", "/layers/cube/style", json={"datetime": "2024-01-01"})


def add_joins_and_maps(server):
    server.send("code,year,price\n05,2023,1\n05,2024,50\n07,2024,70\n", "prices", geometry="none")
    # The padding makes it large enough to get an indexed file.
    trees = geojson(shapely.points([10, 20, 30], 20), height=[4, 4, 9]).ljust(4096)
    server.send(trees, "trees")
    keys = {"on": {"crop": "code"}, "right.filter": "year == 2024"}
    summed = {"attribute": "height", "stats": ["sum"], "categorical": True}
    blue = ["rgb", 0, 0, ["get", "price"]]
    define(
        server,
        join={"type": "Join", "layer": "fields", "table": "prices", **keys},
        summary={"type": "Summary", "source": "trees", "zones": "fields", **summed},
        map=maps.style(maps.layer("fill", "join", {"color": blue}), name="Prices"),
    )


def add_titles(server):
    server.ask("PATCH", "/layers/fields", json={"title": "Äcker", "attribution": "Farmers"})
    server.ask("PATCH", "/layers/grey", json={"attribution": None})
    server.ask("PATCH", "/layers/placed", json={"title": "In place"})


def add_jobs(server):
    """Two are done and one is cancelled. The kill leaves one running and one queued."""

    def post(**job):
        return server.ask("POST", "/jobs", json={"layer": "grey", **job}).json()["id"]

    def state(job):
        return server.get(f"/jobs/{job}").json()["state"]

    done = [post(zoom=17, output=output) for output in ("pmtiles", "mbtiles")]
    wait_until(lambda: all(state(job) == "done" for job in done))
    running = post(layer="fields", zoom="22-24", query="attribute=crop")
    post(zoom=16, output="cache")
    server.ask("DELETE", f"/jobs/{post(zoom=15)}", 200)
    journal = server.data / "jobs" / running / "output/tiles.pmtiles.unfinished/0-of-1.journal"
    while not (journal.exists() and journal.stat().st_size):
        assert not (journal.parents[1] / "tiles.pmtiles").exists(), "the job was too quick"


def add_leftovers(data):
    """An upload that was never accepted, and one that no record names."""
    for name, content in {
        "sources/0123456789abcdef-Unkept": "lon,lat\n1,2\n",
        "disposable/0123456789abcdef-Unkept@new": "",
        "set-aside/fedcba9876543210-Orphan": "lon,lat\n3,4\n",
    }.items():
        (data / name).parent.mkdir(exist_ok=True)
        (data / name).write_text(content)


def main(binary, folder):
    folder.mkdir()
    os.chdir(folder)
    raster("outside/placed.tif", COLOURS)
    raster("outside/hiding.tif", PATTERN + 3)
    begin_as_format_1(data := Path("data"))
    with TemporaryDirectory() as work, stac_api(folder) as api:
        Path("outside/hazards.zip").write_bytes(two_shapefiles(Path(work)))
        flags = ["--allow", "outside", "--allow", api.url, "--max-in-memory-file", "4000"]
        server = Server(binary, data, *IN_PLACE, *flags, "--backend", "cpu", "--threads", "1")
        try:
            add_files_and_stacks(server, Path(work))
            add_scenes_and_cubes(server, Path(work), api)
            add_joins_and_maps(server)
            add_titles(server)
            layers = server.get("/layers").json()["layers"]
            add_jobs(server)
        finally:
            server.stop()
            server.log_path.unlink()
    search = data / "layers/search.json"
    search.write_text(search.read_text().replace(api.url, API))
    add_leftovers(data)
    lasting = ("kind", "title", "attribution", "crs", "style", "fields", "feature_count", "dtype")
    described = {
        entry["id"]: {key: entry[key] for key in lasting if key in entry} for entry in layers
    }
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in described.items())
    Path("described.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
