"""Ids, keys and codes survive on every route, and measurements stay numbers."""

import csv
import io
import json
import sqlite3

import geopandas
import numpy as np
import pyarrow
import pyogrio
import pytest
import shapely
from pyarrow import parquet
from shapely import box
from support.server import rgba, values

SQUARES = [box(10 * n, 0, 10 * n + 8, 8) for n in range(3)]
NAMES = ["a", "b", "c"]
WINDOW = "/bbox/0,0,30,10/3x1"


def collection(ids=(None,) * 3, shapes=SQUARES, **columns):
    features = [
        {
            "type": "Feature",
            **({} if id is None else {"id": id}),
            "properties": {"name": NAMES[row]} | {key: columns[key][row] for key in columns},
            "geometry": shapely.geometry.mapping(shapes[row]),
        }
        for row, id in enumerate(ids)
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def geopackage(path, keys):
    table = geopandas.GeoDataFrame({"fid": keys, "name": NAMES}, geometry=SQUARES, crs=4326)
    table.to_file(path)
    return path


def ids(reply):
    return [feature.get("id") for feature in reply.json()["features"]]


def column(layer, name, **params):
    features = layer.get("/features.geojson", **params).json()["features"]
    return [feature["properties"][name] for feature in features]


def tile_table(reply, tmp_path):
    (tmp_path / "tile.pbf").write_bytes(reply.content)
    return pyogrio.read_dataframe(tmp_path / "tile.pbf")


def assert_ids_survive(layer, wanted, key, tmp_path):
    assert ids(layer.get("/features.geojson")) == wanted
    assert ids(layer.get("/features.geojson", offset=1, limit=1)) == wanted[1:2]
    assert ids(layer.get("/features.geojson", bbox="15,1,40,2")) == wanted[1:]
    assert ids(layer.get("/features.geojson", filter=f"{key} == {wanted[2]!r}")) == wanted[2:]
    assert ids(layer.get("/point/14,4")) == wanted[1:2]
    exported = layer.get("/features.fgb", filter="name != 'a'").content
    assert pyogrio.read_dataframe(exported)[key].tolist() == wanted[1:]
    assert ids(layer.server.send(exported).get("/features.geojson")) == wanted[1:]
    tile = tile_table(layer.get("/tiles/0/0/0.mvt", filter="name != 'a'"), tmp_path)
    is_unsigned = all(isinstance(id, int) and id >= 0 for id in wanted)
    assert tile["mvt_id" if is_unsigned else key].tolist() == wanted[1:]
    assert is_unsigned or tile["mvt_id"].isna().all()


@pytest.mark.parametrize(
    "wanted",
    [[0, 1, 2], [1, 2, 3], [4001, 17, 903], [5, 2**53 + 1, 2**53], [-1, -2, -3], ["x", "007", "é"]],
    ids=str,
)
def test_geojson_ids(server, tmp_path, wanted):
    assert_ids_survive(server.send(collection(wanted)), wanted, "id", tmp_path)


def test_geojson_ids_beside_a_property_called_id(server, tmp_path):
    layer = server.send(collection([7, 8, 9], id=["x", "y", "z"]))
    assert_ids_survive(layer, [7, 8, 9], "feature_id", tmp_path)
    assert column(layer, "id") == ["x", "y", "z"]


def test_an_integer_property_called_id_is_the_key_as_in_gdal(server, tmp_path):
    text = collection(id=[30, 10, 20])
    wanted = pyogrio.read_dataframe(text.encode(), fid_as_index=True).index.tolist()
    assert wanted == [30, 10, 20]
    assert_ids_survive(server.send(text), wanted, "id", tmp_path)
    assert ids(server.send(collection(id=[5, 5, 6])).get("/features.geojson")) == [0, 1, 2]


def test_mixed_and_missing_ids_are_not_made_up(server, tmp_path):
    layer = server.send(collection([7, None, "12"]))
    assert ids(layer.get("/features.geojson")) == [7, None, "12"]
    tile = tile_table(layer.get("/tiles/0/0/0.mvt"), tmp_path)
    assert tile["mvt_id"].fillna(-1).tolist() == [7, -1, 12]


@pytest.mark.parametrize("keys", [[1, 2, 3], [17, 903, 4001]], ids=str)
def test_a_geopackage_key(server, tmp_path, keys):
    layer = server.upload(geopackage(tmp_path / "keyed.gpkg", keys))
    assert_ids_survive(layer, keys, "fid", tmp_path)
    assert [field["name"] for field in layer.get().json()["fields"]] == ["name"]
    assert values(layer.get(f"{WINDOW}.tif", attribute="fid"))[0].ravel().tolist() == keys


@pytest.mark.parametrize(
    ("definition", "wanted"),
    [
        ("VIEW other AS SELECT fid, geom, name FROM keyed", [5, 6, 9]),
        ("TABLE other (fid INTEGER, geom BLOB, name TEXT PRIMARY KEY)", NAMES),
        ("TABLE other (fid INTEGER, geom BLOB, name TEXT, PRIMARY KEY (fid, name))", [0, 1, 2]),
    ],
)
def test_other_geopackage_keys_stay_fields(server, tmp_path, definition, wanted):
    path = geopackage(tmp_path / "keyed.gpkg", [5, 6, 9])
    database = sqlite3.connect(path)
    database.execute(f"CREATE {definition}")
    if definition.startswith("TABLE"):
        database.execute("INSERT INTO other SELECT fid, geom, name FROM keyed")
    database.execute("UPDATE gpkg_geometry_columns SET table_name = 'other'")
    database.commit()
    database.close()
    layer = server.upload(path)
    assert (ids(layer.get("/features.geojson")), column(layer, "fid")) == (wanted, [5, 6, 9])


def test_a_shapefile_keeps_its_record_numbers_past_a_deleted_one(server, tmp_path):
    path = tmp_path / "edited.shp"
    geopandas.GeoDataFrame({"name": NAMES}, geometry=SQUARES, crs=4326).to_file(path)
    table = path.with_suffix(".dbf")
    table.write_bytes(table.read_bytes().replace(b" b ", b"*b "))
    wanted = pyogrio.read_dataframe(path, fid_as_index=True).index.tolist()
    layer = server.define({"type": "Source", "url": str(path)})
    assert ids(layer.get("/features.geojson")) == wanted == [0, 2]


def test_zonal_rows_have_the_ids(server, write):
    raster = server.upload(write(np.ones((1, 8, 8), "uint8")))
    zones = server.send(collection(["x,y", "=1", "z"]))
    path = f"/zonal/{raster.name}/{zones.name}"
    assert [row["id"] for row in server.get(path).json()] == ["x,y", "=1", "z"]
    rows = csv.DictReader(io.StringIO(server.get(path, format="csv").text))
    assert [row["id"] for row in rows] == ["x,y", "'=1", "z"]


def test_overlays_keep_keys_and_give_a_piece_one_id_everywhere(server, tmp_path):
    left = server.upload(geopackage(tmp_path / "left.gpkg", [17, 903, 4001]))
    right = server.send(collection([1, 2], [box(12, 2, 40, 4), box(24, 5, 40, 6)]))

    def get(operation, route="/features.geojson", **params):
        return server.get(f"/overlay/{operation}/{left.name}/{right.name}{route}", **params)

    assert ids(get("clip")) == ids(get("join", keep="matched")) == [903, 4001]
    assert ids(get("difference", filter="fid > 1000")) == [4001]
    pieces = get("intersection").json()["features"]
    keys = [(piece["properties"]["fid_1"], piece["properties"]["id_2"]) for piece in pieces]
    assert keys == [(903, 1), (4001, 1), (4001, 2)]
    whole = ids(get("intersection"))
    assert len(set(whole)) == 3
    assert ids(get("intersection", bbox="25,5,26,6")) == whole[2:]
    assert ids(get("intersection", "/point/25,5.5")) == whole[2:]
    tile = tile_table(get("intersection", "/tiles/4/9/7.mvt"), tmp_path)
    assert tile["mvt_id"].tolist() == whole[1:]
    burned = get("intersection", "/bbox/14,2,16,4/1x1.tif", attribute="fid_1")
    assert values(burned)[0].item() == 903


def sheet(name, cells, delimiter=","):
    rows = [["lon", "lat", name], *([f"{10 * n + 5}.5", "5", cell] for n, cell in enumerate(cells))]
    return "".join(delimiter.join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("plot", "12E3 12E4 7E2"),
        ("well", "12E3 450 7e2"),
        ("well", "1.1 1.10 1.2"),
        ("well", "1.9 1.10 1.11"),
        ("Census Tract", "101.10 101.20 102.01"),
        ("well", "007 8 9"),
        ("well", "+1 +44 +49"),
        ("well", "12345678901234567890 12345678901234567891 5"),
        ("well", "-12345678901234567890 1 5"),
        ("well", "9007199254740993 1.5 5"),
    ],
)
def test_csv_codes_stay_as_typed(server, name, cells):
    assert column(server.send(sheet(name, cells.split())), name) == cells.split()


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("price", "1.10 2.50 13.75"),
        ("price", "1.10 2.5 13"),
        ("well", "1.10 2.50 13.75"),
        ("well", "1.5e-3 2E3 7"),
        ("well", "1e+05 2e+06 7"),
        ("well", "0.10 2.5 13"),
        ("well", "1.0 2.25 3"),
        ("well", "+1 -4 0"),
        ("code", "1.1 1.2 3"),
    ],
)
def test_csv_measurements_stay_numbers(server, name, cells):
    assert column(server.send(sheet(name, cells.split())), name) == [*map(float, cells.split())]


def test_a_doubtful_csv_column_is_noted(server):
    def notes(*arguments):
        return " ".join(server.send(sheet(*arguments)).get().json()["notes"])

    assert '"well" stays as typed' in notes("well", ["12E3"])
    assert '"well" as numbers' in notes("well", ["1.10", "2.50"])
    assert notes("price", ["1.10", "2.50"]) == ""
    # The points of pasted coordinates do not show that a comma groups thousands.
    assert '"1,234" need not mean 1234' in notes("well", ["1,234"], ";")


def test_styles_that_took_codes_for_numbers_still_work(server):
    codes = server.send(sheet("well", ["12E3", "NA", "7E2"]))
    numbers = server.send(sheet("well", ["12000", "NA", "700"]))
    for style in [
        {"attribute": "well", "rescale": "0,20000"},
        {"attribute": "well", "merge": "sum"},
        {"attribute": "well", "colormap": {"700": "red"}},
        {"filter": "well > 1000"},
    ]:
        pictures = []
        for layer in (codes, numbers):
            server.ask("PUT", f"{layer.path}/style", json=style)
            pictures.append(rgba(layer.get("/tiles/0/0/0.png")))
        assert pictures[0].any() and (pictures[0] == pictures[1]).all(), style
    assert column(codes, "well", filter="well == '7E2'") == ["7E2"]


def test_long_integers_keep_their_digits_in_every_format(server, tmp_path):
    long = [2**64 - 1, 2**63 + 1, 5]
    path = tmp_path / "cells.parquet"
    columns = {"cell": pyarrow.array(long, pyarrow.uint64()), "geometry": shapely.to_wkb(SQUARES)}
    parquet.write_table(pyarrow.table(columns), path)
    for layer in (server.upload(path, crs="EPSG:4326"), server.send(collection(cell=long))):
        assert column(layer, "cell") == [*map(str, long)]
        assert len(column(layer, "cell", filter="cell > 6")) == 2
    mixed = server.send(collection(cell=[2**53 + 1, 0.5, None]))
    assert column(mixed, "cell") == [str(2**53 + 1), "0.5", None]
    assert column(server.send(collection(mass=[10**20, 0.5, 1])), "mass") == [1e20, 0.5, 1]
