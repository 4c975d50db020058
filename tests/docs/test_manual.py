import functools
import re

import pytest
from support.command import boxcar
from support.manual import PAGES, blocks

pytestmark = pytest.mark.quick

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    found = re.findall(r'\]\(([^)]+)\)|src="([^"]+)"', prose(page))
    return [link for link in map("".join, found) if "://" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_somewhere(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links(PAGES[0]))


def bare_installs(text):
    """On PyPI, the name `boxcar` is someone else's."""
    installer = r"(?:pip[3x]?|uv tool) install|uv add"
    return re.findall(rf"(?:{installer})\s(?:[^`#\n]* )?['\"]?boxcar(?![\w/-]|\.\w)", text)


def bare_sizes(text):
    """A list does not say whether the width or the height comes first."""
    key = r"\b(?:(?:fixed|fit|pad|image)_)?size\b[`'\"]?\s*[:=|]\s*`?"
    pair = r"[\[(]\s*\w+,\s*\w+\s*[\])]"
    return re.findall(rf"{key}{pair}|\[width, height\]|\[height, width\]", text)


def test_the_searches_find_what_they_are_for():
    for text in ("`pip install boxcar`.", "pip install -U 'boxcar[draw]'", "uv add numpy boxcar"):
        assert bare_installs(text), text
    assert not bare_installs("pip install boxcar-detect build/boxcar_detect.whl  # import boxcar")
    for text in ("fixed_size: [640, 480]", "{size: [2,3]}", "| `pad_size` | `[8, 8]` |"):
        assert bare_sizes(text), text
    assert not bare_sizes("fixed_size: {width: 640, height: 480}\nanchor_sizes: [32, 64]")


@each_page
def test_no_page_installs_the_bare_name(page):
    assert not bare_installs(page.read_text())


@each_page
def test_sizes_name_their_sides(page):
    # A mask's size is a list in COCO's format.
    lines = [line for line in page.read_text().splitlines() if "counts" not in line]
    assert not bare_sizes("\n".join(lines))


@functools.cache
def flags_of(command):
    return set(re.findall(r"--[\w-]+", boxcar(command, "--help").stdout))


@each_page
def test_commands_have_the_flags_that_are_shown(page):
    """This reaches the blocks that no test can run."""
    for block in blocks(page.read_text()):
        if block.language in ("sh", "console"):
            text = block.text.replace("\\\n", " ")
            for command, rest in re.findall(r"(?m)^(?:\$ )?boxcar ([a-z]+)([^|#;&\n]*)", text):
                assert set(re.findall(r" (--[\w-]+)", rest)) <= flags_of(command), block.text
