"""Runs a test's function in a network namespace that has only a loopback interface."""

import inspect
import os
import subprocess
import sys


def run_in_network_namespace(function, *arguments, setup="true"):
    """Call the module-level `function` with string `arguments`, after the shell command `setup`."""
    script = "import runpy, sys; runpy.run_path(sys.argv[1])[sys.argv[2]](*sys.argv[3:])"
    shell = ["sh", "-c", f'ip link set lo up && {setup} && exec "$@"', "sh"]
    python = [sys.executable, "-c", script, inspect.getfile(function), function.__name__]
    environment = os.environ | {
        "PATH": os.environ["PATH"] + ":/usr/sbin",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = ["unshare", "--map-root-user", "--net", *shell, *python, *map(str, arguments)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout
