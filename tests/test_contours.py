"""Contour lines against gdal_contour, and shaded relief."""

import io
import json
import subprocess

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from affine import Affine
from pyproj import Transformer
from support.server import MERCATOR, environment, rgba, values

WEB = "EPSG:3857"
UTM = {"crs": "EPSG:32633", "transform": Affine(30, 0, 412_350, 0, -30, 5_316_420)}
# One layer has a grid of its own to trace, and the other is resampled first.
GRIDS = {"north-up": UTM, "rotated": UTM | {"transform": UTM["transform"] * Affine.rotation(20)}}
CONTOURS = {"algorithm": "contours", "interval": 20}


def terrain(dtype="float32", shape=(240, 300)):
    """Hills above and below sea level, with a lake at exactly 100 m and a gap."""
    rows, columns = np.indices(shape)
    heights = 150 * np.sin(columns / 23) * np.cos(rows / 31) + 0.3 * columns + 0.37
    heights[30:60, 200:260] = 100
    heights[150:170, 60:90] = -9999
    return heights.astype(dtype)


def lines_of(layer, tile, **params):
    """A vector tile's lines within its own bounds, by height; and its fields."""
    reply = layer.tile(tile, ".mvt", **params)
    place = {"X": tile.x, "Y": tile.y, "Z": tile.z, "METADATA_FILE": ""}
    frame = pyogrio.read_dataframe(io.BytesIO(reply.content), **place)
    return dict(zip(frame["elevation"], frame.geometry, strict=True)), frame


def window(layer, tiles, **params):
    """One image of a block of tiles, and the same from the tiles themselves."""
    columns, rows = (sorted({tile[axis] for tile in tiles}) for axis in (0, 1))
    boxes = np.array([MERCATOR.xy_bounds(tile) for tile in tiles])
    box = ",".join(map(str, [*boxes[:, :2].min(0), *boxes[:, 2:].max(0)]))
    whole = layer.get(f"/bbox/{box}/{256 * len(columns)}x{256 * len(rows)}.png", crs=WEB, **params)
    images = {tile[:2]: rgba(layer.tile(tile, **params)) for tile in tiles}
    stitched = np.vstack([np.hstack([images[x, y] for x in columns]) for y in rows])
    return rgba(whole), stitched


def block_around(tile):
    return [tile._replace(x=tile.x + dx, y=tile.y + dy) for dx in (0, 1) for dy in (0, 1)]


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_vector_tiles_have_the_lines_of_gdal_contour(served, gdal, tmp_path, dtype):
    layer, source = served(terrain(dtype), nodata=-9999, **UTM)
    gdal("gdal_contour", "-q", "-a", "height", "-i", 20, source.name, tmp_path / "due.geojson")
    due = pyogrio.read_dataframe(tmp_path / "due.geojson").to_crs(WEB).dissolve("height").geometry
    # GDAL goes on for half a pixel beyond the last centres that have data.
    has_data = shapely.box(*source.bounds).difference(
        shapely.box(*source.window_bounds(((150, 170), (60, 90))))
    )
    to_web = Transformer.from_crs(source.crs, WEB, always_xy=True).transform
    inner = shapely.transform(has_data.buffer(-31).segmentize(99), to_web, interleaved=False)
    for tile in block_around(MERCATOR.tile(*source.lnglat(), 13)):
        area = shapely.box(*MERCATOR.xy_bounds(tile)).buffer(-3).intersection(inner)
        found, frame = lines_of(layer, tile, **CONTOURS)
        assert list(frame["index"]) == [height % 100 == 0 for height in frame["elevation"]]
        for height in {*found, *due.index}:
            both = [lines.get(height, shapely.LineString()) for lines in (found, due)]
            for one, other in both, both[::-1]:
                # A cell of the vector tile is 1.2 m wide, and a pixel of the raster 45 m.
                assert one.intersection(area).difference(other.buffer(3)).length < 5, height


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("zoom", [10, 12, 15])
def test_stitched_tiles_equal_one_window(served, grid, zoom):
    layer, source = served(terrain(), nodata=-9999, **GRIDS[grid])
    tiles = block_around(MERCATOR.tile(*source.lnglat(), zoom))
    whole, stitched = window(layer, tiles, algorithm="contours")
    assert (whole[..., 3] > 100).sum() > 200
    assert np.abs(whole[..., 3].astype(int) - stitched[..., 3]).max() <= 1


def test_lines_run_on_across_the_antimeridian(served):
    rows, columns = np.indices((128, 256))
    heights = (100 * np.sin(columns * np.pi / 32) + 7 * rows).astype("float32")
    step = 360 / 256
    layer, _ = served(heights, crs="EPSG:4326", transform=Affine(step, 0, -180, 0, -step, 90))
    for zoom in 1, 3:
        edge = MERCATOR.tile(179.9, 20, zoom)
        west, east = (rgba(layer.tile(edge._replace(x=x), **CONTOURS)) for x in (edge.x, 0))
        # The heights repeat every quarter of a turn.
        later = rgba(layer.tile(edge._replace(x=2**zoom // 2), **CONTOURS))
        assert west[:, -1, 3].max() > 100
        assert np.abs(east[:, :128, 3].astype(int) - later[:, :128, 3]).max() <= 40


def test_the_default_interval_is_round_and_grows_when_zooming_out(served):
    layer, source = served(terrain(shape=(1200, 1200)), nodata=-9999, **UTM)
    steps = []
    for zoom in 14, 12, 9:
        found, _ = lines_of(layer, MERCATOR.tile(*source.lnglat(), zoom), algorithm="contours")
        steps.append(np.diff(sorted(found)).min())
    assert steps == sorted(steps) and steps[0] < steps[-1]
    assert {*steps} <= {5, 10, 20, 50, 100}


def test_lines_take_a_colour_a_width_or_a_colour_map(served):
    layer, source = served(terrain(), nodata=-9999, **UTM)
    tile = MERCATOR.tile(*source.lnglat(), 14)
    thin, wide = (
        rgba(layer.tile(tile, **CONTOURS, stroke_color="blue", stroke_width=width))
        for width in (1, 2)
    )
    assert {*map(tuple, wide[wide[..., 3] > 0][:, :3])} == {(0, 0, 255)}
    assert wide[..., 3].sum() / thin[..., 3].sum() == pytest.approx(2, rel=0.1)
    doubled = rgba(layer.tile(tile, "@2x.png", **CONTOURS, stroke_color="blue", stroke_width=1))
    assert doubled[..., 3].sum() / thin[..., 3].sum() == pytest.approx(4, rel=0.1)
    only = json.dumps({"100": "red"})
    red = rgba(layer.tile(tile, **CONTOURS, colormap=only))
    assert {*map(tuple, red[red[..., 3] > 0][:, :3])} == {(255, 0, 0)}
    assert 0 < red[..., 3].sum() < thin[..., 3].sum() / 2


def test_contours_are_a_layer_of_stacks_documents_and_archives(server, served, binary, tmp_path):
    layer, source = served(terrain(), nodata=-9999, **UTM)
    tile, name = MERCATOR.tile(*source.lnglat(), 13), layer.name
    styles = [{"algorithm": "relief"}, CONTOURS | {"stroke_color": "black"}]
    stack = server.define({"type": "Stack", "layers": [{"id": name, "style": it} for it in styles]})
    assert (rgba(stack.tile(tile)) != rgba(layer.tile(tile, algorithm="relief"))).mean() > 0.02
    assert lines_of(stack, tile)[0] == lines_of(layer, tile, **CONTOURS)[0]
    (described,) = layer.get("/tilejson.json", tile_format="mvt", **CONTOURS).json()[
        "vector_layers"
    ]
    assert described["fields"] == {"elevation": "Number", "index": "Boolean"}
    query = ["--query", "algorithm=contours&interval=20", "--format", "mvt", "--zoom", "13"]
    command = [binary, "seed", source.name, "--out", tmp_path / "tiles", "--backend", "cpu", *query]
    subprocess.run(command, check=True, capture_output=True, env=environment(), cwd=tmp_path)
    assert next(tmp_path.glob(f"tiles/13/{tile.x}/{tile.y}.*")).stat().st_size > 1000


def test_refusals_name_their_cause(served):
    layer, source = served(terrain(), nodata=-9999, **UTM)
    tile = "/tiles/{2}/{0}/{1}".format(*MERCATOR.tile(*source.lnglat(), 12))
    assert "larger interval" in layer.problem(f"{tile}.png", 413, **CONTOURS | {"interval": 0.001})
    assert "algorithm=contours" in layer.problem(f"{tile}.png", 400, interval=20)
    assert "algorithm=contours" in layer.problem(f"{tile}.mvt", 400)
    assert "interval" in layer.problem(f"{tile}.png", 400, **CONTOURS | {"interval": 0})
    assert "stroke_color" in layer.problem(f"{tile}.png", 400, stroke_color="red")


def test_aspect_agrees_with_gdaldem(served, gdal, tmp_path):
    layer, source = served(terrain(), nodata=-9999, **UTM)
    gdal("gdaldem", "aspect", "-q", source.name, tmp_path / "due.tif")
    (found,), valid = values(layer.native(source, "tif", algorithm="aspect"))
    with rasterio.open(tmp_path / "due.tif") as file:
        due = file.read(1, masked=True)
    assert valid[~due.mask].all() and not valid[32:58, 202:258].any()
    assert np.abs((found - due + 180) % 360 - 180).max() < 0.5
    assert 0 <= found[valid].min() < 1 and 359 < found[valid].max() < 360


def test_multidirectional_hillshade_agrees_with_gdaldem(served, gdal, tmp_path):
    layer, source = served(terrain(), nodata=-9999, **UTM)
    flags = ["-q", "-multidirectional", "-z", 4]
    gdal("gdaldem", "hillshade", *flags, source.name, tmp_path / "due.tif")
    settings = json.dumps({"multidirectional": True, "z_exaggeration": 4})
    (found,), _ = values(
        layer.native(source, "tif", algorithm="hillshade", algorithm_params=settings)
    )
    with rasterio.open(tmp_path / "due.tif") as file:
        assert np.abs(found.astype(int) - file.read(1, masked=True)).max() <= 1


def test_relief_is_the_colours_of_heights_darkened_by_their_hillshade(served):
    layer, source = served(terrain(), nodata=-9999, **UTM)
    colours = {"colormap": json.dumps([[[0, 100], "#4080c0"], [[100, 999], "#ffc080"]])}
    flat = rgba(layer.native(source, "png", resampling="bilinear", **colours)).astype(float)
    relief = rgba(layer.native(source, "png", algorithm="relief", **colours))
    (shade,), _ = values(layer.native(source, "tif", algorithm="hillshade"))
    shown = flat[..., 3] > 0
    assert np.array_equal(relief[..., 3], flat[..., 3]) and not shown.all()
    due = flat[..., :3] * np.minimum((shade[..., None] + 100.0) / 310, 1)
    assert np.abs(relief[..., :3] - due)[shown].max() <= 2
    (heights,), valid = values(layer.native(source, "tif", algorithm="relief"))
    np.testing.assert_allclose(heights[valid], terrain()[valid], atol=1e-3)
    default = rgba(layer.native(source, "png", algorithm="relief"))[valid]
    assert (default[:, 0] != default[:, 2]).mean() > 0.9
