"""Turns torchvision's transforms into model.yaml's `transforms`."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import _presets, v2

from boxcar._save import settings as rules
from boxcar._save.description import warn
from boxcar._save.modules import own_method

_MOST_STEPS = 64
_LENGTH = rules.integer(1, 1 << 20)
_FLOAT = rules.number(-3e38, 3e38)
_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")


def _classes(*names: str) -> tuple[type, ...]:
    return tuple(getattr(api, name) for api in (v2, v1) for name in names if hasattr(api, name))


def _stock_class(step: Any, classes: tuple[type, ...]) -> bool:
    return any(isinstance(step, kind) and not own_method(step, kind) for kind in classes)


def flatten(transforms: Any) -> Iterator[Any]:
    if _stock_class(transforms, _classes("Compose")):
        transforms = list(transforms.transforms)
    if isinstance(transforms, list | tuple) or type(transforms) is nn.Sequential:
        for step in transforms:
            yield from flatten(step)
    elif transforms is not None:
        yield transforms


def _for_images(value: Any) -> Any:
    """An argument that may be given for each type of input."""
    if not isinstance(value, dict):
        return value
    keys = (tv_tensors.Image, torch.Tensor, "others")
    return next((value[key] for key in keys if key in value), None)


class Steps:
    """Reads steps in order, since what one does depends on the image that it is given."""

    def __init__(self, steps: list[Any]) -> None:
        self.steps: list[dict[str, Any]] = []
        self.floats = False
        """Whether the steps leave floats, and not uint8."""
        self.scaled = False
        """Whether those floats were divided by 255."""
        self._converted = False
        for number, step in enumerate(steps, 1):
            try:
                self._read(step)
            except ValueError as error:
                name = getattr(step, "__name__", type(step).__name__)
                raise ValueError(
                    f"Boxcar cannot reproduce step {number} of the transforms, {name}: {error}"
                ) from None

    def _read(self, step: Any) -> None:
        readers: dict[tuple[type, ...], Callable[[Any], None]] = {
            _classes("Resize"): self._resize,
            _classes("CenterCrop"): self._center_crop,
            _classes("Pad"): self._pad,
            _classes("Grayscale"): self._grayscale,
            _classes("Normalize"): self._normalize,
            _classes("ToDtype"): lambda s: self._to_dtype(_for_images(s.dtype), s.scale),
            _classes("ConvertImageDtype"): lambda s: self._to_dtype(s.dtype, scale=True),
            _classes("ToImage", "PILToTensor"): lambda _: self._leave_pillow(),
            (*_classes("ToTensor"), _presets.ObjectDetection): self._to_tensor,
            # These leave an RGB image's values as they are.
            (nn.Identity, *_classes("Identity", "RGB", "ToPureTensor")): lambda _: None,
            _classes(
                "ClampBoundingBoxes", "ConvertBoundingBoxFormat", "SanitizeBoundingBoxes"
            ): lambda _: None,
        }
        for classes, read in readers.items():
            if _stock_class(step, classes):
                return read(step)
        raise ValueError(
            "it has only torchvision's own Resize, CenterCrop, Pad, Grayscale, ToDtype, Normalize "
            "and conversions to a tensor; give the transforms of inference, not of training"
        )

    def _add(self, name: str, **arguments: tuple[Any, rules.Rule]) -> None:
        values = {key: rules.plain(value) for key, (value, _) in arguments.items()}
        for key, (_, rule) in arguments.items():
            rules.check(key, values[key], rule)
        if len(self.steps) == _MOST_STEPS:
            raise ValueError(f"there may be {_MOST_STEPS} steps")
        self.steps.append({name: values})

    def _resize(self, step: Any) -> None:
        mode = getattr(step.interpolation, "value", step.interpolation)
        mode = _PILLOW_FILTERS[mode] if isinstance(mode, int) else mode
        self._add(
            "resize",
            size=(step.size, rules.either(rules.one_or_list(_LENGTH, 1, 2), rules.NONE)),
            max_size=(step.max_size, rules.either(_LENGTH, rules.NONE)),
            interpolation=(mode, rules.INTERPOLATION),
            antialias=(bool(step.antialias), rules.FLAG),
        )
        sides = [step.size] if isinstance(step.size, int) else step.size
        if sides and step.max_size and (len(sides) == 2 or step.max_size <= sides[0]):
            raise ValueError("max_size goes with a size of one smaller number")
        if mode == "lanczos" and not step.antialias:
            raise ValueError("lanczos needs antialias=True")

    def _center_crop(self, step: Any) -> None:
        self._add("center_crop", size=(step.size, rules.one_or_list(_LENGTH, 1, 2)))

    def _pad(self, step: Any) -> None:
        fill = _for_images(step.fill)
        level = _FLOAT if self.floats else rules.number(0, 255)
        channels = (1, 3) if step.padding_mode == "constant" else (1,)
        self._add(
            "pad",
            padding=(step.padding, rules.one_or_list(rules.integer(-1 << 20, 1 << 20), 1, 2, 4)),
            fill=(0 if fill is None else fill, rules.one_or_list(level, *channels)),
            padding_mode=(
                step.padding_mode,
                rules.one_of("constant", "edge", "reflect", "symmetric"),
            ),
        )

    def _grayscale(self, step: Any) -> None:
        one_or_three = rules.Rule("1 or 3", lambda v: v in (1, 3))
        self._add("grayscale", num_output_channels=(step.num_output_channels, one_or_three))

    def _normalize(self, step: Any) -> None:
        if not self.floats:
            raise ValueError("the image is still uint8; put a ToDtype before it")
        divisor = rules.Rule("a number other than 0", lambda v: _FLOAT.holds(v) and v != 0)
        self._add(
            "normalize",
            mean=(step.mean, rules.one_or_list(_FLOAT, 1, 3)),
            std=(step.std, rules.one_or_list(divisor, 1, 3)),
        )

    def _to_dtype(self, dtype: Any, scale: bool) -> None:
        if dtype is None or dtype == (torch.float32 if self.floats else torch.uint8):
            return
        self._add(
            "to_dtype",
            dtype=(str(dtype).removeprefix("torch."), rules.one_of("float32", "uint8")),
            scale=(bool(scale), rules.FLAG),
        )
        self.floats = dtype == torch.float32
        self.scaled = self.floats and bool(scale)

    def _to_tensor(self, step: Any) -> None:
        self._leave_pillow()
        self._to_dtype(torch.float32, scale=True)

    def _leave_pillow(self) -> None:
        """The steps so far ran in Pillow, which has filters and rounding of its own."""
        first, self._converted = not self._converted, True
        if not first or self.floats:
            return
        for step in self.steps:
            resize = step.get("resize")
            mode = resize["interpolation"] if resize else None
            if (
                resize
                and mode != "nearest-exact"
                and (mode == "nearest" or not resize["antialias"])
            ):
                raise ValueError(
                    "the Resize before it works one way on a Pillow image and another on a "
                    "tensor, which is what Boxcar follows; put this step first"
                )
            if resize or "grayscale" in step:
                warn(
                    f"{'Resize' if resize else 'Grayscale'} comes before the conversion to a "
                    "tensor. Boxcar runs it as on a tensor, which rounds some pixels unlike "
                    "Pillow, so scores may differ slightly; put ToImage first for the same boxes"
                )
