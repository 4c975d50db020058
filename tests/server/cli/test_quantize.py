"""`boxcar quantize`: its folder, its report, its budget and its refusals."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from safetensors import safe_open
from support.coco import bccd_dataset, made_up_dataset, pycocotools_scores
from support.command import boxcar, detect
from support.gpu import ON_GPU, emulated
from support.oracles import torchvision_detections
from support.paths import shared
from support.quantize import ANY_DROP, assert_near, quantize, share_in_int8
from support.server import as_dicts, serve


@pytest.fixture(scope="module")
def photos(vga_photos):
    """To calibrate on. The first six are left to compare on."""
    return vga_photos[6:]


@pytest.fixture(scope="module")
def made(small_model, photos, tmp_path_factory):
    """The folder and the report. The first four of its photos are annotated."""
    home = tmp_path_factory.mktemp("quantized")
    (home / "true.json").write_text(json.dumps(made_up_dataset(small_model, photos[:4])))
    source = shutil.copytree(small_model, home / "source", symlinks=True)
    flags = [*ANY_DROP, "--annotations", home / "true.json"]
    report = quantize(source, photos[:18], home / "new" / "small", *flags)
    shutil.rmtree(source)
    return home / "new" / "small", report


@pytest.fixture(scope="module")
def training_photos():
    names = shared("data/bccd/ImageSets/Main/trainval.txt").read_text().split()
    return [shared("data/bccd/JPEGImages") / f"{name}.jpg" for name in names]


@pytest.fixture(scope="module")
def trained_int8(checkpoint, small_settings, training_photos, tmp_path_factory):
    """How near int8 comes to float32 means something only for trained weights."""
    folder = tmp_path_factory.mktemp("trained") / "small"
    flags = [f"--set={key}={value}" for key, value in small_settings.items()]
    quantize(checkpoint("mobilenet"), training_photos[:18], folder, *ANY_DROP, *flags)
    return folder


@pytest.fixture(scope="module")
def expected(trained, small_settings, bccd_photos):
    return torchvision_detections(trained("mobilenet", **small_settings), bccd_photos[:6])


def test_the_folder_stands_alone_at_under_a_third_of_the_size(made, seeded_checkpoint):
    folder, report = made
    assert sorted(file.name for file in folder.iterdir()) == ["model.safetensors", "model.yaml"]
    assert not list(folder.parents[1].rglob(".*"))
    size = sum(file.stat().st_size for file in folder.iterdir())
    assert report["bytes"]["int8"] == size < seeded_checkpoint.stat().st_size / 3
    assert report["photos"] == {"calibration": 12, "held_out": 6, "annotated": 4}


def test_layers_go_by_the_names_of_their_weights(made, seeded_rcnn):
    with safe_open(made[0] / "model.safetensors", "np") as file:
        keys = [key for key in file.metadata() if key.startswith("operator/")]
    assert len(keys) == made[1]["int8_layers"] > 30
    assert {key.removeprefix("operator/") for key in keys} <= set(seeded_rcnn().state_dict())


@pytest.mark.parametrize("instruction_set", [None, "avx512", "avx2", "ssse3"])
def test_it_finds_pytorchs_boxes_in_int8(trained_int8, expected, bccd_photos, instruction_set):
    env = {"BOXCAR_INSTRUCTION_SET": instruction_set} if instruction_set else {}
    assert_near(detect(trained_int8, bccd_photos[:6], env=env), expected, 0.85)
    assert share_in_int8(trained_int8, bccd_photos[0], env=env) > 0.7


def test_float_precisions_take_its_rounded_weights(trained_int8, expected, bccd_photos):
    assert share_in_int8(trained_int8, bccd_photos[0], "--precision=f32") == 0
    in_float = detect(trained_int8, bccd_photos[:6], "--precision=f32")
    assert_near(in_float, expected, 0.85)
    assert_near(detect(trained_int8, bccd_photos[:2], *ON_GPU, env=emulated()), in_float[:2], 0.999)


def test_served_boxes_do_not_depend_on_the_batch(made, vga_photos):
    alone = detect(made[0], vga_photos[:6], "--threads=1")
    with serve(made[0]) as server, ThreadPoolExecutor(6) as pool:
        found = [as_dicts(reply) for reply in pool.map(server.detect, vga_photos[:6])]
        assert server.metric("boxcar_model_info", model="small", precision="int8") == 1
    for ours, theirs in zip(found, alone, strict=True):
        assert [d["label"] for d in ours] == [d["label"] for d in theirs]
        assert [d["score"] for d in ours] == pytest.approx([d["score"] for d in theirs], abs=1e-6)


def test_the_reports_map_is_pycocotools(made, small_model, photos):
    folder, report = made
    assert report["map"]["f32"] > 0.002
    for precision, model in {"f32": small_model, "int8": folder}.items():
        found = json.loads(boxcar("detect", "--model", model, *photos[:4], "--format=coco").stdout)
        scores = pycocotools_scores(folder.parents[1] / "true.json", found)
        assert report["map"][precision] == pytest.approx(scores.stats[0], abs=0.001)


def test_a_folder_is_replaced_only_when_asked(made, small_model, photos, tmp_path):
    folder = shutil.copytree(made[0], tmp_path / "small")
    old = (folder / "model.safetensors").read_bytes()
    command = ["quantize", small_model, "--output", folder, *ANY_DROP]
    assert "--force" in boxcar(*command, *photos[:12], status=1).stderr
    boxcar(*command, *photos[:3], "--force", status=1)
    assert (folder / "model.safetensors").read_bytes() == old

    (tmp_path / "damaged.jpg").write_bytes(photos[0].read_bytes()[:9000])
    result = boxcar(*command, *photos[:12], tmp_path / "damaged.jpg", "--force")
    assert "damaged.jpg" in result.stderr
    for words in ["size", "times as fast", "agreement", "mAP lost", "left in float"]:
        assert words in result.stdout
    assert (folder / "model.safetensors").read_bytes() != old
    assert len(list(folder.iterdir())) == 2
    assert not list(tmp_path.glob(".*"))

    (folder / ".notes").write_text("mine")
    boxcar(*command, *photos[:12], "--force")
    assert len(list(folder.iterdir())) == 3


def test_refusals_name_the_cure_and_leave_nothing(made, small_model, photos, tmp_path):
    def refusal(model, *images, output=tmp_path / "out"):
        result = boxcar("quantize", model, *images, "--output", output, status=1)
        assert result.stdout == ""
        return result.stderr.splitlines()[-1]

    (tmp_path / "text.jpg").write_text("no photo")
    assert "none of the photos can be read" in refusal(small_model, tmp_path / "text.jpg")
    assert "at least 12" in refusal(small_model, *photos[:5])
    assert "there are 5" in refusal(small_model, *photos[:5] * 3)
    assert "quantized already" in refusal(made[0], *photos[:12])
    assert "is not empty" in refusal(small_model, *photos[:12], "--force", output=tmp_path)
    assert "is a file" in refusal(small_model, *photos[:12], output=tmp_path / "text.jpg")
    for number in range(12):
        Image.new("RGB", (64, 48), (number,) * 3).save(tmp_path / f"{number}.png")
    dark = [*tmp_path.glob("*.png"), "--set=rpn_score_thresh=0.9999"]
    assert "finds next to nothing" in refusal(small_model, *dark)
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


@pytest.mark.long
@pytest.mark.parametrize("family", ["mobilenet", "resnet50"])
def test_map_falls_by_at_most_a_point(family, checkpoint, training_photos, bccd_photos, tmp_path):
    quantize(checkpoint(family), training_photos[:100], tmp_path / "small")
    (tmp_path / "true.json").write_text(json.dumps(bccd_dataset(bccd_photos)))

    def points(model, **options):
        flags = ["--annotations", tmp_path / "true.json", "--json"]
        result = boxcar("eval", model, bccd_photos[0].parent, *flags, **options)
        return 100 * json.loads(result.stdout)["map"]

    least = points(checkpoint(family)) - 1
    for env in [{}, {"BOXCAR_INSTRUCTION_SET": "avx2"}]:
        assert points(tmp_path / "small", env=env) >= least
