"""The code that the manual shows."""

import re

from command import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(text, languages):
    return re.findall(rf"^```(?:{languages})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def python_examples():
    """Those that need no PyTorch, and those that do."""
    parts = (REPOSITORY / "docs/python.md").read_text(encoding="utf-8").split("\n## PyTorch\n")
    return ["\n".join(blocks(part, "python")) for part in parts]
