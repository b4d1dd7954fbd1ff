"""A table gives what a file of the same features gives, on every route."""

import io
import subprocess

import geopandas
import numpy as np
import pytest
import shapely
from shapely import LineString, Point, box
from support import maps
from support.features import geojson
from support.server import MERCATOR, Layer, environment, rgba, values, wait_until


def features(layer, **params):
    return layer.get("/features.geojson", **params).json()["features"]


def ids(layer, **params):
    return [feature["id"] for feature in features(layer, **params)]


@pytest.fixture(scope="module")
def town(database, live, publish):
    """Overlapping polygons, lines and points in UTM: as a table, and as a file."""
    random = np.random.default_rng(1)
    centres = shapely.points(random.uniform(0, 4000, (150, 2)) + np.array([5e5, 52e5]))
    shapes = [*shapely.buffer(centres[:60], 300, quad_segs=2), *centres[60:120]]
    shapes += [LineString(centres[n : n + 2]) for n in range(120, 149)]
    shapes.append(None)
    height = [None if n % 11 == 0 else float(x) for n, x in enumerate(random.normal(9, 4, 150))]
    use = [["shop", "Home", "école", None, "it's"][n % 5] for n in range(150)]
    floors = [None if n % 7 == 0 else n % 9 - 2 for n in range(150)]
    listed = [[True, False, None][n % 3] for n in range(150)]
    columns = {"height": height, "use": use, "floors": floors, "listed": listed}
    types = ["float8", "varchar(9)", "int2", "bool"]
    typed = dict(zip(columns, zip(types, columns.values(), strict=True), strict=True))
    database.load("town", shapes, "geometry(Geometry, 32632)", 32632, **typed)
    database.sql("UPDATE town SET height = 'NaN' WHERE fid = 11")
    return publish("town"), live.send(geojson(shapes, "EPSG:32632", fid=range(150), **columns))


def test_the_description_is_the_files(town):
    table, file = (layer.get().json() for layer in town)
    for key in ["kind", "crs", "fields", "feature_count", "vertex_count", "geometry_types"]:
        assert table[key] == file[key], key
    assert (table["format"], table["table"]) == ("PostGIS", "public.town")
    # The table's bounding box is measured in UTM, and turns a little in degrees.
    assert table["bounds"] == pytest.approx(file["bounds"], abs=1e-3)
    assert "database" in town[0].problem("/source", 404)


def test_a_map_draws_the_table_as_the_file(town, live):
    def drawn(source):
        by_height = ["interpolate", ["linear"], ["get", "height"], 0, "white", 20, "red"]
        homes = ["all", ["in", "use", "Home", "école"], [">", "floors", 0]]
        return maps.style(
            maps.layer("fill", source, {"color": by_height}, filter=homes),
            maps.layer("line", source, {"dasharray": [4, 2]}, filter=["<=", ["get", "height"], 9]),
            maps.layer(
                "circle", source, {"radius": ["get", "floors"]}, filter=["==", "use", "shop"]
            ),
            maps.layer(
                "symbol", source, layout={"text-field": "{use}"}, filter=["==", "floors", 3]
            ),
        )

    tile = town[1].centre_tile(-2)
    table, file = (rgba(live.define(drawn(layer.name)).tile(tile)) for layer in town)
    assert file[..., 3].mean() > 5 and maps.difference(table, file).mean() < 0.1


@pytest.mark.parametrize("zoom", [12, 14])
@pytest.mark.parametrize(
    "style",
    [
        {},
        {"attribute": "height"},
        {"attribute": "use", "filter": "floors > 1"},
        {"label": "use", "label_priority": "height", "radius": "floors", "stroke_dash": "4,2"},
    ],
)
def test_tiles_are_the_files(town, zoom, style):
    tile = MERCATOR.tile(9.03, 46.97, zoom)
    table, file = (rgba(layer.tile(tile, **style)) for layer in town)
    assert file[..., 3].mean() > 3 and (table == file).all()


def test_values_features_and_documents_are_the_files(town, live):
    tile = MERCATOR.tile(9.03, 46.97, 13)
    for merge in ["sum", "last"]:
        table, file = (
            values(it.tile(tile, ".tif", attribute="height", merge=merge)) for it in town
        )
        assert file[1].any() and (table[1] == file[1]).all()
        assert (table[0] == file[0])[0][file[1]].all()
    box_ = {"bbox": "9.01,46.96,9.03,46.98", "offset": 2, "limit": 9, "fields": "use"}
    for path, params in [
        ("/features.geojson", {}),
        ("/features.geojson", box_),
        ("/features.geojson", {"dissolve": "use", "filter": "fid < 60"}),
        ("/point/9.03,46.97", {"tolerance": 600}),
    ]:
        table, file = (layer.get(path, **params).json() for layer in town)
        assert file["features"] and table == file, (path, params)
    table, file = (layer.get("/statistics").json() for layer in town)
    assert table["use"] == file["use"]
    assert table["height"]["mean"] == pytest.approx(file["height"]["mean"])
    read = [io.BytesIO(it.tile(tile, ".mvt").content) for it in town]
    table, file = (geopandas.read_file(it) for it in read)
    assert len(file) > 20 and table.equals(file)
    assert len(geopandas.read_file(io.BytesIO(town[0].get("/features.fgb").content))) == 150
    for path in ["/tilejson.json", "/WMTSCapabilities.xml", "/legend.png", "/preview.png"]:
        town[0].get(path, attribute="use")
    zones = live.send(geojson([box(9, 46.9, 9.03, 47), box(9.03, 46.9, 9.1, 47)], None))
    for path in ["/zonal/{}/{}?attribute=height", "/overlay/clip/{}/{}/features.geojson"]:
        table, file = (live.get(path.format(it.name, zones.name)).json() for it in town)
        assert table == file


FILTERS = [
    *["height > 9", "not height > 9", "~(height <= 9.5)", "height != 3", "isnull(height)"],
    *["not isnull(height)", "floors >= -1.5", "-1 < floors", "floors in (1, 2, -2)"],
    *["floors not in (1, 2)", "floors < 99999999999999999999", "floors % 2 == 1 and height > 9"],
    *["not (floors % 2 == 1 and height > 9)", "floors * 2 > 5 or use == 'shop'", "use < 'a'"],
    *["use != 'shop'", "use > 'shop'", "use == 'it''s'", "not use in ('Home', 'école')", "listed"],
    *["not listed", "listed == true", "listed != 0", "~listed", "listed & (floors > 0)"],
    *["~(listed | (floors > 0))", "listed ^ (floors > 0)", "use != 'a\0'", "height > floors"],
]


def test_filters_pass_what_they_pass_in_a_file(town):
    for text in FILTERS:
        table, file = (ids(layer, filter=text, fields="fid") for layer in town)
        assert file and table == file, text


def test_names_are_quoted_and_values_are_parameters(database, publish):
    database.sql("""
        CREATE SCHEMA "my ""data"; CREATE TABLE "my ""data"."a.b; --" (
            "the ""geom" geometry(Point, 4326), "x"" , 'y" text);
        INSERT INTO "my ""data"."a.b; --"
        VALUES ('POINT(1 2)', 'it''s; -- $1 \\'), ('POINT(1 2)', 'no');
        ALTER ROLE maps SET log_statement = 'all';
        SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'maps'
    """)
    layer = publish('my "data.a.b; --')
    (found,) = features(layer, filter="`x\" , 'y` == 'it''s; -- $1 \\'")
    assert found["properties"] == {"x\" , 'y": "it's; -- $1 \\"}
    lines = [line for line in database.log().splitlines() if "; -- $1" in line]
    assert lines and all("arameters: $1 = " in line for line in lines)
    database.sql("ALTER ROLE maps RESET ALL")


def test_each_type_becomes_a_field(database, publish):
    cases = {
        "int8": ("9007199254740993", 9007199254740993),
        "float4": ("0.1", 0.1),
        "numeric": ("1.25", 1.25),
        "numeric(9)": ("7", 7),
        "char(5)": ("01", "01"),
        "date": ("2020-02-29", "2020-02-29"),
        "timestamptz": ("2020-01-01 12:00+02", "2020-01-01T10:00:00+00:00"),
        "uuid": (uuid := "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", uuid),
        "int[]": ("{1,2}", "[1,2]"),
        "jsonb": ('{"a":1}', '{"a": 1}'),
        "mood": ("calm", "calm"),
        "positive": ("3", 3),
    }
    database.sql("CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN positive AS int")
    columns = {name: (name, [text, None]) for name, (text, _) in cases.items()}
    database.load(
        "types", [Point(1, 2, 3), Point()], "geometry", blob=("bytea", ["a"] * 2), **columns
    )
    layer = publish("TYPES")
    full, empty = (feature["properties"] for feature in features(layer))
    assert full == {"fid": 0} | {name: due for name, (_, due) in cases.items()}
    assert empty == {"fid": 1} | dict.fromkeys(cases)
    assert layer.get().json()["notes"] == ['left out the bytea column "blob"']
    assert ids(layer, filter="float4 == 0.1 and date >= '2020-02' and int8 > 9007199254740992") == [
        0
    ]


def test_any_srid_is_placed_as_postgis_places_it(database, publish, live):
    database.sql("""
        INSERT INTO spatial_ref_sys (srid, proj4text)
        VALUES (900001, '+proj=laea +lat_0=47 +lon_0=9 +datum=WGS84');
        CREATE TABLE custom AS SELECT ST_Transform('SRID=4326;POINT(10 48)'::geometry, 900001) geom;
        CREATE TABLE bare AS SELECT ST_SetSRID(ST_Transform(geom, 3857), 0) geom FROM custom;
        CREATE VIEW mixed AS SELECT ST_Transform(geom, srid) geom
        FROM custom, unnest(ARRAY[3857, 25832]) srid;
        CREATE TABLE sphere AS SELECT ST_Transform(geom, 4258)::geography geom FROM custom;
        CREATE TABLE nothing (geom geometry)""")
    definition = {"type": "Source", "url": database.url(""), "table": "bare"}
    assert "no SRID" in live.problem("PUT", "/layers/bare", 422, json=definition)
    for name, count in [("custom", 1), ("bare", 1), ("mixed", 2), ("sphere", 1), ("nothing", 0)]:
        layer = publish(name, crs="EPSG:3857")
        found = features(layer, bbox="9.999,47.999,10.001,48.001")
        points = [feature["geometry"]["coordinates"] for feature in found]
        assert points == [pytest.approx([10, 48], abs=1e-7)] * count, name
        assert rgba(layer.tile(MERCATOR.tile(10, 48, 9)))[..., 3].any() == bool(count)


def test_shapes_show_outside_their_bounding_boxes(database, publish, live):
    """Across the antimeridian, around a pole, from 0 to 360, and along great circles."""
    cap = shapely.Polygon([(-135, 70), (-45, 70), (45, 70), (135, 70)])
    shapes = [LineString([(170, 10), (-170, 10)]), cap, Point(350, -20)]
    database.load("around", shapes)
    table, file = publish("around"), live.send(geojson(shapes, None))
    for lon, lat in [(176, 10), (-176, 10), (20, 82), (-10, -20)]:
        ours, due = (rgba(layer.tile(MERCATOR.tile(lon, lat, 7))) for layer in (table, file))
        assert due[..., 3].any() and (ours == due).all()
    database.load("flights", [LineString([(140, 36), (-122, 38)]), Point(0, 89)], "geography")
    middle = "SELECT ST_AsText(ST_LineInterpolatePoint(geom, 0.4)) FROM flights WHERE fid = 0"
    (lon, lat), flights = shapely.from_wkt(database.sql(middle)[0]).coords[0], publish("flights")
    assert lat > 47 and flights.get().json()["bounds"][3] == pytest.approx(89)
    for zoom in range(10):
        assert rgba(flights.tile(MERCATOR.tile(lon, lat, zoom)))[..., 3].any(), zoom
    assert ids(flights, bbox="-9,88,9,90") == [1]


def test_ids_and_order_hold_without_an_integer_key(database, publish):
    database.sql("""
        CREATE TABLE keyless AS SELECT n, ST_Point(n, 0, 4326) geom FROM generate_series(1, 300) n;
        CREATE VIEW idless AS SELECT * FROM keyless;
        CREATE VIEW with_id AS SELECT -n AS id, * FROM keyless;
        CREATE TABLE coded AS SELECT 'k' || n AS code, * FROM keyless;
        ALTER TABLE coded ADD PRIMARY KEY (code);
        CREATE TABLE parted (LIKE keyless) PARTITION BY HASH (n);
        CREATE TABLE part_0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE part_1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO parted SELECT * FROM keyless""")
    for name, seventh in [
        *[("keyless", None), ("idless", None), ("parted", None)],
        *[("with_id", -7), ("coded", "k7")],
    ]:
        every = ids(layer := publish(name))
        assert len(set(every)) == 300
        assert ids(layer, offset=100, limit=50) == every[100:150]
        (found,) = layer.get("/point/7,0").json()["features"]
        assert [found["id"]] == ids(layer, filter="n == 7") == [seventh or found["id"]]


def test_a_large_table_is_described_without_a_scan_and_loses_no_outlier(database, publish):
    database.sql("""
        CREATE TABLE large WITH (autovacuum_enabled = off) AS
        SELECT n, ST_Point(n % 50, n / 100, 4326) geom FROM generate_series(1, 3000) n;
        ANALYZE large; INSERT INTO large VALUES (0, ST_Point(-70, -40, 4326));
        UPDATE pg_class SET reltuples = 5e7 WHERE relname = 'large'""")
    described = publish("large").get().json()
    assert described["feature_count"] == 5e7 and "estimates" in described["notes"][0]
    assert described["bounds"] == pytest.approx([-70, -40, 49, 30], abs=0.5)


@pytest.mark.parametrize("kind", ["table", "view", "large", "partitioned"])
def test_cached_tiles_and_summaries_follow_changes(database, publish, live, kind):
    table, ending = f"moving_{kind}", "PARTITION BY RANGE (n)" * (kind == "partitioned")
    database.sql(f"CREATE TABLE {table} (n int, pad text, geom geometry(Point, 4326)) {ending}")
    if kind == "partitioned":
        database.sql(f"CREATE TABLE {table}_all PARTITION OF {table} DEFAULT")
    if kind == "large":
        # Over the size up to which the rows themselves are compared.
        database.sql(f"""ALTER TABLE {table} SET (fillfactor = 10, autovacuum_enabled = off);
            INSERT INTO {table} SELECT 0, repeat('x', 900) FROM generate_series(1, 2200)""")
    database.sql(f"""INSERT INTO {table} VALUES (1, '', 'POINT(1 1)');
        CREATE VIEW {table}_view AS SELECT n, geom FROM {table}""")
    layer = publish(f"{table}_view" if kind == "view" else table)
    zones = live.send(geojson([box(0, 0, 9, 9)], None))
    summary = {"type": "Summary", "source": layer.name, "zones": zones.name, "attribute": "n"}
    summary, tile = live.define(summary), MERCATOR.tile(1, 1, 5)

    def state():
        burned, valid = values(layer.tile(tile, ".tif", attribute="n", merge="sum"))
        return burned[0][valid].sum(), features(summary)[0]["properties"]["sum"]

    assert state() == (1, 1)
    for change, due in [
        (f"UPDATE {table} SET n = 5 WHERE n = 1", 5),
        (f"INSERT INTO {table} VALUES (2, '', 'POINT(2 2)')", 7),
        (f"DELETE FROM {table} WHERE n = 5", 2),
    ]:
        database.sql(change)
        wait_until(lambda due=due: state() == (due, due))
    assert layer.get().json()["bounds"] == pytest.approx([2, 2, 2, 2])


def test_a_row_that_is_added_and_deleted_leaves_no_tile_behind(database, publish):
    database.load("undone", [box(0, 0, 1, 1)])
    layer, tile = publish("undone"), MERCATOR.tile(50.5, 0.5, 9)
    # Within the second before the next check, the new row is drawn under the old version.
    database.sql("INSERT INTO undone VALUES (1, ST_MakeEnvelope(50, 0, 51, 1, 4326))")
    assert rgba(layer.tile(tile)).any()
    database.sql("DELETE FROM undone WHERE fid = 1")
    wait_until(lambda: not rgba(layer.tile(tile)).any())


def test_a_change_to_a_small_table_is_seen_before_the_statistics_have_it(database, publish):
    database.load("edited", [box(0, 0, 1, 1)])
    layer, tile = publish("edited"), MERCATOR.tile(0.5, 0.5, 9)
    assert rgba(layer.tile(tile)).any()
    # With this setting, the session reports nothing at all.
    database.sql("SET track_counts = off; DELETE FROM edited")
    wait_until(lambda: not rgba(layer.tile(tile)).any())


def test_only_a_tables_own_changes_drop_its_tiles(database, publish):
    database.load("steady", [box(0, 0, 1, 1)], name_=("text", ["a"]))
    database.load("busy", [box(0, 0, 1, 1)])
    steady, busy, tile = publish("steady"), publish("busy"), MERCATOR.tile(0.5, 0.5, 7)
    before = steady.tile(tile).headers["ETag"]
    database.sql("DELETE FROM busy")
    wait_until(lambda: steady.tile(tile) and not rgba(busy.tile(tile)).any())
    reply = steady.tile(tile)
    assert (reply.headers["ETag"], reply.headers["X-Tilery-Cache"]) == (before, "hit")
    # A request that meets a changed definition is made again, with no error.
    database.sql("ALTER TABLE steady RENAME name_ TO label")
    assert features(steady)[0]["properties"] == {"fid": 0, "label": "a"}
    database.sql("ALTER TABLE steady RENAME TO gone")
    assert "no spatial table" in steady.problem("/features.geojson", 422)
    database.sql("ALTER TABLE gone RENAME TO steady")
    wait_until(lambda: steady.server.session.get(steady.server.url + steady.path).ok)


def test_serve_publishes_each_spatial_table_that_the_user_may_read(database, start, binary):
    database.sql("CREATE DATABASE city; CREATE USER clerk PASSWORD 'p@ss/word'")
    point = "ST_Point(1, 2, 4326)"
    statements = f"""CREATE EXTENSION postgis; CREATE SCHEMA old;
        CREATE TABLE roads AS SELECT {point} geom; CREATE TABLE old.roads AS TABLE roads;
        CREATE VIEW "Bus Stops" AS TABLE roads; CREATE TABLE plain (n int);
        CREATE TABLE trips AS SELECT {point} origin, {point} goal;
        CREATE TABLE unplaced AS SELECT ST_Point(1, 2) geom;
        GRANT USAGE ON SCHEMA old TO clerk;
        GRANT SELECT ON ALL TABLES IN SCHEMA public, old TO clerk;
        CREATE TABLE secret AS TABLE roads;
        CREATE TABLE partly AS SELECT 1 shown, 2 hidden, {point} geom;
        GRANT SELECT (shown, geom) ON partly TO clerk"""
    database.sql(statements, "city")
    url = database.url("clerk:p@ss%2Fword@", database="city")
    server = start(url)
    listed = {layer["id"]: layer for layer in server.get("/layers").json()["layers"]}
    due = "Bus-Stops old-roads partly public-roads trips-goal trips-origin unplaced"
    assert list(listed) == due.split() and "no SRID" in listed["unplaced"]["error"]
    assert listed["trips-goal"]["title"] == "public.trips.goal"
    assert features(Layer(server, "partly"))[0]["properties"] == {"shown": 1}
    server.ask("PUT", "/layers/partly/style", json={"attribute": "shown"})
    clerk = {"PGUSER": "clerk", "PGPASSWORD": "p@ss/word"}
    server = start(database.url("", database="city?table=partly"), env=clerk)
    (only,) = server.get("/layers").json()["layers"]
    assert (only["id"], only["style"]) == ("partly", {"attribute": "shown"})
    assert "ss%2Fword" not in (server.data / "ids.json").read_text()
    out = server.data.parent / "tiles"
    command = [binary, "seed", url, "--table", "old.roads", "--zoom", "0-3", "--format", "mvt"]
    command += ["--out", out, "--data-dir", server.data, "--backend", "cpu"]
    subprocess.run(command, check=True, env=environment(), capture_output=True)
    assert (out / "3/4/3.mvt").exists()
    assert not any(b"Fword" in path.read_bytes() for path in out.rglob("*") if path.is_file())


def test_indexes_answer_windows_and_filters(database, publish):
    database.sql("""
        CREATE TABLE indexed AS SELECT n, n::text code, geom, geom::geography geog
        FROM generate_series(1, 9000) n, ST_Point(n % 90, n / 150, 4326) geom;
        CREATE INDEX by_geom ON indexed USING gist (geom); CREATE INDEX by_n ON indexed (n);
        CREATE INDEX by_geog ON indexed USING gist (geog); CREATE INDEX by_code ON indexed (code);
        ANALYZE indexed""")
    for column in ["geom", "geog"]:
        layer = publish(f"indexed.{column}")
        assert rgba(layer.tile(MERCATOR.tile(40, 40, 7))).any()
    assert len(ids(layer, filter="n in (5, 6)") + ids(layer, filter="code == '7'")) == 3
    # A session publishes its counts when it ends.
    database.sql(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = 'maps'"
    )
    used = (
        "SELECT indexrelname FROM pg_stat_user_indexes WHERE relname = 'indexed' AND idx_scan > 0"
    )
    assert sorted(database.sql(used)) == ["by_code", "by_geog", "by_geom", "by_n"]


def test_tables_are_joined_and_the_join_follows_them(database, publish, live):
    database.load("wards", [box(0, 0, 1, 1), box(1, 0, 2, 1)], code=("text", ["01", "02"]))
    database.sql("""CREATE TABLE votes AS SELECT 2 ward, 40 votes;
        CREATE VIEW votes_view AS SELECT *, NULL::geometry FROM votes""")
    sides = {"layer": publish("wards").name, "table": publish("votes_view").name}
    layer = live.define({"type": "Join", **sides, "on": {"code": "ward"}})

    def votes():
        return [feature["properties"]["votes"] for feature in features(layer)]

    assert votes() == [None, 40]
    database.sql("INSERT INTO votes VALUES (1, 7)")
    wait_until(lambda: votes() == [7, 40])


def test_a_declared_table_needs_no_allow_and_grants_none(database, town, start, tmp_path):
    settings = tmp_path / "tilery.toml"
    settings.write_text(f'[layers.town]\nurl = "{database.url()}"\ntable = "town"\n')
    server = start("--config", settings)
    assert ids(Layer(server, "town")) == ids(town[0])
    definition = {"type": "Source", "url": database.url(), "table": "town"}
    server.problem("PUT", "/layers/mine", 403, json=definition)


def test_flatgeobuf_keeps_a_geometry_type_that_the_sample_lacks(database, publish):
    database.sql("""
        CREATE TABLE assorted WITH (autovacuum_enabled = off) AS
        SELECT n, ST_Point(n % 50, n / 100, 4326) geom FROM generate_series(1, 1000) n;
        INSERT INTO assorted VALUES (0, 'SRID=4326;LINESTRING(1 2, 3 4)');
        UPDATE pg_class SET reltuples = 5e7 WHERE relname = 'assorted'""")
    exported = geopandas.read_file(io.BytesIO(publish("assorted").get("/features.fgb").content))
    assert list(exported.geometry[-2:]) == [Point(0, 10), LineString([(1, 2), (3, 4)])]
