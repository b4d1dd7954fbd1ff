"""VRTs, against the pixels that GDAL reads from them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.enums import ColorInterp, Resampling
from support.origin import web_server
from support.programs import need_corpus
from support.server import values, wait_until

GRID = Affine(10, 0, 400_000, 0, -10, 5_300_000)
HEAD = "<SRS>EPSG:32633</SRS><GeoTransform>400000, 10, 0, 5300000, 0, -10</GeoTransform>"


def noise(bands, height, width, dtype="uint16", seed=1, top=250):
    return np.random.default_rng(seed).integers(1, top, (bands, height, width)).astype(dtype)


def at(column, row, factor=1):
    return {
        "crs": "EPSG:32633",
        "transform": GRID * Affine.translation(column, row) * Affine.scale(factor),
    }


def source(name, inner="", kind="ComplexSource", band=1, rects=None, attributes=""):
    for tag, rect in zip(["SrcRect", "DstRect"], rects or [], strict=False):
        inner += '<{} xOff="{}" yOff="{}" xSize="{}" ySize="{}"/>'.format(tag, *rect)
    file = f'<SourceFilename relativeToVRT="1">{name}</SourceFilename>'
    return f"<{kind} {attributes}>{file}<SourceBand>{band}</SourceBand>{inner}</{kind}>"


def document(*bands, size=(300, 200), dtype="Byte"):
    listed = "".join(
        f'<VRTRasterBand dataType="{dtype}" band="{number}">{inner}</VRTRasterBand>'
        for number, inner in enumerate(bands, 1)
    )
    return (
        f'<VRTDataset rasterXSize="{size[0]}" rasterYSize="{size[1]}">{HEAD}{listed}</VRTDataset>'
    )


def assert_equals_gdal(layer, path, crs=None):
    with rasterio.open(path) as file:
        shown = [n for n, role in enumerate(file.colorinterp, 1) if role != ColorInterp.alpha]
        expected, valid = file.read(shown, masked=True), file.read_masks(shown).any(0)
        if ColorInterp.alpha in file.colorinterp:
            valid = file.read(file.colorinterp.index(ColorInterp.alpha) + 1) > 0
        box = ",".join(map(repr, file.bounds))
        path = f"/bbox/{box}/{file.width}x{file.height}.tif"
        ours, has_data = values(
            layer.get(path, crs=crs or file.crs.to_string(), resampling="nearest")
        )
    valid &= ~np.isnan(expected.data).all(0)
    assert valid.any()
    assert np.array_equal(has_data, valid)
    compared = valid & ~np.ma.getmaskarray(expected)
    np.testing.assert_array_equal(ours[compared], expected.data[compared])
    return ours


def define(server, path, **more):
    return server.define({"type": "Source", "url": str(path), **more})


def refusal(server, path, status=422):
    return server.problem("PUT", "/layers/no", status, json={"type": "Source", "url": str(path)})


@pytest.fixture
def vrt(tmp_path):
    def vrt(text, name="layer.vrt"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return vrt


BUILT = {
    "overlapping": ([], {"nodata": 7}, [at(0, 0), at(500, 130), at(900, -77)]),
    "in strips": ([], {"tiled": False}, [at(0, 0), at(1100, 40)]),
    "off the grid": ([], {"nodata": 7}, [at(0, 0), at(700.3, 20.6), at(-300.5, 9.25)]),
    "finest": (["-resolution", "highest"], {}, [at(0, 0), at(500, 100, 3)]),
    "coarsest": (["-resolution", "lowest"], {}, [at(0, 0), at(800, 100, 2.5)]),
    "added alpha": (["-addalpha"], {}, [at(0, 0), at(600, 300)]),
    "hidden nodata": (["-hidenodata", "-vrtnodata", "9"], {"nodata": 7}, [at(0, 0), at(600, 300)]),
    "separate": (["-separate"], {"nodata": 7}, [at(0, 0), at(100, 50)]),
    "a window": (["-te", "401000", "5296000", "409005", "5299990"], {}, [at(0, 0), at(600, 300)]),
}


@pytest.mark.parametrize("name", BUILT)
def test_what_gdalbuildvrt_writes(server, write, gdal, tmp_path, name):
    flags, options, places = BUILT[name]
    files = [
        write(noise(3, 600, 1100, "uint8", seed), f"tiles/{seed}.tif", **options, **place)
        for seed, place in enumerate(places)
    ]
    gdal("gdalbuildvrt", "-q", *flags, tmp_path / "all.vrt", *files)
    assert_equals_gdal(define(server, tmp_path / "all.vrt"), tmp_path / "all.vrt")


@pytest.mark.parametrize("kind", ["mask", "alpha"])
def test_masked_files_do_not_cover_those_below(server, write, gdal, tmp_path, kind):
    shown = (np.indices((300, 400)).sum(0) % 90 > 30).astype("uint8") * 255
    for seed in range(2):
        pixels, place = noise(3, 300, 400, "uint8", seed), at(150 * seed, 40 * seed)
        if kind == "alpha":
            write(
                np.concatenate([pixels, [shown]]),
                f"{seed}.tif",
                photometric="rgb",
                alpha="yes",
                **place,
            )
        else:
            with rasterio.open(write(pixels, f"{seed}.tif", **place), "r+") as file:
                file.write_mask(shown)
    gdal("gdalbuildvrt", "-q", tmp_path / "all.vrt", tmp_path / "0.tif", tmp_path / "1.tif")
    assert_equals_gdal(define(server, tmp_path / "all.vrt"), tmp_path / "all.vrt")


@pytest.mark.parametrize(
    "flags",
    [
        "-b 3 -b 1 -srcwin 17 33 200 150",
        "-ot Byte -scale 0 3000 0 255",
        "-ot Byte -scale 100 2500 1 255 -exponent 0.6",
        "-ot Int16 -scale 0 4000 -500 77",
        "-ot Float32 -scale 0 1 0.5 0.6",
        "-ot Byte",
        "-outsize 731 97",
        "-srcwin -20 -10 400 400 -a_nodata 0",
        "-b 1 -mask 2",
    ],
)
def test_what_gdal_translate_writes(server, write, gdal, tmp_path, flags):
    pixels = noise(3, 240, 330, top=4000)
    pixels[1, :50] = 0
    gdal("gdal_translate", "-q", *flags.split(), write(pixels, **at(0, 0)), tmp_path / "a.vrt")
    assert_equals_gdal(define(server, tmp_path / "a.vrt"), tmp_path / "a.vrt")


def test_palettes_tables_and_vrts_in_vrts(server, write, gdal, vrt, tmp_path):
    with rasterio.open(write(noise(1, 200, 300, "uint8"), "classes.tif", **at(0, 0)), "r+") as file:
        file.write_colormap(1, {n: (n, 255 - n, n * 7 % 256, 255) for n in range(256)})
    gdal("gdal_translate", "-q", "-expand", "rgb", file.name, tmp_path / "rgb.vrt")
    assert_equals_gdal(define(server, tmp_path / "rgb.vrt"), tmp_path / "rgb.vrt")
    table = source("rgb.vrt", "<LUT>10:0,100:33.3,100:200,240:255</LUT><NODATA>77</NODATA>", band=3)
    corner = source("classes.tif", kind="SimpleSource", rects=[(5, 5, 50, 50), (270, -10, 50, 50)])
    path = vrt(document("<NoDataValue>1</NoDataValue>" + table + corner))
    assert_equals_gdal(define(server, path), path)


def test_bands_keep_their_own_types_and_nodata(server, write, gdal, tmp_path):
    first = write(noise(1, 90, 120, "uint8", top=9), "a.tif", nodata=3, **at(0, 0))
    second = write(noise(1, 90, 120, "int16", 2, top=9) - 5, "b.tif", nodata=-2, **at(0, 0))
    gdal("gdalbuildvrt", "-q", "-separate", tmp_path / "both.vrt", first, second)
    layer = define(server, tmp_path / "both.vrt")
    for number, path in enumerate([first, second], 1):
        with rasterio.open(path) as file:
            ours, has_data = values(layer.native(file, "tif", bidx=number))
            assert np.array_equal(has_data, file.read_masks(1) > 0)
            assert np.array_equal(ours[0][has_data], file.read(1)[has_data])


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_vrt_places_a_plain_tiff_and_names_its_bands(server, write, vrt):
    write(noise(1, 200, 300), "scan.tif", crs=None, transform=None)
    about = "<Description>depth</Description><UnitType>m</UnitType><Scale>0.5</Scale>"
    path = vrt(document(about + source("scan.tif", kind="SimpleSource"), dtype="UInt16"))
    layer = define(server, path)
    assert_equals_gdal(layer, path)
    with rasterio.open(path) as file:
        assert np.array_equal(values(layer.native(file, "tif", bands="depth"))[0], file.read())
        assert np.array_equal(values(layer.native(file, "tif", unscale="true"))[0], file.read() / 2)


def test_low_zooms_come_from_the_files_overviews(server, write, gdal, tmp_path):
    for seed in range(2):
        with rasterio.open(
            write(noise(1, 2048, 2048, seed=seed), f"{seed}.tif", **at(2048 * seed, 0)), "r+"
        ) as file:
            file.build_overviews([2, 4, 8], Resampling.average)
    gdal("gdalbuildvrt", "-q", tmp_path / "all.vrt", tmp_path / "0.tif", tmp_path / "1.tif")
    with rasterio.open(tmp_path / "all.vrt") as file:
        path = f"/bbox/{','.join(map(repr, file.bounds))}/1024x512.tif"
        ours, _ = values(
            define(server, file.name).get(path, crs="EPSG:32633", resampling="nearest")
        )
        assert np.array_equal(ours, file.read(out_shape=(1, 512, 1024)))


@pytest.mark.parametrize(
    ("band", "words"),
    [
        (source("a.tif", kind="AveragedSource"), "AveragedSource"),
        (source("a.tif", kind="KernelFilteredSource"), "KernelFilteredSource"),
        (
            source(
                "a.tif", rects=[(0, 0, 30, 20), (0, 0, 300, 200)], attributes='resampling="cubic"'
            ),
            "cubic",
        ),
        (source("a.tif", band=2), "band 2"),
        (source("missing.tif"), '"missing.tif" does not exist'),
        (source("layer.vrt"), "names itself"),
        (source("/vsizip/a.zip/a.tif"), "/vsizip/"),
        (source("a.tif", "<LUT>5:1,2:3</LUT>"), "LUT"),
        ("<SimpleSource>", "not well-formed"),
    ],
)
def test_what_is_not_read_is_refused_by_name(server, write, vrt, band, words):
    write(noise(1, 20, 30, "uint8"), "a.tif", **at(0, 0))
    assert words in refusal(server, vrt(document(band)))


def test_warped_and_derived_vrts_are_refused_by_name(server, write, gdal, vrt, tmp_path):
    gdal("gdalwarp", "-q", "-t_srs", "EPSG:3857", write(noise(1, 20, 30)), tmp_path / "warped.vrt")
    assert "VRTWarpedDataset" in refusal(server, tmp_path / "warped.vrt")
    derived = document("<PixelFunctionType>sum</PixelFunctionType>" + source("raster.tif"))
    derived = derived.replace('band="1"', 'band="1" subClass="VRTDerivedRasterBand"')
    assert "VRTDerivedRasterBand (the pixel function sum)" in refusal(server, vrt(derived))
    vast = source("raster.tif", rects=[(0, 0, 30, 20), (0, 0, 900_000, 900_000)])
    assert "--max-inflated" in refusal(server, vrt(document(vast, size=(900_000, 900_000))), 413)


def test_every_file_obeys_allow_even_in_an_upload(start, write, vrt, tmp_path):
    inside = write(noise(1, 200, 300, "uint8"), "open/a.tif", **at(0, 0))
    secret = write(noise(1, 200, 300, "uint8"), "closed/b.tif", **at(0, 0))
    (tmp_path / "open/link.tif").symlink_to(secret)
    server = start("--allow", tmp_path / "open")
    with web_server(tmp_path) as origin:
        for name in [secret, "../closed/b.tif", "link.tif", f"/vsicurl/{origin.url}/closed/b.tif"]:
            assert "--allow" in refusal(server, vrt(document(source(name)), "open/a.vrt"), 403)
        for name in [secret, f"{origin.url}/closed/b.tif"]:
            assert "--allow" in server.problem(
                "PUT", "/layers/no", 403, data=document(source(name))
            )
        assert not origin.requests
    assert "relative" in server.problem("PUT", "/layers/no", 422, data=document(source("a.tif")))
    layer = server.send(document(source(inside)), "kept")
    assert_equals_gdal(layer, inside)
    layer.server = start("--allow", tmp_path / "open")
    assert_equals_gdal(layer, inside)
    layer.server.ask("DELETE", layer.path)
    wait_until(lambda: not list((tmp_path / "data/sources").iterdir()))
    assert inside.exists()


def test_a_served_vrt_may_name_what_lies_below_it_and_follows_changes(start, write, vrt, tmp_path):
    file = write(noise(1, 200, 300, "uint8"), "site/tiles/a.tif", **at(0, 0))
    server = start(vrt(document(source("tiles/a.tif")), "site/dem.vrt"))

    def value():
        return server.get("/layers/dem/point/13.67,47.84").json()["values"]

    assert value() != [251]
    write(np.full((1, 200, 300), 251, "uint8"), "new.tif", **at(0, 0)).replace(file)
    wait_until(lambda: value() == [251])


def test_an_uploaded_vrt_follows_its_files(server, write):
    file = write(noise(1, 200, 300, "uint8"), "a.tif", **at(0, 0))
    layer = server.send(document(source(file)))
    write(np.full((1, 200, 300), 251, "uint8"), "new.tif", **at(0, 0)).replace(file)
    wait_until(lambda: layer.get("/point/13.67,47.84").json()["values"] == [251])


def test_remote_vrts_and_files_are_read_by_ranges(start, write, gdal, vrt, backend, tmp_path):
    files = [write(noise(1, 700, 900, seed=n), f"web/{n}.tif", **at(800 * n, 0)) for n in range(2)]
    gdal("gdalbuildvrt", "-q", tmp_path / "web/all.vrt", *files)
    with web_server(tmp_path / "web") as origin:
        server = start("--allow", origin.url, "--gpu-memory", "1GiB", backend=backend)
        assert_equals_gdal(define(server, f"{origin.url}/all.vrt"), tmp_path / "web/all.vrt")
        text = (
            (tmp_path / "web/all.vrt")
            .read_text()
            .replace('VRT="1">', f'VRT="0">/vsicurl/{origin.url}/')
        )
        assert_equals_gdal(server.send(text), tmp_path / "web/all.vrt")
        assert server.get("/cog/info", url=f"{origin.url}/all.vrt").json()["driver"] == "VRT"


def test_a_folders_mosaic_leaves_its_vrt_out(server, write, gdal, tmp_path):
    files = [write(noise(1, 20, 30), f"tiles/{n}.tif", **at(30 * n, 0)) for n in range(2)]
    gdal("gdalbuildvrt", "-q", tmp_path / "tiles/all.vrt", *files)
    layer = server.define({"type": "Mosaic", "url": str(tmp_path / "tiles")})
    assert layer.get().json()["file_count"] == 2


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_the_corpus(server, tmp_path):
    paths = sorted(Path(shutil.copytree(need_corpus("vrt")[0], tmp_path / "vrt")).rglob("*.vrt"))
    assert len(paths) == 5
    for path in paths:
        with rasterio.open(path) as file:
            crs = file.crs.to_wkt() if file.crs else None
        if not crs:
            assert "names no CRS" in refusal(server, path)
        assert_equals_gdal(define(server, path, crs="EPSG:3857"), path, crs or "EPSG:3857")
