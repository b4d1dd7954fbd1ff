"""Zipped and gzipped rasters on other machines."""

import gzip

from support import cases, forged
from support.server import Layer, wait_until


def highest(layer):
    return layer.get("/statistics").json()["b1"]["max"]


def test_remote_rasters_are_unpacked_and_followed(start, web, write):
    first, second = (write(cases.pattern() // divisor).read_bytes() for divisor in (1, 2))
    body = forged.zipped(a_tif=first)
    url, squeezed = (
        web.put("a.zip", body),
        web.put("b.tif.gz", gzip.compress(first)),
    )
    server = start(
        squeezed, web.put("c.zip", forged.zipped(x_tif=first, y_tif=second)), "--allow", web.url
    )
    layer = server.define({"type": "Source", "url": url})
    assert [highest(Layer(server, name)) for name in (layer.name, "b", "c-x", "c-y")] == [
        250,
        250,
        250,
        125,
    ]
    assert layer.get("/source").content == body
    files = len(list((server.data / "derived").glob("*unpacked*")))
    web.put("a.zip", forged.zipped(a_tif=second))
    wait_until(lambda: highest(layer) == 125)
    wait_until(lambda: len(list((server.data / "derived").glob("*unpacked*"))) == files)


def test_layers_of_equal_content_do_not_share_their_unpacked_files(start, web, write):
    first, second = (write(cases.pattern() // divisor).read_bytes() for divisor in (1, 2))
    server, body = start("--allow", web.url), forged.zipped(a_tif=first)
    changing, steady = (
        server.define({"type": "Source", "url": web.put(name, body)}) for name in ("a.zip", "b.zip")
    )
    before = set((server.data / "derived").glob("*unpacked*"))
    web.put("a.zip", forged.zipped(a_tif=second))
    wait_until(lambda: highest(changing) == 125)
    wait_until(lambda: not all(path.exists() for path in before))
    assert highest(steady) == 250
