"""RoIAlign on both backends against torchvision's."""

import subprocess

import pytest
import torch
from support.paths import BUILD
from torchvision.ops import MultiScaleRoIAlign, roi_align

HEIGHT, WIDTH = 800, 1280
STRIDES = {"0": 4, "1": 8, "2": 16, "3": 32, "pool": 64}

pytestmark = pytest.mark.parametrize("backend", ["reference", "cpu"])


def pyramid(names):
    torch.manual_seed(0)
    return {n: torch.randn(1, 5, -(-HEIGHT // STRIDES[n]), WIDTH // STRIDES[n]) for n in names}


def boxes_of_all_sizes():
    torch.manual_seed(1)
    limit = torch.tensor([WIDTH, HEIGHT])
    extent = limit * 2 ** -(8 * torch.rand(200, 1) ** 2) * (1 - 0.1 * torch.rand(200, 2))
    corner = (limit - extent) * torch.rand(200, 2)
    return torch.cat([corner, corner + extent], dim=1)


def pool(backend, levels, boxes, aligned=False, sampling_ratio=2):
    words = [backend, int(aligned), sampling_ratio, len(boxes), 5]
    for name, level in levels.items():
        words += [STRIDES[name], *level.shape[2:]]
    output = subprocess.check_output(
        [BUILD / "tests/engine/backends/roi_align_probe", *map(str, words)],
        input=b"".join(tensor.numpy().tobytes() for tensor in [boxes, *levels.values()]),
    )
    return torch.frombuffer(bytearray(output), dtype=torch.float32).view(-1, 5, 7, 7)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
def test_both_modes_match(backend, aligned, sampling_ratio):
    levels, boxes = pyramid(["2"]), boxes_of_all_sizes() * 1.1 - 40
    expected = roi_align(levels["2"], [boxes], 7, 1 / 16, sampling_ratio, aligned)
    found = pool(backend, levels, boxes, aligned, sampling_ratio)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("names", [list(STRIDES), ["1", "2"], ["0", "2"], ["pool"]])
def test_each_region_is_pooled_from_torchvisions_level(backend, names):
    levels, boxes = pyramid(names), boxes_of_all_sizes()
    expected = MultiScaleRoIAlign(names, 7, 2)(levels, [boxes], [(HEIGHT, WIDTH)])
    torch.testing.assert_close(pool(backend, levels, boxes), expected, atol=2e-4, rtol=0)


def test_only_huge_regions_reach_pool(backend):
    levels, boxes = pyramid(STRIDES), boxes_of_all_sizes()
    changed = pool(backend, levels, boxes) != pool(
        backend, levels | {"pool": -levels["pool"]}, boxes
    )
    huge = (boxes[:, 2:] - boxes[:, :2]).prod(dim=1).sqrt() >= 896
    assert huge.sum() >= 5
    assert torch.equal(changed.flatten(1).any(dim=1), huge)
