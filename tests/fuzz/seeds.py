"""Writes small, sound files for the fuzzers to start from: seeds.py FOLDER."""

import argparse
import pickle
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pillow_heif
import safetensors.torch
import torch
import urllib3
from onnx.backend.test.case.node import collect_testcases
from PIL import Image
from torchvision.models.detection.rpn import AnchorGenerator
from torchvision.models.detection.transform import GeneralizedRCNNTransform


def tensors():
    types = [torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int64]
    return {f"w{i}": torch.arange(6).reshape(2, 3).to(dtype) for i, dtype in enumerate(types)}


def checkpoint(folder):
    parts = {
        "transform": GeneralizedRCNNTransform(8, 9, [0], [1]),
        "rpn": torch.nn.ModuleDict({"anchor_generator": AnchorGenerator()}),
        "backbone": torch.nn.BatchNorm2d(1),
        "roi_heads": torch.nn.Linear(1, 1),
    }
    wrapped = {
        "model": tensors() | {"t": torch.ones(2, 3).T},
        "args": argparse.Namespace(a=np.ones(2)),
    }
    for protocol in (2, 4, 5):
        for i, saved in enumerate([tensors(), wrapped, torch.nn.ModuleDict(parts)]):
            for zipped in (False, True):
                options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
                torch.save(saved, folder / f"{protocol}-{i}-{zipped}.pth", **options)
        arrays = {"model": {"a": np.ones((2, 3), np.float32).T, "b": np.ones(2)}}
        (folder / f"{protocol}.pkl").write_bytes(pickle.dumps(arrays, protocol))


def safetensors_files(folder):
    safetensors.torch.save_file(tensors(), folder / "all", {"format": "pt"})
    safetensors.torch.save_file({"empty": torch.ones(0), "one": torch.ones(())}, folder / "two")
    shutil.copy(
        Path(__file__).parents[1] / "engine/quantize/format_1/onnx/model.safetensors", folder
    )


def onnx_files(folder):
    """ONNX's node tests, also with all but the first input as constants."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    for case in (case for case in cases if case.model.ByteSize() < 3000):
        onnx.save(case.model, folder / case.name)
        graph = case.model.graph
        for port, value in zip(graph.input[1:], case.data_sets[0][0][1:], strict=False):
            if isinstance(value, np.ndarray | np.generic) and value.nbytes < 1000:
                graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), port.name))
        onnx.save(case.model, folder / f"{case.name}-constant")


def image_header(folder):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = 6  # The orientation.
    for mode in ("RGB", "L"):
        image = Image.radial_gradient("L").resize((24, 16)).convert(mode)
        for end in ("jpg", "png", "webp", "gif", "bmp", "tiff", "heic", "avif"):
            image.save(folder / f"{mode}.{end}", exif=exif, progressive=mode == "L")


def form(folder):
    """The Content-Type is on the first line, and the body follows it."""
    body, kind = urllib3.encode_multipart_formdata({"image": ("a.jpg", b"abc"), "threshold": "1"})
    (folder / "upload").write_bytes(f"{kind}\n".encode() + body)


if __name__ == "__main__":
    writers = [checkpoint, safetensors_files, onnx_files, image_header, form]
    for write in writers:
        folder = Path(sys.argv[1], write.__name__.removesuffix("_files"))
        folder.mkdir(parents=True, exist_ok=True)
        write(folder)
