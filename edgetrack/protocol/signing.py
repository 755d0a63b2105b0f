"""Signed commands: `SIGNATURE NONCE JSON`.

The HMAC signature authenticates the sender. The nonce (the `ticket` field of any recent reply)
prevents replay across runs and after its lifetime, with no need for synchronised clocks.
"""

import hmac
import os
import time

NO_NONCE = "-"
NONCE_REQUIRED = "the ticket is missing or has expired: sign again with this one"
NONCE_LIFETIME_SECONDS = 10.0
_MAX_USED_SIGNATURES = 4096


def sign_command(secret: str, nonce: str, payload: bytes) -> bytes:
    """Return the signed datagram for the JSON command `payload`."""
    signed_data = nonce.encode() + b" " + payload
    return _compute_signature(secret, signed_data) + b" " + signed_data


def _compute_signature(secret: str, signed_data: bytes) -> bytes:
    return hmac.digest(secret.encode(), signed_data, "sha256").hex().encode()


class Verifier:
    """Issues nonces, and accepts each datagram that is signed with `secret` once."""

    def __init__(self, secret: str) -> None:
        self._secret = secret
        self._run_id = os.urandom(8).hex()
        self._signature_expiry_times: dict[bytes, float] = {}

    def create_nonce(self) -> str:
        """Return a nonce that is valid for NONCE_LIFETIME_SECONDS, with this verifier only."""
        return f"{self._run_id}.{int(time.monotonic() * 1e3)}"

    def verify_datagram(self, datagram: bytes) -> tuple[bytes, str | None]:
        """Return the JSON payload, and an error message or None if `datagram` is accepted."""
        signature, _, signed_data = datagram.partition(b" ")
        nonce, _, payload = signed_data.partition(b" ")
        if datagram.lstrip().startswith(b"{"):
            return datagram, "this runner accepts only commands signed with its secret"
        if not hmac.compare_digest(signature, _compute_signature(self._secret, signed_data)):
            return payload, "invalid signature: the secrets differ"
        run_id, _, issue_ms = nonce.partition(b".")
        now = time.monotonic()
        is_local = run_id == self._run_id.encode() and issue_ms.isdigit() and len(issue_ms) < 20
        if not (is_local and 0 <= now - int(issue_ms) / 1e3 <= NONCE_LIFETIME_SECONDS):
            return payload, NONCE_REQUIRED
        # A signature is stored only until its nonce has expired.
        expiry_times = self._signature_expiry_times
        while expiry_times and expiry_times[oldest := next(iter(expiry_times))] < now:
            del expiry_times[oldest]
        if signature in expiry_times:
            return payload, "this datagram has been used before"
        if len(expiry_times) >= _MAX_USED_SIGNATURES:
            return payload, "too many commands"
        expiry_times[signature] = now + NONCE_LIFETIME_SECONDS
        return payload, None
