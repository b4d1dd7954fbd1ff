"""A GRIB file's messages become variables and dimensions; damaged and unread ones are named."""

import gzip

import numpy as np
import pytest
from support import grib
from support.cubes import point
from support.grib import constant
from support.origin import Origin

SMALL = {"Ni": 3, "Nj": 2} | grib.corners(0, 51, 2, 50) | grib.steps(1, 1)


def field(value, edition=2, **keys):
    return constant(value, edition, **{"grid": SMALL} | keys)


def at_level(value, kind, level, edition=2, name="t", **keys):
    return field(value, edition, **keys, shortName=name, typeOfLevel=kind, level=level)


def ncep(value, category, number, surface=1, template=0, **keys):
    codes = {"parameterCategory": category, "parameterNumber": number}
    keys = codes | {"typeOfFirstFixedSurface": surface} | keys
    return field(value, centre=7, productDefinitionTemplateNumber=template, **keys)


def value(layer, **params):
    return point(layer, 1, 50, **params)[0]


def variables(layer):
    return {variable["name"]: variable for variable in layer.get().json()["variables"]}


def refusal(server, data):
    return server.problem("PUT", "/layers/refused", 422, data=data)


def valid_time(data):
    date, time = (str(number) for number in grib.get(data, "validityDate", "validityTime"))
    return f"{date[:4]}-{date[4:6]}-{date[6:]}T{time.zfill(4)[:2]}:{time.zfill(4)[2:]}:00Z"


@pytest.mark.parametrize("edition", [1, 2])
def test_names_titles_and_units_are_cfgribs(cpu_server, edition):
    names = [
        "2t",
        "10u",
        "10v",
        "2d",
        "msl",
        "sp",
        "tcc",
        "skt",
        "z",
        "q",
        "swh",
        "lsm",
        "ci",
        "tp",
    ]
    messages = [field(index, edition, shortName=name) for index, name in enumerate(names)]
    if edition == 2:
        messages += [ncep(1, 16, 196, 10), ncep(1, 7, 6), ncep(1, 3, 5, 4), ncep(1, 1, 7)]
    found = variables(cpu_server.send(b"".join(messages))).values()
    expected = [grib.get(data, "cfVarName", "name", "units") for data in messages]
    assert [[one["name"], one["title"], one["units"]] for one in found] == expected


def test_unknown_parameters_are_named_by_the_wmo_or_by_their_numbers(cpu_server):
    codes = [(7, 6), (0, 18), (2, 250)]
    data = b"".join(field(1, centre=54, parameterCategory=a, parameterNumber=b) for a, b in codes)
    assert list(variables(cpu_server.send(data))) == ["cape", "snow_temperature", "param_0_2_250"]


@pytest.mark.parametrize("edition", [1, 2])
def test_times_levels_and_members_are_dimensions_in_any_order(cpu_server, edition):
    ensemble = {"productDefinitionTemplateNumber": 1} if edition == 2 else {}
    cells = [(step, level, number) for step in (0, 6) for level in (500, 850) for number in (0, 7)]
    messages = [
        at_level(
            sum(cell), "isobaricInhPa", cell[1], edition, **ensemble, step=cell[0], number=cell[2]
        )
        for cell in cells
    ]
    order = np.random.default_rng(3).permutation(len(messages))
    layer = cpu_server.send(b"".join(messages[index] for index in order))
    described = layer.get().json()
    assert described["datetimes"] == ["2024-01-31T12:00:00Z", "2024-01-31T18:00:00Z"]
    assert described["dimensions"]["isobaricInhPa"]["values"] == [850, 500]
    for (step, level, number), data in zip(cells, messages, strict=True):
        choice = {
            "datetime": valid_time(data),
            "sel": [f"isobaricInhPa={level}", f"number={number}"],
        }
        assert value(layer, **choice) == step + level + number
    assert value(layer) == 6 + 850


TIMES = {
    "minutes": {"indicatorOfUnitForForecastTime": 0, "forecastTime": 75},
    "days": {"indicatorOfUnitForForecastTime": 2, "forecastTime": 30},
    "six hours": {"indicatorOfUnitForForecastTime": 11, "forecastTime": 3},
    "edition 1, two octets": {"edition": 1, "timeRangeIndicator": 10, "P1": 1, "P2": 44},
    **{
        f"edition 1, range {code}": {"edition": 1, "timeRangeIndicator": code, "P1": 6, "P2": 24}
        for code in (0, 2, 3, 4, 5, 123, 124, 130)
    },
    "edition 1, year 2000": {"edition": 1, "dataDate": 20000229},
    **{
        f"template {number}": {"productDefinitionTemplateNumber": number, "step": 9}
        for number in (
            1,
            2,
            5,
            6,
            15,
            32,
            40,
            41,
            45,
            48,
            49,
            55,
            59,
            60,
            70,
            76,
            80,
            103,
            108,
            117,
        )
    },
    **{
        f"template {number}": {"productDefinitionTemplateNumber": number, "stepRange": "3-9"}
        for number in (*range(8, 15), 42, 43, 46, 47, 61, 62, 63, 72, 73, 78, 82, 85, 111, 118)
    },
}


@pytest.mark.parametrize("name", TIMES)
def test_the_valid_time_is_eccodes(cpu_server, name):
    data = field(1, **TIMES[name])
    assert cpu_server.send(data).get().json()["datetimes"] == [valid_time(data)]


def test_runs_that_follow_each_other_are_one_axis_and_those_that_overlap_a_dimension(cpu_server):
    first, second = (field(1, step=6), field(2, step=12)), field(3, dataTime=1800, step=12)
    layer = cpu_server.send(b"".join([*first, second]))
    assert len(layer.get().json()["datetimes"]) == 3
    assert "reference_time" not in layer.get().json()["dimensions"]

    layer = cpu_server.send(b"".join([*first, second, field(4, dataTime=1800, step=6)]))
    assert (value(layer), value(layer, datetime="2024-02-01T00:00:00Z")) == (3, 4)
    earlier = "reference_time=2024-01-31T12:00:00Z"
    assert value(layer, datetime="2024-02-01T00:00:00Z", sel=earlier) == 2
    assert value(layer, sel=earlier) is None


def test_namesakes_get_what_tells_them_apart(cpu_server):
    def rain(value, hours):
        return ncep(value, 1, 8, template=8, typeOfStatisticalProcessing=1, stepRange=hours)

    def chance(value, limit):
        limits = {"scaleFactorOfUpperLimit": 3, "scaledValueOfUpperLimit": limit}
        return ncep(value, 1, 8, template=5, probabilityType=1, **limits)

    messages = {
        "t": at_level(1, "isobaricInhPa", 500),
        "t_tropopause": ncep(2, 0, 0, 7),
        "t_heightAboveGround": at_level(3, "heightAboveGround", 80),
        "t2m": at_level(4, "heightAboveGround", 2),
        "prate": ncep(5, 1, 7),
        "prate_avg": ncep(6, 1, 7, template=8, typeOfStatisticalProcessing=0, stepRange="0-6"),
        "tp": rain(7, "0-9"),
        "tp_3h": rain(8, "6-9"),
        "tp_1h": rain(9, "8-9"),
        "tp_above_0_254": chance(10, 254),
        "tp_above_2_54": chance(11, 2540),
        "vis_mean": ncep(12, 19, 0, template=2, derivedForecast=0),
        "vis_spread": ncep(13, 19, 0, template=2, derivedForecast=4),
        "vis_anomaly": ncep(14, 19, 0, template=105, typeOfStatisticalProcessing=255),
        "sp_3x2": field(15, shortName="sp"),
        "sp_61x37": constant(16, shortName="sp"),
    }
    layer = cpu_server.send(b"".join(messages.values()))
    found = variables(layer)
    assert list(found) == list(messages)
    assert [value(layer, variable=name) for name in messages] == list(range(1, 17))
    assert found["prate_avg"]["title"] == "Precipitation rate (average)"
    assert found["tp_above_2_54"]["units"] == "%"


def test_variables_keep_their_own_levels_under_one_name(cpu_server):
    levels = {"t": (1000, 500, 100), "u": (500, 250)}
    messages = [
        at_level(one, "isobaricInhPa", one, name=name) for name in levels for one in levels[name]
    ]
    thin_air = at_level(7, "isobaricInPa", 40)
    layer = cpu_server.send(b"".join([*messages, thin_air]))
    assert (value(layer, variable="t"), value(layer, variable="u")) == (1000, 500)
    assert value(layer, expression="t+u", sel="isobaricInhPa=500") == 1000
    assert value(layer, sel="isobaricInhPa=0.4") == 7


def test_layers_that_share_a_top_are_told_apart(cpu_server):
    def layer_of(value, top, bottom):
        second = {"scaleFactorOfSecondFixedSurface": 2, "scaledValueOfSecondFixedSurface": bottom}
        first = {"scaleFactorOfFirstFixedSurface": 2, "scaledValueOfFirstFixedSurface": top}
        return ncep(value, 1, 1, 104, typeOfSecondFixedSurface=104, **first, **second)

    layer = cpu_server.send(layer_of(1, 33, 100) + layer_of(2, 44, 100) + layer_of(3, 44, 72))
    assert [value(layer, sel=f"sigmaLayer={middle}") for middle in (0.665, 0.72, 0.58)] == [1, 2, 3]


def test_no_field_is_lost_and_none_counts_twice(cpu_server):
    def aerosol(value, wavelength):
        keys = {"scaleFactorOfFirstWavelength": 9, "scaledValueOfFirstWavelength": wavelength}
        return ncep(value, 20, 102, template=48, **keys)

    layer = cpu_server.send(aerosol(1, 550) + aerosol(2, 865) + aerosol(1, 550))
    assert layer.get().json()["dimensions"]["message"]["values"] == [0, 1]
    assert value(layer, sel="message=1") == 2
    percentiles = [ncep(share, 0, 0, template=6, percentileValue=share) for share in (10, 90)]
    assert value(cpu_server.send(b"".join(percentiles)), sel="percentile=90") == 90


def test_a_message_may_hold_several_fields_that_share_a_bitmap(cpu_server):
    u, v = (
        grib.message(values=lambda n, k=k: k * grib.holed(n), shortName=name)
        for k, name in [(1, "10u"), (-1, "10v")]
    )
    first, second = grib.sections(u), grib.sections(v)
    data = grib.assembled([*first.values(), second[4], second[5], b"\0\0\0\6\6\xfe", second[7]])
    layer, expected = cpu_server.send(data), grib.values_of(v)
    found = [point(layer, lon, 66, variable="v10")[0] for lon in range(-20, -15)]
    assert found[3] is None
    np.testing.assert_array_equal(np.array(found, np.float32), expected[:5])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda data: b"****0000000216****\nYAUZ98 KWBN 311200\r\r\n" + data + b"\r\r\n\3",
        lambda data: data + bytes(-len(data) % 4096),
        lambda data: len(data).to_bytes(4) + data + len(data).to_bytes(4),
        gzip.compress,
    ],
    ids=["bulletins", "padded", "Fortran records", "gzipped"],
)
def test_what_lies_between_messages_is_passed_over(cpu_server, wrap):
    layer = cpu_server.send(wrap(field(1, 1, shortName="msl")) + wrap(field(2, shortName="sp")))
    assert value(layer, expression="10*msl+sp") == 12


def test_a_folder_of_forecast_hours_is_one_cube(server, tmp_path):
    for step in (0, 3, 6):
        data = at_level(step, "isobaricInhPa", 500, step=step) + field(
            -step, shortName="2t", step=step
        )
        (tmp_path / f"gfs.t12z.pgrb2.0p25.f{step:03}").write_bytes(data)
        (tmp_path / f"gfs.t12z.pgrb2.0p25.f{step:03}.idx").write_text("1:0:d=2024013112:TMP\n")
    layer = server.define({"type": "Mosaic", "url": str(tmp_path)})
    assert layer.get("/timeseries/1,50", variable="t2m").json()["values"] == [[0], [-3], [-6]]


def spectral(edition):
    handle = grib.eccodes.codes_grib_new_from_samples(f"sh_pl_grib{edition}")
    return grib.eccodes.codes_get_message(handle)


UNREAD = {
    "spherical harmonics": lambda: spectral(1),
    "spectral coefficients": lambda: spectral(2),
    "unstructured mesh": lambda: grib.patched(field(1), 3, 13, (101).to_bytes(2)),
    "staggered": lambda: grib.patched(field(1), 3, 72, b"\x08"),
    "template 5.50002": lambda: grib.patched(field(1), 5, 10, (50002).to_bytes(2)),
    "template 4.20": lambda: grib.patched(field(1), 4, 8, (20).to_bytes(2)),
    "turned about its pole": lambda: grib.message(
        sample="rotated_ll_sfc", grid=grib.ROTATED, angleOfRotationInDegrees=15
    ),
}


@pytest.mark.parametrize("cause", UNREAD)
def test_what_is_not_read_is_named_and_spares_the_other_fields(cpu_server, cause):
    assert cause in refusal(cpu_server, UNREAD[cause]())
    layer = cpu_server.send(UNREAD[cause]() + field(5, shortName="msl"))
    assert value(layer) == 5
    assert cause in str(layer.get().json()["skipped"])


def shortened(data, by):
    parts = grib.sections(data)
    parts[7] = (len(parts[7]) - by).to_bytes(4) + parts[7][4:-by]
    return grib.assembled(parts.values())


DAMAGE = {
    "cut short": lambda: field(1) + grib.message()[:-100],
    "does not end where it says": lambda: grib.message(1)[:-1] + b"8",
    "no message starts": lambda: field(1) + b"G" + grib.message()[2:] + field(1),
    "no section": lambda: grib.patched(field(1), 4, 5, b"\6"),
    "not a time": lambda: grib.patched(field(1), 1, 15, b"\x0d"),
    "rows run north": lambda: grib.patched(field(1), 3, 72, b"\x40"),
    "claims 7": lambda: grib.patched(field(1), 3, 7, (7).to_bytes(4)),
    "bitmap that is not there": lambda: grib.patched(field(1), 6, 6, b"\xfe"),
    "integers of 200 bits": lambda: grib.patched(grib.message(), 5, 20, b"\xc8"),
    "groups": lambda: grib.patched(grib.message(**grib.packed("complex")), 5, 32, b"\x7f"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_named(cpu_server, cause):
    assert cause in refusal(cpu_server, DAMAGE[cause]())


def test_a_constant_field_cannot_claim_any_size(cpu_server):
    data = grib.patched(field(1), 3, 31, (1 << 16).to_bytes(4) * 2)
    assert "65536 x 65536" in cpu_server.problem("PUT", "/layers/refused", 413, data=data)


@pytest.mark.parametrize("packing", ["simple", "complex", "jpeg", "png", "ccsds", "ieee"])
def test_values_that_end_too_soon_are_refused(cpu_server, packing):
    assert "corrupt" in refusal(cpu_server, shortened(grib.message(**grib.packed(packing)), 50))


def test_a_remote_file_is_indexed_from_its_headers(start):
    """One short request for each large message, and a few for many small ones."""
    grid = {"Ni": 720, "Nj": 361} | grib.corners(0, 90, 359.5, -90) | grib.steps(0.5, 0.5)
    large = grib.message(grid=grid, bitsPerValue=16, step=0)
    # A false start in the values must not mislead a walk from the middle of the file.
    large = grib.patched(large, 7, 300_000, field(1))
    hours = range(40)
    files = [
        b"".join(grib.patched(data, 4, 19, hour.to_bytes(4)) for hour in hours)
        for data, hours in [(large, hours), (grib.message(step=0), range(600))]
    ]
    origin = Origin()
    try:
        server = start("--allow", origin.url)
        for content, steps, max_headers in zip(files, (40, 600), (52, 8), strict=True):
            url, origin.requests = origin.put(f"/{steps}.grib2", content), []
            layer = server.define({"type": "Source", "url": url})
            assert len(layer.get().json()["datetimes"]) == steps
            ranges = [
                request.headers["Range"]
                for request in origin.requests
                if "Range" in request.headers
            ]
            sizes = [1 - int(one[6:].split("-")[0]) + int(one.split("-")[1]) for one in ranges]
            assert len(sizes) <= max_headers, sizes
            assert steps == 600 or sum(sizes) < len(content) / 5, sizes
            expected = grib.values_of(large if steps == 40 else grib.message())
            assert point(layer, *((0, 89.5) if steps == 40 else (-20, 66)))[0] == pytest.approx(
                expected[720 if steps == 40 else 0]
            )
    finally:
        origin.stop()
