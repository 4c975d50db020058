import contextlib
import os
import signal
from pathlib import Path

import pytest
from support.command import run
from support.paths import BOXCAR
from support.server import serve, wait_until

AS_FIRST_PROCESS = ["unshare", "--map-root-user", "--pid", "--kill-child"]


def children(pid):
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text():
                found.append(int(status.parent.name))
    return found


@pytest.fixture
def first_process():
    if run(*AS_FIRST_PROCESS, "true", status=None).returncode != 0:
        pytest.skip("this user may not make a PID namespace")
    return AS_FIRST_PROCESS


@pytest.mark.parametrize(
    "env",
    [
        {"OMP_PROC_BIND": "true"},
        {"OMP_PLACES": "cores", "GOMP_SPINCOUNT": 7},
        {"GOMP_CPU_AFFINITY": min(os.sched_getaffinity(0))},
    ],
    ids=str,
)
def test_openmps_binding_takes_no_cores_away(env, tmp_path):
    with serve("--repository", tmp_path, env=env) as server:
        threads = Path(f"/proc/{server.process.pid}/task").iterdir()
        allowed = {frozenset(os.sched_getaffinity(int(thread.name))) for thread in threads}
        assert allowed == {frozenset(os.sched_getaffinity(0))}


@pytest.mark.parametrize(("how", "status"), [(signal.SIGTERM, 0), (signal.SIGHUP, 129)])
def test_signals_reach_a_containers_first_process(first_process, tmp_path, how, status):
    launcher = ["env", "--default-signal=HUP", *first_process]  # In case the tests run under nohup.
    with serve("--repository", tmp_path, launcher=launcher) as server:
        (init,) = children(server.process.pid)
        os.kill(init, how)
        assert server.process.wait(60) == status


def test_the_first_process_reaps_children_and_passes_the_status_on(first_process, tmp_path):
    run(*first_process, BOXCAR, "no-such-command", status=2)
    entrypoint = ["sh", "-c", 'sleep 600 & exec "$@"', "sh"]
    with serve("--repository", tmp_path, launcher=[*first_process, *entrypoint]) as server:
        (init,) = children(server.process.pid)
        names = {Path(f"/proc/{pid}/comm").read_text().strip(): pid for pid in children(init)}
        os.kill(names["sleep"], signal.SIGKILL)
        wait_until(lambda: not Path(f"/proc/{names['sleep']}").exists())
        os.kill(init, signal.SIGTERM)
        assert server.process.wait(60) == 0
