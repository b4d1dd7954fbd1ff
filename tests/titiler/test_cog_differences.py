"""Where the /cog routes differ from TiTiler: its quirks, what we lack, and the guard on url."""

import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp
from rasterio.transform import Affine
from sides import BOX, TRIANGLE, bbox, gap, pixels, place_of, tile, waves, write
from support.server import wait_until


def test_either_name_picks_the_kernel(both):
    for path in [f"{tile(15)}.png", "/cog/preview/700x500.png"]:
        nearest, *smooth = (
            both.ours(path, "rgb", **params).content
            for params in [{}, {"resampling": "cubic"}, {"reproject": "cubic"}]
        )
        assert nearest != smooth[0] == smooth[1]


def test_a_band_is_the_same_alone_and_with_padding(both):
    path = f"{tile(10)}.npy"
    whole = pixels(both.ours(path, "rgb"))
    np.testing.assert_equal(pixels(both.ours(path, "rgb", bidx=2))[0], whole[1])
    np.testing.assert_equal(pixels(both.ours(path, "rgb", padding=4)), whole)


def test_a_tile_past_the_edge_of_a_file_in_its_own_system_is_in_place(both):
    reply = both.ours(f"{tile(10)}.npy", "mercator")
    (found, mask), (west, _, east, north) = pixels(reply), bbox(reply)
    centres = (np.indices((256, 256))[:, mask > 0] + 0.5) * (east - west) / 256
    with rasterio.open(both.files["mercator"], overview_level=1) as file:
        cols, rows = ~file.transform * (west + centres[1], north - centres[0])
        np.testing.assert_equal(found[mask > 0], file.read(1)[rows.astype(int), cols.astype(int)])
    assert 0.1 < (mask > 0).mean() < 0.9


@pytest.mark.parametrize("name", ["alpha", "mask"])
def test_nodata_adds_to_alpha_and_to_a_mask(both, name):
    hidden = pixels(both.ours("/cog/preview.png", name, bidx=1, nodata=115))[-1] == 0
    np.testing.assert_equal(hidden, gap() | ((waves(1)[0] * 255).astype("uint8") == 115))


def test_nan_and_infinity_are_transparent(both, tmp_path):
    path = write(tmp_path / "nan.tif", np.where(gap(), np.nan, waves(1)).astype("float32"))
    np.testing.assert_equal(pixels(both.ours("/cog/preview", path, rescale="0,1"))[-1] == 0, gap())
    for expression in ["b1/0", "sqrt(-b1)"]:
        assert not pixels(both.ours("/cog/preview.png", "rgb", expression=expression))[-1].any()


def test_a_comparison_gives_ones_and_zeros(both):
    found = pixels(both.ours("/cog/preview.npy", "rgb", expression="b1>115"))[0]
    np.testing.assert_equal(found, (waves(1)[0] * 255).astype("uint8") > 115)


@pytest.mark.parametrize(
    ("name", "path", "params"),
    [
        ("dem", "/cog/preview.png", {}),
        ("dem", "/cog/preview.png", {"colormap_name": "gray"}),
        ("wide", "/cog/preview", {}),
        ("wide", "/cog/preview.png", {"algorithm": "mean", "bidx": [1, 1]}),
    ],
)
def test_what_would_be_black_or_wrap_is_stretched(both, name, path, params):
    found, values = pixels(both.ours(path, name, **params)), waves(1)[0][~gap()]
    low, high = np.percentile(values, [2, 98])
    np.testing.assert_equal(found[-1] == 0, gap())
    assert np.abs(found[0][~gap()] - np.clip((values - low) / (high - low), 0, 1) * 255).max() < 3


def test_a_ramp_takes_values_as_they_are_if_none_would_wrap(both):
    style = {"expression": "b1/50", "colormap_name": "viridis"}
    ours, theirs = both.images("/cog/preview.png", "wide", **style)
    np.testing.assert_equal(ours[:, ~gap()], theirs[:, ~gap()])


def test_each_band_keeps_its_own_description(both, tmp_path):
    def describe(file):
        file.descriptions = ["red", "near infrared"]

    path = write(tmp_path / "named.tif", waves(2), describe)
    assert both.ours("/cog/point/14,47.9", path).json()["band_descriptions"][0] == "red"
    found = both.ours("/cog/statistics", path, expression="b2/b1").json()
    assert found["b1"]["description"] == "near infrared/red"


@pytest.mark.parametrize(("count", "shown"), [(2, 1), (4, 3)])
def test_two_or_four_bands_show_the_first(both, tmp_path, count, shown):
    def unmark(file):
        file.colorinterp = [ColorInterp.undefined] * count

    values = (waves(count) * 255).astype("uint8")
    path = write(tmp_path / "bands.tif", values, unmark, photometric="minisblack")
    np.testing.assert_equal(pixels(both.ours("/cog/preview.png", path))[:-1], values[:shown])


@pytest.mark.parametrize(
    ("name", "place", "params"),
    [
        ("palette", (300, 200), {}),
        ("dem", (300, 200), {"algorithm": "terrainrgb"}),
        ("alpha", (400, 200), {}),
    ],
)
def test_no_extension_never_loses_classes_heights_or_alpha(both, name, place, params):
    path = tile(16, place_of(*place))
    assert both.theirs(path, name, **params).headers["Content-Type"] == "image/jpeg"
    assert (
        both.ours(path, name, **params).content == both.ours(f"{path}.png", name, **params).content
    )


@pytest.mark.parametrize("algorithm", ["hillshade", "slope"])
def test_relief_fills_its_tile_with_or_without_a_buffer(both, algorithm):
    path = f"{tile(13)}.png"
    plain, buffered = (
        both.ours(path, "dem", algorithm=algorithm, buffer=buffer) for buffer in [None, 3]
    )
    assert pixels(plain).shape == (2, 256, 256)
    assert (plain.content, bbox(plain)) == (buffered.content, bbox(both.ours(path, "dem")))


def test_slope_is_in_ground_units(both, tmp_path):
    path = write(tmp_path / "ramp.tif", np.indices((480, 640), "float32")[1:] * 30)
    for grid in ["WebMercatorQuad", "WorldCRS84Quad"]:
        found = pixels(both.ours(f"{tile(14, grid=grid)}.npy", path, algorithm="slope"))
        assert np.abs(found[0] - 45).max() < 0.5


def test_a_file_across_the_antimeridian(both, tmp_path):
    place = {"crs": "EPSG:32660", "transform": Affine(500, 0, 700_000, 0, -500, 1_000_000)}
    path = write(tmp_path / "across.tif", (waves(1) * 255).astype("uint8"), **place)
    assert both.ours("/cog/info.geojson", path).json()["geometry"]["type"] == "MultiPolygon"
    described = both.ours("/cog/WebMercatorQuad/tilejson.json", path).json()
    assert described["maxzoom"] == 8 and abs(described["center"][0]) > 179
    for lon in [179.5, -179.5]:
        assert pixels(both.ours(f"{tile(9, (lon, 8))}.png", path))[-1].any()
        assert both.ours(f"/cog/point/{lon},8", path).json()["values"][0] > 0
    assert pixels(both.ours("/cog/bbox/179.5,7.5,-179.5,8.5.png", path))[-1].all()


def test_a_file_of_the_world_keeps_its_resolution_in_web_mercator(both, tmp_path):
    place = {"crs": "EPSG:4326", "transform": Affine(0.125, 0, -180, 0, -0.125, 90)}
    path = write(tmp_path / "world.tif", np.ones((1, 1440, 2880), "uint8"), **place)
    assert both.ours("/cog/WebMercatorQuad/tilejson.json", path).json()["maxzoom"] == 3
    assert pixels(both.ours("/cog/tiles/WebMercatorQuad/0/0/0.png", path)).all()


@pytest.mark.parametrize(
    ("path", "params", "status", "named"),
    [
        (tile(13), {"bidx": 9}, 400, "bidx"),
        (tile(13), {"bidx": -1}, 400, "bidx"),
        (tile(13), {"bidx": [1, 2]}, 400, "bidx"),
        (tile(13), {"buffer": 0.3}, 400, "buffer"),
        (tile(13), {"algorithm": "normalizedIndex", "bidx": 1}, 400, "algorithm"),
        (tile(13), {"resampling": "gauss"}, 400, "resampling"),
        (tile(13), {"reproject": "q1"}, 400, "reproject"),
        (f"{tile(13)}.jp2", {}, 400, "format"),
        (tile(13), {"tilesize": 10**30}, 413, "limit"),
        (tile(13), {"buffer": 1e300}, 413, "limit"),
        ("/cog/tiles/NZTM2000Quad/0/0/0", {}, 400, "NZTM2000Quad"),
        ("/cog/tiles/WebMercatorQuad/999/-1/0", {}, 404, "outside"),
        ("/cog/point/0,0", {}, 404, "outside"),
        ("/cog/point/1e300,1e300", {}, 404, "outside"),
        ("/cog/bbox/14,48,14,48.png", {}, 400, "bbox"),
        ("/cog/bbox/0,0,20,60.png", {}, 413, "max_size"),
        (f"/cog/bbox/{BOX}/99999x1.png", {}, 413, "limit"),
        ("/cog/statistics", {"histogram_bins": 0}, 400, "histogram_bins"),
        ("/cog/statistics", {"histogram_bins": "3,2,1"}, 400, "histogram_bins"),
        ("/cog/statistics", {"body": TRIANGLE, "cover_scale": 1000}, 413, "cover_scale"),
        ("/cog/WMTSCapabilities.xml", {"zooms": "Nowhere::1,2"}, 400, "zooms"),
        ("/cog/WebMercatorQuad/map.html", {}, 404, "tilejson.json"),
        ("/colorMaps", {"f": "html"}, 400, "html"),
    ],
)
def test_refusals_name_their_cause(both, path, params, status, named):
    reply = both.ours(path, "rgb", **params)
    assert reply.status_code == status
    assert named in reply.json()["detail"]


@pytest.fixture
def guarded(start, tmp_path):
    """A server that may read one folder, and that folder. One with a longer name is beside it."""
    for folder in ["open", "open-not"]:
        (tmp_path / folder).mkdir()
        write(tmp_path / folder / "a.tif", np.full((1, 16, 16), len(folder), "uint8"))
    return start("--allow", tmp_path / "open"), tmp_path / "open"


def test_url_may_name_only_what_is_allowed(guarded):
    server, folder = guarded
    secret = folder.with_name("open-not")
    (folder / "file.tif").symlink_to(secret / "a.tif")
    (folder / "folder").symlink_to(secret)
    refused = [
        *[secret / "a.tif", secret / "none.tif", f"file://{secret}/a.tif", "a.tif", "", "\0"],
        *[f"{folder}/../open-not/a.tif", folder / "file.tif", folder / "folder/a.tif"],
        *[f"/vsigzip/{folder}/a.tif", f"{server.url}/healthz"],
    ]
    routes = ["info", "info.geojson", "preview", "statistics", "point/14,48", f"bbox/{BOX}.png"]
    routes += [
        "tiles/WebMercatorQuad/0/0/0",
        "WebMercatorQuad/tilejson.json",
        "WMTSCapabilities.xml",
    ]
    for url in refused:
        for route in routes:
            server.ask("GET", f"/cog/{route}", 403, params={"url": url})
        for route in ["feature", "statistics"]:
            server.ask("POST", f"/cog/{route}", 403, params={"url": url}, json=TRIANGLE)
    detail = server.ask("GET", "/cog/info", 403, params={"url": folder / "file.tif"}).text
    assert "--allow" in detail and "open-not" not in detail
    for url in [folder / "a.tif", f"file://{folder}/a.tif", f"{secret}/../open/a.tif"]:
        assert server.get("/cog/info", url=url).json()["width"] == 16


def test_nothing_is_allowed_by_default(start, files):
    start(files["rgb"]).ask("GET", "/cog/info", 403, params={"url": files["rgb"]})


def test_unusable_files_are_refused(guarded):
    server, folder = guarded
    (folder / "text.tif").write_text("no picture")
    (folder / "places.csv").write_text("lon,lat\n1,2\n")
    causes = {
        "none.tif": "not exist",
        "text.tif": "not a TIFF",
        "places.csv": "vector",
        "": "folder",
    }
    for name, cause in causes.items():
        assert cause in server.ask("GET", "/cog/info", 422, params={"url": folder / name}).text


def test_changed_files_and_links_are_noticed(guarded):
    server, folder = guarded
    link = folder / "latest.tif"

    def ask():
        return server.session.get(f"{server.url}/cog/preview.npy", params={"url": link})

    def point_at(target):
        link.unlink(missing_ok=True)
        link.symlink_to(target)

    point_at(folder / "a.tif")
    assert pixels(ask())[0, 0, 0] == 4
    write(folder / "b.tif", np.full((1, 16, 16), 9, "uint8")).replace(folder / "a.tif")
    wait_until(lambda: pixels(ask())[0, 0, 0] == 9)
    point_at(folder.with_name("open-not") / "a.tif")
    wait_until(lambda: ask().status_code == 403)


def test_tiles_are_cached_and_tagged(server, write):
    path = f"{tile(0)}.png?url={write((waves(3) * 255).astype('uint8'))}"
    first = server.get(f"{path}&bidx=1&rescale=0,200")
    again = server.get(f"{path}&rescale=0,200&access_token=abc&bidx=1")
    assert [reply.headers["X-Tilery-Cache"] for reply in [first, again]] == ["miss", "hit"]
    known = {"If-None-Match": first.headers["ETag"]}
    server.ask("GET", f"{path}&bidx=1&rescale=0,200", 304, headers=known)
    server.ask("GET", f"{path}&bidx=1&rescale=0,200&return_mask=false", 200, headers=known)
    server.ask("HEAD", path, 200)


@pytest.mark.parametrize("route", ["WebMercatorQuad/tilejson.json", "WMTSCapabilities.xml"])
def test_addresses_are_public_and_hold_no_token(start, files, route):
    server = start("--allow", files["rgb"].parent, "--public-url", "https://maps.example/gis")
    text = server.get(f"/cog/{route}", url=files["rgb"], access_token="hush").text
    assert "https://maps.example/gis/cog/tiles/" in text and "hush" not in text


@pytest.mark.parametrize("route", ["/cog/statistics", "/cog/feature.png"])
def test_pages_of_other_origins_may_post_a_feature(server, files, route):
    page = {"Origin": "http://localhost:3000"}
    assert (
        "POST"
        in server.ask("OPTIONS", route, 204, headers=page).headers["Access-Control-Allow-Methods"]
    )
    reply = server.ask("POST", route, params={"url": files["rgb"]}, json=TRIANGLE, headers=page)
    assert reply.headers["Access-Control-Allow-Origin"] == page["Origin"]
