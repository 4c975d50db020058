"""Exports a backbone that the server has no builder for."""

import copy
import importlib.util
import io
import warnings
from typing import Any, NamedTuple

import torch
from torch import nn

from boxcar._save.description import warn
from boxcar._save.modules import unwrap

# No two of its extents are alike, and none is 1, so that an exporter takes none for granted.
_EXAMPLE = (2, 3, 256, 320)
_AXES = {0: "batch", 2: "height", 3: "width"}


class Exported(NamedTuple):
    onnx: bytes
    levels: list[Any]
    """The backbone's names for its maps, in order."""


def named_maps(maps: Any) -> dict[Any, Any]:
    """As GeneralizedRCNN reads a backbone's result."""
    return {"0": maps} if isinstance(maps, torch.Tensor) else dict(maps)


class _Maps(nn.Module):  # type: ignore[misc]
    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, images: Any) -> tuple[Any, ...]:
        return tuple(named_maps(self.backbone(images)).values())


def export_backbone(backbone: Any) -> Exported:
    """Raises ValueError with the exporters' own words if neither can."""
    if not importlib.util.find_spec("onnx"):
        raise ValueError("exporting it to ONNX needs `pip install onnx onnxscript`")
    network = _Maps(copy.deepcopy(unwrap(backbone))).cpu().float().eval()
    example = torch.zeros(_EXAMPLE)
    try:
        with torch.no_grad():
            maps = named_maps(network.backbone(example))
    except Exception as error:
        raise ValueError(f"it fails on a batch of {list(_EXAMPLE)}: {error}") from error
    if not all(level.isfinite().all() for level in maps.values()):
        raise ValueError("it gives a NaN or an infinity; training may have diverged")

    # Tracing takes seconds where torch.export may take a minute, but it can bake a size in.
    traced, doubt = None, ""
    try:
        traced, doubt = _trace(network, example, len(maps))
    except Exception as error:
        doubt = _first_line(error)
    if traced and not doubt:
        return Exported(traced, list(maps))
    try:
        return Exported(_export(network, example), list(maps))
    except Exception as error:
        if not traced:
            raise ValueError(
                f"it can be neither traced ({doubt}) nor exported ({_first_line(error)})"
            ) from error
    warn(
        f"the backbone's export may hold for one input size only ({doubt}); "
        "check it with boxcar.verify, on photos of several shapes"
    )
    return Exported(traced, list(maps))


def _first_line(problem: object) -> str:
    return str(problem).strip().partition("\n")[0][:200] or type(problem).__name__


def _trace(network: Any, example: Any, levels: int) -> tuple[bytes, str]:
    """The file, and the tracer's first warning that it may not hold for other inputs."""
    file = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught, torch.no_grad():
        warnings.simplefilter("always")
        torch.onnx.export(
            network,
            (example,),
            file,
            dynamo=False,
            opset_version=17,
            input_names=["images"],
            output_names=[f"level{i}" for i in range(levels)],
            dynamic_axes={"images": _AXES},
        )
    doubts = (w.message for w in caught if issubclass(w.category, torch.jit.TracerWarning))
    return file.getvalue(), next(map(_first_line, doubts), "")


def _export(network: Any, example: Any) -> bytes:
    free = dict.fromkeys(_AXES, torch.export.Dim.DYNAMIC)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.export.export(network, (example,), dynamic_shapes=(free,))
        model = torch.onnx.export(program, dynamo=True, verbose=False).model_proto
    return bytes(model.SerializeToString())
