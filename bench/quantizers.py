"""Quantizes an export with a peer's own tool: quantizers.py SETUP OUTPUT PHOTO..."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from bench import machine
from bench.peers import Setup, around, import_openvino, input_name, is_yolo


class _TakenError(Exception):
    pass


def graph_inputs(setup: Setup, photos: list[Path]) -> Iterator[dict[str, Any]]:
    """What the graph is given for each photo."""
    taken = []

    def take(image: Any) -> list[Any]:
        taken.append(image)
        raise _TakenError

    detect = around(take, setup)
    for photo in photos:
        with suppress(_TakenError):
            detect(photo.read_bytes())
        yield {input_name(setup.architecture): taken.pop()}


def onnx_runtime(setup: Setup, photos: list[Path], output: Path) -> None:
    """By default it would round the box arithmetic too, so it gets the layers and the backbone."""
    import onnx
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        inputs = graph_inputs(setup, photos)

        def get_next(self) -> dict[str, Any] | None:
            return next(self.inputs, None)

    with tempfile.TemporaryDirectory() as folder:
        folded = Path(folder, "folded.onnx")
        quantization.quant_pre_process(setup.onnx, folded, skip_symbolic_shape=True)
        nodes = [
            node.name
            for node in onnx.load(folded).graph.node
            if node.op_type in ("Conv", "Gemm", "MatMul")
            or ("backbone" in node.name and node.op_type in ("Add", "MaxPool", "Relu"))
        ]
        quantization.quantize_static(
            folded,
            output,
            Reader(),
            nodes_to_quantize=nodes,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=not machine.has_vnni(),  # Or its products saturate.
            extra_options={
                "MatMulConstBOnly": True,
                "OpTypesToExcludeOutputQuantization": ["Gemm", "MatMul"],
            },
        )


def _yolo_decoding(model: Any) -> list[str]:
    """The head's operators after its convolutions, which Ultralytics' export keeps in float too."""
    operators = [op for op in model.get_ordered_ops() if op.get_type_name() != "Constant"]
    last = [op for op in operators if op.get_type_name() == "Sigmoid"][-1]
    head = re.escape(last.get_friendly_name().rpartition("/")[0])
    names = (op.get_friendly_name() for op in operators)
    return [name for name in names if re.fullmatch(rf"{head}/(dfl/.*|[^/]*)|output0", name)]


def nncf(setup: Setup, photos: list[Path], output: Path) -> None:
    os.environ["NNCF_CI"] = "1"  # It then reports no usage.
    openvino = import_openvino()
    import nncf

    source = openvino.Core().read_model(setup.onnx)
    options = {}
    if setup.architecture.startswith("detr"):
        options["model_type"] = nncf.ModelType.TRANSFORMER
    elif is_yolo(setup.architecture):
        from openvino._offline_transformations import apply_moc_transformations

        # As OpenVINO's converter does, so that each SiLU is one operator.
        apply_moc_transformations(source, cf=False)
        options["preset"] = nncf.QuantizationPreset.MIXED
        options["ignored_scope"] = nncf.IgnoredScope(names=_yolo_decoding(source))
    model = nncf.quantize(
        source,
        nncf.Dataset(photos, lambda photo: next(graph_inputs(setup, [photo]))),
        subset_size=len(photos),
        **options,
    )
    openvino.save_model(model, output, compress_to_fp16=False)


if __name__ == "__main__":
    chosen = Setup(**json.loads(sys.argv[1]))
    tool = onnx_runtime if chosen.engine == "ONNX Runtime" else nncf
    tool(chosen, [Path(photo) for photo in sys.argv[3:]], Path(sys.argv[2]))
