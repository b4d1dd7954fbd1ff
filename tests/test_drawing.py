"""Features to colours. GEOS says how much of each pixel a shape covers."""

import json

import numpy as np
import pytest
import shapely
from shapely import LineString, Point, Polygon, box
from support.features import geojson, window
from support.server import rgba

BLACK_FILL = {"fill_color": "000", "stroke_width": 0}
BEND = LineString([(8.3, 9.1), (50.2, 20.7), (15.5, 30.2), (40, 55.4)])
FRAME = Polygon([(3.3, 4.1), (60.2, 9.7), (50.5, 58.2), (9, 44)], [[(20, 20), (40, 25), (30, 41)]])


def covered(shape, side=64):
    x, y = np.meshgrid(np.arange(side), np.arange(side)[::-1])
    return shapely.area(shapely.intersection(shapely.box(x, y, x + 1, y + 1), shape))


@pytest.mark.parametrize(
    ("geometry", "style", "shape", "worst"),
    [
        (FRAME, BLACK_FILL, FRAME, 0.005),
        (FRAME.reverse(), BLACK_FILL, FRAME, 0.005),
        (FRAME, {"fill_color": "none", "stroke_width": 3}, FRAME.boundary.buffer(1.5), 0.3),
        (BEND, {"stroke_width": 9}, BEND.buffer(4.5), 0.3),
        (Point(30.3, 31.8), BLACK_FILL | {"radius": 20}, Point(30.3, 31.8).buffer(20, 64), 0.07),
    ],
    ids=["fill", "reversed", "outline", "round joins and caps", "circle"],
)
def test_alpha_is_the_share_of_a_pixel_that_is_covered(server, geometry, style, shape, worst):
    alpha = rgba(window(server.send(geojson([geometry])), "png", **style))[..., 3] / 255
    due = covered(shape)
    assert abs(alpha - due).max() <= worst
    assert alpha.sum() == pytest.approx(due.sum(), rel=0.005)


def test_later_features_lie_on_top_and_translucent_ones_blend(server):
    geometries = [
        Point(32, 32),
        box(0, 0, 40, 64),
        LineString([(0, 32), (64, 32)]),
        box(24, 0, 64, 64),
    ]
    layer = server.send(geojson(geometries, name=["dot", "left", "line", "right"]))
    colours = {"dot": "yellow", "left": "#ff0000", "line": [0, 255, 0], "right": "#0000ff80"}
    style = {"attribute": "name", "colormap": json.dumps(colours), "stroke_color": "none"}
    found = rgba(window(layer, "png", stroke_width=4, **style))
    assert found[[5, 32, 5, 5], [5, 5, 30, 60]].tolist() == [
        [255, 0, 0, 255],
        [0, 255, 0, 255],
        [127, 0, 128, 255],
        [0, 0, 255, 128],
    ]
    assert rgba(window(layer, "png", opacity=0.5, **style))[5, 5].tolist() == [255, 0, 0, 128]


def test_over_a_thousand_translucent_polygons_blend_at_every_depth(server):
    """They outnumber the accumulators that the CPU shares between the insides of polygons."""
    depths = np.arange(1, 65) * 20
    boxes = [box(-9, -9, 80, 64 - row) for row in range(64) for _ in range(20)]
    layer = server.send(geojson(boxes))
    found = rgba(window(layer, "png", fill_color="00000001", stroke_width=0))[..., 3]
    expected = 255 * (1 - (1 - 1 / 255) ** depths)
    assert abs(found - expected[:, None]).max() <= 1


def test_no_background_shows_between_neighbours(server):
    seeds = shapely.multipoints(np.random.default_rng(1).uniform(-20, 84, (300, 2)))
    layer = server.send(geojson(shapely.voronoi_polygons(seeds).geoms))
    assert rgba(window(layer, "png", **BLACK_FILL))[..., 3].min() >= 254


def test_tiles_join_without_seams(server):
    random = np.random.default_rng(2)
    corners = random.uniform(-4e6, 4e6, (30, 3, 2))
    geometries = [
        *map(LineString, corners),
        *map(Polygon, corners[:5]),
        *map(Point, corners[:, 0] / 9),
    ]
    layer = server.send(geojson(geometries))
    whole = rgba(layer.get("/tiles/0/0/0@2x.png", stroke_width=2, radius=6))
    quarters = [
        np.hstack(
            [rgba(layer.get(f"/tiles/1/{x}/{y}.png", stroke_width=4, radius=12)) for x in (0, 1)]
        )
        for y in (0, 1)
    ]
    assert whole[..., 3].any()
    np.testing.assert_array_equal(np.vstack(quarters), whole)


def test_a_field_colours_by_value_or_by_category(server):
    strips = [box(16 * index, 0, 16 * index + 16, 64) for index in range(4)]
    layer = server.send(geojson(strips, v=[0, 10, None, 10], kind=["b", "a", "b", None]))

    def colours(**style):
        return rgba(window(layer, "png", **style))[32, 8::16].tolist()

    purple, yellow, grey = [68, 1, 84, 255], [253, 231, 36, 255], [176, 176, 176, 255]
    assert colours(attribute="v") == [purple, yellow, grey, yellow]
    assert colours(attribute="v", rescale="0,20", colormap_name="gray")[1] == [127, 127, 127, 255]
    assert colours(attribute="v", colormap='{"10":"red"}')[:2] == [[0] * 4, [255, 0, 0, 255]]
    blue, orange = [31, 119, 180, 255], [255, 127, 14, 255]
    assert colours(attribute="kind") == [orange, blue, orange, grey]
    assert colours(attribute="kind", filter="kind == 'b'") == [orange, [0] * 4, orange, [0] * 4]
    assert [colour[3] > 0 for colour in colours(filter="v > 5")] == [False, True, False, True]
    legends = [layer.get("/legend.png", attribute=name) for name in ("", "v", "kind")]
    assert [(rgba(legend) == orange).all(axis=-1).any() for legend in legends] == [
        False,
        False,
        True,
    ]
    assert (rgba(legends[1]) == yellow).all(axis=-1).any()


def test_outlines_do_not_bleach_small_coloured_polygons(server):
    squares = [box(x / 4, y / 4, x / 4 + 0.25, y / 4 + 0.25) for x, y in np.ndindex(32, 32)]
    layer = server.send(geojson(squares, v=range(len(squares))))
    usual, bare = (
        rgba(window(layer, "png", 8, attribute="v", stroke_width=width)) for width in ("", 0)
    )
    assert abs(usual.astype(int) - bare).max() <= 2


def test_a_saved_style_yields_to_the_request(server):
    layer = server.send(geojson([box(0, 0, 64, 64)], v=[5]))
    style = {"attribute": "v", "merge": "sum", "rescale": [0, 5], "stroke_color": "000000"}
    assert server.ask("PUT", f"{layer.path}/style", json=style).json() == style
    assert rgba(window(layer, "png"))[32, 32].tolist() == [255] * 4
    assert rgba(window(layer, "png", fill_color="red"))[32, 32].tolist() == [255, 0, 0, 255]
    assert "no field" in server.problem("PUT", f"{layer.path}/style", 400, json={"attribute": "w"})


@pytest.mark.parametrize("extension", ["jpg", "webp"])
def test_other_image_formats(server, extension):
    found = rgba(window(server.send(geojson([box(0, 0, 64, 64)])), extension, fill_color="red"))
    assert abs(found[24, 24].astype(int) - [255, 0, 0, 255]).max() <= 3


def test_tiles_are_cached_until_the_layer_changes(server, backend):
    layer = server.send(geojson([box(0, 0, 9e6, 9e6)]))
    first, again = layer.get("/tiles/0/0/0.png"), layer.get("/tiles/0/0/0.png", nonce=1)
    assert [reply.headers["X-Tilery-Cache"] for reply in (first, again)] == ["miss", "hit"]
    assert first.headers["X-Tilery-Backend"] == backend
    assert server.metric("stage_duration_seconds_count", stage="rasterize", backend=backend) > 0
    server.send(geojson([box(0, 0, 8e6, 9e6)]), layer.name)
    changed = layer.get("/tiles/0/0/0.png")
    assert changed.headers["ETag"] != first.headers["ETag"]
    assert (rgba(changed) != rgba(first)).any()
