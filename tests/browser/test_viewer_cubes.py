"""The viewer's controls for a cube."""

import numpy as np
import pandas as pd
import xarray as xr
from playwright.sync_api import expect
from support.cubes import save
from viewing import NORTH_WEST, VIEW, VIRIDIS_HIGH, VIRIDIS_LOW


def test_choosing_and_playing(serve, visit, tmp_path):
    # Each slice is flat: `a` is 1 only at the last step's first level, and `b` is the reverse.
    a, dims = np.zeros((3, 2, 4, 4), "float32"), ("time", "level", "lat", "lon")
    a[-1, 0] = 1
    centres = np.arange(0.125, 1, 0.25)
    times = pd.date_range("2021-07-01", periods=3)
    coords = {"time": times, "level": [850, 500], "lat": 45 + centres, "lon": 10 + centres}
    server, cube = serve(), xr.Dataset({"a": (dims, a), "b": (dims, 1 - a)}, coords)
    server.upload(save(cube, tmp_path / "cube.nc"), "cube")
    viewer = visit(f"{server.url}/#{VIEW}&layers=cube")
    viewer.sees({NORTH_WEST: VIRIDIS_HIGH})
    viewer.field("Time").fill("1")
    viewer.sees({NORTH_WEST: VIRIDIS_LOW})
    expect(viewer.page.get_by_text("2021-07-02T00:00:00Z", exact=True)).to_be_visible()
    viewer.field("Variable").select_option("b")
    viewer.sees({NORTH_WEST: VIRIDIS_HIGH})
    viewer.field("Time").fill("2")
    viewer.sees({NORTH_WEST: VIRIDIS_LOW})
    viewer.field("level").select_option("500")
    viewer.until(lambda: viewer.state().get("cube.sel") == ["level=500"])
    viewer.button("Play").click()
    viewer.until(lambda: viewer.state().get("cube.datetime") == ["2021-07-01T00:00:00Z"])
    viewer.button("Pause").click()
