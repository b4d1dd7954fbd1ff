"""Units, scale, names and classes count, and travel with the values."""

import json
import math
import struct
import subprocess

import numpy as np
import pyproj
import pytest
import rasterio
from rasterio.io import MemoryFile
from rasterio.transform import from_origin
from support import cases
from support.server import environment, rgba, values

GAP = cases.gap()
FOOT = 0.3048
CLASSES = [(11, "Water", 70, 107, 159), (21, "Café & <town>", 222, 0, 0), (41, "Wood", 28, 95, 44)]
KINDS = np.array([row[0] for row in CLASSES], "uint8")[np.indices(GAP.shape)[1] // 54]


def written(path, pixels, options=None, **attributes):
    with cases.create(path, pixels, **options or {}) as file:
        for name, value in attributes.items():
            setattr(file, name, value)
        file.write(pixels.reshape(-1, *pixels.shape[-2:]))
    return path


def band_xml(path, content):
    xml = f'<PAMDataset><PAMRasterBand band="1">{content}</PAMRasterBand></PAMDataset>'
    path.with_name(f"{path.name}.aux.xml").write_text(xml)


def point(layer, source, row, column, **query):
    x, y = source.xy(row, column)
    return layer.get(f"/point/{x},{y}", crs=source.crs.to_string(), **query).json()


def terrain_rgb(reply):
    return rgba(reply)[..., :3] @ [6553.6, 25.6, 0.1] - 10000


@pytest.mark.parametrize(
    "declared", ["ft", "Foot_US", "US survey feet", "GeoKeys", "UnitType", "WKT2_2019", "WKT1_ESRI"]
)
def test_heights_in_feet(server, tmp_path, declared):
    compound = pyproj.CRS("EPSG:2232+6360")
    feet = (1000 + np.indices(GAP.shape)[1] * 3 * math.tan(math.radians(10))).astype("f4")
    options = {"crs": "EPSG:2232", "transform": from_origin(3_100_000, 1_700_000, 3, 3)}
    path = tmp_path / "feet.tif"
    if declared == "GeoKeys":
        written(path, feet, options | {"crs": "EPSG:2232+6360"})
    elif declared == "UnitType":
        band_xml(written(path, feet, options), "<UnitType>feet</UnitType>")
    elif declared.startswith("WKT"):
        xml = f"<PAMDataset><SRS>{compound.to_wkt(declared)}</SRS></PAMDataset>"
        written(path, feet, options).with_suffix(".tif.aux.xml").write_text(xml)
    else:
        written(path, feet, options, units=[declared])
    layer = server.define({"type": "Source", "url": str(path)})
    window = "/bbox/3100000,1699664,3100480,1700000/160x112"
    slope = values(layer.get(f"{window}.tif", crs="EPSG:2232", algorithm="slope"))[0]
    assert np.median(slope) == pytest.approx(10, abs=0.02)
    for reply in [
        layer.get(f"{window}.png", crs="EPSG:2232", algorithm="terrainrgb"),
        server.get("/cog/preview.png", url=path, algorithm="terrainrgb"),
    ]:
        assert np.abs(terrain_rgb(reply) - feet * FOOT).max() < 0.06
    assert layer.get().json()["bands"][0]["unit"]


@pytest.mark.parametrize("query", [{}, {"unscale": "true"}])
def test_a_tif_keeps_what_its_values_mean(server, tmp_path, query):
    meaning = {"descriptions": ("NDVI", "a <b> & ü"), "units": (None, "°C")}
    pixels = cases.with_gap(cases.bands(2).astype("int16"), -1)
    path = written(
        tmp_path / "a.tif", pixels, {"nodata": -1}, scales=[1e-3, 2], offsets=[0, -5], **meaning
    )
    layer = server.upload(path)
    with rasterio.open(path) as source:
        replies = [layer.native(source, "tif", bidx="2,1", **query)]
        at = point(layer, source, 0, 0, **query)
    replies.append(
        server.get("/cog/preview.tif", url=path, bidx=[2, 1], return_mask="false", **query)
    )
    for reply in replies:
        with MemoryFile(reply.content) as memory, memory.open() as file:
            assert (file.descriptions[::-1], file.units[::-1]) == tuple(meaning.values())
            meant = file.read()[:, 0, 0] * file.scales + file.offsets
            np.testing.assert_allclose(
                meant, [pixels[1, 0, 0] * 2 - 5, pixels[0, 0, 0] * 1e-3], 1e-6
            )
    assert (tuple(at["band_descriptions"]), tuple(at["units"])) == tuple(meaning.values())
    np.testing.assert_allclose(at["values" if query else "unscaled"], meant[::-1], 1e-6)


def attribute_table(columns, rows):
    field = '<FieldDefn index="{}"><Name>{}</Name><Type>{}</Type><Usage>{}</Usage></FieldDefn>'
    xml = "".join(field.format(index, *column) for index, column in enumerate(columns))
    for index, row in enumerate(rows):
        cells = (str(cell).replace("&", "&amp;").replace("<", "&lt;") for cell in row)
        xml += f'<Row index="{index}"><F>{"</F><F>".join(cells)}</F></Row>'
    return f"<GDALRasterAttributeTable>{xml}</GDALRasterAttributeTable>"


def write_dbf(path, rows, encoding):
    fields = [("Value", "N"), ("LandCover", "C"), ("Red", "F"), ("Green", "F"), ("Blue", "F")]
    sizes = len(rows), 33 + 32 * len(fields), 1 + 20 * len(fields)
    table = struct.pack("<B3xIHH17xB2x", 3, *sizes, 0x57 if encoding == "cp1252" else 0)
    for name, kind in fields:
        table += struct.pack("<11sc4xB15x", name.encode(), kind.encode(), 20)
    cells = (b" " + b"".join(str(cell).encode(encoding).ljust(20) for cell in row) for row in rows)
    path.write_bytes(table + b"\r" + b"".join(cells) + b"\x1a")


@pytest.mark.parametrize("form", ["values", "ranges", "tiff", "utf-8", "cp1252"])
def test_an_attribute_table_gives_colours_and_names(server, tmp_path, request, form):
    path = written(tmp_path / "classes.tif", KINDS)
    columns = [("Class", 2, 2), ("R", 0, 6), ("G", 0, 7), ("B", 0, 8)]
    if form == "ranges":
        rows = [(value - 1, value + 5, *rest) for value, *rest in CLASSES]
        band_xml(path, attribute_table([("From", 1, 3), ("To", 1, 4), *columns], rows))
    elif form in ("values", "tiff"):
        band_xml(path, attribute_table([("Code", 0, 5), *columns], CLASSES))
    else:
        rows = [(*row[:2], *(f"{level / 255:.6f}" for level in row[2:])) for row in CLASSES]
        write_dbf(tmp_path / "classes.tif.vat.dbf", rows, form)
    if form == "tiff":
        request.getfixturevalue("gdal")("gdal_translate", "-q", path, tmp_path / "inside.tif")
        layer = server.upload(tmp_path / "inside.tif")
    else:
        layer = server.define({"type": "Source", "url": str(path)})
    with rasterio.open(path) as source:
        # What it writes, it reads again.
        for each in [layer, server.send(layer.native(source, "tif").content)]:
            found = rgba(each.native(source, "png", resampling="cubic"))
            assert found[50, 27::54].tolist() == [[*row[2:], 255] for row in CLASSES]
            assert len(np.unique(found.reshape(-1, 4), axis=0)) == 3
            assert point(each, source, 50, 80)["classes"] == [CLASSES[1][1]]
    legend = rgba(layer.get("/legend.png"))
    assert {row[2:] for row in CLASSES} <= set(map(tuple, legend[..., :3].reshape(-1, 3)))
    assert legend.shape[1] > 7 * len(CLASSES[1][1]) + 40


def test_gdal_reads_the_table_in_a_tif(server, tmp_path, gdal):
    path = written(tmp_path / "classes.tif", KINDS.astype("int16"))
    band_xml(
        path, attribute_table([("Value", 0, 5), ("Class", 2, 2)], [row[:2] for row in CLASSES])
    )
    with rasterio.open(path) as source:
        reply = server.define({"type": "Source", "url": str(path)}).native(source, "tif")
    (tmp_path / "out.tif").write_bytes(reply.content)
    described = json.loads(gdal("gdalinfo", "-json", tmp_path / "out.tif"))
    rows = (described.get("rat") or described["bands"][0]["rat"])["row"]
    assert [row["f"] for row in rows] == [[name, value] for value, name, *_ in CLASSES]


def test_category_names_get_contrasting_colours(server, tmp_path):
    path = written(tmp_path / "names.tif", KINDS // 20)
    names = "".join(f"<Category>{name}</Category>" for name in ["Sea", "Town", "Wood"])
    band_xml(path, f"<CategoryNames>{names}</CategoryNames>")
    layer = server.define({"type": "Source", "url": str(path)})
    with rasterio.open(path) as source:
        colours = rgba(layer.native(source, "png"))[50, 27::54, :3].astype(int)
        assert point(layer, source, 50, 150)["classes"] == ["Wood"]
    assert np.abs(colours - np.roll(colours, 1, 0)).max(1).min() > 100


def test_a_damaged_table_changes_nothing(server, tmp_path):
    path, table = written(tmp_path / "a.tif", KINDS), tmp_path / "a.tif.vat.dbf"
    write_dbf(table, CLASSES, "utf-8")
    table.write_bytes(table.read_bytes()[:70])
    with rasterio.open(path) as source:
        layers = [server.define({"type": "Source", "url": str(path)}), server.upload(path)]
        np.testing.assert_array_equal(*(rgba(layer.native(source, "png")) for layer in layers))


def zone(server, source, share=1):
    """A layer with a box over a share of the raster, from its west."""
    west, south, east, north = source.bounds
    east = west + (east - west) * share
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    crs = {"type": "name", "properties": {"name": source.crs.to_string()}}
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    return server.send(json.dumps({"type": "FeatureCollection", "crs": crs, "features": [feature]}))


def test_a_saved_nodata_applies_to_tables(server, served):
    layer, source = served(cases.with_gap(np.full(GAP.shape, 500, "uint16"), 0))
    polygons = zone(server, source).name
    stack = server.define({"type": "Stack", "layers": [{"id": layer.name, "style": {"nodata": 0}}]})
    assert stack.get("/statistics").json()[layer.name]["b1"]["mean"] == 500
    server.ask("PUT", f"{layer.path}/style", json={"nodata": 0, "expression": "b1*2"})
    assert server.get(f"/zonal/{layer.name}/{polygons}").json()[0]["mean"] == 500
    for path in [layer.path, f"/overlay/clip/{layer.name}/{polygons}"]:
        assert server.get(f"{path}/statistics").json()["b1"]["mean"] == 500
    assert layer.get("/statistics", nodata="").json()["b1"]["min"] == 0


def test_gaps_in_encoded_heights_are_at_sea_level(server, served):
    layer, source = served(cases.with_gap(cases.elevation(), -9999), nodata=-9999)
    style = {"rescale": [0, 9], "opacity": 0.5, "algorithm": "terrainrgb"}
    server.ask("PUT", f"{layer.path}/style", json=style)
    tile = layer.centre_tile(-1)
    clipped = f"/overlay/clip/{layer.name}/{zone(server, source, 0.5).name}"
    for path in [layer.path, clipped]:
        reply = server.get(f"{path}/tiles/{tile.z}/{tile.x}/{tile.y}.png")
        heights = terrain_rgb(reply)
        assert rgba(reply)[..., 3].min() == 255 and heights.max() < 195
        assert (np.abs(heights) < 0.01).any() and ((np.abs(heights) < 0.01) | (heights > 107)).all()
    assert np.abs(terrain_rgb(layer.get("/tiles/9/0/0.webp"))).max() < 0.01
    assert rgba(layer.get("/tiles/9/0/0.png", algorithm="terrarium"))[0, 0].tolist() == [
        128,
        0,
        0,
        255,
    ]
    assert not rgba(
        layer.get("/tiles/9/0/0.png", algorithm_params='{"nodata_height":"transparent"}')
    ).any()


def test_encoded_heights_are_smooth_and_described(server, served):
    layer, _ = served(np.indices(GAP.shape)[1].astype("float32") * 10)
    steps = np.diff(terrain_rgb(layer.tile(layer.centre_tile(4), algorithm="terrainrgb")))
    assert 0 < steps.min() <= steps.max() < 1
    assert "encoding" not in layer.get("/tilejson.json").json()
    assert layer.get("/tilejson.json", algorithm="terrainrgb").json()["encoding"] == "mapbox"
    query = {"algorithm": "terrainrgb", "algorithm_params": '{"interval":0.5,"baseval":-100}'}
    custom = layer.get("/tilejson.json", **query).json()
    factors = [custom[f"{colour}Factor"] for colour in ["red", "green", "blue"]]
    decoded = rgba(layer.tile(tile := layer.centre_tile(4), **query))[..., :3] @ factors
    due = terrain_rgb(layer.tile(tile, algorithm="terrainrgb"))
    assert (
        custom["encoding"] == "custom" and np.abs(decoded - custom["baseShift"] - due).max() < 0.31
    )
    server.ask("PUT", f"{layer.path}/style", json={"algorithm": "terrarium"})
    assert layer.get("/tilejson.json").json()["encoding"] == "terrarium"
    assert "jpeg" not in layer.get("/WMTSCapabilities.xml").text
    assert "jpeg" not in server.get(f"/ogc/collections/{layer.name}/map/tiles/WebMercatorQuad").text


def test_a_worlds_hillshade_has_relief_and_its_slope_is_true(served):
    rows, columns = np.indices((360, 720))
    heights = (2000 * np.sin(columns / 5) * np.cos(rows / 7)).astype("float32")
    layer, _ = served(heights, crs="EPSG:4326", transform=from_origin(-180, 90, 0.5, 0.5))

    def shade(tile, **query):
        return rgba(layer.get(f"/tiles/{tile}.png", algorithm="hillshade", **query))[..., 0].astype(
            int
        )

    west, east = shade("2/1/1"), shade("2/2/1")
    assert np.ptp(west) > 60 and np.ptp(shade("2/1/1", z_exaggeration=1)) < 10
    np.testing.assert_array_equal(
        west, shade("2/1/1", algorithm_params='{"z_exaggeration":"auto"}')
    )
    assert np.abs(west[:, -1] - east[:, 0]).max() <= np.abs(np.diff(west)).max() + 1
    assert values(layer.get("/tiles/2/1/1.tif", algorithm="slope"))[0].max() < 1.5


@pytest.mark.parametrize("ending", ["pmtiles", "mbtiles"])
def test_seeded_heights_keep_their_encoding(binary, cpu_server, write, tmp_path, ending):
    source, out = write(cases.elevation()), tmp_path / f"heights.{ending}"
    command = [binary, "seed", source, "--out", out, "--zoom", "10", "--backend", "cpu"]
    flags = ["--data-dir", tmp_path / "data", "--query", "algorithm=terrarium"]
    subprocess.run(command + flags, check=True, capture_output=True, env=environment())
    layer = cpu_server.upload(out)
    assert layer.get("/tilejson.json").json()["encoding"] == "terrarium"
    stored, lacking = rgba(layer.tile(layer.centre_tile())), rgba(layer.get("/tiles/10/0/0.png"))
    assert (lacking == [128, 0, 0, 255]).all() and (stored[..., [0, 3]] == [128, 255]).all()
    assert stored[..., 1].max() > 100
