"""SIGTERM, with a backlog that is known to be accepted and more requests arriving."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from soak.client import PATIENCE, Client
from soak.ledger import TURNED_AWAY
from soak.traffic import PATIENT, User, traffic
from support.server import wait_until

CALLS = 30
PROTOCOLS = (Client.grpc_detect, Client.http_detect, Client.grpc_infer, None)


def run_stopping(soak):
    """Returns the exit status, and how many of the backlog were unanswered at the signal."""
    server = soak.server

    def ask(index):
        """These have no excuses: once the server has them, each must get its boxes."""
        case = soak.cases.slow[index // len(PROTOCOLS) % len(soak.cases.slow)]
        with contextlib.closing(User(soak, index)) as user:
            if protocol := PROTOCOLS[index % len(PROTOCOLS)]:
                user.ask(protocol, case)
            else:
                user.stream([case])

    with ThreadPoolExecutor(CALLS) as pool:
        backlog = [pool.submit(ask, index) for index in range(CALLS)]

        def waiting():
            return sum(not call.done() for call in backlog)

        # Nothing else is sent until then, so the gauges count only the backlog.
        wait_until(lambda: waiting() <= server.in_progress(), PATIENCE)
        with traffic(soak, PATIENT, TURNED_AWAY):
            time.sleep(0.1)
            unanswered = waiting()
            status = server.stop()
        for call in backlog:
            call.result()
    return status, unanswered
