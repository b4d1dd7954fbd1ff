"""Zonal statistics, against exactextract and against GEOS's areas."""

import csv
import io
import json

import numpy as np
import pytest
import shapely
from affine import Affine
from shapely import Point, Polygon, box
from support.features import geojson
from support.programs import need_package

UTM = "EPSG:32633"
NORTH_UP = Affine(30, 0, 400_000, 0, -30, 5_300_000)
FIGURES = ["count", "sum", "mean", "min", "max"]


def zones(transform, side):
    """Large and tiny, with a hole, on pixel borders, partly and wholly outside."""
    random = np.random.default_rng(1)
    shapes = [
        Point(*random.uniform(0, side, 2)).buffer(share * side) for share in (0.001, 0.02, 0.1, 0.6)
    ]
    ring = (
        Point(side / 2, side / 2)
        .buffer(side / 3)
        .difference(box(side / 3, side / 3, side / 2, side / 2))
    )
    shapes += [ring, box(2, 3, 9, 7), Polygon([(-5, -5), (8.3, 2), (1, 9.1)]), box(-9, -9, -3, -3)]
    return [shapely.affinity.affine_transform(shape, transform.to_shapely()) for shape in shapes]


def heights(side, bands=2):
    pixels = np.random.default_rng(2).uniform(-50, 900, (bands, side, side)).astype("float32")
    pixels[:, 5::7, 3::5] = -9999
    return pixels


def zonal(raster, polygons, **params):
    return raster.server.get(f"/zonal/{raster.name}/{polygons.name}", **params)


def test_figures_are_those_of_exactextract(server, served):
    exactextract = need_package("exactextract")
    raster, source = served(heights(1100), transform=NORTH_UP, crs=UTM, nodata=-9999)
    shapes = zones(NORTH_UP, 1100)
    rows = zonal(raster, server.send(geojson(shapes, crs=UTM))).json()
    features = [{"type": "Feature", "geometry": shape.__geo_interface__} for shape in shapes]
    due = exactextract.exact_extract(source, features, FIGURES)
    assert len(rows) == 2 * len(shapes)
    for row in rows:
        for name in FIGURES:
            wanted = due[row["id"]]["properties"][f"band_{row['band'][1:]}_{name}"]
            # exactextract holds each pixel's share as a float32.
            assert row[name] == (
                None if np.isnan(wanted or 0) or wanted is None else pytest.approx(wanted, rel=1e-6)
            )


@pytest.mark.parametrize(
    "transform",
    [NORTH_UP, NORTH_UP @ Affine.rotation(25), NORTH_UP @ Affine.scale(1, -1)],
    ids=["north-up", "rotated", "south-up"],
)
def test_shares_are_the_areas_that_geos_finds(server, served, transform):
    pixels = heights(60, 1)
    raster, _ = served(pixels, transform=transform, crs=UTM, nodata=-9999)
    rows = zonal(raster, server.send(geojson(zones(transform, 60), crs=UTM))).json()
    x, y = np.meshgrid(np.arange(60), np.arange(60))
    for row, shape in zip(rows, zones(Affine.identity(), 60), strict=True):
        shares = shapely.area(shapely.intersection(shapely.box(x, y, x + 1, y + 1), shape)) * (
            pixels[0] != -9999
        )
        assert row["count"] == pytest.approx(shares.sum(), abs=1e-5)
        assert row["sum"] == pytest.approx((shares * pixels[0]).sum(), rel=1e-7, abs=1e-3)


def test_a_mosaic_csv_and_parameters(server, served):
    pixels, moved = heights(60, 1), NORTH_UP @ Affine.translation(30, 0)
    whole, _ = served(pixels, transform=NORTH_UP, crs=UTM, nodata=-9999)
    halves = [
        served(part, transform=place, crs=UTM, nodata=-9999)[0].name
        for part, place in [(pixels[..., 30:], moved), (pixels[..., :40], NORTH_UP)]
    ]
    names = ['a, "b"', *"cdefghi"]
    polygons = server.send(geojson(zones(NORTH_UP, 60), crs=UTM, sum=names))
    due = zonal(whole, polygons).json()
    found = zonal(server.define({"type": "Mosaic", "layers": halves}), polygons).json()
    assert [row["sum"] for row in found] == pytest.approx([row["sum"] for row in due])
    table = list(csv.DictReader(io.StringIO(zonal(whole, polygons, format="csv").text)))
    assert [(float(row["sum"]), row["sum_2"]) for row in table] == [
        (row["sum"], row["properties"]["sum"]) for row in due
    ]
    (row,) = zonal(whole, polygons, expression="2*b1", filter="sum == 'e'").json()
    assert (row["id"], row["sum"]) == (3, 2 * due[3]["sum"])
    dots = server.send(geojson([Point(0, 0)]))
    assert "points" in server.problem("GET", f"/zonal/{whole.name}/{dots.name}", 400)
    assert "a vector layer and a raster" in server.problem(
        "GET", f"/zonal/{dots.name}/{whole.name}", 400
    )


def test_medians_spreads_and_classes_are_those_of_exactextract(server, served):
    exactextract = need_package("exactextract")
    classes = np.random.default_rng(3).choice(
        [11, 41, 82, 90], (700, 700), p=[0.6, 0.1, 0.27, 0.03]
    )
    raster, source = served(classes.astype("uint8"), transform=NORTH_UP, crs=UTM, nodata=90)
    shapes = zones(NORTH_UP, 700)
    polygons, stats = (
        server.send(geojson(shapes, crs=UTM)),
        "std,majority,minority,unique,median,p90,range",
    )
    rows = zonal(raster, polygons, stats=stats, categorical="true").json()
    features = [{"type": "Feature", "geometry": shape.__geo_interface__} for shape in shapes]
    operations = ["stdev", "majority", "minority", "variety", "unique", "frac"]
    due = [row["properties"] for row in exactextract.exact_extract(source, features, operations)]
    for row, wanted in zip(rows[:-1], due, strict=False):
        assert [row[name] for name in ("std", "majority", "minority", "unique")] == pytest.approx(
            [wanted[name] for name in operations[:4]], rel=1e-5
        )
        shares = dict(zip(map(str, wanted["unique"]), wanted["frac"], strict=True))
        assert row["classes"] == pytest.approx(shares, rel=1e-5)
    assert [rows[3][name] for name in ("median", "p90", "range")] == [11, 82, 71]
    assert (rows[-1]["median"], rows[-1]["std"], rows[-1]["classes"]) == (None, None, {})
    assert [[row[name] for name in FIGURES] for row in rows] == [
        [row[name] for name in FIGURES] for row in zonal(raster, polygons).json()
    ]
    text = zonal(raster, polygons, stats="majority", categorical="true", format="csv").text
    row = list(csv.DictReader(io.StringIO(text)))[3]
    assert (float(row["majority"]), json.loads(row["classes"])) == (11, rows[3]["classes"])
    path = f"/zonal/{raster.name}/{polygons.name}"
    assert "p0 to p100" in server.problem("GET", path, 400, params={"stats": "p101"})


def test_the_polygons_saved_filter_chooses_the_zones(server, served):
    raster, _ = served(heights(60, 1), transform=NORTH_UP, crs=UTM, nodata=-9999)
    polygons = server.send(geojson(zones(NORTH_UP, 60), crs=UTM, rank=list(range(8))))
    server.ask("PUT", f"{polygons.path}/style", json={"filter": "rank < 3"})
    counts = [
        len(zonal(raster, polygons, **params).json())
        for params in ({}, {"filter": ""}, {"filter": "rank > 6"})
    ]
    assert counts == [3, 8, 1]


def test_geojson_has_a_feature_for_each_zone(server, served):
    pixels = np.arange(2 * 20 * 20, dtype="uint16").reshape(2, 20, 20)
    raster, _ = served(pixels, crs="EPSG:4326", transform=Affine(0.5, 0, 0, 0, -0.5, 10))
    shapes = [box(0, 9, 1, 10), box(5, 0, 10, 5), box(50, 0, 51, 1)]
    polygons = server.send(geojson(shapes, crs=None, mean=["a", "b", "c"]))
    path = f"/zonal/{raster.name}/{polygons.name}"
    reply = server.get(path, format="geojson", bidx=1, stats="median", categorical="true")
    assert reply.headers["Content-Type"] == "application/geo+json"
    features = reply.json()["features"]
    assert all(
        shapely.geometry.shape(f["geometry"]).equals(s)
        for f, s in zip(features, shapes, strict=True)
    )
    classes = dict.fromkeys(["0", "1", "20", "21"], 0.25)
    assert features[0]["properties"] == dict(zip(FIGURES, [4, 42, 10.5, 0, 21], strict=True)) | {
        "median": 1,
        "classes": classes,
        "mean_2": "a",
    }
    assert features[2]["properties"]["mean"] is None
    (both,) = server.get(f"{path}.geojson", filter="mean=='b'").json()["features"]
    assert [both["properties"][f"b{band}_mean"] for band in (1, 2)] == list(
        pixels[:, 10:, 10:].mean((1, 2))
    )
