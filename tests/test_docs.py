import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_table_of_ops_is_the_one_that_the_rules_give():
    table = subprocess.check_output([sys.executable, ROOT / "scripts/supported_ops.py"], text=True)
    assert "ReduceMean" in table and table in (ROOT / "docs/models.md").read_text("utf-8")


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        text = "" if target.is_dir() else target.read_text("utf-8")
        headings = (re.sub(r"[^\w -]", "", h).lower() for h in re.findall(r"^#+ (.*)", text, re.M))
        assert not anchor or anchor in {heading.replace(" ", "-") for heading in headings}
