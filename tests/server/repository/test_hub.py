"""hf:OWNER/NAME, against a stand-in for the hub, with huggingface_hub as the oracle."""

import hashlib
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from filelock import FileLock
from huggingface_hub import hf_hub_download, scan_cache_dir
from huggingface_hub.utils._shared_blobs import publish_blob_to_shared_store
from onnx.helper import make_node
from support import onnx_files
from support.loading import PROBE, assert_same_weights, environment, load, refusal
from support.paths import BOXCAR

WEIGHTS = {"a.weight": torch.arange(300_000.0)}
DATA = safetensors.torch.save(WEIGHTS)
ETAG = hashlib.sha256(DATA).hexdigest()
NEWER = {"a.weight": torch.ones(1000)}
CONFIG = {"model_type": "detr", "transformers_version": "5.0.0", "id2label": {0: "cat", 1: "dog"}}
FILES = {
    "config.json": CONFIG,
    "preprocessor_config.json": {"size": {"shortest_edge": 300, "longest_edge": 500}},
    "model.safetensors": DATA,
    "pytorch_model.bin": b"never needed",
}
FOLDER = "models--acme--tiny"


@pytest.fixture(autouse=True)
def commit(hub):
    return hub.publish(FILES)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/huggingface/hub"


@pytest.fixture
def python_download(hub, cache):
    return partial(hf_hub_download, hub.repository, endpoint=hub.url, cache_dir=cache, token=False)


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def ranges(site):
    return [request.range for request in site.downloads()]


def test_it_downloads_the_weights_and_settings_and_nothing_else(hub, storage, env):
    loaded = load(hub.model, env=env)
    assert_same_weights(loaded, WEIGHTS)
    assert (loaded.found["labels"], loaded.found["min_size"]) == (["cat", "dog"], 300)
    assert loaded.warnings == loaded.notices == []
    assert len(storage.requests) == 1


def test_progress_rises_to_the_files_size_and_then_ends(hub, storage, env):
    storage.faults = ["slow"]
    steps = [s[1:] for s in load(hub.model, env=env).progress if s[0] == "model.safetensors"]
    done = [step[0] for step in steps]
    assert done == sorted(done)
    assert len({count for count in done if 0 < count < len(DATA)}) >= 2
    assert {step[1] for step in steps} == {len(DATA)}
    assert [step for step in steps if step[2]] == steps[-1:] == [[len(DATA), len(DATA), True]]


def test_progress_can_be_turned_off(hub, env):
    assert load(hub.model, env=env | {"HF_HUB_DISABLE_PROGRESS_BARS": 1}).progress == []


def test_the_command_says_what_it_downloads(hub, env):
    command = [BOXCAR, "inspect", hub.model]
    result = subprocess.run(command, env=environment(env), capture_output=True, text=True)
    assert "downloading 'model.safetensors', 1." in result.stderr


def test_the_cache_is_laid_out_as_huggingface_hub_lays_it_out(
    hub, env, cache, python_download, tmp_path
):
    def contents(root):
        return {
            path.relative_to(root): path.readlink() if path.is_symlink() else path.read_bytes()
            for path in (root / FOLDER).rglob("*")
            if path.is_file()
        }

    load(hub.model, env=env)
    for name in ("config.json", "preprocessor_config.json", "model.safetensors"):
        python_download(name, cache_dir=tmp_path / "theirs")
    for name in ("model.yaml", "adapter_config.json", "labels.txt"):
        with pytest.raises(Exception, match="404"):
            python_download(name, cache_dir=tmp_path / "theirs")
    assert contents(cache) == contents(tmp_path / "theirs")
    scanned = scan_cache_dir(cache)
    assert [repo.repo_id for repo in scanned.repos] == [hub.repository]
    assert scanned.warnings == []


@pytest.mark.parametrize("offline", [0, 1])
def test_it_uses_what_python_downloaded(offline, hub, storage, env, python_download):
    for name in ("config.json", "model.safetensors"):
        python_download(name)
    storage.requests.clear()
    assert_same_weights(load(hub.model, env=env | {"HF_HUB_OFFLINE": offline}), WEIGHTS)
    assert storage.requests == []


def test_a_second_load_only_asks_for_the_commit(hub, env):
    load(hub.model, env=env)
    hub.requests.clear()
    assert load(hub.model, env=env).progress == []
    assert [request.method for request in hub.requests] == ["HEAD"]


@pytest.mark.parametrize("variable", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_offline_it_asks_nothing_and_needs_the_cache(variable, hub, env):
    error = refusal(hub.model, env=env | {variable: "True"})
    assert "not in the cache" in error
    assert variable in error
    assert hub.requests == []
    load(hub.model, env=env)
    hub.requests.clear()
    loaded = load(hub.model, env=env | {variable: "1"})
    assert_same_weights(loaded, WEIGHTS)
    assert loaded.found["min_size"] == 300
    assert hub.requests == loaded.warnings == []


@pytest.mark.parametrize("trouble", ["gone", "failing", "silent"])
def test_the_cached_copy_is_used_when_the_hub_is_not_there(trouble, hub, env):
    load(hub.model, env=env)
    hub.refusal, hub.silent = (503, ""), trouble == "silent"
    if trouble == "gone":
        hub.stop()
    started = time.monotonic()
    loaded = load(hub.model, env=env | {"HF_HUB_ETAG_TIMEOUT": 1})
    assert time.monotonic() - started < 8
    assert_same_weights(loaded, WEIGHTS)
    assert "using the cached copy" in loaded.warnings[0]


def test_with_no_hub_and_no_copy_the_error_names_the_host(hub, env):
    hub.stop()
    error = refusal(hub.model, env=env)
    assert error.startswith(f"{hub.model}: no answer from {hub.url}")
    assert "check the network" in error


def test_a_new_commit_is_followed_and_unchanged_files_are_not_fetched(hub, storage, env):
    load(hub.model, env=env)
    hub.publish(FILES | {"config.json": CONFIG | {"id2label": {0: "bird"}}})
    assert load(hub.model, env=env).found["labels"] == ["bird"]
    assert load(hub.model, env=env | {"HF_HUB_OFFLINE": 1}).found["labels"] == ["bird"]
    assert len(storage.downloads()) == 1


def test_an_update_that_fails_leaves_the_earlier_copy_whole(hub, storage, env):
    load(hub.model, env=env)
    config = CONFIG | {"id2label": {0: "bird"}}
    hub.publish({"config.json": config, "model.safetensors": safetensors.torch.save(NEWER)})
    storage.faults = ["corrupt"] * 2
    for offline in (0, 1):
        loaded = load(hub.model, env=env | {"HF_HUB_OFFLINE": offline})
        assert_same_weights(loaded, WEIGHTS)
        assert loaded.found["labels"] == ["cat", "dog"]


def test_a_revision_is_a_branch_or_a_commit(hub, env, commit, python_download):
    hub.publish({"model.safetensors": safetensors.torch.save(NEWER)}, "refs/pr/1")
    assert_same_weights(load(f"{hub.model}@refs/pr/1", env=env), NEWER)
    path = python_download("model.safetensors", revision="refs/pr/1", local_files_only=True)
    assert hub.refs["refs/pr/1"] in path

    assert_same_weights(load(f"{hub.model}@{commit}", env=env), WEIGHTS)
    hub.requests.clear()
    assert_same_weights(load(f"{hub.model}@{commit}", env=env), WEIGHTS)
    assert hub.requests == []
    assert "no branch, tag or commit 'v9'" in refusal(f"{hub.model}@v9", env=env)


def test_a_renamed_repository_is_followed(env):
    assert_same_weights(load("hf:acme/former-name", env=env), WEIGHTS)


def test_a_repository_may_name_its_weights_in_model_yaml(hub, env):
    hub.publish({"runs/best one.safetensors": DATA})
    assert "--set weights=FILE" in refusal(hub.model, env=env)
    settings = {"format": 1, "weights": "runs/best one.safetensors", "min_size": 99}
    hub.publish({"runs/best one.safetensors": DATA, "model.yaml": settings})
    loaded = load(hub.model, env=env)
    assert_same_weights(loaded, WEIGHTS)
    assert loaded.given == {"min_size": 99}
    assert "outside the repository" in refusal(hub.model, "--set", "weights=../a.pth", env=env)


def test_another_kind_of_model_is_refused_before_its_weights_are_fetched(hub, storage, env):
    hub.publish(FILES | {"config.json": CONFIG | {"model_type": "owlvit"}})
    assert "its model_type is 'owlvit'" in refusal(hub.model, env=env)
    assert storage.requests == []


@pytest.mark.parametrize(
    ("status", "code", "cure"),
    [(401, "RepoNotFound", "check its name, and set HF_TOKEN"), (403, "GatedRepo", "its terms")],
)
def test_a_refusal_names_its_cure(status, code, cure, hub, env):
    hub.refusal = (status, code)
    assert cure in refusal(hub.model, env=env)
    assert len(hub.requests) == 1


def test_a_dropped_connection_is_resumed_for_as_long_as_it_gains_ground(hub, storage, env):
    storage.faults = ["drop"] * 5
    loaded = load(hub.model, env=env)
    assert_same_weights(loaded, WEIGHTS)
    assert ranges(storage)[:2] == [None, f"bytes={len(DATA) // 2}-"]
    assert len(set(ranges(storage))) == 6
    assert "retrying" in loaded.notices[0]
    assert "secret" not in str(loaded.notices)


@pytest.mark.parametrize(
    "faults", [["drop", "no ranges"], [503, 429, None], ["corrupt", None], ["stall", None]], ids=str
)
def test_a_download_outlasts(faults, hub, storage, env):
    storage.faults = list(faults)
    assert_same_weights(load(hub.model, env=env | {"HF_HUB_DOWNLOAD_TIMEOUT": 1}), WEIGHTS)
    assert len(storage.downloads()) == len(faults)


@pytest.mark.parametrize("form", ["seconds", "date", "ratelimit", "storage"])
def test_a_rate_limit_is_waited_out(form, hub, storage, env):
    site = storage if form == "storage" else hub
    site.limited_until = time.time() + 3
    site.limit_headers = {
        "date": {"Retry-After": formatdate(site.limited_until + 1, usegmt=True)},
        "ratelimit": {"RateLimit": '"resolvers";r=0;t=3'},
    }.get(form, {"Retry-After": 3})
    loaded = load(hub.model, env=env)
    assert_same_weights(loaded, WEIGHTS)
    assert site.requests.count(site.requests[0]) <= 2


def test_a_rate_limit_too_long_to_wait_out_says_when_it_ends(hub, env):
    hub.limited_until, hub.limit_headers = time.time() + 3600, {"Retry-After": 3600}
    assert "no more requests for 3600 s" in refusal(hub.model, env=env)
    assert len(hub.requests) == 1


def test_an_expired_token_is_no_bar_to_a_public_model(hub, env):
    hub.expired_token = "old"
    loaded = load(hub.model, env=env | {"HF_TOKEN": "old"})
    assert_same_weights(loaded, WEIGHTS)
    assert "refuses your token" in str(loaded.notices)
    assert "token is valid" in refusal("hf:acme/private", env=env | {"HF_TOKEN": "old"})


@pytest.mark.parametrize("shared", [["data"], ["model.onnx"], ["data", "model.onnx"]], ids=str)
def test_external_data_is_found_among_shared_blobs(shared, hub, cache, python_download, tmp_path):
    x = np.arange(1000, dtype=np.float32)
    ports = [onnx_files.port("x", [1000])], [onnx_files.port("y", [1000])]
    graph = onnx_files.graph([make_node("Add", ["x", "w"], ["y"])], *ports, w=x)
    onnx_files.save(tmp_path / "model.onnx", graph, save_as_external_data=True, location="data")
    names = ["data", "model.onnx"]
    hub.publish({f"onnx/{name}": (tmp_path / name).read_bytes() for name in names})
    paths = {name: Path(python_download(f"onnx/{name}")) for name in names}
    for name in shared:
        blob = paths[name].resolve()
        publish_blob_to_shared_store(
            blob_path=str(blob),
            xet_hash=blob.name,
            cache_dir=cache,
            expected_size=blob.stat().st_size,
        )
        assert paths[name].resolve().is_relative_to(cache / "blobs")
    np.testing.assert_array_equal(onnx_files.run(paths["model.onnx"], {"x": x})[0], 2 * x)

    paths["data"].unlink()
    paths["data"].symlink_to(tmp_path / "data")
    assert "outside the model's folder" in onnx_files.refusal(paths["model.onnx"], {"x": x})


def test_a_killed_download_is_resumed_by_the_next_process(hub, storage, env, cache):
    storage.faults = ["stall"]
    part = cache / FOLDER / "blobs" / f"{ETAG}.incomplete"
    with subprocess.Popen([PROBE, hub.model], env=environment(env)) as process:
        try:
            wait_for(lambda: part.exists() and part.stat().st_size == len(DATA) // 2)
        finally:
            process.send_signal(signal.SIGKILL)
    assert "not in the cache" in refusal(hub.model, env=env | {"HF_HUB_OFFLINE": 1})
    assert_same_weights(load(hub.model, env=env), WEIGHTS)
    assert ranges(storage) == [None, f"bytes={len(DATA) // 2}-"]
    assert not part.exists()


def test_a_cancelled_download_stops_and_keeps_its_bytes(hub, storage, env, cache):
    storage.faults = ["stall"]
    assert "again to resume" in refusal(hub.model, "--cancel-after", 10_000, env=env)
    kept = (cache / FOLDER / "blobs" / f"{ETAG}.incomplete").stat().st_size
    assert 10_000 < kept < len(DATA)
    assert_same_weights(load(hub.model, env=env), WEIGHTS)
    assert ranges(storage) == [None, f"bytes={kept}-"]


@pytest.mark.parametrize("length", [1000, len(DATA), 2 * len(DATA)])
def test_wrong_bytes_from_an_earlier_run_are_thrown_away(length, hub, env, cache):
    (cache / FOLDER / "blobs").mkdir(parents=True)
    (cache / FOLDER / "blobs" / f"{ETAG}.incomplete").write_bytes(bytes(length))
    assert_same_weights(load(hub.model, env=env), WEIGHTS)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_file_that_fails_its_checksum_never_enters_the_cache(name, hub, storage, env, cache):
    hub.publish({name: FILES[name]})
    (hub if name == "config.json" else storage).faults = ["corrupt"] * 2
    error = refusal(hub.model, env=env)
    assert f"'{name}' from {hub.url} failed its checksum twice" in error
    assert list((cache / FOLDER / "blobs").iterdir()) == []


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_file_damaged_in_the_cache_is_named_and_the_cure_works(name, hub, env, cache, commit):
    load(hub.model, env=env)
    path = cache / FOLDER / "snapshots" / commit / name
    path.write_bytes(path.read_bytes()[:-9])
    assert f"'{path}' is damaged; delete it" in refusal(hub.model, env=env)
    path.unlink()
    assert_same_weights(load(hub.model, env=env), WEIGHTS)


def test_it_waits_for_the_lock_that_python_takes(hub, storage, env, cache):
    lock = cache / ".locks" / FOLDER / f"{ETAG}.lock"
    lock.parent.mkdir(parents=True)
    with ThreadPoolExecutor() as pool:
        with FileLock(lock):
            loads = [pool.submit(load, hub.model, env=env) for _ in range(3)]
            wait_for(lambda: sum("safetensors" in request.path for request in hub.requests) == 3)
            time.sleep(0.3)
            assert storage.requests == []
        for loading in loads:
            assert_same_weights(loading.result(), WEIGHTS)
    assert any("waiting for another process" in str(one.result().notices) for one in loads)
    assert len(storage.downloads()) == 1


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({"XDG_CACHE_HOME": "~/x"}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "$HOME/h"}, "h/hub"),
        ({"HF_HOME": "~/h", "HUGGINGFACE_HUB_CACHE": "${HOME}/old"}, "old"),
        ({"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HUB_CACHE": "relative"}, "relative"),
    ],
)
def test_variables_move_the_cache(variables, place, hub, env, tmp_path):
    load(hub.model, env=env | variables, cwd=tmp_path)
    assert list(tmp_path.rglob(ETAG)) == [tmp_path / place / FOLDER / "blobs" / ETAG]


def test_a_cache_that_cannot_be_written_is_named(hub, env, tmp_path):
    (tmp_path / "file").touch()
    error = refusal(hub.model, env=env | {"HF_HOME": tmp_path / "file"})
    assert f"cannot write '{tmp_path}/file/" in error
    assert "HF_HOME" in error


@pytest.mark.parametrize(
    ("variables", "sent"),
    [
        ({}, "Bearer saved"),
        ({"HF_TOKEN": "chosen"}, "Bearer chosen"),
        ({"HF_TOKEN_PATH": "~/other"}, "Bearer other"),
        ({"HF_TOKEN": "chosen", "HF_HUB_DISABLE_IMPLICIT_TOKEN": 1}, None),
    ],
)
def test_the_token_goes_to_the_hub_alone(variables, sent, hub, storage, env, cache, tmp_path):
    cache.mkdir(parents=True)
    (cache.parent / "token").write_text("saved\n")
    (tmp_path / "other").write_text("other")
    load(hub.model, env=env | variables)
    assert {request.token for request in hub.requests} == {sent}
    assert {request.token for request in storage.requests} == {None}


@pytest.mark.parametrize(
    ("variable", "value"), [("HF_ENDPOINT", "127.0.0.1"), ("HF_HUB_ETAG_TIMEOUT", "10s")]
)
def test_a_wrong_variable_is_named(variable, value, hub, env):
    assert f"{variable} must" in refusal(hub.model, env=env | {variable: value})


def test_a_site_that_is_not_a_hub_is_called_that(storage, hub, env):
    storage.files["/acme/tiny/resolve/main/model.yaml"] = b"<html>Please sign in</html>"
    assert "check HF_ENDPOINT" in refusal(hub.model, env=env | {"HF_ENDPOINT": storage.url})
