"""Authenticates HTTP requests by the shared secret.

The page signs each request and never transmits the secret. Its key is derived from the secret, so
a request's signature is not valid for a UDP command.
"""

import hmac
import threading
from urllib.parse import unquote_to_bytes

from edgetrack.protocol.signing import Verifier

_KEY_CONTEXT = b"edgetrack preview"  # As in api_client.js.


class Authenticator:
    """Thread-safe."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self._verifier = Verifier(hmac.digest(self._secret, _KEY_CONTEXT, "sha256").hex())
        self._lock = threading.Lock()

    def create_nonce(self) -> str:
        """Returns a nonce for the client's next signatures."""
        return self._verifier.create_nonce()

    def is_authorized(self, authorization: str, target: str, body: bytes) -> bool:
        """Verifies the `Authorization` header of a request for `target`, its path and query."""
        scheme, _, credentials = authorization.partition(" ")
        if scheme == "Bearer":
            return hmac.compare_digest(unquote_to_bytes(credentials), self._secret)
        if scheme != "Signature" or credentials.count(" ") != 1:
            return False
        with self._lock:
            _, error = self._verifier.verify_datagram(f"{credentials} {target} ".encode() + body)
        return error is None
