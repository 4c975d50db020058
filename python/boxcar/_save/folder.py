"""Writes a model folder, so that it holds the whole earlier model or the whole new one.

The weights and any backbone are named after their contents, and model.yaml names them. One rename
of model.yaml therefore switches all.
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from boxcar._save.safetensors import encode_safetensors

_YAML = "model.yaml"
# Later releases know their own files by these three, so none may change.
_MARK = "# Written by boxcar.save, which replaces this file when it saves here again."
_SEAL = "# It refuses to once you have edited it, which it tells by this digest: "
_OWN_FILE = re.compile(
    r'^(?:weights|backbone): "(weights-[0-9a-f]{16}\.safetensors|backbone-[0-9a-f]{16}\.onnx)"$',
    re.MULTILINE,
)


def write_folder(
    folder: Path, weights: dict[str, Any], backbone: bytes | None, settings: dict[str, Any]
) -> None:
    folder = folder.resolve()
    existed = folder.exists()
    if existed:
        _refuse_foreign(folder)
        _refuse_edited(folder, _as_yaml({"format": 1, **settings}))
    else:
        folder.parent.mkdir(parents=True, exist_ok=True)

    # Hidden, so that a server passes over it, and on the folder's file system, so that it renames.
    stage = (folder if existed else folder.parent) / f".boxcar-{uuid.uuid4().hex}"
    stage.mkdir()
    try:
        names = {
            "weights": _write_named(stage / "weights.safetensors", encode_safetensors(weights))
        }
        if backbone:
            names["backbone"] = _write_named(stage / "backbone.onnx", [backbone])
        _write(stage / _YAML, [_as_yaml({"format": 1, **names, **settings}).encode()])
        if existed or not _become(stage, folder):
            with _locked(folder):
                _move_in(stage, folder, list(names.values()))
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _as_yaml(settings: dict[str, Any]) -> str:
    def flow(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)  # JSON is YAML too.

    lines = []
    for key, value in settings.items():
        if key == "transforms":
            lines += [f"{key}:", *(f"  - {flow(step)}" for step in value)]
        else:
            lines.append(f"{key}: {flow(value)}")
    return _sealed("\n".join(lines) + "\n")


def _sealed(body: str) -> str:
    return f"{_MARK}\n{_SEAL}{hashlib.sha256(body.encode()).hexdigest()[:16]}\n{body}"


def _write(path: Path, pieces: Iterable[bytes]) -> str:
    """Returns a digest of what it wrote."""
    digest = hashlib.sha256()
    with path.open("xb") as file:
        for piece in pieces:
            digest.update(piece)
            file.write(piece)
        file.flush()
        os.fsync(file.fileno())
    return digest.hexdigest()[:16]


def _write_named(path: Path, pieces: Iterable[bytes]) -> str:
    """Returns the file's name, which has its digest added."""
    named = path.with_stem(f"{path.stem}-{_write(path, pieces)}")
    os.replace(path, named)
    return named.name


def _text_of(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def _refuse_foreign(folder: Path) -> None:
    if not folder.is_dir():
        raise FileExistsError(f"{folder} is a file; save takes a folder")
    foreign = {
        _YAML: os.path.lexists(folder / _YAML) and not _text_of(folder / _YAML).startswith(_MARK),
        # The server would mix these into the settings.
        "config.json": '"model_type"' in _text_of(folder / "config.json"),
        "preprocessor_config.json": (folder / "preprocessor_config.json").exists(),
    }
    for name, is_foreign in foreign.items():
        if is_foreign:
            raise FileExistsError(
                f"{folder / name} describes a model that boxcar.save did not write; "
                "choose another folder, or remove that file"
            )


def _refuse_edited(folder: Path, new: str) -> None:
    """Passes a model.yaml that is as it was written, or that says nothing which `new` does not."""

    def entries(text: str) -> list[str]:
        found = (entry.strip() for entry in re.split(r"\n(?=\S)", _OWN_FILE.sub("", text)))
        return [entry for entry in found if entry and not entry.startswith(_SEAL)]

    earlier = _text_of(folder / _YAML)
    if earlier == _sealed(earlier.split("\n", 2)[-1]):
        return
    kept = entries(new)
    if lost := [entry for entry in entries(earlier) if entry not in kept]:
        raise FileExistsError(
            f"{folder / _YAML} may have been edited, and saving would lose `{lost[0]}`"
            + (f" and {len(lost) - 1} more" if lost[1:] else "")
            + "; give save those settings as keywords, choose another folder, or remove that file"
        )


def _become(stage: Path, folder: Path) -> bool:
    """False if another process has made the folder meanwhile."""
    try:
        os.rename(stage, folder)
    except OSError:
        if not folder.exists():
            raise
        return False
    return True


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Every rank of a distributed job may save at once, and one must not prune another's file."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):  # Some network file systems lock no folders.
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _move_in(stage: Path, folder: Path, names: list[str]) -> None:
    _refuse_foreign(folder)
    _refuse_edited(folder, _text_of(stage / _YAML))
    earlier = _text_of(folder / _YAML)
    # Weights with no model.yaml would load with assumed settings, so in a folder that has none it
    # goes first. If the process is killed in between, the server then refuses the folder.
    order = [*names, _YAML] if earlier else [_YAML, *names]
    new = [name for name in order if not (folder / name).exists()]
    try:
        for name in order:
            os.replace(stage / name, folder / name)
    except BaseException:
        for name in new if (stage / order[-1]).exists() else []:
            (folder / name).unlink(missing_ok=True)
        raise
    for name in set(_OWN_FILE.findall(earlier)) - set(names):
        (folder / name).unlink(missing_ok=True)
