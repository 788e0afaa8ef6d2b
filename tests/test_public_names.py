"""The root package's names, which it lists once for type checkers and once to import them late."""

import ast
from pathlib import Path

import gpusim


def test_each_name_comes_from_the_module_that_type_checkers_are_told():
    tree = ast.parse(Path(gpusim.__file__).read_text())
    declared = {
        alias.name: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname == alias.name
    }
    assert set(declared) == set(dir(gpusim))
    for name, module in declared.items():
        assert getattr(gpusim, name) is getattr(__import__(module, fromlist=[name]), name)
