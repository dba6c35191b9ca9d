"""Where the checkout keeps what the tests read."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
SUPPORT = ROOT / "tests/support"
WORKSPACES = ROOT / "tests/workspaces"
