"""With `--datum-grids`, data lands within a centimetre of where PROJ puts it with those grids."""

import json
import shutil
import subprocess

import numpy as np
import pyproj
import pytest
import shapely
from rasterio import Affine
from support.features import geojson
from support.patience import PATIENCE
from support.programs import need_corpus
from support.server import Server, environment, values
from support.shift_grids import Subgrid, by_proj, write_ctable2, write_geotiff, write_ntv2

WGS84, MERCATOR, BRITISH = "EPSG:4326", "EPSG:3857", "EPSG:27700"
OSTN15 = "OSTN15_NTv2_OSGBtoETRS"
# It stops short of Scotland, which is in the operation's area of use.
BRITAIN = Subgrid(-9, 49, 2, 55, 0.25)
LONDON = Subgrid(-1, 51, 1, 52, 0.125, 1, "LONDON", "MAIN")
CITY = Subgrid(-0.25, 51.25, 0.25, 51.75, 0.0625, 2, "CITY", "LONDON")
IN_BRITAIN = [(-3.1, 52.3), (0.6, 51.2), (-0.1, 51.5), (-4.2, 57.1)]
OWN_GRID = "+proj=utm +zone=32 +ellps=intl +nadgrids=@absent.gsb,own.gsb,null"

# The data's CRS, the CRS that it is seen in, and longitudes and latitudes.
MADE_UP = {
    "nested NTv2, and outside it": (BRITISH, WGS84, IN_BRITAIN),
    "to Web Mercator": (BRITISH, MERCATOR, IN_BRITAIN),
    "from WGS 84": ("EPSG:32630", BRITISH, IN_BRITAIN),
    "to ETRS89": (BRITISH, "EPSG:3035", IN_BRITAIN[:3]),
    "big-endian NTv2": ("EPSG:27200", WGS84, [(174.7, -41.2), (170.4, -45.7)]),
    "nested GeoTIFF": ("EPSG:31467", WGS84, [(8.3, 50.1), (9.4, 48.6)]),
    "GeoTIFF of scaled integers": ("EPSG:20350", WGS84, [(117.4, -30.9)]),
    "CTable2, and the next grid": ("EPSG:26712", WGS84, [(-111.5, 45.3), (-111.2, 52.1)]),
    "two grids in a chain": ("EPSG:26717", WGS84, [(-81.4, 28.4)]),
    "ESRI's code": ("ESRI:102003", WGS84, [(-81.4, 28.4)]),
    "biquadratic": ("EPSG:26714", "EPSG:26914", [(-99.07, 40.2), (-98.3, 38.44)]),
    "biquadratic, inverted": ("EPSG:26914", "EPSG:26714", [(-99.07, 40.2)]),
    "geocentric": ("EPSG:27572", "EPSG:2154", [(2.3, 48.8), (-1.4, 44.1)]),
    "geocentric, inverted": ("EPSG:2154", "EPSG:27572", [(2.3, 48.8)]),
    "a grid that PROJ does not take to WGS 84": ("EPSG:27572", WGS84, [(2.3, 48.8)]),
    "nadgrids": (OWN_GRID, WGS84, [(9.2, 45.4), (9.2, 41.4)]),
    "nadgrids in WKT 1": (pyproj.CRS(OWN_GRID).to_wkt("WKT1_GDAL"), WGS84, [(9.2, 45.4)]),
    "nadgrids in WKT 2": (pyproj.CRS(OWN_GRID).to_wkt(), WGS84, [(9.2, 45.4)]),
    "nadgrids in PROJJSON": (pyproj.CRS(OWN_GRID).to_json(), WGS84, [(9.2, 45.4)]),
}
REAL = {
    "Germany": ("EPSG:31467", WGS84, [(8.3, 50.1), (9.4, 48.6), (9.9, 53.5)]),
    "Canada": ("EPSG:26717", MERCATOR, [(-79.4, 43.7), (-83.0, 42.3), (-81.0, 49.0)]),
    "Netherlands": ("EPSG:28992", "EPSG:3035", [(4.9, 52.4), (6.6, 53.2)]),
    "France": ("EPSG:27572", "EPSG:2154", [(2.3, 48.8), (-1.4, 44.1)]),
    "United States": ("EPSG:26714", "EPSG:26914", [(-99.07, 40.2), (-98.3, 30.44)]),
}


def serve(binary, folder):
    server = Server(binary, folder.parent / "data", "--backend", "cpu", "--datum-grids", folder)
    server.folder = folder
    return server


@pytest.fixture(scope="module")
def made_up(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("made_up") / "grids"
    folder.mkdir()
    write_ntv2(folder / f"{OSTN15}.gsb", BRITAIN, LONDON, CITY)
    write_ntv2(folder / "nzgd2kgrid0005.gsb", Subgrid(166, -48, 180, -34, 0.5), order=">")
    write_ntv2(folder / "ntv2_0.gsb", Subgrid(-142, 49, -44, 84, 1))
    write_ntv2(folder / "own.gsb", Subgrid(6, 44, 12, 48, 0.5))
    write_ctable2(folder / "conus", Subgrid(-131, 20, -63, 50, 0.5, 3))
    write_geotiff(folder / "us_noaa_FL.tif", Subgrid(-88, 24, -80, 32, 0.25, 4))
    swabia = Subgrid(9, 48, 10, 49, 0.125, 1, "SOUTH", "MAIN")
    write_geotiff(folder / "de_adv_BETA2007.tif", Subgrid(5, 47, 16, 56, 0.25), swabia)
    write_geotiff(
        folder / "au_icsm_National_84_02_07_01.tif",
        Subgrid(112, -36, 130, -12, 0.5),
        style="unusual",
    )
    write_geotiff(
        folder / "us_noaa_nadcon5_nad27_nad83_1986_conus.tif",
        Subgrid(-125, 24, -66, 50, 0.25, 5),
        items={"interpolation_method": "biquadratic"},
    )
    write_geotiff(
        folder / "fr_ign_gr3df97a.tif", Subgrid(-6, 41, 10, 52, 0.25), kind="GEOCENTRIC_TRANSLATION"
    )
    server = serve(binary, folder)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def real(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real") / "grids"
    folder.mkdir()
    for path in need_corpus("grids/proj-data__*"):
        shutil.copy(path, folder / path.name.split("__")[1])
    shutil.copy(need_corpus("grids/*ntv2_0_downsampled.gsb")[0], folder / "ntv2_0.gsb")
    server = serve(binary, folder)
    yield server
    server.stop()


def exported(layer):
    features = layer.get("/features.geojson").json()["features"]
    return np.array([feature["geometry"]["coordinates"] for feature in features])


def upload_points(server, crs, points):
    return server.send("x,y\n" + "".join(f"{x},{y}\n" for x, y in points), crs=crs)


def around(point, half, side):
    """The route of a square image with a point in its middle."""
    box = ",".join(map(str, [*(point - half), *(point + half)]))
    return f"/bbox/{box}/{side}x{side}.tif"


def check_against_proj(server, write, crs, seen_in, places):
    (stored,) = by_proj(server.folder, (WGS84, crs, places))
    degrees, seen = by_proj(server.folder, (crs, WGS84, stored), (crs, seen_in, stored))
    (read_at,) = by_proj(server.folder, (seen_in, crs, seen))
    centimetre = 1e-7 if seen_in == WGS84 else 0.01

    features = upload_points(server, crs, stored)
    assert np.abs(exported(features) - degrees).max() < 1e-7
    for point in seen:
        # One pixel, which reaches half a centimetre from PROJ's point.
        _, is_burned = values(features.get(around(point, centimetre / 2, 1), crs=seen_in))
        assert is_burned.all(), point
    picked = features.get("/point/{},{}".format(*seen[0]), crs=seen_in, tolerance=0.5).json()
    assert len(picked["features"]) == 1

    # One raster under all the points, whose bands hold its own coordinates. Resampling is exact to
    # a millionth of a pixel, so pixels stay under 5 km.
    (west, south), (east, north) = stored.min(axis=0) - 5000, stored.max(axis=0) + 5000
    transform = Affine((east - west) / 256, 0, west, 0, (south - north) / 256, north)
    transform *= Affine.translation(-4, -4)
    ramps = np.array(transform * np.meshgrid(np.arange(264) + 0.5, np.arange(264) + 0.5))
    raster = server.upload(write(ramps, crs=None, transform=transform), crs=crs)
    for point, expected in zip(seen, read_at, strict=True):
        window = raster.get(around(point, 10 * centimetre, 1), crs=seen_in, resampling="bilinear")
        assert values(window)[0].ravel() == pytest.approx(expected, abs=0.01)

    # Pixels of a centimetre, of which a point query must hit the middle one.
    x, y = read_at[0]
    transform = Affine(0.01, 0, x - 0.495, 0, -0.01, y + 0.495)
    pixels = np.pad(np.ones((1, 1), "uint8"), 49)
    raster = server.upload(write(pixels, "fine.tif", crs=None, transform=transform), crs=crs)
    assert raster.get("/point/{},{}".format(*seen[0]), crs=seen_in).json()["values"] == [1]


@pytest.mark.parametrize("name", MADE_UP)
def test_features_rasters_and_points_agree_with_proj(made_up, write, name):
    check_against_proj(made_up, write, *MADE_UP[name])


@pytest.mark.parametrize("name", REAL)
def test_real_grids_agree_with_proj(real, write, name):
    check_against_proj(real, write, *REAL[name])


def test_proj_does_use_the_made_up_grids(made_up, tmp_path):
    """Otherwise the comparisons would hold with no grids at all."""
    questions = [(WGS84, crs, places[:1]) for crs, _, places in MADE_UP.values()]
    stored = by_proj(made_up.folder, *questions)
    cases = zip(MADE_UP.items(), stored, strict=True)
    asked = {name: (*case[:2], points) for (name, case), points in cases if "nadgrids" not in name}
    answers = (by_proj(folder, *asked.values()) for folder in (made_up.folder, tmp_path))
    same = [name for name, a, b in zip(asked, *answers, strict=True) if np.allclose(a, b, 0, 1e-6)]
    assert same == ["a grid that PROJ does not take to WGS 84"]


def test_a_description_names_the_shift_and_a_better_one(made_up, start):
    def shift(server, crs, point):
        return upload_points(server, crs, [point]).get().json().get("datum_shift")

    london, highlands, plain = (530_000, 180_000), (260_000, 800_000), start()
    by_grid = {"name": "OSGB36 to WGS 84 (9)", "accuracy": 1}
    helmert = {"method": "helmert", "name": "OSGB36 to WGS 84 (6)", "accuracy": 2, "grids": []}
    better = by_grid | {"missing_grids": [f"uk_os_{OSTN15}.tif"]}
    assert shift(plain, BRITISH, london) == helmert | {"better": better}
    assert shift(made_up, BRITISH, london) == by_grid | {
        "method": "grid",
        "grids": [f"{OSTN15}.gsb"],
    }
    assert shift(made_up, BRITISH, highlands) == helmert
    assert shift(made_up, OWN_GRID, (5e5, 5e6))["grids"] == ["own.gsb"]
    assert shift(plain, "EPSG:32633", (5e5, 5e6)) is None
    for crs, method, accuracy in [
        ("EPSG:25832", "none", 1),
        ("+proj=utm +zone=32 +ellps=intl", "ballpark", None),
        ("+proj=utm +zone=32 +ellps=intl +towgs84=-87,-98,-121", "helmert", None),
    ]:
        described = shift(plain, crs, (5e5, 5.5e6))
        assert (described["method"], described["accuracy"]) == (method, accuracy)


def test_nadgrids_needs_its_grid_and_reaches_past_its_edge(made_up):
    crs = "+proj=longlat +ellps=intl +nadgrids="
    refusal = made_up.problem(
        "PUT", "/layers/no", 400, data="x,y\n9,45\n", params={"crs": f"{crs}absent.gsb"}
    )
    assert "absent.gsb" in refusal
    assert "--datum-grids" in refusal
    layer = upload_points(made_up, f"{crs}/elsewhere/own.gsb", [(9, 44), (9, 43)])
    ((edge,),) = by_proj(made_up.folder, (f"{crs}own.gsb", WGS84, [(9, 44)]))
    assert np.abs(exported(layer) - [edge, edge - (0, 1)]).max() < 1e-7
    # The layer's own definition keeps the grid.
    again = upload_points(made_up, layer.get().json()["crs"], [(9, 44), (9, 43)])
    assert (exported(again) == exported(layer)).all()


@pytest.fixture
def folder(tmp_path):
    """A folder of grids that holds only OSTN15's stand-in."""
    (tmp_path / "grids").mkdir()
    write_ntv2(tmp_path / f"grids/{OSTN15}.gsb", BRITAIN, LONDON, CITY)
    return tmp_path / "grids"


def test_other_grids_give_other_etags_and_equal_grids_the_same(start, folder, write, tmp_path):
    pixels = np.arange(4096, dtype="uint16").reshape(64, 64)
    server = start()
    server.upload(write(pixels, crs=BRITISH, transform=Affine(9, 0, 53e4, 0, -9, 18e4)), "raster")
    server.send(geojson([shapely.box(53e4, 1798e2, 5302e2, 18e4)], BRITISH), "vector")

    def images(*flags):
        server, window = start(*flags), "bbox/-0.14,51.49,-0.11,51.51/256x256.png"
        replies = [server.get(f"/layers/{name}/{window}") for name in ("raster", "vector")]
        return [part for reply in replies for part in (reply.headers["ETag"], reply.content)]

    without, first = images(), images("--datum-grids", folder)
    assert images("--datum-grids", shutil.copytree(folder, tmp_path / "copy")) == first
    write_ntv2(folder / f"{OSTN15}.gsb", BRITAIN)
    for parts in zip(without, first, images("--datum-grids", folder), strict=True):
        assert len(set(parts)) == 3


def run(binary, *arguments):
    command = [binary, *arguments, "--backend", "cpu"]
    return subprocess.run(
        command, capture_output=True, text=True, env=environment(), timeout=PATIENCE
    )


def test_commands_use_the_grids(binary, folder, tmp_path):
    point, out = (530_000, 180_000), tmp_path / "out.geojson"
    (tmp_path / "point.json").write_text(geojson([shapely.Point(point)], BRITISH))
    (tmp_path / "area.json").write_text(geojson([shapely.box(-1, 51, 1, 52)], None))
    sources = tmp_path / "point.json", tmp_path / "area.json"
    flags = "--out", out, "--datum-grids", folder, "--data-dir", tmp_path / "data"
    ran = run(binary, "overlay", "clip", *sources, *flags)
    assert ran.returncode == 0, ran.stderr
    (feature,) = json.loads(out.read_text())["features"]
    ((expected,),) = by_proj(folder, (BRITISH, WGS84, [point]))
    assert feature["geometry"]["coordinates"] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("damage", "mention"),
    [
        (lambda content: content[:5000], "cut short"),
        (lambda content: b"<html>Not Found</html>", "not NTv2"),
        (lambda content: b"", "not NTv2"),
        (lambda content: content[:344] + b"\xff\xff\xff\x7f" + content[348:], "do not fit"),
    ],
)
def test_a_damaged_grid_stops_the_start(binary, folder, damage, mention):
    path = folder / f"{OSTN15}.gsb"
    path.write_bytes(damage(path.read_bytes()))
    ran = run(binary, "doctor", "--datum-grids", folder)
    assert ran.returncode == 1
    assert str(path) in ran.stderr
    assert mention in ran.stderr


def test_other_files_are_named_in_the_log(binary, start, folder):
    assert "cannot be read" in run(binary, "doctor", "--datum-grids", folder / "absent").stderr
    (folder / "README.txt").write_text("Grids")
    write_geotiff(folder / "geoid.tif", BRITAIN, kind="VERTICAL_OFFSET_GEOGRAPHIC_TO_VERTICAL")
    write_ntv2(folder / "renamed.gsb", BRITAIN)
    lines = start("--datum-grids", folder).log().splitlines()
    assert any("README.txt, geoid.tif" in line and "ignored" in line for line in lines)
    assert any("renamed.gsb" in line and "+nadgrids" in line for line in lines)
    assert not any(OSTN15 in line for line in lines)


def test_a_subgrid_is_read_when_first_needed(start, folder):
    server = start("--datum-grids", folder, "--log-level", "debug")
    exported(upload_points(server, "EPSG:31467", [(35e5, 55e5)]))
    assert "loaded a subgrid" not in server.log()
    wales = upload_points(server, BRITISH, [(3e5, 2.7e5)])
    exported(wales)
    assert server.log().count("loaded a subgrid") == 1

    # London's is still unread when the file goes, so the Helmert shift is left, under other keys.
    window = "/bbox/-4,52,-3,53/8x8.png"
    before = wales.get(window).headers["ETag"]
    (folder / f"{OSTN15}.gsb").unlink()
    london = upload_points(server, BRITISH, [(53e4, 18e4)])
    assert london.get().json()["datum_shift"]["method"] == "helmert"
    assert "a datum grid cannot be read" in server.log()
    assert wales.get(window).headers["ETag"] != before
