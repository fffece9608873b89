"""The package has the layers of docs/architecture.md, and imports point down its table."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

from tests.helpers import ROOT

PACKAGE = ROOT / "recsys_spark"
TABLE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").split("| layer |")[1].split("\n\n")[0]
DEPTH = {
    name: depth
    for depth, line in enumerate(TABLE.splitlines()[2:])
    for name in re.findall(r"`(\w+)`", line.split("|")[1])
}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


IMPORTS = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts): set(imports(file))
    for file in PACKAGE.rglob("*.py")
    if not file.stem.startswith("__")
}
OWN_IMPORTS = {module: imported & set(IMPORTS) for module, imported in IMPORTS.items()}


def layer(module):
    return module.split(".")[1]


def test_the_page_names_every_layer():
    assert set(map(layer, IMPORTS)) == set(DEPTH)


def test_a_module_imports_only_from_its_own_layer_and_those_below():
    pairs = [(module, other) for module, imported in OWN_IMPORTS.items() for other in imported]
    assert [(module, other) for module, other in pairs if DEPTH[layer(other)] < DEPTH[layer(module)]] == []


def test_imports_have_no_cycle():
    assert len(list(TopologicalSorter(OWN_IMPORTS).static_order())) == len(IMPORTS)


def test_the_kernels_know_no_spark():
    used = {name for module, imported in IMPORTS.items() if layer(module) == "kernels" for name in imported}
    assert not any(name.startswith("pyspark") for name in used)


def test_scoring_loads_no_spark():
    modules = [module for module in IMPORTS if layer(module) in ("methods", "lists", "kernels")]
    script = "".join(f"import {module}; assert 'pyspark' not in sys.modules, '{module}'\n" for module in modules)
    done = subprocess.run(
        [sys.executable, "-c", f"import sys\n{script}"], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
