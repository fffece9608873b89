"""Imports point one way, as docs/architecture.md has it."""

import ast

from tests.helpers import ROOT

LAYERS = [
    "errors redaction kernels demo",
    "config storage progress session",
    "engine",
    "ingest",
    "models",
    "lists",
    "evaluation",
    "publish",
    "pipeline",
    "api console",
    "cli __main__ __init__",
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer.split()}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_module_imports_a_layer_above_its_own():
    upward = []
    for file in (ROOT / "recsys_spark").rglob("*.py"):
        layer = file.relative_to(ROOT / "recsys_spark").parts[0].removesuffix(".py")
        for package, part, *_ in (f"{name}.".split(".") for name in imports(file)):
            too_high = package == "recsys_spark" and HEIGHT.get(part, 0) > HEIGHT[layer]
            if too_high or (layer, package) == ("kernels", "pyspark"):
                upward.append(f"{layer}/{file.name} imports {package}.{part}")
    assert not upward
