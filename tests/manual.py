"""The Python blocks of the README and the manual. Run as a script, it writes each to a file in the folder given."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def read_blocks(root):
    """The source of each block, by a name that has its page and its line."""
    blocks = {}
    for page in [root / "README.md", *sorted((root / "docs").glob("*.md")), *sorted(root.glob("docs/how-to/*.md"))]:
        text = page.read_text(encoding="utf-8")
        for block in re.finditer(r"^```python\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
            line = text.count("\n", 0, block.start()) + 1
            blocks[f"{page.stem.replace('-', '_')}_line_{line}"] = block[1]
    return blocks


if __name__ == "__main__":
    for name, source in read_blocks(ROOT).items():
        Path(sys.argv[1], f"{name}.py").write_text(source, encoding="utf-8")
