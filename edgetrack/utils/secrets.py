"""Reads secrets, and redacts them from all output."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

MIN_SECRET_LENGTH = 16
# Redacting every occurrence of a shorter string would garble messages, and so reveal it.
_MIN_REDACTED_LENGTH = 4

_SECRET_KEY = r"(?:pas(?:s|sword|swd|sphrase|scode)?|pswd?|pwd?|token|secret|key|auth|signature)"
# Group 1 of each pattern is the text before a password, and group 2 is the password.
_PASSWORD_PATTERNS = (
    re.compile(r"(\w:/+[^/\s:]*:)((?:(?!\s\w+://).)+?)(?=@[^@\s]*(?:\s|$))"),
    # A login with no scheme before it.
    re.compile(r"((?<![^\s/'\"=(])[^\s/:@]+:)(?!/)(\S+)(?=@[^@\s]*(?:\s|$))"),
    # In a query, the value extends to the next field.
    re.compile(rf"([?&][\w.-]*{_SECRET_KEY}=)((?:(?!&[\w.-]+=)\S)*[^\s:&])", re.IGNORECASE),
    # In a pipeline, & is an ordinary character.
    re.compile(
        rf"""((?<![?&\w.-])[\w.-]*{_SECRET_KEY}\s*=\s*)("(?:\\.|[^"])*"|'[^']*'|(?:\\.|\S)*[^\s:])""",
        re.IGNORECASE,
    ),
)
_known_secrets: set[str] = set()


def read_secret(variable: str, file: str | None) -> str | None:
    """Returns the text of `file` if given, and otherwise the environment variable `variable`."""
    if file is None:
        secret = os.environ.get(variable)
    elif not (secret := Path(file).read_text("utf-8-sig", "replace").strip()):
        raise ValueError(f"{file} is empty")
    if secret:
        _known_secrets.add(secret)
    return secret or None


def read_control_secret(file: str | None) -> str | None:
    """Returns the secret for UDP commands and the preview, if one is set."""
    secret = read_secret("EDGETRACK_SECRET", file)
    if secret is not None and len(secret) < MIN_SECRET_LENGTH:
        raise ValueError(
            f"the secret needs at least {MIN_SECRET_LENGTH} characters: "
            "`openssl rand -hex 16` makes one"
        )
    return secret


def register_url_passwords(text: str) -> None:
    """Registers the passwords in a URL or pipeline, which a library may quote out of context."""
    for pattern in _PASSWORD_PATTERNS:
        for _, password in pattern.findall(text):
            _known_secrets.update((password.strip("\"'"), unquote(password)))


def redact_secrets(text: str) -> str:
    for secret in sorted(_known_secrets, key=len, reverse=True):
        if len(secret) >= _MIN_REDACTED_LENGTH:
            text = text.replace(secret, "***")
    for pattern in _PASSWORD_PATTERNS:
        text = pattern.sub(r"\1***", text)
    return text
