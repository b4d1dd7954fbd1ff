"""Small files that are laid out as well-known products and models lay out theirs."""

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from support.cubes import LAT, LON, check_centres, degrees_of, numbered, save

FIELD, DAYS = numbered(2, 12, 16), pd.date_range("2021-07-01", periods=2)
LAMBERT = "+proj=lcc +lat_1=30 +lat_2=60 +lat_0=40 +lon_0=-97 +R=6370000"
X, Y = 30e3 * np.arange(16) + 900e3, 30e3 * np.arange(12) - 200e3
CURVED, PLAIN = degrees_of(LAMBERT, X, Y), (np.arange(16) / 4 - 100, np.arange(12) / 4 + 40)
LAST = "2021-07-02T00:00:00Z"


def wrf():
    dims = ("Time", "south_north", "west_east")
    lons, lats = (np.float32([degrees] * 2) for degrees in CURVED)
    variables = {
        "Times": ("Time", np.array(DAYS.strftime("%Y-%m-%d_%H:%M:%S"), "S19")),
        "XLAT": (dims, lats, {"units": "degree_north"}),
        "XLONG": (dims, lons, {"units": "degree_east"}),
        "ZNU": (("Time", "bottom_top"), np.ones((2, 3))),
        "T2": (dims, FIELD, {"coordinates": "XLONG XLAT XTIME", "description": "TEMP at 2 M"}),
    }
    return xr.Dataset(variables), CURVED


def roms():
    dims, staggered = ("eta_rho", "xi_rho"), ("eta_u", "xi_u")
    coords = {"ocean_time": DAYS}
    for name, degrees, units in zip(("lon", "lat"), CURVED, (LON, LAT), strict=True):
        coords[f"{name}_u"] = (staggered, (degrees[:, 1:] + degrees[:, :-1]) / 2, units)
        coords[f"{name}_rho"] = (dims, degrees, units)
    return xr.Dataset({"zeta": (("ocean_time", *dims), FIELD)}, coords), CURVED


def nemo():
    """Processors that hold only land are left out, and their coordinates with them."""
    lons, lats = (degrees.copy() for degrees in CURVED)
    for degrees in (lons, lats):
        degrees[4:8, 4:8] = -1
    field = np.where(lats == -1, np.nan, FIELD)
    variables = {
        "nav_lon": (("y", "x"), lons),
        "nav_lat": (("y", "x"), lats),
        "sosstsst": (("time_counter", "y", "x"), field),
    }
    coords = {"time_counter": DAYS, "time_centered": ("time_counter", DAYS)}
    return xr.Dataset(variables, coords), [np.where(lats == -1, np.nan, it) for it in CURVED]


def tropomi():
    dims = ("time", "scanline", "ground_pixel")
    coords = {
        "time": DAYS[1:],
        "scanline": ("scanline", np.arange(12), {"axis": "Y", "units": "1"}),
        "ground_pixel": ("ground_pixel", np.arange(16), {"axis": "X", "units": "1"}),
        "longitude": (dims, CURVED[0][None], LON),
        "latitude": (dims, CURVED[1][None], LAT),
    }
    return xr.Dataset({"no2": (dims, FIELD[1:])}, coords), CURVED


def era5():
    coords = {
        "number": 0,
        "valid_time": DAYS,
        "latitude": PLAIN[1],
        "longitude": PLAIN[0] % 360,
        "expver": ("valid_time", ["0001", "0005"]),
    }
    return xr.Dataset({"t2m": (("valid_time", "latitude", "longitude"), FIELD)}, coords), PLAIN


def cfgrib():
    steps = pd.to_timedelta([0, 1], "D")
    coords = {
        "time": ((), DAYS[0], {"standard_name": "forecast_reference_time"}),
        "step": steps,
        "heightAboveGround": ((), 2.0, {"positive": "up"}),
        "valid_time": ("step", DAYS, {"standard_name": "time"}),
        "latitude": (("y", "x"), CURVED[1], LAT),
        "longitude": (("y", "x"), CURVED[0] % 360, LON),
    }
    return xr.Dataset({"t2m": (("step", "y", "x"), FIELD)}, coords), CURVED


def gridmet():
    mapping = {
        "grid_mapping_name": "latitude_longitude",
        "GeoTransform": "-124.7 0.04 0 49.4 -0.04",
    }
    coords = {"lon": PLAIN[0], "lat": PLAIN[1], "day": DAYS, "crs": ("crs", [3], mapping)}
    attributes = {"grid_mapping": "crs", "coordinates": "lon lat", "esri_pe_string": ESRI}
    return xr.Dataset({"tmmx": (("day", "lat", "lon"), FIELD, attributes)}, coords), PLAIN


def national_water_model():
    mapping = {"esri_pe_string": pyproj.CRS(LAMBERT).to_wkt("WKT1_ESRI")}
    variables = {
        "crs": ((), b"", mapping),
        "RAINRATE": (("time", "y", "x"), FIELD, {"grid_mapping": "crs", "proj4": LAMBERT}),
    }
    run = ("reference_time", DAYS[:1], {"standard_name": "forecast_reference_time"})
    return xr.Dataset(variables, {"time": DAYS, "reference_time": run, "x": X, "y": Y}), CURVED


ESRI = pyproj.CRS(4326).to_wkt("WKT1_ESRI")


@pytest.mark.parametrize(
    "product", [wrf, roms, nemo, tropomi, era5, cfgrib, gridmet, national_water_model]
)
def test_the_first_map_at_the_last_step(cpu_server, tmp_path, product):
    dataset, (lons, lats) = product()
    layer = cpu_server.upload(save(dataset, tmp_path / "product.nc"))
    described = layer.get().json()
    assert (len(described["variables"]), described["datetimes"][-1]) == (1, LAST)
    assert described["skipped"] == []
    check_centres(layer, lons, lats, dataset[described["variables"][0]["name"]][-1], count=4)
    assert -101 < described["bounds"][0] < described["bounds"][2] < -79
