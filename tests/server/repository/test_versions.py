import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import safetensors.torch
import torch
from grpc_health.v1 import health_pb2, health_pb2_grpc
from onnx.helper import make_node
from support.command import boxcar
from support.onnx_files import graph, port, save
from support.server import failure, pb, serve, wait_until
from support.triton import PROTOCOLS, Triton
from tritonclient.utils import InferenceServerException

SMALL = "min_size: 320\nmax_size: 480\nrpn_post_nms_top_n_test: 40\n"


class Repository:
    def __init__(self, root, weights):
        self.root = root
        self.weights = weights
        root.mkdir()

    def settings(self, version):
        """Each version calls a red cell by its own number."""
        return f"format: 1\n{SMALL}labels: [background, v{version}, white, plate]\n"

    def add(self, version, name="cells", weights=True, settings=True):
        folder = self.root / name / str(version)
        folder.mkdir(parents=True, exist_ok=True)
        if weights:
            os.link(self.weights, folder / "weights.pth")
        if settings:
            (folder / "model.yaml").write_text(self.settings(version))
        return folder

    def serve(self, *flags, interval="50ms"):
        return serve("--repository", self.root, "--watch-interval", interval, *flags)


@pytest.fixture
def repository(tmp_path, seeded_checkpoint):
    return Repository(tmp_path / "repository", seeded_checkpoint)


def version_of(server, image, model="cells"):
    reply = server.detect(image, model=model, labels=["1"])
    assert {found.label for found in reply.detections} == {f"v{reply.model_version}"}
    return reply.model_version


def test_the_newest_version_takes_over_under_load_and_removing_it_goes_back(repository, cells):
    repository.add(2)
    repository.add(9)
    (repository.root / "cells/11.partial").mkdir()
    with repository.serve() as server, ThreadPoolExecutor(3) as pool:

        def versions_until(last):
            seen = []
            wait_until(lambda: seen.append(version_of(server, cells)) or seen[-1] == last, 300)
            return seen

        assert version_of(server, cells) == 9
        clients = [pool.submit(versions_until, 10) for _ in range(3)]
        repository.add(10)
        assert all(set(client.result()) <= {9, 10} for client in clients)
        assert server.metric("boxcar_model_version", model="cells") == 10

        shutil.rmtree(repository.root / "cells/10")
        assert set(versions_until(9)) <= {9, 10}
        assert server.metric("boxcar_model_loads_total", status="ok") == 3


def test_a_half_copied_or_broken_version_leaves_the_old_one_and_says_why(repository, cells):
    repository.add(1)
    whole = repository.weights.read_bytes()
    with repository.serve() as server:
        triton = Triton(server, "http")

        def held_back(words):
            server.wait_for_log(
                f"version 2 is not loaded, and version 1 goes on serving: .*{words}", 60
            )
            wait_until(lambda: words in triton.index()["cells", "2"][1])
            assert version_of(server, cells) == 1

        folder = repository.add(2, weights=False, settings=False)
        (folder / "weights.pth").write_bytes(whole)
        held_back("no model.yaml yet")
        (folder / "weights.pth").write_bytes(whole[: len(whole) // 2])
        (folder / "model.yaml").write_text(repository.settings(2))
        held_back("weights.pth")
        (folder / "model.yaml").write_text("format: 1\nlabels: [one]\n")
        (folder / "weights.pth").write_bytes(whole)
        held_back("4 classes")
        (folder / "model.yaml").write_text(repository.settings(2))
        wait_until(lambda: version_of(server, cells) == 2)

        # Written over where it is served from.
        (folder / "weights.pth").write_bytes(b"junk")
        server.wait_for_log("version 2 is not loaded, and version 2 goes on serving")
        assert version_of(server, cells) == 2


def test_a_preallocated_file_or_a_cut_off_config_waits_until_it_is_whole(repository, cells):
    repository.add(1)
    state = torch.load(repository.weights)
    whole = safetensors.torch.save({name: value.contiguous() for name, value in state.items()})
    half, gap = len(whole) // 2, 1 << 20
    with repository.serve() as server:

        def held_back(version, words):
            server.wait_for_log(f"version {version} is not loaded, and version 1 .*{words}", 60)

        def add(version, data, config="{}"):
            folder = repository.add(version, weights=False, settings=False)
            (folder / "weights.safetensors").write_bytes(data)
            (folder / "config.json").write_text(config)
            (folder / "model.yaml").write_text(repository.settings(version))
            return folder

        for version, data in {
            2: whole[:half].ljust(len(whole), b"\0"),
            3: whole[:-200] + bytes(200),
            4: whole[:half] + bytes(gap) + whole[half + gap :],
        }.items():
            add(version, data)
            held_back(version, "only zeros")
        for version, config in {5: "", 6: '{"id2label": {"0": "}"}, "mod'}.items():
            folder = add(version, whole, config)
            held_back(version, "config.json.*cut off")
        assert version_of(server, cells) == 1
        (folder / "config.json").write_text("{}")
        wait_until(lambda: version_of(server, cells) == 6)

        # Zeros that are meant.
        pruned = whole[:-200] + bytes(200)
        checksum = add(7, pruned) / "weights.safetensors.sha256"
        checksum.write_text(
            f"SHA256 (weights.safetensors) = {hashlib.sha256(pruned).hexdigest()}\n"
        )
        server.wait_for_log("serving version 7", 60)


def test_it_is_not_ready_until_a_model_loads(repository):
    folder = repository.add(1, weights=False)
    with serve("--repository", repository.root, "--watch-interval", "50ms", ready=False) as server:
        server.wait_for_log("Not ready until", 60)
        assert [server.http("GET", path).status for path in ("/healthz", "/readyz")] == [200, 503]
        health = health_pb2_grpc.HealthStub(server.channel)
        watch = health.Watch(health_pb2.HealthCheckRequest(), timeout=120)
        assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        os.link(repository.weights, folder / "weights.pth")
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        assert server.http("GET", "/readyz").status == 200


def test_a_root_that_is_a_link_is_followed_when_it_is_repointed(repository, cells, tmp_path):
    repository.add(2)
    other = Repository(tmp_path / "other", repository.weights)
    other.add(1)
    link = tmp_path / "current"
    link.symlink_to(repository.root)
    with serve("--repository", link, "--watch-interval", "50ms") as server:
        assert version_of(server, cells) == 2
        (tmp_path / "next").symlink_to(other.root)
        (tmp_path / "next").replace(link)
        wait_until(lambda: version_of(server, cells) == 1)
        assert list(Triton(server, "grpc").index()) == [("cells", "1")]


def test_a_graph_that_cannot_run_or_is_not_marked_replaces_nothing(repository):
    def add(version, row, settings="output_form: tensors"):
        folder = repository.add(version, weights=False, settings=False)
        nodes = [
            make_node("Add", ["x", "row"], ["at"]),
            make_node("Gather", ["table", "at"], ["y"]),
        ]
        ports = [port("x", ["n"], "int64")], [port("y", ["n"])]
        save(folder / "model.onnx", graph(nodes, *ports, row=row, table=np.ones(4, "float32")))
        (folder / "model.yaml").write_text(f"format: 1\n{settings}")

    add(1, 0)
    with repository.serve() as server:
        add(2, 9)
        server.wait_for_log("version 2 is not loaded.*made-up inputs", 60)
        add(3, 0, settings="")
        server.wait_for_log("version 3 is not loaded.*output_form: tensors", 60)
        assert server.metric("boxcar_model_version") == 1


def test_a_start_falls_back_to_a_version_that_loads_and_outlives_bad_folders(
    repository, cells, served_models
):
    repository.add(1)
    repository.add(2, weights=False)
    repository.add(1, "quick")
    (repository.root / "flat").mkdir()
    with repository.serve(served_models / "quick") as server:
        assert version_of(server, cells) == 1
        index = Triton(server, "grpc").index()
        assert "no weights file" in index["cells", "2"][1]
        assert "flat/1" in index["flat", ""][1]
        assert "quick: not loading it from the repository: a MODEL argument" in server.log()

        moved = repository.root.rename(repository.root.with_name("away"))
        server.wait_for_log("The models stay as they are")
        assert version_of(server, cells) == 1
        moved.rename(repository.root)
        shutil.rmtree(repository.root / "cells")
        server.wait_for_log("cells: unloaded")
        assert failure(server.detect, cells, model="cells")[0] == grpc.StatusCode.NOT_FOUND
        assert not server.metric("boxcar_model_info", model="cells")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_calls_load_and_unload_and_the_memory_comes_back(repository, cells, protocol):
    with repository.serve("--allow-model-changes", interval=0) as server:
        triton = Triton(server, protocol)

        def resident():
            return server.metric("boxcar_process_resident_memory_bytes")

        empty = resident()
        assert (
            triton.is_server_ready() and not server.stub.ListModels(pb.ListModelsRequest()).models
        )
        repository.add(1)
        assert triton.index() == {("cells", "1"): ("UNAVAILABLE", "not loaded yet")}
        triton.load_model("cells")
        assert version_of(server, cells) == 1
        loaded = resident()

        repository.add(2, settings=False)
        with pytest.raises(
            InferenceServerException, match=r"version 1 is being served: .*model\.yaml"
        ):
            triton.load_model("cells")
        with pytest.raises(InferenceServerException, match="put them in the repository"):
            triton.load_model("cells", config="{}")

        under_way = server.start_detects(cells, 8)
        wait_until(lambda: server.in_progress() + sum(call.done() for call in under_way) >= 8)
        triton.unload_model("cells")
        assert all(call.result().detections for call in under_way)
        assert triton.index()["cells", "1"] == ("UNAVAILABLE", "unloaded")
        wait_until(lambda: resident() - empty < (loaded - empty) / 3)


def test_watching_leaves_a_model_that_a_call_unloaded(repository):
    repository.add(1)
    with repository.serve("--allow-model-changes") as server:
        triton = Triton(server, "grpc")
        triton.unload_model("cells")
        repository.add(2)
        repository.add(1, "later")
        server.wait_for_log("later: serving")
        assert not triton.is_model_ready("cells")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_nothing_reaches_outside_the_repository(repository, tmp_path, protocol):
    outside = Repository(tmp_path / "outside", repository.weights).add(1)
    root = repository.root
    (root / "linked_model").symlink_to(outside.parent)
    (root / "linked_version").mkdir()
    (root / "linked_version/1").symlink_to(outside)
    (repository.add(1, "linked_file", weights=False) / "weights.pth").symlink_to(repository.weights)
    for name, path in [
        ("whole", outside / "weights.pth"),
        ("up", "../../../outside/cells/1/weights.pth"),
    ]:
        (repository.add(1, name, weights=False) / "model.yaml").write_text(
            f"format: 1\nweights: {path}\n"
        )
    escapes = [path.name for path in root.iterdir()]
    os.link(repository.weights, root / "shared.pth")
    (repository.add(1, "inside", weights=False) / "weights.pth").symlink_to("../../shared.pth")

    with repository.serve("--allow-model-changes", interval=0) as server:
        triton = Triton(server, protocol)
        for name in escapes:
            with pytest.raises(InferenceServerException, match="outside the repository"):
                triton.load_model(name)
        for name in ["../outside/cells", str(outside.parent), "absent"]:
            with pytest.raises(
                InferenceServerException, match=r"cannot name|has no model|no route"
            ):
                triton.load_model(name)
        assert server.http("POST", "/v2/repository/models/..%2Foutside%2Fcells/load").status == 400
        assert [key for key, (state, _) in triton.index().items() if state == "READY"] == [
            ("inside", "1")
        ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_model_yaml_passes_as_people_save_it(repository, cells, encoding):
    labels = ["007", "yes", "白血球", "صفيحة 🩸"]
    listed = "".join(f"  - {label}\n" for label in labels)
    text = f"format: 1\n{SMALL}labels:\n{listed}batching:\n  max_queue: 9\n"
    folder = repository.add(1, settings=False)
    (folder / "model.yaml").write_text(text, encoding, newline="\r\n")
    with repository.serve() as server:
        assert server.http("GET", "/v1/models").json()["models"][0]["labels"] == labels
        assert {found.label for found in server.detect(cells, labels=["yes"]).detections} == {"yes"}


def test_wrong_flags_are_refused(repository):
    repository.add(1)
    ports = ["--grpc-port", 0, "--http-port", 0]
    assert "needs --repository" in boxcar("serve", "--allow-model-changes", status=2).stderr
    assert (
        "not a folder"
        in boxcar("serve", "--repository", repository.weights, *ports, status=1).stderr
    )
    assert "--repository" in boxcar("serve", repository.root, *ports, status=1).stderr
