"""What `make gpu-check` asks of a detector that `boxcar serve` runs on the GPU."""

import importlib.util
import re
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from PIL import ImageOps
from support.oracles import upright
from support.parity import LEAST_DETECTIONS, LEAST_SHARE, agreement
from torchvision.ops import box_iou

from bench.http_server import serve

# Of a trained model's boxes with float32's, in half precision.
LEAST_OVERLAP = {"f16": 0.97, "bf16": 0.9}
MOST_MASK_DIFFERENCE = 0.01

# Patterns of "OPERATOR on KERNEL", in f16.
UNWANTED = r".* on host|(Silu|Relu|HardSwish|.*Attention) on cuda"
OURS = r"on cuda:dense.*:tensor-cores"
IN_A_YOLO = [rf"Conv\+Silu\+Add {OURS}", "Concat on in place", "Split on in place"]
INTENDED = {
    "resnet50": [
        r"Conv\+Relu on cudnn",
        r"Conv\+Add\+Relu on cublaslt",
        rf"Conv\+Resize\+Add {OURS}",
    ],
    "mobilenet": [rf"Conv\+HardSwish {OURS}", r"Conv\+HardSwish on cuda:depthwise"],
    "detr": [r"Conv\+Relu on cudnn", "Attention on cuda:tensor-cores"],
    "rt_detr": [rf"Conv\+Silu {OURS}", "ScaledAttention on cuda:tensor-cores"],
    "yolo11n": [*IN_A_YOLO, "ScaledAttention on cuda:tensor-cores"],
    "yolov8n-seg": IN_A_YOLO,
}


def overlap(found, expected):
    """For each expected detection, its best IoU with one of the same label; the mean of those."""
    best = []
    for ours, theirs in zip(found, expected, strict=True):
        for wanted in theirs:
            boxes = [d["box"] for d in ours if d["label_id"] == wanted["label_id"]]
            overlaps = box_iou(torch.tensor([wanted["box"]]), torch.tensor(boxes).reshape(-1, 4))
            best.append(max(overlaps[0].nan_to_num().tolist(), default=0))
    return statistics.mean(best)


def shifted(lists):
    return lists[1:] + lists[:1]


class Detectors:
    def __init__(self, stages, program, photos, folder, emulated):
        self.stages = stages
        self.program = program
        self.photos = photos
        self.folder = folder
        self.emulated = emulated

    def serve(self, subject, *flags):
        seconds = self.stages.seconds_left() / 4
        return serve(self.program, *subject.arguments(), *flags, seconds=seconds)

    def boxcar(self, *arguments):
        command = [str(word) for word in (self.program, *arguments)]
        limit = self.stages.seconds_left() / 4
        done = subprocess.run(command, capture_output=True, text=True, timeout=limit)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def check(self, name, subject, precision):
        title, flags = f"{name} {precision}", ["--device", "cuda", "--precision", precision]
        with self.stages.stage(title):
            self.served(title, subject, precision, flags)
        with self.stages.stage(title):
            if precision == "f16":
                self.kernels(title, subject, flags, INTENDED[name])
            if precision == "f32" and subject.first_input is not None:
                self.input(title, subject, flags)
            if precision == "f32" and name.endswith("-seg"):
                self.masks(title, subject, flags)

    def served(self, title, subject, precision, flags):
        photos = [photo.read_bytes() for photo in self.photos]
        rounds = 1 if self.emulated else 5

        def detect_all(server, clients, times):
            with ThreadPoolExecutor(clients) as pool:
                replies = list(pool.map(server.detect, photos * times))
            return [reply["detections"] for reply in replies]

        with self.serve(subject, *flags, "--max-batch-size", 1) as server:
            alone = detect_all(server, 1, 1)
            self.boxes(f"{title} alone", subject, precision, alone)
            together = detect_all(server, 4, rounds)
            self.stages.expect(
                together == alone * rounds, f"{title}: two workers get a lone one's answers"
            )
            before = server.metric("boxcar_gpu_graph_launches_total")
            for photo in photos[:3]:
                server.detect(photo)
            replays = server.metric("boxcar_gpu_graph_launches_total") - before
            self.stages.expect(replays == 3, f"{title}: {replays:.0f} of 3 runs replay a graph")
        with self.serve(subject, *flags, "--workers", 1) as server:
            self.boxes(
                f"{title} batched", subject, precision, detect_all(server, 12, 1 + rounds)[-4:]
            )
            slow = server.metric("boxcar_gpu_slow_plans_total")
            self.stages.expect(
                slow == 0, f"{title}: {slow:.0f} layers lack a fused kernel on the tensor cores"
            )

    def boxes(self, title, subject, precision, found):
        expected = subject.expected
        share, count = agreement(found, expected, subject.threshold)
        text = f"{title}: {share:.2%} of {count} detections have parity"
        if precision == "f32":
            others, _ = agreement(found, shifted(expected), subject.threshold)
            passed = share >= LEAST_SHARE > others and count >= LEAST_DETECTIONS
            return self.stages.expect(passed, f"{text} ({others:.0%} against other photos')")
        # Seeded weights set no scale of their own, so PyTorch's autocast is their measure.
        bar = LEAST_OVERLAP[precision]
        if subject.autocast:
            bar = overlap(subject.autocast[precision], expected) - 0.06
        ours, others = overlap(found, expected), overlap(found, shifted(expected))
        self.stages.expect(
            ours >= bar and ours > others + 0.05,
            f"{text}; boxes overlap by {ours:.3f} (at least {bar:.3f}; other photos' {others:.2f})",
        )

    def kernels(self, title, subject, flags, intended):
        report = self.boxcar("inspect", *subject.arguments(), *flags)
        rows = re.findall(r"^ *((?:cu|host|in place)\S*) +\d+ +(.*)$", report, re.MULTILINE)
        taken = [
            f"{operator} on {kernel}" for kernel, all_ in rows for operator in all_.split(", ")
        ]
        wrong = [each for each in taken if re.fullmatch(UNWANTED, each)]
        wrong += [f"no {one}" for one in intended if not any(re.fullmatch(one, t) for t in taken)]
        text = f"{title}: the intended fused and tensor-core kernels are taken"
        self.stages.expect(not wrong, text + "".join(f"; but {each}" for each in wrong))

    def input(self, title, subject, flags):
        out = self.folder / f"{subject.path.stem}-stages"
        self.boxcar("stages", *subject.arguments(), self.photos[0], "--output", out, *flags)
        error = np.abs(np.load(out / "input.npy") - subject.first_input).max()
        self.stages.expect(error < 1e-3, f"{title}: the input is within {error:.1e} of PyTorch's")

    def masks(self, title, subject, flags):
        """From the graph's own two outputs, each cell's coefficients and the prototypes."""
        if not importlib.util.find_spec("onnxruntime"):
            return self.stages.write("note", f"{title}: masks need onnxruntime to compare with")
        import onnxruntime

        image = ImageOps.pad(upright(self.photos[0]), (640, 640), color=(114,) * 3)
        pixels = np.ascontiguousarray(np.float32(image).transpose(2, 0, 1)[None] / 255)
        np.save(file := self.folder / "pixels.npy", pixels)
        out = self.folder / "mask-outputs"
        self.boxcar("run", subject.path, "--input", f"images={file}", "--output", out, *flags)
        session = onnxruntime.InferenceSession(subject.path, providers=["CPUExecutionProvider"])
        theirs = session.run(None, {"images": pixels})
        best = np.argsort(-theirs[0][0, 4:-32].max(axis=0))[:LEAST_DETECTIONS]

        def masks_of(cells, prototypes):
            return np.einsum("cn,chw->nhw", cells[0, -32:][:, best], prototypes[0]) > 0

        a, b = masks_of(*theirs), masks_of(*(np.load(out / f"output{i}.npy") for i in (0, 1)))
        worst = ((a ^ b).sum(axis=(1, 2)) / (a | b).sum(axis=(1, 2)).clip(1)).max()
        self.stages.expect(
            worst <= MOST_MASK_DIFFERENCE and a.any(),
            f"{title}: {len(best)} masks differ from ONNX Runtime's in at most {worst:.2%}",
        )
