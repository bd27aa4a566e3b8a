"""Privacy-checked synthetic tables. `fit` learns a DataFrame, and `load` reads a saved model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rowloom.errors import FewRowsWarning, InputError, RowloomError
    from rowloom.generators.model import Model, load
    from rowloom.generators.neural.saint.estimators import SaintClassifier as SaintClassifier
    from rowloom.generators.neural.saint.estimators import SaintRegressor as SaintRegressor
    from rowloom.generators.training import fit

__all__ = ["FewRowsWarning", "InputError", "Model", "RowloomError", "fit", "load"]
_MODULES = {"fit": "generators.training", "load": "generators.model", "Model": "generators.model"}
_NEURAL = ("SaintClassifier", "SaintRegressor")
"""Left out of `__all__`, so that `from rowloom import *` needs no torch."""


def __dir__() -> list[str]:
    """What a notebook completes."""
    return __all__


def __getattr__(name: str) -> Any:
    if name in _NEURAL:
        from rowloom.generators.registry import INSTALL_NEURAL, has_neural_extra

        if not has_neural_extra():
            raise ImportError(f"{name} needs the `neural` extra: {INSTALL_NEURAL}.")
        return getattr(import_module("rowloom.generators.neural.saint.estimators"), name)
    if name not in __all__:
        raise AttributeError(f"module 'rowloom' has no attribute {name!r}")
    return getattr(import_module(f"rowloom.{_MODULES.get(name, 'errors')}"), name)
