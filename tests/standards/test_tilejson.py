"""TileJSON 3.0.0."""

import json
from urllib.parse import parse_qsl, urlsplit

import pyogrio
import pytest
from support.server import MERCATOR, rgba

LIMIT = 85.0511287798066


def centre_tile(site, document):
    tile = MERCATOR.tile(*document["center"][:2], document["center"][2])
    address = document["tiles"][0].format(z=tile.z, x=tile.x, y=tile.y)
    return site.get(address.removeprefix(site.url)), tile


@pytest.mark.parametrize(
    "path",
    [
        *(f"/layers/{name}" for name in ["photo", "pacific", "world", "poles", "plots", "well"]),
        "/layers/dem,plots",
        "/overlay/clip/dem/plots",
    ],
)
def test_a_map_opened_at_the_centre_shows_the_layer(site, path):
    document = site.get(f"{path}/tilejson.json").json()
    west, south, east, north = document["bounds"]
    lon, lat, zoom = document["center"]
    assert (document["tilejson"], document["scheme"]) == ("3.0.0", "xyz")
    assert document["tiles"] == [f"{site.url}{path}/tiles/{{z}}/{{x}}/{{y}}.png"]
    assert -180 <= west < east <= 180 and -LIMIT <= south < north <= LIMIT
    assert west <= lon <= east and south <= lat <= north
    assert 0 <= document["minzoom"] <= zoom <= document["maxzoom"] <= 30
    assert rgba(centre_tile(site, document)[0])[..., 3].any()


@pytest.mark.parametrize("name", ["pacific", "world", "poles"])
def test_all_longitudes_are_advertised(site, name):
    document = site.get(f"/layers/{name}/tilejson.json").json()
    assert document["bounds"][::2] == [-180, 180]
    assert name != "pacific" or abs(document["center"][0]) > 179


def test_the_style_is_passed_on_but_not_the_token(site):
    colours = json.dumps({"250": "#ff0000"})
    style = [("bidx", "1"), ("colormap", colours), ("v", "a&b=c d+e")]
    options = [
        ("tile_format", "webp"),
        ("tile_scale", "2"),
        ("maxzoom", "15"),
        ("access_token", "x"),
    ]
    document = site.ask("GET", "/layers/photo/tilejson.json", params=options + style).json()
    assert parse_qsl(urlsplit(document["tiles"][0]).query) == style
    assert document["maxzoom"] == 15
    reply, tile = centre_tile(site, document)
    direct = site.get(f"/layers/photo/tiles/{tile.z}/{tile.x}/{tile.y}@2x.webp", **dict(style))
    assert reply.content == direct.content


@pytest.mark.parametrize(
    ("query", "word"),
    [
        ("colormap_name=nothing", "colormap_name"),
        ("bidx=9", "bidx"),
        ("rescal=0,1", "rescale"),
        ("fill_color=red", "vector"),
        ("tile_format=gif", "tile_format"),
        ("tile_format=mvt", "vector"),
        ("minzoom=9&maxzoom=3", "minzoom"),
    ],
)
def test_a_bad_style_is_refused_at_once(site, query, word):
    assert word in site.problem("GET", f"/layers/photo/tilejson.json?{query}", 400)


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/layers/plots", {}),
        ("/layers/dem,plots,well", {}),
        ("/overlay/join/well/plots", {}),
        ("/overlay/join/well/plots", {"keep": "matched"}),
    ],
)
def test_vector_layers_are_those_of_the_tiles(site, tmp_path, path, query):
    document = site.get(f"{path}/tilejson.json", tile_format="mvt", **query).json()
    address = document["tiles"][0].format(**MERCATOR.tile(13.84, 47.98, 8)._asdict())
    (tile := tmp_path / "tile.mvt").write_bytes(site.session.get(address).content)
    kinds = {"O": "String", "b": "Boolean", "i": "Number", "f": "Number"}
    found = {}
    for name, _ in pyogrio.list_layers(tile):
        info = pyogrio.read_info(tile, layer=name)
        types = (
            kinds["O" if dtype == "object" else dtype.lstrip("u")[0]] for dtype in info["dtypes"]
        )
        found[name] = dict(zip(info["fields"], types, strict=True))
        del found[name]["mvt_id"]
    assert {layer["id"]: layer["fields"] for layer in document["vector_layers"]} == found


def test_bounds_hold_an_overlays_buffer(site):
    bounds = site.get("/overlay/difference/well/plots/tilejson.json", left_buffer=20_000)
    west, south, east, north = bounds.json()["bounds"]
    assert west < 13.84 - 0.268 and east > 13.84 + 0.268
    assert south < 47.98 - 0.18 and north > 47.98 + 0.18


def test_a_stack_credits_its_layers(site):
    document = site.get("/layers/dem,photo,plots/tilejson.json").json()
    assert document["attribution"] == "The dem makers; The photo makers"


@pytest.mark.parametrize("path", ["/layers/dem", "/layers/dem,plots", "/overlay/clip/dem/plots"])
def test_descriptions_link_to_the_standards(site, path):
    links = {link["rel"]: link["href"] for link in site.get(path).json()["links"]}
    assert site.get(links["tilejson"]).json()["tilejson"]
    assert "<Capabilities" in site.get(links["wmts"]).text
    assert path.startswith("/overlay") or site.get(links["ogc"]).json()["extent"]
