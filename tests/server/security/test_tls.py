import contextlib
import http.client
import json
import shutil
import ssl
import time

import grpc
import pytest
from support.certificates import Authority
from support.command import boxcar
from support.server import connect, pb, pb_grpc, serve, wait_until

DETECT = "/v1/models/quick/detect"


def flags(pair):
    return ["--tls-cert", pair.cert, "--tls-key", pair.key]


def https(server, context):
    return contextlib.closing(
        http.client.HTTPSConnection(server.http_address, context=context, timeout=600)
    )


def status_of(connection, *request):
    connection.request(*request)
    reply = connection.getresponse()
    reply.read()
    return reply.status


def channel(server, credentials):
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    return grpc.secure_channel(server.address, credentials, options)


def ports_that_answer(server, authority, client=None):
    """How many of the two answer a new connection."""
    count = 0
    with contextlib.suppress(OSError), https(server, authority.ssl_context(client)) as connection:
        count += status_of(connection, "GET", "/readyz") == 200
    with (
        contextlib.suppress(grpc.RpcError),
        channel(server, authority.grpc_credentials(client)) as own,
    ):
        count += len(
            pb_grpc.DetectorStub(own).ListModels(pb.ListModelsRequest(), timeout=60).models
        )
    return count


def test_both_ports_speak_only_tls(served_models, cells, vga_photos, tmp_path):
    root = Authority(tmp_path)
    pair = Authority(tmp_path, "intermediate", root).issue("server")
    with serve(served_models / "quick", *flags(pair), "--http-timeout", 5) as server:
        assert ports_that_answer(server, root) == 2
        with https(server, root.ssl_context()) as connection:
            bodies = [cells, cells.ljust(5 << 20, b"\0"), b"junk", iter([cells])]
            assert [status_of(connection, "POST", DETECT, body) for body in bodies] == [
                200,
                200,
                400,
                200,
            ]
            assert status_of(connection, "POST", "/v1/models/absent/detect", bytes(5 << 20)) == 404
            connection.request("GET", "/metrics")
            expiry = (
                connection.getresponse().read().split(b"expiry_timestamp_seconds ")[-1].split()[0]
            )
            assert float(expiry) == pytest.approx(time.time() + 2 * 86400, abs=3600)

        assert "https://" in server.http("GET", "/healthz").json()["error"]
        detect = ["detect", "--server", server.address, vga_photos[0]]
        assert "TLS" in boxcar(*detect, status=1).stderr
        assert "TLS" in boxcar(*detect, "--tls", status=1).stderr
        assert json.loads(boxcar(*detect, "--tls-ca", root.ca).stdout)["detections"]

        with connect(server.http_address) as stalled:
            stalled.sendall(b"\x16\x03\x01")
            assert stalled.recv(1) == b""


def test_mutual_tls_admits_only_clients_of_its_authority(served_models, vga_photos, tmp_path):
    root, clients, strangers = (Authority(tmp_path, name) for name in ("root", "ours", "theirs"))
    trusted = shutil.copy(clients.ca, tmp_path / "trusted.pem")
    client, stranger = clients.issue("client"), strangers.issue("stranger")
    with serve(
        served_models / "quick", *flags(root.issue("server")), "--tls-client-ca", trusted
    ) as server:
        pairs = [client, None, stranger, clients.issue("expired", days=-1)]
        assert [ports_that_answer(server, root, pair) for pair in pairs] == [2, 0, 0, 0]
        boxcar(
            "detect",
            "--server",
            server.address,
            "--tls-ca",
            root.ca,
            *flags(client),
            vga_photos[0],
        )

        shutil.copy(strangers.ca, trusted)
        server.wait_for_log("Reloaded the TLS certificates")
        assert [ports_that_answer(server, root, pair) for pair in (client, stranger)] == [0, 2]


def test_new_certificates_take_over_only_once_they_work(served_models, cells, tmp_path):
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    served, coming = old.issue("server"), new.issue("coming")
    with (
        serve(served_models / "quick", *flags(served)) as server,
        https(server, old.ssl_context()) as kept,
        channel(server, old.grpc_credentials()) as kept_channel,
    ):
        stub = pb_grpc.DetectorStub(kept_channel)
        assert status_of(kept, "GET", "/readyz") == 200 and stub.Detect(
            pb.DetectRequest(image=cells)
        )
        for change, words in [
            (lambda: served.cert.unlink(), "server.pem"),
            (lambda: served.cert.write_bytes(coming.cert.read_bytes()[:300]), "cut off"),
            (lambda: shutil.copy(coming.cert, served.cert), "is not the key"),
        ]:
            change()
            server.wait_for_log(f"Did not reload the TLS certificates.*{words}", 60)
            assert ports_that_answer(server, old) == 2

        shutil.copy(coming.key, served.key)
        wait_until(lambda: ports_that_answer(server, new) == 2)
        assert ports_that_answer(server, old) == 0
        assert status_of(kept, "GET", "/readyz") == 200 and stub.Detect(
            pb.DetectRequest(image=cells)
        )
        assert "PRIVATE" not in server.log()


def test_unusable_files_stop_the_start(served_models, tmp_path):
    root = Authority(tmp_path)
    good = root.issue("good")
    der = tmp_path / "good.der"
    der.write_bytes(ssl.PEM_cert_to_DER_cert(good.cert.read_text()))
    for words, status, arguments in [
        ("both --tls-cert and --tls-key", 2, ["--tls-cert", good.cert]),
        ("needs --tls-cert", 2, ["--tls-client-ca", root.ca]),
        ("PEM", 1, flags(good._replace(cert=der))),
        ("absent.key", 1, flags(good._replace(key=tmp_path / "absent.key"))),
        ("passphrase", 1, flags(root.issue("locked", passphrase=b"secret"))),
        ("expired", 1, flags(root.issue("late", days=-1))),
        ("has no certificate", 1, [*flags(good), "--tls-client-ca", good.key]),
    ]:
        assert words in boxcar("serve", served_models / "quick", *arguments, status=status).stderr
