"""JPEG 2000 files as OpenJPEG writes them come back as GDAL reads them, at every level."""

import shutil
import zipfile

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.transform import Affine
from support.jp2 import (
    GRID,
    LOSSLESS,
    SENTINEL,
    assert_levels_are_gdals,
    landscape,
    tiles,
    write_jp2,
)
from support.programs import for_corpus
from support.server import Layer, rgba, values

RGBA = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]
LOSSY = {"reversible": "no", "quality": 20}
LAYERS = {"quality": "5,20,100"}
SMALL_PRECINCTS = {"precincts": "{64,64},{64,32},{32,32},{16,16}"}
LAYOUTS = {
    "one tile": {},
    "tiles": tiles(128),
    "small tiles": tiles(32) | {"resolutions": 3},
    "oblong tiles": {"blockxsize": 200, "blockysize": 76},
    "no levels": {"resolutions": 1},
    "lengths": tiles(128) | LAYERS | {"plt": "yes", "tlm": "yes"},
    "packet markers": LAYERS | {"sop": "yes", "eph": "yes"},
    "small code-blocks": {"codeblock_width": 4, "codeblock_height": 8},
    "flat code-blocks": {"codeblock_width": 512, "codeblock_height": 8},
    **{
        order: tiles(256) | LAYERS | SMALL_PRECINCTS | {"progression": order}
        for order in ("LRCP", "RLCP", "RPCL", "PCRL", "CPRL")
    },
    **{
        f"parts by {part}": tiles(128) | LAYERS | {"tileparts": part, "plt": "yes", "tlm": tlm}
        for part, tlm in (("resolutions", "yes"), ("layers", "no"), ("components", "no"))
    },
    **{
        style: LAYERS | {"codeblock_style": style}
        for style in ("BYPASS", "RESET", "TERMALL", "VSC", "PREDICTABLE", "SEGSYM", "63")
    },
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scene.jp2"


def georeference_beside(path):
    """Side files that put the file on GRID."""
    path.with_suffix(".j2w").write_text("10\n0\n0\n-10\n500005\n4999995\n")
    path.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(32633).to_wkt())


def assert_placed(layer, pixels, transform=GRID, crs="EPSG:32633"):
    _, height, width = pixels.shape
    west, south, east, north = rasterio.transform.array_bounds(height, width, transform)
    image = layer.get(f"/bbox/{west},{south},{east},{north}/{width}x{height}.tif", crs=crs)
    np.testing.assert_array_equal(values(image)[0], pixels)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("coding", [LOSSLESS, LOSSY], ids=["lossless", "lossy"])
def test_layouts(server, path, coding, layout):
    # GDAL offers only the levels at which a tile has whole pixels.
    write_jp2(path, landscape(count=3, shape=(332, 420)), **coding | LAYOUTS[layout])
    levels = assert_levels_are_gdals(server.upload(path), path, tolerance=int(coding is LOSSY))
    assert levels == (1 if layout == "no levels" else 3)


@pytest.mark.parametrize(
    ("dtype", "bits", "count"),
    [
        ("uint8", 1, 1),
        ("uint8", 4, 2),
        ("uint8", 8, 7),
        ("uint16", 12, 4),
        ("uint16", 15, 1),
        ("uint16", 16, 3),
        ("int16", 16, 1),
        ("int16", 11, 1),
        ("uint32", 20, 1),
        ("int32", 24, 1),
    ],
)
def test_sample_types(server, path, dtype, bits, count):
    pixels = landscape(dtype, count, bits=bits)
    write_jp2(path, pixels, nbits=bits, **LOSSLESS)
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(file.read(), pixels)
    assert_levels_are_gdals(server.upload(path), path)


@pytest.mark.parametrize(("bits", "tolerance"), [(12, 1), (16, 2)])
def test_lossy_deep_samples(server, path, bits, tolerance):
    write_jp2(path, landscape("uint16", 4, bits=bits), **LOSSY)
    assert_levels_are_gdals(server.upload(path), path, tolerance)


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (300, 1), (2, 3), (129, 257)])
@pytest.mark.parametrize("coding", [LOSSLESS, LOSSY], ids=["lossless", "lossy"])
def test_thin_images_and_tiles(server, path, coding, shape):
    write_jp2(path, landscape(shape=shape), **coding | tiles(128))
    assert_levels_are_gdals(server.upload(path), path, tolerance=int(coding is LOSSY))


@pytest.mark.parametrize(
    "options",
    [
        LOSSLESS | {"plt": "yes"},
        LOSSY | {"quality": "2,10", "progression": "RPCL"},
        LOSSY | {"precincts": "", "quality": "2,10"},
        LOSSLESS | {"precincts": "", "plt": "yes", "progression": "CPRL"},
    ],
)
def test_one_large_tile_is_read_in_windows(start, path, options):
    write_jp2(path, landscape(shape=(2100, 2300)), **options | tiles(2304))
    server = start(path)
    layer = Layer(server, "scene")
    layer.get("/bbox/511000,4988000,512000,4989000/100x100.tif", crs="EPSG:32633")
    assert server.metric("blocks_decoded_total", codec="jpeg2000") == 1
    assert assert_levels_are_gdals(layer, path, tolerance=int(options["reversible"] == "no")) > 3


@pytest.mark.parametrize("progression", ["LRCP", "RPCL", "PCRL", "CPRL"])
@pytest.mark.parametrize("irreversible", [False, True])
def test_offsets_of_image_and_tiles(start, path, progression, irreversible):
    pixels = landscape(count=3)
    Image.fromarray(np.moveaxis(pixels, 0, 2)).save(
        path,
        offset=(37, 21),
        tile_offset=(6, 11),
        tile_size=(113, 87),
        precinct_size=(64, 64),
        codeblock_size=(16, 16),
        num_resolutions=3,
        progression=progression,
        irreversible=irreversible,
    )
    georeference_beside(path)
    layer = Layer(start(path), "scene")
    # GDAL assumes that tiles start at the image's corner, so Pillow's OpenJPEG is the authority.
    due = np.moveaxis(np.asarray(Image.open(path)), 2, 0)
    image = layer.get("/bbox/500000,4996670,504210,5000000/421x333.tif", crs="EPSG:32633")
    assert np.abs(values(image)[0].astype(int) - due).max() <= irreversible
    assert layer.get("/bbox/500000,4996670,504210,5000000/105x83.png", crs="EPSG:32633").ok


def test_ycbcr_420(server, path):
    pixels = landscape(count=3, shape=(512, 384))
    write_jp2(path, pixels, colorinterp=RGBA[:3], ycbcr420="yes", **LOSSLESS | tiles(256))
    assert bytes([7, 1, 1, 7, 2, 2, 7, 2, 2]) in path.read_bytes()
    assert assert_levels_are_gdals(server.upload(path), path) == 3


def test_ycbcr_420_with_alpha(server, path):
    pixels = landscape(count=4, shape=(512, 384))
    write_jp2(path, pixels, colorinterp=RGBA, ycbcr420="yes", **LOSSLESS)
    assert bytes([7, 1, 1, 7, 2, 2, 7, 2, 2]) in path.read_bytes()
    with rasterio.open(path) as file:
        image = server.upload(path).native(file, "tif", bidx=[1, 2, 3, 4], alpha="none")
        # GDAL does not read back the alpha that it wrote.
        np.testing.assert_array_equal(values(image)[0], [*file.read()[:3], pixels[3]])


def test_signed_bytes_keep_their_sign(start, path):
    # GDAL reads these as unsigned, with 0 for every negative value.
    pixels = landscape("int8")
    Image.fromarray(pixels[0].view("uint8")).save(path, signed=True)
    georeference_beside(path)
    assert_placed(Layer(start(path), "scene"), pixels)


@pytest.mark.parametrize("one_bit", ["yes", "no"])
@pytest.mark.parametrize("count", [2, 4])
def test_alpha(server, path, count, one_bit):
    pixels = landscape(count=count)
    pixels[-1] = np.where(pixels[-1] > 128, 255, 0)
    write_jp2(path, pixels, alpha="yes", **LOSSLESS | {"1bit_alpha": one_bit})
    layer = server.upload(path)
    assert_levels_are_gdals(layer, path)
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(rgba(layer.native(file, "png"))[..., 3], pixels[-1])


def test_a_fourth_band_is_not_alpha_unless_it_says_so(server, path):
    pixels = landscape(count=4)
    write_jp2(path, pixels, **LOSSLESS)
    with rasterio.open(path) as file:
        image = rgba(server.upload(path).native(file, "png", rescale="0,255"))
    np.testing.assert_array_equal(np.moveaxis(image[..., :3], 2, 0), pixels[:3])
    assert (image[..., 3] == 255).all()


def test_a_palette_gives_colours_and_no_blended_overviews(server, path):
    colours = {index: (index * 16, 255 - index, 7, 255) for index in range(16)}
    pixels = landscape(bits=2) * 5
    write_jp2(path, pixels, colours, **LOSSLESS)
    layer = server.upload(path)
    assert assert_levels_are_gdals(layer, path) == 1
    with rasterio.open(path) as file:
        due = np.array(list(colours.values()))[pixels[0]]
        np.testing.assert_array_equal(rgba(layer.native(file, "png")), due)
    small = layer.get("/bbox/500000,4996670,504210,5000000/50x40.tif", crs="EPSG:32633")
    assert set(np.unique(values(small)[0])) == {0, 5, 10, 15}


def test_overviews_are_built_for_a_large_file_that_has_no_levels(server, path):
    pixels = landscape(shape=(1100, 1300))
    layer = server.upload(write_jp2(path, pixels, resolutions=1, **LOSSLESS))
    assert_placed(layer, pixels)
    small = layer.get("/bbox/500000,4989000,513000,5000000/130x110.tif", crs="EPSG:32633")
    assert abs(values(small)[0].mean() - pixels.mean()) < 1


@pytest.mark.parametrize(
    "boxes",
    [
        {"gmljp2": "no"},
        {"geojp2": "no"},
        {"geojp2": "no", "gmljp2v2_def": "yes"},
        {"geojp2": "no", "geoboxes_after_jp2c": "yes"},
    ],
    ids=["GeoJP2", "GMLJP2 1", "GMLJP2 2", "after the codestream"],
)
@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", GRID),
        ("EPSG:4326", Affine(1 / 64, 0, 10, 0, -1 / 128, 50)),
        ("EPSG:3035", Affine(10, 0, 4_300_000, 0, -20, 3_200_000)),
        ("EPSG:2180", Affine(10, 0, 600_000, 0, -20, 400_000)),
    ],
)
def test_georeferencing_in_either_axis_order(server, path, boxes, crs, transform):
    pixels = landscape(shape=(40, 60))
    write_jp2(path, pixels, crs=crs, transform=transform, **LOSSLESS | boxes)
    assert_placed(server.upload(path), pixels, transform, crs)


@pytest.mark.parametrize("crs", ["EPSG:32633", "EPSG:3035"])
@pytest.mark.parametrize("other_order", ["no", "yes"])
def test_a_rotated_grid_in_gml(server, path, write, crs, other_order):
    place = {"crs": crs, "transform": Affine(10, 3, 600_000, 2, -20, 3_200_000)}
    pixels = landscape(shape=(40, 60))
    with rasterio.Env(GDAL_JP2K_ALT_OFFSETVECTOR_ORDER=other_order):
        write_jp2(path, pixels, geojp2="no", **LOSSLESS | place)
    with rasterio.open(path) as file:
        assert file.transform.b and file.transform.d
        geotiff = write(pixels, crs=crs, transform=file.transform)
    layers = [server.upload(file) for file in (path, geotiff)]
    found, due = (layer.get().json()["bounds"] for layer in layers)
    assert found == pytest.approx(due, abs=1e-9)


@pytest.mark.parametrize(
    "changes",
    [
        {b"urn:ogc:def:crs:EPSG::4326": b"EPSG:4326"},
        {
            b">x</gml:axisName>": b">Long</gml:axisName>",
            b">y</gml:axisName>": b">Lat</gml:axisName>",
        },
    ],
    ids=["short name", "named axes"],
)
def test_gml_that_overrides_the_official_axis_order(server, path, changes):
    transform = Affine(1 / 64, 0, 10, 0, -1 / 64, 50)
    write_jp2(path, landscape(), crs="EPSG:4326", transform=transform, geojp2="no", **LOSSLESS)
    content = path.read_bytes()
    start, end = content.index(b"<gml:FeatureCollection"), content.rindex(b"Collection>") + 11
    gml = content[start:end].replace(b"  ", b"")
    for old, new in changes.items():
        gml = gml.replace(old, new)
    path.write_bytes(content[:start] + gml.ljust(end - start) + content[end:])
    with rasterio.open(path) as file:
        corners = np.array([file.transform * (0, 0), file.transform * (421, 333)])
    assert corners[0] == pytest.approx([50, 10])
    due = [*corners.min(axis=0), *corners.max(axis=0)]
    assert server.upload(path).get().json()["bounds"] == pytest.approx(due)


@pytest.mark.parametrize("name", ["scene.jp2", "scene.j2k"])
def test_side_files_place_a_file_in_a_folder(start, tmp_path, name):
    path, pixels = tmp_path / "served" / name, landscape()
    path.parent.mkdir()
    Image.fromarray(pixels[0]).save(path)
    assert path.read_bytes().startswith(b"\xff\x4f") == name.endswith("j2k")
    georeference_beside(path)
    assert_placed(Layer(start(path.parent), "scene"), pixels)


def test_aux_xml_overrides_the_file(start, path):
    pixels = landscape("uint16", bits=15)
    write_jp2(path, pixels, **SENTINEL)
    path.with_suffix(".jp2.aux.xml").write_text(
        "<PAMDataset><SRS>EPSG:32632</SRS><GeoTransform>400000,20,0,5100000,0,-20</GeoTransform>"
        '<PAMRasterBand band="1"><NoDataValue>0</NoDataValue></PAMRasterBand></PAMDataset>'
    )
    layer = Layer(start(path), "scene")
    assert_placed(layer, pixels, Affine(20, 0, 400_000, 0, -20, 5_100_000), "EPSG:32632")
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(values(layer.native(file, "tif"))[1], pixels[0] > 0)


def test_control_points_in_geojp2(server, path):
    pixels = landscape(shape=(40, 60))
    corners = [(0, 0), (60, 0), (0, 40), (60, 40)]
    points = [GroundControlPoint(row, column, *GRID * (column, row)) for column, row in corners]
    write_jp2(path, pixels, transform=None, gcps=points, **LOSSLESS)
    assert_placed(server.upload(path), pixels)


def test_a_zipped_file(server, path):
    pixels, packed = landscape(), path.with_suffix(".zip")
    with zipfile.ZipFile(packed, "w") as archive:
        archive.write(write_jp2(path, pixels, **LOSSLESS), path.name)
    assert_placed(server.upload(packed), pixels)


def test_a_file_with_no_georeferencing_is_refused(server, path):
    Image.fromarray(landscape()[0]).save(path)
    assert "no GeoJP2 or GMLJP2" in server.problem("PUT", "/layers/x", 422, data=path.read_bytes())


@for_corpus("jp2/*")
def test_real_files(server, start, write, tmp_path, path):
    # Otherwise GDAL swaps a deprecated CRS for one of another axis order, and warns of the result.
    with rasterio.Env(OSR_USE_NON_DEPRECATED="NO"), rasterio.open(path) as file:
        is_lossless = file.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION_REVERSIBILITY") == "LOSSLESS"
        geotiff = write(file.read(), crs=file.crs, transform=file.transform)
    found, due = (server.upload(file).get().json()["bounds"] for file in (path, geotiff))
    assert found == pytest.approx(due, abs=1e-6)
    # Pixels are compared on a north-up grid, which not every file has.
    copy = shutil.copyfile(path, tmp_path / "scene.jp2")
    copy.with_suffix(".jp2.aux.xml").write_text(
        "<PAMDataset><SRS>EPSG:32633</SRS><GeoTransform>500000,10,0,5000000,0,-10</GeoTransform>"
        "</PAMDataset>"
    )
    layer = Layer(start(copy), "scene")
    assert assert_levels_are_gdals(layer, copy, tolerance=int(not is_lossless)) > 1
