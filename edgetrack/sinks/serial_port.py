"""Opens and checks serial ports."""

import errno
import os
import re
import stat
import termios
import tty
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from serial import Serial

DEFAULT_BAUD = 115200
BAUD_RATES_BY_CODE = {
    code: int(name[1:]) for name, code in vars(termios).items() if re.fullmatch(r"B[1-9]\d*", name)
}


def is_serial_port(path: str) -> bool:
    """Decide by name, since an adapter may be unplugged. The process's own terminal is not one."""
    real_path = os.path.realpath(path)
    terminals = {os.ttyname(descriptor) for descriptor in range(3) if os.isatty(descriptor)}
    is_device = re.match(r"/dev/(tty\D|serial|rfcomm|pts/)", real_path) is not None
    return is_device and real_path not in terminals


def check_serial_port(device: str) -> None:
    """Raise if `device` is unusable. It is not opened, since that resets some controllers."""
    if not stat.S_ISCHR(Path(device).stat().st_mode):
        raise ValueError(f"{device} is not a serial port")
    if not os.access(device, os.R_OK | os.W_OK):
        raise OSError(errno.EACCES, "no permission: join the group dialout", device)


def open_serial_port(device: str, baud: int | None) -> "Serial":
    """Open `device` as raw 8N1 with no flow control. With `baud` None, it keeps its baud rate.

    The descriptor is non-blocking. Every failure is an OSError.
    """
    from serial import Serial

    try:
        with ExitStack() as stack:
            if baud is None:
                # pyserial cannot read the rate. This stays open meanwhile, so DTR does not drop.
                descriptor = os.open(device, os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY)
                stack.callback(os.close, descriptor)
                speed_code = termios.tcgetattr(descriptor)[tty.OSPEED]
                baud = BAUD_RATES_BY_CODE.get(speed_code, DEFAULT_BAUD)
            return Serial(device, baud, timeout=0)
    except (OSError, termios.error, ValueError) as error:
        if error_code := getattr(error, "errno", None):
            raise OSError(error_code, os.strerror(error_code), device) from None
        cause = "it is not a serial port, or does not support the baud rate"
        raise OSError(errno.ENOTTY, cause, device) from None
