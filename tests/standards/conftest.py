"""One server with a few layers, for the tests that only read."""

import json

import numpy as np
import pytest
import shapely
from rasterio.transform import Affine
from support import cases, cubes
from support.features import geojson
from support.server import Server

# Rows count from the south, and X is the northing.
RISING_GRID = {
    "id": "Rising",
    "crs": "http://www.opengis.net/def/crs/EPSG/0/31468",
    "tileMatrices": [
        {
            "id": str(zoom),
            "cellSize": 240 / 2**zoom,
            "cornerOfOrigin": "bottomLeft",
            "pointOfOrigin": [5_250_000, 4_580_000],
            "tileWidth": 200,
            "tileHeight": 200,
            "matrixWidth": 3 << zoom,
            "matrixHeight": 3 << zoom,
        }
        for zoom in range(5)
    ],
}


@pytest.fixture(scope="session")
def site(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("standards")
    (folder / "grid.json").write_text(json.dumps(RISING_GRID))
    server = Server(binary, folder / "data", "--backend", "cpu", "--grid", folder / "grid.json")
    server.folder = folder
    cases.write(folder / "photo.tif", cases.bands(3))
    cases.write(folder / "dem.tif", cases.with_gap(cases.elevation(), -9999), nodata=-9999)
    arctic = {"crs": "EPSG:3413", "transform": Affine(9000, 0, -700_000, 0, -9000, 500_000)}
    cases.write(folder / "arctic.tif", cases.pattern(), **arctic)
    cases.antimeridian_utm(folder / "pacific.tif")
    cases.longitudes_0_360(folder / "world.tif")
    cases.past_the_poles(folder / "poles.tif")
    for path in folder.glob("*.tif"):
        server.upload(path, path.stem, attribution=f"The {path.stem} makers")
    plots = [shapely.box(13.83, 47.97, 13.85, 47.99), shapely.box(13.85, 47.97, 13.87, 47.99)]
    columns = {
        "name": ["west", "east"],
        "pop": [10, 20],
        "share": [0.5, 1.5],
        "open": [True, False],
    }
    server.send(geojson(plots, crs=None, **columns), "plots")
    server.send(geojson([shapely.Point(13.84, 47.98)], crs=None, name=["well"]), "well")
    yield server
    server.stop()


@pytest.fixture(scope="session")
def weather(binary, tmp_path_factory):
    """A server with a cube, a mosaic that has dates, and the vector layers over them."""
    folder = tmp_path_factory.mktemp("weather")
    server = Server(binary, folder / "data", "--backend", "cpu", "--allow", folder)
    days = np.arange("2021-07-01", "2021-07-04", dtype="datetime64[D]").astype("datetime64[ns]")
    cube = cubes.on_degrees(np.arange(10.5, 16), np.arange(45.5, 50), days)
    heat = cube["field"].expand_dims(level=[850, 500], member=[1, 2], axis=[1, 2])
    heat = heat + heat["level"] / 10 + heat["member"] * 10
    cube = heat.to_dataset(name="heat").assign(rain=-cube["field"])
    cube["level"].attrs["units"] = "hPa"
    server.cube = cube
    server.upload(cubes.save(cube, folder / "cube.nc"), "cube")
    (folder / "scenes").mkdir()
    for day in (2, 3, 4):
        cases.write(folder / f"scenes/2021-07-0{day}.tif", cases.elevation() * day)
    server.ask("PUT", "/layers/scenes", json={"type": "Mosaic", "url": str(folder / "scenes")})
    fields = [shapely.box(11, 46, 13, 48), shapely.box(13, 46, 15, 48)]
    server.send(geojson(fields, crs=None, name=["west", "east"], pop=[10, 20]), "fields")
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch, tmp_path):
    """Clients go straight to the test's server, and GDAL's tile cache stays in its folder."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GDAL_DEFAULT_WMS_CACHE_PATH", str(tmp_path / "gdal-cache"))
    monkeypatch.chdir(tmp_path)
