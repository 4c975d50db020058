"""`boxcar serve --device cuda` on the emulated GPU, from the socket to the kernels."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support.gpu import ON_GPU, detect_on_gpu, emulated
from support.oracles import upright
from support.parity import agreement, assert_parity, records
from support.preprocessing import v2_steps
from support.server import as_dicts, failure, serve, wait_until
from torchvision.transforms.v2 import functional

SMALL = {"min_size": 128, "max_size": 192, "rpn_post_nms_top_n_test": 20}
LARGER = {"min_size": 352, "max_size": 500, "rpn_post_nms_top_n_test": 50}
TRANSFORMS = [{"resize": {"size": 400}}, {"pad": {"padding": [3, 8], "padding_mode": "reflect"}}]


def model_folder(root, weights, sizes):
    (root / "weights.pth").symlink_to(weights)
    (root / "model.yaml").write_text(json.dumps({"format": 1, "transforms": TRANSFORMS} | sizes))
    return root


def five_and_a_tall_one(photos, folder):
    upright(photos[5]).rotate(90, expand=True).save(folder / "tall.png")
    return [*photos[:5], folder / "tall.png"]


def detections_through_transforms(model, photos):
    found = []
    for photo in photos:
        image = functional.pil_to_tensor(upright(photo))
        resized = (steps := v2_steps(TRANSFORMS))[0](image)
        with torch.no_grad():
            (output,) = model([steps[1](resized) / 255])
        scale = torch.tensor([image.shape[i] / resized.shape[i] for i in (2, 1, 2, 1)])
        boxes = (output["boxes"] - torch.tensor([3, 8, 3, 8])) * scale
        output["boxes"] = boxes.clamp(torch.zeros(4), torch.tensor(image.shape[:0:-1] * 2))
        found.append(records(output))
    return found


@pytest.fixture(scope="module")
def folder(seeded_checkpoint, tmp_path_factory):
    return model_folder(tmp_path_factory.mktemp("cells"), seeded_checkpoint, SMALL)


@pytest.fixture(scope="module")
def photos(vga_photos, tmp_path_factory):
    return five_and_a_tall_one(vga_photos, tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="module")
def expected(seeded_rcnn, photos):
    return detections_through_transforms(seeded_rcnn(**SMALL), photos)


def ask_at_once(server, photos):
    with ThreadPoolExecutor(len(photos)) as pool:
        return list(pool.map(server.detect, photos))


def test_concurrent_clients_get_pytorchs_boxes_through_transforms(folder, photos, expected):
    with serve(folder, *ON_GPU, env=emulated()) as server:
        warm = server.metric("boxcar_gpu_graph_launches_total")
        assert warm == 3, "each worker has recorded a graph, and one has replayed it"
        replies = ask_at_once(server, photos * 2)
        assert_parity([as_dicts(reply) for reply in replies], expected * 2, 0.05)
        assert server.metric("boxcar_batch_size_count") < len(replies), "nothing was batched"

        def gpu(name):
            return server.metric(f"boxcar_gpu_{name}", device="cuda:0")

        alone = [as_dicts(server.detect(photo)) for photo in photos[:3]]
        assert_parity(alone, expected[:3], 0.05)
        assert gpu("graph_launches_total") > warm
        assert gpu("busy_seconds_total") > 0
        assert 70e6 < gpu("memory_allocated_bytes") <= gpu("memory_used_bytes")
        assert gpu("memory_used_bytes") < gpu("memory_size_bytes")
        assert server.metric("boxcar_model_info", device="cuda:0", precision="f32") == 1


def test_several_gpus_serve_one_model(folder, photos, expected):
    flags = ("--device", "cuda:2,0", "--workers", 2, "--max-batch-size", 1)
    with serve(folder, *flags, env=emulated(gpus=3)) as server:

        def busy():
            samples = [s for s in server.samples() if s.name == "boxcar_gpu_busy_seconds_total"]
            return {sample.labels["device"]: sample.value for sample in samples}

        before = busy()
        assert sorted(before) == ["cuda:0", "cuda:2"]
        assert_parity([as_dicts(reply) for reply in ask_at_once(server, photos)], expected, 0.05)
        assert all(seconds > before[device] for device, seconds in busy().items())
        assert server.http("GET", "/v1/models").json()["models"][0]["device"] == "cuda:2,0"


def test_planning_a_new_shape_holds_up_no_other_request(folder, photos, tmp_path):
    machine = emulated(slow_plan=tmp_path / "slow")
    with serve(folder, *ON_GPU, "--workers", 1, "--threads", 2, env=machine) as server:
        usual = as_dicts(server.detect(photos[0]))
        (tmp_path / "slow").touch()
        (tall,) = server.start_detects(photos[-1].read_bytes(), 1)
        wait_until(server.in_progress)
        assert as_dicts(server.detect(photos[0], timeout=60)) == usual
        assert not tall.done()
        (tmp_path / "slow").unlink()
        assert as_dicts(tall.result())


def test_a_batch_that_does_not_fit_is_split(seeded_rcnn, photos, tmp_path):
    # A narrow head, since loading a weight takes room for two copies of it.
    weights, head = seeded_rcnn().state_dict(), "roi_heads.box_head."
    for name in ("fc6.weight", "fc6.bias"):
        weights[head + name] = weights[head + name][:32]
    weights[head + "fc7.weight"] = weights[head + "fc7.weight"][:, :32]
    torch.save(weights, tmp_path / "weights.pth")
    (tmp_path / "model.yaml").write_text(json.dumps({"format": 1} | LARGER))

    def answers(**machine):
        with serve(tmp_path, *ON_GPU, "--workers", 1, env=emulated(**machine)) as server:
            for_one = server.metric("boxcar_gpu_memory_allocated_bytes")
            found = [as_dicts(reply) for reply in ask_at_once(server, photos[:4])]
            return found, server.metric("boxcar_batch_size_count"), for_one

    found, batches, for_one = answers()
    assert batches < 4
    assert all(found)
    split, batches, _ = answers(mib=int(for_one / 2**20) + 3)
    assert batches == 4
    assert agreement(split, found, 0.05)[0] == 1


def test_an_image_that_could_never_fit_is_refused_and_the_rest_go_on(
    seeded_checkpoint, photos, tmp_path
):
    upright(photos[0]).resize((4000, 4)).save(tmp_path / "thin.png")
    sizes = (
        "--set",
        "min_size=64",
        "--set",
        "max_size=64000",
        "--set",
        "rpn_post_nms_top_n_test=9",
    )
    with serve(seeded_checkpoint, *ON_GPU, *sizes, env=emulated(mib=150)) as server:
        _, message = failure(server.detect, tmp_path / "thin.png")
        assert "the GPU has 150" in message
        server.detect(photos[0])


def test_a_gpu_that_fails_for_good_fails_the_health_checks(folder, photos, tmp_path):
    with serve(folder, *ON_GPU, "--max-queue", 1, env=emulated(fault=tmp_path / "fault")) as server:
        assert server.http("GET", "/healthz").status == 200
        (tmp_path / "fault").touch()
        assert "an illegal address" in failure(server.detect, photos[0])[1]
        for route in ("/healthz", "/readyz"):
            reply = server.http("GET", route)
            assert (reply.status, b"restart the server" in reply.body) == (503, True)


@pytest.mark.long
def test_half_precision_keeps_parity_on_a_trained_model(trained, checkpoint, bccd_photos, tmp_path):
    photos = five_and_a_tall_one(bccd_photos, tmp_path)
    folder = model_folder(tmp_path, checkpoint("mobilenet"), LARGER)
    expected = detections_through_transforms(trained("mobilenet", **LARGER), photos)
    assert_parity(detect_on_gpu(folder, photos, "--precision", "f16"), expected, 0.05)
