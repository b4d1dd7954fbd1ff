"""Layers over one another, against the W3C's compositing formula on each layer's own image."""

import numpy as np
import pytest
from shapely import LineString, box
from support import cases
from support.features import geojson
from support.server import Layer, rgba, values

WINDOW = "/bbox/412000,5313000,416000,5317000/128x128"
UTM = "EPSG:32633"
BLENDS = {
    "normal": lambda _, above: above,
    "multiply": lambda below, above: below * above,
    "screen": lambda below, above: below + above - below * above,
}


def image(layer, **params):
    return rgba(layer.get(f"{WINDOW}.png", crs=UTM, **params))


def composite(*coats):
    colour, alpha = np.zeros((128, 128, 3)), np.zeros((128, 128, 1))
    for pixels, blend, opacity in coats:
        above, above_alpha = pixels[..., :3] / 255, pixels[..., 3:] / 255 * opacity
        mixed = (1 - alpha) * above + alpha * BLENDS[blend](colour, above)
        total = above_alpha + alpha * (1 - above_alpha)
        colour = (above_alpha * mixed + (1 - above_alpha) * alpha * colour) / np.maximum(
            total, 1e-9
        )
        alpha = total
    return np.dstack([colour, alpha]) * 255


@pytest.fixture
def layers(server, write):
    """Colours, grey, and features that reach beyond both."""
    shapes = [box(411e3, 5314e3, 414e3, 5316e3), LineString([(412e3, 5313e3), (416e3, 5317e3)])]
    return [
        server.upload(write(cases.bands(3), "colour.tif")),
        server.upload(write(cases.bands(1).astype("float32"), "grey.tif")),
        server.send(geojson(shapes, crs=UTM, v=[1, 2])),
    ]


def stack(layers):
    return Layer(layers[0].server, ",".join(layer.name for layer in layers))


@pytest.mark.parametrize("blend", BLENDS)
def test_layers_blend_in_order_each_in_its_style(server, layers, blend):
    colour, grey, shapes = layers
    server.ask("PUT", f"{grey.path}/style", json={"opacity": 0.6, "blend": blend})
    overrides = {f"{shapes.name}.stroke_width": 7, f"{shapes.name}.blend": blend}
    due = composite(
        (image(colour), "normal", 1),
        (image(grey, opacity=1), blend, 0.6),
        (image(shapes, stroke_width=7), blend, 1),
    )
    assert len(np.unique(due[..., 3])) > 3
    assert abs(image(stack(layers), **overrides) - due).max() <= 0.51
    assert abs(image(grey) - composite((image(grey, opacity=1), "normal", 0.6))).max() <= 0.51


def test_a_stack_is_one_batch_and_one_image(start, gpu, write):
    server = start("--gpu-memory", "1GiB", backend="gpu")
    layers = [server.upload(write(cases.bands(3))), server.send(geojson([box(0, 0, 9e6, 9e6)]))]
    image(stack(layers), opacity=0.4)
    series = [("gpu_batches_total", {"kind": "render"}), ("tiles_rendered_total", {})]
    series += [("gpu_transfers_total", {"direction": "h2d"})]
    before = [server.metric(name, **labels) for name, labels in series]
    image(stack(layers), opacity=0.5)
    assert [server.metric(name, **labels) - 1 for name, labels in series] == before


def test_a_saved_stack_follows_its_layers_and_outlasts_a_restart(start, write):
    server = start()
    server.upload(write(cases.bands(3)), "below")
    server.send(geojson([box(411e3, 5314e3, 414e3, 5316e3)], crs=UTM, v=[1]), "above")
    members = ["below", {"id": "above", "style": {"attribute": "v", "opacity": 0.5}}]
    saved = server.define({"type": "Stack", "layers": members})
    first = image(saved)
    assert (first == image(Layer(server, "below,above"), attribute="v", opacity=0.5)).all()
    server.ask("PUT", "/layers/below/style", json={"bidx": 1})
    restyled = image(saved)
    server.send(geojson([box(413e3, 5314e3, 415e3, 5316e3)], crs=UTM, v=[1]), "above")
    replaced = image(saved)
    assert (first != restyled).any() and (restyled != replaced).any()
    assert "no field" in server.problem(
        "PUT", "/layers/above", 409, data=geojson([box(0, 0, 1, 1)])
    )
    assert "stack" in server.problem("DELETE", "/layers/above", 409)
    nested = {"type": "Stack", "layers": [saved.name]}
    assert "list the members" in server.problem("PUT", "/layers/nested", 422, json=nested)
    assert (image(Layer(start(), saved.name)) == replaced).all()


def test_the_other_routes_answer_for_each_layer(start, write):
    server = start()
    raster = server.upload(write(cases.bands(3)))
    shapes = server.send(geojson([box(13, 47, 15, 49)], crs=None, v=[4]))
    both, place = stack([raster, shapes]), "/point/{},{}".format(*raster.get().json()["center"])
    assert (both.get().json()["kind"], both.get().json()["bounds"]) == ("stack", [13, 47, 15, 49])
    found = both.get(place, bidx=2).json()["layers"]
    assert found[raster.name]["values"] == raster.get(place, bidx=2).json()["values"]
    assert found[shapes.name]["features"] == [{"id": 0, "properties": {"v": 4}}]
    assert both.get("/statistics").json()[shapes.name] == shapes.get("/statistics").json()
    assert len(rgba(both.get("/legend.png"))) > len(rgba(raster.get("/legend.png")))
    assert both.get("/tiles/0/0/0.mvt").content == shapes.get("/tiles/0/0/0.mvt").content
    colours, _ = values(both.get(f"{WINDOW}.tif", crs=UTM))
    assert (np.moveaxis(colours, 0, -1) == image(both)[..., :3]).all()
    assert "needs a vector layer" in both.problem("/features.geojson", 400)
    assert "screen" in both.problem("/tiles/0/0/0.png", 400, blend="burn")
    assert "nowhere" in server.problem("GET", f"{raster.path},nowhere/tiles/0/0/0.png", 404)


def test_a_point_follows_the_styles_of_a_saved_stack(server, served):
    raster, file = served(np.arange(3, dtype="uint8").reshape(3, 1, 1).repeat(8, 1).repeat(8, 2))
    members = [{"id": raster.name, "style": {"bidx": 3}}]
    stack = server.define({"type": "Stack", "layers": members})
    place = "/point/{},{}".format(*file.lnglat())
    assert stack.get(place).json()["layers"][raster.name]["values"] == [2]
    asked = stack.get(place, **{f"{raster.name}.bidx": 2})
    assert asked.json()["layers"][raster.name]["values"] == [1]


def test_the_bounds_of_a_stack_follow_its_own_saved_style(server):
    plot = server.send(geojson([box(0, 0, 1, 1)], crs=None))
    union = server.define({"type": "Overlay", "op": "union", "left": plot.name, "right": plot.name})
    stack = server.define({"type": "Stack", "layers": [plot.name, union.name]})

    def west(**query):
        return stack.get("/tilejson.json", **query).json()["bounds"][0]

    widened = west(right_buffer=50_000)
    assert west() == pytest.approx(0, abs=1e-6) and widened < -0.4
    server.ask("PUT", f"{stack.path}/style", json={"right_buffer": 50_000})
    assert west() == widened
