"""Soaks one server on loopback, and judges each claim of docs/soak.md."""

import argparse
import random
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from soak import claims
from soak.cases import Cases
from soak.launch import launch
from soak.ledger import Ledger
from soak.mix import answer_alone, run_mix
from soak.models import Repository
from soak.overload import run_overload
from soak.stopping import run_stopping
from support.paths import BOXCAR, ROOT
from support.server import Server

OVERLOAD_SHARE = 0.2
# The load generator shares the server's cores, and ten times a quick model's capacity would take a
# good part of them. At this size the slow model costs between a MobileNet and a ResNet-50.
SLOW_SIZE = 1344
QUICKER_SIZE = 448
TSAN_SIZE = 160


class Soak(NamedTuple):
    server: Server
    repository: Repository
    cases: Cases
    ledger: Ledger
    random: random.Random


def parse_arguments():
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    add = parser.add_argument
    add("--minutes", type=float, default=30, help="how long to run [30]")
    add("--seed", type=int, default=0, help="for the images and each user's choices [0]")
    add("--boxcar", type=Path, default=BOXCAR, help="the server [build/boxcar]")
    add("--output", type=Path, default=ROOT / "build/soak", help="for its log [build/soak]")
    add("--report-speed", action="store_true", help="print the speed targets without judging them")
    add("--tsan", action="store_true", help="judge TSan's reports, and neither speed nor memory")
    arguments = parser.parse_args()
    if arguments.tsan and b"__tsan_init" not in arguments.boxcar.read_bytes():
        parser.error(f"{arguments.boxcar} is not built with ThreadSanitizer")
    return arguments


def judges_speed(arguments):
    return not (arguments.report_speed or arguments.tsan)


def slow_size(arguments):
    if arguments.tsan:
        return TSAN_SIZE
    return SLOW_SIZE if judges_speed(arguments) else QUICKER_SIZE


def run(soak, arguments):
    server, ledger, seconds = soak.server, soak.ledger, 60 * arguments.minutes
    answer_alone(soak)
    ledger.phase = "mix"
    swaps, holdings = run_mix(soak, (1 - OVERLOAD_SHARE) * seconds)
    ledger.phase = "load"
    overload = run_overload(soak, OVERLOAD_SHARE * seconds)
    counted = server.metric("boxcar_requests_total")
    dropped_lines = server.metric("boxcar_log_lines_dropped_total")
    ledger.phase = "stop"
    stopped = run_stopping(soak)
    ledger.reconcile(server.log())
    return [
        claims.one_answer(ledger, counted, dropped_lines),
        claims.parity(ledger),
        claims.version_swaps(ledger, swaps),
        claims.level_off(holdings, "MiB", judged=not arguments.tsan),
        claims.level_off(holdings, "threads"),
        claims.level_off(holdings, "descriptors"),
        *claims.overload(ledger, overload, judges_speed(arguments)),
        claims.sigterm(ledger, *stopped),
        *([claims.no_races(arguments.output)] if arguments.tsan else []),
    ]


def main():
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    log = arguments.output / "server.log"
    print(f"Soaking for {arguments.minutes:g} min. The server's log is {log}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository(Path(folder), slow_size(arguments))
        cases, chance = Cases(arguments.seed), random.Random(arguments.seed)
        with launch(arguments.boxcar, repository.root, log, arguments.tsan) as server:
            try:
                verdicts = run(Soak(server, repository, cases, Ledger(), chance), arguments)
            except Exception as error:
                status = server.process.poll()
                state = "is running" if status is None else f"ended with status {status}"
                print(f"FAIL  the soak could not go on: {error!r}. The server {state}")
                raise
    return 0 if claims.report(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
