"""OGC API - Features reads a table page by page."""

import pytest
from support.items import item, items

GRID = """
    SELECT n - 5 AS fid, 'code ' || n AS code,
        timestamptz '2021-07-01Z' + n * interval '1 day' AS seen,
        ST_SetSRID(ST_Point(n % 10, n / 10), 4326)::geometry(Point, 4326) AS geom
    FROM generate_series(0, 59) n"""


def test_pages_make_up_the_export_whatever_the_key(database, publish):
    database.sql(f"""
        CREATE TABLE paged AS {GRID}; ALTER TABLE paged ADD PRIMARY KEY (fid);
        CREATE TABLE paged_by_text AS {GRID}; ALTER TABLE paged_by_text ADD PRIMARY KEY (code);
        CREATE TABLE paged_keyless AS {GRID}""")
    for table in ("paged", "paged_by_text", "paged_keyless"):
        layer = publish(table)
        due = layer.get("/features.geojson").json()["features"]
        assert len(due) == 60 and items(layer, limit=7) == due
        assert items(layer, limit=4, offset=50) == due[50:]
        assert item(layer, due[3]["id"]) == due[3]
        layer.server.problem("GET", f"/ogc/collections/{layer.name}/items/99999", 404)
        assert items(layer, limit=2, bbox="2,1,3,2") == [due[n] for n in (12, 13, 22, 23)]
        assert items(layer, limit=2, datetime="2021-08-28/..") == due[58:]
        # The database cannot apply this filter, so a page takes several queries.
        assert items(layer, limit=1, filter="fid % 50 == 49") == [due[4], due[54]]


@pytest.mark.parametrize(
    ("name", "statements"),
    [
        ("tied", "CREATE VIEW tied AS SELECT nullif(fid % 3, 2) AS id, code, geom FROM ({grid}) g"),
        (
            "null_key",
            """CREATE MATERIALIZED VIEW null_key AS
            SELECT nullif(fid, 7) AS id, code, geom FROM ({grid}) g;
            CREATE UNIQUE INDEX ON null_key (id)""",
        ),
        (
            "inherited",
            """CREATE TABLE inherited (id int PRIMARY KEY, code text, geom geometry(Point, 4326));
            CREATE TABLE heir () INHERITS (inherited);
            INSERT INTO heir SELECT fid % 3, code, geom FROM ({grid}) g""",
        ),
    ],
    ids=["view", "materialized view", "inheritance"],
)
def test_pages_have_each_row_once_where_keys_repeat_or_are_null(
    database, publish, name, statements
):
    database.sql(statements.format(grid=GRID))
    layer = publish(name)
    found = items(layer, limit=7)
    codes = sorted(feature["properties"]["code"] for feature in found)
    assert codes == sorted(database.sql(f"SELECT code FROM {name}"))
    assert found == layer.get("/features.geojson").json()["features"]


def test_rows_with_no_geometry_or_no_date_match_and_a_date_is_known_by_its_type(database, publish):
    database.sql("""
        CREATE TABLE sparse (n int PRIMARY KEY, closed date, geom geometry(Point, 4326));
        INSERT INTO sparse SELECT n, NULL, ST_Point(50, 50, 4326) FROM generate_series(1, 300) n;
        INSERT INTO sparse VALUES (301, '2020-05-06', ST_Point(1, 1, 4326)),
            (302, '2021-05-06', NULL), (303, 'infinity', ST_Point(50, 50, 4326))""")
    layer = publish("sparse")
    assert [it["id"] for it in items(layer, bbox="0,0,2,2", limit=1)] == [301, 302]
    assert [it["id"] for it in items(layer, datetime="2021", offset=299)] == [300, 302, 303]
