"""Masks, polygons, keypoints and rotated boxes are the same by every way out."""

import base64
import json

import grpc
import numpy as np
import pytest
from openapi_schema_validator import OAS30Validator
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from support.command import boxcar, detect
from support.server import as_dicts, failure, pb
from support.triton import PROTOCOLS, Triton, files

BOX_KEYS = ["box", "score", "label_id", "label"]
BOX_OUTPUTS = ["boxes", "scores", "label_ids", "labels"]
# A model, the request's `masks`, and the key and the output that a detection then has.
CASES = [
    ("seg", "rle", "mask", "masks"),
    ("seg", "polygons", "polygons", "polygons"),
    ("seg", "none", None, None),
    ("pose", "polygons", "keypoints", "keypoints"),
    ("obb", "rle", "rotated_box", "rotated_boxes"),
]


def in_float32(value):
    return json.loads(json.dumps(value), parse_float=lambda text: float(np.float32(text)))


def over_http(server, model, image, query=""):
    return server.http("POST", f"/v1/models/{model}/detect?{query}", image).json()


def bitmap(segmentation, height=480, width=640):
    if isinstance(segmentation, list):
        segmentation = coco_masks.merge(coco_masks.frPyObjects(segmentation, height, width))
    return coco_masks.decode(segmentation).astype(bool)


def check_schema(server, name, value):
    components = server.http("GET", "/openapi.json").json()["components"]
    OAS30Validator(components["schemas"][name] | {"components": components}).validate(value)


@pytest.mark.parametrize(("model", "masks", "key", "output"), CASES)
def test_every_protocol_gives_what_detect_prints(
    detail_server, detail_models, vga_photos, model, masks, key, output
):
    server, photos = detail_server, vga_photos[:2]
    printed = detect(detail_models[model], photos, "--masks", masks)
    assert all(printed)
    assert all(list(found) == BOX_KEYS + [key] * bool(key) for found in printed[0])

    remote = ["--server", server.address, "--name", model, "--masks", masks]
    lines = boxcar("detect", *remote, *photos).stdout.splitlines()
    assert [json.loads(line)["detections"] for line in lines] == printed
    answer = over_http(server, model, photos[0].read_bytes(), f"masks={masks}")
    assert answer["detections"] == printed[0]
    check_schema(server, "Detections", answer)
    assert as_dicts(server.detect(photos[0], model=model, masks=masks)) == in_float32(printed[0])

    images = files(*(photo.read_bytes() for photo in photos))
    for protocol in PROTOCOLS:
        result = Triton(server, protocol).run(model, images, parameters={"masks": masks})
        assert result.as_numpy("counts").tolist() == list(map(len, printed))
        if key:
            rows = result.as_numpy(output).tolist()
            rows = list(map(json.loads, rows)) if model == "seg" else rows
            assert in_float32(rows) == in_float32([found[key] for found in printed[0] + printed[1]])
        for other in {"masks", "polygons"} - {output} if model == "seg" else []:
            assert result.as_numpy(other).shape == (0,)


def test_masks_are_rle_by_default_and_polygons_hold_the_same_pixels(detail_server, cells):
    rles = as_dicts(detail_server.detect(cells, model="seg"))
    outlines = as_dicts(detail_server.detect(cells, model="seg", masks="polygons"))
    assert rles
    for rle, outline in zip(rles, outlines, strict=True):
        assert rle["mask"]["size"] == [480, 640]
        assert (bitmap(rle["mask"]) == bitmap(outline["polygons"])).all()


def test_naming_the_output_polygons_asks_for_them(detail_server, cells):
    data = [base64.b64encode(cells).decode()]
    image = {"name": "image", "datatype": "BYTES", "shape": [1], "data": data}
    body = json.dumps({"inputs": [image], "outputs": [{"name": "polygons"}]})
    (output,) = detail_server.http("POST", "/v2/models/seg/infer", body).json()["outputs"]
    expected = over_http(detail_server, "seg", cells, "masks=polygons")["detections"]
    assert list(map(json.loads, output["data"])) == [found["polygons"] for found in expected]


def test_a_wrong_form_of_masks_is_refused_with_the_right_ones(detail_server, cells):
    cure = "expected rle, polygons or none, got 'png'"
    refusal = failure(detail_server.detect, cells, model="seg", masks="png")
    assert refusal == (grpc.StatusCode.INVALID_ARGUMENT, f"masks: {cure}")
    assert cure in over_http(detail_server, "seg", cells, "masks=png")["error"]
    assert cure in boxcar("detect", "--model=a", "b.jpg", "--masks=png", status=2).stderr


def test_a_model_says_what_it_gives(detail_server, detail_models):
    listing = detail_server.http("GET", "/v1/models").json()
    check_schema(detail_server, "Models", listing)
    details = {model["name"]: model["details"] for model in listing["models"]}
    assert {n: (d["masks"], d["keypoints"], d["rotated_boxes"]) for n, d in details.items()} == {
        "seg": (True, 0, False),
        "pose": (False, 17, False),
        "obb": (False, 0, True),
    }
    assert details["pose"]["keypoint_names"][0] == "nose"
    assert [5, 7] in details["pose"]["skeleton"]

    for model in detail_server.stub.ListModels(pb.ListModelsRequest()).models:
        limbs = [{"start": start, "end": end} for start, end in details[model.name]["skeleton"]]
        assert model.details == pb.Details(**details[model.name] | {"skeleton": limbs})
        config = detail_server.http("GET", f"/v2/models/{model.name}/config").json()
        assert json.loads(config["parameters"]["details"]["string_value"]) == details[model.name]

    for name, extra in {
        "seg": [("masks", "BYTES", [-1]), ("polygons", "BYTES", [-1])],
        "pose": [("keypoints", "FP32", [-1, 17, 3])],
        "obb": [("rotated_boxes", "FP32", [-1, 5])],
    }.items():
        outputs = detail_server.http("GET", f"/v2/models/{name}").json()["outputs"]
        assert [output["name"] for output in outputs[:4] + outputs[-1:]] == [*BOX_OUTPUTS, "counts"]
        assert [(o["name"], o["datatype"], o["shape"]) for o in outputs[4:-1]] == extra

    assert "boxes, 17 keypoints: nose" in boxcar("inspect", detail_models["pose"]).stdout
    report = json.loads(boxcar("inspect", detail_models["pose"], "--json").stdout)
    assert report["details"] == details["pose"]


@pytest.mark.parametrize(("model", "masks", "key", "output"), CASES)
def test_pycocotools_reads_the_coco_format(detail_server, vga_photos, model, masks, key, output):
    remote = ["--server", detail_server.address, "--name", model, "--masks", masks]
    results = json.loads(boxcar("detect", *remote, vga_photos[0], "--format=coco").stdout)
    assert ("segmentation" in results[0]) == (key in ("mask", "polygons"))
    truth = COCO()
    image = {"id": results[0]["image_id"], "width": 640, "height": 480}
    truth.dataset = {"images": [image], "categories": []}
    truth.createIndex()
    loaded = truth.loadRes(results)
    expected = over_http(detail_server, model, vga_photos[0].read_bytes())["detections"]
    for result, found in zip(loaded.dataset["annotations"], expected, strict=True):
        if key in ("mask", "polygons"):
            assert (loaded.annToMask(result) == bitmap(found["mask"])).all()
        elif key:
            assert result[key] == np.ravel(found[key]).tolist()


@pytest.mark.parametrize(("model", "masks"), [case[:2] for case in CASES])
def test_a_server_is_drawn_as_a_local_model_is(
    detail_server, detail_models, vga_photos, tmp_path, model, masks
):
    flags = [vga_photos[0], "--masks", masks, "--draw"]
    boxcar("detect", "--model", detail_models[model], *flags, tmp_path / "here")
    boxcar("detect", "--server", detail_server.address, "--name", model, *flags, tmp_path / "far")
    here, far = ((tmp_path / folder / vga_photos[0].name) for folder in ("here", "far"))
    assert Image.open(here).tobytes() == Image.open(far).tobytes()
