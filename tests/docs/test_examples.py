"""Runs the commands and the Python that the README and the task pages show."""

import shutil

import pytest
from support.manual import Reader, blocks
from support.paths import ROOT
from support.yolo import import_ultralytics

TASK_PAGES = [
    "your-model",
    "yolo",
    "installing",
    "python",
    "saving",
    "tiles",
    "video",
    "cameras",
    "tracking",
    "evaluating",
    "other-clients",
    "serving",
    pytest.param("quantization", marks=pytest.mark.long),
]


@pytest.fixture
def follow(readers_files, tmp_path, monkeypatch):
    """follow(text) runs a page's blocks, in a copy of the reader's files."""
    import_ultralytics()  # Before a page does, so that it stays offline.
    monkeypatch.chdir(shutil.copytree(readers_files, tmp_path / "files"))
    with Reader(monkeypatch, tmp_path) as reader:
        yield reader.follow


def test_the_readme_works_as_written(follow):
    page = (ROOT / "README.md").read_text()
    assert {block.language for block in blocks(page) if block.runs} == {"sh", "python"}
    follow(page)


@pytest.mark.parametrize("name", TASK_PAGES)
def test_a_task_page_works_as_written(follow, name):
    follow((ROOT / f"docs/{name}.md").read_text())


DETECT = "```sh\nboxcar detect --model best.pt \\\n  photo.jpg\n```\n"
WRONG_PAGES = {
    "flag": ("```sh\ntrue\nboxcar detect --colour | cat\n```", "colour"),
    "route": ("```sh\nboxcar serve best.pt\ncurl localhost:8000/v9\n```", "404"),
    "head": ("```sh\nboxcar detect --colour | head -n 1\n```", "printed nothing"),
    "missing key": (DETECT + '```json\n{"source":"photo.jpg"}\n```', "shows the keys"),
    "extra key": (DETECT + 'It prints:\n```json\n{"file":"a", ...}\n```', "shows the keys"),
    "python": ("```python\nimport boxcar\nboxcar.lode\n```", "AttributeError"),
    "other host": ("```sh\necho rtsp://camera.invalid/door\n```", "so mark it"),
    "install": ("```sh\npip install --help\n```", "so mark it"),
    "no reason": ("<!-- not run: -->\n```sh\nfalse\n```", "line 2"),
}


@pytest.mark.parametrize(("page", "message"), WRONG_PAGES.values(), ids=WRONG_PAGES)
def test_a_wrong_page_fails(follow, page, message):
    with pytest.raises(AssertionError, match=message):
        follow(page)
