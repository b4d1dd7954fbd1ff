"""The manual's links lead somewhere, and its table of settings matches the binary."""

import re
import subprocess
from pathlib import Path

import pytest
from support.server import environment

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """The ids that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_target(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\(docs/(.+?)\)", prose(ROOT / "README.md"), re.M)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


def test_the_help_and_the_manual_group_the_settings_alike(binary):
    text = subprocess.check_output([binary, "serve", "--help"], text=True, env=environment())
    in_help = {
        topic: set(re.findall(r"^ +(?:-\w, )?--([\w-]+)", flags, re.M))
        for topic, flags in re.findall(r"^(\w[\w ]*):\n((?: .*\n|\n)+)", text, re.M)
    }
    assert in_help.pop("Options") == {"config", "help"}
    # test_limits.py compares the limits with their own page.
    del in_help["Limits"], in_help["Arguments"]
    settings = prose(ROOT / "docs/running.md").split("\n## Settings\n")[1].split("\n## ")[0]
    in_manual = {}
    for section in settings.split("\n### ")[1:]:
        first_cells = " ".join(re.findall(r"^\| (`.+?) \|", section, re.M)).replace("_", "-")
        in_manual[section.split("\n")[0]] = set(re.findall(r"`(.+?)`", first_cells)) - {"paths"}
    assert in_manual == in_help
