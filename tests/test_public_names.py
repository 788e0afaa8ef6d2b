"""The names that packages list in their stubs, and import on first use."""

from importlib import import_module

import pytest


@pytest.mark.parametrize("package", ["gpusim", "gpusim.machines", "gpusim.testing"])
def test_every_listed_name_exists(package):
    module = import_module(package)
    assert module.__all__
    assert [name for name in module.__all__ if not hasattr(module, name)] == []
