"""Reads what runs before a DETR: torchvision's steps, an image processor, or both."""

import contextlib
import math
from typing import Any

import transformers

from boxcar._save.description import warn
from boxcar._save.modules import own_method
from boxcar._save.steps import Steps, flatten

# What transformers makes of Pillow's filters, by their numbers.
_FILTERS = ("nearest-exact", "lanczos", "bilinear", "bicubic", "box", "hamming")

_NO_PROCESSOR = {
    "do_resize": False,
    "min_size": 800,
    "max_size": 1333,
    "interpolation": "bilinear",
    "rescale_factor": 1,
    "image_mean": [0, 0, 0],
    "image_std": [1, 1, 1],
}


def read_preprocessing(model: Any, transforms: Any) -> dict[str, Any]:
    given = list(flatten(transforms)) or [_saved_processor(model)]
    has_processor = isinstance(given[-1], transformers.BaseImageProcessor)
    processor = given.pop() if has_processor else None
    steps = Steps(given)
    if processor is None:
        if not steps.floats:
            raise ValueError(
                "the transforms leave uint8, which DETR does not take; end them with the image "
                "processor, as in transforms=[steps, processor], or with ToDtype and Normalize"
            )
        return _NO_PROCESSOR | {"transforms": steps.steps}

    settings = _read_processor(processor)
    if steps.scaled and math.isclose(settings["rescale_factor"], 1 / 255, rel_tol=1e-4):
        raise ValueError(
            "both ToDtype and the image processor divide by 255, which leaves a black image; "
            "give the processor do_rescale=False"
        )
    return settings | {"transforms": steps.steps or None}


def _saved_processor(model: Any) -> Any:
    """The one beside the weights that the model came from."""
    if model.name_or_path:
        with contextlib.suppress(OSError):
            processor = transformers.DetrImageProcessor.from_pretrained(
                model.name_or_path, local_files_only=True
            )
            warn(
                f"saving the image processor of {model.name_or_path}; "
                "if the model was trained with another, give that as `transforms`"
            )
            return processor
    raise ValueError(
        "a DETR does not hold its input size or normalisation; give its image processor, "
        "as in transforms=DetrImageProcessor(), or the v2.Compose that makes its pixel_values"
    )


def _read_processor(processor: Any) -> dict[str, Any]:
    _check_stock(processor)
    settings = _NO_PROCESSOR | {"do_resize": bool(processor.do_resize)}
    if processor.do_resize:
        settings |= _read_size(processor.size)
        mode = getattr(processor.resample, "value", processor.resample)
        settings["interpolation"] = _FILTERS[mode] if isinstance(mode, int) else mode
    if processor.do_rescale:
        settings["rescale_factor"] = processor.rescale_factor
    if processor.do_normalize:
        settings |= {"image_mean": processor.image_mean, "image_std": processor.image_std}
    if processor.do_pad and processor.pad_size:
        settings["pad_size"] = [processor.pad_size.get("width"), processor.pad_size.get("height")]
    return settings


def _check_stock(processor: Any) -> None:
    name = type(processor).__name__
    stock = [c for c in type(processor).__mro__ if c.__module__.startswith("transformers.")]
    if not stock[0].__name__.startswith("DetrImageProcessor"):
        raise ValueError(f"Boxcar cannot reproduce {name}; give a DetrImageProcessor")
    if method := own_method(processor, stock[0]):
        raise ValueError(f"Boxcar cannot reproduce {name}, which has a `{method}` of its own")
    if stock[0].__name__.endswith("Pil") and processor.do_resize:
        warn(
            f"Boxcar resizes as DetrImageProcessor does, which rounds some pixels unlike {name}, "
            "so scores may differ slightly"
        )


def _read_size(size: Any) -> dict[str, Any]:
    """In the processor's own order of preference."""
    if size.get("shortest_edge") and size.get("longest_edge"):
        return {"min_size": size.get("shortest_edge"), "max_size": size.get("longest_edge")}
    if size.get("max_height") and size.get("max_width"):
        return {"fit_size": [size.get("max_width"), size.get("max_height")]}
    if size.get("height") and size.get("width"):
        return {"fixed_size": [size.get("width"), size.get("height")]}
    raise ValueError(
        "the image processor's size needs shortest_edge and longest_edge, max_height and "
        f"max_width, or height and width, got {size}"
    )
