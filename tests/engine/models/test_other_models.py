"""A detector that Boxcar does not build is called what it is, with the way to serve it."""

import pickle

import numpy as np
import pytest
import torch
from support.command import boxcar

NO_ROUTE = "there is no export"


def error_for(checkpoint, tmp_path):
    torch.save(checkpoint, tmp_path / "best.pt")
    return boxcar("inspect", tmp_path / "best.pt", status=1).stderr


@pytest.mark.parametrize(
    ("modules", "name", "route"),
    [
        (["model.0.conv", "model.24.anchors", "model.24.m.0"], "YOLOv5", "best.pt"),
        (["model.0.stem1.conv", "model.28.dec_score_head.0"], "RT-DETR", "best.pt"),
        (
            ["backbone.conv1", "rpn_head.rpn_conv", "roi_head.bbox_head.fc_cls"],
            "MMDet",
            "with mmdeploy",
        ),
        (["backbone.conv1", "bbox_head.retina_cls"], "MMDetection", "with mmdeploy"),
        (["class_embed.0", "transformer.encoder.layers.0.attentions.0"], "detrex", NO_ROUTE),
        (["backbone.fpn_lateral3", "head.cls_subnet.0"], "detectron2's RetinaNet", NO_ROUTE),
    ],
)
def test_other_frameworks_by_their_names(modules, name, route, tmp_path):
    weights = {f"{module}.weight": torch.zeros(1) for module in modules}
    error = error_for({"meta": {"epoch": 1}, "state_dict": weights}, tmp_path)
    assert name in error
    assert route in error


def test_a_pickle_of_the_first_detectron(tmp_path):
    path = tmp_path / "model_final.pkl"
    path.write_bytes(pickle.dumps({"blobs": {"res2_0_branch2a_w": np.ones(1)}}, 2))
    assert "Caffe2" in boxcar("inspect", path, status=1).stderr
