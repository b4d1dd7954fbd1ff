"""Shaping, against HarfBuzz, FriBiDi and FreeType as Pillow drives them."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, features
from shapely import Point
from support.features import geojson, window
from support.patience import PATIENCE
from support.programs import lacking
from support.server import Server, environment, rgba

SIZE, FINER = 32, 8
DEJAVU, LOHIT, DROID = "DejaVuSans.ttf", "Lohit-Devanagari.ttf", "DroidSansFallbackFull.ttf"
# Positions are rounded to a quarter of a pixel, and each glyph has edges all round.
TOLERANCE = 0.12


@pytest.fixture(scope="module")
def fonts():
    if not os.environ.get("TILERY_TEST_FONTS"):
        lacking("TILERY_TEST_FONTS names no folder of fonts")
    if not features.check("raqm"):
        lacking("Pillow finds no FriBiDi")
    return {path.name: path for path in Path(os.environ["TILERY_TEST_FONTS"]).rglob("*.ttf")}


@pytest.fixture(scope="module")
def lettered(binary, fonts, tmp_path_factory):
    """A server with fonts for Devanagari and Chinese."""
    flags = ["--backend", "cpu", "--fonts", fonts[LOHIT].parent, "--fonts", fonts[DROID]]
    server = Server(binary, tmp_path_factory.mktemp("text") / "data", *flags)
    yield server
    server.stop()


def drawn(server, text, **style):
    layer = server.send(geojson([Point(256, 256)], name=[text]))
    style = {"label": "name", "label_size": SIZE, "label_halo": 0, "radius": 0} | style
    return rgba(window(layer, "png", 512, stroke_color="none", **style))[192:320, :, 3] / 255


def difference(found, text, path, size=SIZE, engine=ImageFont.Layout.RAQM):
    """The share of ink that differs from Pillow's finer drawing, with the centres aligned."""
    font = ImageFont.truetype(path, size * FINER, layout_engine=engine)
    fine = Image.new("L", (found.shape[1] * FINER, found.shape[0] * FINER))
    ImageDraw.Draw(fine).text((fine.width / 2, fine.height / 2), text, 255, font, anchor="mm")

    def centre(image):
        sums = image.sum(1), image.sum(0)
        return np.array([np.average(np.arange(len(ink)) + 0.5, weights=ink) for ink in sums])

    fine = np.asarray(fine)
    moved = np.roll(fine, np.round(centre(found) * FINER - centre(fine)).astype(int), (0, 1))
    due = np.asarray(Image.fromarray(moved).reduce(FINER)) / 255
    return abs(found - due).sum() / due.sum()


@pytest.mark.parametrize(
    ("text", "font", "needs_shaping"),
    [
        ("AVATAR office", DEJAVU, False),
        ("Αθήνα Київ", DEJAVU, False),
        ("Hue\u0302\u0301 Z\u030cilina", DEJAVU, False),
        ("الإسكندرية", DEJAVU, True),
        ("شارع 26 (يوليو)", DEJAVU, True),
        ("Haifa חֵיפָה 4", DEJAVU, True),
        ("दिल्ली क्षेत्र", LOHIT, True),
        ("北京市", DROID, False),
    ],
)
def test_text_is_shaped_as_harfbuzz_shapes_it(lettered, fonts, text, font, needs_shaping):
    found = drawn(lettered, text)
    assert difference(found, text, fonts[font]) < TOLERANCE
    if needs_shaping:
        assert difference(found, text, fonts[font], engine=ImageFont.Layout.BASIC) > 3 * TOLERANCE


def test_a_font_is_chosen_by_name(lettered, fonts):
    for name, file in [("dejavu sans bold", "DejaVuSans-Bold.ttf"), ("Lohit Devanagari", LOHIT)]:
        assert difference(drawn(lettered, "2468", label_font=name), "2468", fonts[file]) < TOLERANCE


def test_each_script_of_a_label_finds_its_own_font(lettered):
    parts = ["Ab", "北京", "दिल्ली"]
    apart = sum(drawn(lettered, part).sum() for part in parts)
    assert drawn(lettered, " ".join(parts)).sum() == pytest.approx(apart, rel=0.01)


@pytest.mark.parametrize(
    ("text", "font"), [("القاهرة", DEJAVU), ("दिल्ली", LOHIT), ("北京市", DROID)]
)
def test_a_legend_is_lettered_in_any_script(lettered, fonts, text, font):
    layer = lettered.send(geojson([Point(0, 0)], name=["a"]))
    heading = rgba(layer.get("/legend.png", title=text))[:28, :, 0]
    found = np.pad((255 - heading.astype(float)) / (255 - 30), 20)
    assert difference(found, text, fonts[font], 13) < 2 * TOLERANCE


def test_a_path_with_no_font_stops_the_start(binary, tmp_path):
    (tmp_path / "notes.ttf").write_text("no font")
    for path in (tmp_path, tmp_path / "notes.ttf", tmp_path / "missing"):
        command = [binary, "serve", "--listen", "127.0.0.1:0", "--fonts", path]
        run = subprocess.run(
            command, capture_output=True, text=True, env=environment(), timeout=PATIENCE
        )
        assert run.returncode == 1 and f"fonts: {path}" in run.stderr
