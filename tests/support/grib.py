"""GRIB messages that ecCodes writes, and what it reads from them."""

import contextlib

import numpy as np

# pyproj must load its PROJ before ecCodes' wheel loads its libraries.
import pyproj  # noqa: F401

from support.programs import need_package

eccodes = need_package("eccodes")

MISSING = 9.87e20
WIDTH, HEIGHT = 61, 37
BOUNDS = "-20.5,29.5,40.5,66.5"


def corners(west, north, east, south):
    """The keys of a grid's first and last points."""
    return {
        "longitudeOfFirstGridPointInDegrees": west,
        "latitudeOfFirstGridPointInDegrees": north,
        "longitudeOfLastGridPointInDegrees": east,
        "latitudeOfLastGridPointInDegrees": south,
    }


def steps(x, y):
    return {"iDirectionIncrementInDegrees": x, "jDirectionIncrementInDegrees": y}


EUROPE = {"Ni": WIDTH, "Nj": HEIGHT} | corners(-20, 66, 40, 30) | steps(1, 1)


def weather(count, seed=0):
    """Values with smooth, noisy and constant stretches, so that a packing uses all its options."""
    random, along = np.random.default_rng(seed), np.arange(count)
    values = 270 + 25 * np.sin(along / 40)
    kind = along * 6 // count
    values[kind == 1] += random.normal(0, 0.4, count)[kind == 1]
    values[kind == 2] = 240
    values[kind == 3] = random.uniform(240, 300, count)[kind == 3]
    values[kind == 4] = 250 + (random.random(count) < 0.1)[kind == 4] * 0.02
    return values


def with_holes(values):
    """NaN for single points, and for a long run of them."""
    along = np.arange(len(values))
    return np.where((along % 17 == 3) | (along * 10 // len(values) == 8), np.nan, values)


@contextlib.contextmanager
def opened(data):
    handle = eccodes.codes_new_from_message(data)
    try:
        yield handle
    finally:
        eccodes.codes_release(handle)


def message(
    edition=2,
    values=weather,
    grid=EUROPE,
    sample="regular_ll_sfc",
    *,
    repack=None,
    points=None,
    **keys,
):
    """One message. `values` is a function of the number of points, which is `points` for a part of
    a reduced grid. `repack` has keys to set after the values."""
    handle = eccodes.codes_grib_new_from_samples(f"{sample}_grib{edition}")

    def set_all(keys):
        for key, value in keys.items():
            is_list = isinstance(value, list | np.ndarray)
            (eccodes.codes_set_array if is_list else eccodes.codes_set)(handle, key, value)

    # A change of packing repacks the sample's values, which only fit its own grid.
    set_all({key: keys.pop(key) for key in ["packingType"] if key in keys} | grid)
    if eccodes.codes_is_defined(handle, "pl"):
        count = eccodes.codes_get_array(handle, "pl").sum()
    else:
        count = eccodes.codes_get(handle, "Ni") * eccodes.codes_get(handle, "Nj")
    field = np.asarray(values(int(points or count)), float)
    if edition == 1:
        # Without this, a constant sample is left with no values by the change of bits.
        eccodes.codes_set_values(handle, weather(len(field)))
    set_all({"dataDate": 20240131, "dataTime": 1200, "bitsPerValue": 12} | keys)
    if np.isnan(field).any():
        set_all({"missingValue": MISSING, "bitmapPresent": keys.get("bitmapPresent", 1)})
    eccodes.codes_set_values(handle, np.nan_to_num(field, nan=MISSING))
    set_all(repack or {})
    data = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return data


def constant(value, edition=2, **keys):
    """A message whose value tells it from others."""
    return message(edition, lambda count: np.full(count, value), **keys)


def get(data, *keys):
    with opened(data) as handle:
        return [eccodes.codes_get(handle, key) for key in keys]


def values_of(data):
    """A message's values in their stored order, as cfgrib's floats."""
    with opened(data) as handle:
        eccodes.codes_set(handle, "missingValue", MISSING)
        values = eccodes.codes_get_values(handle)
    return np.where(values == MISSING, np.nan, values).astype(np.float32)


def points_of(data):
    """The longitudes, latitudes and values of a message's points."""
    with opened(data) as handle:
        lons, lats = (eccodes.codes_get_array(handle, key) for key in ("longitudes", "latitudes"))
    return (lons + 180) % 360 - 180, lats, values_of(data)


def messages_in(path):
    with path.open("rb") as file:
        while handle := eccodes.codes_grib_new_from_file(file):
            yield eccodes.codes_get_message(handle)
            eccodes.codes_release(handle)


def sections(data):
    """The sections of a GRIB 2 message of one field, by their numbers."""
    found, at = {}, 16
    while at < len(data) - 4:
        length = int.from_bytes(data[at : at + 4])
        found[data[at + 4]] = data[at : at + length]
        at += length
    return found


def assembled(parts, discipline=0):
    """A GRIB 2 message of these sections."""
    body = b"".join(parts) + b"7777"
    return b"GRIB\0\0" + bytes([discipline, 2]) + (16 + len(body)).to_bytes(8) + body


def patched(data, section, octet, replacement):
    """A GRIB 2 message with other bytes from an octet of a section on."""
    parts = sections(data)
    old = parts[section]
    parts[section] = old[: octet - 1] + replacement + old[octet - 1 + len(replacement) :]
    return assembled(parts.values(), data[6])


def holed(count):
    return with_holes(weather(count))


def rain(count):
    return np.maximum(weather(count) - 260, 0)


def run_lengths():
    """A field of the Japan Meteorological Agency's packing, in four bits: three values and missing
    ones, each followed by the digits to base 12 of its repeats."""
    parts, numbers = sections(message()), []
    for index, length in enumerate([1, 2, 12, 13, 145, 1800, 1, 283]):
        numbers += [index % 4] + [
            4 + int(digit, 12) for digit in np.base_repr(length - 1, 12)[::-1]
        ]
    data = bytes.fromhex("".join(f"{number:x}" for number in numbers + [0] * (len(numbers) % 2)))
    levels = np.array([3, 3], ">u2").tobytes() + b"\1" + np.array([0, 15, 2003], ">u2").tobytes()
    parts[5] = (23).to_bytes(4) + parts[5][4:9] + (200).to_bytes(2) + b"\4" + levels
    parts[7] = (5 + len(data)).to_bytes(4) + b"\7" + data
    return assembled(parts.values())


def packed(packing, **keys):
    return {"packingType": f"grid_{packing}"} | keys


DIFFERENCES = "complex_spatial_differencing"
PACKINGS = {
    **{f"simple, {bits} bits": {"bitsPerValue": bits} for bits in (1, 7, 16, 24, 31)},
    "decimal scale": {"decimalScaleFactor": 2, "bitsPerValue": 0},
    "negative values": {"values": lambda count: -1e-7 * weather(count)},
    "bitmap": {"values": holed},
    "all missing": {"values": lambda count: np.full(count, np.nan)},
    "constant": {"values": lambda count: np.full(count, 2.5)},
    "constant with a bitmap": {"values": lambda count: with_holes(np.full(count, -2.5))},
    "complex": packed("complex"),
    "complex with a bitmap": packed("complex", values=holed),
    "complex with missing values": packed("complex", values=holed, bitmapPresent=0),
    "complex and constant": packed("complex", values=lambda count: np.full(count, 2.5)),
    **{
        f"differences of order {order}{name}": packed(
            DIFFERENCES, orderOfSpatialDifferencing=order, **keys
        )
        for order in (1, 2)
        for name, keys in [
            ("", {}),
            (" with missing values", {"values": holed, "bitmapPresent": 0}),
        ]
    },
    **{f"JPEG 2000, {bits} bits": packed("jpeg", bitsPerValue=bits) for bits in (3, 12, 24)},
    "JPEG 2000 with a bitmap": packed("jpeg", values=holed),
    **{f"PNG, {bits} bits": packed("png", bitsPerValue=bits) for bits in (4, 8, 12, 24, 31)},
    "PNG with a bitmap": packed("png", values=holed),
    **{f"CCSDS, {bits} bits": packed("ccsds", bitsPerValue=bits) for bits in (2, 8, 12, 24, 31)},
    "CCSDS in short intervals": packed("ccsds", ccsdsBlockSize=8, ccsdsRsi=70),
    "CCSDS unpredicted": packed("ccsds", ccsdsFlags=6, values=rain),
    "CCSDS restricted": packed("ccsds", ccsdsFlags=30, bitsPerValue=3),
    "CCSDS with a bitmap": packed("ccsds", values=holed),
    "floats": packed("ieee", precision=1),
    "doubles": packed("ieee", precision=2, values=holed),
    "logarithms": packed("simple_log_preprocessing", values=rain),
    "edition 1": {"edition": 1},
    "edition 1, negative values": {"edition": 1, "values": lambda count: -1e-7 * weather(count)},
    "edition 1, decimal scale": {"edition": 1, "decimalScaleFactor": 2, "bitsPerValue": 0},
    "edition 1, bitmap": {"edition": 1, "values": holed},
    "edition 1, constant": {"edition": 1, "values": lambda count: np.full(count, 2.5)},
    **{
        f"edition 1, second order{kind}{name}": {
            "edition": 1,
            "values": values,
            "repack": packed(f"second_order{kind}"),
        }
        for kind in ("", "_no_SPD", "_SPD1", "_SPD3", "_boustrophedonic")
        for name, values in [("", weather), (" with a bitmap", holed)]
    },
}


def projected(kind, first, step, **keys):
    """The keys of a projected grid whose rows run north."""
    names = ("Di", "Dj") if kind == "mercator" else ("Dx", "Dy")
    return (
        {"gridType": kind, "Ni": 40, "Nj": 30, "jScansPositively": 1}
        | {f"{name}InMetres": step * factor for name, factor in zip(names, (1, 0.8), strict=True)}
        | {"longitudeOfFirstGridPointInDegrees": first[0]}
        | {"latitudeOfFirstGridPointInDegrees": first[1]}
        | keys
    )


def conic(first, meridian, *parallels, **keys):
    latitudes = dict(zip(("Latin1InDegrees", "Latin2InDegrees"), parallels, strict=True))
    keys |= {"LoVInDegrees": meridian} | latitudes
    return projected("lambert", first, 90_000, **keys)


def polar(first, meridian, **keys):
    keys["orientationOfTheGridInDegrees"] = meridian
    return projected("polar_stereographic", first, 150_000, **keys)


def mercator(first, **keys):
    last = {"longitudeOfLastGridPointInDegrees": 200, "latitudeOfLastGridPointInDegrees": 30}
    return projected("mercator", first, 100_000, LaDInDegrees=20, **last, **keys)


ROTATED = (
    {"Ni": 41, "Nj": 31, "jScansPositively": 1}
    | corners(-10, -6, 10, 9)
    | steps(0.5, 0.5)
    | {"latitudeOfSouthernPoleInDegrees": -40, "longitudeOfSouthernPoleInDegrees": 10}
)
GLOBAL = {"Ni": 70, "Nj": 37} | corners(0, 90, 354.857, -90) | steps(5.143, 5)
PACIFIC = {"Ni": 61, "Nj": 37} | corners(150, 10, 210, -26) | steps(1, 1)
OCTAHEDRAL = [20 + 4 * min(row, 63 - row) for row in range(64)]
WAVES = {"Nj": 7, "pl": [0, 12, 21, 24, 21, 12, 3], "jDirectionIncrementInDegrees": 25}
EITHER_EDITION = {
    "global": {"grid": GLOBAL},
    "over the antimeridian": {"grid": PACIFIC},
    "rotated": {"sample": "rotated_ll_sfc", "grid": ROTATED},
    "Gaussian": {"sample": "regular_gg_sfc", "grid": {}},
    "reduced Gaussian": {"sample": "reduced_gg_pl_32", "grid": {}},
    "octahedral": {
        "sample": "reduced_gg_pl_32",
        "grid": {"pl": OCTAHEDRAL, "longitudeOfLastGridPointInDegrees": 357.5},
    },
    "reduced": {"sample": "reduced_ll_sfc", "grid": WAVES | corners(0, 75, 345, -75)},
    "Lambert": {"grid": conic((240, 25), 262, 33, 45)},
    "Lambert in the south": {"grid": conic((120, -40), 135, -20, -35)},
    "north polar": {"grid": polar((230, 55), 260)},
    "Mercator": {"grid": mercator((165, -8))},
}
EARTHS = {
    "a stated radius": {"shapeOfTheEarth": 1}
    | {"scaleFactorOfRadiusOfSphericalEarth": 1, "scaledValueOfRadiusOfSphericalEarth": 62000000},
    "stated axes": {"shapeOfTheEarth": 7}
    | {"scaleFactorOfEarthMajorAxis": 0, "scaledValueOfEarthMajorAxis": 6400000}
    | {"scaleFactorOfEarthMinorAxis": 0, "scaledValueOfEarthMinorAxis": 6200000},
    "WGS 84": {"shapeOfTheEarth": 5},
}
GRIDS = {
    **{
        f"{name}, edition {edition}": keys | {"edition": edition}
        for name, keys in EITHER_EDITION.items()
        for edition in (1, 2)
    },
    **{
        f"Lambert on {name}": {"grid": conic((240, 25), 262, 33, 45, **keys)}
        for name, keys in EARTHS.items()
    },
    "north polar, true at 70": {"grid": polar((230, 55), 260, LaDInDegrees=70)},
    "south polar": {"grid": polar((225, -55), 0, LaDInDegrees=-60, projectionCentreFlag=128)},
    "equal-area": {
        "grid": projected(
            "lambert_azimuthal_equal_area",
            (350, 35),
            100_000,
            standardParallelInDegrees=52,
            centralLongitudeInDegrees=10,
            shapeOfTheEarth=4,
        )
    },
}
GRIDS["north polar, edition 2"] = {"grid": polar((230, 55), 260, LaDInDegrees=60)}
