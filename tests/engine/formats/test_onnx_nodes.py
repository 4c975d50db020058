"""ONNX's own test cases for each operator. With RECORD=1 it rewrites the docs' table from them."""

import copy
import os
import re
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from support.gpu import ON_GPU, emulated
from support.onnx_files import try_to_run
from support.paths import ROOT

PAGE = ROOT / "docs/onnx-operators.md"
PASSED = frozenset()
QUANTIZED = {"ConvInteger", "DequantizeLinear", "MatMulInteger", "QLinearConv", "QLinearMatMul"}
QUANTIZED |= {"QuantizeLinear"}
# Cases that are refused only once their shapes are known, by a part of their names.
BY_SHAPE = {
    "attention_4d_gqa": "grouped queries",
    "convtranspose_1d": "other than two spatial axes",
    "convtranspose_3d": "other than two spatial axes",
    "einsum_batch_matmul": "other types",
    "einsum_inner_prod": "other types",
    "gemm_linear_empty_features": "empty rows",
    "gemm_high_rank_transpose": "a transposed input of more than two axes",
    "gridsample_volumetric": "three spatial axes",
    "maxpool_2d_uint8": "other types",
    "constant_pad_negative_pads": "a crop past the end of an axis",
}


def as_array(value):
    """With half precision widened, as Boxcar takes and gives it."""
    array = (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )
    return array.astype(np.float32) if "float16" in array.dtype.name else array


def with_constant_scales(case):
    """The cases give scales, zero points and weights as inputs, where models have constants."""
    case = copy.deepcopy(case)
    ((given, expected),) = case.data_sets
    graph = case.model.graph
    for port, value in zip(graph.input[1:], given[1:], strict=True):
        is_proto = isinstance(value, onnx.TensorProto)
        graph.initializer.append(value if is_proto else numpy_helper.from_array(np.asarray(value)))
        graph.initializer[-1].name = port.name
    del graph.input[1:]
    case.data_sets = [(given[:1], expected)]
    return case


def outcome(case, folder, *flags):
    """PASSED, the set of things that Boxcar refuses in it, or a text with what is wrong."""
    path = folder / f"{case.name}.onnx"
    for opset in case.model.opset_import:  # A case has the one that last changed its operator.
        opset.version = max(opset.version, 11)
    onnx.save(case.model, path)
    ((given, expected),) = case.data_sets
    ports = case.model.graph.input
    inputs = {
        port.name: as_array(value)
        for port, value in zip(ports, given, strict=True)
        if port.type.HasField("tensor_type")
    }
    result, outputs = try_to_run(path, inputs, "--threads", 2, *flags, env=emulated())
    if refused := re.search(r"what Boxcar does not run: (.*); export it", result.stderr):
        return frozenset(refused[1].split(", "))
    if result.returncode != 0:
        reasons = frozenset(why for pattern, why in BY_SHAPE.items() if pattern in case.name)
        return reasons or result.stderr
    halves = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
    kinds = {port.type.tensor_type.elem_type for port in [*ports, *case.model.graph.output]}
    # The expected values are rounded to that precision, and Boxcar's are not.
    rounding = 2**-7 if halves[1] in kinds else 2**-10 if halves[0] in kinds else 0
    try:
        for ours, theirs in zip(outputs, map(as_array, expected), strict=True):
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            exact = theirs.dtype.kind != "f"
            tolerances = (0, 0) if exact else (case.rtol + rounding, case.atol + rounding)
            np.testing.assert_allclose(ours, theirs, *tolerances)
    except AssertionError as error:
        return str(error)
    return PASSED


@pytest.fixture(scope="module")
def results(long_run, tmp_path_factory):
    """For each operator that Boxcar has, the outcome of each case that has only that one."""
    folder = tmp_path_factory.mktemp("nodes")
    by_operator = defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        for case in collect_testcases():
            first, *others = case.model.graph.node
            if not (others or first.domain or "_expanded" in case.name):
                by_operator[first.op_type].append(case)

    def outcomes(operator):
        found = {}
        for case in by_operator[operator]:
            result = found[case.name] = outcome(case, folder)
            if result == PASSED and (on_gpu := outcome(case, folder, *ON_GPU)) != PASSED:
                found[case.name] = f"on the GPU: {on_gpu}"
            if operator in QUANTIZED and not isinstance(found[case.name], str):
                fixed = outcome(with_constant_scales(case), folder)
                if isinstance(fixed, str) or (result == PASSED and fixed != PASSED):
                    found[case.name] = f"with constants: {fixed}"
            if isinstance(result, frozenset) and operator in result:
                return None
            if not long_run and list(found.values()).count(PASSED) == 3:
                break
        return found

    operators = sorted(by_operator)
    with ThreadPoolExecutor(2) as pool:
        pairs = zip(operators, pool.map(outcomes, operators), strict=True)
        return {operator: found for operator, found in pairs if found}


def test_every_case_passes_or_is_refused_by_name(results):
    wrong = [
        f"{name}: {found}"
        for outcomes in results.values()
        for name, found in outcomes.items()
        if isinstance(found, str)
    ]
    assert not wrong, "\n".join(wrong)
    assert not [operator for operator, found in results.items() if PASSED not in found.values()]
    assert len(results) > 100


def table(results):
    """Operators that lack the same features share a row."""
    rows = defaultdict(list)
    for operator, outcomes in results.items():
        reasons = set()
        for found in outcomes.values():
            for reason in found:
                other_type = reason.startswith("tensors of type")
                reasons.add(
                    "other types" if other_type else reason.removeprefix(f"{operator} with ")
                )
        rows["; ".join(sorted(reasons)) or "None"].append(operator)
    lines = ["| Operators | Cases passed | Features that are refused |", "|---|---|---|"]
    for reasons, operators in sorted(rows.items(), key=lambda row: (-len(row[1]), row[1])):
        cases = [found == PASSED for name in operators for found in results[name].values()]
        lines.append(f"| {', '.join(operators)} | {sum(cases)} of {len(cases)} | {reasons} |")
    return "\n".join(lines) + "\n"


@pytest.mark.long
def test_the_docs_table_has_these_results(results):
    introduction, _, written = PAGE.read_text().partition("| Operators |")
    if os.environ.get("RECORD"):
        introduction = re.sub(r"onnx \d[\d.]*\d", f"onnx {onnx.__version__}", introduction)
        PAGE.write_text(introduction + table(results))
    elif f"onnx {onnx.__version__}" in introduction:
        assert "| Operators |" + written == table(results)
    else:  # Another release has other cases, and may have the first for an operator.
        listed = re.findall(r"^\| ([\w, ]+) \| \d", written, re.MULTILINE)
        assert set(", ".join(listed).split(", ")) <= set(results)
