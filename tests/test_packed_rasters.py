"""Rasters in zip and gzip files."""

import gzip
import io
import json
import shutil
import subprocess
import zipfile

import numpy as np
import pyproj
import pytest
import rasterio
from PIL import Image
from support import cases, forged
from support.server import Layer, environment, values, wait_until

UTM, WEST, NORTH = "EPSG:32633", 500_000, 5_000_000
PIXELS = np.arange(10_000, dtype="u2").reshape(100, 100)
PRJ = pyproj.CRS(UTM).to_wkt("WKT1_ESRI")
POINT = {"type": "Feature", "properties": {}, "geometry": {"type": "Point", "coordinates": [1, 2]}}


def plain(pixels=PIXELS):
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, "TIFF")
    return out.getvalue()


def world(west=WEST):
    return f"10\r\n0\r\n0\r\n-10\r\n{west + 5}\r\n{NORTH - 5}\r\n"


def sheet(stem="sheet", add=0, west=WEST):
    return {f"{stem}.tif": plain(PIXELS + add), f"{stem}.tfw": world(west), f"{stem}.prj": PRJ}


def zipped(members, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


def sample(layer, west=WEST):
    """7020 for PIXELS."""
    return layer.get(f"/point/{west + 205},{NORTH - 705}", crs=UTM).json()["values"][0]


def derived(server):
    paths = (server.data / "derived").iterdir()
    return sorted(path.name for path in paths if path.suffix != ".verified")


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_tiff_and_its_world_file(server, method):
    body = zipped({"sheet.tif": plain(), "sheet.tfw": world()}, method)
    assert "?crs=" in server.problem("PUT", "/layers/refused", 422, data=body)
    layer = server.send(body, crs=UTM)
    assert sample(layer) == 7020
    source = layer.get("/source")
    assert source.content == body and ".zip" in source.headers["Content-Disposition"]


def test_folders_litter_and_mixed_case(server):
    members = {
        "Ortho 2020/": "",
        "Ortho 2020/Blatt.Süd.TIF": plain(),
        "Ortho 2020/blatt.süd.Tfw": world(),
        "Ortho 2020\\Blatt.Süd.prj": PRJ,
        "Ortho 2020/readme.txt": "Flown in May.",
        "Ortho 2020/metadata.json": '{"sheet": 7}',
        "Ortho 2020/._Blatt.Süd.TIF": "resource fork",
        "__MACOSX/Ortho 2020/Blatt.Süd.TIF": "resource fork",
        "../../elsewhere.tfw": world(0),
    }
    assert sample(server.send(zipped(members))) == 7020


def test_overviews_masks_and_metadata_come_along(server, write, tmp_path):
    path = write(cases.pattern(), "in/a.tif")
    with rasterio.Env(TIFF_USE_OVR=True, GDAL_TIFF_INTERNAL_MASK=False):
        with rasterio.open(path, "r+") as file:
            file.build_overviews([2])
        with rasterio.open(write(cases.pattern(), "in/b.tif"), "r+") as file:
            file.write_mask(~cases.gap())
    (tmp_path / "in/a.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1">'
        "<Description>ink</Description></PAMRasterBand></PAMDataset>"
    )
    body = zipped({file.name: file.read_bytes() for file in path.parent.iterdir()})
    described = server.send(body, table="a").get().json()
    assert (described["overviews"], described["bands"][0]["name"]) == ([2], "ink")
    assert (values(server.send(body, table="b").native(file, "tif"))[1] == ~cases.gap()).all()


def test_several_rasters_are_tables_or_a_mosaic(start, tmp_path):
    folder = tmp_path / "served"
    folder.mkdir()
    body = zipped(sheet("west") | sheet("east", 1, WEST + 1000))
    (folder / "sheets.zip").write_bytes(body)
    (folder / "one.zip").write_bytes(zipped(sheet("far", 2, WEST + 2000)))
    server = start(folder, "--allow", folder)
    assert sample(Layer(server, "sheets-west")) == 7020
    assert sample(Layer(server, "sheets-east"), WEST + 1000) == 7021
    assert sample(Layer(server, "one"), WEST + 2000) == 7022

    refusal = server.problem("PUT", "/layers/refused", 422, data=body)
    assert '"east", "west"' in refusal and "?table=" in refusal
    assert "no table" in server.problem("PUT", "/layers/refused?table=north", 422, data=body)
    assert sample(server.send(body, table="east"), WEST + 1000) == 7021
    for url, count in [(folder / "sheets.zip", 2), (folder, 3)]:
        mosaic = server.define({"type": "Mosaic", "url": str(url)})
        assert [sample(mosaic, WEST + 1000 * at) for at in range(count)] == [7020, 7021, 7022][
            :count
        ]


def test_a_zip_of_both_kinds_is_its_vectors_unless_a_raster_is_named(start, tmp_path):
    body = zipped(sheet() | {"sheet.geojson": json.dumps(POINT)})
    (tmp_path / "both.zip").write_bytes(body)
    server = start(tmp_path / "both.zip")
    described = server.send(body).get().json()
    assert described["kind"] == "vector" and "sheet.tif" in described["notes"][-1]
    assert sample(server.send(body, table="sheet.tif")) == 7020
    assert Layer(server, "both").get().json()["kind"] == "vector"
    assert sample(Layer(server, "both-sheet.tif")) == 7020


def test_a_gzipped_tiff(start, write, tmp_path):
    geotiff = write(PIXELS, transform=rasterio.Affine(10, 0, WEST, 0, -10, NORTH))
    folder = tmp_path / "served"
    folder.mkdir()
    (folder / "dem.tif.gz").write_bytes(gzip.compress(geotiff.read_bytes()))
    (folder / "scan.tif.gz").write_bytes(gzip.compress(plain()))
    (folder / "scan.tfw").write_text(world())
    (folder / "scan.prj").write_text(PRJ)
    server = start(folder, "--allow", folder)
    assert sample(Layer(server, "dem")) == sample(Layer(server, "scan")) == 7020
    assert sample(server.upload(folder / "dem.tif.gz")) == 7020
    assert server.get("/cog/info", url=folder / "dem.tif.gz").json()["width"] == 100


def test_unpacked_files_are_made_again_and_removed(start):
    server = start()
    server.send(zipped(sheet()), "kept")
    files = derived(server)
    assert len(files) == 3
    times = [(server.data / "derived" / name).stat().st_mtime_ns for name in files]
    server = start()
    assert sample(Layer(server, "kept")) == 7020
    assert [(server.data / "derived" / name).stat().st_mtime_ns for name in files] == times
    server.stop()
    shutil.rmtree(server.data / "derived")
    server = start()
    assert sample(Layer(server, "kept")) == 7020 and derived(server) == files
    server.problem("PUT", "/layers/refused", 422, data=zipped({"lost.tif": plain()}))
    server.ask("DELETE", "/layers/kept")
    wait_until(lambda: not derived(server) and not any((server.data / "sources").iterdir()))


def test_a_zip_in_place_is_followed(start, tmp_path):
    path = tmp_path / "sheet.zip"
    path.write_bytes(zipped(sheet()))
    server = start(path)
    layer, before = Layer(server, "sheet"), derived(server)
    assert sample(layer) == 7020
    path.write_bytes(zipped(sheet(add=5)))
    wait_until(lambda: sample(layer) == 7025)
    wait_until(lambda: len(derived(server)) == 3 and not set(derived(server)) & set(before))


def test_a_command_leaves_nothing_behind(binary, tmp_path):
    (tmp_path / "sheet.zip").write_bytes(zipped(sheet()))
    (tmp_path / "temporary").mkdir()
    command = [binary, "seed", "sheet.zip", "--out", "tiles", "--zoom", "13", "--backend", "cpu"]
    env = environment(TMPDIR=str(tmp_path / "temporary"), TILERY_DATA_DIR=str(tmp_path / "data"))
    subprocess.run(command, cwd=tmp_path, env=env, check=True)
    assert list(tmp_path.glob("tiles/13/*/*.png")) and not list(tmp_path.glob("**/*unpacked*"))


def test_damage_and_limits(start):
    server = start("--max-unzipped", "200MiB")
    stored, squeezed = zipped(sheet(), zipfile.ZIP_STORED), gzip.compress(plain())
    for body in (stored[:5000] + b"?" + stored[5001:], stored[:9000], squeezed[:-900] + bytes(4)):
        assert "unpacked" in server.problem("PUT", "/layers/refused", 422, data=body)
    zeros = [plain(), *[bytes(1 << 20)] * 150]
    for body, flag in [
        (forged.zipped(a_tif=zeros), "--max-expansion"),
        (gzip.compress(b"".join(zeros)), "--max-expansion"),
        # The trailer of a gzip file in several parts gives only the last one's size.
        (b"".join(map(gzip.compress, zeros)), "--max-expansion"),
    ]:
        assert flag in server.problem("PUT", "/layers/refused", 413, data=body)
    assert not derived(server) and forged.peak_mebibytes(server) < 100
    server = start("--max-unzipped", "10KiB")
    assert "--max-unzipped" in server.problem("PUT", "/layers/refused", 413, data=stored)
    server = start("--disk-quota", "30KiB")
    server.problem("PUT", "/layers/refused", 507, data=stored)
    assert not derived(server)


@pytest.mark.parametrize(
    ("name", "content"), [("wells.csv", "lon,lat\n1,2\n"), ("item.json", json.dumps(POINT))]
)
def test_a_zip_in_place_gives_its_rasters_and_its_text_features(start, tmp_path, name, content):
    (folder := tmp_path / "served").mkdir()
    (folder / "one.zip").write_bytes(zipped({**sheet(), name: content}))
    (folder / "two.zip").write_bytes(zipped({**sheet("a"), **sheet("b"), name: content}))
    (folder / "keyed.zip").write_bytes(zipped({**sheet(), "key.csv": "value,name\n1,bog\n"}))
    layers = start(folder).get("/layers").json()["layers"]
    assert {layer["id"]: layer["kind"] for layer in layers} == {
        "keyed": "raster",
        "one": "vector",
        "one-sheet.tif": "raster",
        "two": "vector",
        "two-a.tif": "raster",
        "two-b.tif": "raster",
    }
