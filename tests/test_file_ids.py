"""A file in place keeps its id, and so its style and its stacks."""

import itertools
import json
import shutil

import geopandas
import pytest
from shapely import box
from support import cases
from support.writes import shapes

STYLE = {"opacity": 0.5}


@pytest.fixture
def raster(write):
    """Writes a file that its width tells from others."""
    return lambda name, width: write(cases.pattern(width, 16), name)


def widths(server):
    layers = server.get("/layers").json()["layers"]
    return {layer["id"]: layer.get("width", layer.get("kind")) for layer in layers}


def styled(server):
    return [layer["id"] for layer in server.get("/layers").json()["layers"] if layer.get("style")]


def test_an_id_stays_when_files_come_and_go(start, raster, tmp_path):
    first, maps = raster("maps/a/dem.tif", 20), tmp_path / "maps"
    server = start(maps)
    server.ask("PUT", "/layers/dem/style", json=STYLE)
    server.ask("PUT", "/layers/both", json={"type": "Stack", "layers": ["dem"]})
    raster("maps/b/dem.tif", 21)
    (maps / "a/dem.geojson").write_text(shapes(1))
    due = {"dem": 20, "b-dem": 21, "a-dem": "vector", "both": "stack"}
    assert widths(start(maps)) == due
    first.rename(tmp_path / "away")
    raster("maps/c/dem.tif", 22)
    server = start(maps)
    assert "dem" not in widths(server) and not styled(server)
    raster("maps/a/dem.tif", 23)
    server = start(maps)
    assert widths(server) == due | {"dem": 23, "c-dem": 22}
    assert styled(server) == ["dem"]


def test_names_in_any_script_are_transliterated(start, raster, tmp_path):
    for width, name in enumerate(["Москва", "Казань", "Zürich", "北京"], 20):
        raster(f"maps/{name}.tif", width)
    server = start(tmp_path / "maps")
    assert widths(server) == {"Moskva": 20, "Kazan": 21, "Zurich": 22, "Bei-Jing": 23}
    assert server.get("/layers/Kazan").json()["title"] == "Казань"


def test_ids_follow_files_that_move(start, raster, tmp_path):
    raster("old/b/dem.tif", 20)
    start(tmp_path / "old").ask("PUT", "/layers/dem/style", json=STYLE)
    raster("old/a/dem.tif", 21)
    due = widths(start(tmp_path / "old"))
    shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copy)
    shutil.rmtree(tmp_path / "old")
    assert widths(start(tmp_path / "new")) == due == {"dem": 20, "a-dem": 21}
    (tmp_path / "new/b").rename(tmp_path / "new/c")
    assert widths(start(tmp_path / "new")) == due


def test_another_file_gets_an_id_only_if_nothing_depends_on_it(start, raster):
    assert widths(start(raster("a/dem.tif", 20))) == {"dem": 20}
    server = start(raster("b/dem.tif", 21))
    assert widths(server) == {"dem": 21}
    server.ask("PUT", "/layers/dem/style", json=STYLE)
    server = start(raster("c/dem.tif", 22))
    assert widths(server) == {"c-dem": 22}
    assert not styled(server)


def test_a_file_never_hides_an_upload(start, raster):
    start(path := raster("dem.tif", 20))
    start().upload(raster("other.tif", 21), "dem")
    assert widths(start(path)) == {"dem": 21, "dem-2": 20}


def test_a_table_keeps_its_id_when_its_file_gains_another(start, tmp_path):
    frame = geopandas.GeoDataFrame(geometry=[box(0, 0, 1, 1)], crs=4326)
    frame.to_file(path := tmp_path / "town.gpkg", layer="parks")
    start(path)
    frame.to_file(path, layer="lakes")
    layers = start(path).get("/layers").json()["layers"]
    assert {layer["id"]: layer["table"] for layer in layers} == {
        "town": "parks",
        "town-lakes": "lakes",
    }


def format_1(data, *styles):
    shutil.rmtree(data, ignore_errors=True)
    (data / "styles").mkdir(parents=True)
    (data / "derived").mkdir()
    (data / "derived/0123abcd.1.pick.tif").touch()
    (data / "store.json").write_text('{"format": 1}\n')
    for name in styles:
        (data / f"styles/{name}.json").write_text(json.dumps(STYLE))


def test_the_migration_keeps_the_ids_of_format_1_whenever_it_is_killed(
    start, raster, disk, tmp_path
):
    for width, name in enumerate(["Москва", "Zürich", "São Paulo"], 20):
        raster(f"maps/{name}.tif", width)
    due, data = {"layer": 20, "Z-rich": 21, "S-o-Paulo": 22}, tmp_path / "data"
    for step in itertools.count():
        format_1(data, "layer", "Z-rich")
        disk.arm("kill", step)
        try:
            start(tmp_path / "maps", env=disk.env)
        except AssertionError:
            assert disk.has_struck()
        has_struck, server = disk.disarm(), start(tmp_path / "maps")
        assert widths(server) == due and styled(server) == ["Z-rich", "layer"]
        assert json.loads((data / "store.json").read_text()) == {"format": 2}
        assert not (data / "derived/0123abcd.1.pick.tif").exists()
        server.stop()
        if not has_struck:
            break
    assert step > 3
    raster("maps/Казань.tif", 23)
    assert widths(start(tmp_path / "maps")) == due | {"Kazan": 23}


def test_a_file_that_is_first_served_after_the_migration_finds_its_style(start, raster, tmp_path):
    format_1(tmp_path / "data", "Z-rich")
    start()
    server = start(raster("Zürich.tif", 20), raster("Genève.tif", 21))
    assert widths(server) == {"Z-rich": 20, "Geneve": 21} and styled(server) == ["Z-rich"]


def test_a_file_that_hid_an_upload_in_format_1_keeps_the_id(start, raster, tmp_path):
    start().upload(raster("other.tif", 21), "dem")
    (tmp_path / "data/store.json").write_text('{"format": 1}')
    for _ in range(2):
        assert widths(start(raster("dem.tif", 20))) == {"dem": 20}
    assert widths(start()) == {"dem": 21}
