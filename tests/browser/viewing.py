"""A page as a user sees it, and the places in the test layers."""

import io
import math
import time
from pathlib import Path
from urllib.parse import parse_qs

import numpy as np
from PIL import Image
from shapely import box

REPOSITORY = Path(__file__).parents[2]
MODULES = REPOSITORY / "server/viewer/node_modules"
# Milliseconds; only a failing test waits this long.
PATIENCE = 60_000

HEIGHTS = [[100, 300], [600, 900]]
# A place in each quarter. The zones cover the two eastern ones.
NORTH_WEST, NORTH_EAST = (10.3, 45.65), (10.7, 45.7)
SOUTH_WEST, SOUTH_EAST = (10.3, 45.35), (10.7, 45.3)
ZONES = [box(10.55, 45.55, 10.95, 45.95), box(10.55, 45.05, 10.95, 45.45)]
VIEW = "map=9/45.5/10.5"

BLACK, WHITE, RED, BACKGROUND = (0, 0, 0), (255, 255, 255), (255, 0, 0), (230, 235, 239)
# Matplotlib's.
VIRIDIS_LOW, VIRIDIS_HIGH = (68, 1, 84), (253, 231, 36)


def mercator(lon, lat):
    """In world widths, east and south."""
    return np.array([lon / 360, -math.asinh(math.tan(math.radians(lat))) / math.tau])


def is_near(found, wanted):
    # A level may be lost to rounding in each of stretching and compositing.
    return np.abs(np.subtract(found, wanted, dtype=int)).max(axis=-1) <= 2


class Viewer:
    def __init__(self, page):
        self.page, self.errors = page, []
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))

    def claim_errors(self, *texts):
        """Chromium logs each refused request. There must have been some, and no other error."""
        assert self.errors
        self.page.goto("about:blank")
        self.errors[:] = [
            error for error in self.errors if not any(text in error for text in texts)
        ]

    def until(self, read, is_right=bool):
        deadline = time.monotonic() + PATIENCE / 1000
        while not is_right(found := read()):
            assert time.monotonic() < deadline, f"it is still {found}; errors: {self.errors}"
            self.page.wait_for_timeout(100)
        return found

    def state(self):
        return parse_qs(self.page.url.partition("#")[2], keep_blank_values=True)

    def button(self, name, within="body"):
        return self.page.locator(within).get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.page.get_by_label(label, exact=True).filter(visible=True)

    def enter(self, label, text):
        self.field(label).fill(text)
        self.field(label).press("Enter")

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def upload(self, *paths):
        with self.page.expect_file_chooser() as chooser:
            self.button("Upload").click()
        chooser.value.set_files(paths)

    def download(self, name):
        with self.page.expect_download() as download:
            self.page.get_by_role("link", name=name, exact=True).click()
        return download.value.path()

    def picture(self, part=None):
        return np.asarray(Image.open(io.BytesIO((part or self.page).screenshot())).convert("RGB"))

    def position(self, place):
        """In the window, going by the view in the address bar."""
        view = self.until(lambda: self.state().get("map"))
        zoom, lat, lon = map(float, view[0].split("/"))
        if "grid" in self.state():
            offset = np.array([place[0] - lon, lat - place[1]]) / 360
        else:
            offset = mercator(*place) - mercator(lon, lat)
        frame = self.page.locator("#map").bounding_box()
        centre = [frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2]
        return tuple(centre + offset * 256 * 2**zoom)

    def sees(self, colours):
        """Waits until the screen has these colours at these places."""

        def on_screen():
            picture = self.picture()
            scale = picture.shape[1] / self.page.viewport_size["width"]
            pixels = (np.int32(np.multiply(self.position(place), scale)) for place in colours)
            # A line of the graticule may cross the very pixel.
            patches = (picture[y - 3 : y + 4, x - 3 : x + 4] for x, y in pixels)
            return [
                np.median(patch, (0, 1)).astype(int) if patch.size else [-9] * 3
                for patch in patches
            ]

        self.until(on_screen, lambda found: is_near(found, list(colours.values())).all())
