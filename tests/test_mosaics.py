"""Layers made of many files."""

import struct
import warnings

import numpy as np
import pytest
from rasterio.enums import ColorInterp
from rasterio.transform import Affine
from support import cases
from support.server import MERCATOR, Layer, rgba, values, wait_until

WINDOW = "/bbox/13.80,47.95,13.91,48.01/300x200.tif"


@pytest.fixture
def members(server, write):
    """Three overlapping layers in differing systems, resolutions and types."""
    paths = [
        write(cases.with_gap(cases.bands(2).astype("int16"), -1), "a.tif", nodata=-1),
        write(
            cases.bands(2)[::-1, ::-1] // 2,
            "b.tif",
            crs="EPSG:4326",
            transform=Affine(0.0004, 0, 13.84, 0, -0.0003, 48.0),
        ),
        write(
            cases.bands(2).astype("float32") + 0.5,
            "c.tif",
            crs="EPSG:3857",
            transform=Affine(25, 0, 1_540_000, 0, -50, 6_106_000),
        ),
    ]
    return [server.upload(path) for path in paths]


def by_last_band(choose):
    return lambda stack: np.take_along_axis(stack, choose(stack[:, -1:])[None], 0)[0]


SELECTIONS = {
    "first": by_last_band(lambda last: np.isnan(last).argmin(0)),
    "lastbandlow": by_last_band(lambda last: np.nan_to_num(last, nan=np.inf).argmin(0)),
    "lastbandhigh": by_last_band(lambda last: np.nan_to_num(last, nan=-np.inf).argmax(0)),
    "highest": lambda stack: np.nanmax(stack, 0),
    "lowest": lambda stack: np.nanmin(stack, 0),
    "mean": lambda stack: np.nanmean(stack, 0),
    "median": lambda stack: np.nanmedian(stack, 0),
    "stdev": lambda stack: np.nanstd(stack, 0),
    "count": lambda stack: (~np.isnan(stack)).sum(0),
}


@pytest.mark.parametrize("selection", SELECTIONS)
def test_pixel_selection_agrees_with_numpy(server, members, selection):
    mosaic = server.define({"type": "Mosaic", "layers": [layer.name for layer in members]})
    stack = np.stack(
        [
            np.where(valid, found, np.nan)
            for found, valid in (values(layer.get(WINDOW)) for layer in members)
        ]
    )
    assert set(np.unique(SELECTIONS["count"](stack))) == {0, 1, 2, 3}
    found, valid = values(mosaic.get(WINDOW, pixel_selection=selection))
    with warnings.catch_warnings(action="ignore"):
        due = SELECTIONS[selection](stack)
    # A member has its own mesh in a mosaic, so a centre on a pixel's edge may fall the other way.
    assert (valid == ~np.isnan(stack).all((0, 1))).mean() > 0.999
    assert np.isclose(found, due)[:, valid].mean() > 0.995
    assert (
        rgba(mosaic.get(WINDOW.replace("tif", "png"), pixel_selection=selection))[..., 0].std() > 10
    )


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int32", "float32", "float64"])
def test_merges_of_files_on_one_grid_equal_numpys(server, write, tmp_path, dtype):
    """Some files lie side by side and some overlap, and each band has its own nodata pixels."""
    random, is_float = np.random.default_rng(3), dtype.startswith("float")
    high = 100 if is_float else np.iinfo(dtype).max
    choices = [high, *random.uniform(0 if dtype[0] == "u" else -high, high, 30)]
    stack = np.full((23, 2, 60, 150), np.nan)
    for index, layer in enumerate(stack):
        left, top = random.integers(0, 101), random.integers(0, 21)
        pixels = random.choice(choices, (2, 40, 50)).astype(dtype)
        pixels[random.random(pixels.shape) < 0.3] = 7
        layer[:, top : top + 40, left : left + 50] = np.where(pixels == 7, np.nan, pixels)
        transform = cases.UTM_GRID * Affine.translation(left, top)
        write(pixels, f"stack/{index}.tif", nodata=7, transform=transform)
    mosaic = server.define({"type": "Mosaic", "url": str(tmp_path / "stack")})
    (west, north), (east, south) = cases.UTM_GRID * (0, 0), cases.UTM_GRID * (150, 60)
    window = f"/bbox/{west},{south},{east},{north}/150x60.tif"
    has_data = ~np.isnan(stack).all(0)
    for selection in ["median", "mean", "highest", "lowest", "stdev", "count"]:
        found, valid = values(mosaic.get(window, crs=cases.UTM_33_NORTH, pixel_selection=selection))
        with warnings.catch_warnings(action="ignore"):
            due = SELECTIONS[selection](stack)
        due = np.floor(due + 0.5) if found.dtype.kind in "iu" else due.astype(found.dtype)
        np.testing.assert_array_equal(valid, has_data.any(0))
        # NumPy adds in pairs, and so rounds differently.
        np.testing.assert_allclose(found[has_data], due[has_data], rtol=1e-12, atol=1e-6)


def test_a_mosaic_follows_its_members_and_lasts(start, write):
    server = start()
    server.upload(write(np.full((50, 50), 100, "uint8")), "a")
    mosaic = server.define({"type": "Mosaic", "layers": ["a"]})
    tile = mosaic.centre_tile()
    assert rgba(mosaic.tile(tile))[..., 0].max() == 100
    server.upload(write(np.full((50, 50), 200, "uint8")), "a")
    assert rgba(mosaic.tile(tile))[..., 0].max() == 200
    assert mosaic.name in server.problem("DELETE", "/layers/a", 409)
    server.upload(write(cases.bands(3)), "rgb")
    assert mosaic.name in server.problem(
        "PUT", "/layers/a", 409, json={"type": "Mosaic", "layers": ["rgb"]}
    )
    for layers, cause in [
        (["a", "rgb"], "3 bands"),
        (["absent"], "absent"),
        (["bad"], "itself"),
        ([mosaic.name], "mosaic"),
        ([], "layers"),
    ]:
        assert cause in server.problem(
            "PUT", "/layers/bad", 422, json={"type": "Mosaic", "layers": layers}
        )
    assert rgba(Layer(start(), mosaic.name).tile(tile))[..., 0].max() == 200


def test_definitions_name_only_what_is_allowed(start, write, tmp_path):
    inside, outside = write(cases.pattern(), "open/a.tif"), write(cases.pattern(), "open-not/b.tif")
    (tmp_path / "open/link.tif").symlink_to(outside)
    (tmp_path / "open/notes.tif").write_text("no")
    server = start("--allow", tmp_path / "open")
    assert server.define({"type": "Source", "url": str(inside)}).get().json()["width"] == 160
    for url in (
        outside,
        tmp_path / "open/../open-not/b.tif",
        tmp_path / "open/link.tif",
        tmp_path / "absent",
    ):
        assert "--allow" in server.problem(
            "PUT", "/layers/x", 403, json={"type": "Source", "url": str(url)}
        )
    described = server.define({"type": "Mosaic", "url": str(tmp_path / "open")}).get().json()
    assert described["file_count"] == 1 and [
        line.split(":")[0] for line in described["skipped"]
    ] == ["link.tif", "notes.tif"]


def test_ten_thousand_files_are_one_mosaic_and_a_tile_reads_only_its_own(
    start, backend, write, tmp_path
):
    template = write(
        np.full((32, 32), 0x1234, "uint16"), compress="none", blockxsize=32, blockysize=32
    ).read_bytes()
    (folder := tmp_path / "many").mkdir()
    west, north = cases.UTM_GRID.c, cases.UTM_GRID.f
    for row, col in np.ndindex(100, 100):
        content = template.replace(
            struct.pack("<2d", west, north), struct.pack("<2d", west + 960 * col, north - 960 * row)
        )
        (folder / f"{row:02}-{col:02}.tif").write_bytes(
            content.replace(b"\x34\x12" * 1024, struct.pack("<H", 100 * row + col) * 1024)
        )
    server = start("--allow", folder, backend=backend)
    mosaic = server.define({"type": "Mosaic", "url": str(folder)})
    wait_until(lambda: "overviews built" in server.log())
    server = start("--allow", folder, backend=backend)
    mosaic = Layer(server, mosaic.name)
    assert (
        mosaic.get().json()["file_count"] == 10_000 and server.metric("blocks_decoded_total") == 0
    )
    (found,), valid = values(mosaic.tile(MERCATOR.tile(14.5, 47.6, 13), ".tif"))
    assert valid.all()
    # On a GPU, the background loader may decode a block while the tile's own batch does.
    most = 36 if backend == "cpu" else 72
    assert len(np.unique(found)) <= server.metric("blocks_decoded_total", backend=backend) <= most
    (found,), valid = values(
        mosaic.get(
            f"/bbox/{west},{north - 96_000},{west + 96_000},{north}/200x200.tif", crs="EPSG:32633"
        )
    )
    np.testing.assert_array_equal(found[::2, ::2], np.arange(10_000).reshape(100, 100))
    assert rgba(mosaic.tile(MERCATOR.tile(14.5, 47.6, 8)))[..., 0].std() > 10


def test_members_keep_their_own_colour_order(server, tmp_path):
    names = []
    for shift, order in enumerate([[0, 1, 2], [2, 1, 0]]):
        pixels = np.broadcast_to(np.array([200, 100, 10], "uint8")[order, None, None], (3, 20, 20))
        transform = cases.UTM_GRID * Affine.translation(20 * shift, 0)
        with cases.create(tmp_path / "a.tif", pixels, transform=transform) as file:
            file.colorinterp = [
                [ColorInterp.red, ColorInterp.green, ColorInterp.blue][band] for band in order
            ]
            file.write(pixels)
        names.append(server.upload(tmp_path / "a.tif").name)
    mosaic = server.define({"type": "Mosaic", "layers": names})
    assert (
        rgba(mosaic.get("/bbox/412350,5315820,413550,5316420/40x20.png", crs="EPSG:32633"))
        == [200, 100, 10, 255]
    ).all()


def test_a_zoomed_out_tile_over_many_files_reads_thumbnails(start, write, tmp_path):
    for index in range(81):
        transform = cases.UTM_GRID * Affine.translation(index % 9 * 700, index // 9 * 700)
        write(np.full((700, 700), index, "float32"), f"many/{index:02}.tif", transform=transform)
    server = start("--allow", tmp_path / "many")
    mosaic = server.define({"type": "Mosaic", "url": str(tmp_path / "many")})
    (found,), valid = values(
        mosaic.get("/bbox/412350,5127420,601350,5316420/90x90.tif", crs="EPSG:32633")
    )
    np.testing.assert_array_equal(found, np.arange(81).reshape(9, 9).repeat(10, 0).repeat(10, 1))
    assert valid.all() and server.metric("cache_bytes", cache="block") < 81 * 6000
