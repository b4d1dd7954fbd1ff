"""JPEG 2000 files that are damaged, forged, or use what Tilery does not read."""

import struct

import numpy as np
import pytest
from support.jp2 import LOSSLESS, assert_levels_are_gdals, landscape, tiles, write_jp2
from support.server import Layer

SIZ, COD, TLM, PLT, SOT = b"\xff\x4f\xff\x51", b"\xff\x52", b"\xff\x55", b"\xff\x58", b"\xff\x90"


@pytest.fixture
def path(tmp_path):
    options = LOSSLESS | tiles(128) | {"quality": "10,100", "plt": "yes", "tlm": "yes"}
    return write_jp2(tmp_path / "scene.jp2", landscape(count=3, shape=(150, 200)), **options)


def patched(content, marker, offset, new):
    """Overwrites bytes at an offset from a box's type, or from a marker of the codestream."""
    at = content.index(marker, content.index(SIZ) if marker[0] == 0xFF else 0) + offset
    return content[:at] + new + content[at + len(new) :]


def refusal(server, content, status=422):
    return server.problem("PUT", "/layers/refused", status, data=content)


@pytest.mark.parametrize(
    ("marker", "offset", "new", "cause"),
    [
        (SIZ, 6, b"\x40", "HTJ2K"),
        (COD, 12, b"\x40", "HTJ2K"),
        (COD, 13, b"\x02", "part 2"),
        (SIZ, 46, b"\x02", "subsampled components"),
        (SIZ, 42, b"\x25", "38 bits"),
        (TLM, 1, b"\x5e", "region of interest"),
        (TLM, 1, b"\x5f", "progression order changes"),
        (TLM, 1, b"\x60", "packed packet headers"),
        (PLT, 1, b"\x61", "packed packet headers"),
        (b"colr", 10, b"\x0c", "CMYK"),
        (b"colr", 0, b"pclr", "palette"),
    ],
)
def test_features_are_refused_by_name(server, path, marker, offset, new, cause):
    message = refusal(server, patched(path.read_bytes(), marker, offset, new))
    assert cause in message and "gdal_translate" in message


def test_sycc_at_full_resolution_is_refused_by_name(server, path):
    content = write_jp2(path, landscape(count=3), ycc="no").read_bytes()
    assert "sYCC" in refusal(server, patched(content, b"colr", 10, b"\x12"))


@pytest.mark.parametrize(
    ("side", "tile", "status", "cause"),
    [
        (1 << 20, 1 << 20, 413, "code-blocks"),
        (1 << 20, 16, 422, "tiles"),
        (1 << 20, 1 << 13, 422, "cannot hold"),
        (1 << 20, 1 << 16, 413, "blocks"),
        (1 << 15, 1 << 15, 422, "JPEG 2000"),
    ],
)
def test_forged_sizes(server, path, side, tile, status, cause):
    sizes = struct.pack(">6I", side, side, 0, 0, tile, tile)
    assert cause in refusal(server, patched(path.read_bytes(), SIZ, 8, sizes), status)


@pytest.mark.parametrize("box_length", ["stated", "to the end"])
def test_a_file_that_is_cut_short(server, path, box_length):
    content = path.read_bytes()
    if box_length == "to the end":
        content = patched(content, b"jp2c", -4, bytes(4))
        assert_levels_are_gdals(server.send(content), path)
    last_tile = content.rindex(SOT)
    for end in (40, content.index(SIZ) + 20, len(content) // 2, last_tile, len(content) - 30):
        assert "cut short" in refusal(server, content[:end])


@pytest.mark.parametrize(("marker", "offset"), [(TLM, 7), (PLT, 5)], ids=["TLM", "PLT"])
def test_lengths_that_do_not_add_up_are_ignored(server, path, marker, offset):
    assert_levels_are_gdals(server.send(patched(path.read_bytes(), marker, offset, b"\1")), path)


def test_a_damaged_tile_in_place_fails_alone(start, path):
    path.write_bytes(patched(path.read_bytes(), b"\xff\x93", 2, b"\xfe" * 8))
    layer = Layer(start(path), "scene")
    query = {"crs": "EPSG:32633"}
    assert "corrupt" in layer.problem("/bbox/500100,4999000,501000,4999900/90x90.tif", 422, **query)
    assert layer.get("/bbox/501500,4999000,501900,4999900/40x90.tif", **query).ok


def test_random_damage_is_never_a_server_error(server, path):
    content, random, statuses = path.read_bytes(), np.random.default_rng(0), set()
    for _ in range(150):
        damaged = bytearray(content)
        for at in content.index(SIZ) + random.integers(0, 400, random.integers(1, 4)):
            damaged[at] = random.choice([0, 1, 255, random.integers(256)])
        reply = server.session.put(f"{server.url}/layers/damaged", data=bytes(damaged))
        statuses.add(reply.status_code)
    assert 422 in statuses and statuses <= {200, 201, 413, 422}
