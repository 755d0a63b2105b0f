import json
import subprocess
import sys

import pytest

from edgetrack import METHODS
from tools.paths import CHECKOUT


@pytest.fixture
def count_instructions(tmp_path, data_directory):
    def count_instructions(architecture, *trackers):
        command = [
            sys.executable,
            "-m",
            "tools.instructions",
            "--on",
            architecture,
            "--json",
            tmp_path / architecture,
        ]
        subprocess.run([*command, *trackers], cwd=CHECKOUT, check=True)
        return json.loads((tmp_path / architecture).read_text())

    return count_instructions


def test_fusion_instruction_count_is_within_budget(count_instructions):
    counts = count_instructions("aarch64", "fusion", "kcf")
    assert 100_000 < counts["fusion"]["mean"] <= counts["kcf"]["mean"] / 10
    assert counts["fusion"]["mean"] <= 4_500_000


@pytest.mark.parametrize("architecture", ["aarch64", "armv7"])
def test_every_method_exceeds_minimum_neon_fraction(count_instructions, architecture):
    neon_fractions = {
        method: method_counts["neon"]
        for method, method_counts in count_instructions(architecture, *METHODS).items()
    }
    assert min(neon_fractions.values()) > 0.25, neon_fractions
