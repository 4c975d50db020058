"""detectron2's config.yaml, and the plain pickles of its model zoo."""

import pickle

import numpy as np
import pytest
import torch
from support.detectron2_models import SMALL, nested, write_model
from support.loading import load, refusal

WEIGHTS = {
    "proposal_generator.rpn_head.objectness_logits.weight": np.ones((3, 2, 1, 1), np.float32),
    "roi_heads.box_predictor.cls_score.bias": np.ones(7, np.float32),
}


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path / "model", WEIGHTS, SMALL)


def with_base(folder, text):
    """Makes `text` the folder's config, on top of SMALL."""
    (folder.parent / "base.yaml").write_text(nested(SMALL))
    (folder / "config.yaml").write_text(f"_BASE_: ../base.yaml\n{text}")
    return folder


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_of_any_float_type_and_order(protocol, tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 3, 4, 5))
    arrays = {
        "single": np.float32(values),
        "half": np.float16(values),
        "double": values,
        "fortran": np.asfortranarray(values),
        "transposed": np.float32(values).transpose(0, 3, 1, 2),
        "sliced": values[:, ::2],
        "scalar": np.array(1.5),
        "empty": np.zeros((0, 2)),
    }
    passed_over = {"num_batches_tracked": np.array(3), "note": "text"}
    path = tmp_path / "model.pkl"
    for content in [{"model": arrays | passed_over, "__author__": "me"}, arrays]:
        path.write_bytes(pickle.dumps(content, protocol))
        weights = load(path).weights
        assert sorted(weights) == sorted(arrays)
        for name, array in arrays.items():
            assert np.array_equal(weights[name], np.float32(array)), name


@pytest.mark.parametrize(
    ("array", "words"),
    [(np.ones(2, ">f4"), "big-endian"), (np.ones(2, "c8"), "NumPy's 'c8'")],
)
def test_an_array_that_cannot_be_read_is_named(array, words, tmp_path):
    error = refusal(write_model(tmp_path, {"backbone.w": array}))
    assert "'backbone.w'" in error
    assert words in error


def test_neither_a_pickle_nor_a_config_runs_code(folder, tmp_path):
    trace = tmp_path / "ran"

    class Trap:
        def __reduce__(self):
            return open, (str(trace), "w")

    write_model(folder, WEIGHTS | {"trap": Trap()})
    expression = f"""!!python/object/apply:eval ["open('{trace}', 'w')"]"""
    with_base(folder, f"MODEL:\n  ANCHOR_GENERATOR:\n    SIZES: {expression}\n")
    error = refusal(folder)
    assert "MODEL.ANCHOR_GENERATOR.SIZES" in error
    assert "Python expression, which Boxcar does not run" in error
    assert "anchor_sizes" not in load(folder, "--set", "anchor_sizes=[1, 2, 3, 4, 5]").found
    assert not trace.exists()


def test_other_pickles_in_a_folder_are_not_taken_for_weights(folder):
    (folder / "classes.pkl").write_bytes(pickle.dumps(["cat", "dog"]))
    assert sorted(load(folder).weights) == sorted(WEIGHTS)
    torch.save({"w": torch.ones(1)}, folder / "best.pth")
    assert list(load(folder).weights) == ["w"]


def test_each_file_overrides_its_base_and_the_user_overrides_all(folder):
    (folder.parent / "zoo").mkdir()
    (folder.parent / "base.yaml").write_text(nested(SMALL | {"MODEL.RPN.NMS_THRESH": 0.1}))
    middle = {"_BASE_": "../base.yaml", "INPUT.MIN_SIZE_TEST": 1, "INPUT.MAX_SIZE_TEST": 2}
    (folder.parent / "zoo/middle.yaml").write_text(nested(middle))
    (folder / "config.yaml").write_text("_BASE_: ../zoo/middle.yaml\nINPUT: {MIN_SIZE_TEST: 3}\n")
    (folder / "model.yaml").write_text("format: 1\nbox_detections_per_img: 4\n")
    for model in [folder, folder / "model_final.pkl"]:
        loaded = load(model)
        keys = ["rpn_nms_thresh", "max_size", "min_size", "rpn_pre_nms_top_n_test"]
        assert [loaded.found[key] for key in keys] == [0.1, 2, 3, 1000]
        assert loaded.given == {"box_detections_per_img": 4}
        assert loaded.warnings == []


def test_python_literals_and_lists_for_every_level(folder):
    config = """
MODEL:
  PIXEL_MEAN: !!python/tuple [1, 2, 3]
  ANCHOR_GENERATOR:
    SIZES: (16, 32.5)
    ASPECT_RATIOS: ((1.0,), (2.0,),)
  RPN:
    IN_FEATURES: ("p3", 'p4')
    NMS_THRESH: "5e-1"
"""
    found = load(with_base(folder, config)).found
    assert found["image_mean"] == [1, 2, 3]
    assert found["anchor_sizes"] == [[16, 32.5], [16, 32.5]]
    assert found["aspect_ratios"] == [[1], [2]]
    assert found["rpn_in_features"] == ["p3", "p4"]
    assert found["rpn_nms_thresh"] == 0.5


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("_BASE_: ../gone.yaml", "config.yaml': _BASE_: '../gone.yaml' is missing; copy it"),
        ("_BASE_: ./config.yaml", "break the cycle"),
        ("_BASE_: loop.yaml", "loop.yaml': _BASE_: '../model/config.yaml' leads back"),
        ("_BASE_: 0.yaml", "over 16 deep"),
        ("_BASE_: detectron2://Base.yaml", "is a URL, which Boxcar does not fetch"),
        ("_BASE_: [a, b]", "_BASE_: expected text"),
        ("MODEL: [", "not valid YAML"),
        ("MODEL: 3", "expected a mapping"),
        ("a: &a {MASK_ON: true}\nMODEL: {<<: *a}", "merge key"),
        ("MODEL: {MASK_ON: true}", "'build_resnet_backbone' (detectron2's default"),
        ("model: {_target_: detectron2.modeling.GeneralizedRCNN}", "LazyConfig"),
    ],
)
def test_a_config_that_cannot_be_followed(text, words, folder):
    (folder / "loop.yaml").write_text("_BASE_: ../model/config.yaml")
    for i in range(20):
        (folder / f"{i}.yaml").write_text(f"_BASE_: {i + 1}.yaml")
    (folder / "config.yaml").write_text(text)
    assert words in refusal(folder)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("VERSION", 1),
        ("INPUT.FORMAT", "YUV-BT.601"),
        ("MODEL.META_ARCHITECTURE", "ProposalNetwork"),
        ("MODEL.LOAD_PROPOSALS", True),
        ("MODEL.BACKBONE.NAME", "build_swint_fpn_backbone"),
        ("MODEL.RESNETS.NORM", "GN"),
        ("MODEL.RESNETS.RES5_DILATION", 2),
        ("MODEL.RESNETS.DEFORM_ON_PER_STAGE", [False, True, True, True]),
        ("MODEL.FPN.NORM", "LN"),
        ("MODEL.PROPOSAL_GENERATOR.NAME", "RRPN"),
        ("MODEL.ANCHOR_GENERATOR.NAME", "RotatedAnchorGenerator"),
        ("MODEL.RPN.HEAD_NAME", "MyHead"),
        ("MODEL.ROI_HEADS.NAME", "CascadeROIHeads"),
        ("MODEL.ROI_BOX_HEAD.NAME", "MyHead"),
        ("MODEL.ROI_BOX_HEAD.NORM", "GN"),
        ("MODEL.ROI_BOX_HEAD.POOLER_TYPE", "ROIPool"),
    ],
)
def test_what_boxcar_cannot_do_is_refused_by_name(key, value, folder):
    assert f"config.yaml': {key}" in refusal(with_base(folder, nested({key: value})))


def test_a_config_for_another_count_of_classes_is_refused(folder):
    (folder / "config.yaml").write_text(nested(SMALL | {"MODEL.ROI_HEADS.NUM_CLASSES": 80}))
    assert "NUM_CLASSES is 80, but the weights have 6" in refusal(folder)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (nested(SMALL | {"TEST.AUG.ENABLED": True}), "does not augment"),
        ("learning_rate: 0.1", "no MODEL section"),
    ],
    ids=["augmentation", "foreign"],
)
def test_a_doubtful_config_is_a_warning(text, words, folder):
    (folder / "config.yaml").write_text(text)
    (warning,) = load(folder).warnings
    assert words in warning


def test_naming_the_architecture_passes_over_a_lazy_config(folder):
    (folder / "config.yaml").write_text("model: {_target_: detectron2.modeling.GeneralizedRCNN}")
    assert load(folder, "--set", "architecture=detectron2").found == {}


def test_a_config_beside_other_weights_is_not_read(tmp_path):
    torch.save({"roi_heads.w": torch.ones(1)}, tmp_path / "model.pth")
    (tmp_path / "config.yaml").write_text("MODEL: [")
    assert load(tmp_path).warnings == []


@pytest.mark.parametrize(
    "wrap",
    [lambda model: model, torch.nn.DataParallel, lambda model: {"model": model}],
    ids=["bare", "parallel", "dictionary"],
)
def test_a_whole_model_is_refused_with_the_ways_to_save_it(wrap, folder):
    model = torch.nn.Module()
    model.proposal_generator = torch.nn.ModuleDict(
        {"rpn_head": torch.nn.ModuleDict({"objectness_logits": torch.nn.Conv2d(2, 3, 1)})}
    )
    model.roi_heads = torch.nn.Module()
    torch.save(wrap(model), folder / "model.pth")
    error = refusal(folder)
    assert "whole pickled detectron2 model" in error
    assert "boxcar.save(" in error
    assert "config.yaml" in error
    torch.save(model.state_dict(), folder / "model.pth")
    assert load(folder).found["architecture"] == "detectron2"
