"""OGC API - Features reads a table page by page."""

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
        CREATE TABLE paged_keyless AS {GRID};
        CREATE VIEW paged_with_ties AS SELECT nullif(fid / 10, 2) AS id, geom FROM paged""")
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

    tied = publish("paged_with_ties")
    due = [feature.get("id") for feature in tied.get("/features.geojson").json()["features"]]
    assert [feature.get("id") for feature in items(tied, limit=4)] == due
