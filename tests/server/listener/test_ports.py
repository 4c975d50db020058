import contextlib
import re
import resource
import socket
from pathlib import Path

import pytest
from support.command import boxcar
from support.server import connect, pb, pb_grpc, serve, wait_until


@pytest.mark.parametrize("flag", ["--grpc-port", "--http-port"])
def test_a_port_in_use_is_refused_before_the_model_is_read(tmp_path, flag):
    (tmp_path / "damaged.pth").write_text("never read")
    # An owner that is willing to share, as another gRPC server is.
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as owner:
        port = owner.getsockname()[1]
        free = {"BOXCAR_GRPC_PORT": 0, "BOXCAR_HTTP_PORT": 0}
        result = boxcar("serve", tmp_path / "damaged.pth", flag, port, env=free, status=1)
    assert re.search(f"127.0.0.1:{port}.* in use.* {flag}", result.stderr)


def test_no_other_program_can_share_the_ports(server):
    for address in server.address, server.http_address:
        assert address.startswith("127.0.0.1:")
        with pytest.raises(OSError, match="in use"):
            socket.create_server(("127.0.0.1", int(address.split(":")[1])), reuse_port=True)


def test_the_descriptor_limit_is_raised_and_running_out_is_survived(served_models, cells):
    with serve(served_models / "quick", launcher=["prlimit", "--nofile=64:"]) as server:
        limits = Path(f"/proc/{server.process.pid}/limits").read_text()
        soft, hard = re.search(r"Max open files\s+(\d+)\s+(\d+)", limits).groups()
        assert soft == hard != "64"
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (64, 64))

        with server.http_connection() as probe:

            def liveness():
                probe.request("GET", "/healthz")
                with probe.getresponse() as reply:
                    reply.read()
                    return reply.status

            assert liveness() == 200
            with contextlib.ExitStack() as stack:
                for _ in range(80):
                    stack.enter_context(connect(server.address))
                wait_until(lambda: liveness() == 503)
            wait_until(lambda: liveness() == 200)

        with server.new_channel() as channel:
            (call,) = server.start_detects(cells, 1, pb_grpc.DetectorStub(channel))
            assert call.result().detections


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_all_addresses_are_those_of_ipv4_and_ipv6(tmp_path, host):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    with serve("--repository", tmp_path, "--host", host) as server:
        ports = [address.rpartition(":")[2] for address in (server.address, server.http_address)]
        for loopback in "127.0.0.1", "[::1]":
            server.address, server.http_address = (f"{loopback}:{port}" for port in ports)
            assert server.http("GET", "/readyz").status == 200
            with server.new_channel() as channel:
                stub = pb_grpc.DetectorStub(channel)
                assert not stub.ListModels(pb.ListModelsRequest(), timeout=60).models
