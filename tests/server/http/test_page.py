import base64
import io
import json
import os
import shutil
import subprocess
import sys

import boxcar
import numpy as np
import pytest
from google.protobuf import json_format
from PIL import Image
from selenium.webdriver.support.select import Select
from support.page import Page
from support.paths import ROOT
from support.server import as_dicts, pb, serve, wait_until

MARKUP = "<img src=x onerror=alert(1)>"
ODD_NAME = 'it\'s <b>$(odd) "one"'
KEY = "page-0123456789abcdef"


@pytest.fixture(scope="module")
def page_server(served_models, tmp_path_factory):
    odd = shutil.copytree(
        served_models / "quick", tmp_path_factory.mktemp("page") / ODD_NAME, symlinks=True
    )
    (odd / "model.yaml").write_text((odd / "model.yaml").read_text().replace("red cell", MARKUP))
    with serve(served_models / "quick", odd) as running:
        yield running


@pytest.fixture
def page(browser, page_server):
    opened = Page(browser, page_server.url)
    opened.wait_for("about", "fasterrcnn")
    return opened


def test_a_photo_gets_the_servers_boxes_at_each_threshold(page, page_server, vga_photos):
    page.show(vga_photos[0])
    counts = set()
    for threshold in 0.5, 0.9, 0.01:
        page.slide(threshold)
        expected = as_dicts(page_server.detect(vga_photos[0], model="quick", threshold=threshold))
        wait_until(lambda expected=expected: page["count"].text == str(len(expected)))
        for (label, corners), found in zip(page.boxes(), expected, strict=True):
            assert label == f"{found['label']} {found['score']:.2f}"
            assert corners == pytest.approx(found["box"], abs=1)
        counts.add(len(expected))
    assert len(counts) == 3
    assert "ms" in page["total"].text and "Inference" in page["timings"].text
    page.wait_for("queue", "0 waiting, 0 running")
    assert page.browser.get_log("browser") == []


def test_a_tile_size_goes_into_the_request_and_the_copied_calls(page, page_server, vga_photos):
    def count(**tile):
        return len(
            page_server.detect(vga_photos[0], model="quick", threshold=0.5, **tile).detections
        )

    page.show(vga_photos[0])
    whole, tiled = count(), count(tile=480)
    assert int(page["count"].text) == whole != tiled
    assert not page["cameras"].is_displayed() and "tile" not in page.code("Python")
    page["tile"].send_keys("480\t")
    wait_until(lambda: page["count"].text == str(tiled))
    assert "&tile=480'" in page.code("curl") and '"tile": 480,' in page.code("grpcurl")
    assert ", tile=480)" in page.code("Python")


def test_a_dropped_file_that_is_no_image_shows_the_servers_error(page):
    page.script(
        """const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(['words'], 'notes.txt'));
        document.body.dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true}));"""
    )
    page.wait_for("message", "JPEG")
    assert page["source"].text == "notes.txt"


def test_the_webcam_sends_frames_until_it_is_turned_off(page, page_server):
    def answered():
        return page_server.metric("boxcar_requests_total", status="ok")

    before = answered()
    page["camera"].click()
    wait_until(lambda: answered() >= before + 3)
    page.wait_for("source", "frames a second")
    page["camera"].click()
    assert page["camera"].text == "Turn on the webcam" and not page["message"].text


def test_the_queue_shows_other_clients_work(page, page_server, cells):
    calls = page_server.start_detects(cells, 200, model="quick")
    wait_until(lambda: not page["queue"].text.startswith("0 waiting"))
    for call in calls:
        call.cancel()
    page.wait_for("queue", "0 waiting, 0 running")


def test_odd_names_stay_text_and_the_copied_calls_work(page, page_server, cells, tmp_path):
    photo = tmp_path / "a 'b' $(c).jpg"
    photo.write_bytes(cells)
    Select(page["model"]).select_by_index(1)
    page.show(photo)
    assert MARKUP in page["found"].text and not page.browser.find_elements("css selector", "img, b")
    count = int(page["count"].text)

    def run(*command):
        variables = os.environ | {"PYTHONPATH": str(ROOT / "python"), "no_proxy": "*"}
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)

    assert len(json.loads(run("sh", "-c", page.code("curl")))["detections"]) == count
    assert run(sys.executable, "-c", page.code("Python") + "\nprint(len(found.labels))").split()[
        -1
    ] == str(count)
    # Debian has no grpcurl, so this checks what it would be given.
    given, arguments = run(
        "sh", "-c", f'grpcurl() {{ cat; echo "$@"; }}\n{page.code("grpcurl")}'
    ).splitlines()
    assert arguments == f"-plaintext -d @ {page_server.address} boxcar.v1.Detector/Detect"
    assert (
        len(page_server.stub.Detect(json_format.Parse(given, pb.DetectRequest())).detections)
        == count
    )

    page.browser.set_permissions("clipboard-read", "granted")
    page["copy"].click()
    wait_until(lambda: page.script("return navigator.clipboard.readText()") == page["code"].text)


def test_it_asks_for_a_key_and_keeps_it_out_of_the_calls(
    browser, served_models, vga_photos, tmp_path
):
    (tmp_path / "keys").write_text(KEY)
    with serve(served_models / "quick", "--api-keys", tmp_path / "keys") as server:
        page = Page(browser, server.url)
        page.wait_for("state", "Needs a key")
        page["key"].send_keys(KEY, "\n")
        page.wait_for("about", "fasterrcnn")
        page.show(vga_photos[0])
        assert "$BOXCAR_API_KEY" in page["code"].text and KEY not in page["code"].text


@pytest.mark.parametrize("model", ["seg", "pose", "obb"])
def test_it_draws_masks_keypoints_and_rotated_boxes(browser, detail_server, vga_photos, model):
    page = Page(browser, detail_server.url)
    page.wait_for("about", "labels")
    Select(page["model"]).select_by_value(model)
    page.slide(0.25)
    page.show(vga_photos[0])
    png = page.script("return document.getElementById('details').toDataURL()").partition(",")[2]
    drawn = Image.open(io.BytesIO(base64.b64decode(png)))
    opacity = np.asarray(drawn.resize((640, 480), Image.Resampling.NEAREST))[..., 3]

    with boxcar.Client(detail_server.address) as client:
        found = client.detect(vga_photos[0], model=model, threshold=0.25)
    if model == "seg":
        assert np.array_equal(opacity > 0, found.masks.any(axis=0))
        assert 0 < opacity.max() < 128
    else:
        if model == "pose":
            points = found.keypoints[found.keypoints[..., 2] >= found.details.keypoint_threshold]
        else:
            points = found.to_supervision()["xyxyxyxy"].reshape(-1, 2)
        x, y = points[((points[:, :2] > 0) & (points[:, :2] < [640, 480])).all(axis=1), :2].T
        assert opacity[y.astype(int), x.astype(int)].min() > 128
        assert (opacity > 0).mean() < 0.5
    page.slide(1)
    assert not page["details"].is_displayed()
