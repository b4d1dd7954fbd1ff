"""A store that is half restored, or was copied while it took writes, loses no upload."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.writes import Writes, files, shapes, shown


def contents(data):
    return {path.read_bytes() for path in data.glob("s*/*") if path.parent.name != "styles"}


@pytest.mark.parametrize("lacking", ["the folder", "its files", "one record"])
def test_uploads_without_records_are_set_aside_and_come_back(start, tmp_path, lacking):
    server = start()
    Writes(tmp_path).reset(server)
    data, due, uploads = server.data, shown(server), contents(server.data)
    server.stop()
    (data / "layers").rename(tmp_path / "records")
    if lacking != "the folder":
        (data / "layers").mkdir()
    if lacking == "one record":
        shutil.copy(tmp_path / "records/other.json", data / "layers")
    log = start().log()
    aside = [path.name for path in (data / "set-aside").iterdir()]
    assert len(aside) == (1 if lacking == "one record" else 2)
    assert all(name in log for name in aside) and "set aside" in log
    assert contents(start().data) == uploads
    shutil.copytree(tmp_path / "records", data / "layers", dirs_exist_ok=True)
    assert shown(start()) == due
    assert not list((data / "set-aside").iterdir())


@pytest.mark.parametrize("write", ["replace", "change kind"])
def test_a_copy_made_across_a_replacement_keeps_a_version(start, disk, tmp_path, write):
    """Each folder of the copy may be from any moment of the write."""
    writes, data, moments = Writes(tmp_path), tmp_path / "data", {}
    writes.reset(start())
    shutil.copytree(data, tmp_path / "before")
    for step in itertools.count():
        server = start(env=disk.env)
        disk.arm("kill", step)
        with pytest.raises(OSError):
            writes.send(server, write)
            raise OSError
        server.stop()
        has_struck = disk.disarm()
        lasting = [name for name in files(data) if ".tmp" not in name and "derived" not in name]
        moment = (*lasting, b"replaces" in (data / "layers/map.json").read_bytes())
        if moment not in moments:
            moments[moment] = shutil.copytree(data, tmp_path / f"moment{step}")
        shutil.rmtree(data)
        shutil.copytree(tmp_path / "before", data)
        if not has_struck:
            break
    assert len(moments) >= 4
    # Uploads of different attempts have different names, as if the write had been repeated.
    for records, uploads in itertools.product(moments.values(), repeat=2):
        server.stop()
        shutil.rmtree(data)
        shutil.copytree(uploads, data, ignore=shutil.ignore_patterns("layers", ".tmp*"))
        shutil.copytree(records / "layers", data / "layers")
        before, server = contents(data), start()
        assert server.session.get(f"{server.url}/layers/map").ok or contents(data) == before


def test_of_writers_that_may_not_replace_one_creates(start):
    server, only_new = start(), {"If-None-Match": "*"}

    def create(level):
        reply = server.session.put(f"{server.url}/layers/a", data=shapes(level), headers=only_new)
        return reply.status_code

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(create, range(8)))
    assert sorted(statuses) == [201] + [412] * 7
    stack = {"type": "Stack", "layers": ["a"]}
    server.ask("PUT", "/layers/b", 201, json=stack, headers=only_new)
    assert "already" in server.problem("PUT", "/layers/b", 412, json=stack, headers=only_new)
    for status, opacity in [(200, 0.5), (412, 0.1)]:
        server.ask("PUT", "/layers/a/style", status, json={"opacity": opacity}, headers=only_new)
    assert server.get("/layers/a/style").json() == {"opacity": 0.5}
    assert server.get("/layers/a/source").text == shapes(statuses.index(201))
    assert len(contents(server.data)) == 1
