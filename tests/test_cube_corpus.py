"""Real NetCDF and Zarr files give xarray's values at their own cell centres."""

import numpy as np
import pyproj
import pytest
import xarray as xr
import zarr
from support.cubes import check_centres, degrees_of, source
from support.programs import for_corpus, need_corpus
from support.server import Layer, Server

REFUSED = {"fvcom": "unstructured mesh", "sharded_array": "not georeferenced"}


def centres(dataset, field):
    """The longitudes and latitudes of a 2-D variable's cells, from the file if it has them."""
    for lon, lat in (("lon", "lat"), ("longitude", "latitude")):
        if lon in dataset.variables:
            both = xr.broadcast(dataset[lon], dataset[lat])
            return [axis.transpose(*field.dims).values for axis in both]
    x, y = dataset.x.values.astype(float), dataset.y.values.astype(float)
    if "grid_mapping" not in field.attrs:
        return np.meshgrid(x, y)
    mapping = dataset[field.grid_mapping].attrs
    metres = {"km": 1000, "rad": mapping.get("perspective_point_height")}.get(dataset.x.units, 1)
    return degrees_of(pyproj.CRS.from_cf(mapping), x * metres, y * metres)


def check_dataset(layer, dataset, prefix=""):
    """Checks two variables, at the default step and at the first."""
    described = layer.get().json()
    listed = [it for it in described["variables"] if it["name"].startswith(prefix)]
    assert listed
    for variable in listed[:2]:
        field, params = (
            dataset[variable["name"].removeprefix(prefix)],
            {"variable": variable["name"]},
        )
        times = described.get("datetimes", [])
        if times:
            own = dataset["time" if "time" in dataset.variables else "t"]
            assert times == list(own.dt.strftime("%Y-%m-%dT%H:%M:%SZ").values.flat)
        field = field.isel({name: 0 for name in field.dims[:-2] if name != "time"})
        # xarray shows NetCDF's default fill as a number, where netCDF4 and GDAL mask it.
        field = field.where(field < 9.9e36)
        if "time" in field.dims:
            default = field.isel(time=-1 if times else 0)
            check_centres(layer, *centres(dataset, default), default, **params)
            params |= {"datetime": times[0]} if times else {"sel": "time=3"}
            field = field.isel(time=0 if times else 3)
        check_centres(layer, *centres(dataset, field), field, count=4, **params)


def refusal(path):
    return next((cause for name, cause in REFUSED.items() if name in path.name), None)


@for_corpus("**/*.nc")
def test_netcdf_files(server, path):
    if cause := refusal(path):
        assert cause in server.problem("PUT", "/layers/refused", 422, data=path.read_bytes())
        return
    with xr.open_dataset(path, decode_timedelta=False) as dataset:
        check_dataset(server.upload(path), dataset)


@pytest.fixture(scope="module")
def corpus_server(binary, backend, tmp_path_factory):
    folder = need_corpus("zarr")[0].parent
    flags = ["--backend", backend, "--gpu-memory", "1GiB", "--allow", folder]
    server = Server(binary, tmp_path_factory.mktemp("corpus") / "data", *flags)
    yield server
    server.stop()


@for_corpus("zarr/*.zarr")
def test_zarr_stores(corpus_server, path):
    if cause := refusal(path):
        definition = {"type": "Source", "url": str(path)}
        assert cause in corpus_server.problem("PUT", "/layers/refused", 422, json=definition)
    elif "gdal" in path.name:
        # xarray cannot open a store whose arrays name no dimensions.
        group, layer = zarr.open(path)["science/grids/data"], source(corpus_server, path)
        stored = group["temp"][:]
        expected = np.where(stored == -9999, np.nan, stored)
        check_centres(layer, group["longitude"][:], group["latitude"][:], expected, variable="temp")
    else:
        for group in ("0", "2") if "pyramid" in path.name else ("",):
            dataset = xr.open_zarr(path, group=group or None, chunks=None, consolidated=False)
            check_dataset(source(corpus_server, path), dataset, group and f"{group}/")


def test_a_folder_in_place_gives_a_layer_for_each_file_and_store(start):
    server = start(*need_corpus("zarr"))
    described = Layer(server, "stars__sic_daily_sample").get().json()
    assert (described["kind"], described["width"]) == ("cube", 4320)
    assert not any("zarr.json" in layer["id"] for layer in server.get("/layers").json()["layers"])
