import re
from importlib import metadata

from mypy import api

import edgetrack
from tools.paths import CHECKOUT


def test_library_example_passes_strict_mypy(tmp_path, monkeypatch):
    page = (CHECKOUT / "docs" / "library.md").read_text()
    (example := tmp_path / "example.py").write_text(re.search(r"(?s)```python\n(.*?)```", page)[1])
    monkeypatch.chdir(CHECKOUT)
    # CI runs `make lint` at the same time, so the two cannot share a cache.
    output, errors, status = api.run(["--strict", f"--cache-dir={tmp_path}/cache", str(example)])
    assert status == 0, output + errors


def test_version_matches_package_metadata():
    assert edgetrack.__version__ == metadata.version("edgetrack")
