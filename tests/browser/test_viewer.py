"""The viewer, used as a newcomer uses it. What is asserted is on the screen or on the server."""

import gzip
import json
import re
import subprocess

import geopandas
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from rasterio.transform import from_bounds
from support.features import geojson
from support.server import environment, rgba
from viewing import (
    BACKGROUND,
    BLACK,
    NORTH_EAST,
    NORTH_WEST,
    RED,
    SOUTH_EAST,
    SOUTH_WEST,
    VIEW,
    VIRIDIS_HIGH,
    VIRIDIS_LOW,
    WHITE,
    ZONES,
    is_near,
)


def drop(page, name, text):
    script = """([name, text]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([text], name));
        return transfer;
    }"""
    carried = {"dataTransfer": page.evaluate_handle(script, [name, text])}
    page.dispatch_event("#map", "dragenter", carried)
    expect(page.get_by_text("Drop to upload")).to_be_visible()
    page.dispatch_event("#drop-zone", "drop", carried)


def test_uploading_restyling_saving_and_overlaying(serve, visit, dem, zones):
    server = serve()
    viewer = visit(server.url)
    page = viewer.page
    expect(page.get_by_text("Drop a file here")).to_be_visible()

    viewer.upload(dem)
    viewer.sees({NORTH_WEST: BLACK, SOUTH_EAST: WHITE})
    expect(page.locator("#catalog img")).to_have_count(1)
    expect(page.get_by_role("img", name="Histogram")).to_be_visible()
    viewer.enter("Maximum", "600")
    viewer.sees({NORTH_EAST: (102, 102, 102), SOUTH_WEST: WHITE})
    viewer.button("viridis").click()
    viewer.sees({NORTH_WEST: VIRIDIS_LOW, SOUTH_WEST: VIRIDIS_HIGH})
    legend = page.locator("#legend .ramp")
    viewer.until(lambda: is_near(viewer.picture(legend), VIRIDIS_HIGH).any())
    viewer.button("Save style").click()
    expect(page.get_by_text("The style of dem is saved.")).to_be_visible()
    saved = {"colormap_name": "viridis", "rescale": "100,600"}
    assert server.get("/layers/dem/style").json() == saved
    expect(viewer.button("Save style")).to_be_disabled()

    drop(page, "zones.geojson", zones.read_text())
    viewer.enter("Fill colour", "red")
    viewer.sees({NORTH_EAST: RED, SOUTH_EAST: RED})
    viewer.field("Colour by").select_option("pop")
    viewer.sees({NORTH_EAST: VIRIDIS_LOW, SOUTH_EAST: VIRIDIS_HIGH})
    viewer.button("Take zones off the map").click()
    viewer.button("Zoom to this layer").click()

    viewer.button("New overlay").click()
    viewer.field("Operation").select_option("difference")
    viewer.button("Add to the map").click()
    viewer.sees({NORTH_WEST: VIRIDIS_LOW, NORTH_EAST: BACKGROUND, SOUTH_EAST: BACKGROUND})
    viewer.enter("Filter of zones", "pop < 50")
    viewer.sees({NORTH_EAST: BACKGROUND, SOUTH_EAST: VIRIDIS_HIGH})
    viewer.button("Save as a layer…").click()
    viewer.enter("Layer id", "rest")
    expect(page.get_by_text("Saved as rest.")).to_be_visible()
    rest = server.get("/layers/rest").json()
    assert [rest[name] for name in ("op", "left", "right")] == ["difference", "dem", "zones"]
    assert rest["right.filter"] == "pop < 50"


def test_the_address_holds_the_state(stocked, visit):
    server = stocked()
    first = visit(f"{server.url}/#{VIEW}&layers=dem")
    first.button("viridis").click()
    first.field("Reverse").check()
    first.page.locator("#catalog").get_by_role("button", name="zones").click()
    first.enter("Fill colour", "#ff0000")
    first.enter("Filter", "name == 'south' and pop+1 > 5")
    first.field("Tile grid").select_option("Geographic")
    first.button("Zoom out").click()
    first.until(lambda: first.state()["map"][0].startswith("8/"))
    shown = {NORTH_WEST: VIRIDIS_HIGH, SOUTH_EAST: RED}
    first.sees(shown)

    second = visit(first.page.url)
    second.sees(shown)
    expect(second.field("Filter")).to_have_value("name == 'south' and pop+1 > 5")
    assert second.state() == first.state()

    # An address pasted into the open page.
    second.page.goto(f"{server.url}/#{VIEW}&layers=zones,dem&hidden=dem&zones.fill_color=black")
    second.sees({NORTH_WEST: BACKGROUND, SOUTH_EAST: BLACK})
    second.button("Show dem").click()
    second.sees({SOUTH_EAST: WHITE})
    second.button("Move dem down").click()
    second.sees({SOUTH_EAST: BLACK})


def test_bands_and_clearing_a_saved_style(serve, visit, write):
    server = serve()
    pixels = np.uint8([200, 100, 50, 20])[:, None, None] * np.ones((64, 64), "uint8")
    placing = {"crs": "EPSG:4326", "transform": from_bounds(10, 45, 11, 46, 64, 64)}
    server.upload(write(pixels, photometric="minisblack", **placing), "scene")
    saved = {"bidx": [3, 2, 1], "rescale": [[0, 50], [0, 255], [0, 255]]}
    server.ask("PUT", "/layers/scene/style", json=saved)
    viewer = visit(server.url)
    viewer.sees({NORTH_WEST: (255, 100, 200)})
    viewer.enter("Green maximum", "100")
    viewer.sees({NORTH_WEST: (255, 255, 200)})
    viewer.field("Blue").select_option("4")
    # The other channels keep their ranges.
    expect(viewer.field("Blue")).to_have_value("4")
    expect(viewer.field("Red maximum")).to_have_value("50")
    viewer.enter("Blue maximum", "40")
    viewer.sees({NORTH_WEST: (255, 255, 127)})
    viewer.field("Show").select_option("Band maths")
    viewer.enter("Expression", "b1+b4")
    viewer.page.mouse.move(*viewer.position(SOUTH_EAST))
    expect(viewer.page.locator("#readout dd")).to_have_text("220")
    viewer.button("Defaults").click()
    viewer.sees({SOUTH_EAST: (200, 100, 50)})
    viewer.button("Revert").click()
    viewer.sees({SOUTH_EAST: (255, 100, 200)})


def test_copied_addresses_draw_what_the_map_shows(stocked, visit):
    server = stocked()
    styles = "dem.rescale=0,1200&zones.fill_color=red&zones.blend=multiply"
    viewer = visit(
        f"{server.url}/#{VIEW}&layers=dem,zones&{styles}",
        permissions=["clipboard-read", "clipboard-write"],
    )
    blended = (191, 0, 0)
    viewer.sees({SOUTH_EAST: blended, SOUTH_WEST: (127, 127, 127)})
    viewer.tab("Addresses")
    viewer.field("Of").select_option("The whole map")

    def copied(kind):
        viewer.button(f"Copy the {kind} address").click()
        expect(viewer.page.get_by_text(f"The {kind} address is copied.")).to_be_visible()
        return viewer.page.evaluate("navigator.clipboard.readText()")

    def draws_the_same(template):
        # This tile lies within the southern zone.
        tile = server.session.get(template.format(z=12, x=2169, y=1468))
        return is_near(rgba(tile)[..., :3], blended).all()

    assert draws_the_same(copied("XYZ"))
    assert draws_the_same(server.session.get(copied("TileJSON")).json()["tiles"][0])
    capabilities = server.session.get(copied("WMTS")).text
    assert "<Capabilities" in capabilities and "zones.blend=multiply" in capabilities
    viewer.field("Format").select_option("webp")
    assert "{TileCol}.webp" in server.session.get(copied("WMTS")).text
    viewer.button("Save the map as a layer…").click()
    viewer.enter("Layer id", "both")
    expect(viewer.page.get_by_text("Saved as both.")).to_be_visible()
    assert draws_the_same(server.url + "/layers/both/tiles/{z}/{x}/{y}.png")


def test_the_readout_counts_the_features_that_it_leaves_out(serve, visit):
    server = serve()
    server.send(geojson(ZONES[:1] * 5, "EPSG:4326", n=range(5)), "pile")
    viewer = visit(f"{server.url}/#{VIEW}&layers=pile&pile.fill_color=red")
    viewer.sees({NORTH_EAST: RED})
    viewer.page.mouse.click(*viewer.position(NORTH_EAST))
    expect(viewer.page.locator("#readout dd")).to_have_text(["4", "3", "2"])
    expect(viewer.page.locator("#readout")).to_contain_text("and 2 more")


def test_names_and_values_stay_text(serve, visit):
    server = serve()
    markup = "<img src=x onerror=alert(1)>\"'&amp;</script>"
    columns = {markup: [markup, "=1+1"], "__proto__": [1, 2]}
    body = geojson(ZONES, "EPSG:4326", **columns)
    server.send(body, "constructor", title=markup, attribution=markup)
    viewer = visit(f"{server.url}/#{VIEW}&layers=constructor&base=none")
    page = viewer.page
    viewer.field("Colour by").select_option(markup)
    # The first two colours of tab10.
    viewer.sees({NORTH_EAST: (31, 119, 180), SOUTH_EAST: (255, 127, 14)})
    page.mouse.click(*viewer.position(NORTH_EAST))
    viewer.tab("About")
    places = ["#catalog b", "#stack b", "#inspector h2", "#attribution"]
    for place in [*places, "#readout h3", "#readout dt", "#readout dd", "#inspector dt"]:
        expect(page.locator(place).get_by_text(markup, exact=True)).to_be_visible()
    expect(page.locator("#legend li").get_by_text(markup, exact=True)).to_be_visible()
    viewer.tab("Style")
    viewer.button("Show the table").click()
    expect(page.locator("#table td")).to_have_text([markup, "1", "=1+1", "2"])
    drop(page, f"{markup}.json", body)
    expect(page.locator("#notices")).to_contain_text(f"{markup} is uploaded.")
    assert page.locator("img[src=x]").count() == 0


def test_failures_give_their_reasons_in_one_notice(stocked, visit):
    server = stocked()
    viewer = visit(f"{server.url}/#{VIEW}&layers=gone,zones&zones.filter=height>3")
    page = viewer.page
    expect(page.locator("#notices")).to_contain_text(server.problem("GET", "/layers/gone", 404))
    fault = page.locator("#inspector").get_by_role("alert")
    expect(fault).to_contain_text('Filter: there is no field "height"')
    expect(page.locator("#stack")).to_contain_text("Tiles failed")
    viewer.enter("Filter", "pop > 3")
    expect(fault).to_be_hidden()
    drop(page, "junk.tif", "\0\1\2")
    reason = server.problem("PUT", "/layers/junk", 422, data=b"\0\1\2")
    expect(page.locator("#notices")).to_contain_text(f"junk.tif was not uploaded: {reason}")
    expect(page.locator("#notices > *")).to_have_count(1)
    expect(page.get_by_text("1 earlier failure")).to_be_visible()
    viewer.claim_errors("status of 404", "status of 400", "status of 422")


def test_a_scan_uploads_with_its_sidecars_and_other_files_alone(stocked, visit, tmp_path):
    server = stocked()
    before = {layer["id"] for layer in server.get("/layers").json()["layers"]}
    Image.fromarray(np.ones((4, 4), "u1")).save(tmp_path / "scan.tif")
    files = {
        "scan.TFW": b"1\n0\n0\n-1\n10.5\n49.5\n",
        "scan.prj": b"EPSG:4326",
        "walk.gpx.gz": gzip.compress(b'<gpx><wpt lat="1" lon="2"/></gpx>'),
        "hut.kml": b"<Placemark><Point><coordinates>1,2</coordinates></Point></Placemark>",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    viewer = visit(f"{server.url}/#layers=")
    viewer.upload(*(tmp_path / name for name in [*files, "scan.tif"]))
    expect(viewer.page.locator("#notices")).to_contain_text("scan is uploaded")
    ids = {layer["id"] for layer in server.get("/layers").json()["layers"]}
    assert ids - before == {"hut", "scan", "walk"}
    assert server.get("/layers/scan").json()["bounds"] == pytest.approx([10, 46, 14, 50])


def test_a_shapefiles_parts_upload_as_one_and_replace_nothing_unasked(stocked, visit, tmp_path):
    server = stocked()
    table = geopandas.GeoDataFrame({"only": [7]}, geometry=ZONES[:1], crs=4326).to_crs(32632)
    table.to_file(tmp_path / "zones.shp")
    viewer = visit(f"{server.url}/#layers=")
    viewer.upload(*(tmp_path / f"zones.{part}" for part in ("dbf", "shp", "shx")))
    expect(viewer.field("Layer id")).to_have_value("zones-2")
    viewer.button("Upload", "dialog").click()
    expect(viewer.page.get_by_role("dialog")).to_contain_text("zones needs more")
    expect(viewer.page.get_by_role("dialog")).not_to_contain_text("crs=")
    viewer.enter("Coordinate system", "EPSG:32632")
    viewer.enter("Fill colour", "red")
    viewer.sees({NORTH_EAST: RED})
    assert server.get("/layers/zones-2").json()["fields"][0]["name"] == "only"
    assert server.get("/layers/zones").json()["feature_count"] == 2

    viewer.tab("Export")
    with viewer.page.expect_download() as download:
        viewer.page.get_by_role("link", name="GeoJSON").click()
    assert json.loads(download.value.path().read_text())["features"][0]["properties"] == {"only": 7}
    viewer.tab("About")
    viewer.button("Delete…").click()
    viewer.button("Delete").click()
    expect(viewer.page.locator("#catalog li")).to_have_count(2)
    server.problem("GET", "/layers/zones-2", 404)
    viewer.claim_errors("status of 422")


def test_an_upload_replaces_only_the_layer_that_it_asked_about(stocked, visit, zones):
    server, rival = stocked(), "lon,lat\n1,2\n"
    viewer = visit(f"{server.url}/#layers=")

    def take_it_first(route):
        server.send(rival, "late")
        route.continue_()

    viewer.page.route("**/layers/late", take_it_first, times=1)
    viewer.upload(zones)
    for taken, answer in [("zones", "dem"), ("dem", "late"), ("late", "late")]:
        expect(viewer.page.get_by_role("dialog")).to_contain_text(f"already a layer {taken}")
        assert taken != "late" or server.get("/layers/late/source").text == rival
        viewer.enter("Layer id", answer)
    expect(viewer.page.get_by_role("status")).to_contain_text("is replaced")
    assert server.get("/layers/dem").json()["kind"] == "raster"
    assert server.get("/layers/late/source").content == zones.read_bytes()
    viewer.claim_errors("status of 412")


def test_an_upload_shows_its_progress_and_can_be_cancelled(serve, visit, tmp_path):
    server = serve()
    viewer = visit(server.url)
    expect(viewer.page.get_by_text("Drop a file here")).to_be_visible()
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 100_000}
    network = viewer.page.context.new_cdp_session(viewer.page)
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", slow)
    (tmp_path / "large.tif").write_bytes(bytes(10_000_000))
    viewer.upload(tmp_path / "large.tif")
    expect(viewer.page.locator("#notices")).to_contain_text(re.compile(r"[1-9]\d?%"))
    with viewer.page.expect_event("requestfailed"):
        viewer.button("Cancel the upload of large.tif").click()
    expect(viewer.page.locator("#notices")).to_be_empty()
    assert server.get("/layers").json() == {"layers": []}


def test_the_keyboard_is_enough(stocked, visit):
    viewer = visit(f"{stocked().url}/#map=9/45.3/10.7&layers=")
    page = viewer.page

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(40):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {target}")

    entry = page.locator("#catalog").get_by_role("button", name="dem")
    tab_to(entry)
    page.keyboard.press("ArrowDown")
    expect(page.locator("#catalog").get_by_role("button", name="zones")).to_be_focused()
    page.keyboard.press("Home")
    page.keyboard.press("Enter")
    expect(entry).to_be_focused()
    viewer.sees({SOUTH_EAST: WHITE})
    tab_to(page.locator("#map"))
    page.keyboard.press("ArrowUp")
    viewer.until(lambda: float(viewer.state()["map"][0].split("/")[1]) > 45.6)
    page.keyboard.press("ArrowLeft")
    viewer.until(lambda: float(viewer.state()["map"][0].split("/")[2]) < 10.4)
    page.keyboard.press("Enter")
    expect(page.locator("#readout dd")).to_have_text("100")
    tab_to(viewer.field("Slide the maximum"))
    page.keyboard.press("PageDown")
    expect(viewer.field("Maximum")).to_have_value("820")


def test_a_phone(stocked, visit):
    phone = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
    viewer = visit(f"{stocked().url}/#layers=", device_scale_factor=2, **phone)
    page = viewer.page
    page.locator("#catalog").get_by_role("button", name="dem").tap()
    viewer.button("Style and share").tap()
    viewer.button("viridis").tap()
    viewer.sees({NORTH_WEST: VIRIDIS_LOW})
    for panel in ("html", "#inspector"):
        assert page.locator(panel).evaluate("element => element.scrollWidth") <= 360
    viewer.button("Map").tap()
    viewer.sees({SOUTH_EAST: VIRIDIS_HIGH})
    page.touchscreen.tap(*viewer.position(SOUTH_EAST))
    expect(page.locator("#readout dd")).to_have_text("900")
    card = page.locator("#readout").bounding_box()
    page.get_by_role("button", name="Release the pin").tap()
    x, y = card["x"] + 60, card["y"] + 10
    page.touchscreen.tap(x, y)
    expect(page.get_by_text("Nothing here.")).to_be_visible()
    assert page.locator("#readout").bounding_box()["y"] > y + 7, "it covers its own pin"


@pytest.mark.parametrize("kind", ["png", "mvt"])
def test_an_archive_is_drawn_as_it_is_stored(serve, visit, binary, zones, tmp_path, kind):
    archive = tmp_path / "stored.pmtiles"
    style = ["--query", "fill_color=red"] if kind == "png" else []
    command = [binary, "seed", zones, "--out", archive, "--zoom", "7-8", "--format", kind, *style]
    subprocess.run([*command, "--backend", "cpu"], check=True, env=environment())
    viewer = visit(f"{serve(archive).url}/#{VIEW}&layers=stored")
    # Vector tiles get the colour in which the server draws polygons, over the background.
    inside = RED if kind == "png" else (150, 189, 228)
    for grid in ("Web Mercator", "Geographic"):
        viewer.field("Tile grid").select_option(grid)
        viewer.until(lambda grid=grid: ("grid" in viewer.state()) == (grid == "Geographic"))
        viewer.sees({NORTH_EAST: inside, SOUTH_EAST: inside, SOUTH_WEST: BACKGROUND})
    expect(viewer.page.locator("#inspector")).to_contain_text("it has no style")
    viewer.tab("Addresses")
    expect(viewer.field("XYZ")).to_have_value(re.compile(rf"/stored/tiles/.*\.{kind}$"))
