import ast
from collections import defaultdict
from graphlib import TopologicalSorter

from tests.rigs.daemon import ROOT


def test_imports_between_the_parts_of_the_package_point_one_way():
    needs = defaultdict(set)
    for path in (ROOT / "edged").rglob("*.py"):
        part = path.relative_to(ROOT / "edged").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{alias.name}".split(".") for alias in node.names]
                needs[part] |= {name[1] for name in names if name[0] == "edged"} - {part}
    order = list(TopologicalSorter(needs).static_order())  # Raises, naming any cycle.
    assert order.index("whisper") < order.index("daemon") < order.index("cli")
