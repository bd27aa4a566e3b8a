"""Models on disk: JSON for the structure and one file of plain arrays. Loading runs no stored code.

A frozen dataclass or an enum becomes storable with `@stored(tag)`. Its fields may hold JSON scalars, tuples,
NumPy arrays, pandas Series and other storable objects. Tags and field names are the stored format: changing one
takes a new format version and a migration.
"""

import dataclasses
import json
import math
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd

from rowloom.errors import InputError
from rowloom.tables import dtypes

FORMAT_VERSION = 1
STRUCTURE = "model.json"
ARRAYS = "arrays.npz"

T = TypeVar("T", bound=type)
_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}
LOADERS: dict[str, Callable[[str], object]] = {}
"""By tag, what imports a class that needs heavy libraries, and with it those of its fields."""


def stored(tag: str) -> Callable[[T], T]:
    def register(cls: T) -> T:
        _CLASSES[tag], _TAGS[cls] = cls, tag
        return cls

    return register


def write(value: object, folder: Path) -> None:
    arrays = _Arrays()
    structure = {"format": FORMAT_VERSION, "model": _pack(value, arrays)}
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The structure goes last, so a write that is cut short leaves a folder that is refused, never a mix of two models.
    (folder / STRUCTURE).unlink(missing_ok=True)
    np.savez(folder / ARRAYS, allow_pickle=False, **arrays.joined())
    (folder / STRUCTURE).write_text(json.dumps(structure), encoding="utf-8")


def read(folder: Path) -> Any:
    try:
        structure = json.loads((folder / STRUCTURE).read_bytes())
        if structure["format"] != FORMAT_VERSION:
            raise InputError(
                f"The model in {folder} has format {structure['format']}, and this rowloom reads format "
                f"{FORMAT_VERSION}. Upgrade rowloom."
            )
        with (folder / ARRAYS).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return _unpack(structure["model"], dict(arrays))
    except InputError:
        raise
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder} holds no whole rowloom model ({type(error).__name__}).") from None


class _Arrays:
    """All the arrays of one dtype are stored end to end, since a wide model has tens of thousands of small ones."""

    def __init__(self) -> None:
        self.parts, self.sizes = defaultdict[str, list[np.ndarray]](list), Counter[str]()

    def add(self, array: np.ndarray) -> dict[str, Any]:
        """Returns where it lies."""
        name = array.dtype.name
        order: Literal["C", "F"] = "F" if np.isfortran(array) else "C"
        self.parts[name].append(array.ravel(order))
        self.sizes[name] += array.size
        return {"name": name, "start": self.sizes[name] - array.size, "shape": array.shape, "order": order}

    def joined(self) -> dict[str, Any]:
        return {name: np.concatenate(parts) for name, parts in self.parts.items()}


def _pack(value: Any, arrays: _Arrays) -> Any:
    if isinstance(value, Enum):
        return {"$": _TAGS[type(value)], "value": value.value}
    if dataclasses.is_dataclass(value):
        fields = {field.name: _pack(getattr(value, field.name), arrays) for field in dataclasses.fields(value)}
        return {"$": _TAGS[type(value)]} | fields
    if isinstance(value, tuple):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        return {"$": "array"} | arrays.add(value)
    if isinstance(value, pd.Series):
        return {"$": "series"} | arrays.add(np.frombuffer(dtypes.to_bytes(value), np.uint8))
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any, arrays: Mapping[str, Any]) -> Any:
    if isinstance(value, list):
        return tuple(_unpack(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    tag = value.pop("$")
    if tag in ("array", "series"):
        flat = arrays[value["name"]][value["start"] :][: math.prod(value["shape"])]
        array = flat.reshape(value["shape"], order=value["order"])
        return array if tag == "array" else dtypes.from_bytes(array.tobytes())
    if tag not in _CLASSES:
        LOADERS[tag](tag)
    return _CLASSES[tag](**{name: _unpack(item, arrays) for name, item in value.items()})
