"""Uploads are whole or absent, and they last."""

import socket
import struct
import subprocess

import numpy as np
import pytest
import tifffile
from support import cases
from support.patience import PATIENCE
from support.server import Layer, environment, values, wait_until


def stored_files(server):
    return sorted(
        path.name for folder in ("sources", "derived") for path in (server.data / folder).iterdir()
    )


def test_a_layer_is_created_replaced_kept_and_deleted(start, write):
    server = start()
    first, second = (
        write(cases.pattern(), "a.tif").read_bytes(),
        write(cases.bands(3), "b.tif").read_bytes(),
    )
    server.ask("PUT", "/layers/map", 201, data=first)
    server.ask(
        "PUT",
        "/layers/map?title=A+%26+B&attribution=Us",
        200,
        data=iter([second[:100], second[100:]]),
    )
    server = start()
    (described,) = server.get("/layers").json()["layers"]
    assert (described["id"], described["title"], described["attribution"], described["kind"]) == (
        "map",
        "A & B",
        "Us",
        "raster",
    )
    assert (described["crs"], len(described["bands"]), described["maxzoom"]) == (
        "EPSG:32633",
        3,
        12,
    )
    for link in described["links"]:
        assert link.get("templated") or server.get(link["href"])
    assert server.get("/layers/map/source").content == second
    assert (
        server.ask("GET", "/layers/map/source", 206, headers={"Range": "bytes=5-14"}).content
        == second[5:15]
    )
    server.ask("DELETE", "/layers/map", 204)
    wait_until(lambda: stored_files(server) == [])
    assert "map" in start().problem("GET", "/layers/map", 404)


def damage_last_block(content, path):
    with tifffile.TiffFile(path) as file:
        middle = file.pages[-1].dataoffsets[-1] + file.pages[-1].databytecounts[-1] // 2
    return (
        content[:middle]
        + bytes(byte ^ 0x55 for byte in content[middle : middle + 8])
        + content[middle + 8 :]
    )


def test_unusable_files_are_refused_with_the_cause_and_change_nothing(start, write, case, tmp_path):
    server = start()
    path = case(cases.odd_overviews)
    good, layer = path.read_bytes(), server.upload(path)
    before, files = layer.tile(tile := layer.centre_tile()).content, stored_files(server)
    tifffile.imwrite(tmp_path / "plain.tif", cases.pattern())
    strip = case(cases.single_strip)
    bodies = [
        (b"", "empty"),
        (b"<html>", "not a TIFF"),
        (b"\x89PNG\r\n\x1a\n", "PNG"),
        (good[:6], "cut short"),
        (good[: len(good) - 20], "cut short"),
        (damage_last_block(good, path), "corrupt"),
        (damage_last_block(strip.read_bytes(), strip), "corrupt"),
        ((tmp_path / "plain.tif").read_bytes(), "not georeferenced"),
        (write(cases.pattern(), crs=None).read_bytes(), "?crs="),
        (write(cases.pattern().astype("complex64")).read_bytes(), "complex"),
        (b'{"type": "Teapot"}', "Teapot"),
    ]
    for body, cause in bodies:
        assert cause in server.problem("PUT", layer.path, 422, data=body)
    assert layer.tile(tile).content == before and layer.get("/source").content == good
    wait_until(lambda: stored_files(server) == files)


@pytest.mark.parametrize(
    "compress", ["deflate", "zstd", "lzw", "jpeg", "lerc", "webp", "lzma", "packbits"]
)
def test_no_change_to_a_file_brings_a_server_error(start, write, compress):
    server, good = start(), write(cases.bands(3)[:, :40, :70], compress=compress).read_bytes()
    random, statuses = np.random.default_rng(len(good)), set()
    for attempt in range(120):
        body = bytearray(good)
        for place in random.integers(4, 420 if attempt % 2 else len(body), 2):
            body[place] = random.choice([0, 1, 255, random.integers(256)])
        reply = server.session.put(f"{server.url}/layers/x", data=bytes(body), timeout=PATIENCE)
        statuses.add(reply.status_code)
        if reply.ok:
            preview = next(
                link["href"] for link in reply.json()["links"] if link["rel"] == "preview"
            )
            statuses.add(server.session.get(server.url + preview, timeout=PATIENCE).status_code)
    assert {422} < statuses <= {200, 201, 422}


def test_a_missing_crs_can_be_supplied_and_is_kept(start, write):
    path = write(cases.pattern(), crs=None)
    assert "crs" in start().problem("PUT", "/layers/a?crs=EPSG:1", 400, data=path.read_bytes())
    start().upload(path, "a", crs="epsg:32634")
    assert start().get("/layers/a").json()["crs"] == "EPSG:32634"


@pytest.mark.parametrize("name", ["-a", ".hidden", "a%2Fb", "a%20b", "x" * 129, "%C3%A9"])
def test_bad_ids_are_refused(start, name):
    assert "layer id" in start().problem("PUT", f"/layers/{name}", 400, data=b"II*\0" * 500_000)


def test_an_upload_that_is_cut_off_leaves_nothing(start, write):
    server, body = start(), write(cases.pattern()).read_bytes()
    for interrupt in ("disconnect", "kill"):
        with socket.create_connection(
            ("127.0.0.1", int(server.url.rsplit(":", 1)[1]))
        ) as connection:
            connection.sendall(
                b"PUT /layers/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
                % (len(body) + 1)
                + body
            )
            wait_until(lambda server=server: stored_files(server))
            server = start() if interrupt == "kill" else server
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 0, 0))
        wait_until(lambda server=server: not stored_files(server))
        assert server.get("/layers").json()["layers"] == []


def test_a_damaged_layer_stops_no_other(start, write):
    server = start()
    for name in ("a", "b"):
        server.upload(write(cases.pattern()), name)
    (server.data / "layers/a.json").write_text("{")
    server = start()
    assert "damaged" in server.problem("GET", "/layers/a", 422)
    assert len(list((server.data / "sources").iterdir())) == 2
    assert values(Layer(server, "b").tile(Layer(server, "b").centre_tile(), ".tif"))[1].any()
    server.ask("DELETE", "/layers/a", 204)


def test_a_store_is_not_opened_twice_or_in_a_later_format(start, binary):
    def refusal(data):
        done = subprocess.run(
            [binary, "serve", "--listen", "127.0.0.1:0", "--data-dir", data],
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            env=environment(),
        )
        assert done.returncode == 1
        return done.stderr

    server = start()
    assert "another Tilery" in refusal(server.data)
    server.stop()
    assert (server.data / "store.json").read_text() == '{"format": 2}\n'
    (server.data / "store.json").write_text('{"format": 3}')
    assert "format 3" in refusal(server.data)


def test_files_are_served_in_place_and_never_changed(start, write, tmp_path):
    for name in ("maps/My Map.tif", "maps/2020/dem.tif", "maps/2021/dem.TIFF"):
        path = write(cases.pattern(), name)
    (tmp_path / "maps/broken.tif").write_text("no")
    server = start(tmp_path / "maps")
    listed = {layer["id"]: layer for layer in server.get("/layers").json()["layers"]}
    assert list(listed) == ["2020-dem", "2021-dem", "My-Map", "broken"]
    assert listed["My-Map"]["title"] == "My Map" and "not a TIFF" in listed["broken"]["error"]
    assert "in place" in server.problem("DELETE", "/layers/My-Map", 409)
    assert "in place" in server.problem("PUT", "/layers/My-Map", 409, data=path.read_bytes())


def test_a_file_in_place_that_changes_is_opened_again(start, write):
    layer = Layer(server := start(path := write(np.full((50, 50), 100, "uint8"))), "raster")
    tile = layer.centre_tile()
    assert values(layer.tile(tile, ".tif"))[0].max() == 100
    path.write_bytes(b"")
    wait_until(lambda: "empty" in server.session.get(server.url + layer.path).text)
    write(np.full((50, 50), 200, "uint8"))
    wait_until(lambda: server.session.get(server.url + layer.path).ok)
    assert values(layer.tile(tile, ".tif"))[0].max() == 200


def test_a_damaged_block_of_a_file_in_place_fails_only_its_tiles(start, backend, write):
    path = write(cases.pattern(1280, 1280))
    path.write_bytes(damage_last_block(path.read_bytes(), path))
    layer = Layer(start(path, backend=backend), "raster")
    assert layer.get("/bbox/412350,5315420,413350,5316420/64x64.png", crs="EPSG:32633").ok
    assert "block 399" in layer.problem(
        "/bbox/450200,5278020,450750,5278800/64x64.png", 422, crs="EPSG:32633"
    )
