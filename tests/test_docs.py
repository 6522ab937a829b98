"""Every Python block of the README and the manual runs, as a script of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]

BLOCKS = [
    pytest.param(block[1], id=f"{page.name}:{text.count(chr(10), 0, block.start()) + 1}")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for text in [page.read_text(encoding="utf-8")]
    for block in re.finditer(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
]


@pytest.mark.parametrize("source", BLOCKS)
def test_a_block_runs(source, tmp_path):
    (tmp_path / "example.py").write_text(source, encoding="utf-8")
    ran = subprocess.run([sys.executable, "-W", "error", "example.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
