"""Both clients, against a server with TLS or API keys."""

import contextlib
import pickle
import queue
import traceback

import boxcar
import grpc
import pytest
from support.certificates import Authority
from support.server import serve, wait_until

Code = grpc.StatusCode
KEY, OTHER_KEY = "a-key-of-enough-characters", "another-key-that-is-long"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    path = tmp_path_factory.mktemp("keys") / "keys.txt"
    path.write_text(f"{KEY}\n")
    return path


@pytest.fixture(scope="module")
def tls_flags(authority):
    cert, key = authority.issue("server")
    return ["--tls-cert", cert, "--tls-key", key]


@pytest.fixture(scope="module")
def tls_server(cells_model, tls_flags):
    with serve(*cells_model, *tls_flags) as server:
        yield server


@pytest.fixture(scope="module")
def mutual_server(cells_model, tls_flags, authority, keys):
    flags = ["--tls-client-ca", authority.ca, "--api-keys", keys]
    with serve(*cells_model, *tls_flags, *flags) as server:
        yield server


@pytest.fixture(scope="module")
def keyed_server(cells_model, keys):
    with serve(*cells_model, "--api-keys", keys) as server:
        yield server


def refusal(action):
    with pytest.raises(boxcar.RequestError) as caught:
        action()
    return caught.value


def test_tls_trusts_a_file_or_the_system(connect, tls_server, authority, monkeypatch):
    assert connect(tls_server.address, tls=boxcar.Tls(ca=authority.ca)).list_models()
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.ca))
    assert connect(tls_server.address, tls=True).list_models()


def test_mutual_tls_with_a_key(connect, mutual_server, authority, vga_photos):
    cert, key = authority.issue("client")
    tls = boxcar.Tls(ca=str(authority.ca), cert=str(cert), key=key)
    client = connect(mutual_server.address, tls=tls, api_key=KEY)
    assert len(client.detect(vga_photos[0])) == len(next(client.stream(vga_photos[:1]))) > 0


def test_a_mismatch_hints_at_its_cause(connect, cells_server, mutual_server, authority):
    trusting = boxcar.Tls(ca=authority.ca)
    for server, tls, words in [
        (mutual_server, None, "give tls=True"),
        (mutual_server, True, "signed by Tls(ca=...)"),
        (cells_server, trusting, "no TLS"),
        (mutual_server, trusting, "Tls(cert=..., key=...)"),
    ]:
        client = connect(server.address, tls=tls, retries=0)
        for action in (client.list_models, client.stream([b"image"]).__next__):
            error = refusal(action)
            assert (error.code, error.request_id) == (Code.UNAVAILABLE, None)
            assert words in error.message


def test_wrong_tls_arguments_are_named(authority, tmp_path):
    cert, key = authority.issue("client")
    locked = authority.issue("locked", passphrase=b"secret")
    text = tmp_path / "text.pem"
    text.write_text("no certificate")
    for files, error, words in [
        ({"ca": tmp_path / "absent.pem"}, FileNotFoundError, "Tls's ca.*absent.pem"),
        ({"cert": cert, "key": tmp_path / "absent.key"}, FileNotFoundError, "Tls's key"),
        ({"ca": text}, ValueError, "text.pem' is not a PEM certificate"),
        ({"cert": key, "key": cert}, ValueError, "client.key' is not a PEM certificate"),
        ({"cert": cert, "key": text}, ValueError, "not the PEM private key"),
        ({"cert": locked.cert, "key": key}, ValueError, "not the PEM private key"),
        (locked._asdict(), ValueError, "has a passphrase"),
        ({"cert": cert}, ValueError, "both cert and key"),
        ({"key": key}, ValueError, "both cert and key"),
        ({"cert": cert, "key": key.read_text()}, TypeError, "not the file's contents"),
    ]:
        for kind in (boxcar.Client, boxcar.AsyncClient):
            with pytest.raises(error, match=words):
                kind(tls=boxcar.Tls(**files))
    with pytest.raises(ValueError, match="not both"):
        boxcar.Client(tls=True, credentials=authority.grpc_credentials())
    with pytest.raises(TypeError, match="must be True or"):
        boxcar.Client(tls="ca.pem")


def test_the_key_is_the_argument_or_else_the_variable(connect, keyed_server, monkeypatch):
    monkeypatch.setenv("BOXCAR_API_KEY", f"{KEY}\n")
    assert connect(keyed_server.address).list_models()
    for key, words in [(OTHER_KEY, "not one of"), ("", "needs an API key")]:
        assert words in refusal(connect(keyed_server.address, api_key=key).list_models).message


def test_a_wrong_key_is_not_retried_or_shown(connect, keyed_server):
    # The pauses of these retries would outlast the test.
    client = connect(keyed_server.address, api_key=OTHER_KEY, retries=10_000)
    for action in (
        lambda: client.detect(b"image", request_id="mine"),
        lambda: next(client.stream([b"image"] * 50, request_id="mine", return_exceptions=True)),
        lambda: next(client.stream([b"image"], request_id="mine", latest_only=True)),
    ):
        error = refusal(action)
        assert error.code == Code.UNAUTHENTICATED
        assert pickle.loads(pickle.dumps(error)).request_id == "mine"
        assert OTHER_KEY not in repr([error, vars(client), traceback.format_exception(error)])
    with pytest.raises(ValueError, match="api_key") as caught:
        boxcar.Client(api_key=f"{KEY}\nmore")
    assert KEY not in str(caught.value)


def test_revoking_a_key_ends_its_stream(connect, keyed_server, keys, vga_photos):
    client = connect(keyed_server.address, api_key=KEY)

    def accepted():
        with contextlib.suppress(boxcar.RequestError):
            return client.list_models()

    source = queue.Queue()
    results = client.stream(iter(source.get, None), return_exceptions=True)
    source.put(vga_photos[0])
    assert len(next(results))
    keys.write_text(f"{OTHER_KEY}\n")
    try:
        wait_until(lambda: not accepted())
        source.put(vga_photos[0])
        source.put(None)
        assert refusal(results.__next__).code == Code.UNAUTHENTICATED
    finally:
        keys.write_text(f"{KEY}\n")
        wait_until(accepted)
