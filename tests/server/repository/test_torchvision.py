"""torchvision:BUILDER, against a stand-in for its download site, with torch.hub as the oracle."""

import shutil

import pytest
import torch
from support.loading import COCO_RESNET50, assert_same_weights, load, refusal
from torchvision.models import get_model_weights, list_models

MODEL = "torchvision:fasterrcnn_resnet50_fpn"
FILE = "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth"


@pytest.fixture(autouse=True)
def published(storage):
    storage.files[f"/{FILE}"] = COCO_RESNET50


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/torch/hub/checkpoints"


@pytest.mark.parametrize("builder", list_models(include=["*rcnn_*", "retinanet_*"]))
def test_each_builder_has_torchvisions_file_and_labels(builder, storage, env, cache):
    weights = get_model_weights(builder).DEFAULT
    file = weights.url.rsplit("/", 1)[1]
    storage.files.clear()
    assert f"HTTP 404 for '{file}'" in refusal(f"torchvision:{builder}", env=env)
    assert [request.path for request in storage.requests] == [f"/{file}"]

    torch.save({"a.weight": torch.ones(1)}, cache / file)
    loaded = load(f"torchvision:{builder}", env=env)
    assert loaded.found == {
        "architecture": builder,
        "labels": weights.meta["categories"],
        "batch_norm_eps": 0 if builder.endswith("_resnet50_fpn") else 1e-5,
        **({"keypoint_names": "coco"} if "keypoint_names" in weights.meta else {}),
    }
    assert "is not the file that torchvision publishes" in loaded.warnings[0]


def test_torch_uses_what_boxcar_downloaded_and_the_reverse(
    storage, env, cache, tmp_path, monkeypatch
):
    def python_load():
        url = f"{storage.url}/{FILE}"
        return torch.hub.load_state_dict_from_url(url, check_hash=True, progress=False)

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / ".cache/torch"))
    loaded = load(MODEL, env=env)
    assert loaded.warnings == []
    assert loaded.progress[-1] == [FILE, len(COCO_RESNET50), len(COCO_RESNET50), True]
    assert_same_weights(loaded, python_load())
    assert len(storage.requests) == 1

    shutil.rmtree(cache)
    expected = python_load()
    storage.stop()
    assert_same_weights(load(MODEL, env=env), expected)


@pytest.mark.parametrize(
    ("variables", "place"),
    [({"XDG_CACHE_HOME": "~/x"}, "x/torch"), ({"XDG_CACHE_HOME": "~/x", "TORCH_HOME": "~/t"}, "t")],
)
def test_variables_move_the_cache(variables, place, env, tmp_path):
    load(MODEL, env=env | variables)
    assert list(tmp_path.rglob(FILE)) == [tmp_path / place / "hub/checkpoints" / FILE]


def test_a_download_that_gave_up_is_resumed_by_the_next_run(storage, env, cache):
    storage.faults = ["drop", 503, 503, 503]
    assert "run the command again to resume" in refusal(MODEL, env=env)
    assert not (cache / FILE).exists()
    load(MODEL, env=env)
    assert storage.requests[-1].range == f"bytes={len(COCO_RESNET50) // 2}-"
    assert (cache / FILE).read_bytes() == COCO_RESNET50


def test_a_whole_file_that_was_never_renamed_is_kept(storage, env, cache):
    cache.mkdir(parents=True)
    (cache / f"{FILE}.incomplete").write_bytes(COCO_RESNET50)
    assert load(MODEL, env=env).warnings == []
    assert [request.range for request in storage.requests] == [f"bytes={len(COCO_RESNET50)}-"]


def test_a_file_that_fails_its_checksum_never_enters_the_cache(storage, env, cache):
    storage.faults = ["corrupt"] * 2
    assert "failed its checksum twice" in refusal(MODEL, env=env)
    assert list(cache.glob("fasterrcnn*")) == []


def test_a_file_damaged_in_the_cache_is_named_with_its_cure(env, cache):
    cache.mkdir(parents=True)
    (cache / FILE).write_bytes(COCO_RESNET50[:-9])
    error = refusal(MODEL, env=env)
    assert str(cache / FILE) in error
    assert "delete this cached copy" in error


def test_given_settings_win_and_the_hubs_token_is_not_sent(storage, env):
    loaded = load(MODEL, "--set", "batch_norm_eps=0.5", env=env | {"HF_TOKEN": "private"})
    assert loaded.given == {"batch_norm_eps": 0.5}
    assert [request.token for request in storage.requests] == [None]


def test_a_proxy_is_used(hub, storage, env):
    storage.files[f"{hub.url}/{FILE}"] = COCO_RESNET50
    load(MODEL, env=env | {"BOXCAR_TORCHVISION_MIRROR": hub.url, "http_proxy": storage.url})
    assert (len(storage.requests), len(hub.requests)) == (1, 0)


def test_mistakes_cost_no_download(storage, env):
    assert "did you mean 'fasterrcnn_resnet50_fpn'" in refusal(MODEL[:-1], env=env)
    assert "did you mean 'min_size'" in refusal(MODEL, "--set", "minsize=1", env=env)
    assert storage.requests == []
