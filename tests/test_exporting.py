"""`tilery export` and /preview, against GDAL."""

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio.enums import Resampling
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform_bounds
from support.features import geojson
from support.seeding import run
from support.server import rgba, values

UTM = "EPSG:32633"
GRID = Affine(10, 0, 400_003, 0, -20, 5_300_007)
PLACE = {"crs": UTM, "transform": GRID}


def noise(bands, height, width, dtype="uint16"):
    return np.random.default_rng(1).integers(1, 250, (bands, height, width)).astype(dtype)


@pytest.fixture
def export(binary, tmp_path):
    """Returns the opened result, or with `fails` the message."""

    def export(source, *flags, out="out.tif", backend="cpu", fails=False):
        settings = ["--data-dir", tmp_path / "data", "--backend", backend, "--gpu-memory", "1GiB"]
        done = run([binary, "export", source, "--out", tmp_path / out, *settings, *flags])
        assert (done.returncode != 0) == fails, done.stderr
        assert not list(tmp_path.glob(".tmp*"))
        return done.stderr if fails else rasterio.open(tmp_path / out)

    return export


@pytest.mark.parametrize("size", [(1, 1), (512, 512), (1100, 700), (30, 1025)])
def test_by_default_the_values_are_copied(export, write, backend, size):
    pixels = noise(5, *size, "int16")
    pixels[:, : size[0] // 3] = -1
    source = write(pixels, nodata=-1, **PLACE)
    with rasterio.open(source, "r+") as file:
        file.scales, file.descriptions = [0.5] * 5, list("abcde")
    with export(source, backend=backend) as file:
        assert np.array_equal(file.read(), pixels)
        assert np.array_equal(file.dataset_mask() > 0, pixels[0] != -1)
        assert file.transform.almost_equals(GRID, 1e-7)
        assert (file.crs, file.nodata) == (UTM, -1)
        assert (file.scales, file.descriptions) == ((0.5,) * 5, tuple("abcde"))
        assert len(file.overviews(1)) == (2 if max(size) > 1024 else 0)


def test_a_box_grows_to_whole_pixels_and_hides_the_rest(export, write):
    pixels = noise(2, 900, 900)
    (west, north), (east, south) = GRID * (100.5, 50.5), GRID * (700.2, 601)
    flags = [f"--bbox={west},{south},{east},{north}", "--query", "expression=b1-b2*0.5"]
    with export(write(pixels, **PLACE), *flags) as file:
        assert np.array_equal(file.read(1), (pixels[0] - pixels[1] * 0.5)[50:601, 100:701])
        assert file.transform.almost_equals(GRID * Affine.translation(100, 50), 1e-7)


def test_overviews_show_the_same_ground(export, write):
    ramp = np.indices((1500, 2100)).sum(0).astype("float32")
    with export(write(ramp[None], **PLACE), "--query", "resampling=average") as file:
        assert file.overviews(1) == [2, 4, 8]
    with rasterio.open(file.name, overview_level=1) as quarter:
        assert np.allclose(quarter.read(1), ramp.reshape(375, 4, 525, 4).mean((1, 3)), atol=0.01)


def test_a_warp_equals_gdals(export, write, backend):
    y, x = np.indices((700, 900))
    source = write((np.sin(x / 40) * np.cos(y / 30) * 100).astype("float32")[None], **PLACE)
    flags = ["--crs", "EPSG:3035", "--resolution", "8", "--query", "resampling=bilinear"]
    with export(source, *flags, backend=backend) as file, rasterio.open(source) as original:
        assert file.res == pytest.approx((8, 8))
        assert file.bounds == pytest.approx(transform_bounds(UTM, 3035, *original.bounds), abs=8)
        grid = {key: file.profile[key] for key in ("crs", "transform", "width", "height")}
        options = {"resampling": Resampling.bilinear, "tolerance": 1e-6, "nodata": np.nan}
        with WarpedVRT(original, **grid, **options) as warped:
            ours, theirs = file.read(1, masked=True), warped.read(1, masked=True)
    assert (ours.mask != theirs.mask).mean() < 1e-3
    # The mesh may err by 0.03 pixels, where the surface climbs 4 a pixel.
    assert abs(ours - theirs).max() < 0.15


def test_slopes_have_no_seams_between_blocks(export, write, server):
    source = write(noise(1, 600, 600, "float32"), **PLACE)
    with export(source, "--query", "algorithm=slope") as file:
        window = server.upload(source).native(file, "tif", algorithm="slope")
        assert np.allclose(file.read(), values(window)[0], rtol=0, atol=1e-3)


def test_a_mosaic_across_the_antimeridian_stays_small(export, write, tmp_path):
    pixels = noise(1, 100, 200)
    for name, west, part in [("a", 179, pixels[..., :100]), ("b", -180, pixels[..., 100:])]:
        write(
            part, f"sea/{name}.tif", crs="EPSG:4326", transform=Affine(0.01, 0, west, 0, -0.01, 10)
        )
    with export(tmp_path / "sea") as file:
        assert file.bounds == pytest.approx((179, 9, 181, 10))
        assert np.array_equal(file.read(), pixels)
    assert "it is the source" in export(tmp_path / "sea", out="sea/b.tif", fails=True)


def test_a_stored_layer_keeps_its_style(export, write, start):
    pixels, server = noise(3, 40, 40), start()
    server.upload(write(pixels, **PLACE), "scene")
    server.ask("PUT", "/layers/scene/style", json={"bidx": 2})
    with export("scene") as file:
        assert np.array_equal(file.read(), pixels[1:2])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--bbox", "13,47,14,48"], "outside the layer, which spans 400003,"),
        (["--bbox", "1,2,3"], "west,south,east,north"),
        (["--resolution", "-1"], "from 1e-12"),
        (["--resolution", "nan"], "from 1e-12"),
        (["--resolution", "1e-5"], "the limit is"),
        (["--query", "expresion=b1"], "expression"),
        (["--query", "bidx=9"], "bidx"),
    ],
)
def test_bad_flags_write_nothing(export, write, tmp_path, flags, cause):
    assert cause in export(write(noise(1, 20, 20), **PLACE), *flags, fails=True)
    assert not (tmp_path / "out.tif").exists()


def test_a_preview_is_the_whole_raster_and_is_never_magnified(served):
    small, _ = served(pixels := noise(3, 60, 90, "uint8"), **PLACE)
    assert np.array_equal(rgba(small.get("/preview.png"))[..., :3], pixels.transpose(1, 2, 0))
    large, source = served(noise(1, 1100, 2200), **PLACE)
    for extension in ("png", "jpg", "webp"):
        assert rgba(large.get(f"/preview.{extension}")).shape == (512, 1024, 4)
    with (
        MemoryFile(large.get("/preview.tif", max_size=100, crs="EPSG:4326").content) as memory,
        memory.open() as file,
    ):
        assert file.width == 100
        assert file.bounds == pytest.approx(transform_bounds(UTM, 4326, *source.bounds), abs=1e-5)
    assert "max_size" in large.problem("/preview.png", 400, max_size=0)
    assert "max_size" in large.problem("/preview.png", 400, max_size="big")
    assert "limit" in large.problem("/preview.png", 413, max_size=10**6)
    assert "preview.png" in large.problem("/preview.mvt", 400)


def test_a_preview_of_vectors_and_stacks(server, served):
    islands = [shapely.box(178, -18, 179, -17), shapely.box(-179, -18, -178, -17)]
    vectors = server.send(geojson(islands, crs=None))
    shown = rgba(vectors.get("/preview.png", max_size=400))[..., 3] > 0
    assert shown.shape[1] == 400
    assert not shown[:, [0, 200, -1]].any()
    assert shown[len(shown) // 2, [50, 350]].all()
    raster, _ = served(
        noise(1, 50, 50), crs="EPSG:4326", transform=Affine(0.02, 0, 179, 0, -0.02, -17)
    )
    stack = server.get(f"/layers/{raster.name},{vectors.name}/preview.png", max_size=400)
    assert rgba(stack)[len(shown) // 2, [50, 150, 250, 350], 3].astype(bool).tolist() == [
        True,
        True,
        False,
        True,
    ]


def test_the_world_in_mercator_is_square(export, write, server):
    source = write(noise(1, 180, 360), crs="EPSG:4326", transform=Affine(1, 0, -180, 0, -1, 90))
    assert rgba(server.upload(source).get("/preview.png", crs="EPSG:3857", max_size=100)).shape == (
        100,
        100,
        4,
    )
    with export(source, "--crs", "EPSG:3857", "--resolution", "100000") as file:
        assert file.bounds == pytest.approx(np.array([-1, -1, 1, 1]) * 20_037_508, abs=100_000)


@pytest.mark.parametrize(("bands", "dtype", "opaque"), [(3, "uint8", 255), (1, "uint16", 65535)])
def test_partial_alpha_stays_an_alpha_band(export, write, backend, bands, dtype, opaque):
    alpha = np.indices((700, 1100)).sum(0) % 256 * (opaque // 255)
    pixels = np.concatenate([noise(bands, 700, 1100), [alpha]]).astype(dtype)
    source = write(pixels, photometric="rgb" if bands == 3 else "minisblack", alpha="yes", **PLACE)
    with export(source, backend=backend) as file, rasterio.open(source) as original:
        assert file.colorinterp == original.colorinterp
        assert np.array_equal(file.read(bands + 1), alpha)
        assert np.array_equal(file.read()[:, alpha > 0], pixels[:, alpha > 0])
        assert np.array_equal(file.read_masks(1), original.read_masks(1))
        assert file.overviews(1) == [2, 4]
    with export(source, "--query", "expression=b1*2") as file:
        assert file.count == 1
        assert np.array_equal(file.dataset_mask() > 0, alpha > 0)
