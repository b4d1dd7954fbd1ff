"""Served folders and folder mosaics follow their files, and never show half-written ones."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import geopandas
import numpy as np
import pytest
from rasterio.transform import Affine
from shapely import box
from support import cases, cubes
from support.acquisitions import Acquisition
from support.features import PLANE, geojson
from support.opens import Opens
from support.patience import PATIENCE
from support.programs import need
from support.server import Layer, values, wait_until

SIDE = 64


def sheet(path, level, column=0, **options):
    """Uncompressed, so that a preallocated copy with only its header reads as zeros."""
    path.parent.mkdir(parents=True, exist_ok=True)
    place = {"crs": PLANE, "transform": Affine(1, 0, SIDE * column, 0, -1, SIDE)}
    cases.write(path, np.full((SIDE, SIDE), level, "uint8"), compress=None, **place | options)
    return path


def listed(server):
    """The listing, which unlike a request for a layer makes the server look at no file."""
    return {layer["id"]: layer for layer in server.get("/layers").json()["layers"]}


def served(server):
    return {name for name, layer in listed(server).items() if "error" not in layer}


def levels(layer, columns):
    """The value in each column of sheets, or None."""
    window = f"/bbox/0,0,{SIDE * columns},{SIDE}/{SIDE * columns}x{SIDE}.tif?crs={PLANE}"
    reply = layer.server.session.get(layer.server.url + layer.path + window, timeout=PATIENCE)
    if not reply.ok:
        return reply.status_code
    pixels, valid = (array[..., -1, SIDE // 2 :: SIDE].ravel() for array in values(reply))
    return [int(value) if has else None for value, has in zip(pixels, valid, strict=True)]


def pass_marker(server, folder, name):
    """Waits until a file that is written now is served, by when earlier files were looked at."""
    sheet(folder / f"{name}.tif", 1, column=-9)
    wait_until(lambda: name in served(server))


@pytest.fixture(scope="module")
def denying(tmp_path_factory):
    """The variables of a server that lacks `watches` or `leases`."""
    source = Path(__file__).parent / "support/unwatched.c"
    library = tmp_path_factory.mktemp("library") / "unwatched.so"
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    subprocess.run([need("gcc"), *flags, source, "-o", library], check=True)
    return lambda what: {"LD_PRELOAD": str(library), "DENY": what}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "maps").mkdir()
    return tmp_path / "maps"


@pytest.mark.parametrize("lacking", ["nothing", "watches"])
def test_files_come_change_and_go(start, folder, tmp_path, denying, lacking):
    for column, name in enumerate(["stays", "changes", "goes", "old/moves"]):
        sheet(folder / f"{name}.tif", column + 1, column)
    server = start(folder, "--allow", folder, env=denying(lacking))
    mosaic = server.define({"type": "Mosaic", "url": str(folder)})
    server.ask("PATCH", "/layers/moves", json={"title": "Moved"})
    assert levels(mosaic, 6) == [1, 2, 3, 4, None, None]
    assert ("max_user_watches" in server.log()) == (lacking == "watches")

    with Opens(folder) as opens:
        sheet(folder / "changes.tif", 20, 1, nodata=9)
        (folder / "goes.tif").unlink()
        (folder / "old").rename(folder / "new")
        sheet(folder / "2027/01/deep.tif", 5, 4)
        sheet(tmp_path / "elsewhere.tif", 6, 5).rename(folder / "renamed.tif")
        shutil.copy2(folder / "2027/01/deep.tif", folder / "2027/deep.tif.part")
        (folder / ".hidden.geojson").write_text(geojson([box(0, 0, 1, 1)]))
        (folder / "notes.json").write_text('{"a": 1}')
        (folder / "damaged.tif").write_text("no raster")
        due = {"stays", "changes", "moves", "deep", "renamed", mosaic.name}
        wait_until(lambda: served(server) == due and listed(server)["changes"].get("nodata") == 9)
        wait_until(lambda: "damaged.tif" in str(listed(server)[mosaic.name]))
        assert "stays.tif" not in opens.names()
    wait_until(lambda: levels(mosaic, 6) == [1, 20, None, 4, 5, 6])
    wait_until(lambda: listed(server).keys() == due | {"damaged"})
    assert listed(server)["moves"]["title"] == "Moved"
    server.problem("GET", "/layers/goes", 404)

    # A copy with the same name, size and time must not take the id of a file that is served.
    (folder / "copy").mkdir()
    shutil.copy2(folder / "stays.tif", folder / "copy")
    wait_until(lambda: "copy-stays" in served(server))
    assert served(start(folder, "--allow", folder)) == due | {"copy-stays"}


@pytest.mark.parametrize("lacking", ["nothing", "leases"])
def test_a_file_is_not_served_while_its_writer_pauses(start, folder, tmp_path, denying, lacking):
    sheet(folder / "first.tif", 1)
    sheet(folder / "overwritten.tif", 2, 1)
    (folder / "rewritten.csv").write_text("lon,lat\n1,2\n")
    server = start(folder, "--allow", folder, env=denying(lacking))
    mosaic = server.define({"type": "Mosaic", "url": str(folder)})
    before, rows = served(server), b"lon,lat\n" + b"10,20\n" * 100
    contents = {
        "overwritten.tif": sheet(tmp_path / "a.tif", 20, 1).read_bytes(),
        "allocated.tif": sheet(tmp_path / "a.tif", 3, 2).read_bytes(),
        "rewritten.csv": rows,
        "rows.csv": rows,
    }
    with contextlib.ExitStack() as files:
        rests = []
        for name, content in contents.items():
            file = files.enter_context((folder / name).open("wb", buffering=0))
            # Each half is a valid file: rows that end with a line, or a header and zeros.
            half = 68 if name.endswith("csv") else 1000
            if name.endswith("tif"):
                os.posix_fallocate(file.fileno(), 0, len(content))
            file.write(content[:half])
            rests.append((file, content[half:]))
        pass_marker(server, folder, "marker")
        assert listed(server).keys() == before | {"marker"}
        assert Layer(server, "rewritten").get().json()["feature_count"] == 1
        assert levels(Layer(server, "overwritten"), 2) == 422
        wait_until(lambda: levels(mosaic, 3) != 422)
        assert levels(mosaic, 3) == [1, None, None]
        for file, rest in rests:
            file.write(rest)
    wait_until(lambda: levels(mosaic, 3) == [1, 20, 3])
    for name in "rows", "rewritten":
        wait_until(lambda name=name: listed(server).get(name, {}).get("feature_count") == 100)
    wait_until(lambda: levels(Layer(server, "overwritten"), 2) == [None, 20])


def test_a_file_that_is_closed_half_done_is_served_whole_once_it_is_finished(
    start, folder, tmp_path
):
    sheet(folder / "first.tif", 1)
    server = start(folder, "--allow", folder)
    mosaic = server.define({"type": "Mosaic", "url": str(folder)})
    content, path = sheet(tmp_path / "a.tif", 2, 1).read_bytes(), folder / "resumed.tif"
    path.write_bytes(content[:1000].ljust(len(content), b"\0"))
    wait_until(lambda: levels(mosaic, 2) == [1, 0])
    # As when a download is resumed, neither the size nor the time of modification changes.
    times = path.stat()
    with path.open("r+b") as file:
        file.write(content)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    wait_until(lambda: levels(mosaic, 2) == [1, 2])
    wait_until(lambda: levels(Layer(server, "resumed"), 2) == [None, 2])


def test_a_copy_that_began_before_the_start_is_waited_for(start, folder, tmp_path):
    sheet(folder / "first.tif", 1)
    content = sheet(tmp_path / "a.tif", 2, 1).read_bytes()
    with (folder / "late.tif").open("wb", buffering=0) as file:
        file.truncate(len(content))
        file.write(content[:1000])
        server = start(folder, "--allow", folder)
        mosaic = server.define({"type": "Mosaic", "url": str(folder)})
        assert "late" not in listed(server) and levels(mosaic, 2) == [1, None]
        file.write(content[1000:])
    wait_until(lambda: "late" in served(server) and levels(mosaic, 2) == [1, 2])


def test_sidecars_and_the_parts_of_a_shapefile_may_come_later(start, folder, tmp_path):
    frame = geopandas.GeoDataFrame({"name": ["a"]}, geometry=[box(0, 0, 1, 1)], crs=4326)
    frame.to_file(tmp_path / "parks.shp")
    server = start(folder)
    for extension in "shp", "shx", "prj":
        shutil.copy(tmp_path / f"parks.{extension}", folder)
    sheet(folder / "scan.tif", 1, crs=None)
    wait_until(lambda: "scan" in listed(server))
    assert listed(server).keys() == {"scan"} and "CRS" in listed(server)["scan"]["error"]
    shutil.copy(tmp_path / "parks.dbf", folder)
    (folder / "scan.prj").write_text(frame.to_crs(PLANE).crs.to_wkt("WKT1_GDAL"))
    wait_until(lambda: served(server) == {"parks", "scan"})
    assert [field["name"] for field in listed(server)["parks"]["fields"]] == ["name"]


def test_band_folders_cubes_and_stores_follow_their_files(start, folder):
    def step(day, name):
        times = np.array([f"2020-01-0{day}"], "datetime64[ns]")
        cubes.save(cubes.on_degrees([0, 1, 2], [0, 1], times), folder / name)

    Acquisition("20200101").write(folder / "bands")
    step(1, "cube/1.nc")
    (folder / "stores").mkdir()
    server = start(folder / "stores", "--allow", folder)
    names = [
        server.define({"type": "Mosaic", "url": str(folder / part)}).name
        for part in ("bands", "cube")
    ]
    Acquisition("20200202").write(folder / "bands")
    step(2, "cube/later/2.nc")
    step(3, "stores/third.zarr")
    for name in names:
        wait_until(lambda name=name: len(listed(server)[name]["datetimes"]) == 2)
    wait_until(lambda: listed(server).keys() == {*names, "third"})
    assert cubes.point(Layer(server, "third"), 1, 1) == [5]


def test_a_folder_with_nothing_usable_says_why_and_may_be_replaced(start, folder, tmp_path):
    for name in "a.ecw", "b.ecw", "readme.txt":
        (folder / name).write_text("x")
    (tmp_path / "empty").mkdir()
    (link := tmp_path / "current").symlink_to(folder)
    server = start(link, "--allow", tmp_path)
    assert "nothing to serve yet: its files are 2 .ecw, 1 .txt" in server.log()
    for path, cause in [(folder, "2 .ecw, 1 .txt"), (tmp_path / "empty", "it is empty")]:
        definition = {"type": "Mosaic", "url": str(path)}
        assert cause in server.problem("PUT", "/layers/a", 422, json=definition)
    sheet(tmp_path / "next/dem.tif", 1)
    link.unlink()
    link.symlink_to(tmp_path / "next")
    wait_until(lambda: served(server) == {"dem"})


def test_a_new_file_cannot_lead_outside_and_the_store_is_not_served(start, tmp_path):
    outside = sheet(tmp_path.parent / f"{tmp_path.name}-outside/secret.tif", 1)
    server = start(tmp_path)
    server.upload(outside, "upload")
    (tmp_path / "linked").symlink_to(outside.parent)
    (tmp_path / "link.tif").symlink_to(outside)
    (tmp_path / "loop").symlink_to(tmp_path)
    sheet(tmp_path / "data/derived/built.tif", 1)
    pass_marker(server, tmp_path, "marker")
    assert listed(server).keys() == {"upload", "marker", "link"}
    assert "--allow" in listed(server)["link"]["error"]
