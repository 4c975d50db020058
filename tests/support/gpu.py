"""Runs `boxcar` on the emulated GPU."""

from support.command import detect
from support.paths import BUILD

ON_GPU = ("--device", "cuda")


def emulated(**machine):
    """Its variables. `machine` has those of tests/cuda/emulation/machine.h, such as sm=75."""
    # An A10 gives its large layers to the libraries, whose stand-ins are quicker than our kernel.
    machine = {"sm": 86} | machine
    variables = {f"BOXCAR_EMULATED_{key.upper()}": value for key, value in machine.items()}
    return variables | {"BOXCAR_CUDA_LIBRARY": BUILD / "libboxcar_cuda_emulated.so"}


def detect_on_gpu(model, images, *flags):
    return detect(model, images, *ON_GPU, *flags, env=emulated())
