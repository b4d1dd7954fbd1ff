"""docs/tutorial.md, run as it is written but for its ports and the CDN.

After a block of commands, a `json` block holds keys of what they print. An image `tutorial/X.webp`
shows the file `X.png` that they write. TILERY_TEST_UPDATE=1 makes those images again.
"""

import itertools
import json
import os
import re
import shlex
import subprocess

import numpy as np
import pytest
from PIL import Image
from support.programs import need
from support.server import environment
from viewing import REPOSITORY

DOCS = REPOSITORY / "docs"
PAGE = (DOCS / "tutorial.md").read_text()
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.M | re.S)
START, *STEPS, SERVE_PAGE = [code for language, code in BLOCKS if language == "sh"]
DEFAULT_URL = "http://127.0.0.1:8080"
UPDATE = os.environ.get("TILERY_TEST_UPDATE") == "1"
SEPARATOR = "--- next block ---"


def block(language):
    (code,) = (code for kind, code in BLOCKS if kind == language)
    return code


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tutorial")


@pytest.fixture(scope="module")
def launch(binary, folder):
    """Starts a command that keeps running, and returns its standard output."""
    env = environment(
        PATH=f"{binary.parent}:{os.environ['PATH']}",
        TILERY_LISTEN="127.0.0.1:0",
        PYTHONUNBUFFERED="1",
    )
    running = []

    def launch(command):
        options = {"cwd": folder, "env": env, "stdout": subprocess.PIPE, "text": True}
        running.append(subprocess.Popen(shlex.split(command), **options))
        return running[-1].stdout

    yield launch
    for process in running:
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def url(launch):
    """The server of the first step, which must begin its output as the page shows."""
    output = launch(START)
    printed = "".join(output.readline() for _ in block("text").splitlines())
    url = re.match(r"Listening on (\S+)", printed)[1]
    assert printed == block("text").replace(DEFAULT_URL, url)
    return url


@pytest.fixture(scope="module")
def outputs(url, folder):
    """What each block of commands prints, when one shell runs them in order."""
    need("curl")
    script = f"echo '{SEPARATOR}'\n".join(STEPS).replace(DEFAULT_URL, url)
    printed = subprocess.check_output(
        ["bash", "-eu", "-c", script], cwd=folder, env=environment(no_proxy="*"), text=True
    )
    return dict(zip(STEPS, printed.split(SEPARATOR), strict=True))


def flattened(image):
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def difference(image, name):
    """The largest difference from the page's image, in levels, over patches of 8 by 8 pixels."""
    path = DOCS / f"tutorial/{name}.webp"
    if UPDATE:
        flattened(image).save(path, quality=80, method=6)
    with Image.open(path) as shown:
        assert shown.size == image.size
        ours, pages = (np.asarray(flattened(each).reduce(8), int) for each in (image, shown))
    return np.abs(ours - pages).max()


# WebP halves the resolution of colour, which moves a patch beside a sharp edge by several levels.
LOSS = 16


def test_the_responses_are_as_shown(outputs):
    shown = [
        (commands, json.loads(code))
        for (_, commands), (language, code) in itertools.pairwise(BLOCKS)
        if language == "json"
    ]
    assert len(shown) == 5
    for commands, expected in shown:
        response = json.loads(outputs[commands])
        assert {key: response.get(key) for key in expected} == expected, response


@pytest.mark.usefixtures("outputs")
def test_the_images_are_as_shown(folder):
    written = {path.stem: path for path in folder.glob("*.png")}
    assert {*written, "map"} == set(re.findall(r"\(tutorial/(\w+)\.webp\)", PAGE))
    for name, path in written.items():
        with Image.open(path) as image:
            assert difference(image, name) <= LOSS, name


@pytest.mark.usefixtures("outputs")
def test_the_map_is_as_shown(url, folder, launch, visit, without_cdn):
    (folder / "index.html").write_text(without_cdn(block("html")).replace(DEFAULT_URL, url))
    (folder / "favicon.ico").touch()
    port = re.search(r"port (\d+)", launch(SERVE_PAGE.replace("8000", "0")).readline())[1]
    viewer = visit(f"http://127.0.0.1:{port}", viewport={"width": 720, "height": 480})
    # The attribution's lettering depends on the machine's fonts.
    viewer.page.add_style_tag(content=".maplibregl-ctrl { display: none }")
    if UPDATE:
        # There is no image yet by which to tell that the map has finished drawing.
        viewer.page.wait_for_timeout(20_000)
    viewer.until(
        lambda: difference(Image.fromarray(viewer.picture()), "map"), lambda levels: levels <= LOSS
    )
