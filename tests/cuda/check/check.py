"""`make gpu-check`: kernels against the reference, detectors against PyTorch, and their speed."""

import argparse
import copy
import importlib.util
import statistics
import subprocess
import sys
import time

import numpy as np
import torch
from subjects import Boxcar, Detr, FasterRcnn, picture
from support.parity import LEAST_DETECTIONS, LEAST_SHARE, agreement
from support.preprocessing import v2_steps
from torchvision.ops import box_iou
from torchvision.transforms.v2 import Compose

AUTOCAST = {"f16": torch.float16, "bf16": torch.bfloat16}
# How many times as fast as PyTorch an H100 should be, by batch size.
TARGETS = {("resnet50", "f16", 1): 3, ("resnet50", "f16", 8): 2}


def overlap(found, expected):
    """For each expected detection, its best IoU with one of the same label; the mean of those."""
    best = []
    for ours, theirs in zip(found, expected, strict=True):
        for wanted in theirs:
            boxes = [d["box"] for d in ours if d["label_id"] == wanted["label_id"]]
            overlaps = box_iou(torch.tensor([wanted["box"]]), torch.tensor(boxes).reshape(-1, 4))
            best.append(max(overlaps[0].nan_to_num().tolist(), default=0))
    return statistics.mean(best)


class Check:
    def __init__(self, program, emulated):
        self.program = program
        self.emulated = emulated
        self.device = "cpu" if emulated else "cuda"
        self.failures = 0
        # The first three share a padded size. A 640x480 photo runs at 1066x800.
        sizes = [(480, 640)] * 3 + [(500, 333)]
        self.images = [picture(*size, seed) for seed, size in enumerate(sizes)]

    def report(self, passed, text):
        self.failures += not passed
        print("ok    " if passed else "FAILED", text, flush=True)

    def kernels(self):
        status = subprocess.run([self.program, "kernels"]).returncode
        self.report(status == 0, "kernels against the reference")

    def detector(self, subject, precisions):
        expected = [subject.detect([image])[0] for image in self.images]
        rival = copy.deepcopy(subject).to(self.device)
        for precision in precisions:
            with Boxcar(self.program, precision, subject, self.images) as boxcar:
                # Planned, captured, and replayed on other pixels.
                alone = [boxcar.detect([n])[1][0] for n in range(len(self.images))]
                for batch in (1, 8):
                    self.speed(rival, boxcar, precision, batch)
                # On a GPU, this replays the graph that has just been timed.
                batched = boxcar.detect([n % 3 for n in range(3 if self.emulated else 8)])[1]
                runs = {"alone": alone, "batched": batched[:3] + alone[3:]}
                if precision == "f32":
                    self.inputs(subject, boxcar)
                    self.parity(subject, runs, expected)
                else:
                    self.closeness(rival, precision, runs, expected)

    def inputs(self, subject, boxcar):
        error = max(
            np.abs(boxcar.prepare(n) - subject.prepare(image).numpy().ravel()).max()
            for n, image in enumerate(self.images)
        )
        self.report(error < 1e-3, f"{subject.name}: the input is within {error:.1e} of PyTorch's")

    def transforms(self, subject):
        steps = [
            {"resize": {"size": [201, 333], "interpolation": "bicubic"}},
            {"pad": {"padding": [9, 30], "padding_mode": "reflect"}},
            {"center_crop": {"size": [250, 400]}},
            {"grayscale": {"num_output_channels": 3}},
        ]
        pixels = Compose(v2_steps(steps))(self.images[0].permute(2, 0, 1)).permute(1, 2, 0)
        with Boxcar(self.program, "f32", subject, self.images, transforms=steps) as boxcar:
            error = np.abs(boxcar.prepare(0) - subject.prepare(pixels).numpy().ravel()).max()
        self.report(error < 1e-3, f"{subject.name}: after transforms, it is within {error:.1e}")

    def parity(self, subject, runs, expected):
        for way, found in runs.items():
            share, count = agreement(found, expected, subject.threshold)
            shifted, _ = agreement(found, expected[1:] + expected[:1], subject.threshold)
            self.report(
                share >= LEAST_SHARE > shifted and count >= LEAST_DETECTIONS,
                f"{subject.name} f32 {way}: {share:.2%} of {count} detections have parity "
                f"({shifted:.0%} against other images')",
            )

    def closeness(self, rival, precision, runs, expected):
        """Seeded weights set no scale of their own, so PyTorch's autocast is the measure."""
        theirs = [rival.detect([image], AUTOCAST[precision])[0] for image in self.images]
        bar = overlap(theirs, expected)
        for way, found in runs.items():
            share, shifted = overlap(found, expected), overlap(found, expected[1:] + expected[:1])
            self.report(
                share >= bar - 0.06 and share > shifted + 0.05,
                f"{rival.name} {precision} {way}: boxes overlap float32's by {share:.2f} "
                f"(autocast's by {bar:.2f}; other images' by {shifted:.2f})",
            )

    def speed(self, rival, boxcar, precision, batch):
        """From bytes in the host's memory to boxes there, in alternating runs."""
        if self.emulated and precision != "f16":
            return
        which = [n % 3 for n in range(batch)]
        warm_up, rounds = (0, 1) if self.emulated else (4, 15)
        times = []
        for _ in range(warm_up + rounds):
            start = time.perf_counter()
            rival.run([self.images[n] for n in which], AUTOCAST.get(precision))
            times.append((time.perf_counter() - start, boxcar.detect(which)[0]))
        theirs, ours = (statistics.median(side) for side in zip(*times[warm_up:], strict=True))
        target = TARGETS.get((rival.name, precision, batch))
        print(
            f"time   {rival.name} {precision} batch {batch}: {1000 * ours:.1f} ms, "
            f"PyTorch {1000 * theirs:.1f} ms: {theirs / ours:.2f} times as fast"
            + (f" (the target on an H100 is {target})" if target else ""),
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--emulated", action="store_true", help="at small sizes, with no GPU")
    parser.add_argument("--only", nargs="+", choices=["kernels", "resnet50", "mobilenet", "detr"])
    options = parser.parse_args()
    if subprocess.run([options.program, "name"]).returncode != 0:
        return 1
    if not options.emulated and not torch.cuda.is_available():
        sys.exit("this PyTorch cannot use the GPU; install a build of it with CUDA")
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    has_bf16 = options.emulated or torch.cuda.get_device_capability() >= (8, 0)

    check = Check(options.program, options.emulated)
    for name in options.only or ["kernels", "resnet50", "mobilenet", "detr"]:
        if name == "kernels":
            check.kernels()
        elif name == "detr" and not importlib.util.find_spec("transformers"):
            print("detr: not run, since transformers is not installed")
        else:
            kind = Detr if name == "detr" else FasterRcnn
            subject = kind(name, check.images[:3], small=options.emulated)
            check.transforms(subject)
            check.detector(subject, ["f32", "f16", *["bf16"] * has_bf16])
    print(f"{check.failures} checks failed" if check.failures else "All checks pass")
    if options.emulated:
        print("The GPU was emulated, so the times mean nothing.")
    return 1 if check.failures else 0


if __name__ == "__main__":
    sys.exit(main())
