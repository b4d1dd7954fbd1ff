"""Which pages a browser lets read a private server. It resolves site.test to this machine."""

import pytest

READ = """async (root) => {
  const image = new Image();
  image.src = `${root}/layers/dem/tiles/0/0/0.png`;
  const loads = [fetch(`${root}/layers/dem/source`).then((reply) => reply.ok), image.decode()];
  const ends = await Promise.allSettled(loads);
  return ends.map((end) => end.status === "fulfilled" && end.value !== false);
}"""


@pytest.mark.parametrize(
    ("page", "flags", "may_read"),
    [
        ("loopback", [], True),
        ("site", [], False),
        ("file", [], False),
        ("site", ["--cors-origin", "SITE"], True),
        ("file", ["--cors-origin", "null"], True),
        ("site", ["--trust-proxy"], True),
    ],
)
def test_a_page_reads_only_if_it_may(stocked, visit, host, tmp_path, page, flags, may_read):
    (tmp_path / "index.html").write_text("<!doctype html><link rel=icon href=data:,>")
    loopback = host(tmp_path)
    site = loopback.replace("127.0.0.1", "site.test")
    server = stocked(*(flag.replace("SITE", site) for flag in flags))
    pages = {"loopback": loopback, "site": site, "file": (tmp_path / "index.html").as_uri()}
    viewer = visit(pages[page])
    assert viewer.page.evaluate(READ, server.url) == [may_read] * 2
    if not may_read:
        viewer.claim_errors("CORS policy", "Failed to load resource")


def test_a_name_that_points_at_this_machine_reads_nothing(stocked, visit):
    viewer = visit()
    reply = viewer.page.goto(stocked().url.replace("127.0.0.1", "site.test") + "/layers")
    assert reply.status == 403 and "--public-url" in reply.text()
    viewer.until(lambda: viewer.errors)
    viewer.claim_errors("status of 403")
