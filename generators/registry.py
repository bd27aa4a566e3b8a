"""The generators by name, each imported on first use. Each entry is enrolled in the tests that all must pass."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import get_args

from rowloom.errors import InputError
from rowloom.generators.interface import Effort, Generator
from rowloom.tables import storage

NEURAL_EXTRA = ("torch", "transformers", "safetensors")
INSTALL_NEURAL = 'run `pip install ".[neural]"` in your clone of rowloom'


@dataclass(frozen=True)
class Lazy:
    """A generator's class in a module of this package. A sampler that is `@stored` under its name is found there."""

    module: str
    name: str
    arguments: tuple[str, ...] = ()


GENERATORS: dict[str, Generator | Lazy] = {
    "cascade": Lazy("cascade.fitting", "CascadeGenerator"),
    "forest": Lazy("forest.fitting", "ForestGenerator", ("flow",)),
    "forest-vp": Lazy("forest.fitting", "ForestGenerator", ("vp",)),
    "tabdiff": Lazy("neural.tabdiff.fitting", "TabDiffGenerator"),
    "tabula": Lazy("neural.tabula.fitting", "TabulaGenerator"),
    "saint": Lazy("neural.saint.fitting", "SaintGenerator"),
}
EFFORTS: tuple[Effort, ...] = get_args(Effort)


def find(name: str) -> Generator:
    if name not in list(GENERATORS):  # A dict would raise TypeError if a user passed a list.
        raise InputError(f"Unknown generator {name!r}. Choose one of: {', '.join(GENERATORS)}.")
    check_installed(name)
    if isinstance(entry := GENERATORS[name], Lazy):
        return getattr(import_module(f"rowloom.generators.{entry.module}"), entry.name)(*entry.arguments)
    return entry


def is_neural(name: str) -> bool:
    return isinstance(entry := GENERATORS[name], Lazy) and entry.module.startswith("neural.")


def has_neural_extra() -> bool:
    return all(find_spec(library) for library in NEURAL_EXTRA)


def check_installed(name: str) -> None:
    if is_neural(name) and not has_neural_extra():
        raise InputError(f"The generator {name!r} needs the `neural` extra: {INSTALL_NEURAL}.")


storage.LOADERS.update(dict.fromkeys(GENERATORS, find))
