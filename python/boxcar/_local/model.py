"""`boxcar.load`, and the model that it gives."""

from __future__ import annotations

import json
import os
import warnings
from typing import Any

from boxcar._client.blocking_methods import BlockingMethods
from boxcar._client.details import Details
from boxcar._client.results import ModelInfo, read_models
from boxcar._client.retries import Patience
from boxcar._local.connection import LocalConnection
from boxcar._local.process import ModelWarning, Process

# Memory is short only while this program's other calls hold it, so it is worth a minute's wait.
_PATIENCE = Patience(retries=32, timeout=None)


class Model(BlockingMethods):
    """A model from `boxcar.load`, with the `detect`, `stream` and `video` of a `Client`.

    Threads may share one, and their images are then batched.
    """

    _connection: LocalConnection
    _splits = True

    def __init__(self, connection: LocalConnection) -> None:
        self._connection = connection
        self._patience = _PATIENCE
        self.info: ModelInfo = read_models(connection.describe())[0]
        """Its architecture, device and precision, and the defaults of its requests."""

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def labels(self) -> list[str]:
        """The name of each class, by its id."""
        return self.info.labels

    @property
    def details(self) -> Details:
        """Whether it gives masks, keypoints or rotated boxes."""
        return self.info.details

    def close(self) -> None:
        """Ends the model's process, which frees its memory. Calls that are under way raise."""
        self._connection.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        info = self.info
        place = f"{info.device}, {info.precision}" if self._connection.close.alive else "closed"
        return f"<Model {info.name}: {info.architecture} with {len(info.labels)} labels ({place})>"

    def __reduce__(self) -> Any:
        raise TypeError("a loaded model cannot be pickled or copied; call boxcar.load again")


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"expected numbers, text, lists or dicts, got {type(value).__name__}")


def _setting_flag(key: str, value: Any) -> str:
    try:  # JSON is YAML too.
        return f"--set={key}={json.dumps(value, default=_plain, ensure_ascii=False)}"
    except TypeError as error:
        raise TypeError(f"{key}: {error}") from None


def load(
    model: str | os.PathLike[str],
    *,
    device: str = "cpu",
    precision: str = "auto",
    threads: int | None = None,
    strict: bool = False,
    max_image_pixels: int | None = None,
    max_memory: int | str | None = None,
    **settings: Any,
) -> Model:
    """Loads a model to run on this machine. It needs no server, and opens no port.

    The model is freed by `close`, at the end of a `with`, or when nothing refers to it.

    Args:
        model: A weights file, a model folder, `hf:OWNER/NAME` or `torchvision:BUILDER`.
        device: "cpu", "cuda", "cuda:N", "cuda:0,1" or "cuda:all".
        precision: "f32", "bf16", "f16" or "int8". "auto" is int8 if the model is quantized.
        threads: How many cores to use. The default is all that this process may.
        strict: Refuses to assume any setting.
        max_image_pixels: The most pixels in an image. The default is 128 million.
        max_memory: For images and activations, in bytes or as "2GiB".
        **settings: Keys of `model.yaml`, such as `labels`. They win over the model's own.

    Raises:
        LoadError: The model, or one of these arguments, cannot be used.
        FileNotFoundError: The boxcar program is not installed.

    Warns:
        ModelWarning: Settings had to be assumed, or the loader has another doubt.
    """
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            f"expected a model's path or a hub's name, got {type(model).__name__}; write a live "
            "model to a folder with boxcar.save first"
        )
    for option in ("threshold", "nms_threshold", "max_detections", "masks"):
        if option in settings:
            raise TypeError(f"{option} is a keyword of detect, stream and video; give it there")
    flags = {
        "device": device,
        "precision": precision,
        "threads": threads,
        "max-image-pixels": max_image_pixels,
        "max-memory": max_memory,
    }
    arguments = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    arguments += [_setting_flag(key, value) for key, value in settings.items()]
    arguments += ["--strict"] if strict else []
    process = Process([*arguments, "--", os.path.expanduser(model)])
    try:
        for message in process.wait_until_loaded():
            warnings.warn(message, ModelWarning, stacklevel=2)
        return Model(LocalConnection(process))
    except BaseException:
        process.close()
        raise
