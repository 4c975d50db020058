"""The client's first use, while another thread is still importing a library."""

import sys
import types

import numpy as np
import pytest
from boxcar._client.images import Pixels, to_source


@pytest.mark.parametrize("library", ["PIL.Image", "torch"])
def test_a_frame_is_read_while_a_library_is_half_imported(library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, types.ModuleType(library))
    frame = np.arange(60, dtype=np.uint8).reshape(4, 5, 3)
    assert to_source(frame, bgr=True) == Pixels(5, 4, "BGR", frame.tobytes())
