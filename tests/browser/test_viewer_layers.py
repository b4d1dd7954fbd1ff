"""Making, listing, exporting and changing layers in the viewer."""

import json
import re
import sqlite3

import numpy as np
import rasterio
from playwright.sync_api import expect
from shapely import LineString, Point
from support.features import geojson
from viewing import (
    BACKGROUND,
    HEIGHTS,
    NORTH_EAST,
    RED,
    SOUTH_EAST,
    VIEW,
    VIRIDIS_HIGH,
    VIRIDIS_LOW,
    WHITE,
    is_near,
)


def test_a_table_is_joined_classed_and_labelled(stocked, visit, tmp_path):
    server = stocked()
    (tmp_path / "Ставки.csv").write_text("NAME,rate\nnorth,7.5\nsouth,2.5\n")
    viewer = visit(f"{server.url}/#{VIEW}&layers=zones&hidden=zones")
    page = viewer.page
    viewer.upload(tmp_path / "Ставки.csv")
    viewer.button("Upload as a table").click()
    expect(page.locator("#table td")).to_have_text(["north", "7.5", "south", "2.5"])
    assert server.get("/layers/Stavki").json()["title"] == "Ставки"
    viewer.button("Close the table").click()

    viewer.button("New join").click()
    expect(viewer.field("The table's key")).to_have_value("NAME")
    viewer.button("Join").click()
    expect(page.locator("#legend h3")).to_have_text("zones with Ставки: rate")
    viewer.sees({NORTH_EAST: VIRIDIS_HIGH, SOUTH_EAST: VIRIDIS_LOW})
    viewer.field("Classes").select_option("Equal intervals")
    viewer.field("Number").select_option("2")
    expect(page.locator("#legend li")).to_have_text(["2.5 to 5", "5 to 7.5"])
    viewer.field("Classes").select_option("My own breaks")
    expect(viewer.field("Breaks")).to_have_value("2.5,5,7.5")

    viewer.field("Label with").select_option("name")
    viewer.field("Text size").fill("32")
    viewer.enter("Text colour", "red")
    viewer.until(lambda: is_near(viewer.picture(page.locator("#map")), RED).sum() > 100)
    viewer.claim_errors("status of 422")


def test_a_summary_by_zone(stocked, visit):
    viewer = visit(f"{stocked().url}/#{VIEW}&layers=")
    viewer.button("New summary").click()
    viewer.enter("Name", "Heights")
    expect(viewer.field("Colour by")).to_have_value("mean")
    viewer.button("Show the table").click()
    column = viewer.until(viewer.page.locator("#table thead th").all_inner_texts).index("mean")
    means = viewer.page.locator(f"#table td:nth-child({column + 1})").all_inner_texts()
    np.testing.assert_allclose(np.float64(means), [300, 900])


def test_the_table_pages_filters_and_finds_a_feature(serve, visit):
    server = serve()
    points = [Point(10 + n / 10, 45.5) for n in range(120)]
    server.send(geojson(points, "EPSG:4326", n=range(120)), "posts")
    viewer = visit(f"{server.url}/#{VIEW}&layers=posts")
    page = viewer.page
    viewer.button("Show the table").click()
    expect(page.locator("#table header")).to_contain_text("1 to 50 of 120")
    viewer.button("Next rows").click()
    expect(page.locator("#table td").first).to_have_text("50")
    viewer.enter("Filter", "n >= 100")
    expect(page.locator("#table header")).to_contain_text("1 to 20 of 20")
    viewer.button("Zoom to row 1").click()
    viewer.until(lambda: viewer.state()["map"] == ["9/45.5000/20.0000"])
    viewer.field("In view").check()
    # The map is 654 pixels wide, so it reaches 0.898° east of its centre.
    expect(page.locator("#table td")).to_have_text([str(n) for n in range(100, 109)])


def test_the_table_sorts_every_page_or_says_why_not(serve, visit):
    server, count = serve(), 10_001
    sizes = [None if n == 0 else (n * 7) % 60 for n in range(count)]
    names = [f"A{n}" for n in range(count)]
    points = [Point(10.5, 45.5)] * count
    server.send(geojson(points, "EPSG:4326", n=range(count), name=names, size=sizes), "posts")
    viewer = visit(f"{server.url}/#{VIEW}&layers=posts&hidden=posts")
    page = viewer.page
    heading = page.locator("#table th[aria-sort]")
    shown_names, shown_sizes = (page.locator(f"#table td:nth-child({at})") for at in (3, 4))
    viewer.button("Show the table").click()
    viewer.button("size", "#table").click()
    expect(page.locator("#notices")).to_contain_text("too much to sort")
    expect(heading).to_have_count(0)

    viewer.enter("Filter", "n < 60")
    viewer.until(lambda: viewer.state().get("posts.filter"))
    viewer.button("size", "#table").click()
    expect(shown_sizes).to_have_text([str(size) for size in range(1, 51)])
    page.keyboard.press("Enter")
    expect(heading).to_have_attribute("aria-sort", "descending")
    viewer.button("Next rows").click()
    expect(shown_sizes).to_have_text([*"987654321", ""])
    viewer.button("name", "#table").click()
    expect(shown_names).to_have_text(names[:50])


def test_the_controls_of_a_map(stocked, visit, tmp_path):
    server = stocked()
    by_name = ["match", ["get", "name"], "north", "#f00", "#fff"]
    rule = {"id": "names", "type": "fill", "source": "z", "paint": {"fill-color": by_name}}
    sources = {"z": {"type": "vector", "url": "tilery://zones"}}
    style = {"version": 8, "name": "Atlas", "sources": sources, "layers": [rule]}
    (tmp_path / "atlas.json").write_text(json.dumps(style))
    viewer = visit(f"{server.url}/#{VIEW}&layers=")
    page = viewer.page
    viewer.upload(tmp_path / "atlas.json")
    viewer.sees({NORTH_EAST: RED, SOUTH_EAST: WHITE})
    expect(page.locator("#legend li").first).to_have_text("north")
    page.mouse.click(*viewer.position(SOUTH_EAST))
    expect(page.locator("#readout dd")).to_have_text(["south", "90"])
    viewer.button("Release the pin").click()

    viewer.field("Opacity").fill("50")
    viewer.sees({NORTH_EAST: np.add(RED, BACKGROUND) // 2})
    viewer.button("Save style").click()
    viewer.until(lambda: server.get("/layers/atlas/style").json().get("opacity"))
    viewer.tab("Addresses")
    served = server.session.get(viewer.field("MapLibre style").input_value()).json()
    assert served["layers"][0]["paint"]["fill-color"] == by_name
    viewer.tab("Style")
    viewer.button("zones", "#inspector").click()
    expect(page.locator("#stack b")).to_have_text(["zones", "Atlas"])


def test_an_overlays_settings_are_those_in_use(stocked, visit):
    server = stocked()
    server.send(geojson([LineString([(10, 45.7), (11, 45.7)])], "EPSG:4326"), "road")
    definition = {"op": "clip", "left": "dem", "right": "road", "right_buffer": 5000}
    server.ask("PUT", "/layers/strip", json={"type": "Overlay", **definition})
    viewer = visit(f"{server.url}/#{VIEW}&layers=strip")
    page = viewer.page
    expect(viewer.field("Right buffer, m")).to_have_value("5000")
    viewer.enter("Right buffer, m", "")
    expect(page.get_by_role("alert")).to_contain_text("was not applied")
    viewer.enter("Right buffer, m", "60000")
    viewer.until(lambda: viewer.state().get("strip.right_buffer") == ["60000"])
    viewer.tab("Export")
    with rasterio.open(viewer.download("GeoTIFF")) as file:
        pixels = file.read(1, masked=True)
    # The strip now reaches the southern quarters, but not their far edge.
    assert set(pixels.compressed()) == set(np.ravel(HEIGHTS)) and pixels.mask[-1].all()
    viewer.button("Take strip off the map").click()

    for metres in ("0", "60000"):
        viewer.button("New overlay").click()
        viewer.field("Left layer").select_option("zones")
        viewer.field("Right layer").select_option("road")
        viewer.field("Operation").select_option("join")
        viewer.enter("Grow the right layer first, by metres", metres)
    titles = ["Join of zones and road (2)", "Join of zones and road"]
    expect(page.locator("#stack b")).to_have_text(titles)
    assert len(json.loads(viewer.download("GeoJSON").read_text())["features"]) == 2
    viewer.tab("Style")
    expect(page.locator(".warning")).to_contain_text("repeated")
    viewer.field("Keep").select_option("matched")
    expect(page.locator(".warning")).to_be_hidden()
    viewer.claim_errors("status of 4")


def test_pre_rendering_and_a_wms_address(stocked, visit):
    server = stocked()
    viewer = visit(f"{server.url}/#{VIEW}&layers=zones&zones.fill_color=red")
    page = viewer.page
    viewer.tab("Export")
    viewer.field("Into").select_option("MBTiles")
    viewer.field("From zoom").fill("20")
    viewer.enter("To zoom", "20")
    expect(page.locator(".job")).to_contain_text(re.compile(r"[\d,]+ of [\d,]+ tiles"))
    expect(page.get_by_role("progressbar")).to_be_visible()
    viewer.button("Cancel MBTiles, zoom 20 to 20").click()
    expect(page.locator(".job")).to_contain_text("Cancelled")
    viewer.field("From zoom").fill("6")
    viewer.enter("To zoom", "7")
    database = sqlite3.connect(viewer.download("Download"))
    assert database.execute("select distinct zoom_level from tiles order by 1").fetchall() == [
        (6,),
        (7,),
    ]
    assert server.get("/jobs").json()["jobs"][-1]["request"]["query"] == "fill_color=red"

    viewer.tab("Addresses")
    keys = {"SERVICE": "WMS", "REQUEST": "GetCapabilities"}
    capabilities = server.session.get(viewer.field("WMS").input_value(), params=keys).text
    assert "<WMS_Capabilities" in capabilities and "fill_color=red" in capabilities


def test_only_the_changes_that_can_work_are_offered(serve, visit, dem, zones, tmp_path):
    server = serve(dem)
    server.upload(zones, "zones")
    server.ask("PUT", "/layers/both", json={"type": "Stack", "layers": ["dem", "zones"]})
    viewer = visit(f"{server.url}/#{VIEW}&layers=zones,dem&hidden=dem&zones.fill_color=red")
    page = viewer.page
    viewer.tab("About")
    changes = page.locator("#inspector .group .button").filter(visible=True)
    expect(changes).to_have_text(["Rename…"])
    viewer.button("Take dem off the map").click()
    expect(changes).to_have_text(["Rename…", "Replace…"])
    expect(page.locator("#inspector")).to_contain_text("while it is part of both")

    viewer.button("Rename…").click()
    viewer.enter("Name", "区域")
    expect(page.locator("#stack b")).to_have_text("区域")
    southern = json.loads(zones.read_text())
    del southern["features"][0]
    (tmp_path / "new.geojson").write_text(json.dumps(southern))
    viewer.button("Replace…").click()
    viewer.field("New file").set_input_files(tmp_path / "new.geojson")
    viewer.button("Replace").click()
    expect(page.get_by_role("status")).to_contain_text("区域 is replaced")
    assert server.get("/layers/zones").json()["feature_count"] == 1
    page.goto(f"{server.url}/#{VIEW}&layers=zones&zones.fill_color=red")
    viewer.sees({NORTH_EAST: BACKGROUND, SOUTH_EAST: RED})
