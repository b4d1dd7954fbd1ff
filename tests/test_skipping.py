"""The TILERY_REQUIRE_* variables turn skips into failures."""

import pytest
from support.programs import for_corpus, need, need_corpus, need_package


@pytest.mark.parametrize(
    ("ask", "kind"), [(need, "PROGRAMS"), (need_package, "PROGRAMS"), (need_corpus, "CORPUS")]
)
def test_what_is_missing_skips_unless_it_is_required(monkeypatch, ask, kind):
    for value, outcome in [("0", pytest.skip.Exception), ("1", pytest.fail.Exception)]:
        monkeypatch.setenv(f"TILERY_REQUIRE_{kind}", value)
        # Both are caught, since a skip that escaped would only skip this test.
        with pytest.raises((pytest.skip.Exception, pytest.fail.Exception)) as raised:
            ask("no_such_thing")
        assert raised.type is outcome and "no_such_thing" in raised.value.msg


def test_a_required_corpus_may_not_be_empty(monkeypatch, tmp_path):
    monkeypatch.setenv("TILERY_CORPUS", str(tmp_path))
    monkeypatch.setenv("TILERY_REQUIRE_CORPUS", "1")
    with pytest.raises(pytest.fail.Exception):
        for_corpus("*.tif")
    (tmp_path / "a.tif").touch()
    assert [case.id for case in for_corpus("*.tif").args[1]] == ["a.tif"]
