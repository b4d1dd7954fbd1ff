"""Dashes, and sizes from a field. GEOS says what they cover."""

import numpy as np
import pytest
import shapely
from shapely import LineString, Point, box
from shapely.ops import substring
from support.features import geojson, window
from support.server import Server, rgba

BLACK = {"fill_color": "000", "stroke_color": "000"}


def alpha(layer, side=64, **style):
    return rgba(window(layer, "png", side, **style))[..., 3] / 255


def covered(shape, side=64):
    x, y = np.meshgrid(np.arange(side), np.arange(side)[::-1])
    return shapely.area(shapely.intersection(shapely.box(x, y, x + 1, y + 1), shape))


@pytest.mark.parametrize(
    ("pattern", "on", "period"), [("9,5", 9, 14), ("6", 6, 12), ("3 7", 3, 10)]
)
def test_dashes_are_measured_along_the_line(server, pattern, on, period):
    angles = np.linspace(0, 2.6, 60)
    line = LineString(np.column_stack([34 + 26 * np.cos(angles), 20.3 + 33 * np.sin(angles)]))
    dashes = [substring(line, start, start + on) for start in np.arange(0, line.length, period)]
    due = covered(shapely.union_all([dash.buffer(2, cap_style="flat") for dash in dashes]))
    found = alpha(server.send(geojson([line])), stroke_width=4, stroke_dash=pattern)
    # A pixel at a dash's corner is covered as the nearer side alone would cover it.
    assert abs(found - due).max() < 0.55 and found.sum() == pytest.approx(due.sum(), rel=0.08)


def test_dashes_and_sizes_continue_across_tiles_in_memory_and_on_disk(
    binary, backend, server, tmp_path
):
    corners = np.random.default_rng(2).uniform(-4e6, 4e6, (20, 4, 2))
    shapes = [*map(LineString, corners), box(-3e6, -2e6, 1e6, 3e6), *map(Point, corners[:, 0] / 7)]
    body = geojson(shapes, n=[index * 7 % 41 for index in range(41)])
    flags = ["--backend", backend, "--gpu-memory", "1GiB", "--max-in-memory-file", "1"]
    other = Server(binary, tmp_path / "data", *flags)
    try:
        layers = server.send(body), other.send(body)
        style = {"radius": "n:9", "stroke_width": "n:3", "stroke_dash": "4,2", "attribute": "n"}
        whole = rgba(layers[0].get("/tiles/0/0/0@2x.png", **style))
        assert (
            whole != rgba(layers[0].get("/tiles/0/0/0@2x.png", **style | {"stroke_dash": ""}))
        ).any()
        for layer in layers:
            tiles = [
                [rgba(layer.get(f"/tiles/2/{x}/{y}.png", **style)) for x in (1, 2)] for y in (1, 2)
            ]
            edge = 20037508.342789244 / 2
            due = rgba(
                layers[0].get(f"/bbox/{-edge},{-edge},{edge},{edge}/512x512.png", crs=3857, **style)
            )
            found = np.vstack([np.hstack(row) for row in tiles])
            assert due[..., 3].any() and abs(found[..., 3].astype(int) - due[..., 3]).max() <= 1
    finally:
        other.stop()


def test_a_circles_area_and_a_lines_width_are_in_proportion_to_the_value(server):
    values = [400, 100, 25, None]
    points = server.send(geojson([Point(32 + 64 * index, 128) for index in range(4)], n=values))
    for radius, largest in [("n", 20), ("N:30", 30)]:
        found = alpha(points, 256, fill_color="000", stroke_width=0, radius=radius)
        areas = np.pi * np.array([largest, largest / 2, largest / 4, 2]) ** 2
        assert found.reshape(256, 4, 64).sum((0, 2)) == pytest.approx(areas, rel=0.06)
    filtered = alpha(points, 256, fill_color="000", stroke_width=0, radius="N:30", filter="n<400")
    assert (filtered[:, 64:192] == found[:, 64:192]).all() and not filtered[:, :64].any()
    lines = [LineString([(32 + 64 * index, -9), (32 + 64 * index, 300)]) for index in range(4)]
    found = alpha(server.send(geojson(lines, n=values)), 256, stroke_width="n:16", **BLACK)
    assert found[100].reshape(4, 64).sum(1) == pytest.approx([16, 4, 1, 0.5], abs=0.51)


def test_small_circles_lie_on_top_of_large_ones(server):
    layer = server.send(geojson([Point(32, 32)] * 2, n=[1, 9], kind=["small", "large"]))
    colours = '{"small":"red","large":"blue"}'
    found = rgba(window(layer, "png", radius="n", attribute="kind", colormap=colours))
    assert found[32, [32, 45]].tolist() == [[255, 0, 0, 255], [0, 0, 255, 255]]


def test_an_overlays_pieces_take_sizes_from_either_side(server):
    points = server.send(geojson([Point(16, 32), Point(48, 32)]))
    zones = server.send(geojson([box(0, 0, 32, 64), box(32, 0, 64, 64)], n=[4, 1]))
    both = {"type": "Overlay", "op": "intersection", "left": points.name, "right": zones.name}
    found = alpha(server.define(both), fill_color="000", stroke_width=0, radius="n:12")
    assert found.reshape(64, 2, 32).sum((0, 2)) == pytest.approx(
        [np.pi * 144, np.pi * 36], rel=0.02
    )


def test_the_legend_explains_sizes(cpu_server):
    layer = cpu_server.send(geojson([Point(0, 0), Point(9, 9)], pop=[8000, 10]))
    (sizes,) = layer.get("/legend.json", radius="pop:40").json()["sizes"]
    assert (sizes["title"], sizes["parameter"]) == ("pop", "radius")
    assert [sample["value"] for sample in sizes["samples"]] == [5000, 2000, 500]
    radii = [sample["pixels"] for sample in sizes["samples"]]
    assert radii == pytest.approx([40 * (value / 8000) ** 0.5 for value in (5000, 2000, 500)])
    red = [
        (rgba(layer.get("/legend.png", fill_color="red", radius=radius))[..., 1] < 128).sum()
        for radius in ("pop:40", "pop:20")
    ]
    assert red[0] - red[1] == pytest.approx(0.75 * np.pi * np.square(radii).sum(), rel=0.02)


def test_an_overlays_legend_lists_only_what_its_filters_keep(cpu_server):
    strips = [box(10 * index, 0, 10 * index + 10, 10) for index in range(3)]
    left = cpu_server.send(geojson(strips, kind=["a", "b", "c"], n=[1, 2, 3]))
    right = cpu_server.send(geojson([box(1, 1, 9, 9), box(11, 1, 29, 9)], zone=[1, 2]))
    both = {"type": "Overlay", "op": "intersection", "left": left.name, "right": right.name}
    layer = cpu_server.define(both)
    for style, kept in [
        ({}, "abc"),
        ({"filter": "n>1 and zone==2"}, "bc"),
        ({"left.filter": "n!=2"}, "ac"),
        ({"right.filter": "zone==1"}, "a"),
    ]:
        entries = layer.get("/legend.json", attribute="kind", **style).json()["entries"]
        assert [entry["label"] for entry in entries] == list(kept)


@pytest.mark.parametrize(
    ("style", "message"),
    [
        ({"radius": "size"}, "not a number from 0 to 128, nor a field; the layer has name, n"),
        ({"radius": "name"}, "holds text"),
        ({"stroke_width": "n:99"}, "from 0 to 64"),
        ({"stroke_dash": "4,-2"}, "from 0 to 1024"),
        ({"stroke_dash": "0,3"}, "such as 4,2"),
        ({"stroke_dash": "1,2,3,4,5,6,7,8,9,1"}, "up to four dashes"),
    ],
)
def test_a_faulty_size_or_pattern_is_named(cpu_server, style, message):
    layer = cpu_server.send(geojson([Point(0, 0)], name=["a"], n=[1]))
    assert message in layer.problem("/tiles/0/0/0.png", 400, **style)
