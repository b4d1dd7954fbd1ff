"""Small files that claim much. Served or refused, each costs little memory and disk."""

import io
import itertools
import sqlite3
import struct
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rasterio
import shapely
from pyogrio.raw import read
from rasterio.transform import from_origin
from rasterio.windows import Window
from support import cases
from support.features import geojson
from support.forged import (
    BANDS,
    COMPRESSION,
    DATA,
    DEFLATE,
    HEIGHT,
    LENGTHS,
    LERC,
    METADATA,
    NODATA,
    OFFSETS,
    PLANAR,
    STRIP_LENGTHS,
    STRIP_OFFSETS,
    SUBFILE,
    WIDTH,
    ZSTD,
    peak_mebibytes,
    shapefile,
    tiff,
    tiled,
    zipped,
)
from support.server import values

NOISE = zlib.compress(np.random.default_rng(1).bytes(512 * 512))
POINT = shapely.Point(1, 2).wkb
MEBIBYTE = 1 << 20


def one_strip(side, codec):
    strip = {STRIP_OFFSETS: DATA, STRIP_LENGTHS: 64, COMPRESSION: codec}
    return tiff(NOISE[:64], {WIDTH: side, HEIGHT: side} | strip)


def one_band_of_many():
    lengths = np.zeros(4000 * 16, "u4")
    lengths[:16] = len(NOISE)
    tables = {OFFSETS: np.full(len(lengths), DATA, "u4"), LENGTHS: lengths}
    return tiff(NOISE, tiled(2048, 512) | tables | {BANDS: 4000, PLANAR: 2, COMPRESSION: DEFLATE})


def shared_tables():
    tables = dict.fromkeys([OFFSETS, LENGTHS], np.zeros(1000**2, "u1"))
    return tiff(
        b"",
        tiled(16, 16),
        *[tiled(16, 16) | {WIDTH: 16000, HEIGHT: 16000, SUBFILE: 1} | tables] * 200,
    )


def parquet(columns, **options):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out, compression="zstd", store_schema=False, **options)
    return out.getvalue()


def repeated(value, count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, "i1"), [value])


def parquet_list():
    texts = pa.ListArray.from_arrays([0, 50_000], repeated("a" * 100_000, 50_000))
    return parquet({"geometry": [POINT], "texts": texts})


def parquet_prefixes():
    columns = {"geometry": [POINT] * 200, "text": ["a" * MEBIBYTE] * 200}
    return parquet(columns, use_dictionary=False, column_encoding={"text": "DELTA_BYTE_ARRAY"})


def geopackage(view):
    with sqlite3.connect(":memory:") as database:
        database.executescript(f"""
            CREATE TABLE gpkg_contents (table_name);
            CREATE TABLE gpkg_spatial_ref_sys
                (srs_id, organization, organization_coordsys_id, definition);
            CREATE TABLE gpkg_geometry_columns (table_name, column_name, srs_id);
            INSERT INTO gpkg_geometry_columns VALUES ('a', 'geom', 0);
            CREATE VIEW a AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
                {view}""")
        return database.serialize()


def flatgeobuf(count):
    """A header that has only a count of features."""
    table = struct.pack("<I11H2xiQ", 28, 22, 12, *[0] * 8, 4, 24, count)
    return b"fgb\3fgb\0" + struct.pack("<I", len(table)) + table


def square(x, y, half):
    return np.array([x, y]) + half * np.array([[-1, -1], [-1, 1], [1, 1], [1, -1], [-1, -1]])


def false_size(archive, size):
    at = archive.index(b"PK\1\2") + 24
    return archive[:at] + struct.pack("<I", size) + archive[at + 4 :]


def false_rows():
    dbf = struct.pack("<4BIHH20x", 3, 120, 1, 1, 2**32 - 1, 33, 65535) + b"\r"
    return zipped(a_shp=shapefile([square(0, 0, 1)]), a_dbf=dbf)


def sparse_keys():
    first = geojson([None], crs=None, **{f"k{index}": [1] for index in range(8000)})
    return f"[{first}{',null' * 20_000}]"


def tangled_rings():
    """Every hole is in the box of every shell, and in none of them."""
    shells = [np.array([[0, 0], [0, 9], [1e-3, 1e-3], [9, 0], [0, 0]])] * 3000
    return shapefile(shells + [square(5, 5, 1e-3)[::-1]] * 3000)


REFUSED = {
    "a vast strip": (lambda: one_strip(8_000_000, DEFLATE), 413, "--max-decoded"),
    "a large strip": (lambda: one_strip(20_000, DEFLATE), 422, "cannot decode to"),
    "a large Zstd strip": (lambda: one_strip(40_000, ZSTD), 422, "cannot decode to"),
    "a vast side": (lambda: one_strip(2**32 - 1, DEFLATE), 413, "the limit is 134217728"),
    "vast tiles": (
        lambda: tiff(NOISE[:64], tiled(80_000, 20_000, DATA, 64) | {COMPRESSION: LERC}),
        413,
        "--max-inflated",
    ),
    "vast and empty": (lambda: tiff(b"", tiled(2**26, 2**24)), 413, "--max-built-blocks"),
    "blocks that share bytes": (
        lambda: tiff(NOISE, tiled(200_000, 512, DATA, len(NOISE)) | {COMPRESSION: DEFLATE}),
        413,
        "--max-inflated",
    ),
    "one band of many": (one_band_of_many, 413, "--max-inflated"),
    "a count of blocks": (
        lambda: tiff(b"", tiled(16, 16) | {OFFSETS: (4, 2**31, DATA)}),
        422,
        "claims",
    ),
    "a count of tags": (lambda: b"II+\0" + struct.pack("<HHQQ", 8, 0, 16, 2**60), 422, "claims"),
    "directories that share tables": (shared_tables, 422, "the same bytes"),
    "many directories": (
        lambda: tiff(b"", tiled(16, 16), *[{SUBFILE: 1}] * 20_000),
        413,
        "--max-directories",
    ),
    "a zip bomb": (
        lambda: zipped(a_csv=[b"lon,lat\n", *[b"\n" * MEBIBYTE] * 150]),
        413,
        "--max-expansion",
    ),
    "a zip's false size": (
        lambda: false_size(zipped(a_geojson=b"{}"), 2**32 - 2),
        413,
        "--max-expansion",
    ),
    "a zip's hidden size": (
        lambda: false_size(zipped(a_geojson=[b" " * MEBIBYTE] * 150), 9999),
        422,
        "cannot be unpacked",
    ),
    "zipped zeros": (lambda: zipped(a_shp=[bytes(MEBIBYTE)] * 120), 422, "a.shp"),
    "nested zips": (
        lambda: zipped(a_zip=[zipped(a_csv=b"x,y"), *[bytes(MEBIBYTE)] * 120]),
        422,
        "a zip inside a zip",
    ),
    "Parquet's rows": (
        lambda: parquet({"geometry": pa.nulls(30_000_000, pa.binary())}, row_group_size=2**26),
        413,
        "--max-expansion",
    ),
    "Parquet's list": (parquet_list, 413, "--max-expansion"),
    "Parquet's prefixes": (parquet_prefixes, 413, "--max-expansion"),
    "FlatGeobuf's count": (lambda: flatgeobuf(2**60), 422, "cut short"),
    "a Shapefile's parts": (lambda: shapefile([square(0, 0, 1)], 2**31), 422, "cut short"),
    "a Shapefile's rows": (false_rows, 422, "cut short"),
    "a Shapefile's tangle": (tangled_rings, 413, "tests for each vertex"),
    "sparse keys": (sparse_keys, 413, "--max-expansion"),
    "deep JSON": (
        lambda: '{"type":"Feature","properties":{"a":' + "[" * MEBIBYTE,
        413,
        "--max-nesting",
    ),
}
# These are found out as they grow, so they reach the 128 MiB that any file may unpack to.
STOPPED = {
    "Parquet's dictionary": (
        lambda: parquet(
            {"geometry": repeated(POINT, 50_000), "text": repeated("a" * 100_000, 50_000)}
        ),
        413,
        "--max-expansion",
    ),
    "an endless view": (
        lambda: geopackage("SELECT NULL AS geom, hex(zeroblob(30000)) AS text FROM n"),
        413,
        "--max-expansion",
    ),
    "an endless sort": (
        lambda: geopackage("SELECT NULL AS geom, zeroblob(60000) || i AS text FROM n ORDER BY -i"),
        422,
        "too much memory",
    ),
    "short rows": (lambda: "lon,lat" + ",a" * 8000 + "\n1,2" * 100_000, 413, "--max-expansion"),
}


def stored_bytes(server):
    return sum(path.stat().st_size for path in server.data.rglob("*") if path.is_file())


@pytest.mark.parametrize("kind", REFUSED | STOPPED)
def test_a_claim_is_refused_in_little_memory(start, kind):
    make, status, cause = (REFUSED | STOPPED)[kind]
    server, body = start(), make()
    assert len(body) < 2 * MEBIBYTE
    before = peak_mebibytes(server)
    assert cause in server.problem("PUT", "/layers/a?crs=EPSG:4326", status, data=body)
    # A list that doubles is copied, and the allocator keeps the old one for a while.
    assert peak_mebibytes(server) - before < (48 if kind in REFUSED else 384)
    assert stored_bytes(server) < 1000


def test_a_file_in_place_is_refused_likewise(start, tmp_path):
    (tmp_path / "maps").mkdir()
    for name, kind in [("a.tif", "blocks that share bytes"), ("b.zip", "a zip bomb")]:
        (tmp_path / "maps" / name).write_bytes(REFUSED[kind][0]())
    server = start(tmp_path / "maps")
    assert "--max-inflated" in server.problem("GET", "/layers/a/tiles/6/33/21.png", 413)
    assert "--max-expansion" in server.get("/layers").text
    assert stored_bytes(server) < 1000 and peak_mebibytes(server) < 100


def test_blocks_that_share_bytes_are_verified_once(start):
    levels = [
        tiled(2**17 >> level, 512, DATA, len(NOISE))
        | {COMPRESSION: DEFLATE, SUBFILE: min(level, 1)}
        for level in range(9)
    ]
    server = start()
    server.send(tiff(NOISE, *levels))
    assert server.metric("blocks_decoded_total") == len(levels)


@pytest.mark.parametrize(
    "xml",
    [
        "<a>" * 200_000,
        "<a b='/>'><!--</a>-->" * 50_000,
        "<a " + " ".join(f"a{index}=''" for index in range(100_000)) + "/>",
    ],
    ids=["deep", "disguised", "wide"],
)
def test_metadata_that_would_exhaust_the_parser_is_passed_over(start, xml):
    layer = start().send(tiff(b"", tiled(16, 16) | {METADATA: xml, NODATA: "7"}))
    assert layer.get().json()["nodata"] == 7


@pytest.mark.parametrize(
    "layout",
    [{"tiled": True, "blockxsize": 1024, "blockysize": 1024}, {"blockysize": 16}],
    ids=["tiles", "strips"],
)
def test_a_sparse_raster_costs_only_what_it_holds(start, tmp_path, layout):
    width, height = (300_000, 300_000) if "tiled" in layout else (20_000, 1_000_000)
    patch, (left, top) = cases.pattern(768, 512).astype("int16"), (width - 3000, height // 2)
    grid = {
        "crs": "EPSG:3857",
        "transform": from_origin(0, 0, 1, 1),
        "nodata": -9,
        "dtype": "int16",
    }
    with rasterio.open(
        tmp_path / "a.tif",
        "w",
        "GTiff",
        width,
        height,
        1,
        **grid,
        **layout,
        compress="deflate",
        sparse_ok=True,
    ) as file:
        file.write(patch, 1, Window(left, top, 768, 512))
    server = start()
    layer = server.upload(tmp_path / "a.tif")
    # Decoded, it has 40 GB or more.
    assert stored_bytes(server) < 20 * MEBIBYTE and peak_mebibytes(server) < 200

    def around(shrink):
        box = f"{left - 1024},{-top - 1024},{left + 1024},{1024 - top}"
        side = 2048 // shrink
        return values(
            layer.get(f"/bbox/{box}/{side}x{side}.tif", crs="EPSG:3857", resampling="average")
        )

    for shrink in (1, 2, 8):
        found, valid = around(shrink)
        inside = np.s_[1024 // shrink : 1536 // shrink, 1024 // shrink : 1792 // shrink]
        means = patch.reshape(512 // shrink, shrink, -1, shrink).mean((1, 3))
        assert valid[inside].all() and valid.sum() == means.size
        # Each halving rounds.
        np.testing.assert_allclose(found[0][inside], means, atol=np.log2(shrink) / 2)


@pytest.mark.parametrize("arrangement", ["column", "concentric"])
def test_a_shape_with_very_many_rings_gets_its_holes(start, arrangement):
    count = 60_000
    places = [
        (0, 4 * index, 1) if arrangement == "column" else (0, 0, 2 * index + 1)
        for index in range(count)
    ]
    rings = [square(*corner) for corner in places] + [
        square(x, y, half - 0.5)[::-1] for x, y, half in places
    ]
    layer = start().send(shapefile(rings), crs="EPSG:3857")
    (shape,) = shapely.from_wkb(read(layer.get("/features.fgb").content)[2])
    assert (shapely.get_num_interior_rings(shapely.get_parts(shape)) == 1).all()
    np.testing.assert_array_equal(
        shapely.area(shapely.get_parts(shape)), [4 * half - 1 for *_, half in places]
    )


def test_damaged_parquet_leaves_no_panic_in_the_log(start):
    out = io.BytesIO()
    pq.write_table(
        pa.table({"geometry": [POINT] * 9, "list": [["a", None]] * 9}),
        out,
        compression="none",
        store_schema=False,
    )
    server, whole, details = start(), out.getvalue(), []
    for at, bit in itertools.product(range(4, 260), (2, 16)):
        body = whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :]
        details.append(server.session.put(f"{server.url}/layers/a?crs=4326", data=body).text)
    assert any("a page does not decode" in detail for detail in details)
    assert "panicked" not in server.log()
