"""Mosaics of many files: stored footprints, overviews of the whole layer, and deep stacks."""

import numpy as np
import pytest
from affine import Affine
from support import cases
from support.opens import Opens
from support.patience import PATIENCE
from support.server import Layer, values, wait_until

ACROSS, SIDE, CRS = 18, 128, "EPSG:32633"
# On the overviews' lattice, so that each of their pixels lies in one file.
WEST, NORTH = 393_216, 5_505_024


def write_sheet(folder, column, row, value):
    transform = Affine(1, 0, WEST + SIDE * column, 0, -1, NORTH - SIDE * row)
    pixels = np.full((2, SIDE, SIDE), [[[value]], [[value + 1000]]], "uint16")
    cases.write(folder / f"{row}_{column}.tif", pixels, crs=CRS, transform=transform, nodata=0)


@pytest.fixture
def sheets(tmp_path):
    """A folder of sheets, each of one value, and those values. One sheet is absent."""
    folder, due = tmp_path / "sheets", np.arange(ACROSS**2).reshape(ACROSS, ACROSS)
    folder.mkdir()
    for (row, column), value in np.ndenumerate(due):
        if value:
            write_sheet(folder, column, row, value)
    return folder, due


def whole(layer, pixels_per_sheet, **params):
    extent, side = SIDE * ACROSS, pixels_per_sheet * ACROSS
    window = f"/bbox/{WEST},{NORTH - extent},{WEST + extent},{NORTH}/{side}x{side}.tif"
    found, valid = values(layer.get(window, crs=CRS, **params))
    return found * valid


def enlarged(due, factor):
    return due.repeat(factor, 0).repeat(factor, 1)


def cells(server):
    return {path.name: path.stat().st_mtime_ns for path in server.data.glob("derived/*.*-*-*.tif")}


def await_overviews(server, builds=1):
    wait_until(lambda: server.log().count("overviews built") >= builds)


def decoded(server):
    return server.metric("blocks_decoded_total")


def test_low_zooms_come_from_overviews_that_follow_the_files(start, sheets, backend):
    folder, due = sheets
    server = start("--allow", folder, backend=backend)
    layer = server.define({"type": "Mosaic", "url": str(folder)})
    await_overviews(server)
    built = cells(server)
    server = start("--allow", folder, backend=backend)
    layer = Layer(server, layer.name)
    for factor in 1, 4, 32:
        assert np.array_equal(whole(layer, factor)[0], enlarged(due, factor))
    second = whole(layer, 4, expression="b2-1000")[0]
    assert np.array_equal(np.nan_to_num(second), enlarged(due, 4))
    assert decoded(server) < 60 and cells(server) == built
    # Another nodata value has no overviews, and reads the files.
    assert np.array_equal(whole(layer, 4, bidx=1, nodata=7)[0], enlarged(due * (due != 7), 4))
    assert decoded(server) > ACROSS**2 and cells(server) == built

    write_sheet(folder, 3, 2, 9999)
    due[2, 3] = 9999
    wait_until(lambda: layer.get() and "overviews built" in server.log())
    assert np.array_equal(whole(layer, 4)[0], enlarged(due, 4))
    now = cells(server)
    assert len(now) == len(built) and 1 < len(now.keys() - built.keys()) < len(built) - 2
    assert all(now[name] == built[name] for name in now.keys() & built.keys())


def test_a_folder_that_is_checked_in_the_background_follows_its_files(start, sheets):
    folder, due = sheets
    for index in range(200):
        (folder / f"copy_{index}.tif").write_bytes((folder / "0_1.tif").read_bytes())
    layer = start("--allow", folder).define({"type": "Mosaic", "url": str(folder)})
    assert np.array_equal(whole(layer, 1)[0], due)
    write_sheet(folder, 0, 0, 9999)
    wait_until(lambda: layer.get() and whole(layer, 1)[0, 0, 0] == 9999)


def test_a_file_that_changes_before_it_is_opened_is_dropped_from_its_folder(start, tmp_path):
    (folder := tmp_path / "sheets").mkdir()
    for column in 0, 1:
        write_sheet(folder, column, 0, 1)
    name = start("--allow", folder).define({"type": "Mosaic", "url": str(folder)}).name
    layer = Layer(server := start("--allow", folder), name)
    # This request uses up the second's check of the folder.
    layer.get()
    (folder / "0_0.tif").unlink()
    window = f"/bbox/{WEST},{NORTH - SIDE},{WEST + SIDE},{NORTH}/8x8.tif?crs={CRS}"
    url = server.url + layer.path + window
    assert server.session.get(url, timeout=PATIENCE).status_code in (200, 422)
    wait_until(lambda: server.session.get(url, timeout=PATIENCE).ok)


def test_missing_and_damaged_overviews_are_built_again(start, sheets):
    folder, due = sheets
    server = start("--allow", folder)
    name = server.define({"type": "Mosaic", "url": str(folder)}).name
    await_overviews(server)
    built, derived = cells(server), server.data / "derived"
    lost, *kept = sorted(built)
    # As after a build that was interrupted.
    (derived / lost).unlink()
    next(derived.glob("*.done")).unlink()
    server = start("--allow", folder)
    await_overviews(server)
    assert cells(server).keys() == built.keys()
    assert all(cells(server)[cell] == built[cell] for cell in kept)
    for cell in built:
        (derived / cell).write_bytes((derived / cell).read_bytes()[:-30])
    assert np.array_equal(whole(Layer(start("--allow", folder), name), 1)[0], due)


def test_the_saved_style_has_overviews_of_its_own(start, sheets):
    folder, due = sheets
    server = start("--allow", folder)
    layer = server.define({"type": "Mosaic", "url": str(folder)})
    await_overviews(server)
    plain = cells(server)
    server.ask("PUT", f"{layer.path}/style", json={"bidx": 1, "mask": "b2 > 1100"})
    await_overviews(server, 2)
    assert len(cells(server)) == len(plain) and not cells(server).keys() & plain.keys()
    assert np.array_equal(whole(layer, 2)[0], enlarged(due * (due <= 100), 2))


def test_a_restart_opens_no_file(start, sheets, tmp_path):
    folder, due = sheets
    server = start("--allow", folder)
    layer = server.define({"type": "Mosaic", "url": str(folder)})
    await_overviews(server)
    described = layer.get().json()
    with Opens(folder) as opens:
        layer = Layer(start("--allow", folder), layer.name)
        assert layer.get().json() == described
        assert np.array_equal(whole(layer, 1)[0], due)
        assert opens.names() == set()
        point = layer.get(f"/point/{WEST + 200},{NORTH - 300}", crs=CRS).json()["values"]
        assert point == [due[2, 1], due[2, 1] + 1000]
        assert opens.names() == {"2_1.tif"}
    next((tmp_path / "data/derived").glob("*.footprints.json")).write_text('{"files": [')
    assert Layer(start("--allow", folder), layer.name).get().json() == described


def test_first_reads_only_the_scenes_that_it_needs(start, write, tmp_path, backend):
    """All the scenes together would be far over the limit on one image's samples."""
    place = {"crs": CRS, "transform": Affine(1, 0, WEST, 0, -1, NORTH), "nodata": 0}
    for index in range(100):
        # The scenes above the fortieth each fill one more column.
        pixels = np.full((1, 64, 64), index + 1, "float64")
        pixels[..., index + 1 if index < 39 else 64 :] = 0
        write(pixels, f"stack/{index:03}.tif", **place)
    server = start("--allow", tmp_path, backend=backend)
    layer = server.define({"type": "Mosaic", "url": str(tmp_path / "stack")})
    window, before = f"/bbox/{WEST},{NORTH - 64},{WEST + 64},{NORTH}/1024x1024.tif", decoded(server)
    found, _ = values(layer.get(window, crs=CRS))
    assert np.array_equal(found[0, 0, ::16], np.minimum(np.arange(1, 65), 40))
    # An image that is too large for a batch goes to the CPU, while the GPU loads its blocks too.
    assert decoded(server) - before <= (45 if backend == "cpu" else 90)
    assert "512 MiB" in layer.problem(window, 413, crs=CRS, pixel_selection="median")
