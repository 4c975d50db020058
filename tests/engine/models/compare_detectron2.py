"""Parity with a live detectron2. Only `make test-detectron2` runs this file.

With RECORD=1 it rewrites the outputs that test_detectron2.py compares with.
"""

import json
import os
import re
import subprocess

import pytest
from support.command import boxcar, detect
from support.detectron2_models import (
    CASES,
    RECORDED,
    SMALL,
    as_detections,
    recorded,
    seeded_weights,
    write_model,
    write_pictures,
)
from support.parity import assert_parity
from support.paths import BOXCAR, BUILD, ROOT

ENVIRONMENT = BUILD / "detectron2"

# The widths of the zoo's models, for seeding them.
ZOO = SMALL | {
    "MODEL.RESNETS.STEM_OUT_CHANNELS": 64,
    "MODEL.RESNETS.RES2_OUT_CHANNELS": 256,
    "MODEL.RESNETS.WIDTH_PER_GROUP": 64,
    "MODEL.FPN.OUT_CHANNELS": 256,
    "MODEL.ROI_HEADS.NUM_CLASSES": 80,
    "MODEL.ROI_BOX_HEAD.FC_DIM": 1024,
}
ZOO_MASKS = ZOO | {
    "MODEL.MASK_ON": True,
    "MODEL.ROI_MASK_HEAD.NUM_CONV": 4,
    "MODEL.ROI_MASK_HEAD.CONV_DIM": 256,
}
ZOO_KEYPOINTS = ZOO | {
    "MODEL.ROI_HEADS.NUM_CLASSES": 1,
    "MODEL.KEYPOINT_ON": True,
    "MODEL.ROI_KEYPOINT_HEAD.CONV_DIMS": [512] * 8,
    "MODEL.ROI_KEYPOINT_HEAD.NUM_KEYPOINTS": 17,
}
ZOO_RESNEXT = ZOO | {
    "MODEL.PIXEL_STD": [57.375, 57.12, 58.395],
    "MODEL.RESNETS.DEPTH": 101,
    "MODEL.RESNETS.NUM_GROUPS": 32,
    "MODEL.RESNETS.WIDTH_PER_GROUP": 8,
}


def zoo_config(name):
    return next(ENVIRONMENT.glob(f"lib/python*/site-packages/detectron2/model_zoo/configs/{name}"))


def run_detectron2(folder, photos, save=False):
    """Its rows for each photo. It leaves its own checkpoint and config in `folder`/output."""
    output = folder / "output"
    output.mkdir()
    oracle = [ENVIRONMENT / "bin/python", "-s", ROOT / "tests/support/detectron2_oracle.py"]
    files = [folder / "config.yaml", folder / "model_final.pkl", output]
    variables = {
        "PYTHONPATH": str(ROOT / "python"),
        "BOXCAR_EXECUTABLE": str(BOXCAR) if save else "",
        "PYTHONSAFEPATH": "1",
    }
    subprocess.run([*oracle, *files, *photos], check=True, env=os.environ | variables)
    return json.loads((output / "detections.json").read_text())


def record(case, found):
    cases = json.loads(RECORDED.read_text()) if RECORDED.exists() else {}
    cases[case] = [
        [[*(round(x, 2) for x in r[:4]), round(r[4], 5), *r[5:]] for r in rows] for rows in found
    ]
    lines = [f'"{name}":{json.dumps(cases[name], separators=",:")}' for name in sorted(cases)]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@pytest.mark.parametrize("case", CASES)
def test_the_recorded_outputs_are_detectron2s(case, tmp_path):
    pictures = write_pictures(tmp_path)
    folder = write_model(tmp_path / case, seeded_weights(CASES[case]), CASES[case])
    found = run_detectron2(folder, pictures, save=True)
    if os.environ.get("RECORD"):
        record(case, found)
    threshold = CASES[case].get("MODEL.ROI_HEADS.SCORE_THRESH_TEST", 0.05)
    assert_parity(recorded(case), as_detections(found), threshold)
    assert_parity(detect(folder / "output", pictures), as_detections(found), threshold)
    assert_parity(
        detect(folder / "output/saved", pictures, "--strict"), as_detections(found), threshold
    )


@pytest.mark.parametrize(
    ("name", "widths"),
    [
        ("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x.yaml", ZOO_MASKS),
        ("COCO-Keypoints/keypoint_rcnn_R_50_FPN_3x.yaml", ZOO_KEYPOINTS),
        ("COCO-Detection/faster_rcnn_X_101_32x8d_FPN_3x.yaml", ZOO_RESNEXT),
    ],
    ids=["mask_rcnn_R_50", "keypoint_rcnn_R_50", "faster_rcnn_X_101"],
)
def test_a_zoo_config_with_seeded_weights(name, widths, mixed_photos, tmp_path):
    photos = mixed_photos
    folder = write_model(tmp_path, seeded_weights(widths), {"_BASE_": str(zoo_config(name))})
    expected = as_detections(run_detectron2(folder, photos))
    found = detect(folder, photos, "--strict")
    assert_parity(found, expected, 0.05)

    # detectron2's own checkpoint, without its config: the assumed settings are the zoo's.
    (folder / "output/config.yaml").unlink()
    result = boxcar("detect", "--model", folder / "output", photos[0])
    unnamed = [one | {"label": str(one["label_id"])} for one in found[0]]
    assert json.loads(result.stdout)["detections"] == unnamed


def in_detectron2s_form(state_dict):
    """torchvision's fasterrcnn_resnet50_fpn, for BGR and with the background last."""
    renames = [
        (r"body\.conv1", "bottom_up.stem.conv1"),
        (r"body\.bn1", "bottom_up.stem.conv1.norm"),
        (r"body\.layer(\d)", lambda match: f"bottom_up.res{int(match[1]) + 1}"),
        (r"\.bn(\d)", r".conv\1.norm"),
        (r"downsample\.0", "shortcut"),
        (r"downsample\.1", "shortcut.norm"),
        (r"fpn\.inner_blocks\.(\d)\.0", lambda match: f"fpn_lateral{int(match[1]) + 2}"),
        (r"fpn\.layer_blocks\.(\d)\.0", lambda match: f"fpn_output{int(match[1]) + 2}"),
        (r"rpn\.head\.conv\.0\.0", "proposal_generator.rpn_head.conv"),
        (r"rpn\.head\.cls_logits", "proposal_generator.rpn_head.objectness_logits"),
        (r"rpn\.head\.bbox_pred", "proposal_generator.rpn_head.anchor_deltas"),
        (r"\.fc([67])", lambda match: f".fc{int(match[1]) - 5}"),
    ]
    weights = {}
    for name, tensor in state_dict.items():
        for pattern, replacement in renames:
            name = re.sub(pattern, replacement, name)
        if name.endswith("stem.conv1.weight"):
            tensor = tensor.flip(1)
        elif "box_predictor.cls_score" in name:
            tensor = tensor.roll(-1, 0)
        elif "box_predictor.bbox_pred" in name:
            tensor = tensor[4:]
        if not name.endswith("num_batches_tracked"):
            weights[name] = tensor.numpy()
    return weights


def test_a_trained_model(trained, bccd_photos, long_run, tmp_path):
    config = {
        "_BASE_": str(zoo_config("COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml")),
        "MODEL.PIXEL_STD": [57.375, 57.12, 58.395],
        "MODEL.RESNETS.STRIDE_IN_1X1": False,
        "MODEL.ROI_HEADS.NUM_CLASSES": 3,
    }
    folder = write_model(tmp_path, in_detectron2s_form(trained("resnet50").state_dict()), config)
    photos = bccd_photos if long_run else bccd_photos[:6]
    expected = as_detections(run_detectron2(folder, photos))
    # The conversion kept its skill: each photo has red cells, class 0 here, that it is sure of.
    assert all(any(d["label_id"] == 0 and d["score"] > 0.8 for d in found) for found in expected)
    assert_parity(detect(folder / "output", photos, "--strict"), expected, 0.05)
