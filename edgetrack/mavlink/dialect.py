"""pymavlink's common dialect, without `mavutil`, which doubles its memory."""

from typing import Any

INSTALL_PYMAVLINK = "pip install pymavlink"

try:
    from pymavlink.dialects.v20 import common as mavlink
except ImportError:
    raise OSError(f"MAVLink needs the extra `mavlink`: {INSTALL_PYMAVLINK}") from None

Packet = Any  # An instance of one of the dialect's message classes.

__all__ = ["Packet", "mavlink"]
