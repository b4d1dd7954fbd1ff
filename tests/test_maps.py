"""MapLibre styles as layers. tests/browser/test_map_styles.py compares them with MapLibre."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import shapely
from support import maps, seeding
from support.features import geojson
from support.maps import ICONS, PAPER, TILE, TOWN, difference, layer, picture, stitched, style
from support.origin import web_server
from support.programs import need_corpus
from support.server import MERCATOR, Layer, Server, rgba, wait_until
from support.towns import buildings, city_tile

NAMES = layer("symbol", "wells", layout={"text-field": "{name}", "text-size": 12})
DASHED = layer("line", "roads", {"width": 3, "dasharray": [3, 2], "offset": 8})
RED = [255, 0, 0, 255]


@pytest.fixture(scope="module")
def town(binary, backend, tmp_path_factory):
    flags = ["--backend", backend, "--gpu-memory", "1GiB"]
    allowed = ["--allow", tmp_path_factory.getbasetemp()]
    server = Server(binary, tmp_path_factory.mktemp("town") / "data", *flags, *allowed)
    maps.stock(server)
    yield server
    server.stop()


def count(image, colour):
    return (image == colour).all(axis=-1).sum()


def test_tiles_join_as_one_window(town, write, tmp_path):
    maps.stock(town, write)
    stripes = layer("fill", "blocks", {"pattern": "stripes"}, filter=["==", "use", "park"])
    sprite = maps.write_sprite(tmp_path)
    drawn = town.define(style(*TOWN, DASHED, stripes, NAMES, sprite=sprite))
    whole = picture(drawn)
    assert difference(stitched(drawn), whole).max() <= 1
    # An @2x tile shows the same zoom, in four times the pixels.
    halved = stitched(drawn, "@2x.png").reshape(512, 2, 512, 2, 4).mean(axis=(1, 3))
    assert np.abs(halved - whole).mean() < 3

    town.ask("PUT", "/layers/dem/style", json={"algorithm": "contours", "stroke_color": "red"})
    contours = layer("line", "dem?interval=100", {"color": "sienna"})
    terrain = town.define(style(PAPER, layer("hillshade", "dem"), contours))
    assert difference(stitched(terrain), picture(terrain)).max() <= 2
    assert count(picture(terrain), [160, 82, 45, 255]) > 100


def test_a_tiles_zoom_is_one_more_than_maplibres(town):
    drawn = town.define(style(layer("background", None, {"color": "red"}, minzoom=3, maxzoom=5)))
    shows = [rgba(drawn.get(f"/tiles/{z}/0/0.png"))[0, 0].tolist() == RED for z in range(8)]
    assert shows == [z in (4, 5) for z in range(8)]
    # The tiles of this set are half as wide in degrees.
    assert rgba(drawn.get("/tiles/WorldCRS84Quad/3/0/0@2x.png"))[0, 0].tolist() == RED
    assert not rgba(drawn.get("/tiles/WorldCRS84Quad/5/0/0.png")).any()


def test_features_are_drawn_by_layer_and_then_by_sort_key(town):
    squares = [maps.placed(shapely.box(0, 0, 512, 512))] * 3
    ranked = town.send(geojson(squares, colour=["red", "blue", "lime"], rank=[9, 1, 2])).name
    fill = layer("fill", ranked, {"color": ["get", "colour"]})
    by_rank = fill | {"layout": {"fill-sort-key": ["get", "rank"]}}
    tops = [
        picture(town.define(style(*layers)))[9, 9].tolist()
        for layers in ([fill], [by_rank], [by_rank, fill | {"filter": ["==", "rank", 1]}])
    ]
    assert tops == [[0, 255, 0, 255], RED, [0, 0, 255, 255]]


def test_a_hundred_layers_are_all_drawn(town):
    """Two sources take turns, so that no two layers are drawn together."""
    stripes = [maps.placed(shapely.box(5 * n, 0, 5 * n + 5, 512)) for n in range(100)]
    sources = [town.send(geojson(stripes, n=range(100))).name for _ in range(2)]
    layers = [
        layer("fill", sources[n % 2], {"color": f"rgb({n}, 0, 9)"}, filter=[">=", "n", n])
        for n in range(100)
    ]
    drawn = town.define(style(*layers))
    assert stitched(drawn)[300, 2:500:5].tolist() == [[n, 0, 9, 255] for n in range(100)]


def test_the_antimeridian_cuts_nothing(town):
    line = town.send(geojson([shapely.LineString([(170, 5), (-170, -5)])], "EPSG:4326")).name
    drawn = town.define(style(layer("line", line, {"width": 9}), layer("circle", line)))
    sides = np.hstack([rgba(drawn.get(f"/tiles/3/{x}/3.png")) for x in (7, 0)])
    west, south, east, north = MERCATOR.xy_bounds(7, 3, 3)
    across = drawn.get(
        f"/bbox/{west},{south},{2 * east - west},{north}/512x256.png", crs="EPSG:3857"
    )
    assert sides[:, :256].any() and difference(sides, rgba(across)).max() <= 1


def test_a_map_works_in_stacks_queries_and_wmts(town):
    drawn = town.define(style(*TOWN, name="Town"))
    described = drawn.get().json()
    assert (described["kind"], described["title"]) == ("map", "Town")
    assert (described["sources"], described["notes"]) == (["blocks", "roads", "wells"], [])
    assert np.array_equal(picture(Layer(town, f"wells,{drawn.name}")), picture(drawn))
    assert set(picture(drawn, opacity=0.4)[..., 3].flat) == {102}
    assert "this is a map" in drawn.problem("/tiles/0/0/0.png", 400, fill_color="red")

    point = maps.placed(shapely.Point(100, 20))
    found = drawn.get(f"/point/{point.x},{point.y}", crs="EPSG:3857").json()["layers"]
    assert [it["properties"] for it in found["blocks"]["features"]] == [
        {"use": "works", "pop": 150}
    ]
    assert set(drawn.get("/statistics").json()) == {"blocks", "roads", "wells"}
    assert drawn.name in drawn.get("/WMTSCapabilities.xml").text
    assert "is part of the map" in town.problem("DELETE", "/layers/roads", 409)


def test_a_legend_is_read_from_the_expressions(town):
    classes = ["step", ["get", "pop"], "white", 100, "gray", 500, "black"]
    layers = [
        layer("fill", "blocks", {"color": maps.BY_USE}, metadata={"tilery:legend": "Land use"}),
        layer("fill", "blocks", {"color": ["case", ["has", "pop"], classes, "pink"]}),
        layer("fill", "blocks", {"color": maps.BY_POP}, metadata={"tilery:units": "people"}),
        layer("line", "roads", {"color": "red"}, id="Roads"),
        layer("line", "roads", metadata={"tilery:legend": False}),
    ]
    drawn = town.define(style(PAPER, *layers))
    ramp, steps, uses, plain = drawn.get("/legend.json").json()["parts"]

    def listed(part):
        return [(entry["label"], entry["color"]) for entry in part["entries"]]

    assert (ramp["title"], ramp["units"], ramp["ramp"]["max"]) == ("pop", "people", 900)
    assert ramp["ramp"]["colors"][::255] == ["#ffffcc", "#880033"]
    assert listed(steps) == [
        ("under 100", "#ffffff"),
        ("100 to 500", "#808080"),
        ("500 or more", "#000000"),
    ]
    assert steps["missing"]["color"] == "#ffc0cb"
    assert uses["title"] == "Land use"
    assert listed(uses) == [("park", "#99cc99"), ("homes, works", "#d2b48c"), ("Other", "#c0c0c0")]
    assert listed(plain) == [("Roads", "#ff0000")]
    assert count(rgba(drawn.get("/legend.png")), RED) > 100


@pytest.mark.parametrize(
    ("ids", "params"),
    [
        ("blocks", {}),
        ("blocks", {"attribute": "pop", "colormap_name": "magma", "opacity": 0.8}),
        ("blocks", {"attribute": "pop", "classes": "jenks:4", "filter": "use != 'park'"}),
        ("blocks", {"attribute": "pop", "colormap": '{"25": "red", "50": "blue"}'}),
        ("blocks", {"attribute": "use", "stroke_color": "black", "stroke_dash": "4,2"}),
        ("roads", {"attribute": "class", "stroke_width": "lanes", "label": "name"}),
        ("wells", {"radius": "depth"}),
        ("wells", {"radius": 0, "label": "depth", "label_size": 30, "label_priority": "-depth"}),
        ("blocks,roads", {"roads.stroke_color": "red", "blocks.fill_color": "tan"}),
    ],
)
def test_parameters_and_their_style_json_draw_alike(town, ids, params):
    simple = Layer(town, ids)
    exported = town.define(simple.get("/style.json", **params).json())
    assert exported.get().json()["notes"] == []
    ours, theirs = picture(simple, **params), picture(exported)
    assert ours.any() and np.abs(maps.on_black(ours) - maps.on_black(theirs)).mean() < 0.6


def test_a_style_json_can_be_edited_and_sent_back(town):
    drawn = town.define(style(*TOWN, layer("line", "roads?filter=lanes>4", {"width": 20})))
    served = drawn.get("/style.json").json()
    for source in served["sources"].values():
        address = source["tiles"][0].format(z=TILE.z, x=TILE.x, y=TILE.y)
        assert town.get(address.removeprefix(town.url)).content
    assert [it.get("source-layer") for it in served["layers"][:2]] == [None, "blocks"]
    assert np.array_equal(picture(town.define(served)), picture(drawn))


def test_what_is_not_drawn_is_noted_by_name(town):
    layers = [
        layer("line", "roads", {"blur": 2, "colour": "red"}, id="soft", filter=["has", "lane"]),
        layer("heatmap", "wells", id="heat"),
        layer("fill", "blocks,roads", id="lakes", **{"source-layer": "water"}),
        layer("symbol", "wells", id="pins", layout={"icon-image": "pin"}),
    ]
    assert town.define(style(*layers, terrain={"source": "dem"})).get().json()["notes"] == [
        "a heatmap layer is not drawn (in heat)",
        "line-blur is ignored (in soft)",
        "line-colour is ignored (in soft)",
        'nothing is drawn of "water", which the source "vector blocks,roads" lacks (in lakes)',
        'roads has no field "lane" (in soft)',
        "terrain is ignored",
        "icons and patterns are not drawn, as there is no sprite",
    ]


def test_what_is_only_approximated_or_lies_in_an_expression_is_noted(town):
    dashes = ["step", ["zoom"], ["literal", [2, 1]], 9, ["literal", [1] * 10]]
    names = {
        "text-field": "{name}",
        "text-font": ["step", ["zoom"], ["literal", ["DejaVu Sans"]], 9, ["literal", ["Nosuch"]]],
        "text-overlap": "cooperative",
        "text-offset": [2, 1],
        "text-variable-anchor": ["left", "top"],
    }
    layers = [
        layer("line", "roads", {"dasharray": dashes}, id="paths", minZoom=9),
        layer("symbol", "wells", id="names", layout=names),
        layer("raster", "blocks", {"resampling": {"stops": [[0, "nearest"]]}}, id="image"),
    ]
    assert town.define(style(*layers)).get().json()["notes"] == [
        '"minZoom" is ignored, as no layer has such a key (in paths)',
        "DejaVu Sans stands in for Nosuch, which is not installed (in names)",
        "line-dasharray is ignored: it may have up to 8 lengths, none negative (in paths)",
        "raster-resampling cannot be an expression, and is ignored (in image)",
        "text-offset is taken as a text-radial-offset of its longer side (in names)",
        "text-overlap: cooperative is taken as never (in names)",
    ]


def test_images_that_the_sprite_lacks_are_noted_by_name(town, tmp_path):
    by_kind = ["match", ["get", "kind"], "red", "red", "blue", "pin", ""]
    layers = [
        layer("fill", "blocks", {"pattern": "hatch"}),
        layer("symbol", "wells", layout={"icon-image": by_kind}),
        layer("symbol", "wells", layout={"icon-image": "{kind}-15"}),
    ]
    drawn = town.define(style(*layers, sprite=maps.write_sprite(tmp_path)))

    def notes(*names):
        return [f'the sprite has no image "{name}"' for name in names]

    assert drawn.get().json()["notes"] == notes("hatch", "pin")
    picture(drawn)
    assert drawn.get().json()["notes"] == notes("blue-15", "hatch", "pin", "red-15")


def test_icons_on_lines_are_noted_where_they_differ(town, tmp_path):
    arrows = {"symbol-placement": "line", "icon-image": "red"}
    shields = arrows | {"text-field": "{name}", "icon-rotation-alignment": "viewport"}
    layers = [
        layer("symbol", "roads", id="arrows", layout=arrows)
        | {"paint": {"icon-translate": [0, 4]}},
        layer("symbol", "roads", id="mixed", layout=shields),
        layer("symbol", "roads", layout=shields | {"text-rotation-alignment": "viewport"}),
    ]
    turned, level = (
        town.define(style(*layers, sprite=maps.write_sprite(tmp_path))).get().json()["notes"]
    )
    assert turned == "icon-translate turns with the line (in arrows)"
    assert "both stay level" in level and level.endswith("(in mixed)")


def test_overlap_overrides_allow_overlap(town, tmp_path):
    points = [maps.placed(shapely.Point(x, 99)) for x in (99, 105)]
    pair, sprite = town.send(geojson(points)).name, maps.write_sprite(tmp_path)

    def covered(more):
        layout = {"icon-image": "red", "icon-allow-overlap": True} | more
        drawn = town.define(style(layer("symbol", pair, layout=layout), sprite=sprite))
        return count(picture(drawn), ICONS["red"])

    assert [covered({}), covered({"icon-overlap": "never"})] == [18 * 12, 12 * 12]


@pytest.mark.parametrize(
    "uniform",
    [
        layer("fill", "blocks", {"color": "#f008", "outline-color": "navy", "translate": [3, 5]}),
        layer("line", "blocks", {"width": 1.2}),
        layer("line", "roads", {"width": 7, "opacity": 0.5}, layout=maps.ROUND),
        layer("circle", "wells", {"radius": 9, "color": "gold", "stroke-width": 2}),
    ],
    ids=lambda each: each["type"],
)
def test_a_layer_of_one_symbol_looks_as_if_each_feature_were_evaluated(town, uniform):
    """Without a filter, the layer is drawn as rendering parameters are."""
    each = uniform | {"filter": ["!has", "absent"]}
    quick, evaluated = (town.define(style(PAPER, it)) for it in (uniform, each))
    for suffix in (".png", "@2x.png"):
        assert stitched(quick, suffix).std(axis=(0, 1)).max() > 10
        assert np.array_equal(stitched(quick, suffix), stitched(evaluated, suffix))


def test_an_image_evaluates_a_bounded_number_of_terms(town):
    rows = "lon,lat,lanes\n" + "10.5,45.5,1\n" * 15_000
    crowd = town.send(rows).name
    drawn = town.define(style(*[layer("circle", crowd, filter=[">", doubling(14), 0])] * 10))
    assert "terms for each of 15000 features" in drawn.problem("/tiles/0/0/0.png", 413)


def doubling(times):
    """An expression with two to the power `times` terms, once its variables are written out."""
    inner = ["var", "a"]
    for _ in range(times):
        inner = ["let", "a", ["+", ["var", "a"], ["var", "a"]], inner]
    return ["let", "a", ["get", "lanes"], inner]


MANY_ZOOMS = {"property": "lanes", "stops": [[{"zoom": n / 4, "value": 1}, 1] for n in range(65)]}
FLAT_LATER = ["step", ["zoom"], "round", 9, "flat"]
LONG_FILTER = layer("line", "roads", id="long", filter=["==", "name", "x" * 100_000])
REFERRING = [{"type": "line", "ref": "long"}] * 50


@pytest.mark.parametrize(
    ("faulty", "words"),
    [
        (
            style(layer("line", "roads", {"color": "reed"})),
            '"line0": line-color: "reed" is not a color',
        ),
        (style(layer("line", "roads", {"width": "2"})), 'line-width: "2" is not a number'),
        (style(layer("line", "roads", {"width": ["gte", "lanes"]})), 'no operator "gte"'),
        (style(layer("line", "roads", {"width": ["step", ["zoom"], 1, 5, 2, 4, 3]})), "ascending"),
        (style(layer("line", "roads", {"width": {"stops": []}})), 'needs "stops"'),
        (style(layer("line", "roads", {"width": doubling(19)})), "terms"),
        (style(layer("line", "roads", {"width": doubling(16)})), "terms for one feature"),
        (style(layer("line", "roads", {"width": MANY_ZOOMS})), "over 64 zooms"),
        (style(LONG_FILTER, *REFERRING), 'bytes through "ref"'),
        (style(layer("line", "roads", layout={"line-cap": "flat"})), "butt, round, square"),
        (style(layer("line", "roads", layout={"line-cap": FLAT_LATER})), '"flat" is not one of'),
        (style(layer("line", "roads", filter=["within", {}])), '"within" is not supported'),
        (style(layer("polygon", "blocks")), 'no layer type "polygon"'),
        (style(layer("line", "rods")), '"rods" cannot be in the map'),
        (style(layer("line", "roads?filter=lane>1")), "lane"),
        (style(layer("hillshade", "roads")), "has no heights"),
        (style(PAPER | {"id": "a"}, PAPER | {"id": "a"}), 'two layers have the id "a"'),
        (style(*[PAPER] * 1001), "the limit is 1000"),
        (style(PAPER, version=7), "must be 8"),
        (style(layer("line", "roads"), sources={}), "there is no source"),
        (
            style(
                layer("line", "roads"),
                sources={"vector roads": {"type": "vector", "url": "a.json"}},
            ),
            "tilery://ID",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_style_is_refused_with_its_cause(town, faulty, words):
    assert words in town.problem("PUT", "/layers/faulty", 422, json=faulty)


def test_a_style_as_people_save_it(town):
    text = json.dumps(style(*TOWN[:2], name="Bodø"), indent=2, ensure_ascii=False, sort_keys=True)
    clean = picture(town.send(text.encode()))
    for saved in (text.encode("utf-8-sig"), text.replace("\n", "\r\n").encode()):
        assert np.array_equal(picture(town.send(saved)), clean)
    with_comma = text.replace('"version": 8', '"version": 8,').encode()
    refusal = town.problem("PUT", "/layers/faulty", 422, data=with_comma)
    assert "MapLibre style" in refusal and re.search(r"line \d+", refusal)


def test_a_real_style_loads_once_its_source_is_renamed(start):
    real = json.loads(need_corpus("styles/*basic.json")[0].read_text())
    server, files = start(), maps.vector_files()
    server.send(files["blocks"], "water")
    server.send(files["roads"].replace('"main"', '"primary"'), "transportation")
    real["sources"]["openmaptiles"]["url"] = "tilery://water,transportation"
    drawn = server.define(real)
    # Its water and its primary roads, whose colours it gives in HSL.
    assert count(picture(drawn), [148, 193, 225, 255]) > 100_000
    assert count(picture(drawn), [255] * 4) > 500
    assert any('"building"' in note for note in drawn.get().json()["notes"])


def icon_style(sprite):
    layout = {"icon-image": ["coalesce", ["image", "none"], ["image", ["get", "kind"]]]}
    return style(layer("symbol", "wells", layout=layout), sprite=sprite)


def test_a_sprite_is_read_only_where_it_is_allowed(start, tmp_path):
    folder = tmp_path / "icons"
    folder.mkdir()
    local = maps.write_sprite(folder)
    with web_server(folder) as origin:
        sprites = (local, f"{origin.url}/sprite")
        server = start()
        maps.stock(server)
        for sprite in sprites:
            assert "--allow" in server.problem("PUT", "/layers/icons", 403, json=icon_style(sprite))
        assert origin.requests == []
        server = start("--allow", folder, "--allow", origin.url)
        for sprite in sprites:
            drawn = server.define(icon_style(sprite))
            assert all(count(picture(drawn), colour) > 18 * 100 for colour in ICONS.values())
            address = drawn.get("/style.json").json()["sprite"][0]["url"].removeprefix(server.url)
            assert (
                server.get(f"{address}@2x.png").content == (folder / "sprite@2x.png").read_bytes()
            )
    (folder / "sprite.json").write_text('{"red": {"x": 30, "y": 0, "width": 12, "height": 12}}')
    assert "outside" in server.problem("PUT", "/layers/icons", 422, json=icon_style(local))


def test_a_style_is_served_in_place_and_follows_its_file(start, tmp_path):
    folder = tmp_path / "town"
    folder.mkdir()
    maps.write_sprite(folder)
    (folder / "wells.geojson").write_text(maps.vector_files()["wells"])
    (folder / "atlas.json").write_text(json.dumps(icon_style("sprite")))
    drawn = Layer(start(folder), "atlas")
    assert count(picture(drawn), ICONS["red"]) > 1000
    (folder / "atlas.json").write_text(
        json.dumps(style(layer("circle", "wells", {"color": "red"})))
    )
    wait_until(lambda: count(picture(drawn), RED) > 1000)
    (folder / "wells.geojson").write_text(geojson([maps.placed(shapely.Point(9, 9))]))
    wait_until(lambda: 0 < count(picture(drawn), RED) < 100)


def test_a_style_is_declared_or_given_to_a_command(start, binary, tmp_path):
    (tmp_path / "wells.geojson").write_text(maps.vector_files()["wells"])
    (tmp_path / "icons.json").write_text(json.dumps(icon_style("sprite")))
    maps.write_sprite(tmp_path)
    settings = tmp_path / "tilery.toml"
    settings.write_text(
        '[layers.wells]\nurl = "wells.geojson"\n[layers.pins]\nurl = "icons.json"\n'
    )
    drawn, out = Layer(start("--config", settings), "pins"), tmp_path / "out.mbtiles"
    seed = seeding.Seeder(binary, tmp_path / "data")
    seed(tmp_path / "icons.json", out, "--zoom", TILE.z, "--config", settings)
    seeding.assert_same_pixels(seeding.in_mbtiles(out), seeding.served_around(drawn, [TILE.z]))


def test_a_stored_map_is_seeded_and_follows_its_layers(start, binary, tmp_path):
    server = start()
    maps.stock(server)
    name = server.define(style(*TOWN[1:], NAMES)).name
    drawn, zooms = Layer(start(), name), [TILE.z, TILE.z + 2]
    for zoom in zooms:
        out = tmp_path / f"{zoom}.mbtiles"
        seeding.Seeder(binary, tmp_path / "data")(name, out, "--zoom", zoom)
        seeding.assert_same_pixels(seeding.in_mbtiles(out), seeding.served_around(drawn, [zoom]))
    before = picture(drawn)
    drawn.server.ask("PUT", "/layers/blocks/style", json={"filter": "pop > 400"})
    assert picture(drawn)[20, 20, 3] == 0 < before[20, 20, 3]


@pytest.mark.parametrize(("features", "zooms"), [(3000, (9, 14)), (110_000, (6,))])
def test_a_layer_on_disk_is_drawn_as_in_memory(start, features, zooms):
    buildings(features).to_parquet(file := io.BytesIO())
    by_use = {"color": ["match", ["get", "use"], "house", "red", "blue"]}
    tall = ["all", [">", "height", 30], ["in", "use", "shop", "school"]]
    styles = [
        style(layer("fill", "city", by_use)),
        style(
            layer("fill", "city", by_use, filter=tall),
            layer("line", "city", filter=["==", "floors", 3]),
        ),
    ]
    images = []
    for size in ("1GiB", "1"):
        server = start("--max-in-memory-file", size)
        server.send(file.getvalue(), "city")
        drawn = [server.define(each) for each in styles]
        images.append([rgba(it.tile(city_tile(zoom))) for it in drawn for zoom in zooms])
    assert any((server.data / "derived").glob("*.features"))
    for in_memory, on_disk in zip(*images, strict=True):
        # In a crowded tile, small features are merged, and keep their area.
        total = in_memory[..., 3].sum()
        assert total > 0 and on_disk[..., 3].sum() == pytest.approx(total, rel=0.1)
        assert features > 100_000 or difference(in_memory, on_disk).mean() < 0.1


def test_the_styles_of_the_manual_draw_all_that_they_ask(cpu_server):
    server = cpu_server
    area, fields = (
        [shapely.box(0, 0, 9e5, 9e5)],
        {"NAME": ["Coffee"], "STATE": ["AL"], "rate": [0.1], "population": [9]},
    )
    for name in ("counties", "states", "districts"):
        server.send(geojson(area, **fields), name)
    pages = [Path(__file__).parent.parent / f"docs/{name}.md" for name in ("map-styles", "maps")]
    examples = [re.search(r"```json\n(.*?)```", page.read_text(), re.S)[1] for page in pages]
    for drawn in (server.send(it.encode()) for it in examples):
        assert drawn.get().json()["notes"] == []
        assert rgba(drawn.get("/preview.png", max_size=200)).std(axis=(0, 1)).max() > 10
