"""Runs shell scripts in a container or a virtual machine that has the service installed."""

from abc import ABC, abstractmethod


class GuestShell(ABC):
    @abstractmethod
    def run_unchecked(self, script):
        """Returns a `subprocess.CompletedProcess`."""

    def __call__(self, script):
        process = self.run_unchecked(script)
        assert process.returncode == 0, (
            process.stdout
            + process.stderr
            + self.run_unchecked("journalctl -n20 -u edgetrack").stdout
        )
        return process.stdout.strip()
