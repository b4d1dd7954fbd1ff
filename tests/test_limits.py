"""Each limit can be set, lets through what is within it, and names its flag when it refuses."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import shapely
from shapely import box
from support import cases, forged
from support.features import geojson, window
from support.forged import DATA, SUBFILE, tiff, tiled
from support.server import Layer, environment, wait_until

PAGE = Path(__file__).parent.parent / "docs/limits.md"


def described(binary):
    """The default and any ceiling of each flag under the heading Limits of --help."""
    text = subprocess.check_output([binary, "serve", "--help"], text=True, env=environment())
    section = re.split(r"\n\n(?=\S)", text.split("\nLimits:\n")[1])[0]
    entry = r"--([a-z-]+) <[A-Z]+>.*?(?:; up to (\d+))? \[default: (.+?)\]"
    return {flag: (usual, most) for flag, most, usual in re.findall(entry, section, re.DOTALL)}


def test_the_table_has_every_flag_with_its_default_and_ceiling(binary):
    rows = re.findall(r"^\| `--([a-z-]+)` \| (.+?) \|(.*?)\|", PAGE.read_text(), re.MULTILINE)
    listed = {
        flag: (usual.strip("`").replace(",", ""), most.strip().replace(",", ""))
        for flag, usual, most in rows
    }
    assert len(listed) > 20
    assert listed == described(binary)


def test_a_setting_past_its_ceiling_is_refused(binary):
    ceilings = {flag: int(most) for flag, (_, most) in described(binary).items() if most}
    assert len(ceilings) > 5
    for flag, most in ceilings.items():
        command = [binary, "doctor", f"--{flag}", str(most + 1)]
        run = subprocess.run(command, capture_output=True, text=True, env=environment())
        assert run.returncode == 1
        assert f"--{flag}" in run.stderr and f"1 to {most}" in run.stderr


def one_row(width):
    strip = {forged.STRIP_OFFSETS: DATA, forged.STRIP_LENGTHS: width}
    return tiff(bytes(width), {forged.WIDTH: width, forged.HEIGHT: 1} | strip)


def with_directories(count):
    overviews = [tiled(16, 16) | {SUBFILE: 1}] * (count - 1)
    return tiff(b"", tiled(32, 16), *overviews)


def nested_json(depth):
    return (
        '{"type":"GeometryCollection","geometries":[' * depth
        + '{"type":"Point","coordinates":[1,2]}'
        + "]}" * depth
    )


def nested_wkt(depth):
    return 'wkt\n"' + "GEOMETRYCOLLECTION(" * (depth - 1) + "POINT(1 2)" + ")" * (depth - 1) + '"'


def nested_wkb(depth):
    return "wkb\n" + "010700000001000000" * depth + shapely.Point(1, 2).wkb_hex


def nested_property(depth):
    return f'{{"type":"Feature","geometry":null,"properties":{{"a":{"[" * depth}1{"]" * depth}}}}}'


FILES = {
    "decoded": ("max-decoded", 900, one_row),
    "directories": ("max-directories", 5, with_directories),
    "bands": ("max-bands", 7, lambda count: tiff(b"", tiled(16, 16) | {forged.BANDS: count})),
    "zip": ("max-unzipped", 5000, lambda size: forged.zipped(a_csv=b"lon,lat\n1,2".ljust(size))),
    "vertices": ("max-vertices", 9, lambda count: geojson([shapely.multipoints([[1, 2]] * count)])),
    "features": ("max-vertices", 9, lambda count: geojson([None] * count)),
    "fields": (
        "max-fields",
        4,
        lambda count: geojson([None], **{f"f{index}": [1] for index in range(count)}),
    ),
    "columns": ("max-fields", 4, lambda count: "lon,lat" + ",a" * (count - 2) + "\n1,2"),
    # At the ceiling, which the stack must hold.
    "json": ("max-nesting", 256, nested_json),
    "property": ("max-nesting", 256, nested_property),
    "wkt": ("max-nesting", 256, nested_wkt),
    "wkb": ("max-nesting", 256, nested_wkb),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_at_a_limit_is_served_and_one_past_it_refused(start, kind):
    flag, most, make = FILES[kind]
    server = start(f"--{flag}", str(most))
    layer = server.send(make(most), crs="EPSG:4326")
    before = layer.get().json()
    detail = server.problem("PUT", f"{layer.path}?crs=EPSG:4326", 413, data=make(most + 1))
    assert f"(--{flag})" in detail
    assert layer.get().json() == before


def test_limits_come_from_variables_and_the_file_too(start, tmp_path):
    (tmp_path / "a.toml").write_text("max-bands = 2\nmax_vector_memory = '10%'")
    server = start("--config", tmp_path / "a.toml", env={"TILERY_MAX_FIELDS": "3"})
    for kind, flag in [("bands", "2 (--max-bands)"), ("fields", "3 (--max-fields)")]:
        assert flag in server.problem("PUT", "/layers/a", 413, data=FILES[kind][2](4))


@pytest.mark.parametrize("most", [3, 256])
def test_the_depth_of_expressions_and_filters(start, write, most):
    server = start("--max-expression-depth", str(most))
    raster, shapes = (
        server.upload(write(cases.pattern())),
        server.send(geojson([box(0, 0, 9, 9)], v=[1])),
    )
    for layer, name, inner in [(raster, "expression", "b1"), (shapes, "filter", "isnull(v)")]:
        spare = most - 1 - inner.count("(")
        window(layer, "png", **{name: "(" * spare + inner + ")" * spare})
        deeper = {name: "(" * (spare + 1) + inner + ")" * (spare + 1)}
        assert "(--max-expression-depth)" in layer.problem("/tiles/0/0/0.png", 400, **deeper)


@pytest.mark.parametrize("most", [100, 8192])
def test_the_side_of_an_image(start, most):
    layer = start("--max-image-side", str(most)).send(geojson([box(0, 0, 9, 9)]))
    layer.get(f"/bbox/0,0,1,1/{most}x2.png")
    assert "(--max-image-side)" in layer.problem(f"/bbox/0,0,1,1/2x{most + 1}.png", 413)
    layer.get("/tiles/0/0/0@2x.png")


@pytest.mark.parametrize("most", [2, 256])
def test_the_layers_of_a_stack(start, most):
    server = start("--max-stack-layers", str(most))
    server.send(geojson([box(0, 0, 9, 9)]), "a")
    window(Layer(server, ",".join("a" * most)), "png")
    assert "(--max-stack-layers)" in Layer(server, ",".join("a" * (most + 1))).problem("", 400)
    server.define({"type": "Stack", "layers": ["a"] * most})
    longer = {"type": "Stack", "layers": ["a"] * (most + 1)}
    assert "(--max-stack-layers)" in server.problem("PUT", "/layers/b", 413, json=longer)


def made_of(kind, member):
    return (
        {"type": kind, "layers": [member]}
        if kind != "Overlay"
        else {"type": kind, "op": "clip", "left": member, "right": "shapes"}
    )


def test_no_definition_closes_a_cycle(start, write):
    server, kinds = start(), ["Mosaic", "Overlay", "Stack"]
    server.send(geojson([box(0, 0, 9, 9)]), "shapes")
    server.upload(write(cases.pattern()), "file")
    chain = ["file", *kinds]
    for member, kind in zip(chain, kinds, strict=False):
        server.ask("PUT", f"/layers/{kind}", json=made_of(kind, member))
    for index, replaced in enumerate(chain):
        for user in chain[index:]:
            for kind in kinds:
                reply = server.session.put(
                    f"{server.url}/layers/{replaced}", json=made_of(kind, user)
                )
                assert reply.status_code in (400, 409, 422), (replaced, kind, user, reply.text)
    window(Layer(start(), "Stack"), "png")


def test_a_cycle_written_into_the_store_is_listed_as_a_fault(start):
    server = start()
    server.send(geojson([box(0, 0, 9, 9)]), "sound")
    for name in "ab":
        server.ask("PUT", f"/layers/{name}", json=made_of("Stack", "sound"))
    for name, other in ["ab", "ba"]:
        record = server.data / f"layers/{name}.json"
        record.write_text(record.read_text().replace('"sound"', json.dumps(other)))
    server = start()
    assert "made of layers" in Layer(server, "a").problem("/tiles/0/0/0.png", 422)
    window(Layer(server, "sound"), "png")


def line_of(count):
    return geojson([shapely.linestrings(np.arange(2 * count).reshape(-1, 2) % 89)], crs=None)


def held(server, budget):
    return server.metric("budget_bytes", budget=budget)


def test_vector_layers_share_one_budget_which_deleting_frees(start):
    server, body = start("--max-vector-memory", "8MiB"), line_of(50_000)
    count = 0
    while (reply := server.session.put(f"{server.url}/layers/l{count}", data=body)).ok:
        count += 1
        assert held(server, "vector") == pytest.approx(count * 50_000 * 16, rel=0.01)
    assert reply.status_code == 413 and "8 MiB (--max-vector-memory)" in reply.text
    assert 6 <= count <= 10
    server.get("/overlay/clip/l0/l0/tiles/5/0/0.png", right_buffer=10)
    server.ask("DELETE", "/layers/l0")
    wait_until(lambda: held(server, "vector") < (count - 0.5) * 50_000 * 16)
    server.send(body, "l0")
    assert "--max-vector-memory" in server.problem("PUT", "/layers/l0", 413, data=line_of(400_000))
    # What was stored opens again, also under a lower budget.
    server = start("--max-vector-memory", "4MiB")
    assert all(
        server.get(f"/layers/l{index}").json()["feature_count"] == 1 for index in range(count)
    )
    assert "no more will be accepted" in server.log()


def bars(count):
    """Two layers whose intersection has `count` squared pieces."""
    across = [box(0, index, count, index + 0.5) for index in range(count)]
    return geojson(across, note=["x" * 40] * count), geojson(shapely.transform(across, np.fliplr))


@pytest.mark.parametrize(
    ("flag", "most"), [("max-overlay-vertices", "4000"), ("max-overlay-memory", "1MiB")]
)
def test_the_size_of_an_overlay(start, flag, most):
    server = start(f"--{flag}", most)
    small, large = ("/".join(server.send(body).name for body in bars(count)) for count in (20, 100))
    assert (
        len(server.get(f"/overlay/intersection/{small}/features.geojson").json()["features"]) == 400
    )
    for operation in ("intersection", "join"):
        detail = server.problem("GET", f"/overlay/{operation}/{large}/features.fgb", 413)
        assert f"(--{flag})" in detail
    wait_until(lambda: held(server, "overlay") == 0)


def test_overlays_stay_within_their_budget(start):
    server = start("--max-overlay-memory", "64MiB")
    fitting, vast = (
        "/".join(server.send(body).name for body in bars(count)) for count in (300, 3000)
    )
    before = forged.peak_mebibytes(server)
    server.get(f"/overlay/intersection/{fitting}/features.fgb")
    server.problem("GET", f"/overlay/intersection/{vast}/features.fgb", 413)
    server.problem("GET", f"/overlay/join/{vast}/features.fgb", 413)
    # The allocator keeps some of what the first one freed.
    assert forged.peak_mebibytes(server) - before < 64 + 32


def test_an_overlay_waits_for_the_memory_that_a_download_holds(start):
    server = start("--max-overlay-memory", "60MiB")
    path = "/overlay/intersection/{}/{}/features.geojson".format(
        *(server.send(body).name for body in bars(300))
    )
    # Compressed, the whole answer would fit in the socket's buffers.
    plain = {"Accept-Encoding": "identity"}
    with server.session.get(server.url + path, stream=True, headers=plain) as unread:
        assert unread.ok and held(server, "overlay") > 10 << 20
        refused = server.ask("GET", path, 503)
        assert "--max-overlay-memory" in refused.text and refused.headers["Retry-After"]
    wait_until(lambda: held(server, "overlay") == 0)
    server.get(path, limit=1)
