"""Verifies the certificate of an rtsps:// or https:// source."""

import socket
import ssl
from pathlib import Path
from typing import Any, NamedTuple

from edgetrack.utils.addresses import Address

_DEBIAN_CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


class VerifiedServer(NamedTuple):
    """The settings with which Python or FFmpeg repeats the verification on its own connection."""

    context: ssl.SSLContext
    ffmpeg_options: dict[str, str]


def create_tls_context(ca_file: str | None) -> ssl.SSLContext:
    """Returns a client context that trusts only `ca_file`, or by default the system's CAs."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if ca_file is None:
        context.load_default_certs()
        return context
    Path(ca_file).stat()  # OpenSSL's error omits the path.
    try:
        context.load_verify_locations(ca_file)
    except ssl.SSLError:
        raise ValueError(f"{ca_file}: camera_ca_file must hold certificates as PEM") from None
    return context


def verify_server(address: Address, ca_file: str | None, timeout_seconds: float) -> VerifiedServer:
    """Completes a TLS handshake, since FFmpeg reports a bad certificate only as an I/O error.

    A certificate that is itself in `ca_file` is accepted for any host: a camera's own certificate
    rarely names its address. Raises OSError if the server is unreachable or is not trusted.
    """
    context, host_and_port = create_tls_context(ca_file), (address.host, address.port)
    if ca_file is not None:
        presented_pem = ssl.get_server_certificate(host_and_port, timeout=timeout_seconds)
        trusted_pem = Path(ca_file).read_text("ascii", "replace")
        context.check_hostname = "".join(presented_pem.split()) not in "".join(trusted_pem.split())
    try:
        with (
            socket.create_connection(host_and_port, timeout_seconds) as connection,
            context.wrap_socket(connection, server_hostname=address.host) as tls_connection,
        ):
            certificate = tls_connection.getpeercert() or {}
    except ssl.SSLCertVerificationError as error:
        raise OSError(
            f"its certificate is not trusted ({error.verify_message.rstrip('.')}): "
            "give the camera's certificate, or its authority's, as --camera-ca-file"
        ) from None
    options = {"ca_file": ca_file or ssl.get_default_verify_paths().cafile or _DEBIAN_CA_BUNDLE}
    if not context.check_hostname:
        options["verifyhost"] = _get_subject_name(certificate) or address.host
    return VerifiedServer(context, options)


def _get_subject_name(certificate: dict[str, Any]) -> str | None:
    """Returns a host name or address that the certificate is valid for."""
    fields = [
        *certificate.get("subjectAltName", ()),
        *(field for name in certificate.get("subject", ()) for field in name),
    ]
    return next(
        (value for key, value in fields if key in ("DNS", "IP Address", "commonName")), None
    )
