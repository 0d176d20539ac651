"""The import contracts in pyproject.toml."""

import subprocess
import sys
from pathlib import Path

import pytest


def test_imports_follow_the_layer_order_and_have_no_cycles():
    pytest.importorskip("importlinter")
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "3 kept, 0 broken" in result.stdout
