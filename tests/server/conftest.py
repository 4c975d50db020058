import pytest
from support.server import serve

LABELS = "labels: [background, red cell, white cell, 'plate, let']\n"


@pytest.fixture(scope="session")
def served_models(seeded_checkpoint, tmp_path_factory):
    """A folder of two models: "quick", and "slow", which keeps a queue standing."""
    root = tmp_path_factory.mktemp("served")
    small = "min_size: 480\nmax_size: 640\nrpn_post_nms_top_n_test: 30\nbox_score_thresh: 0.3\n"
    for name, settings in {"quick": small, "slow": ""}.items():
        (root / name).mkdir()
        (root / name / "weights.pth").symlink_to(seeded_checkpoint)
        (root / name / "model.yaml").write_text(f"format: 1\n{LABELS}{settings}")
    return root


@pytest.fixture(scope="session")
def cells(vga_photos):
    """A 640x480 JPEG in which the served models find boxes of every class."""
    return vga_photos[0].read_bytes()


@pytest.fixture(scope="module")
def server(served_models):
    """The quick model, with the default flags."""
    with serve(served_models / "quick") as running:
        yield running


@pytest.fixture(scope="module")
def narrow_server(served_models):
    """Both models, one request at a time, with low limits."""
    flags = "--threads 1 --max-batch-size 1 --max-queue 24 --max-image-bytes 1MiB"
    with serve(served_models, *flags.split(), "--max-image-pixels", 4_000_000) as running:
        yield running
