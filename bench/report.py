"""The results as Markdown tables and as a chart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from bench.compare import Result, lead
from bench.int8 import OURS, Int8Result
from bench.peers import is_yolo
from bench.race import Timing, ratio
from bench.sides import BOXCAR, BOXCAR_BF16, VARIANTS

ENGINES = [BOXCAR, BOXCAR_BF16, *VARIANTS]
# A kernel that takes less of a run's time is left out of the profile.
HEAVY = 0.02

T = TypeVar("T")


def table(title: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A column without values is left out."""
    columns = [column for column in zip(head, *rows, strict=True) if any(column[1:])]
    if not columns:
        return ""
    lines = [f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True)]
    return "\n".join([f"## {title}\n", lines[0], "|---" * len(columns) + "|", *lines[1:], "\n"])


def _ms(seconds: float) -> str:
    return f"{1e3 * seconds:,.1f}"


def _by_engine(values: dict[str, T], cell: Callable[[T], str]) -> list[str]:
    return [cell(values[engine]) if engine in values else "" for engine in ENGINES]


def _timings(
    title: str,
    results: list[Result],
    timings_of: Callable[[Result], dict[str, Timing]],
    cell: Callable[[float], str],
) -> str:
    rows = [
        [
            result.title,
            *_by_engine(timings, lambda t: cell(t.median)),
            *(f"{lead(timings, n)[1]:.2f}x" if n in timings else "" for n in (BOXCAR, BOXCAR_BF16)),
        ]
        for result in results
        if (timings := timings_of(result))
    ]
    return table(title, ["", *ENGINES, "Lead over the fastest", "Lead in bf16"], rows)


def _kernels(result: Result, peak: float) -> Iterable[list[str]]:
    ms: dict[str, float] = defaultdict(float)
    asked: dict[str, float] = defaultdict(float)
    done: dict[str, float] = defaultdict(float)
    for operator in result.profile["operators"]:
        ms[operator["kernel"]] += operator["ms"]
        asked[operator["kernel"]] += operator["gmac"]
        done[operator["kernel"]] += operator["gmac_done"]
    for kernel in sorted(ms, key=lambda name: -ms[name]):
        if (share := ms[kernel] / sum(ms.values())) >= HEAVY:
            of_peak = [f"{1000 * work[kernel] / ms[kernel] / peak:.0%}" for work in (done, asked)]
            yield [result.title, f"`{kernel}`", f"{ms[kernel]:.1f}", f"{share:.0%}", *of_peak]


def _zeros(result: Result) -> list[str]:
    """Only the plain products skip zeros. Other kernels do less than is asked in other ways."""
    operators = result.profile["operators"]
    products = [operator for operator in operators if operator["kernel"].startswith("gemm")]
    plain = (product for product in products if "paired" not in product["kernel"])
    skipped = sum(max(product["gmac"] - product["gmac_done"], 0) for product in plain)
    asked = (sum(operator["gmac"] for operator in some) for some in (products, operators))
    return [result.title, *(f"{skipped / total:.0%}" for total in asked)]


def markdown(results: list[Result], machine: str, peak: float) -> str:
    """`peak` is in billions of multiply-adds a second."""
    memory = [
        [
            result.title,
            *_by_engine(peaks, lambda peak: f"{peak >> 20:,}"),
            f"{peaks[BOXCAR] / min(peaks[peer] for peer in peaks if peer != BOXCAR):.0%}",
        ]
        for result in results
        if (peaks := result.peak_memory)
    ]
    boxes = [
        [r.title, *_by_engine(r.agreement, "{:.1%}".format), str(r.reference_detections)]
        for r in results
    ]
    default_boxes = [
        [r.title, *_by_engine(r.default_agreement, "{:.1%}".format)]
        for r in results
        if r.default_agreement
    ]
    settings = [
        [f"{result.title}, {mode}", *_by_engine(timings, lambda t: t.settings)[2:]]
        for result in results
        for mode, timings in (("alone", result.latency), ("saturated", result.saturated))
        if timings
    ]
    return "".join(
        [
            f"{machine}. Peak: {peak:.0f} GMAC/s.\n\n",
            _timings("One at a time, ms", results, lambda r: r.latency, _ms),
            _timings(
                "At each engine's default precision, ms", results, lambda r: r.default_latency, _ms
            ),
            _timings(
                "Saturated, images/s", results, lambda r: r.saturated, lambda s: f"{1 / s:.2f}"
            ),
            _timings(
                "Start to first answer, s", results, lambda r: r.first_answer, "{:.2f}".format
            ),
            table("Peak memory, MiB", ["", *ENGINES, "Of the leanest"], memory),
            table("The same boxes as the reference", ["", *ENGINES, "Detections"], boxes),
            table("The same boxes, at the default precision", ["", *ENGINES], default_boxes),
            table("Each peer's best settings", ["", *VARIANTS], settings),
            table(
                "Multiply-adds that Boxcar skipped as zeros",
                ["", "Of its GEMMs'", "Of the model's"],
                # A YOLO has no zeros. What it skips are the cells that find nothing.
                [_zeros(result) for result in results if not is_yolo(result.setup.architecture)],
            ),
            table(
                "Boxcar's heavy kernels",
                ["", "Kernel", "ms", "Of the run", "Of peak", "Counted as direct"],
                [row for result in results for row in _kernels(result, peak)],
            ),
        ]
    )


def int8_table(result: Int8Result) -> str:
    rows = []
    for row, timing in result.latency.items():
        note = "The peer to beat" if row == result.rival() else ""
        rows.append(
            [
                row,
                _ms(timing.median),
                f"{result.map[row]:.2f}" if row in result.map else "",
                f"{ratio(timing, result.latency[OURS]):.2f}x" if row != OURS else "",
                note if result.is_accurate(row) else "Loses more than a point",
            ]
        )
    for row, error in result.failures.items():
        rows.append([row, "", "", "", f"Failed: {error.replace('|', '/')}"])
    return table(f"{result.title} in int8", ["", "ms", "mAP", f"Lead of {OURS}", ""], rows)


def chart(results: list[Result], machine: str, path: Path) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    heights = [0.4 + 0.22 * len(result.latency) for result in results]
    figure = Figure(figsize=(7, 0.5 + sum(heights)), layout="constrained")
    panels = figure.subplots(len(results), squeeze=False, height_ratios=heights)
    figure.suptitle(f"Milliseconds from JPEG to boxes, float32\n{machine}", fontsize=9)
    for result, (axes,) in zip(results, panels, strict=True):
        engines = sorted(result.latency, key=lambda engine: -result.latency[engine].median)
        bars = axes.barh(
            engines,
            [1000 * result.latency[engine].median for engine in engines],
            color=["#c8401f" if engine == BOXCAR else "#a9b0b8" for engine in engines],
        )
        axes.bar_label(bars, fmt="{:,.1f}", padding=3)
        peer, times = lead(result.latency)
        axes.set_title(f"{result.title}: {times:.2f}x as fast as {peer}", loc="left", weight="bold")
        axes.set_frame_on(False)
        axes.set_xticks([])
        axes.tick_params(length=0)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
