"""KML, GPX, TopoJSON and gzip, against GDAL's reading of the same files."""

import gzip
import itertools
import json

import pytest
from support.cases import pattern
from support.programs import for_corpus, need_package
from support.server import rgba
from support.vector_files import assert_like_gdal, column, exported, load, notes, refusal, zipped

pyogrio = need_package("pyogrio")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


@pytest.fixture(scope="module")
def server(cpu_server):
    """Reading is the same on both back ends."""
    return cpu_server


def placemark(name, geometry="<Point><coordinates>10,50</coordinates></Point>"):
    return f"<Placemark><name>{name}</name>{geometry}</Placemark>"


def kml(content):
    return (
        '<kml xmlns="http://www.opengis.net/kml/2.2" xmlns:gx="http://www.google.com/kml/ext/2.2">'
        f"<Document><name>All</name>{content}</Document></kml>"
    )


def link(address):
    return f"<NetworkLink><Link><href>{address}</href></Link></NetworkLink>"


def boundary(side, text):
    ring = f"<LinearRing><coordinates>{text}</coordinates></LinearRing>"
    return f"<{side}BoundaryIs>{ring}</{side}BoundaryIs>"


POINT = "<Point><coordinates>1,2</coordinates></Point>"
LINE = (
    "<LineString><tessellate>1</tessellate><coordinates>1, 2 3 ,4\n5,6</coordinates></LineString>"
)
POLYGON = "<Polygon>{}{}</Polygon>".format(
    boundary("inner", "5,1 8,1 8,4 5,1"), boundary("outer", "0,0,1 9,0,1,9,9,1 0,0,1")
)
TRACK = """<gx:Track><when>2020-01-01T00:00:00Z</when><when>2020-01-01T00:01:00Z</when>
<gx:coord>1 2 3</gx:coord><gx:coord>4 5 6</gx:coord></gx:Track>"""
KML = kml(f"""<Schema name="S" id="s"><SimpleField name="count" type="int"/>
<SimpleField name="share" type="double"/><SimpleField name="open" type="bool"/>
<SimpleField name="zip code" type="string"/><SimpleField name="name" type="string"/></Schema>
<Placemark id="first"><name>Zürich &amp; &#26481;京</name><visibility>0</visibility>
<description><![CDATA[<b>a &amp; b</b>\r\nc]]></description>
<TimeStamp><when>2020-01-02T03:04:05Z</when></TimeStamp>
<ExtendedData><SchemaData schemaUrl="#s"><SimpleData name="count">3</SimpleData>
<SimpleData name="share">0.25</SimpleData><SimpleData name="open">true</SimpleData>
<SimpleData name="zip code"> 007 </SimpleData><SimpleData name="name">Z</SimpleData>
</SchemaData></ExtendedData><Point><extrude>1</extrude><altitudeMode>absolute</altitudeMode>
<coordinates> 8.5 , 47.25 , 400 </coordinates></Point></Placemark>
<Placemark><TimeSpan><begin>2020-01-01T00:00:00Z</begin><end>2021-02-03T01:02:03+02:00</end>
</TimeSpan>{LINE}
</Placemark>{placemark("polygon", POLYGON)}{placemark("track", TRACK)}{placemark("none", "")}
{placemark("tracks", f"<gx:MultiTrack>{TRACK}</gx:MultiTrack>")}
{placemark("points", f"<MultiGeometry>{POINT}{POINT}</MultiGeometry>")}
{placemark("mixed", f"<MultiGeometry>{POINT}{POLYGON}</MultiGeometry>")}""")


def test_kml_has_the_features_and_fields_of_gdal(server, tmp_path):
    (path := tmp_path / "a.kml").write_text(KML, "utf-8", newline="")
    layer = server.upload(path)
    assert_like_gdal(layer, load(path))
    assert (layer.get().json()["format"], notes(layer)) == ("KML", "")


def test_kml_data_without_a_schema_is_text_that_counts_as_numbers(server, tmp_path):
    data = '<ExtendedData><Data name="bed count"><value>{}</value></Data></ExtendedData>' + POINT
    (path := tmp_path / "a.kml").write_text(
        kml("".join(placemark(n, data.format(n)) for n in (8, 12)))
    )
    layer = server.upload(path)
    assert_like_gdal(layer, load(path))
    (feature,) = layer.get("/features.geojson", filter="bed_count>9").json()["features"]
    assert feature["properties"]["bed_count"] == "12"


def test_kml_folders_are_one_layer_unless_one_is_picked(server, tmp_path):
    inner = f"<Folder><name>Huts</name>{placemark('b')}{placemark('c')}</Folder>"
    (path := tmp_path / "a.kml").write_text(kml(f"{placemark('a')}<Folder>{inner}</Folder>"))
    assert column(server.upload(path), "folder") == ["All", "Huts", "Huts"]
    assert_like_gdal(server.upload(path, table="Huts"), load(path, layer="Huts"))
    assert '"All", "Huts"' in refusal(server, path.read_bytes(), table="Lakes")


@pytest.mark.parametrize(
    ("declared", "encoding", "name"),
    [
        ("ISO-8859-2", "iso-8859-2", "Łódź"),
        ("Shift_JIS", "shift_jis", "東京"),
        ("UTF-16", "utf-16", "Łódź"),
        ("utf-16", "utf-8", "Łódź"),
        ("UTF-8", "utf-8-sig", "Łódź"),
    ],
)
def test_xml_is_read_in_its_declared_encoding(server, declared, encoding, name):
    start = f'<?xml version="1.0" encoding="{declared}"?>\n<!-- {"licence " * 999} -->'
    waypoint = f'<gpx><wpt lat="50" lon="10"><name>{name}</name></wpt></gpx>'
    for text, field in [(kml(placemark(name)), "Name"), (waypoint, "name")]:
        layer = server.send((start + text).encode(encoding))
        assert (column(layer, field), notes(layer)) == ([name], "")
        assert exported(layer).geometry[0].wkt == "POINT (10 50)"


def test_kml_that_was_typed_by_hand_loads(server):
    text = "<description>one<br>two</description><gx:x/>" + POINT
    layer = server.send(f"\n<Folder>{placemark('Bed & Breakfast&nbsp;', text)}</Folder>")
    assert column(layer, "Name") + column(layer, "description") == [
        "Bed & Breakfast&nbsp;",
        "one<br>two",
    ]


def test_a_kmz_follows_links_inside_it_and_names_the_others(server):
    outside = link("http://127.0.0.1:9/live.kml?key=secret") + link("../outside.kml")
    members = {
        "files/a b.kml": kml(placemark("a") + link("c.kml")),
        "files/c.kml": kml(placemark("c") + link("a b.kml")),
        "main.kml": kml(placemark("main") + link("files/a%20b.kml") + outside),
        "files/icon.png": b"\x89PNG",
    }
    for body in (zipped(members), zipped({"map.kmz": zipped(members), "README.txt": "Huts."})):
        layer = server.send(body)
        assert column(layer, "Name") == ["main", "a", "c"]
        assert '2 network links: "http://127.0.0.1:9/live.kml", "../outside.kml"' in notes(layer)
    layer = server.send(zipped({"old.kml": kml(placemark("b")), "doc.kml": kml(placemark("a"))}))
    assert column(layer, "Name") == ["a"] and 'left out "old.kml"' in notes(layer)
    assert ".kmz" in layer.get("/source").headers["Content-Disposition"]


def test_kml_without_placemarks_says_what_it_has(server):
    overlay = "<GroundOverlay><Icon><href>a.png</href></Icon></GroundOverlay>"
    assert "only 2 ground overlays" in refusal(server, zipped({"doc.kml": kml(overlay * 2)}))
    assert 'never followed: "a.kml"' in refusal(server, kml(link("a.kml")))
    assert "left out 1 ground overlay" in notes(server.send(kml(overlay + placemark("a"))))


GPX = """<gpx version="{version}" creator="test" xmlns:x="urn:x">
<wpt lat="50" lon="10"><ele>3.5</ele><time>2020-01-01T00:00:00Z</time><name>hut</name>{link}
<sat>4</sat><extensions><x:beds>12</x:beds><x:more><x:a>b</x:a></x:more></extensions></wpt>
<rte><name>way</name><number>1</number><rtept lat="1" lon="2"><name>start</name></rtept>
<rtept lat="3" lon="4"/></rte>
<trk><name>walk</name><trkseg><trkpt lat="1" lon="2"><ele>7</ele></trkpt><trkpt lat="2" lon="2"/>
</trkseg><trkseg><trkpt lat="3" lon="2"/><trkpt lat="4" lon="2"/></trkseg></trk><trk/></gpx>"""
GPX_LINKS = {
    "1.0": "<url>a.html</url><urlname>A</urlname>",
    "1.1": '<link href="a.html"><text>A</text><type>text/html</type></link><link href="b.html"/>',
}


@pytest.mark.parametrize("version", GPX_LINKS)
def test_gpx_has_the_tables_of_gdal_and_by_default_all_that_is_drawn(server, tmp_path, version):
    (path := tmp_path / "a.gpx").write_text(GPX.format(version=version, link=GPX_LINKS[version]))
    for table, _ in pyogrio.list_layers(path):
        assert_like_gdal(server.upload(path, table=table), load(path, layer=table))
    layer = server.upload(path)
    assert column(layer, "name") == ["hut", "way", "walk", None]
    assert '?table= picks one of "waypoints", "routes", "tracks"' in notes(layer)
    for members, table in [({}, "routes"), ({"b.kml": KML}, "a/routes")]:
        body = zipped({"a.gpx": path.read_bytes(), **members})
        assert column(server.send(body, table=table), "name") == ["way"]


def test_a_kml_beside_other_data_in_a_zip_is_read_only_when_asked_for(server):
    body = zipped({"a.kml": kml(placemark("copy")), "a.csv": "lon,lat,Name\n1,2,main"})
    for params in ({}, {"table": "a"}):
        assert column(server.send(body, **params), "Name") == ["main"]
    assert 'also holds "a.kml"' in notes(server.send(body))
    assert column(server.send(body, table="a.kml"), "Name") == ["copy"]


def test_a_kml_beside_a_raster_is_its_footprint_except_in_a_kmz(server, write):
    members = {"scan.tif": write(pattern()).read_bytes(), "README.txt": "A scan."}
    for name, table, kind in [("a", None, "raster"), ("a", "a", "vector"), ("doc", None, "vector")]:
        body = zipped({f"{name}.kml": kml(placemark("a")), **members})
        assert server.send(body, table=table).get().json()["kind"] == kind


def topology(**members):
    shapes = [
        {"type": "Polygon", "arcs": [[0, 1]], "id": "west", "properties": {"area": 3}},
        {"type": "MultiPolygon", "arcs": [[[-1, 2]]], "id": "east", "properties": {"name": "é"}},
        {"type": "MultiLineString", "arcs": [[0], [-3, 0]], "id": "roads"},
        {"type": "MultiPoint", "coordinates": [[1, 2], [3, 4]], "id": "wells"},
    ]
    towns = [{"type": "Point", "coordinates": [2, 1], "id": "town"}]
    objects = {
        name: {"type": "GeometryCollection", "geometries": geometries}
        for name, geometries in [("zones", shapes), ("towns", towns)]
    }
    arcs = [[[2, 0], [2, 2]], [[2, 2], [0, 1], [2, 0]], [[2, 0], [4, 1], [2, 2]]]
    if "transform" in members:
        arcs = [
            [arc[0], *([b[0] - a[0], b[1] - a[1]] for a, b in itertools.pairwise(arc))]
            for arc in arcs
        ]
    return json.dumps({"type": "Topology", "objects": objects, "arcs": arcs} | members)


@pytest.mark.parametrize("members", [{}, {"transform": {"scale": [0.1, 3], "translate": [5, -7]}}])
def test_topojson_has_the_tables_of_gdal(server, tmp_path, members):
    (path := tmp_path / "a.json").write_text(text := topology(**members))
    assert '"zones", "towns"; pick one with ?table=' in refusal(server, text)
    for table in ("zones", "towns"):
        for body in (text, json.dumps(json.loads(text), sort_keys=True), zipped({"a.json": text})):
            layer = server.send(body, table=table)
            assert_like_gdal(layer, load(path, layer=table), 1e-12)
    assert layer.get("/features.geojson").json()["features"][0]["id"] == "town"


@pytest.mark.parametrize("extension", ["geojson", "csv", "fgb", "gpkg", "kml", "gpx", "shp.zip"])
def test_any_format_may_be_gzipped(server, tmp_path, extension):
    path = tmp_path / f"a.{extension}"
    points = exported(server.send("name,lon,lat\nZürich,8.5,47.25\nBern,7.5,47\n".encode()))
    if extension == "csv":
        points.drop(columns="geometry").to_csv(path, index=False)
    else:
        points[["name", "geometry"]].to_file(path, driver={"kml": "KML"}.get(extension))
    whole = path.read_bytes()
    wanted = server.send(whole).get("/features.geojson").json()
    assert len(wanted["features"]) == 2
    members = gzip.compress(whole[:10]) + gzip.compress(b"") + gzip.compress(whole[10:])
    for body in (gzip.compress(whole), members):
        assert server.send(body).get("/features.geojson").json() == wanted
    assert "cut short" in refusal(server, members[:-12])
    if extension != "shp.zip":
        layer = server.send(zipped({f"{path.name}.gz": members}))
        assert layer.get("/features.geojson").json() == wanted


def test_a_served_folder_has_a_layer_for_each_file_or_object(start, tmp_path):
    (folder := tmp_path / "files").mkdir()
    files = {
        "huts.KML": KML.encode(),
        "map.kmz": zipped({"doc.kml": KML}),
        "walk.gpx": GPX.format(version="1.1", link="").encode(),
        "land.topojson": topology().encode(),
        "packed.json.gz": gzip.compress(topology().encode()),
        "wells.csv.gz": gzip.compress(b"x,y\n500000,5000000\n"),
        "wells.prj": b"EPSG:32633",
        "backup.tar.gz": gzip.compress(bytes(999)),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    server = start(folder)
    ids = [
        "huts",
        "land-towns",
        "land-zones",
        "map",
        "packed-towns",
        "packed-zones",
        "walk",
        "wells",
    ]
    assert sorted(layer["id"] for layer in server.get("/layers").json()["layers"]) == ids
    assert all(server.get(f"/layers/{name}").json()["feature_count"] for name in ids)
    assert server.get("/layers/wells").json()["crs"] == "EPSG:32633"


def test_small_files_that_describe_much_are_held_to_the_limits(start):
    server = start("--max-vertices", "100000", "--max-unzipped", "1MiB")
    line = {"type": "LineString", "arcs": [0] * 5000}
    repeated = {"type": "Topology", "objects": {"a": line}, "arcs": [[[0, 0]] * 5000]}
    for body, limit in [
        (json.dumps(repeated), "--max-vertices"),
        (kml("<Folder>" * 100_000), "--max-nesting"),
        (kml(placemark("a", "<MultiGeometry>" * 100_000)), "--max-nesting"),
        (gzip.compress(b"lon,lat\n" + b"1,2\n" * 300_000), "--max-unzipped"),
    ]:
        assert limit in server.problem("PUT", "/layers/refused", 413, data=body)
    thrice = gzip.compress(gzip.compress(gzip.compress(b"lon,lat\n1,2")))
    assert "packed three times" in refusal(server, thrice)


def test_xml_entities_are_never_expanded(server, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("secret")
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    start = f'<!DOCTYPE kml [<!ENTITY e0 SYSTEM "{secret.as_uri()}">{laughs}]>'
    layer = server.send(start + kml(placemark("&e0;&e12;")))
    assert column(layer, "Name") == ["&e0;&e12;"] and "not expanded" in notes(layer)


@for_corpus("vector-more/*")
def test_corpus(server, path):
    tables = [(name, load(path, layer=name)) for name, _ in pyogrio.list_layers(path)]
    for name, wanted in tables:
        if len(wanted):
            assert_like_gdal(server.upload(path, table=name), wanted, 1e-12)
    layer = server.upload(path)
    drawn = sum(len(wanted) for name, wanted in tables if not name.endswith("_points"))
    assert layer.get().json()["feature_count"] == drawn
    assert rgba(layer.tile(layer.centre_tile()))[..., 3].any()


def test_a_served_folder_passes_over_files_without_features(start, tmp_path):
    (folder := tmp_path / "files").mkdir()
    staff = b"name,town\nAl,Bern\nBo,Chur\n"
    files = {
        "staff.csv": staff,
        "budget.tsv": b"item\tcost\npen\t1\n",
        "old.csv.gz": gzip.compress(staff),
        "sent.zip": zipped({"staff.csv": staff}),
        "tile.kml": kml("<GroundOverlay/>").encode(),
        "indoors.gpx": b"<gpx></gpx>",
        "wells.csv": b"lon,lat\n1,2\n",
        "broken.csv": b"lon,lat\neast,north\n",
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    layers = start(folder).get("/layers").json()["layers"]
    assert {layer["id"]: "error" in layer for layer in layers} == {"broken": True, "wells": False}
    with pytest.raises(AssertionError, match="no coordinates"):
        start(folder / "staff.csv")


def test_a_zipped_table_with_one_column_of_coordinates_does_not_hide_the_main_data(server):
    sites = 'name,"lat, lon"\nsite,"2.5, 1.5"\n'
    body = zipped({"wells.csv": "name,lon,lat\nwell,1,2\n", "sites.csv": sites})
    layer = server.send(body)
    assert column(layer, "name") == ["well"] and '"sites.csv"' in notes(layer)
    assert column(server.send(body, table="sites.csv"), "name") == ["site"]
    assert column(server.send(zipped({"sites.csv": sites})), "name") == ["site"]


def test_gzipped_tables_without_coordinates_are_not_datasets_of_a_zip(server):
    members = {"a.kml": kml(placemark("hut")), "log.csv.gz": gzip.compress(b"day,cost\n1,2\n")}
    assert column(server.send(zipped(members)), "Name") == ["hut"]


def test_gpx_with_decimal_commas(server):
    layer = server.send('<gpx><wpt lat="47,25" lon="-8,5"/></gpx>')
    assert exported(layer).geometry[0].coords[0] == (-8.5, 47.25)


def test_a_topology_whose_transform_is_not_finite_is_refused(server):
    topology = {
        "type": "Topology",
        "transform": {"scale": [float("nan"), 1], "translate": [0, 0]},
        "objects": {"road": {"type": "LineString", "arcs": [0]}},
        "arcs": [[[0, 0], [1, 1]]],
    }
    assert '"scale"' in server.problem("PUT", "/layers/refused", 422, data=json.dumps(topology))
