"""`PATCH /layers/{id}` changes a title and an attribution, and nothing else."""

from support import cases
from support.server import Layer


def titles(server, name):
    described = Layer(server, name).get().json()
    return described["title"], described.get("attribution")


def test_titles_last_and_reach_every_document(start, write):
    path = write(cases.pattern(), "In Place.tif")
    server = start(path)
    layer = server.upload(path, "up", title="Old", attribution="Old credit")
    server.ask("PUT", "/layers/both", json={"type": "Stack", "layers": ["up"]})
    server.ask("PUT", "/layers/up/style", json={"opacity": 0.5})
    tag = layer.tile(layer.centre_tile()).headers["ETag"]
    answer = server.ask("PATCH", "/layers/up", 200, json={"title": "A & <B>"}).json()
    assert (answer["title"], answer["attribution"]) == ("A & <B>", "Old credit")
    server.ask("PATCH", "/layers/up", json={"attribution": "Ours"})
    server.ask("PATCH", "/layers/In-Place", json={"title": "Höhe", "attribution": "Theirs"})
    for _ in range(2):
        assert titles(server, "up") == ("A & <B>", "Ours")
        assert titles(server, "In-Place") == ("Höhe", "Theirs")
        assert "A &amp; &lt;B&gt;" in server.get("/layers/up/WMTSCapabilities.xml").text
        assert server.get("/layers/both/tilejson.json").json()["attribution"] == "Ours"
        layer = Layer(server, "up")
        assert layer.tile(layer.centre_tile()).headers["ETag"] == tag
        server = start(path)

    server.upload(path, "up", attribution="Newer")
    assert titles(server, "up") == ("A & <B>", "Newer")
    for name, title in [("up", "up"), ("In-Place", "In Place")]:
        server.ask("PATCH", f"/layers/{name}", json={"title": None, "attribution": None})
        assert titles(server, name) == (title, None)
    server.ask("PATCH", "/layers/both", json={"title": "Gone with its layer"})
    server.ask("DELETE", "/layers/both")
    server.upload(path, "both")
    assert titles(server, "both") == ("both", None)


def test_refusals(start, write):
    server = start("--token", "secret")
    server.session.headers["Authorization"] = "Bearer secret"
    server.upload(write(cases.pattern()), "a", title="Kept")
    for body in {"title": 5}, {"crs": "EPSG:4326"}, ["x", "y"], {"title": "x" * 20_000}:
        assert "a title, an attribution" in server.problem("PATCH", "/layers/a", 400, json=body)
    for name in "b", "a,a":
        server.problem("PATCH", f"/layers/{name}", 404, json={"title": "x"})
    del server.session.headers["Authorization"]
    server.problem("PATCH", "/layers/a", 401, json={"title": "x"})
    assert titles(server, "a") == ("Kept", None)
