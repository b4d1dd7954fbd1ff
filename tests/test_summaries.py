"""Statistics of a vector layer by zone, against GeoPandas' spatial join."""

import io
import json
import math
import subprocess

import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from PIL import Image
from shapely import LineString, MultiPoint, Point, Polygon, box
from support import cases
from support.features import COUNTIES, PLANE, geojson, window
from support.server import Layer, environment, rgba, values


def parquet(frame):
    frame.to_parquet(file := io.BytesIO())
    return file.getvalue()


def zonal(source, zones, **params):
    return pd.DataFrame(source.server.get(f"/zonal/{source.name}/{zones.name}", **params).json())


def by_zone(features, zones, predicate="intersects"):
    return features.sjoin(zones[["geometry"]], predicate=predicate).groupby("index_right")


def properties(layer, **params):
    features = layer.get("/features.geojson", **params).json()["features"]
    return [feature["properties"] for feature in features]


@pytest.fixture(scope="module")
def counties(cpu_server):
    frame = geopandas.read_file(COUNTIES, encoding="latin1").set_crs(4326, allow_override=True)
    frame = frame[frame.is_valid].reset_index(drop=True)
    return frame, cpu_server.send(parquet(frame))


@pytest.fixture(scope="module")
def trips(cpu_server, counties):
    """A third are on vertices of the counties, or as near to the middle of an edge as can be."""
    random, vertices = np.random.default_rng(1), shapely.get_coordinates(counties[0].geometry)
    chosen = random.integers(0, len(vertices) - 1, 5000)
    middles = (vertices[chosen] + vertices[chosen + 1]) / 2
    xy = np.vstack([random.uniform((-125, 25), (-67, 49), (20000, 2)), vertices[chosen], middles])
    fare = random.normal(9, 5, len(xy)) * 10.0 ** random.integers(-9, 9, len(xy))
    columns = {
        "fare": np.where(random.random(len(xy)) < 0.1, np.nan, fare),
        "seats": random.integers(1, 5, len(xy)),
        "paid": random.choice(["card", "cash", "app"], len(xy)),
    }
    frame = geopandas.GeoDataFrame(columns, geometry=shapely.points(xy), crs=4326)
    return frame, cpu_server.send(parquet(frame))


@pytest.mark.parametrize("predicate", ["intersects", "within"])
def test_fares_by_county_are_geopandas_also_on_borders(trips, counties, predicate):
    ours = zonal(trips[1], counties[1], attribute="fare", predicate=predicate)
    fares = by_zone(trips[0].dropna(), counties[0], predicate).fare
    due = fares.agg(["count", math.fsum, "min", "max"]).reindex(ours.id)
    assert ours["count"].tolist() == due["count"].fillna(0).tolist()
    assert ours["sum"].tolist() == due["fsum"].fillna(0).tolist()
    for name, column in [
        ("min", due["min"]),
        ("max", due["max"]),
        ("mean", due.fsum / due["count"]),
    ]:
        np.testing.assert_array_equal(ours[name], column)
    assert [row["FIPS"] for row in ours.properties] == counties[0].FIPS.tolist()
    # The points on borders are in several counties, or in none.
    assert (ours["count"].sum() > fares.obj.index.nunique() + 5000) == (predicate == "intersects")


def test_a_layer_on_disk_gives_the_same_bits(trips, counties, start):
    server = start("--max-in-memory-file", "0")
    on_disk = [server.send(parquet(frame)) for frame, _ in (trips, counties)]
    assert len(list(server.data.glob("derived/*"))) == 2
    # With one state, only a window of the trips is read.
    for params in [{"attribute": "fare"}, {"attribute": "seats", "filter": "STATE == 'UT'"}]:
        assert zonal(*on_disk, **params).equals(zonal(trips[1], counties[1], **params))


def test_other_statistics_are_those_of_pandas(trips, counties):
    texas = counties[0][counties[0].STATE == "TX"]
    params = {"filter": "STATE == 'TX'", "left.filter": "fare > 0"}
    groups = by_zone(trips[0].query("fare > 0"), texas)
    stats = "median,std,variance,p90,unique,range"
    ours = zonal(trips[1], counties[1], attribute="seats", stats=stats, **params).set_index("id")
    assert ours.index.tolist() == texas.index.tolist()
    seats = groups.seats
    for name, due in {
        "sum": seats.sum(),
        "median": seats.median(),
        "std": seats.std(),
        "variance": seats.var(),
        "p90": seats.quantile(0.9),
        "unique": seats.nunique(),
        "range": seats.max() - seats.min(),
    }.items():
        # The two sum the squares in different orders.
        np.testing.assert_allclose(ours[name][due.index], due, rtol=1e-13, atol=1e-15, err_msg=name)
    assert ours["sum"].dtype == np.int64
    params |= {"attribute": "paid", "stats": "majority", "categorical": "true"}
    ours = zonal(trips[1], counties[1], **params).set_index("id")
    for zone, paid in groups.paid:
        assert ours.classes[zone] == paid.value_counts(normalize=True).to_dict()
        assert ours.majority[zone] == paid.mode().max()


@pytest.mark.parametrize("predicate", ["intersects", "within"])
def test_lines_and_polygons_count_whole_in_each_zone(cpu_server, trips, counties, predicate):
    points = trips[0].geometry[::12].values
    sizes = (
        10.0 ** np.linspace(-4, 0, len(points))[np.random.default_rng(2).permutation(len(points))]
    )
    shapes = [
        [point.buffer(size, 1), LineString([point, (point.x + size, point.y)])][n % 2]
        if n % 5
        else MultiPoint([point, (point.x, point.y + size)])
        for n, (point, size) in enumerate(zip(points, sizes, strict=True))
    ]
    frame = geopandas.GeoDataFrame(geometry=[*shapes, None], crs=4326)
    ours = zonal(cpu_server.send(parquet(frame)), counties[1], predicate=predicate)
    due = by_zone(frame, counties[0], predicate).size().reindex(ours.id, fill_value=0)
    assert list(ours) == ["id", "count", "properties"] and ours["count"].tolist() == due.tolist()


def test_zones_may_overlap_have_holes_and_be_in_another_crs(cpu_server):
    random = np.random.default_rng(3)
    discs = shapely.buffer(shapely.points(random.uniform(0, 9e3, (60, 2)) + 5e5), 2e3)
    zones = geopandas.GeoDataFrame(geometry=discs, crs=32631)
    zones.geometry = zones.difference(zones.buffer(-1e3))
    points = shapely.points(random.uniform(-3e3, 12e3, (3000, 2)) + 5e5)
    frame = geopandas.GeoDataFrame(geometry=points, crs=32631)
    ours = zonal(*(cpu_server.send(parquet(it)) for it in (frame.to_crs(4326), zones)))
    assert ours["count"].tolist() == by_zone(frame, zones).size().tolist()


def test_features_meet_zones_across_the_antimeridian(cpu_server):
    jumping = Polygon([(170, 0), (-170, 0), (-170, 9), (170, 9)])
    zones = cpu_server.send(geojson([jumping, box(-20, 0, -10, 9), box(-180, -9, 180, -1)], None))
    shapes = [Point(x, 5) for x in (175, 180, -180, -175, 185, 0, 345)]
    shapes += [Point(180, -5), LineString([(179, 5), (-179, -5)]), box(344, 4, 346, 6)]
    assert zonal(cpu_server.send(geojson(shapes, None)), zones)["count"].tolist() == [6, 2, 2]


@pytest.fixture
def small(start):
    server = start()
    zones = geojson([box(0, 0, 32, 64), box(32, 0, 64, 64), None], name="abc", sum=[7, 8, 9])
    fares = {"fare": [1e16, 1.0, -1e16, 5.5], "n": [2**62, 1, 2**53, 2], "cab": "xyxy"}
    server.send(geojson([Point(9, 9)] * 3 + [Point(40, 9)], **fares), "trips")
    server.send(zones, "zones")
    return server


def summary(**more):
    return {"type": "Summary", "source": "trips", "zones": "zones", **more}


def test_every_format_has_the_exact_sums(small):
    text = small.get("/zonal/trips/zones.csv", attribute="fare").text
    assert text.split("\r\n") == [
        "id,count,sum,mean,min,max,name,sum_2",
        "0,3,1.0,0.3333333333333333,-1e+16,1e+16,a,7",
        "1,1,5.5,5.5,5.5,5.5,b,8",
        "2,0,0.0,,,,c,9",
        "",
    ]
    first = small.get("/zonal/trips/zones.geojson", attribute="n").json()["features"][0]
    assert first["geometry"]["type"] == "Polygon"
    assert (first["properties"]["sum"], first["properties"]["sum_2"]) == (2**62 + 2**53 + 1, 7)
    # A filter is for the zones, unless only the source has its fields.
    for text, due in [("name == 'b'", [1]), ("cab == 'x'", [2, 0, 0])]:
        assert [row["count"] for row in small.get("/zonal/trips/zones", filter=text).json()] == due


def test_a_summary_is_a_layer_that_follows_its_inputs(small, start):
    layer = small.define(summary(attribute="fare", stats=["count", "sum"]))
    described = layer.get().json()
    assert [field["name"] for field in described["fields"]] == ["name", "sum_2", "count", "sum"]
    assert described["summary"] == {"source": "trips", "zones": "zones", "attribute": "fare"}
    small.ask("PUT", f"{layer.path}/style", json={"attribute": "sum"})
    assert values(window(layer, "tif"))[0][0, 0, [0, 63]].tolist() == [1, 5.5]
    before = window(layer, "png")
    assert (rgba(before)[32, 9] != rgba(before)[32, 50]).any()
    assert properties(layer, bbox="33,0,99,9", crs=PLANE, fields="sum") == [{"sum": 5.5}]
    assert layer.get("/statistics").json()["count"]["max"] == 3
    assert layer.get("/tiles/20/524288/524287.mvt").content
    assert "summary" in small.problem("DELETE", "/layers/trips", 409)
    assert "fare" in small.problem("PUT", "/layers/trips", 409, data=geojson([Point(1, 1)]))
    small.send(geojson([Point(40, 9)] * 2, fare=[1.5, 2.0]), "trips")
    assert window(layer, "png").headers["ETag"] != before.headers["ETag"]
    small.ask("PUT", "/layers/trips/style", json={"filter": "fare < 2"})
    small.ask("PUT", "/layers/zones/style", json={"filter": "name == 'b'"})
    clipped = small.define({"type": "Overlay", "op": "clip", "left": layer.name, "right": "zones"})
    server = start()
    for name in [layer.name, clipped.name]:
        assert properties(Layer(server, name)) == [
            {"name": "b", "sum_2": 8, "count": 1, "sum": 1.5}
        ]


def test_a_summary_of_a_raster_has_its_zonal_statistics(small, write):
    raster = small.upload(write(cases.pattern()), "dem")
    west, south, east, north = raster.get().json()["bounds"]
    middle = (west + east) / 2
    small.send(geojson([box(west, south, middle, north), box(0, 0, 1, 1)], None), "zones")
    layer = small.define(summary(source="dem", bidx=1, stats="mean,median"))
    rows = small.get("/zonal/dem/zones", bidx=1, stats="median").json()
    assert rows[0]["mean"] and rows[1]["mean"] is None
    assert properties(layer) == [{"mean": row["mean"], "median": row["median"]} for row in rows]


def test_bad_questions_say_what_is_wrong(small):
    for params, word in [
        ({"attribute": "tip"}, "fare, n, cab"),
        ({"stats": "sum"}, "attribute"),
        ({"attribute": "cab", "stats": "mean"}, "text"),
        ({"attribute": "fare", "stats": "average"}, "median"),
        ({"predicate": "disjoint"}, "within"),
        ({"filter": "tip > 1"}, "filter"),
        ({"bidx": "1"}, "bidx"),
    ]:
        assert word in small.problem("GET", "/zonal/trips/zones", 400, params=params)
        assert word in small.problem("PUT", "/layers/x", 400, json=summary(**params))
    assert "polygons" in small.problem("GET", "/zonal/zones/trips", 400)
    assert "zones" in small.problem(
        "PUT", "/layers/x", 422, json={"type": "Summary", "source": "a"}
    )
    assert "no such layer" in small.problem("PUT", "/layers/x", 422, json=summary(source="absent"))
    assert "style" in small.problem("PUT", "/layers/x", 422, json=summary(radius=3))


def test_stored_records_keep_their_form(small, start):
    """A store holds these for good, so they are spelled out."""
    small.send("name,rate\na,0.5\n", "rates", geometry="none")
    records = {
        "joined": {"type": "Join", "layer": "zones", "rows": "rates", "on": {"name": "name"}}
        | {"settings": {"left.filter": "name != 'c'"}},
        "summed": {"type": "Summary", "source": "trips", "zones": "joined", "stats": ["max"]}
        | {"categorical": False, "settings": {"attribute": "n"}},
    }
    join = {"type": "Join", "layer": "zones", "table": "rates", "on": "name"}
    small.ask("PUT", "/layers/joined", json=join | {"left.filter": "name != 'c'"})
    small.ask("PUT", "/layers/summed", json=summary(zones="joined", attribute="n", stats=["max"]))
    stored = {path.stem: json.loads(path.read_text()) for path in small.data.glob("layers/*")}
    assert {name: stored[name] for name in records} == records
    assert stored["rates"].keys() == {"type", "file", "blake3", "geometry"}
    assert properties(Layer(start(), "summed")) == [
        {"name": "a", "sum": 7, "rate": 0.5, "max": 2**62},
        {"name": "b", "sum": 8, "rate": None, "max": 2},
    ]


def test_commands_take_a_stored_summary(small, binary, tmp_path):
    layer = small.define(summary(attribute="fare"))
    common = ["--query", "attribute=sum", "--data-dir", small.data, "--backend", "cpu"]
    for command in [
        ["rasterize", "--out", tmp_path / "sums.tif", "--bounds", "0,0,64,64", "--size", "2x1"],
        ["seed", "--out", tmp_path / "tiles", "--zoom", "18"],
    ]:
        subprocess.run([binary, *command, layer.name, *common], check=True, env=environment())
    with rasterio.open(tmp_path / "sums.tif") as file:
        assert file.read(1).tolist() == [[1, 5.5]]
    served = rgba(layer.get("/tiles/18/131072/131071.png", attribute="sum"))
    seeded = Image.open(tmp_path / "tiles/18/131072/131071.png").convert("RGBA")
    assert served.any() and (np.asarray(seeded) == served).all()
