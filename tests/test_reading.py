"""Files as GDAL and tifffile write them come back sample for sample."""

import io

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio.enums import Resampling
from rasterio.transform import Affine
from support import cases
from support.server import Layer, rgba, values

TYPES = [
    "uint8",
    "int8",
    "uint16",
    "int16",
    "uint32",
    "int32",
    "uint64",
    "int64",
    "float32",
    "float64",
]
LAYOUTS = [
    {},
    {"tiled": False, "blockysize": 13},
    {"interleave": "band"},
    {"endianness": "big"},
    {"bigtiff": "yes"},
]


def noise(dtype, count, seed=0, shape=(cases.HEIGHT, cases.WIDTH)):
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return random.normal(0, 1000, (count, *shape)).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, (count, *shape), dtype, endpoint=True)


def assert_read_as_gdal_reads(layer, source, tolerance=0):
    found, _ = values(layer.native(source, "tif", bidx=list(source.indexes)))
    due = source.read()
    assert found.dtype == due.dtype
    if tolerance:
        assert np.abs(found.astype(int) - due).mean() < tolerance
    else:
        np.testing.assert_array_equal(found, due)


@pytest.mark.parametrize("compress", ["none", "deflate", "zstd", "lzw", "packbits", "lzma"])
@pytest.mark.parametrize("dtype", TYPES)
def test_lossless_codecs_in_seeded_layouts(server, served, backend, compress, dtype):
    random = np.random.default_rng([TYPES.index(dtype), len(compress), ord(compress[-1])])
    on_device = backend == "gpu" and compress not in ("packbits", "lzma")
    for layout in LAYOUTS:
        predictor = (
            random.integers(1, 4 if dtype.startswith("float") else 3)
            if compress in ("deflate", "zstd", "lzw", "lzma")
            else 1
        )
        before = server.metric("blocks_decoded_total", backend="gpu", codec=compress)
        pixels = noise(dtype, random.integers(1, 6), random.integers(99))
        layer, source = served(
            pixels, compress=compress, predictor=predictor, photometric="minisblack", **layout
        )
        assert_read_as_gdal_reads(layer, source)
        assert (
            server.metric("blocks_decoded_total", backend="gpu", codec=compress) > before
        ) == on_device


@pytest.mark.parametrize("compress", ["lerc", "lerc_deflate", "lerc_zstd"])
@pytest.mark.parametrize(
    ("dtype", "count"),
    [("uint8", 3), ("int16", 1), ("uint32", 2), ("float32", 1), ("float32", 3), ("float64", 2)],
)
def test_lerc(served, compress, dtype, count):
    pixels = (cases.bands(count) * 0.9).astype(dtype)
    if pixels.dtype.kind == "f":
        pixels = cases.with_gap(pixels, np.nan)
        pixels[0, 5:20, 5:20] = np.nan
    for layout in LAYOUTS[:3]:
        assert_read_as_gdal_reads(*served(pixels, compress=compress, max_z_error=0.2, **layout))
    assert_read_as_gdal_reads(
        *served(np.nan_to_num(pixels).round(), compress=compress, **LAYOUTS[3])
    )


@pytest.mark.parametrize(
    "options",
    [{"compress": "lerc"}, {"compress": "webp", "webp_lossless": True}, {"compress": "webp"}],
)
def test_alpha_inside_a_picture_codec(served, options):
    pixels = cases.bands(4)
    pixels[3] = 255 * ~cases.gap()
    layer, source = served(pixels, photometric="rgb", alpha="yes", **options)
    found, valid = values(layer.native(source, "tif"))
    np.testing.assert_array_equal(valid, ~cases.gap())
    np.testing.assert_array_equal(found[:, valid], source.read()[:3, valid])


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (1, {}),
        (3, {"photometric": "rgb"}),
        (3, {"photometric": "ycbcr"}),
        (4, {"photometric": "minisblack"}),
        (2, {}),
        (3, {"interleave": "band"}),
        (3, {"photometric": "ycbcr", "tiled": False, "blockysize": 48}),
        (3, {"jpegtablesmode": 0}),
    ],
)
def test_jpeg(served, count, options):
    rows, cols = np.indices((cases.HEIGHT, cases.WIDTH))
    smooth = np.stack(
        [128 + 100 * np.sin(cols / (9 + band) + rows / 17) for band in range(count)]
    ).astype("uint8")
    # Decoders differ in their rounding, and in how they upsample chroma.
    assert_read_as_gdal_reads(*served(smooth, compress="jpeg", **options), tolerance=1.5)


@pytest.mark.parametrize(
    ("dtype", "bits"),
    [
        ("uint8", 1),
        ("uint8", 2),
        ("uint8", 7),
        ("uint16", 12),
        ("uint32", 17),
        ("uint32", 24),
        ("float32", 16),
    ],
)
def test_narrow_samples(served, dtype, bits):
    pixels = noise(dtype, 3, shape=(50, 37))
    pixels = pixels if dtype == "float32" else pixels % (1 << bits)
    for layout in LAYOUTS[:4]:
        assert_read_as_gdal_reads(*served(pixels, nbits=bits, photometric="minisblack", **layout))


def test_many_bands(served):
    assert_read_as_gdal_reads(*served(noise("uint16", 224, shape=(40, 30))))


@pytest.mark.parametrize(
    "options",
    [
        {"blockysize": 1},
        {"blockysize": 2100, "compress": "lzw", "predictor": 2},
        {"blockysize": 2100, "compress": "zstd"},
        {"blockysize": 2100, "compress": "none"},
        {"blockysize": 2000, "interleave": "band"},
        {"blockysize": 2100, "compress": "packbits"},
    ],
)
def test_files_that_serve_badly_are_rebuilt_once(start, backend, write, options):
    pixels = np.stack(
        [cases.pattern(2301, 2100, phase).astype("uint32") * 1001 for phase in (0, 9)]
    )
    path = write(pixels, tiled=False, **options)
    original = path.read_bytes()
    layer = Layer(server := start(path, backend=backend), "raster")
    with rasterio.open(path) as source:
        assert_read_as_gdal_reads(layer, source)
        box = ",".join(map(repr, rasterio.windows.bounds(((0, 2100), (0, 2300)), source.transform)))
    halved, _ = values(
        layer.get(f"/bbox/{box}/1150x1050.tif", crs=cases.UTM_33_NORTH, resampling="average")
    )
    # A millionth of a pixel is added to every position.
    np.testing.assert_allclose(
        halved, pixels[..., :2300].reshape(2, 1050, 2, 1150, 2).mean((2, 4)), atol=1
    )
    (built,) = server.data.glob("derived/*.sample.tif")
    stamp = built.stat().st_mtime_ns
    layer = Layer(server := start(path), "raster")
    assert rgba(layer.tile(layer.centre_tile(-4), rescale="0,3e5"))[..., 3].any()
    assert server.metric("blocks_decoded_total") <= 4
    assert built.stat().st_mtime_ns == stamp and path.read_bytes() == original


@pytest.mark.parametrize("resampling", ["nearest", "mode"])
@pytest.mark.parametrize(("dtype", "count"), [("uint8", 1), ("uint16", 2), ("float32", 1)])
def test_built_overviews_invent_no_class(served, dtype, count, resampling):
    classes = np.stack([cases.pattern(2100, 1500) // 2 * 2] * count).astype(dtype)
    layer, _ = served(classes, nodata=20)
    found, valid = values(layer.tile(layer.centre_tile(-3), ".tif", resampling=resampling))
    assert len(np.unique(found)) > 40 and set(np.unique(found[:, valid])) <= set(
        np.unique(classes)
    ) - {20}


@pytest.mark.parametrize("resampling", ["nearest", "average"])
@pytest.mark.parametrize("declared", [-32768, None])
def test_built_overviews_have_no_rim(served, declared, resampling):
    heights = cases.pattern(2100, 1500).astype("int16") + 1000
    heights[301:900, 301:1200] = -32768
    layer, source = served(heights, nodata=declared)
    path = f"/bbox/{','.join(map(repr, source.bounds))}/256x256.tif"
    found, valid = values(
        layer.get(path, crs=cases.UTM_33_NORTH, nodata=-32768, resampling=resampling)
    )
    assert 0.8 < valid.mean() < 0.9 and found[0][valid].min() >= 1020


def test_broken_sidecars_that_only_add_detail_are_ignored(start, write):
    path = write(cases.pattern())
    for suffix in (".tif.ovr", ".tif.aux.xml"):
        path.with_suffix(suffix).write_text("")
    server = start(path)
    assert (
        server.get("/layers/raster").json()["width"] == 160 and server.log().count("ignored") == 2
    )


def test_a_mask_survives_rebuilding(server, tmp_path):
    pixels, mask = np.stack([cases.pattern(1500, 1300)] * 3), np.indices((1300, 1500)).sum(0) < 1400
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        cases.create(tmp_path / "m.tif", pixels, tiled=False, blockysize=4) as file,
    ):
        file.write(pixels)
        file.write_mask(mask)
    layer = server.upload(tmp_path / "m.tif")
    with rasterio.open(tmp_path / "m.tif") as source:
        np.testing.assert_array_equal(values(layer.native(source, "tif"))[1], mask)
        small = layer.get(
            f"/bbox/{','.join(map(repr, source.bounds))}/150x130.tif", crs=cases.UTM_33_NORTH
        )
    assert (values(small)[1] == mask[5::10, 5::10]).mean() > 0.99


def test_a_world_file_and_a_prj_place_a_plain_tiff(start, tmp_path):
    tifffile.imwrite(tmp_path / "plain.TIF", cases.pattern())
    (tmp_path / "plain.TFW").write_text("30\r\n0\r\n0\r\n-30\r\n412365\r\n5316405\r\n")
    (tmp_path / "plain.prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI"))
    layer = Layer(start(tmp_path / "plain.TIF"), "plain")
    found, _ = values(
        layer.get("/bbox/412350,5313060,417150,5316420/160x112.tif", crs="EPSG:32633")
    )
    np.testing.assert_array_equal(found[0], cases.pattern())


def test_aux_xml_overrides_the_file(start, write):
    path = write(cases.with_gap(cases.pattern(), 7))
    path.with_suffix(".tif.aux.xml").write_text("""<PAMDataset>
      <SRS>EPSG:32634</SRS><GeoTransform>5e5,10,0,5e6,0,-10</GeoTransform>
      <PAMRasterBand band="1">
        <NoDataValue>7.0E+00</NoDataValue><Scale>0.5</Scale><Offset>1</Offset>
      </PAMRasterBand>
    </PAMDataset>""")
    layer = Layer(start(path), "raster")
    with rasterio.open(path) as source:
        assert (source.crs.to_epsg(), source.transform) == (32634, Affine(10, 0, 5e5, 0, -10, 5e6))
        found, valid = values(layer.native(source, "tif", unscale="true"))
    np.testing.assert_array_equal(valid, ~cases.gap())
    np.testing.assert_array_equal(found[0][valid], cases.pattern()[valid] * 0.5 + 1)


def test_external_overviews_are_used(start, write):
    path = write(cases.pattern(512, 512))
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4], Resampling.average)
    assert path.with_suffix(".tif.ovr").exists()
    with rasterio.open(path, overview_level=1) as overview:
        assert_read_as_gdal_reads(Layer(start(path), "raster"), overview)


@pytest.mark.parametrize("shape", [(3, 256, 256), (1, 250, 131), (3, 37, 301), (3, 1, 1)])
def test_a_jpeg_is_as_true_and_as_small_as_libjpegs(served, shape):
    random = np.random.default_rng(5)
    broad, fine = (
        Image.fromarray(random.integers(0, 256, (side, side, 3), "uint8")) for side in (12, 200)
    )
    photo = Image.blend(*(noise.resize((shape[2], shape[1])) for noise in (broad, fine)), 0.2)
    photo = photo.convert("RGB" if shape[0] == 3 else "L")
    pixels = np.atleast_3d(np.asarray(photo)).transpose(2, 0, 1)
    layer, file = served(pixels)
    theirs = io.BytesIO()
    photo.save(theirs, "JPEG", quality=85)
    ours = io.BytesIO(layer.native(file, "jpg", rescale="0,255").content)
    errors = [np.abs(np.asarray(Image.open(jpeg), int) - photo).mean() for jpeg in (ours, theirs)]
    assert Image.open(ours).quantization == Image.open(theirs).quantization
    assert errors[0] <= errors[1] * 1.02 + 1 / np.sqrt(pixels[0].size)
    # Blocks beyond the edge repeat it, where libjpeg leaves them flat.
    slack = 1.02 if shape[1] % 16 == 0 else 1.06
    assert len(ours.getvalue()) <= len(theirs.getvalue()) * slack
