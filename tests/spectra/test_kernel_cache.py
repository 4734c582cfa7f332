"""numba renews a kernel's cached code only when the kernel's own file changes."""

import ast
from pathlib import Path

import survey_scorer

DECORATORS = {"kernel", "exact_kernel", "inlined"}


def test_no_kernel_uses_a_kernel_or_a_constant_of_another_file():
    borrowed = {}
    for path in Path(survey_scorer.__file__).parent.rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        nodes = list(ast.walk(ast.parse(text))) if "kernel" in text else []
        imported = {
            alias.asname or alias.name
            for node in nodes
            if isinstance(node, ast.ImportFrom) and node.module.startswith("survey_scorer")
            for alias in node.names
        }
        for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
            if DECORATORS & {ast.unparse(each).split(".")[-1] for each in function.decorator_list}:
                inside = (node for statement in function.body for node in ast.walk(statement))
                names = {node.id for node in inside if isinstance(node, ast.Name)}
                borrowed[function.name] = names & imported
    assert {"rebin", "convolve", "_second_peak"} <= borrowed.keys()
    assert not {name: names for name, names in borrowed.items() if names}
