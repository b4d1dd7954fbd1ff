"""Styles drawn by MapLibre GL and by Tilery, and expressions evaluated by both."""

import base64
import json
import subprocess

import numpy as np
import pytest
import shapely
from support import maps
from support.features import geojson
from support.maps import BOUNDS, BY_POP, PAPER, ROUND, TILE, TOWN, layer, style
from support.programs import need
from support.server import MERCATOR, Layer, rgba

PAGE = """<!doctype html><link rel="icon" href="data:,">
<div id="map" style="width: 512px; height: 512px"></div>
<script type="module">
  import { Map } from "%s/maplibre-gl/dist/maplibre-gl.mjs";
  let map;
  window.draw = async (style, center, zoom) => {
    const canvasContextAttributes = { preserveDrawingBuffer: true };
    const options = { center, zoom, fadeDuration: 0, attributionControl: false };
    if (map) map.setStyle(style, { diff: false });
    map ??= new Map({ container: "map", style, canvasContextAttributes, ...options });
    await map.once("idle");
    return map.getCanvas().toDataURL();
  };
</script>"""

TINTS = ["interpolate", ["linear"], ["elevation"], 200, "#264", 500, "#ec8", 1000, "#fff"]
ADJUSTED = {"saturation": -0.4, "contrast": 0.2, "hue-rotate": 40, "brightness-min": 0.1}
LIGHTS = {
    "illumination-direction": [300, 20],
    "shadow-color": ["#204", "#040"],
    "highlight-color": ["#fff", "#fd8"],
}


def styles(sprite):
    """By name, the layers of each style."""
    icons = {"icon-image": "{kind}", "icon-allow-overlap": True, "icon-offset": [10, 0]}
    return {
        "town": style(*TOWN),
        "lines": style(
            PAPER,
            layer("fill", "blocks", {"color": BY_POP, "translate": [4, 6]}, filter=["has", "pop"]),
            layer("line", "blocks", {"color": "teal", "width": 3, "offset": 4}, maxzoom=12.5),
            layer("line", "blocks", {"color": "red", "width": 9}, minzoom=12.5),
            layer("line", "roads", {"width": 3, "gap-width": 8}, filter=["==", "class", "main"]),
            layer("line", "roads", {"width": 12, "color": "#c60"}, filter=["==", "class", "lane"]),
            layer(
                "line", "roads", {"width": 5, "offset": -9}, layout=ROUND, filter=["<", "lanes", 2]
            ),
        ),
        "sprite": style(
            PAPER,
            layer("fill", "blocks", {"pattern": "stripes"}, filter=["==", ["get", "use"], "park"]),
            layer("symbol", "wells", layout=icons),
            sprite=sprite,
        ),
        "relief": style(
            layer("color-relief", "dem", {"color": TINTS}),
            layer("hillshade", "dem", {"exaggeration": 0.7, "accent-color": "#530"}),
        ),
        "raster": style(
            PAPER, layer("raster", "dem?colormap_name=terrain", ADJUSTED | {"opacity": 0.8})
        ),
        **{
            method: style(PAPER, layer("hillshade", "dem", LIGHTS | {"method": method}))
            for method in ("basic", "combined", "igor", "multidirectional")
        },
    }


# Layers with parameters, whose style.json must look as their tiles do.
QUERIES = {
    "blocks": "attribute=pop&classes=quantile:4&colormap_name=ylorrd&filter=pop!=50",
    "blocks,roads,wells": "blocks.attribute=use&roads.stroke_width=lanes&wells.radius=depth"
    "&wells.attribute=depth",
}


@pytest.fixture
def maplibre(visit, host, modules, tmp_path):
    """The function that gives MapLibre's picture of the town, from a layer's style.json."""
    (tmp_path / "index.html").write_text(PAGE % host(modules))
    page = visit(host(tmp_path)).page
    page.wait_for_function("'draw' in window")
    centre = MERCATOR.lnglat((BOUNDS.left + BOUNDS.right) / 2, (BOUNDS.top + BOUNDS.bottom) / 2)

    def draw(served, query=""):
        address = f"{served.server.url}{served.path}/style.json?{query}"
        drawn = page.evaluate("args => draw(...args)", [address, list(centre), TILE.z])
        return maps.decoded(base64.b64decode(drawn.partition(",")[2]))

    return draw


def test_maplibre_draws_the_same_pictures(start, write, maplibre, tmp_path):
    server = start("--allow", tmp_path)
    maps.stock(server, write)
    cases = {name: server.define(it) for name, it in styles(maps.write_sprite(tmp_path)).items()}
    cases |= {f"{ids}?{query}": Layer(server, ids) for ids, query in QUERIES.items()}
    errors = {}
    for name, served in cases.items():
        query = name.partition("?")[2]
        theirs = maplibre(served, query)
        ours = maps.picture(served, **dict(pair.split("=", 1) for pair in query.split("&") if pair))
        apart = np.abs(maps.on_black(ours) - maps.on_black(theirs)).max(axis=-1)
        assert theirs.std(axis=(0, 1)).max() > 10, name
        errors[name] = (apart.mean().round(2), (apart > 64).mean().round(4))
    # MapLibre smooths a polygon's edge with a line on one side of it, and Tilery by its coverage.
    assert all(mean < 4 and far < 0.025 for mean, far in errors.values()), errors


SIDES = ["left", "right", "top", "bottom", "top-left", "top-right", "bottom-left", "bottom-right"]
ICON_LAYOUTS = [
    {},
    *({"anchor": side, "size": 2} for side in SIDES),
    {"size": 0.5},
    {"size": ["/", ["get", "n"], 4]},
    {"offset": [9, -5]},
    {"offset": [9, -5], "size": 2, "anchor": "bottom"},
    {"offset": [9, -5], "size": 2, "anchor": "left", "rotate": 60},
    {"translate": [20, 10], "size": 2},
    {"translate": [20, 10], "size": 2, "offset": [5, 0], "rotate": 90},
]


def test_icons_lie_where_maplibres_do(start, maplibre, tmp_path):
    """Each layout has a square of the picture. Half the icon is clear, so that its angle shows."""
    server, squares = start("--allow", tmp_path), list(np.ndindex(4, 4))
    points = [maps.placed(shapely.Point(128 * x + 64, 128 * y + 64)) for y, x in squares]
    server.send(geojson(points, n=range(len(points))), "points")
    layers = []
    for n, properties in enumerate(ICON_LAYOUTS):
        layout = {f"icon-{name}": value for name, value in properties.items()}
        paint = {"icon-translate": layout.pop("icon-translate", [0, 0])}
        layout["icon-image"] = "stripes"
        layers.append(layer("symbol", "points", layout=layout, filter=["==", "n", n]))
        layers[-1]["paint"] = paint
    served = server.define(style(*layers, sprite=maps.write_sprite(tmp_path)))

    def measured(picture, y, x):
        """The icon's centroid, and its standard deviation along each axis, in pixels."""
        alpha = picture[128 * y :, 128 * x :, 3][:128, :128].ravel()
        pixels = np.indices((128, 128)).reshape(2, -1)
        spread = np.sqrt(np.diag(np.cov(pixels, fweights=alpha)))
        return np.average(pixels, axis=1, weights=alpha), spread

    pictures = maps.picture(served), maplibre(served)
    for properties, square in zip(ICON_LAYOUTS, squares, strict=True):
        ours, theirs = (measured(picture, *square) for picture in pictures)
        # Tilery puts an icon on whole pixels, and the two smooth its edges differently.
        assert ours[0] == pytest.approx(theirs[0], abs=1), properties
        assert ours[1] == pytest.approx(theirs[1], abs=0.4), properties


PROPERTIES = [
    {"n": 0, "x": 2.5, "s": "Tromsø", "b": True, "c": "#f80"},
    {"n": 1, "x": -1234.565, "s": "12", "b": False, "c": "teal"},
    {"n": 2, "x": 1e21, "s": "", "c": "no colour"},
    {"n": 3, "s": "a,b,c"},
    {"n": 4, "x": 0.0},
]
N, X, S, B, C = (["get", name] for name in "nxsbc")
ZOOM = 7.5


def rounded(number):
    return ["round", ["*", 1e6, number]]


VALUES = [
    *(X, S, B, ["id"], ["geometry-type"], ["has", "x"], ["get", "absent"], ["typeof", X]),
    *(
        [operator, N, 2]
        for operator in ("==", "!=", "<", "<=", ">", ">=", "+", "-", "*", "/", "%", "^")
    ),
    *([operator, X] for operator in ("-", "abs", "ceil", "floor", "round", "to-boolean", "number")),
    *(
        rounded([name, ["/", N, 5]])
        for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sqrt")
    ),
    *(rounded([name, N]) for name in ("ln", "log2", "log10")),
    *([operator, S] for operator in ("upcase", "downcase", "length", "to-number", "to-boolean")),
    ["<", S, "b"],
    ["<", S, X],
    ["==", S, 12],
    ["min", N, 3, 2],
    ["max", X, 1],
    *([operator, 1, ["/", N, N]] for operator in ("min", "max")),
    ["!", B],
    ["all", [">", N, 0], B],
    ["any", B, [">", N, 3]],
    ["coalesce", X, S, "none"],
    ["string", S, "none"],
    ["to-number", S, X, 7],
    ["concat", S, " ", X, B, None],
    ["case", [">", N, 3], "high", B, "true", "other"],
    ["match", S, ["12", ""], "short", "Tromsø", "town", "other"],
    ["match", X, 0, "zero", "other"],
    ["step", X, "low", 0, "middle", 2.5, "high"],
    rounded(["interpolate", ["exponential", 2], N, 1, 10, 4, 50]),
    ["round", ["interpolate", ["cubic-bezier", 0.4, 0, 0.6, 1], N, 0, 0, 5, 100]],
    ["interpolate", ["linear"], N, 0, ["literal", [0, 8]], 4, ["literal", [4, 0]]],
    [
        "let",
        "a",
        N,
        ["let", "b", ["*", ["var", "a"], 2], "a", 9, ["+", ["var", "a"], ["var", "b"]]],
    ],
    ["in", "m", S],
    ["in", N, ["literal", [1, 3]]],
    ["index-of", "b", S],
    ["index-of", N, ["literal", [3, 1, 3]], 1],
    ["slice", S, 1, -1],
    ["slice", ["literal", [1, 2, 3]], N],
    ["at", N, ["literal", ["a", "b"]]],
    ["get", ["string", S], ["literal", {"12": 5}]],
    ["get", ["at", N, ["literal", ["x", "s", "c"]]]],
    ["get", "x", ["properties"]],
    ["join", ["split", S, ","], "+"],
    ["number-format", ["min", X, 1e6], {"locale": "en-US", "max-fraction-digits": 1}],
    ["number-format", N, {"locale": "en-US", "min-fraction-digits": 2}],
    ["number-format", ["*", N, 2.1e13], {"locale": "en-US"}],
    ["number-format", ["+", N, 7.995], {"locale": "en-US", "max-fraction-digits": 2}],
    ["number-format", ["/", N, 10], {"locale": "en-US", "max-fraction-digits": 20}],
    ["to-color", C, "black"],
]
RAMP = [[0, "#f00"], [2, "hsl(200, 80%, 40%)"], [4, "white"]]
COLOURS = [
    C,
    ["rgb", ["*", 60, N], 100, 0],
    ["coalesce", C, "olive"],
    ["interpolate", ["linear"], ["zoom"], 5, "red", 10, ["to-color", C, "blue"]],
    ["step", ["zoom"], "red", 7.25, "green", 8, "blue"],
    *(
        [f"interpolate{space}", ["linear"], N, *(item for stop in RAMP for item in stop)]
        for space in ("", "-lab", "-hcl", "-oklab", "-oklch")
    ),
    {"base": 1.6, "stops": [[5, "red"], [10, "blue"]]},
    {"type": "interval", "stops": [[5, "red"], [7, "green"], [10, "blue"]]},
    {"property": "n", "stops": RAMP, "colorSpace": "lab"},
    {"property": "x", "stops": RAMP, "type": "interval", "default": "pink"},
    {"property": "s", "type": "categorical", "stops": [["12", "red"]], "default": "pink"},
    {"property": "b", "type": "categorical", "stops": [[True, "red"], [False, "blue"]]},
    {"property": "c", "type": "identity"},
    {"property": "c", "type": "identity", "default": "pink"},
    {
        "property": "n",
        "stops": [
            [{"zoom": zoom, "value": value}, colour]
            for zoom, colours in ((5, ("red", "blue")), (10, ("white", "green")))
            for value, colour in zip((0, 4), colours, strict=True)
        ],
    },
]
FILTERS = [
    *([operator, "x", 0] for operator in ("==", "!=", "<", "<=", ">", ">=")),
    ["has", "x"],
    ["!has", "b"],
    ["in", "s", "12", "", 12],
    ["!in", "n", 1, 2],
    ["in", "b", True],
    ["==", "$type", "Polygon"],
    ["in", "$type", "Point", "LineString"],
    ["==", "$id", 3],
    ["any", [">", "s", 5], ["==", "n", 1]],
    ["none", ["<", "x", 0], ["==", "b", True]],
    ["all"],
    ["any", [">", X, 0], ["==", N, 3]],
    ["==", ["zoom"], 7],
    ["boolean", B, True],
]

EVALUATE = """
import { readFileSync } from "node:fs";
import * as spec from "@maplibre/maplibre-gl-style-spec";
const { values, colours, filters, properties, zoom } = JSON.parse(readFileSync(0, "utf8"));
console.warn = () => {};
const each = (use) => properties.map((properties, id) => use({ id, type: 3, properties }));
const fillColour = spec.latest.paint_fill["fill-color"];
const text = (value) => {
  const parsed = spec.createExpression(["to-string", value], "value");
  if (parsed.result !== "success") throw new Error(JSON.stringify([value, parsed.value]));
  return each((feature) => parsed.value.evaluate({ zoom }, feature));
};
const colour = (value) => {
  const parsed = spec.normalizePropertyExpression(value, "colour", fillColour);
  return each((feature) => (parsed.evaluate({ zoom }, feature) ?? spec.Color.black).rgb);
};
const keeps = (filter) =>
  each((it) => spec.featureFilter(filter, "filter").filter({ zoom: Math.floor(zoom) }, it));
console.log(JSON.stringify([values.map(text), colours.map(colour), filters.map(keeps)]));
"""


@pytest.fixture(scope="module")
def evaluated(modules):
    """What MapLibre's own package gives for each case and feature. A value that fails is None."""
    cases = {"values": VALUES, "colours": COLOURS, "filters": FILTERS}
    printed = subprocess.check_output(
        [need("node"), "--input-type=module", "--eval", EVALUATE],
        input=json.dumps(cases | {"properties": PROPERTIES, "zoom": ZOOM}).encode(),
        cwd=modules.parent,
    )
    return dict(zip(cases, json.loads(printed), strict=True))


def cells(server, layers):
    """The colour that each of some fill layers gives each feature, as a row of an image."""
    size = 40075016.68557849 / 512 / 2**ZOOM
    squares = [shapely.box(n * size, -size, (n + 1) * size, 0) for n in range(len(PROPERTIES))]
    columns = {name: [row.get(name) for row in PROPERTIES] for name in "nxsbc"}
    server.send(geojson(squares, **columns), "squares")
    for row, each in enumerate(layers):
        each["paint"]["fill-translate"] = [0, row]
    width, height = len(PROPERTIES), len(layers)
    path = f"/bbox/0,{-height * size},{width * size},0/{width}x{height}.png"
    return rgba(server.define(style(*layers)).get(path, crs="EPSG:3857"))


def test_expressions_have_maplibres_values(cpu_server, evaluated):
    def check(value, texts):
        expected = ["at", N, ["literal", [text or "" for text in texts]]]
        colour = ["case", ["==", ["to-string", value], expected], "lime", "red"]
        return layer("fill", "squares", {"color": colour})

    cases = list(zip(VALUES, evaluated["values"], strict=True))
    image = cells(cpu_server, [check(*case) for case in cases])
    # Where an expression fails, the colour is the default: black.
    for (value, texts), row in zip(cases, image, strict=True):
        expected = [[0, 255 * (text is not None), 0, 255] for text in texts]
        assert row.tolist() == expected, (value, texts)


def test_colours_are_maplibres(cpu_server, evaluated):
    image = cells(cpu_server, [layer("fill", "squares", {"color": it}) for it in COLOURS])
    for colour, expected, row in zip(COLOURS, evaluated["colours"], image, strict=True):
        assert maps.difference(row, np.int32(np.rint(255 * np.clip(expected, 0, 1)))).max() <= 1, (
            colour
        )


def test_filters_keep_what_maplibres_do(cpu_server, evaluated):
    image = cells(cpu_server, [layer("fill", "squares", filter=it) for it in FILTERS])
    for condition, expected, row in zip(FILTERS, evaluated["filters"], image, strict=True):
        assert (row[:, 3] > 128).tolist() == expected, condition
