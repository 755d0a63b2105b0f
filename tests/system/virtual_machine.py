"""An arm64 machine under qemu-system, with no network, controlled through qemu's guest agent."""

import base64
import json
import socket
import subprocess
import time
from contextlib import closing, suppress

from support.guest_shell import GuestShell
from tools.paths import run_command

# Host seconds. The guest runs many times slower than its own clock.
BOOT_TIMEOUT = COMMAND_TIMEOUT = 1800
POLL_SECONDS = 0.5


class VirtualMachine(GuestShell):
    """`directory` holds the writable disk and the sockets. Its `host` is /mnt/host in the guest."""

    def __init__(self, directory, boot_directory):
        run_command("cp", "--sparse=always", boot_directory / "disk", directory / "disk")
        self._boot_directory = boot_directory
        self.directory = directory
        self.process = None

    def start(self):
        boot_directory = self._boot_directory
        options = [
            *("-machine", "virt", "-cpu", "cortex-a53", "-m", "1024", "-nodefaults"),
            # The guest's clock counts one instruction as 1 ns, so that its timeouts are those of
            # a small board whatever the host's speed and load.
            *("-icount", "shift=0", "-rtc", "clock=vm", "-display", "none", "-nic", "none"),
            "-no-reboot",
            *("-kernel", boot_directory / "kernel", "-initrd", boot_directory / "initramfs"),
            *("-append", "console=hvc0 quiet", "-drive", "file=disk,format=raw,if=virtio"),
            *("-virtfs", "local,path=host,mount_tag=host,security_model=none,readonly=on"),
            *("-device", "virtio-rng-pci", "-device", "virtio-serial-pci", "-device", "qemu-xhci"),
            *("-chardev", "file,id=console,path=console.log"),
            *("-device", "virtconsole,chardev=console"),
            *("-chardev", "socket,id=agent,path=agent.socket,server=on,wait=off"),
            *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
            *("-qmp", "unix:monitor.socket,server=on,wait=off", "-serial", "file:ttyAMA0.log"),
            *("-chardev", "file,id=uart,path=ttyS0.log", "-device", "pci-serial,chardev=uart"),
        ]
        self.process = subprocess.Popen(["qemu-system-aarch64", *options], cwd=self.directory)
        self._wait_for_boot()

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def _wait_for_boot(self):
        deadline = time.monotonic() + BOOT_TIMEOUT
        while True:
            assert self.process.poll() is None, "qemu has exited"
            assert time.monotonic() < deadline, (self.directory / "console.log").read_text()
            with suppress(OSError):
                self._call_agent("guest-ping", timeout=5)
                break
            time.sleep(POLL_SECONDS)
        self.run_unchecked("systemctl is-system-running --wait")

    def reboot(self):
        """Shuts down cleanly, and starts qemu again, since a reset in place takes far longer."""
        self._call_agent("guest-exec", path="/bin/systemctl", arg=["reboot"])
        self.process.wait(BOOT_TIMEOUT)
        self.start()

    def run_unchecked(self, script):
        """Runs a shell script as root, and returns its CompletedProcess."""
        arguments = {"path": "/bin/sh", "arg": ["-ec", script], "capture-output": True}
        pid = self._call_agent("guest-exec", **arguments)["pid"]
        deadline = time.monotonic() + COMMAND_TIMEOUT
        while not (status := self._call_agent("guest-exec-status", pid=pid))["exited"]:
            assert time.monotonic() < deadline, f"timed out: {script}"
            time.sleep(POLL_SECONDS)
        output = (
            base64.b64decode(status.get(key, "")).decode(errors="replace")
            for key in ("out-data", "err-data")
        )
        return subprocess.CompletedProcess(script, status.get("exitcode", -1), *output)

    def plug_usb_serial(self, name):
        """Adds an FTDI adapter, whose output goes to the file `name` in `directory`."""
        backend = {"type": "file", "data": {"out": name}}
        self._call_monitor("chardev-add", id=name, backend=backend)
        self._call_monitor("device_add", driver="usb-serial", id="adapter", chardev=name)

    def unplug_usb_serial(self):
        self._call_monitor("device_del", id="adapter")

    def _connect(self, socket_name, timeout):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout)
            connection.connect(str(self.directory / socket_name))
            return connection.makefile("rw")

    def _call_agent(self, command, timeout=COMMAND_TIMEOUT, **arguments):
        with closing(self._connect("agent.socket", timeout)) as agent:
            return _execute_request(agent, command, arguments)

    def _call_monitor(self, command, **arguments):
        with closing(self._connect("monitor.socket", COMMAND_TIMEOUT)) as monitor:
            _execute_request(monitor, "qmp_capabilities", {})
            return _execute_request(monitor, command, arguments)


def _execute_request(stream, command, arguments):
    request_id = time.monotonic_ns()
    stream.write(json.dumps({"execute": command, "arguments": arguments, "id": request_id}) + "\n")
    stream.flush()
    for response in map(json.loads, stream):
        if response.get("id") == request_id:
            assert "error" not in response, response["error"]
            return response["return"]
    raise ConnectionError("qemu closed the socket")
