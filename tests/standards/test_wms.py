"""WMS against the official schemas, the window route, OWSLib and GDAL."""

import http.client
import io

import numpy as np
import pyproj
import pytest
import rasterio
from documents import wms_document
from owslib.wms import WebMapService
from PIL import Image
from support import maps
from support.server import rgba

VERSIONS = ["1.3.0", "1.1.1"]
BOX = (13.82, 47.96, 13.88, 48.0)
SIZE = (150, 80)
MAP = {"SERVICE": "WMS", "VERSION": "1.3.0", "REQUEST": "GetMap", "FORMAT": "image/png"}
MAP |= {"CRS": "CRS:84", "BBOX": ",".join(map(str, BOX)), "WIDTH": SIZE[0], "HEIGHT": SIZE[1]}
MAP |= {"LAYERS": "dem", "STYLES": "", "TRANSPARENT": "TRUE"}
# The pixel is in the western plot, two pixels from the well.
INFO = MAP | {"REQUEST": "GetFeatureInfo", "INFO_FORMAT": "application/json", "I": 51, "J": 40}
REGION = (10, 45, 16, 50)
OF_REGION = MAP | {"BBOX": ",".join(map(str, REGION))}


def window(server, layers, box=BOX, extension="png", **style):
    path = f"/layers/{layers}/bbox/{','.join(map(str, box))}/{SIZE[0]}x{SIZE[1]}.{extension}"
    return server.get(path, **style)


def assert_same(reply, expected):
    assert reply.headers["ETag"] == expected.headers["ETag"]
    assert reply.content == expected.content
    assert rgba(reply)[..., 3].any()


def capabilities(server, path="/wms", version="1.3.0", **params):
    asked = {"SERVICE": "WMS", "REQUEST": "GetCapabilities", "VERSION": version}
    return wms_document(server.get(path, **asked, **params))


def refusal(server, params, status=400):
    """The code and the text of an exception."""
    (exception,) = wms_document(server.ask("GET", "/wms", status, params=params))
    return exception.get("code"), exception.text


def in_crs(crs):
    return pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform_bounds(*BOX)


@pytest.mark.parametrize("version", VERSIONS)
def test_capabilities_are_valid_and_list_every_layer(site, weather, version):
    for server in (site, weather):
        root = capabilities(server, version=version)
        ids = [layer["id"] for layer in server.get("/layers").json()["layers"]]
        assert root.xpath("//Layer/Layer/Name/text()") == ids
        for path in [f"/layers/{name}" for name in (*ids, ",".join(ids[:2]))]:
            assert len(capabilities(server, f"{path}/wms", version).xpath("//Layer/Layer")) == 1


@pytest.mark.parametrize(
    ("asked", "given"),
    [(None, "1.3.0"), ("1.0.0", "1.1.1"), ("1.2", "1.1.1"), ("1.3.0", "1.3.0"), ("2.0.0", "1.3.0")],
)
def test_the_version_is_negotiated(site, asked, given):
    assert capabilities(site, version=asked).get("version") == given


@pytest.mark.parametrize("version", VERSIONS)
def test_owslib_reads_the_bounds_in_each_axis_order(site, version):
    layer = WebMapService(f"{site.url}/wms", version)["dem"]
    assert layer.boundingBoxWGS84 == pytest.approx(site.get("/layers/dem").json()["bounds"])
    with rasterio.open(site.folder / "dem.tif") as file:
        assert layer.boundingBox == (*file.bounds, file.crs.to_string())
    (box,) = capabilities(site, "/layers/dem/wms", version).xpath("//BoundingBox[@*='EPSG:4326']")
    assert float(box.get("minx")) == layer.boundingBoxWGS84[version == "1.3.0"]


@pytest.mark.parametrize("version", VERSIONS)
# EPSG lists the northing first in 4326, 3035 and 31468.
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:32633", "EPSG:3035", "EPSG:31468"])
def test_owslib_gets_the_window_routes_pixels(site, version, crs):
    client, box = WebMapService(f"{site.url}/wms", version), in_crs(crs)
    style = {"colormap_name": "magma", "plots.fill_color": "#f008"}
    options = {"srs": crs, "bbox": box, "size": SIZE, "format": "image/png", "transparent": True}
    image = client.getmap(layers=["dem", "plots"], **options, **style).read()
    expected = window(site, "dem,plots", box, crs=crs, **style)
    assert image == expected.content and rgba(expected)[..., 3].any()
    info = client.getfeatureinfo(
        ["dem", "plots"], query_layers=["plots"], xy=(90, 40), info_format="text/plain", **options
    )
    assert b"name = east" in info.read()


@pytest.mark.parametrize("version", VERSIONS)
def test_gdal_gets_the_window_routes_pixels(site, gdal, version):
    listed = gdal("gdalinfo", f"WMS:{site.url}/wms?VERSION={version}")
    assert "LAYERS=photo" in listed
    box = in_crs(32633)
    key = "CRS" if version == "1.3.0" else "SRS"
    name = f"WMS:{site.url}/wms?SERVICE=WMS&VERSION={version}&LAYERS=photo&{key}=EPSG:32633"
    name += f"&BBOX={','.join(map(str, box))}&FORMAT=image/png&TRANSPARENT=TRUE"
    gdal("gdal_translate", "-q", "-outsize", *SIZE, name, "out.tif")
    with rasterio.open("out.tif") as file:
        assert file.bounds == pytest.approx(box)
        found = np.moveaxis(file.read(), 0, -1).astype(int)
    expected = rgba(window(site, "photo", box, crs="EPSG:32633"))
    # GDAL asks for a size of its own, and resamples that.
    assert (found[..., 3] == expected[..., 3]).mean() > 0.97
    assert np.median(np.abs(found - expected)[expected[..., 3] > 0][:, :3]) < 8


@pytest.mark.parametrize(
    ("media_type", "extension"),
    [("image/png; mode=8bit", "png"), ("image/webp", "webp"), ("image/geotiff", "tif")],
)
def test_keys_and_parameters_match_in_any_case(site, media_type, extension):
    params = {key.lower(): value for key, value in MAP.items()}
    reply = site.get("/wms", **params | {"format": media_type}, RESCALE="0,900", tiled="true")
    assert reply.content == window(site, "dem", extension=extension, rescale="0,900").content


def test_a_map_that_is_not_transparent_lies_on_its_background(site):
    params = MAP | {"LAYERS": "plots", "fill_color": "#ff000080"}
    layer = Image.fromarray(rgba(site.get("/wms", **params)))
    for given, colour in [({}, "white"), ({"BGCOLOR": "0x2040C0"}, "#2040c0")]:
        expected = np.asarray(Image.alpha_composite(Image.new("RGBA", SIZE, colour), layer), int)
        found = rgba(site.get("/wms", **params | given | {"TRANSPARENT": None}))
        assert np.abs(found - expected).max() <= 1
        jpeg = rgba(site.get("/wms", **params | given | {"FORMAT": "image/jpeg"}))
        assert np.median(np.abs(jpeg - expected)) <= 2


def test_a_dense_screen_gets_larger_markers(site):
    params = MAP | {"LAYERS": "well", "stroke_width": 0}
    dense = rgba(site.get("/wms", **params, radius=5, DPI=192))
    assert np.array_equal(dense, rgba(site.get("/wms", **params, radius=10)))


def test_a_saved_stack_can_be_listed_with_other_layers(start, site):
    server = start()
    for name in ("dem", "plots", "well"):
        server.send(site.get(f"/layers/{name}/source").content, name)
    members = ["dem", {"id": "plots", "style": {"fill_color": "red"}}]
    server.ask("PUT", "/layers/base", json={"type": "Stack", "layers": members})
    for ramp in ("magma", "viridis"):
        server.ask("PUT", "/layers/base/style", json={"colormap_name": ramp})
        style = {"plots.fill_color": "red", "dem.colormap_name": ramp}
        found = rgba(server.get("/wms", **MAP | {"LAYERS": "base,well"}))
        assert np.array_equal(found, rgba(window(server, "dem,plots,well", **style)))


def test_one_layers_service_passes_its_style_on(site):
    client = WebMapService(f"{site.url}/layers/dem/wms?colormap_name=magma", "1.3.0")
    options = {"bbox": BOX, "size": SIZE, "format": "image/png", "transparent": True}
    image = client.getmap(["dem"], srs="EPSG:4326", **options).read()
    assert image == window(site, "dem", colormap_name="magma").content
    legend = site.session.get(client["dem"].styles["default"]["legend"])
    assert legend.content == site.get("/layers/dem/legend.png", colormap_name="magma").content
    assert "nope" in site.ask("GET", "/layers/dem/wms?colormap_name=nope", 400).text
    overlay = site.get("/overlay/clip/dem/plots/wms", **MAP | {"LAYERS": None})
    assert 0 < (rgba(overlay)[..., 3] > 0).mean() < 0.5


def test_the_service_of_all_layers_gives_each_legend_its_share_of_the_style(site):
    client = WebMapService(f"{site.url}/wms?plots.attribute=pop&bidx=1", "1.3.0")
    for name, style in [("plots", {"attribute": "pop"}), ("photo", {"bidx": 1})]:
        legend = site.session.get(client[name].styles["default"]["legend"])
        assert legend.content == site.get(f"/layers/{name}/legend.png", **style).content
    assert "rescale" in refusal(site, {"rescael": "0,1"})[1]


def test_feature_info_has_what_the_point_route_has(site):
    params = INFO | {"LAYERS": "dem,plots,well", "QUERY_LAYERS": "well,plots,dem"}
    style = {"plots.fill_color": "red", "radius": 3, "dem.expression": "b1*2"}
    well, plot, height = site.get("/wms", **params, **style).json()["features"]
    assert (well["properties"], plot["properties"]["name"]) == ({"name": "well"}, "west")
    lon, lat = height["geometry"]["coordinates"]
    assert (lon, lat) == pytest.approx((13.82 + 51.5 * 0.06 / 150, 48 - 40.5 * 0.04 / 80))
    values = site.get(f"/layers/dem/point/{lon},{lat}", expression="b1*2").json()["values"]
    assert list(height["properties"].values()) == values != [None]
    older = {"VERSION": "1.1.1", "SRS": "EPSG:4326", "X": 51, "Y": 40, "I": None, "J": None}
    assert len(site.get("/wms", **params | older).json()["features"]) == 3


def test_feature_count_limits_each_layer(start):
    server = start()
    server.send("lon,lat,n\n" + "13.8406,47.9798,1\n" * 5, "wells")
    for count, due in [(None, 1), (3, 3), (10**9, 5)]:
        found = server.get("/wms", **INFO, QUERY_LAYERS="wells", FEATURE_COUNT=count).json()
        assert (len(found["features"]), found["more"]) == (due, 5 - due)


def test_headers_have_the_capitals_that_qgis_looks_for(site):
    connection = http.client.HTTPConnection(site.url.removeprefix("http://"))
    for path in ("/wms", "/wms?REQUEST=GetMap", "/wmts/WMTSCapabilities.xml", "/ogc"):
        connection.request("GET", path)
        reply = connection.getresponse()
        assert "Content-Type" in dict(reply.getheaders()) and reply.read()
    connection.close()


@pytest.mark.parametrize("version", VERSIONS)
def test_owslib_finds_a_cubes_dimensions_and_variables(weather, version):
    layer = WebMapService(f"{weather.url}/wms", version)["cube"]
    assert layer.timepositions == weather.get("/layers/cube").json()["datetimes"]
    assert layer.defaulttimeposition == "2021-07-03T00:00:00Z"
    assert layer.elevations == ["850", "500"]
    assert list(layer.styles) == ["default", "heat", "rain"]


@pytest.mark.parametrize("layers", ["cube", "scenes", "cube,scenes,fields"])
def test_the_advertised_values_are_accepted(weather, layers):
    path = f"/layers/{layers}/wms"
    # Each level would otherwise have a stretch of its own.
    box = {"LAYERS": None}
    box |= {} if layers == "scenes" else {"BBOX": OF_REGION["BBOX"], "rescale": "0,250"}
    dimensions = capabilities(weather, path).xpath("//Dimension")
    names = [dimension.get("name") for dimension in dimensions]
    assert names == (["time"] if layers == "scenes" else ["time", "elevation", "member"])
    for name, dimension in zip(names, dimensions, strict=True):
        key = name if name in ("time", "elevation") else f"DIM_{name}"
        values = dimension.text.split(",")
        images = {weather.get(path, **MAP | box, **{key: value}).content for value in values}
        assert len(images) == len(values) > 1
        default = weather.get(path, **MAP | box, **{key: dimension.get("default")})
        if "," not in layers:
            assert np.array_equal(rgba(default), rgba(weather.get(path, **MAP | box)))


@pytest.mark.parametrize(
    ("keys", "style"),
    [
        ({"TIME": "2021-07-02T00:00:00.000Z"}, {"datetime": "2021-07-02"}),
        ({"TIME": "2021-07-01/2021-07-02/P1D"}, {"datetime": "../2021-07-02"}),
        ({"TIME": "current", "datetime": "2021-07-01"}, {"datetime": "2021-07-03"}),
        ({"ELEVATION": 500, "dim_member": 2}, {"sel": ["level=500", "member=2"]}),
        ({"DIM_LEVEL": "500.0", "sel": "level=850", "DIM_NONE": 1}, {"sel": "level=500"}),
        ({"STYLES": "rain", "ELEVATION": 500}, {"variable": "rain"}),
    ],
)
def test_dimensions_and_styles_are_rendering_parameters(weather, keys, style):
    found = weather.get("/wms", **OF_REGION | {"LAYERS": "cube"} | keys)
    assert np.array_equal(rgba(found), rgba(window(weather, "cube", REGION, **style)))
    keys = keys | {"LAYERS": "cube,fields", "STYLES": keys.get("STYLES", "") + ","}
    found = weather.get("/wms", **OF_REGION | keys)
    assert np.array_equal(rgba(found), rgba(window(weather, "cube,fields", REGION, **style)))


def test_feature_info_follows_the_dimensions(weather):
    keys = {"TIME": "2021-07-02", "ELEVATION": 500, "DIM_MEMBER": 2, "BBOX": OF_REGION["BBOX"]}
    keys |= {"LAYERS": "cube,fields", "QUERY_LAYERS": "cube,fields"}
    cell, field = weather.get("/wms", **INFO | keys).json()["features"]
    due = weather.cube["heat"].sel(time="2021-07-02", level=500, member=2, lon=12.5, lat=47.5)
    assert (cell["properties"], field["properties"]["name"]) == ({"heat": due.item()}, "west")


def test_a_maplibre_style_has_time_and_its_markers_can_be_picked(start, weather):
    server = start()
    for name in ("cube", "fields"):
        server.send(weather.get(f"/layers/{name}/source").content, name)
    server.send("lon,lat,name\n12,47.5,mast\n", "masts")
    drawn = [maps.layer("raster", "cube", {}), maps.layer("circle", "masts", {})]
    server.ask("PUT", "/layers/chart", json=maps.style(*drawn))
    (time,) = capabilities(server, "/layers/chart/wms").xpath("//Dimension")
    first = time.text.split(",")[0]
    found = rgba(server.get("/wms", **OF_REGION | {"LAYERS": "chart", "TIME": first}))
    assert np.array_equal(found, rgba(window(server, "chart", REGION, datetime=first)))
    assert not np.array_equal(found, rgba(window(server, "chart", REGION)))
    for path, layers in [("/wms", "chart"), ("/layers/fields,chart/wms", None)]:
        keys = {"BBOX": OF_REGION["BBOX"], "LAYERS": layers, "QUERY_LAYERS": layers}
        features = server.get(path, **INFO | keys).json()["features"]
        assert [feature["layer"] for feature in features][:2] == ["masts", "cube"]


def test_a_layer_ignores_a_dimension_that_it_lacks(site):
    assert_same(site.get("/wms", **MAP, TIME="2021", ELEVATION=5, DIM_X=1), window(site, "dem"))


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("keys", "code", "words"),
    [
        ({"LAYERS": "cube,<none>"}, "LayerNotDefined", '"<none>"'),
        ({"LAYERS": None}, "MissingParameterValue", "Layers"),
        ({"STYLES": "snow"}, "StyleNotDefined", "heat or rain"),
        ({"STYLES": "heat,rain"}, "InvalidParameterValue", "2 styles for 1"),
        ({"CRS": "EPSG:1"}, "InvalidCRS", "RS: "),
        ({"FORMAT": "image/gif"}, "InvalidFormat", "image/png"),
        ({"BBOX": "16,45,10,50"}, "InvalidParameterValue", "minimum"),
        ({"BBOX": "1,2,3,nan"}, "InvalidParameterValue", "four numbers"),
        ({"WIDTH": 0}, "InvalidParameterValue", "Width"),
        ({"HEIGHT": 10**6}, "InvalidParameterValue", "--max-image-side"),
        ({"BGCOLOR": "0x+12345"}, "InvalidParameterValue", "0xFFFFFF"),
        ({"TIME": "2020"}, "InvalidDimensionValue", "nearest"),
        ({"TIME": "2021-07-01,2021-07-02"}, "InvalidDimensionValue", "list"),
        ({"LAYERS": "fields,cube", "ELEVATION": 7}, "InvalidDimensionValue", "850, 500"),
        ({"CQL_FILTER": "a=1"}, "InvalidParameterValue", '"filter"'),
        ({"SLD_BODY": "<a/>"}, "InvalidParameterValue", "colormap_name"),
        ({"rescael": "0,1"}, "InvalidParameterValue", "rescale"),
        ({"REQUEST": "GetStyles"}, "OperationNotSupported", "GetMap"),
        ({"REQUEST": "GetFeatureInfo", "I": 150, "J": 0}, "InvalidPoint", "0 to 149"),
        ({"REQUEST": "GetFeatureInfo", "INFO_FORMAT": "a/b"}, "InvalidFormat", "text/html"),
        ({"REQUEST": "GetLegendGraphic", "LAYER": "none"}, "LayerNotDefined", "none"),
    ],
)
def test_exceptions_are_valid_and_name_the_cause(weather, version, keys, code, words):
    found, text = refusal(weather, OF_REGION | {"VERSION": version, "LAYERS": "cube"} | keys)
    assert found == (code.replace("CRS", "SRS") if version == "1.1.1" else code)
    assert words in text


def test_the_axis_order_is_never_guessed(site):
    assert refusal(site, MAP | {"VERSION": None})[0] == "MissingParameterValue"


@pytest.mark.parametrize("media_type", ["image/png", "image/jpeg"])
def test_exceptions_come_as_images_on_request(site, media_type):
    params = MAP | {"LAYERS": "none", "FORMAT": media_type, "BGCOLOR": "0x0000FF"}
    images = []
    for exceptions in ("BLANK", "application/vnd.ogc.se_inimage"):
        reply = site.get("/wms", **params, EXCEPTIONS=exceptions)
        assert Image.open(io.BytesIO(reply.content)).get_format_mimetype() == media_type
        assert reply.headers["Cache-Control"] == "no-store"
        images.append(rgba(reply).astype(int))
    blank, message = images
    due = [0, 0, 0, 0] if media_type == "image/png" else [0, 0, 255, 255]
    assert blank.shape == (SIZE[1], SIZE[0], 4) and np.abs(blank - due).max() <= 2
    is_ink = (message[..., :3].max(axis=-1) < 90) & (message[..., 3] == 255)
    assert is_ink.sum() > 100
    assert rgba(site.get("/wms", **params | {"WIDTH": 1}, EXCEPTIONS="INIMAGE")).shape[1] == 1
