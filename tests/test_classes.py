"""Classed colours against mapclassify, and their legends."""

import json

import mapclassify
import numpy as np
import pytest
import rasterio
from shapely import box
from support.features import geojson, window
from support.server import rgba

SIDE = 16
SCHEMES = {
    "quantile": mapclassify.Quantiles,
    "jenks": mapclassify.FisherJenks,
    "equal": mapclassify.EqualInterval,
}
RANDOM = np.random.default_rng(7)
SAMPLES = {
    "skewed": np.exp(RANDOM.normal(9, 1.5, SIDE**2)).round(),
    "tied": RANDOM.choice([0, 0, 0, 0, 1, 2, 3, 5, 8, 40], SIDE**2).astype(float),
}
PLAIN = {"attribute": "v", "stroke_width": 0}

pytestmark = pytest.mark.filterwarnings("ignore:Numba not", "ignore:Not enough unique")


def squares(server, **columns):
    """A square of one pixel for each value, row by row from the top."""
    shapes = [box(x, SIDE - y - 1, x + 1, SIDE - y) for y, x in np.ndindex(SIDE, SIDE)]
    return server.send(geojson(shapes[: len(columns["v"])], **columns))


def colours_of(legend):
    return np.array([[*bytes.fromhex(entry["color"][1:]), 255] for entry in legend["entries"]])


def labels_of(layer, **params):
    return [entry["label"] for entry in layer.get("/legend.json", **params).json()["entries"]]


@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("kind", ["vector", "raster"])
def test_classes_agree_with_mapclassify(server, served, kind, scheme, sample):
    data, params = SAMPLES[sample], {"classes": f"{scheme}:5", "colormap_name": "ylorrd"}
    if kind == "vector":
        layer, params = squares(server, v=data.tolist()), params | PLAIN
        image = window(layer, "png", SIDE, **params)
    else:
        layer, source = served(data.reshape(SIDE, SIDE).astype("int32"))
        image = layer.native(source, "png", **params)
    due, legend = SCHEMES[scheme](data, 5), layer.get("/legend.json", **params).json()
    np.testing.assert_allclose([entry["max"] for entry in legend["entries"]], due.bins)
    assert legend["entries"][0]["min"] == data.min()
    assert len({*map(tuple, colours_of(legend))}) == len(due.bins)
    assert np.array_equal(rgba(image).reshape(-1, 4), colours_of(legend)[due.yb])


def test_listed_breaks_are_open_where_the_data_goes_beyond_them(server):
    layer = squares(server, v=[-5, 0, 10, 10.5, 50, 70, None])
    params = PLAIN | {"classes": "0,10,50,100"}
    legend = layer.get("/legend.json", **params).json()
    assert labels_of(layer, **params) == ["up to 10", "10 to 50", "50 to 100"]
    found = rgba(window(layer, "png", SIDE, **params))[0, :7]
    assert np.array_equal(found[:6], colours_of(legend)[[0, 0, 0, 1, 1, 2]])
    assert legend["missing"] == {"label": "No data", "color": "#" + bytes(found[6, :3]).hex()}
    assert labels_of(layer, **params, filter="v > 20") == ["10 to 50", "50 to 100"]
    assert "missing" not in layer.get("/legend.json", **params, filter="v > 20").json()
    levels = {"rescale": "0,100", "colormap": json.dumps([[[128, 256], "red"]]), "filter": "v > 60"}
    assert labels_of(layer, **PLAIN, **levels) == ["128 to 256"]
    equal = PLAIN | {"classes": "equal:2", "rescale": "-20,60"}
    assert labels_of(layer, **equal) == ["-20 to 20", "over 20"]


def test_a_legend_has_a_title_units_and_round_physical_numbers(server, write):
    path = write(np.arange(1, 1 + 64 * 64, dtype="uint16").reshape(64, 64))
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets, file.units, file.descriptions = [0.01], [250], ["K"], ["Heat"]
    layer = server.upload(path, title="July")
    legend = layer.get("/legend.json").json()
    assert (legend["title"], legend["units"]) == ("July: Heat", "K")
    assert [label for _, label in legend["ramp"]["ticks"]] == ["260", "270", "280", "290"]
    assert legend["ramp"]["clamped"] == [True, True]
    ramp = layer.get("/legend.json", rescale="5000,1000", colormap_name="viridis").json()["ramp"]
    assert (ramp["min"], ramp["max"], ramp["clamped"]) == (300, 260, [False, True])
    assert (ramp["colors"][0], ramp["colors"][-1]) == ("#440154", "#fde724")
    assert labels_of(layer, classes="quantile:2") == ["250 to 270", "270 to 291"]
    named = layer.get("/legend.json", title="Warmth", units="kelvin").json()
    assert (named["title"], named["units"]) == ("Warmth", "kelvin")
    plain, clamped = (layer.get("/legend.png", rescale=ends) for ends in ("0,5000", "500,4500"))
    assert (rgba(plain)[-45:-30, 9:17, :3] == 255).all()
    assert not (rgba(clamped)[-45:-30, 9:17, :3] == 255).all()


@pytest.mark.parametrize("params", [{}, {"colormap_name": "viridis", "rescale": "0,100"}])
def test_a_raster_of_a_few_integers_has_an_entry_for_each(served, params):
    codes = np.resize([11, 41, 95], (SIDE, SIDE)).astype("uint8")
    layer, source = served(codes)
    legend = layer.get("/legend.json", **params).json()
    assert labels_of(layer, **params) == ["11", "41", "95"] and "ramp" in legend
    assert np.array_equal(colours_of(legend), rgba(layer.native(source, "png", **params))[0, :3])
    listed = json.dumps({entry["label"]: entry["color"] for entry in legend["entries"]})
    assert layer.get("/legend.png", **params).content == (
        layer.get("/legend.png", colormap=listed).content
    )


def test_a_class_that_the_overviews_lack_is_listed(server, write):
    codes = np.full((2048, 2048), 11, "uint8")
    path = write(codes, tiled=True, compress="deflate")
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4, 8])
        file.write(np.uint8([[95]]), 1, window=((5, 6), (5, 6)))
    assert labels_of(server.upload(path)) == ["11", "95"]


@pytest.mark.parametrize(
    ("values", "params"),
    [(range(17), {}), ([0, 1000], {}), ([0.5, 1], {}), ([11, 41, 95], {"algorithm": "slope"})],
)
def test_quantities_have_only_a_ramp(served, values, params):
    layer, _ = served(np.resize(values, (SIDE, SIDE)).astype("float32"))
    legend = layer.get("/legend.json", **params).json()
    assert "ramp" in legend and "entries" not in legend


def test_a_legend_lists_only_the_categories_that_the_filter_keeps(server):
    names = [f"name {number:03}" for number in range(SIDE**2)]
    layer = server.send(geojson([box(0, 0, 1, 1)] * 300, v=[*names, *["z"] * 43, None]))
    legend = layer.get("/legend.json", attribute="v").json()
    assert (legend["title"], len(legend["entries"]), legend["has_more"]) == ("v", 256, True)
    assert labels_of(layer, attribute="v", filter="v in ('z', 'name 007')") == ["name 007", "z"]


def test_a_stack_has_a_legend_for_each_layer(server, served):
    raster, _ = served(np.ones((3, 8, 8), "uint8"))
    shapes = squares(server, v=[1, 2, 3])
    path = f"/layers/{raster.name},{shapes.name}/legend.json"
    top, bottom = server.get(path, attribute="v").json()["parts"]
    assert (top["title"], bottom["title"]) == (f"{shapes.name}: v", raster.name)
    assert "ramp" in top and len(bottom["parts"]) == 3


def test_classes_are_saved_and_give_way_to_a_colour_map(server):
    layer = squares(server, v=[1, 2, 3, 4])
    server.ask("PUT", f"{layer.path}/style", json={"attribute": "v", "classes": [0, 2, 4]})
    assert labels_of(layer) == ["0 to 2", "2 to 4"]
    assert labels_of(layer, colormap=json.dumps({"1": "red"})) == ["1"]


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"attribute": "v", "classes": "quantiles:5"}, "quantile:N"),
        ({"attribute": "v", "classes": "jenks:500"}, "2 to 32"),
        ({"attribute": "v", "classes": "5,1,9"}, "rising"),
        ({"attribute": "name", "classes": "jenks:3"}, "holds text"),
        ({"classes": "jenks:3"}, "attribute"),
        ({"merge": "count", "classes": "quantile:3"}, "list the breaks"),
        ({"attribute": "v", "classes": "jenks:3", "colormap": '{"1":"red"}'}, "either"),
    ],
)
def test_refusals_name_their_cause(server, params, words):
    layer = squares(server, v=[1, 2], name=["a", "b"])
    assert words in layer.problem("/tiles/0/0/0.png", 400, **params)
