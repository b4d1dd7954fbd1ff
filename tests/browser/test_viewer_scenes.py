"""The viewer's controls for cubes, dates, bands and composites."""

import re

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from playwright.sync_api import expect
from rasterio.transform import from_bounds
from support.cubes import save
from viewing import NORTH_EAST, NORTH_WEST, SOUTH_EAST, VIEW, VIRIDIS_HIGH, VIRIDIS_LOW

CLEAR, CLOUD = 4, 9


@pytest.fixture
def cube(serve, tmp_path):
    """Each slice is flat: `a` is 1 only at the last step's first level, and `b` is the reverse."""
    a, dims = np.zeros((3, 2, 4, 4), "float32"), ("time", "level", "lat", "lon")
    a[-1, 0] = 1
    centres = np.arange(0.125, 1, 0.25)
    times = pd.date_range("2021-07-01", periods=3)
    coords = {"time": times, "level": [850, 500], "lat": 45 + centres, "lon": 10 + centres}
    server, cube = serve(), xr.Dataset({"a": (dims, a), "b": (dims, 1 - a)}, coords)
    server.upload(save(cube, tmp_path / "cube.nc"), "cube")
    return server


def test_choosing_charting_and_swiping_dates(cube, visit):
    viewer = visit(f"{cube.url}/#{VIEW}&layers=cube")
    page = viewer.page
    viewer.sees({NORTH_WEST: VIRIDIS_HIGH})
    viewer.button("Compare by swiping").click()
    expect(viewer.field("Right side")).to_have_value("@2021-07-01T00:00:00Z")
    viewer.sees({NORTH_WEST: VIRIDIS_HIGH, NORTH_EAST: VIRIDIS_LOW})
    page.mouse.click(*viewer.position(SOUTH_EAST))
    expect(page.locator("#readout dd")).to_have_text("0")
    viewer.button("Compare by swiping").click()

    chart = page.get_by_role("img", name="Values from 2021-07-01 to 2021-07-03: 0 to 1")
    expect(chart).to_be_visible()
    rows = viewer.download("CSV").read_text().split()[1:]
    assert [float(row.split(",")[1]) for row in rows] == [0, 0, 1]
    chart.click()
    expect(page.locator("#time b")).to_have_text("2021-07-02")
    viewer.button("Release the pin").click()
    viewer.sees({NORTH_WEST: VIRIDIS_LOW})
    viewer.field("Variable").select_option("b")
    viewer.sees({NORTH_WEST: VIRIDIS_HIGH})
    viewer.field("Time").fill("2")
    viewer.sees({NORTH_WEST: VIRIDIS_LOW})
    viewer.field("level").select_option("500")
    viewer.until(lambda: viewer.state().get("cube.sel") == ["level=500"])


def test_playing_shows_a_date_only_once_its_tiles_have_come(cube, visit):
    viewer = visit(f"{cube.url}/#{VIEW}&layers=cube")
    page, held, asked = viewer.page, [], []
    viewer.sees({NORTH_WEST: VIRIDIS_HIGH})
    page.on("request", lambda request: "/tiles/" in request.url and asked.append(request.url))
    second_day = re.compile(r"/tiles/.*2021-07-02")
    page.route(second_day, lambda route: held.append(route))
    viewer.button("Play").click()
    expect(page.locator("#time b")).to_have_text("2021-07-01")
    viewer.sees({NORTH_WEST: VIRIDIS_LOW})
    page.wait_for_timeout(1000)
    assert held and page.locator("#time b").inner_text() == "2021-07-01"
    # The first day's tiles were drawn from those that were fetched ahead.
    assert len(asked) == len(set(asked))
    page.unroute(second_day)
    viewer.until(lambda: any("2021-07-03" in url for url in asked))
    viewer.button("Pause").click()
    expect(viewer.button("Play")).to_be_visible()


def test_a_saved_stack_and_a_map_have_the_dates_of_their_cube(cube, visit, zones):
    cube.upload(zones, "zones")
    cube.ask("PUT", "/layers/stack", json={"type": "Stack", "layers": ["cube", "zones"]})
    sources = {"c": {"type": "raster", "url": "tilery://cube"}}
    rules = [{"id": "c", "type": "raster", "source": "c"}]
    cube.ask("PUT", "/layers/map", json={"version": 8, "sources": sources, "layers": rules})
    viewer = visit()
    for layer in ("stack", "map"):
        viewer.page.goto(f"{cube.url}/#{VIEW}&layers={layer}")
        expect(viewer.page.locator("#time small")).to_have_text(layer)
        viewer.sees({NORTH_WEST: VIRIDIS_HIGH})
        viewer.field("Time").fill("1")
        expect(viewer.page.locator("#time b")).to_have_text("2021-07-02")
        viewer.sees({NORTH_WEST: VIRIDIS_LOW})
        viewer.button("Clear the date").click()
        viewer.sees({NORTH_WEST: VIRIDIS_HIGH})


def test_presets_masks_and_composites_of_scenes_added_by_address(serve, visit, tmp_path):
    folder = tmp_path / "сцены"
    folder.mkdir()
    profile = {"count": 5, "width": 8, "height": 8, "dtype": "uint8", "crs": "EPSG:4326"}
    for month, red, quality in [(6, 20, CLEAR), (7, 60, CLEAR), (8, 250, CLOUD)]:
        path, transform = folder / f"2021-0{month}-01.tif", from_bounds(10, 45, 11, 46, 8, 8)
        with rasterio.open(path, "w", transform=transform, **profile) as file:
            file.write(
                np.uint8([90, 120, red, 180, quality])[:, None, None] * np.ones((8, 8), "u1")
            )
            file.descriptions = ("blue", "green", "red", "nir", "scl")
    server = serve("--allow", folder)
    viewer = visit(f"{server.url}/#layers=")
    page = viewer.page
    viewer.button("Add by address").click()
    viewer.field("It is").select_option("mosaic")
    viewer.enter("Address", str(folder))
    expect(page.locator("#inspector h2")).to_have_text("сцены")
    assert server.get("/layers/stseny").json()["scene_count"] == 3
    viewer.sees({SOUTH_EAST: (250, 120, 90)})
    expect(viewer.button("True colour")).to_have_attribute("aria-pressed", "true")
    viewer.field("Hide clouds and their shadows").check()
    viewer.sees({SOUTH_EAST: (60, 120, 90)})
    viewer.field("Combine by").select_option("mean")
    viewer.button("Infrared").click()
    viewer.sees({SOUTH_EAST: (180, 40, 120)})
    page.mouse.click(*viewer.position(SOUTH_EAST))
    expect(page.locator("#readout dt")).to_have_text(["nir", "red", "green"])
    viewer.field("To").select_option("2021-06-01")
    viewer.button("NDVI").click()
    expect(page.locator("#readout dd")).to_have_text([str((180 - 20) / (180 + 20))])
