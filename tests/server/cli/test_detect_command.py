import json
import os
import shutil
import socket
import subprocess
import time

import dnslib
import numpy as np
import pytest
import torch
from dnslib.server import DNSLogger, DNSServer
from PIL import Image, ImageOps
from support.command import boxcar, detect
from support.parity import assert_parity, records
from support.paths import BOXCAR
from support.server import serve
from support.yolo import export_yolo
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights
from torchvision.transforms.functional import to_tensor


def lines_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def reference(seeded_rcnn, small_settings):
    """reference(paths, **settings) is PyTorch's detections, for each image alone."""

    def detections(paths, **settings):
        model = seeded_rcnn(**small_settings | settings)
        images = [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths]
        with torch.inference_mode():
            return [records(model([to_tensor(image)])[0]) for image in images]

    # At this size more threads gain nothing, and on a busy machine they wait for each other.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield detections
    torch.set_num_threads(threads)


def test_mixed_images_get_in_order_what_pytorch_gives_each_alone(
    small_model, reference, vga_photos, tmp_path
):
    paths = []
    for index, photo in enumerate(vga_photos[:12]):
        image = Image.open(photo)
        variants = [image, image.transpose(Image.ROTATE_90), image.crop((7, 9, 640, 480))]
        paths.append(tmp_path / f"{20 - index}.png")
        variants[index % 3].save(paths[-1], compress_level=1)
    lines = lines_of(boxcar("detect", "--model", small_model, *paths))
    assert [list(line) for line in lines] == [["source", "width", "height", "detections"]] * 12
    assert [line["source"] for line in lines] == list(map(str, paths))
    assert [(line["width"], line["height"]) for line in lines] == [
        Image.open(path).size for path in paths
    ]
    assert_parity([line["detections"] for line in lines], reference(paths), 0.05)
    labels = ["background", "RBC", "WBC", "Platelets"]
    assert all(d["label"] == labels[d["label_id"]] for line in lines for d in line["detections"])


def test_nothing_found_is_an_empty_list_alone_and_between_busy_neighbours(
    small_model, reference, vga_photos, tmp_path
):
    blank = tmp_path / "blank.png"
    Image.new("RGB", (640, 480)).save(blank)
    paths = [path for photo in vga_photos[:5] for path in (photo, blank)]
    expected = reference(paths)
    assert expected[1] == []
    assert detect(small_model, [blank]) == [[]]
    found = detect(small_model, paths, "--threads", 1)
    assert found[1::2] == [[]] * 5
    assert_parity(found, expected, 0.05)
    assert detect(small_model, paths[:3], "--set", "rpn_score_thresh=1") == [[], [], []]


def test_a_threshold_below_the_models_replaces_it(small_model, reference, vga_photos):
    found = detect(small_model, vga_photos[:3], "--set=box_score_thresh=0.9", "--threshold", 0.01)
    assert_parity(found, reference(vga_photos[:3], box_score_thresh=0.01), 0.01)


def test_an_image_that_fails_gets_an_error_line_and_the_others_go_on(
    small_model, vga_photos, tmp_path
):
    good = vga_photos[0]
    bad = {"cut.jpg": good.read_bytes()[:9000], "empty.jpg": b"", "text.jpg": b"hello, world"}
    bad["large.jpg"] = good.read_bytes() + bytes(1 << 20)
    for name, content in bad.items():
        (tmp_path / name).write_bytes(content)
    paths = [good, *(tmp_path / name for name in [*bad, 'no "such"\nfile']), "/dev/zero", good]
    result = boxcar("detect", "--model", small_model, *paths, "--max-image-bytes=1MiB", status=1)
    lines = lines_of(result)
    assert [line["source"] for line in lines] == list(map(str, paths))
    assert [list(line) for line in lines[1:-1]] == [["source", "error"]] * 6
    assert "--max-image-bytes" in lines[4]["error"]
    assert "No such file" in lines[5]["error"]
    assert "--max-image-bytes" in lines[6]["error"]
    assert len(lines[0]["detections"]) == len(lines[-1]["detections"]) > 0
    assert "6 of 8 images failed" in result.stderr


def test_thin_images_get_an_answer_or_a_refusal_that_names_their_size(small_model, tmp_path):
    sizes = [(4000, 1), (1, 4000), (1, 1), (300, 1), (2, 500)]
    paths = [tmp_path / f"{index}.png" for index in range(len(sizes))]
    for size, path in zip(sizes, paths, strict=True):
        Image.new("RGB", size, "red").save(path)
    lines = lines_of(boxcar("detect", "--model", small_model, *paths, status=1))
    assert "4000x1" in lines[0]["error"]
    assert "1x4000" in lines[1]["error"]
    assert [(line["width"], line["height"]) for line in lines[2:]] == sizes[2:]


def test_small_files_of_huge_work_are_refused_from_the_header(small_model, vga_photos, tmp_path):
    huge, thin, wide = (tmp_path / f"{name}.png" for name in ("huge", "thin", "wide"))
    Image.new("1", (10_000, 5_000)).save(huge)
    Image.new("RGB", (4000, 1)).save(thin)
    Image.new("RGB", (200, 1)).save(wide)
    flags = ["--max-memory=128MiB", "--set", "transforms=[{resize: {size: 800}}]"]
    command = ["detect", "--model", small_model, *[huge] * 64, wide, thin, vga_photos[0], *flags]
    lines = lines_of(boxcar(*command, status=1))
    assert all("--max-memory" in line["error"] for line in lines[:65])
    assert "error" in lines[65]
    assert lines[66]["detections"]


def test_images_that_fit_the_budget_only_one_at_a_time_all_succeed(small_model, tmp_path):
    large = tmp_path / "large.png"
    Image.new("1", (5000, 4000)).save(large)
    assert len(detect(small_model, [large] * 6, "--max-memory=128MiB")) == 6


def test_a_folder_stands_for_the_images_below_it_in_order(small_model, vga_photos, tmp_path):
    (tmp_path / "empty").mkdir()
    for name in ["b.JPG", "a.jpg", "c/a.jpeg", "._a.jpg", ".cache/a.jpg", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(vga_photos[0], tmp_path / name)
    sources = [
        line["source"] for line in lines_of(boxcar("detect", "--model", small_model, tmp_path))
    ]
    assert sources == [str(tmp_path / name) for name in ["a.jpg", "b.JPG", "c/a.jpeg"]]
    result = boxcar("detect", "--model", small_model, tmp_path / "empty", status=1)
    assert "holds no images" in result.stderr


def test_linked_folders_and_mpo_photos_are_read_and_other_files_are_named(
    small_model, vga_photos, tmp_path
):
    photos, elsewhere = tmp_path / "photos", tmp_path / "elsewhere"
    photos.mkdir()
    elsewhere.mkdir()
    image = Image.open(vga_photos[0])
    image.save(photos / "a.mpo", save_all=True, append_images=[image])
    image.save(elsewhere / "b.jpg")
    image.save(photos / "c.ppm")
    (photos / "linked").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(photos)
    result = boxcar("detect", "--model", small_model, "photos", cwd=tmp_path)
    lines = lines_of(result)
    assert [line["source"] for line in lines] == ["photos/a.mpo", "photos/linked/b.jpg"]
    assert all(line["detections"] for line in lines)
    assert "photos/c.ppm" in result.stderr


def test_twelve_bit_values_are_refused_until_image_bits_is_given(small_model, vga_photos, tmp_path):
    grey = Image.open(vga_photos[0]).convert("L")
    plain, deep = tmp_path / "plain.png", tmp_path / "deep.png"
    grey.save(plain)
    Image.fromarray(np.asarray(grey).astype(np.uint16) * 16 + 9).save(deep)
    command = ["detect", "--model", small_model, deep]
    assert "--set image_bits=12" in boxcar(*command, status=1).stdout
    assert "past image_bits: 10" in boxcar(*command, "--set=image_bits=10", status=1).stdout
    assert "image_bits" in boxcar(*command, "--set=image_bits=7", status=1).stderr

    expected = detect(small_model, [plain], "--draw", tmp_path / "out")
    assert expected[0]
    assert (
        detect(small_model, [deep], "--set=image_bits=12", "--draw", tmp_path / "out") == expected
    )
    with serve(small_model, "--set=image_bits=12") as server:
        boxcar("detect", "--server", server.address, deep, "--draw", tmp_path / "remote")
    drawn = np.asarray(Image.open(tmp_path / "out/plain.png"))
    for folder in ["out", "remote"]:
        assert np.array_equal(Image.open(tmp_path / folder / "deep.png"), drawn)


def test_draw_writes_upright_pictures_and_overwrites_no_source(small_model, vga_photos, tmp_path):
    upright = Image.open(vga_photos[0])
    exif = Image.Exif()
    exif[0x0112] = 6
    paths = [tmp_path / "a.jpg", tmp_path / "a.png"]
    upright.transpose(Image.ROTATE_90).save(paths[0], exif=exif)
    upright.save(paths[1])
    found = detect(small_model, paths, "--draw", tmp_path / "new/out", "--threshold", 0.5)
    assert sorted(os.listdir(tmp_path / "new/out")) == ["a-2.png", "a.jpg"]
    assert Image.open(tmp_path / "new/out/a.jpg").size == upright.size

    changed = (np.array(Image.open(tmp_path / "new/out/a-2.png")) != np.array(upright)).any(axis=2)
    assert 0 < changed.mean() < 0.5
    x1, _, x2, y2 = map(int, found[1][0]["box"])
    assert changed[y2 - 2 : y2 + 2, x1:x2].any(axis=0).all(), "the best box's bottom edge"

    before = paths[0].read_bytes()
    result = boxcar("detect", "--model", small_model, paths[0], "--draw", tmp_path, status=1)
    assert "would overwrite" in result.stderr
    assert paths[0].read_bytes() == before


def test_coco_format_is_one_list_with_ids_from_the_file_names(small_model, vga_photos):
    photos = vga_photos[:2]
    command = ["detect", "--model", small_model, "--format", "coco"]
    results = json.loads(boxcar(*command, *photos).stdout)
    expected = [
        (int(photo.stem[-5:]), d["label_id"], *d["box"], d["score"])
        for photo, detections in zip(photos, detect(small_model, photos), strict=True)
        for d in detections
    ]
    rows = np.array([(r["image_id"], r["category_id"], *r["bbox"], r["score"]) for r in results])
    rows[:, 4:6] += rows[:, 2:4]
    np.testing.assert_allclose(rows, expected, atol=0.01)

    failed = boxcar(*command, "missing.jpg", photos[0], status=1)
    assert {r["image_id"] for r in json.loads(failed.stdout)} == {2}
    assert "missing.jpg" in failed.stderr
    assert json.loads(boxcar(*command, photos[0], "--threshold", 1).stdout) == []


def test_coco_format_gives_cocos_ids_to_a_model_with_its_80_classes(sample_photos, tmp_path):
    photos = sample_photos[:4]
    names = FasterRCNN_ResNet50_FPN_Weights.DEFAULT.meta["categories"]
    ids = {name: number for number, name in enumerate(names) if number and name != "N/A"}
    model = export_yolo("yolo11n", photos, tmp_path / "yolo.onnx", imgsz=512)
    labels = f"--set=labels={json.dumps(sorted(ids, key=ids.get))}"
    found = [d for detections in detect(model, photos, labels) for d in detections]
    assert found
    with serve(model, labels) as server:
        for where in [["--model", model, labels], ["--server", server.address]]:
            results = json.loads(boxcar("detect", *where, *photos, "--format=coco").stdout)
            assert sorted(r["category_id"] for r in results) == sorted(
                ids[d["label"]] for d in found
            )


def test_weights_overwritten_after_loading_change_nothing(small_model, vga_photos, tmp_path):
    folder = shutil.copytree(small_model, tmp_path / "model")
    pipe = tmp_path / "pipe.jpg"
    os.mkfifo(pipe)
    command = [BOXCAR, "detect", "--model", folder, pipe]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        # Opening waits for the reader, which comes only once the model has loaded.
        with pipe.open("wb") as image:
            (folder / "weights.pth").write_bytes(b"training has begun to save")
            image.write(vga_photos[0].read_bytes())
        found = json.load(process.stdout)["detections"]
    assert [found] == detect(small_model, vga_photos[:1])


def test_a_full_disk_is_an_error(small_model, vga_photos):
    with open("/dev/full", "w") as full:
        command = [BOXCAR, "detect", "--model", small_model, *vga_photos[:20]]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert "standard output" in result.stderr


def test_a_server_answers_as_a_local_model_does_even_through_a_short_queue(
    small_model, vga_photos, tmp_path
):
    large = tmp_path / "large.bmp"
    Image.open(vga_photos[0]).resize((2400, 1800)).save(large)
    assert large.stat().st_size > 12e6
    paths = [large, *vga_photos[:8]]
    with serve(f"a={small_model}", f"b={small_model}", "--max-queue", 1) as server:
        command = ["detect", "--server", server.address]
        flags = ["--name", "b", "--threshold", 0.2, "--draw", tmp_path / "out"]
        *lines, bad = lines_of(boxcar(*command, *paths, __file__, *flags, status=1))
        assert "give --name one of 'a', 'b'" in boxcar(*command, large, status=1).stderr
        assert "no model is named 'c'" in boxcar(*command, large, "--name=c", status=1).stderr
    assert "error" in bad
    assert len(os.listdir(tmp_path / "out")) == len(paths)
    found = [line["detections"] for line in lines]
    assert_parity(found, detect(small_model, paths, "--threshold", 0.2), 0.2)


def test_a_server_that_is_not_there_is_one_error(vga_photos):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        result = boxcar("detect", "--server", address, *vga_photos[:3], status=1)
    assert f"cannot use the server at '{address}'" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("answers", [True, False])
def test_a_name_that_does_not_resolve_is_a_quick_error(answers, vga_photos):
    class NoSuchName:
        def resolve(self, request, _handler):
            time.sleep(0.5)  # So that the call is waiting by then.
            reply = request.reply()
            reply.header.rcode = dnslib.RCODE.NXDOMAIN
            return reply

    dns = DNSServer(NoSuchName(), "127.0.0.1", 0, logger=DNSLogger(logf=lambda _: None))
    address = f"dns://127.0.0.1:{dns.server.server_address[1]}/boxcar.invalid:8001"
    if answers:
        dns.start_thread()
    try:
        result = boxcar("detect", "--server", address, vga_photos[0], status=1, timeout=15)
    finally:
        if answers:
            dns.stop()
        dns.server.server_close()
    assert "does not resolve" in result.stderr
