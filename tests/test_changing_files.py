"""Files served in place change under load: answers are the old, the new or a clear error."""

import contextlib
import itertools
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import requests
from rasterio.crs import CRS
from rasterio.transform import Affine
from shapely import box
from support import cases
from support.features import PLANE, geojson
from support.patience import PATIENCE
from support.server import Layer, values, wait_until

SIDE = 256
WINDOW = f"/bbox/0,0,{SIDE},{SIDE}/{SIDE}x{SIDE}.tif?crs={PLANE}"
# With no cache of tiles and room for few blocks, each answer is put together anew.
SMALL_CACHES = ["--tile-cache", "0", "--block-cache", "32KiB"]


def raster(path, level, width=SIDE, west=0):
    """Uncompressed, so that every level has the same size and layout, and nothing shows a mix."""
    place = {"crs": PLANE, "transform": Affine(1, 0, west, 0, -1, SIDE)}
    cases.write(path, np.full((SIDE, width), level, "uint8"), compress=None, **place)


def vector(path, level):
    halves = [box(0, 0, SIDE / 2, SIDE), box(SIDE / 2, 0, SIDE, SIDE)]
    path.write_text(geojson(halves, v=[level] * 2))


def scale(path, level):
    band = f'<PAMRasterBand band="1"><Scale>{level}</Scale></PAMRasterBand>'
    path.write_text(f"<PAMDataset>{band}</PAMDataset>")


def rename_unnoticed(path, new):
    old = path.stat()
    assert new.stat().st_size == old.st_size
    os.utime(new, ns=(old.st_atime_ns, old.st_mtime_ns))
    new.rename(path)


def overwrite_unnoticed(path, new):
    old, content = path.stat(), new.read_bytes()
    with path.open("r+b", buffering=0) as file:
        for at in range(0, len(content), 4096):
            file.write(content[at : at + 4096])
    os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))


def relink(path, new):
    link = new.with_name("link")
    link.symlink_to(new.rename(new.with_name("linked" + path.name)))
    link.rename(path)


class Readers:
    """Ask for one window without a pause, and note each kind of answer."""

    def __init__(self, server, path, folder):
        self.url, self.folder, self.stopped = server.url + path, folder, threading.Event()
        self.seen, self.last, self.count = set(), None, 0

    def read(self):
        with requests.Session() as session:
            session.trust_env = False
            while not self.stopped.wait(0.005):
                reply = session.get(self.url, timeout=PATIENCE)
                if reply.ok:
                    pixels, valid = values(reply)
                    self.last = tuple(np.unique(pixels[0][valid]).tolist())
                else:
                    assert str(self.folder) not in reply.json()["detail"]
                    self.last = reply.status_code
                self.seen.add(self.last)
                self.count += 1

    @contextlib.contextmanager
    def running(self):
        with ThreadPoolExecutor(2) as pool:
            self.work = [pool.submit(self.read) for _ in range(2)]
            try:
                yield self
            finally:
                self.stopped.set()
                for future in self.work:
                    future.result()

    def await_answer(self, due):
        wait_until(lambda: self.last == due or any(future.done() for future in self.work))


KINDS = ["raster", "vector", "source", "in a folder", "in a mosaic", "in an overlay", "sidecar"]


def serve(kind, folder, start):
    """The server and window, the file that changes and its maker, and the answer without it."""
    file, make, query, without = folder / "a.tif", raster, "", 422
    if kind in ("vector", "in an overlay"):
        file, make, query = folder / "a.geojson", vector, "&attribute=v"
    elif kind == "sidecar":
        raster(file, 1)
        file, make, query, without = folder / "a.tif.aux.xml", scale, "&unscale=true", (1,)
    elif kind == "in a folder":
        raster(folder / "b.tif", 1)
        without = (1,)
    make(file, 10)
    server = start(*([] if kind in ("source", "in a folder") else [folder]), "--allow", folder)
    definition = {
        "source": {"type": "Source", "url": str(file)},
        "in a folder": {"type": "Mosaic", "url": str(folder)},
        "in a mosaic": {"type": "Mosaic", "layers": ["a"]},
        "in an overlay": {"type": "Overlay", "op": "clip", "left": "a", "right": "all"},
    }.get(kind)
    server.send(geojson([box(0, 0, SIDE, SIDE)]), "all")
    layer = server.define(definition) if definition else Layer(server, "a")
    return server, layer.path + WINDOW + query, file, make, without


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_changes_under_load_never_gives_a_mix(start, backend, tmp_path, kind):
    (folder := tmp_path / "maps").mkdir()
    (spare := folder / ".spare").mkdir()
    server, path, file, make, without = serve(
        kind, folder, lambda *flags: start(*flags, *SMALL_CACHES, backend=backend)
    )
    levels = itertools.count(11)
    with Readers(server, path, tmp_path).running() as readers:

        def replace(how):
            make(new := spare / file.name, level := next(levels))
            how(file, new)
            readers.await_answer((level,))

        readers.await_answer((10,))
        replace(rename_unnoticed)
        replace(overwrite_unnoticed)
        for lose in (lambda: os.truncate(file, file.stat().st_size // 2), file.unlink):
            lose()
            # A served folder's layer goes with its file.
            is_gone = kind in ("raster", "vector") and not file.exists()
            readers.await_answer(404 if is_gone else without)
            assert str(tmp_path) not in server.get("/layers").text
            replace(lambda path, new: shutil.copyfile(new, path))
        replace(relink)
    assert readers.seen <= {404, 422, without, *((level,) for level in range(10, next(levels)))}
    print(f"{kind}: 7 changes under {readers.count} requests")


def test_a_file_that_is_overwritten_without_a_pause_gives_no_mix(start, backend, tmp_path):
    for level in (1, 2):
        raster(tmp_path / f"{level}.tif", level)
    shutil.copy(tmp_path / "1.tif", file := tmp_path / "a.tif")
    server = start(file, *SMALL_CACHES, backend=backend)
    with Readers(server, f"/layers/a{WINDOW}", tmp_path).running() as readers:
        readers.await_answer((1,))
        for level in [2, 1] * 1000 + [2]:
            overwrite_unnoticed(file, tmp_path / f"{level}.tif")
        readers.await_answer((2,))
    assert readers.seen <= {422, (1,), (2,)}


def test_cached_tiles_and_built_overviews_do_not_outlive_their_file(start, tmp_path):
    raster(file := tmp_path / "a.tif", 1, width=2048)
    layer, overview = Layer(server := start(file), "a"), f"/bbox/0,0,2048,{SIDE}/256x32.tif"
    tags = {layer.get(overview, crs=PLANE).headers["ETag"]}
    for level, is_running in [(2, True), (3, False)]:
        if not is_running:
            server.stop()
        raster(tmp_path / "new.tif", level, width=2048)
        rename_unnoticed(file, tmp_path / "new.tif")
        layer = layer if is_running else Layer(start(file), "a")
        wait_until(
            lambda current=layer: current.get(overview, crs=PLANE).headers["ETag"] not in tags
        )
        reply = layer.get(overview, crs=PLANE)
        assert (values(reply)[0] == level).all()
        tags.add(reply.headers["ETag"])


def test_the_files_beside_a_vector_file_are_watched_too(start, tmp_path):
    (file := tmp_path / "a.csv").write_text("lon,lat\n1,2\n")
    layer = Layer(start(file), "a")
    for system in ("EPSG:3857", "EPSG:3395"):
        file.with_suffix(".prj").write_text(CRS.from_string(system).to_wkt())
        wait_until(lambda system=system: layer.get().json()["crs"] == system)


ROUTES = ["", "/tiles/0/0/0.png", "/tiles/0/0/0.mvt", WINDOW, "/tilejson.json", "/source"]
ROUTES += ["/statistics", "/legend.png", "/point/0.001,0.001", "/features.geojson", "/style"]
ROUTES += ["/WMTSCapabilities.xml"]
WHOLE = ["/", "/layers", "/readyz", "/metrics", "/wmts/1.0.0/WMTSCapabilities.xml"]
WHOLE += ["/ogc/collections", "/zonal/a/b", "/overlay/clip/a/b", "/layers/a,b"]


def test_no_answer_holds_a_path_of_the_server(start, tmp_path):
    (folder := tmp_path / "secret place").mkdir()
    raster(folder / "a.tif", 1, width=2048)
    vector(folder / "b.geojson", 1)
    for name in ("c.tif", "d.gpkg", "e.shp", "f.zip", "g.parquet", "h.fgb"):
        (folder / name).write_text("damaged")
    server = start(folder, "--allow", folder)
    server.upload(folder / "a.tif")
    for kind, url in [("Source", "a.tif"), ("Source", "b.geojson"), ("Mosaic", "")]:
        server.define({"type": kind, "url": str(folder / url)})

    def check(server):
        names = [entry["id"] for entry in server.get("/layers").json()["layers"]]
        for path in WHOLE + [f"/layers/{name}{route}" for name in names for route in ROUTES]:
            reply = server.session.get(server.url + path, timeout=PATIENCE)
            assert reply.status_code < 500, path
            assert tmp_path.name.encode() not in reply.content + str(reply.headers).encode(), path

    check(server)
    for path in [*folder.iterdir(), *server.data.glob("sources/*")]:
        path.unlink()
    check(server)
    (folder / "a.tif").mkdir()
    check(start("--allow", folder))
    check(server := start())
    # Not even the server's own failures say where it keeps things.
    shutil.rmtree(server.data)
    reply = server.session.put(f"{server.url}/layers/x", data=b"x", timeout=PATIENCE)
    assert not reply.ok and tmp_path.name not in reply.text
