"""GRIB fields have ecCodes' values, at the points where ecCodes puts them."""

import numpy as np
import pyproj
import pytest
from support import grib
from support.cubes import point
from support.programs import for_corpus
from support.server import MERCATOR, values

SHAPE = (grib.HEIGHT, grib.WIDTH)


def whole(layer, bounds=grib.BOUNDS, shape=SHAPE, **params):
    """A layer's cells, with NaN for nodata."""
    image = layer.get(f"/bbox/{bounds}/{shape[1]}x{shape[0]}.tif", crs="EPSG:4326", **params)
    (pixels,), has_data = values(image)
    return np.where(has_data, pixels, np.nan)


def check_points(layer, lons, lats, expected, count=16, **params):
    """The first and last stored points, others with and without a value, and tiles around some."""
    random, chosen = np.random.default_rng(2), [0, len(expected) - 1]
    # In a field that is mostly one value, that value says little.
    is_usual = expected == np.nanmedian(expected)
    for wanted in (np.isfinite(expected) & ~is_usual, is_usual, np.isnan(expected)):
        if wanted.any():
            chosen += list(random.choice(np.flatnonzero(wanted), count if len(chosen) < 3 else 3))
    for index in chosen:
        if abs(lats[index]) < 90:
            (found,) = point(layer, lons[index], lats[index], **params)
            np.testing.assert_equal(np.float32(np.nan if found is None else found), expected[index])
    zoom = layer.get().json()["maxzoom"] + 3
    for index in [index for index in chosen[2:] if abs(lats[index]) < 85][:2]:
        tile = MERCATOR.tile(lons[index], lats[index], zoom)
        (pixels,), has_data = values(layer.tile(tile, ".tif", **params))
        (west, south, east, north), box = MERCATOR.bounds(tile), MERCATOR.xy_bounds(tile)
        inside = (west <= lons) & (lons < east) & (south < lats) & (lats <= north)
        x, y = pyproj.Proj("EPSG:3857")(lons[inside], lats[inside])
        side = (box.right - box.left) / 256
        rows, cols = (np.clip(at // side, 0, 255).astype(int) for at in (box.top - y, x - box.left))
        found = np.where(has_data, pixels, np.nan)[rows, cols]
        np.testing.assert_array_equal(found, expected[inside])


def numbered(count):
    return np.arange(count)


@pytest.mark.parametrize("name", grib.PACKINGS)
def test_packings(cpu_server, name):
    data = grib.message(**grib.PACKINGS[name])
    expected = grib.values_of(data).reshape(SHAPE)
    np.testing.assert_array_equal(whole(cpu_server.send(data)), expected)


def test_run_lengths(cpu_server):
    expected = grib.values_of(data := grib.run_lengths()).reshape(SHAPE)
    assert set(np.nan_to_num(expected, nan=-1).flat) == {-1, 0, 1.5, np.float32(200.3)}
    np.testing.assert_array_equal(whole(cpu_server.send(data)), expected)


@pytest.mark.parametrize("packing", ["simple", "jpeg", "png", "ccsds"])
def test_a_field_of_no_bits_ignores_its_decimal_scale(cpu_server, packing):
    data = grib.patched(grib.message(**grib.packed(packing)), 5, 18, b"\0\1\0")
    assert set(whole(cpu_server.send(data)).flat) == set(grib.values_of(data)) == {240}


def test_ncep_packs_a_constant_field_in_no_groups(cpu_server):
    parts = grib.sections(grib.message(**grib.packed(grib.DIFFERENCES)))
    data = grib.assembled((parts | {7: b"\0\0\0\5\7"}).values())
    data = grib.patched(grib.patched(data, 5, 18, b"\0\1\0"), 5, 32, bytes(4))
    assert set(whole(cpu_server.send(data)).flat) == set(grib.values_of(data)) == {240}


@pytest.mark.parametrize("name", grib.GRIDS)
def test_grids(server, name):
    data = grib.message(values=numbered, bitsPerValue=16, **grib.GRIDS[name])
    check_points(server.send(data), *grib.points_of(data))


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("mode", range(0, 0x100, 0x10))
def test_scanning_modes(cpu_server, edition, mode):
    """ecCodes' coordinates ignore some flags, so the field is stored by the WMO's words."""
    mode &= 0xE0 if edition == 1 else 0xF0
    stored = expected = numbered(np.prod(SHAPE)).reshape(SHAPE)
    lons, lats = [-20, 40], [66, 30]
    if mode & 0x80:
        stored, lons = stored[:, ::-1], lons[::-1]
    if mode & 0x40:
        stored, lats = stored[::-1], lats[::-1]
    stored = (stored.T if mode & 0x20 else stored).copy()
    if mode & 0x10:
        stored[1::2] = stored[1::2, ::-1].copy()
    grid = grib.EUROPE | grib.corners(lons[0], lats[0], lons[1], lats[1]) | {"scanningMode": mode}
    data = grib.message(edition, lambda _: stored.ravel(), grid)
    np.testing.assert_array_equal(whole(cpu_server.send(data)), expected)


def test_a_projected_grid_may_start_at_any_corner(cpu_server):
    grid = grib.conic((240, 25), 262, 33, 45)
    lons, lats, expected = grib.points_of(grib.message(values=numbered, grid=grid))
    grid = grib.conic((lons[-1] % 360, lats[-1]), 262, 33, 45) | {"scanningMode": 0x80}
    reversed_field = grib.message(values=lambda _: expected[::-1], grid=grid)
    check_points(cpu_server.send(reversed_field), lons, lats, expected)


def test_albers_is_placed_as_proj_places_it(cpu_server):
    """ecCodes has no coordinates for this grid, whose template is laid out as Lambert's."""
    data = grib.message(values=numbered, grid=grib.conic((240, 25), 262, 33, 45, shapeOfTheEarth=5))
    albers = pyproj.Proj(proj="aea", lon_0=-98, lat_1=33, lat_2=45, ellps="WGS84")
    (west, south), (rows, columns) = albers(-120, 25), np.indices((30, 40)).reshape(2, -1)
    lons, lats = albers(west + 90_000 * columns, south + 72_000 * rows, inverse=True)
    layer = cpu_server.send(grib.patched(data, 3, 13, (31).to_bytes(2)))
    check_points(layer, lons, lats, grib.values_of(data))


@pytest.mark.parametrize("edition", [1, 2])
def test_part_of_a_reduced_gaussian_grid(cpu_server, edition):
    everywhere = grib.message(edition, numbered, {}, "reduced_gg_pl_32", bitsPerValue=16)
    lons, lats, _ = grib.points_of(everywhere)
    inside = (lons >= -33) & (lons <= 61) & (lats > 10) & (lats < 70)
    rows = [np.sum(lats == latitude) for latitude in np.unique(lats[inside])[::-1]]
    grid = {"Nj": len(rows), "pl": rows} | grib.corners(-33, lats[inside][0], 61, lats[inside][-1])
    data = grib.message(edition, numbered, grid, "reduced_gg_pl_32", points=inside.sum())
    if edition == 2:
        data = grib.patched(data, 3, 7, int(inside.sum()).to_bytes(4))
    check_points(cpu_server.send(data), *grib.points_of(data))


@pytest.mark.parametrize("bits", [12, 24])
def test_a_message_of_over_8_mib_in_edition_1(cpu_server, bits):
    """From 16 MiB on, ecCodes counts the length in units of 120 bytes."""
    grid = {"Ni": 3600, "Nj": 1801} | grib.corners(0, 90, 359.9, -90) | grib.steps(0.1, 0.1)
    data = grib.message(1, lambda count: numbered(count) % 4093, grid, bitsPerValue=bits)
    assert len(data) > 1 << 23 and (int.from_bytes(data[4:7]) == len(data)) == (bits == 12)
    layer = cpu_server.send(data + grib.constant(7, 1, shortName="msl"))
    assert point(layer, -0.1, -89.9) == [(3600 * 1800 - 1) % 4093]
    assert point(layer, 0, 50, variable="msl") == [7]


@for_corpus("**/*.grib*")
def test_the_corpus(server, path):
    layer, messages = server.upload(path), list(grib.messages_in(path))
    for data in messages[:: max(1, len(messages) // 4 + 1)]:
        lons, lats, expected = grib.points_of(data)
        width, mode = grib.get(data, "Ni", "scanningMode")
        if mode & 0x10:
            # As cfgrib does, since ecCodes' coordinates do not alternate.
            rows = expected.reshape(-1, width)
            rows[1::2] = rows[1::2, ::-1].copy()
        date, time = grib.get(data, "validityDate", "validityTime")
        params = {"datetime": f"{date // 10000}-{date // 100 % 100:02}-{date % 100:02}"}
        params["datetime"] += f"T{time // 100:02}:{time % 100:02}:00Z"
        if len(messages) > 1:
            name, kind, level = grib.get(data, "cfVarName", "typeOfLevel", "level")
            params |= {"variable": name}
            if kind in layer.get().json()["dimensions"]:
                params["sel"] = f"{kind}={level}"
        check_points(layer, lons, lats, expected, **params)
