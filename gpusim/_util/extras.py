"""Optional dependencies."""

from importlib.util import find_spec

from gpusim.errors import GpusimError


def require(module: str, extra: str, feature: str) -> None:
    """Refuse a feature whose library is missing, and say how to install it."""
    if find_spec(module) is None:
        raise GpusimError(
            f'{feature} needs {module}; run pip install ".[{extra}]" in the gpusim checkout'
        )
