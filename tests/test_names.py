"""Names that must mean one thing across the package."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
NODES = [
    node
    for file in (ROOT / "pseudopost_py").rglob("*.py")
    for node in ast.walk(ast.parse(file.read_text("utf-8")))
]


def test_no_two_classes_share_a_name():
    names = Counter(node.name for node in NODES if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_manual_lists_the_code_of_every_warning():
    calls = [n for n in NODES if isinstance(n, ast.Call) and getattr(n.func, "id", "") == "warning"]
    codes = {call.args[0].value for call in calls if isinstance(call.args[0], ast.Constant)}
    page = (ROOT / "docs" / "results.md").read_text("utf-8")
    assert len(codes) > 20
    assert [code for code in sorted(codes) if f"`{code}`" not in page] == []
