"""Compares a live PyTorch model with a stock one, and takes its weights.

The server builds the stock network from the weights' names and shapes. Whatever else a model has,
such as another stride, activation or `forward`, would be lost without a sign, so it is refused.
"""

from collections.abc import Mapping
from typing import Any, NoReturn

import torch
from torch import nn

from boxcar._save.settings import HEADS

_WRAPPERS = {
    "OptimizedModule": "_orig_mod",
    "DataParallel": "module",
    "DistributedDataParallel": "module",
}
_BATCH_NORMS = {"BatchNorm2d", "SyncBatchNorm", "FrozenBatchNorm2d", "DetrFrozenBatchNorm2d"}
_BATCH_NORM_WEIGHTS = ("weight", "bias", "running_mean", "running_var")

# What a module's result depends on, apart from its weights.
_ATTRIBUTES = {
    "AdaptiveAvgPool2d": ("output_size",),
    "Conv2d": ("stride", "padding_mode"),
    "ConvTranspose2d": ("kernel_size", "stride", "padding", "output_padding", "dilation", "groups"),
    "Flatten": ("start_dim", "end_dim"),
    "GELU": ("approximate",),
    "LayerNorm": ("eps",),
    "MaxPool2d": ("kernel_size", "stride", "padding", "dilation", "ceil_mode"),
}

# Methods that inference does not call.
_HARMLESS = {
    "__init__",
    "__repr__",
    "_init_weights",
    "_load_from_state_dict",
    "assign_targets_to_anchors",
    "assign_targets_to_proposals",
    "compute_loss",
    "extra_repr",
    "reset_parameters",
    "select_training_samples",
    "subsample",
    "train",
}


def refuse(path: str, problem: str) -> NoReturn:
    part = f"the model's {path}" if path else "the model"
    for head in HEADS:
        if path.startswith(f"roi_heads.{head}_"):
            problem += f"; to save the model without its {head}s, give {head}_on=False"
    raise ValueError(f"Boxcar cannot reproduce {part}: {problem}")


def unwrap(module: Any) -> Any:
    while type(module).__name__ in _WRAPPERS:
        module = getattr(module, _WRAPPERS[type(module).__name__])
    return module


def part_of(model: Any, path: str, *kinds: type) -> Any:
    """The submodule at `path`, which must be of one of these classes."""
    for name in path.split("."):
        model = unwrap(getattr(model, name, None))
    if not isinstance(model, kinds):
        _refuse_kind(path, model, " or ".join(kind.__name__ for kind in kinds))
    return model


def _refuse_kind(path: str, module: Any, expected: str) -> NoReturn:
    found = "missing" if module is None else f"a {type(module).__name__}"
    refuse(path, f"it is {found}, where Boxcar has {expected}")


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _pair(value: Any) -> Any:
    return tuple(value) if isinstance(value, list | tuple) else (value, value)


class Comparison:
    """Walks both models. Widths may differ, since the server reads those from the weights.

    Args:
        attributes: By the name of a framework's class, the attributes that must be the stock ones.
        apart: The path of a part to leave out.
    """

    def __init__(
        self,
        live: Any,
        stock: Any,
        attributes: Mapping[str, tuple[str, ...]],
        apart: str | None = None,
    ) -> None:
        self.weights: dict[str, Any] = {}
        self.epsilons: dict[str, float] = {}
        self._attributes = {**_ATTRIBUTES, **attributes}
        self._apart = apart
        self._compare("", live, stock)

    def _compare(self, path: str, live: Any, stock: Any) -> None:
        if path == self._apart:
            return
        live = unwrap(live)
        if type(stock).__name__ in _BATCH_NORMS:
            return self._take_batch_norm(path, live)
        if not isinstance(live, type(stock)):
            _refuse_kind(path, live, type(stock).__name__)
        check_behaviour(path, live, type(stock))
        for name in self._attributes.get(type(stock).__name__, ()):
            _check_attribute(path, name, getattr(live, name), getattr(stock, name))
        if isinstance(stock, nn.Conv2d):
            _check_window(path, live, stock)

        for name, tensor in stock._parameters.items():
            # A convolution before a batch norm has no bias, but may be given one.
            if tensor is not None or getattr(live, name, None) is not None:
                self._take(path, live, name)
        self._compare_children(path, live, stock)

    def _compare_children(self, path: str, live: Any, stock: Any) -> None:
        # A container runs all that it holds. Any other stock `forward` runs the children that it
        # knows, some of which it skips while they are None.
        container = isinstance(stock, nn.Sequential | nn.ModuleList | nn.ModuleDict)
        for name, child in live._modules.items():
            runs = container or hasattr(stock, name)
            added = child is not None and stock._modules.get(name) is None
            if added and runs and not name.startswith(("mask_", "keypoint_")):
                _refuse_kind(_join(path, name), child, "nothing")
        for name, child in stock._modules.items():
            if child is not None:
                self._compare(_join(path, name), getattr(live, name, None), child)
        if container and list(live._modules) != list(stock._modules):
            refuse(path, "its layers are in another order")

    def _take_batch_norm(self, path: str, live: Any) -> None:
        stock = (base for base in type(live).__mro__[::-1] if base.__name__ in _BATCH_NORMS)
        if (kind := next(stock, None)) is None:
            _refuse_kind(path, live, "a batch norm")
        check_behaviour(path, live, kind)
        for name in _BATCH_NORM_WEIGHTS:
            self._take(path, live, name)
        self.epsilons[path] = float(getattr(live, "eps", 1e-5))  # DETR's has it in its code.

    def _take(self, path: str, live: Any, name: str) -> None:
        tensor = getattr(live, name, None)
        if tensor is None:
            refuse(path, f"it has no {name}")
        if tensor.is_meta or not tensor.is_floating_point() or tensor.layout != torch.strided:
            refuse(path, f"its {name} is not a dense tensor of floats that holds its values")
        self.weights[_join(path, name)] = tensor


def _check_attribute(path: str, name: str, found: Any, expected: Any) -> None:
    if _pair(found) != _pair(expected):
        refuse(path, f"its {name} is {found!r}, where Boxcar has {expected!r}")


def _check_window(path: str, live: Any, stock: Any) -> None:
    """The server takes any square kernel, and pads it to keep the size."""
    side = 1 if stock.kernel_size[0] == 1 else live.kernel_size[0]
    _check_attribute(path, "kernel_size", live.kernel_size, (side, side))
    if side > 1:
        _check_attribute(path, "dilation", live.dilation, stock.dilation)
    if not (live.padding == "same" and side % 2):
        _check_attribute(path, "padding", live.padding, side // 2 * stock.dilation[0])


def own_method(live: Any, kind: type) -> str | None:
    """The name of a method of `kind` that `live` has replaced, in its class or on itself."""
    family = kind.__mro__[: kind.__mro__.index(nn.Module)] if issubclass(kind, nn.Module) else None
    names = {"__call__"}.union(*map(vars, family or kind.__mro__[:-1])) - _HARMLESS
    for name in sorted(names):
        stock = getattr(kind, name, None)
        if not hasattr(stock, "__code__") or (name.startswith("__") and name != "__call__"):
            continue
        ours = getattr(live, name)
        if name == "forward":  # accelerate wraps it, for autocast and for placing on devices.
            ours = vars(live).get("_original_forward") or vars(live).get("_old_forward") or ours
        if getattr(ours, "__func__", ours) is not getattr(stock, "__func__", stock):
            return name
    return None


def check_behaviour(path: str, live: Any, kind: type) -> None:
    if method := own_method(live, kind):
        refuse(path, f"this {type(live).__name__} has a `{method}` of its own")
    for hook in (*live._forward_pre_hooks.values(), *live._forward_hooks.values()):
        # transformers leaves hooks behind that only record hidden states.
        if not (getattr(hook, "__module__", None) or "").startswith("transformers."):
            name = getattr(hook, "__name__", type(hook).__name__)
            refuse(path, f"it has the forward hook {name}, which may change it; remove the hook")


def merge_epsilons(epsilons: dict[str, float], path: str = "") -> float | dict[str, float]:
    """One number, or one for each of the largest parts whose layers agree."""
    inside = {name: eps for name, eps in epsilons.items() if f"{name}.".startswith(path)}
    if len(values := set(inside.values()) or {1e-5}) == 1:
        return values.pop()
    merged: dict[str, float] = {}
    for child in dict.fromkeys(path + name[len(path) :].partition(".")[0] for name in inside):
        value = merge_epsilons(inside, f"{child}.")
        merged |= value if isinstance(value, dict) else {child: value}
    return merged


def check_takes_rgb(path: str, convolution: Any) -> None:
    if convolution.shape[1] != 3:
        refuse(path, f"it takes {convolution.shape[1]} channels, where Boxcar gives it 3")
