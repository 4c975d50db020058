import importlib.util

import pytest
from support.paths import shared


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
