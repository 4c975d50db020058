"""TLS from PEM files, and what to suspect when a connection fails."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import grpc


@dataclass(frozen=True, kw_only=True)
class Tls:
    """Paths of PEM files. A client reads them when it is made.

    Args:
        ca: The authorities that may sign the server's certificate, in place of the system's.
        cert: The client's certificate, for a server with `--tls-client-ca`.
        key: Its private key, without a passphrase.
    """

    ca: str | os.PathLike[str] | None = None
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        for name, path in vars(self).items():
            # Or "no such file" would print a private key.
            if isinstance(path, bytes) or "-----BEGIN" in str(path):
                raise TypeError(f"Tls takes the path of {name}, and not the file's contents")
        if (self.cert is None) != (self.key is None):
            raise ValueError("Tls needs both cert and key, or neither")


def credentials_of(tls: Tls) -> grpc.ChannelCredentials:
    """gRPC finds a bad file only on connecting, and does not name it, so `ssl` tries each first."""
    roots = _system_roots() if tls.ca is None else _read_certificates("ca", tls.ca)
    if tls.cert is None or tls.key is None:
        return grpc.ssl_channel_credentials(roots)
    chain, key = _read_certificates("cert", tls.cert), _read("key", tls.key)
    named = f"Tls's key {os.fspath(tls.key)!r}"

    def refuse_passphrase() -> NoReturn:
        raise ValueError(f"{named} has a passphrase; remove it with `openssl pkey`")

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(
            tls.cert, tls.key, refuse_passphrase
        )
    except ssl.SSLError:
        raise ValueError(f"{named} is not the PEM private key of {os.fspath(tls.cert)!r}") from None
    return grpc.ssl_channel_credentials(roots, key, chain)


def _system_roots() -> bytes | None:
    """gRPC's default, which None leaves, is a copy of its own without a company's authorities."""
    roots = ssl.create_default_context().get_ca_certs(binary_form=True)
    return "".join(map(ssl.DER_cert_to_PEM_cert, roots)).encode() or None


def _read(name: str, path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        reason = f"cannot read Tls's {name}: {error.strerror}"
        raise OSError(error.errno, reason, os.fspath(path)) from None


def _read_certificates(name: str, path: str | os.PathLike[str]) -> bytes:
    text = _read(name, path)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(path)
    except ssl.SSLError:
        raise ValueError(f"Tls's {name} {os.fspath(path)!r} is not a PEM certificate") from None
    return text


def hint_for(message: str, secure: bool) -> str | None:
    """From gRPC's account of a failed connection. A server that refuses one only hangs up."""
    words = message.lower()
    if "failed to connect" not in words:
        return None
    hung_up = any(w in words for w in ("closed", "reset", "broken pipe", "end of tcp", "alert"))
    if not secure:
        return "If the server has TLS, give tls=True or tls=boxcar.Tls(...)" if hung_up else None
    if "hostname" in words or "peer name" in words:
        return "The address must have a host name that is in the server's certificate"
    if "certificate_verify_failed" in words:
        return "The server's certificate must be in date, and signed by Tls(ca=...)"
    if "wrong_version_number" in words:
        return "The server seems to have no TLS; leave out tls="
    if hung_up or "handshake" in words:
        return "The server may want a Tls(cert=..., key=...) that it trusts, or may have no TLS"
    return None
