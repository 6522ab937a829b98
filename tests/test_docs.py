"""Every Python block of the README and the manual runs as a script of its own, and so do those of the last release."""

import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from .manual import ROOT, read_blocks

RELEASE = "cd2b219"
BLOCKS = read_blocks(ROOT)


def run(script):
    ran = subprocess.run([sys.executable, "-W", "error", script], cwd=script.parent, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, ""), script.read_text(encoding="utf-8")


def run_block(source, folder):
    folder.mkdir()
    (folder / "example.py").write_text(source, encoding="utf-8")
    run(folder / "example.py")


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_runs(name, tmp_path):
    run_block(BLOCKS[name], tmp_path / name)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A folder with the released README and manual, from git's history."""
    command = ["git", "archive", RELEASE, "README.md", "docs"]
    if not shutil.which("git") or (archive := subprocess.run(command, cwd=ROOT, capture_output=True)).returncode:
        pytest.skip(f"needs a git clone that has commit {RELEASE}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return Path(folder)


@pytest.mark.timeout(600)
def test_the_released_manuals_blocks_still_run(released, tmp_path):
    blocks = read_blocks(released)
    assert len(blocks) > 25
    for name, source in blocks.items():
        run_block(source, tmp_path / name)


@pytest.mark.parametrize("name", ["fallback", "from_sync", "own_stream", "race", "trio_app", "weather"])
def test_a_released_example_still_runs(released, name):
    run(released / "docs" / "examples" / f"{name}.py")
