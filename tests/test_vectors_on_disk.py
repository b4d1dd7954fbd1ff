"""A layer on disk answers every route as the same layer does in memory."""

import io
import json
import math

import geopandas
import numpy as np
import pyogrio
import pytest
import shapely
from support.features import COUNTIES
from support.programs import for_corpus
from support.server import MERCATOR, Layer, Server, rgba, values
from support.towns import CITY, buildings, city_tile, trips
from support.vector_files import features, zipped

ROWS = 3000


@pytest.fixture(scope="module")
def servers(binary, backend, tmp_path_factory):
    """One server that holds its layers in memory, and one that has them all on disk."""
    flags = [
        "--backend",
        backend,
        "--gpu-memory",
        "1GiB",
        "--allow",
        tmp_path_factory.getbasetemp(),
    ]
    both = [
        Server(
            binary, tmp_path_factory.mktemp("twin") / "data", *flags, "--max-in-memory-file", size
        )
        for size in ("1GiB", "1")
    ]
    yield both
    for server in both:
        server.stop()


def twins(servers, body, **params):
    """The same file as a layer of each server."""
    if isinstance(body, geopandas.GeoDataFrame):
        body.to_parquet(file := io.BytesIO(), row_group_size=max(len(body) // 10, 1))
        body = file.getvalue()
    layers = [server.send(body, **params) for server in servers]
    assert [any((server.data / "derived").glob("*.features")) for server in servers] == [
        False,
        True,
    ]
    return layers


def same(layers, path, read=lambda reply: reply.content, **params):
    """The answer, which must be the same from both layers."""
    in_memory, on_disk = (read(layer.get(path, **params)) for layer in layers)
    np.testing.assert_equal(on_disk, in_memory, f"{path} {params}")
    return on_disk


def assert_same_features(layers):
    facts = [
        "feature_count",
        "vertex_count",
        "geometry_types",
        "fields",
        "bounds",
        "crs",
        "notes",
        "size",
    ]
    same(layers, "", lambda reply: {name: reply.json()[name] for name in facts})
    same(layers, "/features.geojson")


def tile_path(tile, extension):
    return f"/tiles/{tile.z}/{tile.x}/{tile.y}.{extension}"


def mixed_features():
    """Overlapping points, lines and polygons, with some that are null or cross the antimeridian."""
    random = np.random.default_rng(1)
    centres = CITY + random.normal(0, 1, (ROWS, 2)) * 10 ** random.uniform(-3, 1, (ROWS, 1))
    sizes = 10 ** random.uniform(-4, -0.5, ROWS)
    kinds = [
        lambda x, y, size: shapely.Point(x, y),
        lambda x, y, size: shapely.LineString([(x, y), (x + size, y + size / 2), (x, y + size)]),
        lambda x, y, size: shapely.Polygon([(x, y), (x + size, y), (x, y + size)]),
        lambda x, y, size: shapely.MultiPoint([(x, y), (x + size, y)]),
    ]
    shapes = [kinds[row % 4](*centres[row], sizes[row]) for row in range(ROWS)]
    shapes[5:9] = [
        None,
        shapely.Polygon([(175, 10), (-175, 10), (-175, 20), (175, 20)]),
        shapely.LineString([(170, -5), (190, 5)]),
        shapely.GeometryCollection([shapely.Point(CITY), shapely.box(2, 48, 2.5, 49)]),
    ]
    value = np.where(
        random.random(ROWS) < 0.1,
        np.nan,
        random.normal(0, 1, ROWS) * 10.0 ** random.integers(-9, 9, ROWS),
    )
    fields = {
        "value": value,
        "rank": random.integers(0, 50, ROWS),
        "kind": random.choice(["oak", "élm", ""], ROWS),
    }
    return geopandas.GeoDataFrame(fields, geometry=shapes, crs=4326)


@pytest.fixture(scope="module")
def mixed(servers):
    return twins(servers, mixed_features())


@pytest.fixture(scope="module")
def crowd(servers):
    """More buildings than one tile draws one by one."""
    return twins(servers, buildings(110_000))


@pytest.mark.parametrize(
    "extension", ["fgb", "gpkg", "geojson", "geojsonl", "shp", "shp.zip", "kml"]
)
def test_each_format_gives_the_same_features(servers, extension, tmp_path):
    frame, path = (
        buildings(ROWS).to_crs(4326 if "json" in extension else 2154),
        tmp_path / f"a.{extension}",
    )
    frame.to_file(path, driver="KML" if extension == "kml" else None)
    layers = [server.define({"type": "Source", "url": str(path)}) for server in servers]
    assert_same_features(layers)
    same(layers, "/features.fgb", lambda reply: pyogrio.read_dataframe(reply.content).to_json())
    same(layers, tile_path(city_tile(11), "tif"), values, merge="count", all_touched=True)
    if extension == "gpkg":
        assert [row["id"] for row in features(layers[1])[:2]] == [1, 2]
        same(layers, "/features.geojson", filter="fid > 2990", fields="fid,use")


def test_a_late_value_widens_the_whole_field(servers):
    def row(number):
        is_late = number == ROWS - 9
        fields = {"real": 0.5 if is_late else number, "text": "n/a" if is_late else number}
        fields |= {"long": 0.5 if is_late else 2**53 + 1 + number} | (
            {"late": True} if is_late else {}
        )
        point = {"type": "Point", "coordinates": [9999 if number == 2000 else number / 100, 1]}
        return {
            "type": "Feature",
            "id": "x" if is_late else 7 * number,
            "properties": fields,
            "geometry": point,
        }

    layers = twins(servers, "\n".join(json.dumps(row(number)) for number in range(ROWS)))
    assert_same_features(layers)
    same(layers, "/features.geojson", filter="long > 1e15 and real < 5")


@pytest.mark.parametrize("last", [ROWS * 5, 0])
def test_an_id_property_gives_the_ids_only_if_it_is_unique(servers, last):
    frame = trips(ROWS).assign(id=[*range(0, 2 * ROWS - 2, 2), last])
    layers = twins(servers, frame.to_json(drop_id=True))
    assert_same_features(layers)
    assert features(layers[1])[1]["id"] == (2 if last else 1)


def test_the_last_rows_of_a_csv_decide_types_as_the_first_do(servers):
    rows = [f"{n / 100};{n / 200};{n};{n};{n}.5;{n % 2 == 0};" for n in range(2 * ROWS)]
    rows[-5:] = [
        "1.5;1.5;01001;2,5;1.10;true;x",
        ";;1;1;1.5;true;",
        "east;1;1;1;1.5;true;",
        "1;1;1;1;1;1;1;1;1",
    ]
    layers = twins(servers, "\n".join(["lon;lat;zip;share;section;even;note", *rows]))
    assert_same_features(layers)
    types = [field["type"] for field in layers[1].get().json()["fields"]]
    assert types[2:] == ["text", "real", "text", "boolean", "text"]
    same(layers, "/features.geojson", filter="section < 3")


def test_deleted_records_of_a_shapefile_keep_the_other_ids(servers, tmp_path):
    trips(ROWS).to_file(tmp_path / "a.shp")
    members = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    table = bytearray(members["a.dbf"])
    start, size = (int.from_bytes(table[at : at + 2], "little") for at in (8, 10))
    table[start + size * 2500] = ord("*")
    layers = twins(servers, zipped(members | {"a.dbf": bytes(table)}))
    assert_same_features(layers)
    assert features(layers[1])[2500]["id"] == 2501


@pytest.mark.parametrize("merge", ["last", "first", "count", "sum", "mean", "min", "max"])
def test_burned_pixels_are_the_same(mixed, merge):
    paths = [tile_path(city_tile(zoom), "tif") for zoom in (0, 5, 12)]
    paths += ["/bbox/160,-10,-160,30/300x200.tif", "/tiles/EuropeanETRS89_LAEAQuad/1/0/1.tif"]
    for path in paths:
        for extra in (
            {},
            {"attribute": "value", "all_touched": True},
            {"attribute": "rank", "filter": "kind == 'oak'"},
        ):
            assert same(mixed, path, values, merge=merge, **extra)[1].any() or "filter" in extra


@pytest.mark.parametrize(
    "style",
    [
        {},
        {"attribute": "rank", "radius": 9},
        {"attribute": "kind", "filter": "rank < 25", "opacity": 0.5},
        {"attribute": "kind", "colormap": '{"oak":"green"}'},
        {"attribute": "rank", "merge": "sum", "colormap_name": "magma"},
    ],
)
def test_drawn_pixels_and_legends_are_the_same(mixed, style):
    paths = [tile_path(city_tile(zoom), "png") for zoom in (0, 6, 14)]
    for path in [*paths, "/tiles/2/3/1@2x.png", "/preview.png", "/legend.png"]:
        same(mixed, path, rgba, **style)


def test_vector_tiles_points_exports_and_statistics_are_the_same(mixed):
    for zoom in (0, 7, 13):
        assert same(mixed, tile_path(city_tile(zoom), "mvt"), fields="rank", filter="rank > 3")
    for near in (
        {},
        {"zoom": 12, "limit": 7},
        {"tolerance": 3e5, "filter": "rank > 40", "fields": "kind"},
    ):
        assert json.loads(same(mixed, "/point/2.35,48.85", **near))["features"]
    assert json.loads(same(mixed, "/point/179,15"))["features"][0]["id"] == 6
    pages = [
        {"offset": 1500, "limit": 700},
        {"limit": 0},
        {"bbox": "2.3,48.8,2.4,48.9", "offset": 9, "filter": "rank > 9"},
    ]
    for page in [
        *pages,
        {"bbox": "178,0,-178,12"},
        {"bbox": "6e5,68e5,7e5,69e5", "crs": "EPSG:2154"},
    ]:
        same(mixed, "/features.geojson", **page)
    same(mixed, "/tilejson.json", lambda reply: reply.json()["vector_layers"], tile_format="mvt")
    in_memory, on_disk = (layer.get("/statistics", filter="rank > 5").json() for layer in mixed)
    assert on_disk["kind"] == in_memory["kind"]
    for name in ("rank", "value"):
        for key in ("type", "histogram", "approximate"):
            assert on_disk[name].pop(key) == in_memory[name].pop(key)
        # The values are summed in another order.
        assert on_disk[name] == pytest.approx(in_memory[name], rel=1e-9)


def test_overlays_dissolving_and_zones_load_the_layer(servers, write):
    squares = [shapely.box(x, y, x + 1.5, y + 1.5) for x in range(4) for y in range(47, 50)]
    frame = geopandas.GeoDataFrame(
        {"column": [x for x in range(4) for _ in range(3)]}, geometry=squares, crs=4326
    )
    zones, houses = twins(servers, frame), twins(servers, buildings(300))
    same(zones, "/features.geojson", dissolve="column", filter="column > 0")
    sides = list(zip(servers, houses, zones, strict=True))
    pieces = [
        server.get(f"/overlay/clip/{left.name}/{right.name}/features.geojson")
        for server, left, right in sides
    ]
    assert pieces[0].json()["features"] and pieces[0].content == pieces[1].content
    pixels = np.arange(400, dtype="float32").reshape(1, 20, 20)
    path = write(pixels, crs="EPSG:4326", transform=(0.25, 0, 0, 0, -0.25, 51))
    tables = [
        server.get(f"/zonal/{server.upload(path).name}/{polygons.name}").json()
        for server, _, polygons in sides
    ]
    assert tables[0] and tables[0] == tables[1]


@pytest.mark.parametrize("zoom", [0, 4, 8])
def test_counts_and_sums_of_a_crowd_are_exact(servers, crowd, zoom):
    for extra in (
        {"merge": "count"},
        {"merge": "count", "all_touched": True},
        {"merge": "sum", "attribute": "height", "all_touched": True},
        {"merge": "count", "all_touched": True, "filter": "floors > 3"},
        {"attribute": "height", "all_touched": True, "filter": "floors == 2"},
    ):
        same(crowd, tile_path(city_tile(zoom), "tif"), values, **extra)


def test_sums_of_points_equal_fsum(servers):
    frame, tile = trips(30_000), city_tile(3)
    frame.to_parquet(body := io.BytesIO())
    sums, has_data = values(
        servers[1].send(body.getvalue()).tile(tile, ".tif", merge="sum", attribute="fare")
    )
    (west, south, east, north), points = MERCATOR.xy_bounds(tile), frame.to_crs(3857).geometry
    frame = frame.assign(
        row=(north - points.y) // ((north - south) / 256),
        column=(points.x - west) // ((east - west) / 256),
    )
    wanted = frame[frame["column"] >= 0].groupby(["row", "column"])["fare"].agg(math.fsum)
    assert sums[0][has_data].tolist() == wanted.tolist()


@pytest.mark.parametrize(
    "style", [{}, {"attribute": "use"}, {"attribute": "height", "filter": "floors > 3"}]
)
@pytest.mark.parametrize("zoom", [2, 5])
def test_a_crowded_picture_shows_the_same_density(crowd, zoom, style):
    window = f"/bbox/0,46.5,5,51.5/{16 << zoom}x{16 << zoom}.png"
    exact, aggregated = (rgba(layer.get(window, **style))[..., 3] / 255 for layer in crowd)
    # A cell's features become one shape, which moves them by less than half a pixel.
    assert aggregated.sum() == pytest.approx(exact.sum(), rel=0.2)
    assert np.corrcoef(exact.ravel(), aggregated.ravel())[0, 1] > 0.9


def test_detailed_outlines_are_simplified_by_a_fraction_of_a_pixel(servers):
    counties = geopandas.read_file(COUNTIES, encoding="latin1").set_crs(4326, allow_override=True)
    layers = twins(servers, counties[counties["STATE_FIPS"] == "54"])
    for zoom in (3, 6, 12):
        tile = MERCATOR.tile(-80.5, 38.7, zoom)
        assert same(layers, tile_path(tile, "tif"), values, merge="count", all_touched=True)[
            1
        ].any()
        in_memory, on_disk = (
            rgba(layer.tile(tile, stroke_color="none"))[..., 3].astype(int) for layer in layers
        )
        # Each may move an outline by a fifth of a pixel, and the fill's alpha is 130.
        assert in_memory.any() and abs(in_memory - on_disk).max() <= 0.4 * math.sqrt(2) * 130


def test_layers_with_no_features_or_no_geometry(servers):
    for frame in (trips(0), trips(9).set_geometry([None] * 9, crs=4326)):
        layers: list[Layer] = twins(servers, frame)
        assert_same_features(layers)
        assert not same(layers, "/tiles/0/0/0.png", rgba).any()
        assert not same(layers, "/tiles/0/0/0.mvt")


@for_corpus("vector/*")
def test_real_files_give_the_same_features(servers, path):
    has_no_crs = path.stem.endswith(("_xy", "_xyzm", "alldatatypes", "heterogeneous"))
    layers = twins(servers, path.read_bytes(), crs="EPSG:4326" if has_no_crs else None)
    assert_same_features(layers)
    same(layers, "/tiles/0/0/0.tif", values, merge="count", all_touched=True)
