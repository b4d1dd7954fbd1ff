"""The side files of remote rasters."""

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
from rasterio.transform import Affine
from support.origin import Answer, redirect, static
from support.scenes import Scene
from support.server import Layer, rgba, values, wait_until

SCENE = Scene(across=2)
SIDE = 1280
GRID = Affine(10, 0, 500_000, 0, -10, 5_500_000)
PIXELS = np.random.default_rng(0).integers(1, 4, (SIDE, SIDE), np.uint8)
ALWAYS = ["/a.tif", "/a.tif.aux.xml", "/a.tif.msk", "/a.tif.vat.dbf"]
NODATA_7 = (
    b'<PAMDataset><PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand></PAMDataset>'
)


def source(url):
    return {"type": "Source", "url": url}


def write(path, **options):
    profile = {"width": SIDE, "height": SIDE, "count": 1, "dtype": "uint8", "tiled": True}
    placed = {"crs": "EPSG:32633", "transform": GRID, "compress": "deflate", "zlevel": 1}
    with rasterio.open(path, "w", "GTiff", **profile, **placed, **options) as file:
        file.write(PIXELS, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Rasters whose side files GDAL has written, one kind for each."""
    folder = tmp_path_factory.mktemp("sidecars")
    with rasterio.Env(GDAL_PAM_ENABLED=False):
        for name in ("world", "CAPITALS"):
            write(folder / f"{name}.tif", profile="BASELINE", tfw=True)
            (folder / f"{name}.prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt())
    for path in folder.glob("CAPITALS.*"):
        path.rename(path.with_suffix(path.suffix.upper()))
    write(folder / "aux é+1.tif", profile="BASELINE", nodata=2)
    with rasterio.Env(GDAL_PAM_ENABLED=False):
        write(folder / "mapinfo.tif", profile="BASELINE")
    corners = [(0, 0), (SIDE, 0), (0, SIDE)]
    points = ",\n".join(
        f'{GRID * corner} {corner} Label "p"'.replace(", ", ",") for corner in corners
    )
    (folder / "mapinfo.tab").write_text(
        f'!table\n!version 300\nDefinition Table\nFile "mapinfo.tif"\nType "RASTER"\n{points}\n'
        'CoordSys Earth Projection 8, 104, "m", 15, 0, 0.9996, 500000, 0\nUnits "m"\n'
    )
    for name in ("overviews", "few", "mask", "table"):
        write(folder / f"{name}.tif")
    with rasterio.Env(TIFF_USE_OVR=True, GDAL_TIFF_INTERNAL_MASK=False):
        for name, factors in [("overviews", [2, 4, 8, 16]), ("few", [16])]:
            with rasterio.open(folder / f"{name}.tif", "r+") as file:
                file.build_overviews(factors, rasterio.enums.Resampling.average)
        with rasterio.open(folder / "mask.tif", "r+") as file:
            file.write_mask(PIXELS != 3)
    classes = {"Value": [1, 2, 3], "Class": ["a", "b", "c"], "Red": [9, 99, 199]}
    table = pd.DataFrame(classes | {"Green": [50, 60, 70], "Blue": [200, 100, 0]})
    pyogrio.write_dataframe(table, folder / "table.tif.vat.dbf", driver="ESRI Shapefile")
    assert {path.suffix for path in folder.iterdir()} >= {".tfw", ".xml", ".ovr", ".msk", ".dbf"}
    return folder


def rasters(folder):
    return [path for path in sorted(folder.iterdir()) if path.suffix.lower() == ".tif"]


def check(remote, local, path):
    """The values and mask are GDAL's, and the pictures those of the same files on disk."""
    with rasterio.open(path) as file:
        # GDAL reads no .prj beside a TIFF, so the CRS is named here.
        window = f"/bbox/{','.join(map(str, file.bounds))}/{SIDE}x{SIDE}.tif"
        found, mask = values(remote.get(window, crs="EPSG:32633"))
        assert np.array_equal(mask, file.dataset_mask() > 0), path.name
        assert np.array_equal(found[0][mask], file.read(1)[mask]), path.name
    for offset in (0, -2, -4):
        tile = local.centre_tile(offset)
        assert np.array_equal(rgba(remote.tile(tile)), rgba(local.tile(tile))), (path.name, offset)


@pytest.mark.parametrize("way", ["http", "whole", "bucket", "mosaic"])
def test_side_files_apply_as_on_disk(start, web, bucket, folder, way, backend):
    allowed = [f"--allow={prefix}" for prefix in (web.url, bucket.url, folder)]
    server = start(*allowed, env=bucket.env, backend=backend)
    for number, raster in enumerate(rasters(folder)):
        put = web.put if way in ("http", "whole") else bucket.put
        files = folder.glob(f"{raster.stem}.*")
        urls = {path: put(f"{way}/{number}/{path.name}", path.read_bytes()) for path in files}
        local = server.define(source(str(raster)))
        if way == "mosaic":
            remote = server.define({"type": "Mosaic", "url": f"{bucket.url}/{way}/{number}"})
            local = server.define({"type": "Mosaic", "layers": [local.name]})
        else:
            remote = server.define(source(urls[raster]))
        check(remote, local, raster)


def test_a_cog_costs_three_more_requests_made_with_its_first(start, origin):
    def together(request):
        wait_until(lambda: len(origin.requests) >= len(ALWAYS))
        return static(request, SCENE.content) if request.path == "/a.tif" else Answer(404)

    origin.missing = together
    Layer(start(f"{origin.url}/a.tif"), "a").get()
    assert origin.take_paths() == ALWAYS


def test_a_listing_spares_the_requests_for_absent_files(start, origin):
    files = {"a.tif": SCENE.content, "b.tif": SCENE.content, "b.tif.AUX.XML": NODATA_7}
    dated = "<LastModified>2023-01-02T03:04:05Z</LastModified><Size>1</Size>"
    listing = "".join(f"<Contents><Key>{key}</Key>{dated}</Contents>" for key in files)
    origin.put(
        "/maps", lambda _: Answer(200, f"<ListBucketResult>{listing}</ListBucketResult>".encode())
    )
    for key, content in files.items():
        origin.put(f"/maps/{key}", content)
    env = {"AWS_ENDPOINT_URL": origin.url, "AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    # A prefix is first asked whether it is a Zarr store, which may be too large to list.
    markers = [f"/maps/{name}" for name in ("zarr.json", ".zmetadata", ".zgroup", ".zarray")]
    expected = sorted([*origin.files, *markers])
    server = start("s3://maps", "--allow", "s3://maps", env=env)
    assert origin.take_paths() == expected
    server.define({"type": "Mosaic", "url": "s3://maps"})
    assert origin.take_paths() == expected
    assert [Layer(server, name).get().json()["nodata"] for name in "ab"] == [None, 7]


@pytest.mark.parametrize(
    "missing",
    [
        lambda _: Answer(403),
        lambda _: Answer(400),
        lambda _: Answer(500),
        lambda _: None,
        lambda _: Answer(200, b"<!doctype html><html><body>Welcome</body></html>"),
        lambda _: Answer(200, b'{"error": "not found"}', {}, chunked=True),
        lambda _: Answer(200, b"Not found"),
        lambda _: Answer(200),
        lambda _: redirect("/elsewhere"),
        lambda request: redirect(request.path),
        lambda request: static(request, SCENE.content),
    ],
)
def test_whatever_is_answered_for_a_missing_file_the_raster_opens(start, origin, missing):
    origin.missing = missing
    assert SCENE.shows(Layer(start(origin.put("/a.tif", SCENE.content)), "a"), 1, 1)


def test_a_busy_server_is_not_taken_to_lack_a_side_file(start, origin):
    origin.put("/a.tif.msk", lambda _: Answer(503))
    server, url = start("--allow", origin.url), origin.put("/a.tif", SCENE.content)
    assert "503" in server.problem("PUT", "/layers/a", 502, json=source(url))


@pytest.mark.parametrize("failure", [Answer(500), Answer(502), Answer(522), None])
def test_a_passing_failure_does_not_lose_a_side_file(start, origin, failure):
    path, url = "/a.tif.aux.xml", origin.put("/a.tif", SCENE.content)
    origin.put(path, lambda ask: failure if origin.count(path) <= 3 else static(ask, NODATA_7))
    server = start("--allow", origin.url)
    assert server.define(source(url)).get().json()["nodata"] == 7
    origin.put(path, lambda _: failure)
    server.problem("PUT", "/layers/b", 502, json=source(url))


def test_an_outage_of_the_whole_server_does_not_lose_a_side_file(start, origin):
    """Only the raster's header is sent, until the side file is asked for a third time."""
    path = "/a.tif.aux.xml"

    def unless_down(content):
        def answer(ask):
            is_header = ask.path == "/a.tif" and ask.headers["Range"] == "bytes=0-65535"
            if origin.count(path) <= 2 and not is_header:
                return Answer(500)
            return static(ask, content) if content else Answer(404)

        return answer

    origin.missing = unless_down(None)
    origin.put(path, unless_down(NODATA_7))
    server = start(origin.put("/a.tif", unless_down(SCENE.content)))
    assert Layer(server, "a").get().json()["nodata"] == 7


def test_a_query_is_sent_for_side_files_too(start, s3, bucket, origin):
    """A token for a folder admits them. A signature for one key does not, and does no harm."""
    origin.put(
        "/a.tif.aux.xml", lambda ask: static(ask, NODATA_7) if ask.query == "sig=1" else Answer(403)
    )
    assert Layer(start(origin.put("/a.tif?sig=1", SCENE.content)), "a").get().json()["nodata"] == 7
    bucket.put("a.tif", SCENE.content)
    assert SCENE.shows(Layer(start(s3.signed("GET", f"{bucket.path}/a.tif")), "a"))


def test_side_files_obey_allow(start, origin):
    url = origin.put("/open/a.tif", SCENE.content)
    origin.put("/open/a.tif.aux.xml", lambda _: redirect(origin.put("/closed/a.xml", NODATA_7)))
    assert start("--allow", url).define(source(url)).get().json()["nodata"] is None
    assert set(origin.take_paths()) == {"/open/a.tif"}
    assert start("--allow", f"{origin.url}/open").define(source(url)).get().json()["nodata"] is None
    assert "/closed/a.xml" not in origin.take_paths()
    assert start("--allow", origin.url).define(source(url)).get().json()["nodata"] == 7


def test_side_files_that_come_change_and_go_are_noticed(start, origin, bucket):
    origin.put("/changed.tif.aux.xml", NODATA_7)
    origin.put("/gone.tif.aux.xml", NODATA_7)
    urls = [origin.put(f"/{name}.tif", SCENE.content) for name in ("changed", "gone", "new")]
    bucket.put("a.tif", SCENE.content)
    server = start(*urls, "--allow", bucket.url, env=bucket.env)
    layers = [Layer(server, name) for name in ("changed", "gone", "new")]
    layers.append(server.define({"type": "Mosaic", "url": bucket.url}))
    tags = {layer.get(SCENE.path()).headers["ETag"] for layer in layers}
    origin.put("/changed.tif.aux.xml", NODATA_7.replace(b"7", b"8"))
    del origin.files["/gone.tif.aux.xml"]
    origin.put("/new.tif.aux.xml", NODATA_7)
    bucket.put("a.tif.aux.xml", NODATA_7)
    wait_until(lambda: [layer.get().json()["nodata"] for layer in layers] == [8, None, 7, 7])
    assert not tags & {layer.get(SCENE.path()).headers["ETag"] for layer in layers}
