"""Turns what the soak measured into a verdict on each claim."""

import re
from typing import NamedTuple

import numpy as np
from soak.mix import SLACK, levels
from soak.overload import FACTOR

LEAST_RATE = 0.9
LONGEST_REFUSAL = 0.05
# The generator shares the server's cores, so the very slowest refusals time the kernel's scheduler.
REFUSAL_PERCENTILE = 99
# A mix in which the server never met one of these has not tested it.
MIXED = ("ok", "invalid_argument", "too_large", "deadline_exceeded", "cancelled", "dropped")


class Claim(NamedTuple):
    name: str
    figures: str
    faults: list
    judged: bool = True


def _unless(condition, fault):
    return [] if condition else [fault]


def _count(counter, phase=None, status=None):
    return sum(n for (p, s), n in counter.items() if phase in (None, p) and status in (None, s))


def one_answer(ledger, counted, dropped_lines):
    """`counted` is boxcar_requests_total before the last phase."""
    logged = _count(ledger.logged)
    earlier = logged - _count(ledger.logged, "stop")
    statuses = {status: ledger.logged["mix", status] for status in MIXED}
    return Claim(
        "one answer each",
        f"{_count(ledger.seen)} sent, {logged} logged; in the mix "
        + ", ".join(f"{count} {status}" for status, count in statuses.items()),
        ledger.faults_of(kind="account")
        + ledger.faults_of(kind="status")
        + _unless(counted == earlier, f"the metrics count {counted:.0f}, and the log {earlier}")
        + _unless(not dropped_lines, f"the log dropped {dropped_lines:.0f} lines")
        + [f"the mix had no {status}" for status, count in statuses.items() if not count],
    )


def parity(ledger):
    faults = ledger.faults_of(kind="parity")
    compared = _count(ledger.seen, status="ok") - ledger.seen["alone", "ok"]
    return Claim(
        "parity",
        f"{len(faults)} of {compared} answers differ from the one alone; "
        f"{ledger.batched} shared a batch",
        faults + _unless(ledger.batched, "no request shared a batch"),
    )


def version_swaps(ledger, swaps):
    failed, stale = ledger.faults_of("mix", "status"), ledger.faults_of(kind="version")
    return Claim(
        "version swaps",
        f"{swaps} of each of two models; of {_count(ledger.seen, 'mix')} requests "
        f"{len(failed)} failed, and {len(stale)} met an old version",
        failed + stale,
    )


def level_off(holdings, name, judged=True):
    first, middle, last = levels(holdings, name)
    rounds = " ".join(f"{held[name]:.0f}" for held in holdings)
    return Claim(
        "memory levels off" if name == "MiB" else f"{name} level off",
        f"{first:.0f}, {middle:.0f}, {last:.0f} {name} by thirds of the mix",
        _unless(last <= middle + SLACK[name], f"after each round: {rounds}"),
        judged,
    )


def overload(ledger, result, judge_speed):
    peak = result.peak.per_second
    factor, share = result.offered.per_second / peak, result.timely.per_second / peak
    refusals = result.refusals or [np.inf]
    median, high, longest = np.percentile(refusals, [50, REFUSAL_PERCENTILE, 100], method="higher")
    slow = sum(wait > LONGEST_REFUSAL for wait in result.refusals)
    refused = sum(ledger.logged["load", s] for s in ("deadline_exceeded", "resource_exhausted"))
    return [
        Claim(
            "overload: rate",
            f"offered {factor:.1f} times a peak of {peak:.1f}/s, "
            f"it answers {result.timely.per_second:.1f}/s in time: {share:.0%}",
            _unless(share >= LEAST_RATE, f"the target is {LEAST_RATE:.0%}")
            + _unless(factor >= 0.95 * FACTOR, "the generator fell behind"),
            judge_speed,
        ),
        Claim(
            "overload: refusals",
            f"median {1e3 * median:.1f} ms, p{REFUSAL_PERCENTILE} {1e3 * high:.1f} ms, longest "
            f"{1e3 * longest:.0f} ms; {slow} of {len(result.refusals)} over the target",
            _unless(high <= LONGEST_REFUSAL, f"the target is {1e3 * LONGEST_REFUSAL:.0f} ms"),
            judge_speed,
        ),
        Claim(
            "overload: health",
            f"{len(result.unhealthy)} of {len(result.health)} checks failed, the slowest took "
            f"{1e3 * max(result.health, default=0):.0f} ms; {result.timely.count} requests "
            f"answered and {refused} refused meanwhile",
            result.unhealthy
            + ledger.faults_of("load", "status")
            + _unless(result.health, "no check was made")
            + _unless(result.timely.count and refused, "it must both answer and refuse"),
        ),
    ]


def sigterm(ledger, status, unanswered):
    lost = ledger.faults_of("stop", "status") + ledger.faults_of("stop", "account")
    return Claim(
        "SIGTERM",
        f"{unanswered} slow requests waiting at the signal, {len(lost)} lost, "
        f"{ledger.logged['stop', 'unavailable']} later ones refused; exit status {status}",
        lost
        + _unless(unanswered, "the backlog was gone before the signal")
        + _unless(status == 0, "the exit status must be 0"),
    )


def no_races(folder):
    reports = []
    for path in folder.glob("tsan.*"):
        summaries = re.findall(r"^SUMMARY: (.*)", path.read_text(), re.MULTILINE)
        reports += [f"{path}: {line}" for line in summaries or ["output with no summary"]]
    return Claim("ThreadSanitizer", f"{len(reports)} reports", reports)


def report(claims):
    """Prints a line for each claim, with its first faults, and returns whether all hold."""
    for claim in claims:
        verdict = "INFO" if not claim.judged else "FAIL" if claim.faults else "PASS"
        print(f"{verdict}  {claim.name:<22} {claim.figures}")
        if verdict == "FAIL":
            for fault in claim.faults[:5]:
                print(f"        {fault}")
    return not any(claim.judged and claim.faults for claim in claims)
