"""The clients' account of every request, and its comparison with the server's log."""

import collections
import itertools
import json
import threading

import numpy as np
from soak.models import GRAPH, THRESHOLD, variant
from support import parity

# What a client may see in place of its answer, and what the log may then say. None is no line,
# for a request that never arrived, and "answer" is the case's own status.
GAVE_UP = {None, "answer", "cancelled", "deadline_exceeded"}
LATE = {"deadline_exceeded": GAVE_UP, "cancelled": GAVE_UP}
LEFT = dict.fromkeys(("cancelled", "unavailable", "disconnected"), GAVE_UP)
PASSED_OVER = {"dropped": {"dropped"}}
OVERLOADED = LATE | {"resource_exhausted": {"resource_exhausted"}}
# gRPC itself cancels a call that it has not yet handed over when its port closes.
TURNED_AWAY = {status: {None, "unavailable"} for status in LEFT}


def same_result(case, found, expected):
    if case.model == GRAPH:
        return found.shape == expected.shape and np.allclose(found, expected, atol=1e-4)
    if found == expected:
        return True
    threshold = case.options.get("threshold", THRESHOLD)
    names = {d["label_id"]: d["label"] for d in expected}
    named = all(names.get(d["label_id"], d["label"]) == d["label"] for d in found if "label" in d)
    return named and parity.agreement([found], [expected], threshold)[0] >= parity.LEAST_SHARE


def assert_distinct(cases):
    """Parity must fail against any other input's answer, and any other version's."""
    answers = [(case, result) for case in cases for result in case.alone.values()]
    for (case, ours), (other, theirs) in itertools.permutations(answers, 2):
        assert not same_result(case, theirs, ours), f"{other.name} passes for {case.name}"


def logged_requests(log):
    lines = (json.loads(line) for line in log.splitlines() if '"message":"request"' in line)
    for line in lines:
        # The frames of a stream share a request_id, and a request refused unread has no id.
        yield line.get("id") or line["request_id"], line


class Ledger:
    """Thread-safe. A key starts with its phase's name, and faults are kept by phase and kind."""

    def __init__(self):
        self.phase = "alone"
        self.faults = collections.defaultdict(list)
        self.seen = collections.Counter()  # By phase and the status that the client saw.
        self.logged = collections.Counter()  # By phase and the status in the log.
        self.batched = 0
        self.loaded = collections.defaultdict(int)  # Each model's version that is known to serve.
        self.answered = collections.defaultdict(int)  # Each model's newest version to answer.
        self._numbers = itertools.count()
        self._oldest_version = {}
        self._may_log = {}
        self._lock = threading.Lock()

    def open(self, case):
        """The key for a request that is about to be sent."""
        with self._lock:
            key = f"{self.phase}-{next(self._numbers)}"
            self._oldest_version[key] = self.loaded[case.model]
        return key

    def fault(self, kind, key, text):
        self.faults[key.partition("-")[0], kind].append(f"{key}: {text}")

    def faults_of(self, phase=None, kind=None):
        chosen = (
            v for (p, k), v in self.faults.items() if phase in (None, p) and kind in (None, k)
        )
        return list(itertools.chain(*chosen))

    def close(self, key, case, answer, excuses=None):
        """Records a request's outcome, which must be its case's unless `excuses` has it."""
        status = answer.status
        alone = case.alone.get(variant(answer.version)) if status == "ok" else None
        differs = alone is not None and not same_result(case, answer.result, alone)
        with self._lock:
            self.seen[key.partition("-")[0], status] += 1
            oldest = self._oldest_version.pop(key)
            may_log = {status} if status == case.status else (excuses or {}).get(status)
            if may_log is None:
                self.fault("status", key, f"{case.name} got {status}: {answer.error}")
            self._may_log[key] = (status, case.status, may_log and tuple(may_log))
            if answer.id not in (None, key):
                self.fault("account", key, f"got the answer to {answer.id}")
            if differs:
                self.fault("parity", key, f"{case.name} differs, from version {answer.version}")
            if status == "ok":
                self.answered[case.model] = max(self.answered[case.model], answer.version)
                if answer.version < oldest:
                    self.fault("version", key, f"version {answer.version} answered after {oldest}")

    def reconcile(self, log):
        """Once, when the server has ended."""
        statuses = collections.defaultdict(list)
        for key, line in logged_requests(log):
            statuses[key].append(line["status"])
            self.logged[key.partition("-")[0], line["status"]] += 1
            self.batched += line.get("batch_size", 1) > 1
        for key in self._oldest_version:
            self.fault("account", key, "has no outcome")
        for key, (seen, own, may_log) in self._may_log.items():
            lines = statuses.pop(key, [None])
            allowed = [own if status == "answer" else status for status in may_log or lines]
            if len(lines) > 1 or lines[0] not in allowed:
                self.fault("account", key, f"the client saw {seen}, and the log has {lines}")
        for key, lines in statuses.items():
            self.fault("account", key, f"was never sent, and the log has {lines}")
