"""Every file that is opened passes the check of --allow, and is read as it is now."""

import contextlib
import shutil
import sqlite3

import geopandas
import numpy as np
import pytest
import shapely
from support import cases
from support.server import Layer, values, wait_until

SECRET = "s3cret words"


def points(path, count=3, **options):
    frame = geopandas.GeoDataFrame(
        {"n": range(1, count + 1)}, geometry=shapely.points(range(count), 50), crs=4326
    )
    frame.to_file(path, **options)
    return path


def rows(layer):
    reply = layer.server.session.get(f"{layer.server.url}{layer.path}/features.geojson")
    return reply.ok and [feature["properties"]["n"] for feature in reply.json()["features"]]


def listed(server):
    return {layer["id"]: layer for layer in server.get("/layers").json()["layers"]}


def repoint(link, target):
    link.with_name("new-link").symlink_to(target)
    link.with_name("new-link").rename(link)


@pytest.mark.parametrize(
    "side",
    [
        *("a.tif.ovr", "a.tif.msk", "a.tif.aux.xml", "a.tif.vat.dbf", "a.tfw", "a.prj"),
        *("b.dbf", "b.shx", "b.prj", "b.cpg", "c.prj", "d.gpkg-wal"),
    ],
)
def test_a_side_file_that_links_outside_is_refused_unread(start, write, tmp_path, side):
    folder = write(cases.pattern(), "open/a.tif", crs=None).parent
    (folder / "c.csv").write_text("x,y\n1,2\n")
    mains = [
        folder / "a.tif",
        points(folder / "b.shp"),
        folder / "c.csv",
        points(folder / "d.gpkg"),
    ]
    (main,) = [path for path in mains if path.stem == side[0]]
    (tmp_path / "secret").write_text(SECRET)
    (folder / side).unlink(missing_ok=True)
    (folder / side).symlink_to(tmp_path / "secret")
    server = start(folder, "--allow", folder)
    told = [
        listed(server)[main.stem]["error"],
        server.problem("PUT", "/layers/x", 403, json={"type": "Source", "url": str(main)}),
    ]
    if main.suffix == ".tif":
        mosaic = {"type": "Mosaic", "url": str(folder)}
        told.append(server.problem("PUT", "/layers/x", 422, json=mosaic))
        told.append(server.ask("GET", "/cog/info", 403, params={"url": main}).json()["detail"])
    with pytest.raises(AssertionError, match="--allow") as named:
        start(main)
    for message in told:
        assert side in message and "--allow" in message and str(tmp_path) not in message
    assert "s3cret" not in f"{told} {named.value}"


def test_links_in_a_served_folder_need_their_targets_allowed(start, write, tmp_path):
    folder = write(cases.pattern(), "open/own.tif").parent
    closed = write(cases.pattern(), "closed/s3cret.tif").parent
    for table in ("s3cret_a", "s3cret_b"):
        points(closed / "tables.gpkg", layer=table)
    (folder / "inner.tif").symlink_to("own.tif")
    (folder / "outer.gpkg").symlink_to(closed / "tables.gpkg")
    (folder / "below").symlink_to(closed)
    server = start(folder, "--allow", folder)
    server.define({"type": "Mosaic", "url": str(folder)})
    found = listed(server)
    assert [name for name, layer in found.items() if "error" in layer] == ["outer"]
    assert "s3cret" not in str(found) and found["layer0"]["file_count"] == 2
    server.ask("DELETE", "/layers/layer0")
    found = listed(start(folder, "--allow", closed))
    assert "s3cret" in found and not any("error" in layer for layer in found.values())
    # The operator's own choice is followed.
    assert len(listed(start(folder / "outer.gpkg"))) == 2


def test_a_file_that_becomes_a_link_is_never_downloaded(start, write, tmp_path):
    path = write(cases.pattern(), "open/a.tif")
    (tmp_path / "secret").write_text(SECRET)
    server = start(path.parent)
    server.get("/layers/a/source")
    repoint(path, tmp_path / "secret")
    assert "s3cret" not in server.problem("GET", "/layers/a/source", 422)


@pytest.mark.parametrize("kind", ["Source", "Mosaic"])
def test_a_definition_follows_a_link_that_is_repointed(start, write, tmp_path, kind):
    for name, level in [("open/old", 1), ("open/new", 2), ("closed", 3)]:
        write(np.full((50, 50), level, "uint8"), f"{name}/a.tif")
    link = tmp_path / "open/current"
    link.symlink_to("old")
    server = start("--allow", tmp_path / "open")
    layer = server.define({"type": kind, "url": str(link / "a.tif" if kind == "Source" else link)})
    tile = layer.centre_tile()
    assert values(layer.tile(tile, ".tif"))[0].max() == 1
    repoint(link, "new")
    wait_until(lambda: changes_to(layer, tile) == 2)
    repoint(link, "../closed")
    wait_until(lambda: "--allow" in server.session.get(server.url + layer.path).text)


def changes_to(layer, tile):
    path = f"{layer.server.url}{layer.path}/tiles/{tile.z}/{tile.x}/{tile.y}.tif"
    reply = layer.server.session.get(path)
    return reply.ok and values(reply)[0].max()


def state(folder):
    return {path: (path.stat().st_ctime_ns, path.stat().st_size) for path in folder.iterdir()}


def test_a_geopackage_that_is_being_edited_shows_what_is_committed(start, tmp_path):
    (folder := tmp_path / "open").mkdir()
    path = points(folder / "sites.gpkg", layer_options={"SPATIAL_INDEX": "NO"})
    (tmp_path / "link.gpkg").symlink_to(path)
    with contextlib.closing(sqlite3.connect(path)) as editor:
        editor.execute("pragma journal_mode = wal")
        server = start(tmp_path / "link.gpkg", "--allow", folder)
        layers = [Layer(server, "link"), server.define({"type": "Source", "url": str(path)})]
        assert rows(layers[0]) == [1, 2, 3]
        for change, due in [
            ("insert into sites (geom, n) select geom, n + 3 from sites", [1, 2, 3, 4, 5, 6]),
            ("delete from sites where n < 3", [3, 4, 5, 6]),
        ]:
            editor.execute(change)
            editor.commit()
            editor.execute("update sites set n = 0")
            before = state(folder)
            wait_until(lambda due=due: [rows(layer) for layer in layers] == [due] * 2)
            assert state(folder) == before
            editor.rollback()
        # As a crash leaves it.
        shutil.copytree(folder, tmp_path / "left")
    wait_until(lambda: [rows(layer) for layer in layers] == [[3, 4, 5, 6]] * 2)
    before = state(tmp_path / "left")
    server = start(tmp_path / "left")
    (name,) = [name for name in listed(server) if name.endswith("sites")]
    assert rows(Layer(server, name)) == [3, 4, 5, 6]
    assert state(tmp_path / "left") == before
    assert not list((server.data / "derived").iterdir())
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", tmp_path / "left")
    assert rows(server.upload(zipped)) == [3, 4, 5, 6]
