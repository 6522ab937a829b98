"""The examples run, and print what they are meant to."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[1] / "docs" / "examples"


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("trio_app", ["(stop): A whole scripted answer.", "(aborted): The start of a slow one"]),
        ("race", ["hare won: Blue."]),
        ("fallback", ["The sky is blue [first: overloaded] because air"]),
        ("own_stream", ["FileNotFoundError after 1 of 2 files"]),
        ("from_sync", ["Hello from another thread."]),
    ],
)
def test_an_example(name, printed, tmp_path):
    command = [sys.executable, "-W", "error", EXAMPLES / f"{name}.py"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert all(text in ran.stdout for text in printed), ran.stdout
