"""Makes ONNX files, and runs them in ONNX Runtime and through `boxcar run`."""

import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper, numpy_helper

from support.command import boxcar
from support.gpu import ON_GPU, emulated


def export(model, example, path, free=None, dynamo=False, **options):
    """`example` maps each input's name to a tensor, and `free` to the axes that may vary."""
    free = free or {}
    if dynamo:
        any_size = torch.export.Dim.DYNAMIC
        options["dynamic_shapes"] = tuple(dict.fromkeys(free.get(n, ()), any_size) for n in example)
    else:
        options["dynamic_axes"] = {n: {a: f"{n}{a}" for a in axes} for n, axes in free.items()}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        arguments, names = tuple(example.values()), list(example)
        torch.onnx.export(
            model.eval(),
            arguments,
            path,
            input_names=names,
            dynamo=dynamo,
            verbose=False,
            **options,
        )
    return path


def port(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def graph(nodes, inputs, outputs, **constants):
    tensors = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    return helper.make_graph(nodes, "graph", inputs, outputs, tensors)


def save(path, graph, opset=18, **options):
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    onnx.save(model, path, **options)
    return path


def session(path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Its idle threads would take cores from the other tests.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options)


def try_to_run(path, inputs, *flags, **options):
    """The command's result, and the outputs in order."""
    os.utime(path, (0, 0))  # Or a refusal waits, in case the file is still being written.
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, array) in enumerate(inputs.items()):
            np.save(f"{folder}/{number}.npy", array)
            flags += ("--input", f"{name}={folder}/{number}.npy")
        result = boxcar("run", path, *flags, "--output", f"{folder}/out", status=None, **options)
        files = (line.partition(".npy ")[0] + ".npy" for line in result.stdout.splitlines())
        return result, [np.load(Path(file)) for file in files]


def run(path, inputs, *flags, **options):
    result, outputs = try_to_run(path, inputs, *flags, **options)
    assert result.returncode == 0, result.stderr
    return outputs


def refusal(path, inputs=None):
    result, _ = try_to_run(path, inputs or {}, timeout=120)
    assert result.returncode == 1, result.stderr
    return result.stderr


def assert_agrees(path, inputs, tolerance=1e-5):
    """With ONNX Runtime, to within that share of each output's largest value, on both devices."""
    expected = session(path).run(None, inputs)
    found = run(path, inputs) + run(path, inputs, *ON_GPU, env=emulated())
    for ours, theirs in zip(found, expected * 2, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        gap = tolerance * np.abs(theirs).max(initial=0) if theirs.dtype.kind == "f" else 0
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=gap)
    return expected


def with_metadata(path, **entries):
    """Replaces the file's metadata with what Python prints for each entry."""
    model = onnx.load(path)
    helper.set_model_props(model, {key: str(value) for key, value in entries.items()})
    onnx.save(model, path)
    return path
