"""The long phase: rounds of mixed traffic and version swaps, and what the server holds after."""

import contextlib
import os
import re
import statistics
import time
from pathlib import Path

from soak.client import PATIENCE, Client
from soak.ledger import assert_distinct
from soak.models import GRAPH, LABELS, TINY, variant
from soak.traffic import EVERYTHING, User, traffic
from support.server import wait_until

ROUNDS = 12
SWAPS = 100
BETWEEN_SWAPS = 0.2
# How far the last third of the rounds may be above the middle third. OpenMP and gRPC start some
# threads on first need, which may be late.
SLACK = {"MiB": 8, "threads": 3, "descriptors": 2}


def load_next_version(soak, name):
    version = soak.repository.add_version(name)
    reply = soak.server.http("POST", f"/v2/repository/models/{name}/load")
    assert reply.status == 200, f"loading version {version} of {name}: {reply.body}"
    soak.ledger.loaded[name] = version


def answer_alone(soak):
    """Fills in each good case's `alone`."""
    groups = {
        TINY: (soak.cases.good, Client.grpc_detect),
        GRAPH: (soak.cases.tensors, Client.grpc_infer),
    }
    with contextlib.closing(User(soak, 0)) as user:

        def ask(cases, protocol):
            for case in cases:
                answer = user.ask(protocol, case)
                assert answer.status == "ok", f"{case.name}, alone: {answer.error}"
                case.alone[variant(answer.version)] = answer.result

        for name, (cases, protocol) in groups.items():
            for _ in LABELS:
                load_next_version(soak, name)
                ask(cases, protocol)
            assert_distinct(cases)
        ask(soak.cases.slow, Client.grpc_detect)
        assert_distinct(soak.cases.slow)


def _swap(soak):
    """Replaces both quick models, and waits for the new detector to answer somebody."""
    if soak.random.random() < 0.1:
        soak.repository.add_version(TINY)  # For the watcher to find.
    else:
        load_next_version(soak, TINY)
    load_next_version(soak, GRAPH)
    wait_until(lambda: soak.ledger.answered[TINY] == soak.repository.newest[TINY], PATIENCE)


def _holdings(server):
    process = Path(f"/proc/{server.process.pid}")
    return {
        "MiB": int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1]) / 1024,
        "threads": len(os.listdir(process / "task")),
        "descriptors": len(os.listdir(process / "fd")),
    }


def at_rest(server):
    """Waits for an idle server. Returns the least it holds in a moment, as connections close."""
    wait_until(lambda: server.in_progress() == 0, PATIENCE)
    samples = []
    for _ in range(4):
        time.sleep(0.05)
        samples.append(_holdings(server))
    return {name: min(sample[name] for sample in samples) for name in SLACK}


def run_mix(soak, seconds):
    """Returns the number of swaps, and the holdings after each round."""
    swaps, holdings, start = 0, [], time.monotonic()
    for done in range(1, ROUNDS + 1):
        end = start + seconds * done / ROUNDS
        with traffic(soak, EVERYTHING):
            # A slow machine takes longer, and does not swap less.
            while (left := end - time.monotonic()) > 0 or swaps < SWAPS * done / ROUNDS:
                time.sleep(BETWEEN_SWAPS if left > 0 else 0)
                _swap(soak)
                swaps += 1
        holdings.append(at_rest(soak.server))
    return swaps, holdings


def levels(holdings, name):
    """The median of each third of the rounds. The first is the server's to warm up in."""
    values, third = [held[name] for held in holdings], ROUNDS // 3
    return [statistics.median(values[i : i + third]) for i in range(0, ROUNDS, third)]
