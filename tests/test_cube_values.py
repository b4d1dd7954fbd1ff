"""What a cube's numbers mean: packing, fills, valid ranges, flags, and times in every calendar."""

import cftime
import netCDF4
import numpy as np
import pytest
from support.cubes import check_centres, point
from support.server import MERCATOR, rgba

LONS, LATS = np.arange(10, 18.0), np.arange(40, 44.0)


def written(path, stored, times=None, **attributes):
    """A file whose variable has exactly these stored numbers and attributes."""
    with netCDF4.Dataset(path, "w") as file:
        axes = {"time": times} if times else {}
        axes |= {"lat": (LATS, {}), "lon": (LONS, {})}
        for name, (axis, described) in axes.items():
            file.createDimension(name, len(axis))
            file.createVariable(name, "f8", name)[:] = axis
            file[name].setncatts(described)
        fill = attributes.pop("_FillValue", None)
        field = file.createVariable("field", stored.dtype, tuple(axes), fill_value=fill, zlib=True)
        field.set_auto_maskandscale(False)
        field.setncatts(attributes)
        field[:] = np.resize(stored, field.shape)
    return path


SHORTS = np.array([-32768, -999, -3, -2, -1, 0, 1, 100, 101, 32767], "int16")
FLOATS = np.array(
    [-1e30, -999, -0.5, 0, 0.1, 50, 1e20, np.nan, netCDF4.default_fillvals["f4"]], "f4"
)
ENCODINGS = {
    "packed": (SHORTS, {"scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -999}),
    "negative scale": (SHORTS, {"scale_factor": -0.5}),
    "unsigned": (SHORTS, {"_Unsigned": "true", "_FillValue": -1, "valid_range": np.int16([0, -3])}),
    "several fills": (SHORTS, {"_FillValue": -999, "missing_value": np.int16([-1, 100])}),
    "valid range with no fill": (SHORTS, {"valid_range": np.int16([-1, 100]), "scale_factor": 2.0}),
    "valid minimum": (FLOATS[:-1], {"valid_min": np.float32(0), "_FillValue": 1e20}),
    "default fill": (FLOATS, {}),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_stored_numbers_are_read_as_netcdf4_reads_them(server, tmp_path, name):
    stored, attributes = ENCODINGS[name]
    path = written(tmp_path / "cube.nc", stored, **attributes)
    with netCDF4.Dataset(path) as file:
        expected = file["field"][:].astype(float).filled(np.nan)
    layer = server.upload(path)
    check_centres(layer, LONS, LATS, expected, count=32)
    (statistics,) = layer.get("/statistics").json().values()
    found = [statistics[key] for key in ("count", "min", "max")]
    assert found == pytest.approx(
        [np.isfinite(expected).sum(), *np.nanpercentile(expected, [0, 100])]
    )


@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        # NCEP's reanalysis gives the range of packed numbers in physical values.
        (
            np.int16([-900, 0, 900]),
            {"scale_factor": 0.5, "valid_range": np.float32([-9, 9])},
            [None, 0, None],
        ),
        # xarray keeps the packed range when it writes unpacked values.
        (np.float32([0.25, 0.5, 2]), {"valid_range": np.int16([1, 27343])}, [0.25, 0.5, 2]),
    ],
)
def test_a_valid_range_of_another_type(cpu_server, tmp_path, stored, attributes, expected):
    layer = cpu_server.upload(written(tmp_path / "cube.nc", stored, **attributes))
    assert [point(layer, lon, LATS[0])[0] for lon in LONS[:3]] == expected


def test_flags_are_named_classes_with_colours_of_their_own(cpu_server, tmp_path):
    flags = {"flag_values": np.int8([1, 2, 4]), "flag_meanings": "open_water first_year_ice land"}
    layer = cpu_server.upload(written(tmp_path / "cube.nc", np.int8([1, 2, 4]), **flags))
    assert layer.get("/point/11,40").json()["classes"] == ["first year ice"]
    pixels = rgba(layer.tile(MERCATOR.tile(13, 42, 4), resampling="bilinear"))
    assert len(np.unique(pixels[pixels[..., 3] > 0], axis=0)) == 3


@pytest.mark.parametrize(
    ("units", "calendar", "numbers"),
    [
        ("hours since 1-1-1 00:00:0.0", "standard", [17_067_072, 17_522_910]),
        ("days since 1500-02-28", "proleptic_gregorian", [1, 200_000.25]),
        ("days since 1900-02-28", "julian", [1, 40_000]),
        ("days since 1850-01-01", "noleap", [58, 59, 60_225.5]),
        ("days since 2001-02-28", "all_leap", [0, 1, 2]),
        ("days since 2001-02-27 12:00", "360_day", [1, 2, 3, 4]),
        ("months since 1960-01-01", "360_day", [0.5, 13.5]),
        ("seconds since 1992-10-8 15:15:42 -06:00", "gregorian", [0, 86_400]),
        ("minutes since 2020-01-01T00:00:00Z", "standard", [90, 30, -30]),
    ],
)
def test_times_are_those_of_cftime(cpu_server, tmp_path, units, calendar, numbers):
    steps = np.arange(len(numbers), dtype="f4").repeat(len(LONS) * len(LATS))
    times = (numbers, {"units": units, "calendar": calendar})
    layer = cpu_server.upload(written(tmp_path / "cube.nc", steps, times))
    names = [f"{time.isoformat()}Z" for time in cftime.num2date(numbers, units, calendar)]
    assert layer.get().json()["datetimes"] == sorted(names)
    assert layer.get("/timeseries/11,41").json()["datetime"] == sorted(names)
    for step, name in enumerate(names):
        assert point(layer, 11, 41, datetime=name) == [step]
    assert point(layer, 11, 41) == [names.index(max(names))]


def test_a_day_or_a_month_of_a_360_day_calendar(cpu_server, tmp_path):
    steps = np.arange(4, dtype="f4").repeat(len(LONS) * len(LATS))
    times = ([0, 1, 2, 3], {"units": "days since 2001-02-28", "calendar": "360_day"})
    layer = cpu_server.upload(written(tmp_path / "cube.nc", steps, times))
    asked = ["2001-02-28", "2001-02-29", "2001-02", "../2001-02-29", "2001-02-30/.."]
    assert [point(layer, 11, 41, datetime=text)[0] for text in asked] == [0, 1, 2, 1, 3]
