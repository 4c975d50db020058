"""released.binpb holds the protos as main has them, since a checkout may have no history."""

import shutil

import pytest
from support.command import run
from support.paths import ROOT, program

PROTO = ROOT / "proto"
RELEASED = ROOT / "tests/proto/released.binpb"
FOUND_FAULTS = 100


@pytest.fixture
def buf(tmp_path):
    def call(*arguments, **options):
        return run(program("buf"), *arguments, env={"BUF_CACHE_DIR": tmp_path / "buf"}, **options)

    return call


def test_they_are_tidy_and_break_no_released_client(buf):
    buf("lint", PROTO)
    buf("breaking", PROTO, "--against", RELEASED)


def test_what_was_added_is_recorded_too(buf):
    result = buf("breaking", RELEASED, "--against", PROTO, status=None)
    cure = "buf build proto --exclude-source-info -o tests/proto/released.binpb"
    assert result.returncode == 0, f"{result.stdout}Record it with: {cure}"


def test_a_renamed_field_is_caught(buf, tmp_path):
    copy = shutil.copytree(PROTO, tmp_path / "proto")
    file = copy / "boxcar/v1/detector.proto"
    file.write_text(file.read_text().replace(" label_id =", " labelId ="))
    assert "label_id" in buf("breaking", copy, "--against", RELEASED, status=FOUND_FAULTS).stdout
    assert "labelId" in buf("lint", copy, status=FOUND_FAULTS).stdout
