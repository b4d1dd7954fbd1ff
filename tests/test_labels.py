"""Where labels go: within their features, clear of each other, and alike in every image."""

import json

import numpy as np
import pytest
import shapely
from affine import Affine
from rasterio.features import shapes as regions
from shapely import LineString, Point, Polygon, box
from support.features import COUNTIES, PLANE, geojson, window
from support.seeding import Seeder, in_folder, pixels
from support.server import MERCATOR, Layer, Server, rgba
from support.vector_files import zipped

HIDDEN = {"fill_color": "none", "stroke_color": "none"}
INK = HIDDEN | {"label": "name", "label_halo": "none"}
HALF_WORLD = MERCATOR.xy_bounds(0, 0, 0).right


def stitched_and_whole(layer, zoom, columns, rows, **style):
    """A block of tiles, whose columns may run past the antimeridian, and one window of it."""
    side, count = 2 * HALF_WORLD / 2**zoom, 2**zoom
    tiles = [
        [rgba(layer.get(f"/tiles/{zoom}/{x % count}/{y}.png", **style)) for x in columns]
        for y in rows
    ]
    west, east = (x * side - HALF_WORLD for x in (columns.start, columns.stop))
    north, south = (HALF_WORLD - y * side for y in (rows.start, rows.stop))
    size = f"{256 * len(columns)}x{256 * len(rows)}"
    whole = layer.get(f"/bbox/{west},{south},{east},{north}/{size}.png", crs=PLANE, **style)
    return np.vstack([np.hstack(row) for row in tiles]), rgba(whole)


def crosses_a_seam(image):
    return (image[:, 255, 3] & image[:, 256, 3]).any() or (
        image[255, :, 3] & image[256, :, 3]
    ).any()


def ink(layer, side=256, **style):
    """The centres of the pixels that text covers, in the layer's coordinates."""
    rows, columns = np.nonzero(rgba(window(layer, "png", side, **INK | style))[..., 3] > 40)
    return np.column_stack([columns + 0.5, side - rows - 0.5])


def scattered(count, west=-40, east=40, seed=1):
    """Named points, polygons and winding lines, in degrees."""
    random = np.random.default_rng(seed)
    centres = np.column_stack([random.uniform(west, east, count), random.uniform(-30, 30, count)])
    steps = np.linspace(0, 1, 40)[:, None]

    def shape(index, centre):
        if index % 3 == 0:
            return Point((centre[0] + 180) % 360 - 180, centre[1])
        if index % 3 == 1:
            return Point(centre).buffer(random.uniform(0.2, 2))
        wave = np.sin(steps * 7) * random.normal(0, 0.5, 2)
        return LineString(centre + steps * random.normal(0, 9, 2) + wave)

    geometries = [shape(index, centre) for index, centre in enumerate(centres)]
    names = [f"Place {index}" + " on the Hill" * (index % 7 == 0) for index in range(count)]
    return geojson(geometries, None, name=names, rank=random.integers(0, 99, count).tolist())


@pytest.mark.parametrize(
    ("zoom", "columns", "rows"),
    [(0, range(2), range(1)), (3, range(3, 6), range(3, 5)), (5, range(14, 17), range(15, 18))],
)
def test_stitched_tiles_equal_one_window(server, zoom, columns, rows):
    layer = server.send(scattered(900))
    stitched, whole = stitched_and_whole(layer, zoom, columns, rows, label="name", **HIDDEN)
    assert stitched[..., 3].any() and (zoom == 0 or crosses_a_seam(stitched))
    np.testing.assert_array_equal(stitched, whole)


@pytest.mark.parametrize("zoom", [2, 4])
def test_labels_continue_across_the_antimeridian(server, zoom):
    layer, count = server.send(scattered(600, 165, 195)), 2**zoom
    block = range(count - 1, count + 1), range(count // 2 - 1, count // 2 + 1)
    stitched, whole = stitched_and_whole(layer, zoom, *block, label="name", **HIDDEN)
    assert (stitched[:, 255, 3] & stitched[:, 256, 3]).any()
    np.testing.assert_array_equal(stitched, whole)


def test_a_labelled_choropleth_is_the_same_in_tiles_wmts_and_at_twice_the_resolution(server):
    layer = server.send(
        zipped({f.name: f.read_bytes() for f in COUNTIES.parent.glob("UScounties.*")})
    )
    style = {"attribute": "STATE", "label": "NAME"}
    stitched, whole = stitched_and_whole(layer, 6, range(14, 16), range(23, 25), **style)
    # The polygons' edges are rounded from another origin in the window.
    assert abs(stitched.astype(int) - whole).max() <= 2
    text = HIDDEN | {"label": "NAME"}
    plain = rgba(layer.get("/tiles/6/14/23.png", **text))
    double = rgba(layer.get("/tiles/6/14/23@2x.png", **text))[..., 3].reshape(256, 2, 256, 2)
    assert np.corrcoef(plain[..., 3].ravel(), double.mean((1, 3)).ravel())[0, 1] > 0.85
    tile = {"TileMatrixSet": "WebMercatorQuad", "TileMatrix": 6, "TileCol": 14, "TileRow": 23}
    request = {"Service": "WMTS", "Request": "GetTile", "Version": "1.0.0", "Format": "image/png"}
    server.ask("PUT", f"{layer.path}/style", json=text)
    found = server.get("/wmts", Layer=layer.name, Style="default", **request, **tile)
    np.testing.assert_array_equal(rgba(found), plain)


def test_labels_do_not_depend_on_what_was_drawn_before(start, backend):
    """Layouts and stamps are shared between scales, but not between styles, layers or `@2x`."""
    style = HIDDEN | {"label": "name"}
    tiles = ["3/3/3.png", "4/7/7.png", "4/7/7@2x.png", "2/1/1.png"]
    variants = [{}, {"label_color": "red"}, {"label_size": 30}, {"label": "rank"}]
    asked = [(seed, tile, more) for seed in (1, 2) for tile in tiles for more in variants]
    images = []
    for order in (1, -1):
        server = start(backend=backend)
        layers = {seed: server.send(scattered(300, seed=seed)) for seed in (1, 2)}
        drawn = [
            rgba(layers[seed].get(f"/tiles/{tile}", **style | more)).tobytes()
            for seed, tile, more in asked[::order]
        ]
        images.append(drawn[::order])
    assert images[0] == images[1] and len(set(images[0])) == len(asked)


def test_a_polygons_label_lies_inside_it(server):
    hook = box(10, 10, 246, 246) - box(80, 70, 256, 180)
    ring = Point(128, 128).buffer(120) - Point(128, 128).buffer(60)
    islands = shapely.union(box(5, 5, 25, 25), box(120, 150, 240, 240))
    for shape in (hook, ring, islands, Polygon([(0, 0), (250, 0), (0, 200)])):
        found = ink(server.send(geojson([shape], name=["Vale"])))
        assert len(found) > 40 and shapely.contains_xy(shape, *found.T).all()
        assert np.ptp(found[:, 0]) < 30


@pytest.mark.parametrize("step", [1, -1], ids=["eastwards", "westwards"])
def test_a_lines_label_follows_it_and_reads_from_the_left(server, step):
    angles = np.linspace(2.6, 1.2, 50)
    arc = LineString(np.column_stack([190 + 200 * np.cos(angles), 200 * np.sin(angles)])[::step])
    found = ink(server.send(geojson([arc], name=["MMMMMM..........."])), label_size=14)
    assert shapely.distance(arc, shapely.points(found)).max() < 8
    assert np.ptp(found[:, 0]) > 90 and np.ptp(found[:, 1]) > 30
    assert np.median(found[:, 0]) < (found[:, 0].min() + found[:, 0].max()) / 2 - 10


def test_a_line_that_is_too_short_or_too_crooked_has_no_label(server):
    zigzag = LineString([(20 + 12 * index, 100 + 40 * (index % 2)) for index in range(18)])
    for line in (zigzag, LineString([(100, 100), (140, 100)])):
        assert len(ink(server.send(geojson([line], name=["Long Winding Road"])))) == 0


def test_the_blocks_of_a_street_are_joined_for_its_label(server):
    blocks = [
        LineString([(x, 100), (x + 20, 100)][:: 1 - x % 3 // 2 * 2]) for x in range(40, 220, 20)
    ]
    np.random.default_rng(1).shuffle(blocks)
    whole = ink(server.send(geojson([LineString([(40, 100), (220, 100)])], name=["Fifth Avenue"])))
    joined = ink(server.send(geojson(blocks, name=["Fifth Avenue"] * 9)))
    assert len(whole) and np.array_equal(joined, whole)
    assert len(ink(server.send(geojson(blocks, name=[f"Avenue {n}" for n in range(9)])))) == 0


def test_a_points_label_is_beside_its_circle_and_long_text_is_wrapped(server):
    names = ["Oslo", "Saint Vincent and the Grenadines"]
    layer = server.send(geojson([Point(60, 200), Point(60, 60)], name=names))
    found = ink(layer, radius=10)
    short, long = found[found[:, 1] > 128], found[found[:, 1] < 128]
    assert 70 < short[:, 0].min() < 76 and abs(short[:, 1].mean() - 200) < 2
    assert np.ptp(long[:, 0]) < 110 and np.ptp(long[:, 1]) > 20
    assert abs(ink(layer, radius=0, filter="name=='Oslo'").mean(0) - (60, 200)).max() < 2


def test_priority_decides_between_labels_that_meet(server):
    points = [Point(128, 128), Point(131, 129), Point(126, 130)]
    layer = server.send(geojson(points, name=["First", "Highest", "Low"], rank=[None, 9, -1]))
    for priority, winner in [("", "First"), ("rank", "Highest"), ("-rank", "Low")]:
        alone = ink(layer, filter=f"name=='{winner}'")
        np.testing.assert_array_equal(ink(layer, label_priority=priority), alone)


def test_labels_of_a_stack_never_overlap_and_the_top_layer_wins(server):
    """Each label is a translucent block, so that any overlap would be darker."""
    random = np.random.default_rng(3)
    names = ["█" * length for length in random.integers(1, 14, 1500)]
    low, high = (
        server.send(geojson(shapely.points(random.uniform(-200, 1300, (count, 2))), name=names))
        for count in (1500, 150)
    )
    style = INK | {"radius": 0, f"{low.name}.label_color": "ff000080"}
    stack = Layer(server, f"{low.name},{high.name}")
    both = rgba(window(stack, "png", 1100, **style, **{f"{high.name}.label_color": "0000ff80"}))
    alone = rgba(window(high, "png", 1100, **INK, radius=0, label_color="0000ff80"))
    assert both[..., 3].max() == 128 and (both[..., 0] == 255).mean() > 0.1
    np.testing.assert_array_equal(both[..., 2], alone[..., 2])
    blocks = [
        shapely.geometry.shape(block)
        for block, value in regions((both[..., 3] > 64).astype("uint8"))
        if value
    ]
    assert len(blocks) > 200 and all(block.area > 0.85 * block.envelope.area for block in blocks)
    assert max(block.bounds[3] - block.bounds[1] for block in blocks) <= 16


def test_colour_size_and_halo(server):
    layer = server.send(geojson([box(0, 0, 256, 256)], name=["H"]))

    def drawn(**style):
        image = rgba(window(layer, "png", 256, label="name", label_size=60, **HIDDEN, **style))
        return [(image == colour).all(-1) for colour in ([255, 0, 0, 255], [0, 0, 0, 255])]

    text, halo = drawn(label_color="red", label_halo="000,4")
    # DejaVu's capitals are 0.729 of an em tall.
    assert text.any(1).sum() == pytest.approx(60 * 0.729, abs=1.5)
    assert halo.any(1).sum() == pytest.approx(60 * 0.729 + 8, abs=1.5)
    assert not drawn(label_color="red", label_halo=0)[1].any()


def test_values_of_any_type_are_written_as_they_read(server):
    point = [Point(100, 128)]
    columns = {"whole": [2020], "real": [0.1 + 0.2], "round": [5.0], "flag": [True], "name": [None]}
    layer = server.send(geojson(point, **columns))
    for field, text in [("whole", "2020"), ("real", "0.3"), ("round", "5"), ("flag", " true\t")]:
        due = ink(server.send(geojson(point, name=[text])))
        assert len(due) and np.array_equal(ink(layer, label=field), due)
    assert len(ink(layer)) == 0


def test_a_crowd_keeps_its_most_important_label_in_memory_and_on_disk(
    binary, backend, server, tmp_path
):
    random = np.random.default_rng(4)
    rows = [
        f"{x:.4f},{y:.4f},n{index},{index % 977}"
        for index, (x, y) in enumerate(random.normal(0, 15, (30_000, 2)))
    ]
    body = "\n".join(["lon,lat,name,rank", *rows, "1,2,Capital,1000"])
    flags = ["--backend", backend, "--gpu-memory", "1GiB", "--max-in-memory-file", "1"]
    other = Server(binary, tmp_path / "data", *flags)
    try:
        for content, tiles in [(scattered(600), ["3/4/3", "5/16/15"]), (body, ["0/0/0", "2/2/1"])]:
            layers = server.send(content), other.send(content)
            for tile in tiles:
                style = INK | {"label_priority": "rank"}
                in_memory, on_disk = (
                    rgba(layer.get(f"/tiles/{tile}.png", **style)) for layer in layers
                )
                assert in_memory[..., 3].any() and (in_memory == on_disk).all()
        capital = rgba(layers[1].get("/tiles/2/2/1.png", filter="rank==1000", **style))[..., 3]
        assert capital.any() and (on_disk[..., 3] == capital)[capital > 0].all()
        assert any((other.data / "derived").glob("*.features"))
    finally:
        other.stop()


def test_pre_rendering_includes_tiles_that_only_a_label_reaches(binary, cpu_server, tmp_path):
    source = tmp_path / "town.geojson"
    source.write_text(geojson([Point(-1, 10)], None, name=["Ouagadougou"]))
    Seeder(binary, tmp_path / "data")(
        source, tmp_path / "out", "--zoom", "4", "--query", "label=name"
    )
    seeded, layer = in_folder(tmp_path / "out"), cpu_server.upload(source)
    assert set(seeded) == {(4, 7, 7), (4, 8, 7)}
    for (z, x, y), tile in seeded.items():
        assert (pixels(tile) == rgba(layer.get(f"/tiles/{z}/{x}/{y}.png", label="name"))).all()


def test_index_contours_are_labelled_with_their_heights(server, write):
    """The ground rises a metre a pixel northwards, so index contours are 100 pixels apart."""
    tile = MERCATOR.tile(10, 45, 12)
    west, _, east, north = MERCATOR.xy_bounds(tile)
    pixel = (east - west) / 256
    heights = np.tile(np.arange(512, 0, -1, dtype="float32")[:, None] + 49.5, (1, 512))
    layer = server.upload(
        write(heights[None], crs=PLANE, transform=Affine(pixel, 0, west, 0, -pixel, north))
    )
    style = {"algorithm": "contours", "interval": 20, "stroke_color": "none", "label": "elevation"}
    block = range(tile.x, tile.x + 2), range(tile.y, tile.y + 2)
    stitched, whole = stitched_and_whole(layer, 12, *block, label_halo=0, **style)
    np.testing.assert_array_equal(stitched, whole)
    heights = 562 - np.nonzero(whole[..., 3] > 40)[0]
    assert set(np.round(heights, -2)) == {100, 200, 300, 400, 500}
    assert abs(heights - np.round(heights, -2)).max() <= 6
    assert "elevation" in layer.problem("/tiles/0/0/0.png", 400, **style | {"label": "name"})


def test_an_overlays_pieces_and_burned_features_are_labelled(server):
    zones = server.send(geojson([box(0, 0, 256, 256)], name=["Zone"]))
    corner = server.send(geojson([box(150, 150, 300, 300)]))
    piece = server.define(
        {"type": "Overlay", "op": "intersection", "left": zones.name, "right": corner.name}
    )
    assert abs(ink(piece).mean(0) - 203).max() < 3
    burned = [rgba(window(zones, "png", 256, merge="count", label=label)) for label in ("", "name")]
    assert 0 < (burned[0] != burned[1]).any(-1).mean() < 0.02


@pytest.mark.parametrize(
    ("style", "message"),
    [
        ({"label": "title"}, 'no field "title"; the layer has name'),
        ({"label_priority": "name"}, "holds text"),
        ({"label_size": 500}, "from 4 to 72"),
        ({"label_halo": "thick"}, "a CSS colour, a width"),
        ({"label_halo": "white,40"}, "from 0 to 8"),
        ({"label_font": "Imaginary Grotesk"}, 'no font "Imaginary Grotesk"'),
    ],
)
def test_a_faulty_parameter_is_named(cpu_server, style, message):
    layer = cpu_server.send(geojson([Point(0, 0)], name=["a"]))
    assert message in layer.problem("/tiles/0/0/0.png", 400, **{"label": "name"} | style)
    body = json.dumps({"label": "name"} | style)
    assert message in cpu_server.problem("PUT", f"{layer.path}/style", 400, data=body)


def test_awkward_text_geometry_and_windows_are_drawn(cpu_server):
    names = [
        "x" * 5000,
        "word " * 900,
        "\n\n",
        "a\u0301" + "\u0301" * 300,
        "\u202eabc\u2029\x00d",
        "\U0010ffff",
    ]
    shapes = [
        Point(9, 9),
        LineString([(5, 5), (5, 5)]),
        box(3, 3, 3, 3),
        LineString([(-2e7, 0), (2e7, 99)]),
    ]
    pairs = [(shape, name) for shape in [*shapes, None] for name in names]
    layer = cpu_server.send(geojson([pair[0] for pair in pairs], name=[pair[1] for pair in pairs]))
    for size in (4, 72):
        assert rgba(window(layer, "png", 256, label_size=size, **INK))[..., 3].any()
    for bounds in [
        "0,0,1e-9,1e-9",
        "-1e11,-1e11,1e11,1e11",
        "0,0,1e7,1e-3",
        "9e11,9e11,9.1e11,9.1e11",
    ]:
        layer.get(f"/bbox/{bounds}/300x200.png", crs=PLANE, label="name")
    layer.get("/tiles/22/2097152/2097151.png", label="name")
