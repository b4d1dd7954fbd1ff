"""Features to values, by route and by command."""

import math
import subprocess

import numpy as np
import pytest
import rasterio
import shapely
from rio_cogeo.cogeo import cog_validate
from shapely import GeometryCollection, LineString, MultiPoint, MultiPolygon, Point, Polygon, box
from support.features import COUNTIES, PLANE, corpus, geojson, window
from support.server import MERCATOR, environment, rgba, values, wait_until

MERGES = {
    "last": lambda found: found[-1],
    "first": lambda found: found[0],
    "count": len,
    "min": min,
    "max": max,
    "sum": math.fsum,
    "mean": lambda found: math.fsum(found) / len(found),
}


@pytest.fixture
def rasterize(binary, tmp_path):
    """Runs the command, and returns the file that it wrote, or its complaint."""

    def run(source, bounds, size, *flags, backend="cpu", fails=False):
        out = tmp_path / "out.tif"
        command = [binary, "rasterize", source, "--out", out, "--size", size, *flags]
        command += ["--bounds", ",".join(map(str, bounds)), "--backend", backend]
        command += ["--data-dir", tmp_path / "data", "--gpu-memory", "1GiB"]
        done = subprocess.run(command, capture_output=True, text=True, env=environment())
        assert done.returncode == fails, done.stderr
        return done.stderr if fails else out

    return run


@pytest.mark.parametrize("merge", MERGES)
def test_merges_follow_the_files_order_across_kinds_and_sum_exactly(server, merge):
    random, geometries, stacks = np.random.default_rng(1), [], {}
    numbers = random.choice([1e16, 1, -1e16, 0.1, -7.25, 3e-9, 1e300, -1e300], 300).tolist()
    numbers[5::17] = [None] * len(numbers[5::17])
    for number in numbers:
        (x, y), (width, height) = random.integers(0, 12, 2), random.integers(1, 5, 2)
        geometry, across, up = [
            (Point(x + 0.3, y + 0.6), 1, 1),
            (LineString([(x + 0.2, y + 0.5), (x + width - 0.2, y + 0.5)]), width, 1),
            (box(x, y, x + width, y + height), width, height),
        ][random.integers(3)]
        geometries.append(geometry)
        for dx, dy in np.ndindex(across, up) if number is not None else []:
            stacks.setdefault((15 - y - dy, x + dx), []).append(number)
    due = np.full((16, 16), np.nan)
    for pixel, stack in stacks.items():
        due[pixel] = MERGES[merge](stack)
    layer = server.send(geojson(geometries, v=numbers))
    (found,), valid = values(window(layer, "tif", 16, attribute="v", merge=merge))
    np.testing.assert_array_equal(found, due)
    assert (valid == ~np.isnan(due)).all()


@pytest.mark.parametrize("all_touched", ["false", "true"])
def test_a_feature_counts_once_and_invalid_ones_still_burn(server, all_touched):
    geometries = [
        MultiPoint([(3.2, 3.2), (3.7, 3.7)]),
        LineString([(1, 1), (30, 30), (1, 30), (30, 1), (1, 1), (30, 30)]),
        MultiPolygon([box(2, 2, 20, 20), box(10, 10, 30, 30)]),
        GeometryCollection([box(2, 2, 9, 9), Point(4, 4), LineString([(0, 5), (40, 5)])]),
        Polygon([(0, 0), (40, 40), (40, 0), (0, 40)]),
        Polygon([(5, 5), (50, 5), (50, 50), (5, 50)], [[(-9, 20), (20, 20), (20, 30)]]),
    ]
    layer = server.send(geojson([*geometries, None, Polygon()], n=range(8)))
    for number in range(8):
        params = {"merge": "count", "fill": 0, "all_touched": all_touched, "filter": f"n=={number}"}
        (found,), valid = values(window(layer, "tif", **params))
        assert valid.all()
        assert found.max() == (number < len(geometries))
    (found,), _ = values(window(layer, "tif", filter="n == 2", fill=0))
    assert found.sum() == shapely.union_all(geometries[2].geoms).area


def test_types_fills_and_colours(server):
    layer = server.send(geojson([box(0, 0, 32, 64), box(32, 0, 48, 64)], v=[2.6, 300]))
    (found,), valid = values(window(layer, "tif", attribute="V", dtype="uint8"))
    assert (found.dtype, found[0, [0, 40]].tolist()) == (np.uint8, [3, 255])
    assert valid[0, [0, 40, 60]].tolist() == [True, True, False]
    (found,), valid = values(window(layer, "tif", fill=-9, dtype="int16"))
    assert (found[0, [0, 40, 60]].tolist(), valid.all()) == ([1, 1, -9], True)
    style = {"attribute": "v", "merge": "max", "rescale": "2.6,300", "colormap_name": "viridis"}
    colours = rgba(window(layer, "png", **style))[0]
    assert colours[[0, 40]].tolist() == [[68, 1, 84, 255], [253, 231, 36, 255]]
    assert colours[60, 3] == 0


def test_a_pixel_is_the_same_in_any_tile_or_window(server):
    random = np.random.default_rng(2)
    lines = [LineString(random.uniform(-2e7, 2e7, (3, 2)) / [2.1, 1]) for _ in range(40)]
    layer = server.send(geojson(lines + [Polygon(line.coords) for line in lines]))
    for all_touched in ["false", "true"]:
        params = {"merge": "count", "fill": 0, "all_touched": all_touched}
        (whole,), _ = values(layer.get("/tiles/0/0/0@2x.tif", **params))
        quarters = [
            [values(layer.get(f"/tiles/1/{x}/{y}.tif", **params))[0][0] for x in (0, 1)]
            for y in (0, 1)
        ]
        assert whole.max() > 5
        np.testing.assert_array_equal(np.block(quarters), whole)


def test_shapes_across_the_antimeridian_and_round_a_pole(server):
    fiji = Polygon([(170, -20), (-170, -20), (-170, -10), (170, -10)])
    cap = Polygon([(lon, -70) for lon in range(-180, 180, 10)])
    layer = server.send(geojson([fiji, cap], crs=None))
    (found,), _ = values(layer.get("/bbox/-180,-90,180,90/360x180.tif", fill=0))
    due = np.zeros((180, 360))
    due[100:110, :10] = due[100:110, -10:] = due[160:] = 1
    np.testing.assert_array_equal(found, due)
    for lon in (179, -179):
        assert rgba(layer.tile(MERCATOR.tile(lon, -15, 7)))[..., 3].all()


def test_the_command_writes_a_cog_with_the_routes_values(start, rasterize, tmp_path, backend):
    random = np.random.default_rng(3)
    circles = [Point(*random.uniform(0, 700, 2)).buffer(random.uniform(1, 90)) for _ in range(60)]
    source = tmp_path / "circles.json"
    source.write_text(geojson(circles, v=random.normal(size=60).tolist()))
    query = ["--query", "attribute=v&merge=sum"]
    out = rasterize(source, (-900, -50, 1400, 1050), "2300x1100", *query, backend=backend)
    assert cog_validate(out, strict=True) == (True, [], [])
    layer = start().upload(source)
    for level, size in [(None, "2300x1100"), (1, "575x275")]:
        box = f"/bbox/-900,-50,1400,1050/{size}.tif"
        due, valid = values(layer.get(box, crs=PLANE, attribute="v", merge="sum"))
        with rasterio.open(out, overview_level=level) as file:
            assert (file.crs, tuple(file.bounds)) == (PLANE, (-900, -50, 1400, 1050))
            np.testing.assert_array_equal(file.read(), due)
            assert ((file.dataset_mask() > 0) == valid).all()


def test_the_command_reads_a_stored_layer_while_it_is_served(start, rasterize):
    server = start()
    server.send(geojson([box(10, 50, 11, 51)], crs=None, v=[7]), "plot")
    server.ask("PUT", "/layers/plot/style", json={"attribute": "v"})
    with rasterio.open(
        rasterize("plot", (5e5, 5.5e6, 7e5, 5.7e6), "8x8", "--crs", "32632")
    ) as file:
        assert (file.crs, np.nanmax(file.read())) == ("EPSG:32632", 7)


def test_the_command_names_what_is_wrong_and_keeps_the_old_file(rasterize, write, tmp_path):
    table, out = tmp_path / "xy.csv", tmp_path / "out.tif"
    table.write_text("x,y\n500000,6000000\n")
    out.write_text("kept")
    known = ["--source-crs", "EPSG:32633"]
    for source, bounds, size, flags, words in [
        (table, (0, 0, 1, 1), "8x8", [], "--source-crs"),
        (table, (0, 1, 1, 0), "8x8", known, "south below north"),
        (table, (0, 0, 1), "8x8", known, "--bounds"),
        (table, (0, 0, 1, 1), "8", known, "800x600"),
        (table, (0, 0, 1, 1), "9999999x9999999", known, "limit"),
        (table, (0, 0, 1, 1), "8x8", [*known, "--query", "burn=1"], '"burn"'),
        ("nowhere", (0, 0, 1, 1), "8x8", [], "neither a file nor a layer"),
        (write(np.ones((1, 8, 8), "uint8")), (0, 0, 1, 1), "8x8", [], "is a raster"),
    ]:
        assert words in rasterize(source, bounds, size, *flags, fails=True)
    assert out.read_text() == "kept"


def test_an_interrupted_command_leaves_no_file(binary, tmp_path):
    (tmp_path / "in.json").write_text(geojson([box(0, 0, 1, 1)]))
    command = [binary, "rasterize", "in.json", "--out", "out.tif", "--bounds", "0,0,1,1"]
    command += ["--size", "900000x900000", "--backend", "cpu"]
    with subprocess.Popen(command, cwd=tmp_path, env=environment()) as process:
        wait_until(lambda: len(list(tmp_path.iterdir())) == 2)
        process.terminate()
    assert (process.returncode, [path.name for path in tmp_path.iterdir()]) == (1, ["in.json"])


REAL = {
    "counties": (-125, 24, -66, 50),
    "flatgeobuf__countries.fgb": (-180, -90, 180, 90),
    "flatgeobuf__tiger_roads.geojson": (-74.03, 40.68, -73.9, 40.88),
    "geopandas__naturalearth_cities.zip": (-180, -90, 180, 90),
    "geopandas__naturalearth_lowres.zip": (-180, -90, 180, 90),
    "naturalearth__ne_50m_admin_0_countries.geojson": (-180, -90, 180, 90),
    "naturalearth__ne_50m_populated_places.geojson": (-180, -90, 180, 90),
    "sf__nc.gpkg": (-84.4, 33.8, -75.4, 36.6),
    "sf__olinda1.zip": (-34.92, -8.05, -34.82, -7.95),
    "sf__storms_xyzm.zip": (-103.1, 8.2, 0.3, 59.7),
    "spdata__world.gpkg": (-180, -90, 180, 90),
}


@pytest.mark.parametrize(
    ("query", "flags"),
    [("", []), ("all_touched=1", ["-at"]), ("merge=count", ["-add"])],
    ids=["plain", "all_touched", "additive"],
)
@pytest.mark.parametrize("name", REAL)
def test_real_files_burn_as_in_gdal(gdal, rasterize, tmp_path, name, query, flags):
    source = COUNTIES if name == "counties" else corpus(name)
    ours = ["--query", f"fill=0&dtype=uint16&{query}", "--source-crs", "EPSG:4326"]
    out = rasterize(source, REAL[name], "4099x2053", *ours)
    theirs = ["-q", "-burn", 1, "-ot", "UInt16", "-te", *REAL[name], "-ts", 4099, 2053, *flags]
    opened = f"/vsizip/{source}" if source.suffix == ".zip" else source
    gdal("gdal_rasterize", *theirs, opened, tmp_path / "gdal.tif")
    with rasterio.open(out) as found, rasterio.open(tmp_path / "gdal.tif") as due:
        different, burned = (found.read() != due.read()).sum(), np.count_nonzero(due.read())
    print(f"{name} {query}: {different} of {burned} burned pixels differ")
    assert burned > 200
    assert different <= burned / 10_000
