"""Black and white scans in the CCITT codes, as libtiff writes them."""

import json

import numpy as np
import pytest
import rasterio
from support import forged
from support.server import rgba, values


def drawing(width=203, height=150):
    """Noise, and runs long enough for every make-up code, with ink at both edges."""
    random = np.random.default_rng(width)
    odds = np.geomspace(0.5, 1 / width, height)[random.permutation(height), None]
    flips = random.random((height, width)) < odds
    flips[:, 0] = random.random(height) < 0.5
    ink = np.cumsum(flips, axis=1) % 2
    for row in range(height // 2, height):
        ink[row] = np.roll(ink[row - 1], random.integers(-4, 5)) if row % 9 else ink[row]
    return ink.astype("u1")


def assert_read(server, path, ink):
    layer = server.upload(path)
    with rasterio.open(path) as file:
        assert (values(layer.native(file, "tif"))[0][0] == ink).all()
        colours = np.array(list(file.colormap(1).values()))
        assert (rgba(layer.native(file, "png")) == colours[ink]).all()
    return layer


@pytest.mark.parametrize("compress", ["ccittfax4", "ccittfax3", "ccittrle"])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("layout", [{}, {"tiled": False, "blockysize": 37}])
def test_scans_are_read_bit_for_bit(server, write, compress, photometric, layout):
    ink = drawing()
    path = write(ink, compress=compress, nbits=1, photometric=photometric, **layout)
    assert assert_read(server, path, ink).get().json()["compression"] == "ccitt"


@pytest.mark.parametrize("code", ["g4", "g3:1d", "g3:1d:fill", "g3:2d", "g3:2d:fill"])
@pytest.mark.parametrize("order", ["msb2lsb", "lsb2msb"])
def test_every_variant_of_the_codes(server, gdal, write, tmp_path, code, order):
    ink, path = drawing(3001, 120), tmp_path / "fax.tif"
    plain = write(ink, compress="none", nbits=1, photometric="miniswhite", tiled=False)
    gdal("tiffcp", "-c", code, "-f", order, "-r", 50, plain, path)
    with rasterio.open(path, "r+") as file, rasterio.open(plain) as original:
        file.crs, file.transform = original.crs, original.transform
    assert_read(server, path, ink)


def test_a_palette_of_two_colours_is_kept(server, write):
    ink = drawing()
    for paper, pen in [((255, 255, 255), (0, 0, 0)), ((255, 255, 0), (0, 0, 255))]:
        path = write(ink, compress="ccittfax4", nbits=1, photometric="palette")
        with rasterio.open(path, "r+") as file:
            file.write_colormap(1, {0: paper, 1: pen})
        assert_read(server, path, ink)


@pytest.mark.parametrize("side", [1000, 4000])
def test_thin_lines_survive_zooming_out(server, write, side):
    ink = np.zeros((side, side), "u1")
    ink[side // 3], ink[:, side // 7] = 1, 1
    path = write(ink, compress="ccittfax4", nbits=1, photometric="miniswhite", tiled=False)
    layer = server.upload(path)
    with rasterio.open(path) as file:
        box = ",".join(map(str, file.bounds))
    for size in (666, side // 5, side // 16):
        picture = rgba(layer.get(f"/bbox/{box}/{size}x{size}.png", crs=file.crs.to_string()))
        darkness = 1 - picture[..., 0] / 255
        # Each row and each column crosses a line, and keeps that line's amount of ink.
        for axis in (0, 1):
            assert darkness.sum(axis).min() > 0.5 * size / side
        assert darkness.mean() == pytest.approx(ink.mean(), rel=0.25)
    assert layer.get("/statistics").json()["b1"]["max"] == 1
    assert layer.get(
        "/point/{},{}".format(*file.xy(side // 3, 9)), crs=file.crs.to_string()
    ).json()["values"] == [1]


def test_one_huge_strip_is_read_in_little_memory(start, write):
    ink = np.zeros((12_000, 24_000), "u1")
    ink[-150:, -203:] = drawing()
    path = write(ink, compress="ccittfax4", nbits=1, tiled=False, blockysize=len(ink))
    server = start("--block-cache", "16MiB")
    layer = server.upload(path)
    with rasterio.open(path) as file:
        box = ",".join(map(str, file.window_bounds(((11_850, 12_000), (23_797, 24_000)))))
        corner = layer.get(f"/bbox/{box}/203x150.tif", crs=file.crs.to_string())
    assert (values(corner)[0][0] == drawing()).all()
    assert forged.peak_mebibytes(server) < ink.size / 2**20 / 1.5


@pytest.mark.parametrize("compress", ["ccittfax4", "ccittfax3", "ccittrle"])
def test_a_damaged_scan_is_refused(server, write, compress):
    path = write(drawing(), compress=compress, nbits=1, tiled=False, blockysize=150)
    good = path.read_bytes()
    damaged = good[:-300] + bytes(300)
    assert "ccitt block 0" in server.problem("PUT", "/layers/refused", 422, data=damaged)


@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_the_legend_has_the_stored_values(server, write, photometric):
    path = write(drawing(), compress="ccittfax4", nbits=1, photometric=photometric)
    with rasterio.open(path) as file:
        colours = json.dumps(file.colormap(1))
    layer = server.upload(path)
    assert layer.get("/legend.png").content == layer.get("/legend.png", colormap=colours).content
