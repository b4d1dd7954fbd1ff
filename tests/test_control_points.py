"""Rasters that ground control points place lie where gdalwarp puts them."""

import json
import struct

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from rasterio.control import GroundControlPoint
from rasterio.transform import Affine, GCPTransformer
from support import forged
from support.server import MERCATOR, rgba, values

WIDTH, HEIGHT = 300, 200
NUMBERED = np.arange(1, WIDTH * HEIGHT + 1, dtype="u2").reshape(HEIGHT, WIDTH)
LATTICE = [(column, row) for row in range(0, HEIGHT + 1, 40) for column in range(0, WIDTH + 1, 30)]
SCATTERED = [(9, 12), (280, 20), (290, 190), (20, 170), (140, 90), (200, 150), (90, 40)]


def swath(column, row):
    """No quadratic follows this exactly."""
    u, v = column / WIDTH, row / HEIGHT
    return 10 + 1.5 * u + 0.2 * v + 0.1 * u**2 + 0.02 * v**3, 50 - v + 0.3 * u - 0.15 * u**2


def mirrored(column, row):
    return swath(WIDTH - column, row)


def over_antimeridian(column, row):
    lon, lat = swath(column, row)
    return (lon + 169.2 + 180) % 360 - 180, lat


def arctic(column, row):
    to_degrees = pyproj.Transformer.from_crs(3995, 4326, always_xy=True)
    return to_degrees.transform(600e3 + 900 * column, -700e3 - 900 * row)


def projected(column, row):
    lon, lat = swath(column, row)
    return 400e3 + 2e4 * (lon - 10), 5e6 + 3e4 * (lat - 50)


@pytest.fixture
def placed(write):
    """Writes pixels whose control points are at `positions`, and on the ground at `locate`."""

    def placed(locate, positions=LATTICE, pixels=NUMBERED, name="swath.tif", **options):
        points = [
            GroundControlPoint(row, column, *locate(column, row)) for column, row in positions
        ]
        return write(
            pixels, name, **{"crs": "EPSG:4326", "transform": None, "gcps": points} | options
        )

    return placed


def tiles_over(layer, zoom_offset=0):
    described = layer.get().json()
    return list(MERCATOR.tiles(*described["bounds"], [described["maxzoom"] + zoom_offset]))


def warped(gdal, path, tile, *options):
    """gdalwarp's tile, in which 0 is no data."""
    out, bounds = path.with_name("warped.tif"), MERCATOR.xy_bounds(tile)
    grid = ["-t_srs", "EPSG:3857", "-te", *bounds, "-ts", 256, 256]
    gdal("gdalwarp", "-q", "-overwrite", "-et", 0, *grid, *options, path, out)
    with rasterio.open(out) as file:
        return file.read(1)


def assert_like_gdalwarp(gdal, layer, path, moved=lambda tile: tile):
    shown = differing = 0
    for tile in tiles_over(layer):
        ours, valid = values(layer.tile(tile, ".tif"))
        ours, theirs = np.where(valid, ours[0], 0).astype(int), warped(gdal, path, moved(tile))
        both = (ours > 0) & (theirs > 0)
        # The mesh may be 0.03 pixels off, which gives a few centres to the next pixel.
        for a, b in zip(
            divmod(ours[both] - 1, WIDTH), divmod(theirs[both] - 1, WIDTH), strict=True
        ):
            assert np.abs(a - b).max(initial=0) <= 1
        shown, differing = shown + (theirs > 0).sum(), differing + (ours != theirs).sum()
    assert shown > NUMBERED.size / 4 and differing < 0.04 * shown


@pytest.mark.parametrize("locate", [swath, mirrored, arctic, projected])
def test_tiles_of_a_curved_swath_are_gdalwarps(server, gdal, placed, locate):
    path = placed(locate, crs="EPSG:32633" if locate is projected else "EPSG:4326")
    assert_like_gdalwarp(gdal, server.upload(path), path)


def test_a_swath_across_the_antimeridian_is_drawn_on_both_sides(server, gdal, placed):
    """gdalwarp draws only one side, so it is given the same swath half a world away."""

    def opposite(column, row):
        lon, lat = over_antimeridian(column, row)
        return lon % 360 - 180, lat

    def moved(tile):
        return tile._replace(x=(tile.x + 2 ** (tile.z - 1)) % 2**tile.z)

    layer = server.upload(placed(over_antimeridian))
    assert layer.get().json()["bounds"][::2] == pytest.approx([179.2, -178.98], abs=0.01)
    assert_like_gdalwarp(gdal, layer, placed(opposite), moved)


@pytest.mark.parametrize(
    ("count", "model"),
    [(2, "affine"), (3, "affine"), (4, "homography"), (5, "homography"), (7, "quadratic")],
)
def test_the_number_of_points_chooses_gdalwarps_model(server, gdal, placed, count, model):
    path = placed(swath, SCATTERED[:count] if count > 2 else SCATTERED[0:3:2])
    layer = server.upload(path)
    assert layer.get().json()["georeferencing"]["model"] == model
    assert_like_gdalwarp(gdal, layer, path)


def drawn_at(path, lon, lat):
    """The column and row that GDAL's fit from coordinates to pixels gives."""
    with rasterio.open(path) as file, GCPTransformer(file.gcps[0]) as fit:
        rows, columns = fit.rowcol(np.ravel(lon), np.ravel(lat), op=np.positive)
    return np.reshape(columns, np.shape(lon)), np.reshape(rows, np.shape(lon))


def test_a_window_holds_the_pixels_of_gdals_fit_and_no_second_copy(server, placed):
    path = placed(swath)
    layer = server.upload(path)
    ours, valid = values(layer.get("/bbox/9.5,48.5,12.5,50.5/600x400.tif"))
    down, across = (np.indices((400, 600)) + 0.5) / 200
    columns, rows = drawn_at(path, 9.5 + across, 50.5 - down)
    inside = (columns >= 0) & (columns < WIDTH) & (rows >= 0) & (rows < HEIGHT)
    expected = np.where(inside, np.floor(rows) * WIDTH + np.floor(columns) + 1, 0)
    assert (np.where(valid, ours[0], 0) != expected).sum() < 0.04 * inside.sum()

    lons, lats = 9.5 + across[inside], 50.5 - down[inside]
    drawn = [lons.min(), lats.min(), lons.max(), lats.max()]
    assert layer.get().json()["bounds"] == pytest.approx(drawn, abs=0.01)
    # The polynomial folds back some ten degrees away.
    _, wide = values(layer.get("/bbox/-30,10,50,90/800x800.tif"))
    assert wide.sum() == wide[395:412, 398:420].sum() > 100


def test_the_description_gives_the_residual(server, placed, served):
    path = placed(swath)
    columns, rows = drawn_at(path, *np.transpose([swath(*position) for position in LATTICE]))
    residuals = np.hypot(*(np.transpose(LATTICE) - [columns, rows]))
    assert server.upload(path).get().json()["georeferencing"] == {
        "method": "control_points",
        "model": "quadratic",
        "count": len(LATTICE),
        "rms_residual": pytest.approx(np.sqrt(np.mean(residuals**2)), abs=1e-3),
        "max_residual": pytest.approx(residuals.max(), abs=1e-3),
    }
    assert served(NUMBERED)[0].get().json()["georeferencing"] == {"method": "geotransform"}


def test_points_follow_the_curve(server, placed):
    def locate(column, row):
        return 10 + column / 100 + row / 500 + column**2 / 100_000, 50 - row / 100 + column / 500

    pixels = np.arange(10_000, dtype="u2").reshape(100, 100)
    positions = [(column, row) for row in range(0, 101, 20) for column in range(0, 101, 20)]
    path = placed(locate, positions, pixels)
    layer = server.upload(path)
    for column, row in [(50, 50), (1, 30), (98, 70)]:
        point = "/point/{},{}".format(*locate(column + 0.5, row + 0.5))
        assert layer.get(point).json()["values"] == [pixels[row, column]]
        assert server.get(f"/cog{point}", url=path).json()["values"] == [pixels[row, column]]


def test_cog_routes_show_the_whole_swath(server, placed):
    path = placed(swath)
    layer, info = server.upload(path), server.get("/cog/info", url=path).json()
    assert info["bounds"] == pytest.approx(layer.get().json()["bounds"], abs=1e-3)
    preview, valid = values(server.get("/cog/preview.tif", url=path))
    assert not valid.all() and len(np.unique(preview[0][valid])) > 0.7 * NUMBERED.size
    tile = layer.centre_tile()
    theirs = values(
        server.get(f"/cog/tiles/WebMercatorQuad/{tile.z}/{tile.x}/{tile.y}.tif", url=path)
    )
    ours, valid = values(layer.tile(tile, ".tif"))
    assert valid.any() and (theirs[0][0][valid] == ours[0][valid]).all()


def test_sentinel_1s_keys_and_pixel_is_point(server, tmp_path):
    """Sentinel-1 gives the code of the CRS where the ellipsoid's belongs."""
    keys = [(1024, 2), (1025, 2), (2048, 4326), (2050, 6326), (2054, 9102), (2056, 4326)]
    tags = {
        **{
            forged.WIDTH: WIDTH,
            forged.HEIGHT: HEIGHT,
            forged.BITS: 16,
            273: 8,
            279: NUMBERED.nbytes,
        },
        33550: np.zeros(3),
        33922: np.ravel([(*position, 0.0, *swath(*position), 0) for position in LATTICE]),
        34735: np.array([1, 1, 0, len(keys), *np.ravel([(k, 0, 1, v) for k, v in keys])], "u2"),
    }
    path = tmp_path / "s1.tif"
    path.write_bytes(forged.tiff(NUMBERED.tobytes(), tags))
    layer = server.upload(path)
    for lon, lat in np.random.default_rng(1).uniform((10.4, 49.3), (11.4, 49.9), (20, 2)):
        column, row = drawn_at(path, lon, lat)
        assert layer.get(f"/point/{lon},{lat}").json()["values"] == [
            NUMBERED[int(row), int(column)]
        ]


def zones(server, *polygons):
    features = [
        {"type": "Feature", "properties": {}, "geometry": shapely.geometry.mapping(polygon)}
        for polygon in polygons
    ]
    return server.send(json.dumps({"type": "FeatureCollection", "features": features}).encode())


@pytest.mark.parametrize(
    ("locate", "east"), [(swath, 0), (mirrored, 0), (over_antimeridian, 169.2)]
)
def test_zonal_statistics_count_the_swaths_own_pixels(server, placed, locate, east):
    path = placed(locate)
    boxes = [(10.3, 49.4, 10.7, 49.8), (10.9, 49.3, 11.5, 49.7), (10.85, 0, 70, 49.5)]
    wrapped = [shapely.box(w + east, s, e + east, n) for w, s, e, n in boxes]
    moved = [shapely.affinity.translate(box, -360 * (box.bounds[0] > 180)) for box in wrapped]
    layer, polygons = server.upload(path), zones(server, *moved, shapely.box(-180, -80, 180, 80))
    rows = server.get(f"/zonal/{layer.name}/{polygons.name}", format="csv").text.splitlines()
    counts = [float(row.split(",")[rows[0].split(",").index("count")]) for row in rows[1:]]
    expected = []
    for box in wrapped:
        near = box & shapely.box(9.5 + east, 48.5, 12.5 + east, 50.5)
        outline = np.transpose(near.exterior.segmentize(0.01).coords)
        unwrapped = placed(lambda c, r: (locate(c, r)[0] % 360, locate(c, r)[1]), name="east.tif")
        in_pixels = shapely.Polygon(np.transpose(drawn_at(unwrapped, *outline)))
        expected.append((in_pixels & shapely.box(0, 0, WIDTH, HEIGHT)).area)
    assert counts == pytest.approx([*expected, NUMBERED.size], rel=1e-3)


def test_statistics_are_those_of_the_stored_pixels(server, placed):
    layer = server.upload(placed(swath))
    (band,) = layer.get("/statistics").json().values()
    assert (band["min"], band["max"]) == (1, NUMBERED.size)
    assert band["mean"] == pytest.approx(NUMBERED.mean())


def test_slopes_are_those_of_the_ground(server, placed):
    east, north = projected(*(np.indices((HEIGHT, WIDTH))[::-1] + 0.5))
    heights = (0.3 * (east - 400e3) + 0.4 * (north - 5e6)).astype("f4")
    layer = server.upload(placed(projected, pixels=heights, crs="EPSG:32633"))
    slopes, valid = values(layer.tile(layer.centre_tile(2), ".tif", algorithm="slope"))
    assert valid.all() and slopes[0] == pytest.approx(np.degrees(np.arctan(0.5)), abs=1)


def test_overviews_lie_where_the_full_image_does(server, gdal, placed):
    rows, columns = np.indices((HEIGHT * 8, WIDTH * 8))
    positions = [(column * 8, row * 8) for column, row in LATTICE]
    ramp = (1 + columns + 2 * rows).astype("f4")
    path = placed(lambda column, row: swath(column / 8, row / 8), positions, ramp)
    layer = server.upload(path)
    tile = layer.centre_tile(-3)
    ours, valid = values(layer.tile(tile, ".tif", resampling="bilinear"))
    theirs = warped(gdal, path, tile)
    both = valid & (theirs > 0)
    # GDAL's nearest pixel is up to half a step of 1 and of 2 away.
    assert both.sum() > 0.99 * valid.sum() and np.median(np.abs(ours[0] - theirs)[both]) < 1


@pytest.mark.parametrize("resampling", ["nearest", "cubic"])
def test_a_mosaic_of_slices_has_no_seam(server, placed, tmp_path, resampling):
    smooth = np.add(*np.indices((HEIGHT, WIDTH)), dtype="f4")
    whole = server.upload(placed(swath, pixels=smooth))
    for top in (0, 100):
        positions = [(column, row - top) for column, row in LATTICE]
        part = smooth[top : top + 100]
        placed(lambda c, r, top=top: swath(c, r + top), positions, part, f"slices/{top}.tif")
    mosaic = server.define({"type": "Mosaic", "url": str(tmp_path / "slices")})
    window = "/bbox/10.3,49.3,11.4,49.9/512x512.tif"
    (ours, valid), (expected, _) = (
        values(layer.get(window, resampling=resampling)) for layer in (mosaic, whole)
    )
    assert valid.all() and np.abs(ours - expected).max() <= (2 if resampling == "nearest" else 0.3)
    (band,) = mosaic.get("/statistics").json().values()
    assert band["mean"] == pytest.approx(smooth.mean(), rel=0.02)


@pytest.mark.parametrize(("crs", "pole"), [(3995, 90), (3031, -90)])
def test_a_swath_over_a_pole_lies_on_its_points(server, placed, crs, pole):
    """GDAL's polynomial in degrees cannot follow this, so the points are the authority."""
    grid = Affine.rotation(20) * Affine(1000, 0, -100_500, 0, -1000, 90_500)
    to_degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)

    def locate(column, row):
        return to_degrees.transform(*grid * (column, row))

    layer = server.upload(placed(locate))
    bounds = layer.get().json()["bounds"]
    assert (bounds[0], bounds[2]) == (-180, 180) and pole in bounds
    for column, row in SCATTERED:
        point = "/point/{},{}".format(*locate(column + 0.5, row + 0.5))
        assert layer.get(point).json()["values"] == [NUMBERED[row, column]]


@pytest.mark.parametrize(
    ("west", "east", "positions"),
    [
        (-180, 180, LATTICE),
        (-100, 100, [(0, 0), (WIDTH, 0), (WIDTH, HEIGHT), (0, HEIGHT)]),
        (150, 230, [(0, 0), (WIDTH, 0), (WIDTH, HEIGHT), (0, HEIGHT)]),
        (150, 230, LATTICE),
        # Two rows of points do not decide a quadratic.
        (10, 20, [(column, row) for column in (0, 150, WIDTH) for row in (0, HEIGHT)]),
    ],
)
def test_wide_maps_keep_their_longitudes(server, placed, west, east, positions):
    def locate(column, row):
        lon = west + (east - west) * column / WIDTH
        return lon - 360 * (lon > 180), 40 - row / 4

    bounds = server.upload(placed(locate, positions)).get().json()["bounds"]
    assert bounds == pytest.approx([west, -10, east - 360 * (east > 180), 40])


def test_unusable_points_are_refused_with_the_cause(server, placed):
    def refusal(path):
        return server.problem("PUT", "/layers/refused", 422, data=path.read_bytes())

    assert "too few" in refusal(placed(swath, SCATTERED[:1]))
    for count in (2, 3, 5, 12):
        assert "one line" in refusal(placed(swath, [(10 * at, 7) for at in range(count)]))
    assert "one line" in refusal(placed(lambda column, row: (10 + column / 99, 50 + column / 99)))
    path = placed(swath)
    path.write_bytes(path.read_bytes().replace(struct.pack("<d", 10), struct.pack("<d", np.nan)))
    assert "not a number" in refusal(path)


def test_a_file_with_only_rpcs_is_refused(server, write):
    rpcs = {
        f"{name}_{part}": "1"
        for name in ("LINE", "SAMP", "LAT", "LONG", "HEIGHT")
        for part in ("OFF", "SCALE")
    }
    rpcs |= {
        f"{name}_COEFF": "1 " * 20 for name in ("LINE_NUM", "LINE_DEN", "SAMP_NUM", "SAMP_DEN")
    }
    for name, options in [("tag.tif", {}), ("beside.tif", {"profile": "BASELINE"})]:
        path = write(NUMBERED, name, crs=None, transform=None, rpcs=rpcs, **options)
        definition = {"type": "Source", "url": str(path)}
        assert "RPC" in server.problem("PUT", "/layers/refused", 422, json=definition)


def test_the_default_picture_is_opaque_just_on_the_swath(server, placed):
    layer = server.upload(placed(swath))
    tile = layer.centre_tile(-2)
    assert ((rgba(layer.tile(tile))[..., 3] == 255) == values(layer.tile(tile, ".tif"))[1]).all()
