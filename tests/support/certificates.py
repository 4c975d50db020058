"""Certificate authorities of the tests' own."""

import datetime
import ipaddress
import ssl
from pathlib import Path
from typing import NamedTuple

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


class Pair(NamedTuple):
    cert: Path
    key: Path


class Authority:
    """Its certificate is the file `ca`. With a `parent`, it is an intermediate one."""

    def __init__(self, folder, name="authority", parent=None):
        self._folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        rights = x509.BasicConstraints(ca=True, path_length=None)
        pem = (parent or self)._sign(self._name, self._key, rights, days=2)
        self._chain = pem if parent else b""
        self.ca = folder / f"{name}.pem"
        self.ca.write_bytes(pem)

    def _sign(self, subject, key, extension, days):
        end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days)
        builder = x509.CertificateBuilder(
            issuer_name=self._name,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=end - datetime.timedelta(30),
            not_valid_after=end,
        )
        builder = builder.add_extension(extension, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)

    def issue(self, name, days=2, passphrase=None):
        """Writes NAME.pem and NAME.key, for a server on loopback or for a client."""
        key = ec.generate_private_key(ec.SECP256R1())
        hosts = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        subject = x509.Name.from_rfc4514_string(f"CN={name}")
        pair = Pair(self._folder / f"{name}.pem", self._folder / f"{name}.key")
        own = self._sign(subject, key, x509.SubjectAlternativeName(hosts), days)
        pair.cert.write_bytes(own + self._chain)
        lock = serialization.BestAvailableEncryption(passphrase) if passphrase else None
        form = serialization.PrivateFormat.PKCS8
        pair.key.write_bytes(key.private_bytes(PEM, form, lock or serialization.NoEncryption()))
        return pair

    def grpc_credentials(self, client=None):
        """For a client that trusts this authority, and may have the pair `client`."""
        own = (client.key.read_bytes(), client.cert.read_bytes()) if client else ()
        return grpc.ssl_channel_credentials(self.ca.read_bytes(), *own)

    def ssl_context(self, client=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.ca)
        if client:
            context.load_cert_chain(*client)
        return context
