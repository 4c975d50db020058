import importlib.util
import os

import pytest
from support.paths import shared
from support.photos import write_photos

# Beside another worker, torch's threads would only wait for each other.
if "PYTEST_XDIST_WORKER" in os.environ:
    import torch

    torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="run the long tests, on every photo")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.fixture(scope="session")
def long_run(request):
    return request.config.getoption("--long")


@pytest.fixture(scope="session")
def sample_photos(tmp_path_factory):
    """Photos of several shapes."""
    sizes = [(640, 427), (427, 640), (500, 375), (640, 480), (612, 612), (375, 500), (640, 359)]
    return write_photos(tmp_path_factory.mktemp("samples"), sizes * 4)


@pytest.fixture(scope="session")
def vga_photos(tmp_path_factory):
    """Photos of 640x480."""
    return write_photos(tmp_path_factory.mktemp("vga"), [(640, 480)] * 24)


@pytest.fixture(scope="session")
def seeded_checkpoint(vga_photos, tmp_path_factory):
    """The path of a state dict, for a MobileNet Faster R-CNN of four classes."""
    import torch
    from support.seeded_rcnn import weights_for

    path = tmp_path_factory.mktemp("seeded") / "mobilenet.pth"
    torch.save(weights_for(vga_photos[:4]), path)
    return path


@pytest.fixture(scope="session")
def seeded_rcnn(seeded_checkpoint):
    """seeded_rcnn(**settings) is a live model with those weights."""
    import torch
    from support.seeded_rcnn import build

    def load(**settings):
        model = build(**settings)
        model.load_state_dict(torch.load(seeded_checkpoint))
        return model

    return load


@pytest.fixture(scope="session")
def detail_models(tmp_path_factory):
    """The paths of seeded YOLO checkpoints, by what they give: "seg", "pose" and "obb"."""
    from support import yolo

    folder = tmp_path_factory.mktemp("details")
    tasks = ("seg", "pose", "obb")
    return {task: yolo.seeded_checkpoint(f"yolo11n-{task}.yaml", folder) for task in tasks}


@pytest.fixture(scope="module")
def detail_server(detail_models):
    """Serves those, under those names."""
    from support.server import serve

    with serve(*(f"{name}={path}" for name, path in detail_models.items())) as running:
        yield running


# The fixtures below need the shared folder. They are for tests of trained weights or true labels.


@pytest.fixture(scope="session")
def trained():
    """trained(family, **settings) is the live "resnet50" or "mobilenet" of ../shared/models."""
    spec = importlib.util.spec_from_file_location("checkpoints", shared("models/checkpoints.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.load


@pytest.fixture(scope="session")
def checkpoint(trained, tmp_path_factory):
    """checkpoint(family) is the path of that model's state dict, bccd_FAMILY.pth."""
    import torch

    folder = tmp_path_factory.mktemp("checkpoints")

    def path_of(family):
        path = folder / f"bccd_{family}.pth"
        if not path.exists():
            torch.save(trained(family).state_dict(), path)
        return path

    return path_of


@pytest.fixture(scope="session")
def coco_photos():
    return sorted(shared("data/coco/images").glob("*.jpg"))


@pytest.fixture(scope="session")
def bccd_photos():
    """BCCD's test split."""
    names = shared("data/bccd/ImageSets/Main/test.txt").read_text().split()
    return [shared("data/bccd/JPEGImages") / f"{name}.jpg" for name in names]
