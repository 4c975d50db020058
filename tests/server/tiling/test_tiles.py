"""Tiles, through the command and the server."""

import io
import json
import time

import grpc
import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks
from support import yolo
from support.command import boxcar, detect
from support.mosaic import load_sahi, mean_average_precision, write_mosaic
from support.paths import shared
from support.server import as_dicts, failure, serve, wait_until
from support.triton import Triton, files


@pytest.fixture(scope="module")
def pair(vga_photos, tmp_path_factory):
    """Two squares of 480 pixels, and an image with both side by side."""
    folder = tmp_path_factory.mktemp("pair")
    both = Image.new("RGB", (960, 480))
    for place, photo in enumerate(vga_photos[:2]):
        square = Image.open(photo).crop((0, 0, 480, 480))
        square.save(folder / f"{place}.png")
        both.paste(square, (480 * place, 0))
    both.save(folder / "both.png")
    return folder


def gray_png(width, height):
    file = io.BytesIO()
    Image.new("L", (width, height), 128).save(file, "PNG", compress_level=1)
    return file.getvalue()


@pytest.mark.parametrize(
    ("columns", "rows", "cell", "threshold"),
    [
        (4, 3, 480, 0.25),
        pytest.param(10, 10, 640, 0.25, marks=pytest.mark.long),
        pytest.param(10, 10, 640, 0.02, marks=pytest.mark.long),
        pytest.param(10, 10, 320, 0.25, marks=pytest.mark.long),
    ],
)
def test_a_mosaic_scores_no_less_than_with_sahi(tmp_path, columns, rows, cell, threshold):
    model, mosaic = yolo.restored("yolo11n"), tmp_path / "mosaic.jpg"
    truth = write_mosaic(mosaic, columns, rows, cell)
    (tiled,) = detect(model, [mosaic], "--tile", 640, "--threshold", threshold)
    (plain,) = detect(model, [mosaic], "--threshold", threshold)
    anchor = mean_average_precision(truth, load_sahi(model, threshold)(mosaic, 640))
    assert mean_average_precision(truth, tiled) >= anchor > mean_average_precision(truth, plain)


def test_tiles_find_the_small_vehicles_of_an_aerial_photo():
    photos = [shared("data/aerial/small-vehicles1.jpeg")]
    counts = [
        sum(
            found["label"] == "car" for found in detect(yolo.restored("yolo11n"), photos, *flags)[0]
        )
        for flags in ([], ["--tile", 256])
    ]
    assert counts[1] > 1.5 * counts[0] > 0


@pytest.mark.parametrize("task", ["seg", "pose", "obb"])
def test_details_move_with_their_tile(detail_models, pair, task):
    (alone,) = detect(detail_models[task], [pair / "1.png"])
    (tiled,) = detect(detail_models[task], [pair / "both.png"], "--tile=480", "--tile-overlap=0")
    assert [one["score"] for one in tiled] == sorted((one["score"] for one in tiled), reverse=True)
    checked = 0
    for one in alone:
        moved = np.add(one["box"], [480, 0, 480, 0])
        twins = [other for other in tiled if np.allclose(other["box"], moved, atol=0.01)]
        for twin in (other for other in twins if other["score"] == one["score"]):
            checked += 1
            if task == "seg":
                own = np.pad(coco_masks.decode(one["mask"]), [(0, 0), (480, 0)])
                assert np.array_equal(coco_masks.decode(twin["mask"]), own)
            elif task == "pose":
                assert np.allclose(twin["keypoints"], np.add(one["keypoints"], [480, 0, 0]))
            else:
                assert np.allclose(twin["rotated_box"], np.add(one["rotated_box"], [480] + [0] * 4))
    assert checked >= max(3, len(alone) // 4)


def test_an_image_past_the_limits_is_read_in_strips_and_drawn(detail_models, pair, tmp_path):
    photo = Image.open(pair / "both.png").resize((4200, 500))
    for name, options in {"a.jpg": {}, "a.tif": {}, "b.jpg": {"progressive": True}}.items():
        photo.save(tmp_path / name, **options)
    flags = ["--model", detail_models["seg"], "--max-image-pixels", 1_000_000]
    sources = [tmp_path / name for name in ("a.jpg", "a.tif", "b.jpg")]
    result = boxcar("detect", *flags, *sources, "--tile=500", "--draw", tmp_path / "out", status=1)
    jpeg, tiff, progressive = map(json.loads, result.stdout.splitlines())
    assert "jpegtran" in progressive["error"]
    for source, line in zip(sources, (jpeg, tiff), strict=False):
        (whole,) = detect(detail_models["seg"], [source], "--tile=500")
        # Only the pass over the whole image differs, which sees a reduced copy.
        assert sum(one in line["detections"] for one in whole) > 0.5 * len(whole) > 10
    drawn = Image.open(tmp_path / "out/a.jpg")
    assert drawn.size == (2100, 250)
    assert np.abs(np.asarray(drawn, float) - photo.reduce(2)).mean() > 10
    assert "--tile 640" in boxcar("detect", *flags, sources[0], status=1).stderr


def test_polygons_are_the_merged_masks(detail_models, pair):
    flags = [detail_models["seg"], [pair / "both.png"], "--tile=320"]
    (masks,), (polygons,) = detect(*flags), detect(*flags, "--masks=polygons")
    assert len(masks) == len(polygons) > 10
    areas = np.array([coco_masks.area(one["mask"]) for one in masks], float)
    outlines = (coco_masks.frPyObjects(one["polygons"], 480, 960) for one in polygons)
    assert np.allclose([coco_masks.area(coco_masks.merge(o)) for o in outlines], areas, 0.02, 4)
    assert all("mask" not in one for one in detect(*flags, "--masks=none")[0])


def test_a_flag_a_setting_and_every_protocol_agree(server, served_models, pair):
    model, image = served_models / "quick", pair / "both.png"
    (printed,) = detect(model, [image], "--tile", 400, "--tile-overlap", 0.3)
    settings = ["--set", "tile=400", "--set", "tile_overlap=0.3"]
    assert detect(model, [image], *settings) == [printed]
    assert detect(model, [image], *settings, "--tile", 0) == detect(model, [image]) != [printed]
    assert detect(model, [image], "--tile", 960) == detect(model, [image])

    route = "/v1/models/quick/detect?tile=400&tile_overlap=0.3"
    assert server.http("POST", route, image.read_bytes()).json()["detections"] == printed
    over_grpc = as_dicts(server.detect(image, tile=400, tile_overlap=0.3))
    assert np.allclose([one["box"] for one in over_grpc], [one["box"] for one in printed])
    remote = boxcar("detect", "--server", server.address, image, "--tile=400", "--tile-overlap=0.3")
    assert json.loads(remote.stdout)["detections"] == printed
    parameters = {"tile": 400, "tile_overlap": "0.3"}
    result = Triton(server, "grpc").run("quick", files(image.read_bytes()), parameters=parameters)
    assert result.as_numpy("counts").tolist() == [len(printed)]

    few = server.detect(image, tile=400, tile_overlap=0.3, max_detections=5)
    assert as_dicts(few) == over_grpc[:5]
    filtered = server.detect(image, tile=400, tile_overlap=0.3, labels=["red cell"])
    assert {one.label for one in filtered.detections} == {"red cell"}


@pytest.mark.parametrize(
    ("query", "size", "status", "text"),
    [
        ("tile=2", (640, 480), 400, "tile is a tile's side in pixels, from 32"),
        ("tile=-1", (640, 480), 400, "tile: expected a whole number"),
        ("tile=320&tile_overlap=1", (640, 480), 400, "tile_overlap must be from 0 to 0.9"),
        ("tile_overlap=0.5", (640, 480), 400, "tile_overlap needs tiles"),
        ("tile=32", (1900, 1900), 413, "5329 tiles of 32, and the limit is 4096"),
        ("tile=640", (2100, 2000), 413, "--max-image-pixels"),
    ],
)
def test_wrong_tiles_are_refused_with_the_cure(narrow_server, query, size, status, text):
    answer = narrow_server.http("POST", f"/v1/models/quick/detect?{query}", gray_png(*size))
    assert answer.status == status
    assert text in answer.json()["error"]


def test_a_damaged_image_fails_once_and_gives_back_its_memory(server, cells):
    server.detect(cells, tile=320)
    before = server.metric("boxcar_memory_reserved_bytes")
    code, message = failure(server.detect, cells[: len(cells) // 2], tile=320)
    assert code == grpc.StatusCode.INVALID_ARGUMENT
    assert "cut off" in message
    assert server.metric("boxcar_memory_reserved_bytes") == before


def test_small_requests_pass_a_tiled_one_and_cancelling_ends_it(narrow_server, cells):
    server = narrow_server
    (tiled,) = server.start_detects(gray_png(1900, 1900), 1, model="quick", tile=40)
    wait_until(server.in_progress)
    for _ in range(3):
        assert server.detect(cells, model="quick").detections
        assert server.in_progress() <= 2
    assert not tiled.done()
    tiled.cancel()
    wait_until(lambda: server.in_progress() == 0, timeout=30)


def test_a_full_queue_does_not_fail_tiles_that_were_accepted(served_models, cells):
    with serve(served_models / "quick", "--max-queue", 1, "--threads", 1) as server:
        expected = as_dicts(server.detect(cells, tile=200))
        (tiled,) = server.start_detects(cells, 1, tile=200, priority=9)
        wait_until(lambda: server.metric("boxcar_requests_running") > 0)
        while not tiled.done():
            for call in server.start_detects(cells, 2, priority=1):
                call.exception()
            time.sleep(0.05)
        assert as_dicts(tiled.result()) == expected

        (tiled,) = server.start_detects(cells, 1, tile=200)
        wait_until(lambda: server.metric("boxcar_requests_running") > 0)
        assert server.stop() == 0
        assert as_dicts(tiled.result()) == expected


def test_tiles_that_cannot_meet_their_deadline_are_refused_on_arrival(server, cells):
    server.detect(cells, tile=320)
    code, message = failure(server.detect, gray_png(1900, 1900), tile=40, timeout=5)
    assert code == grpc.StatusCode.DEADLINE_EXCEEDED
    assert "the answer would take about" in message


def test_an_image_that_can_never_fit_says_so(served_models):
    with serve(served_models / "quick", "--max-memory", "200MiB") as server:
        for side in (7600, 9000):
            answer = server.http("POST", "/v1/models/quick/detect?tile=2000", gray_png(side, side))
            assert answer.status == 413
            assert "the whole budget is 200" in answer.json()["error"]
