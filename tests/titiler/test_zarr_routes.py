"""`/zarr`, beside TiTiler's."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sides import agreement, assert_alike
from support.cubes import numbered, save

TILE = "/zarr/tiles/WebMercatorQuad/5/16/11"
DAY = "time=2021-07-02"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    shape = (3, 2, 40, 60)
    depths = numbered(*shape) / 4
    depths[..., 10:20, 5:15] = np.nan
    dataset = xr.Dataset(
        {
            "deep": (("time", "level", "lat", "lon"), depths, {"units": "K"}),
            "flat": (("time", "lat", "lon"), depths[:, 0]),
        },
        {
            "time": pd.date_range("2021-07-01", periods=3),
            "level": [850, 500],
            "lat": 40.25 + np.arange(40) / 2,
            "lon": -4.75 + np.arange(60) / 2,
        },
    )
    path = save(dataset, tmp_path_factory.mktemp("zarr") / "cube.zarr")
    return str(save(dataset[["flat"]] * 2, path, group="twice", mode="a"))


CHOICES = [
    {"variable": "flat", "sel": DAY},
    {"variable": "flat", "bidx": 3},
    {"variable": "flat", "sel": "time=nearest::2021-07-02T20:00", "group": "twice"},
    {"variable": "deep", "sel": [DAY, "level=500"]},
    {"variable": "deep", "sel": "level=850"},
    {"variable": "deep", "sel": ["time=pad::2021-07-02T20:00", "level=500", "level=850"]},
]


@pytest.mark.parametrize("choice", CHOICES, ids=str)
def test_values_in_tiles_and_points(both, store, choice):
    assert agreement(*both.images(f"{TILE}.npy", store, **choice)) > 0.98
    ours, theirs = both.documents("/zarr/point/7.3,52.1", store, **choice)
    if choice is CHOICES[3]:
        # Which of two fixed dimensions describes the band depends on the order of the store's keys.
        del ours["band_descriptions"], theirs["band_descriptions"]
    assert_alike(ours, theirs)


def test_a_picture(both, store):
    style = CHOICES[3] | {"rescale": "0,3000", "colormap_name": "viridis"}
    assert agreement(*both.images("/zarr/bbox/0,42,12,56.png", store, **style), 3) > 0.98


@pytest.mark.parametrize("choice", [CHOICES[0], CHOICES[4]], ids=str)
def test_descriptions(both, store, choice):
    assert_alike(*both.documents("/zarr/info", store, show_times=True, **choice))
    ours, theirs = both.documents("/zarr/WebMercatorQuad/tilejson.json", store, **choice)
    assert_alike(ours | {"tiles": []}, theirs | {"tiles": []})


@pytest.mark.parametrize("part", ["dimensions", "coordinates/level", "coordinates/time"])
def test_the_dataset(both, store, part):
    assert_alike(*both.documents(f"/zarr/dataset/{part}", store))


def test_the_variables_and_refusals(both, store):
    ours, theirs = both.documents("/zarr/dataset/keys", store)
    assert sorted(ours) == sorted(theirs) == ["deep", "flat"]
    ours, theirs = both.documents("/zarr/dataset/dict", store)
    assert (ours["data_vars"], ours["dims"]) == (theirs["data_vars"], theirs["dims"])
    both.replies("/zarr/info", store, 422)
    both.replies("/zarr/dataset/coordinates/depth", store, 404)
    assert "one dimension" in both.ours("/zarr/info", store, variable="deep").text
    assert "which /zarr reads" in both.ours("/cog/info", store).text
    assert both.ours("/zarr/info", "/etc/cube.zarr", variable="deep").status_code == 403
