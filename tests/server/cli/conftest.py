import pytest


@pytest.fixture(scope="session")
def small_settings():
    """Settings, under torchvision's names, that make the MobileNet take milliseconds."""
    return {
        "min_size": 256,
        "max_size": 384,
        "rpn_post_nms_top_n_test": 60,
        "box_score_thresh": 0.05,
    }


@pytest.fixture(scope="session")
def small_model(seeded_checkpoint, small_settings, tmp_path_factory):
    """A model folder named "cells"."""
    folder = tmp_path_factory.mktemp("models") / "cells"
    folder.mkdir()
    (folder / "weights.pth").symlink_to(seeded_checkpoint)
    settings = {"format": 1, "labels": "[background, RBC, WBC, Platelets]"} | small_settings
    (folder / "model.yaml").write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))
    return folder
