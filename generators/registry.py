"""The generators by name. Each entry is enrolled in the tests that all generators must pass."""

from typing import get_args

from rowloom.generators.cascade.fitting import CascadeGenerator
from rowloom.generators.forest.fitting import ForestGenerator
from rowloom.generators.interface import Effort, Generator

GENERATORS: dict[str, Generator] = {
    "cascade": CascadeGenerator(),
    "forest": ForestGenerator("flow"),
    "forest-vp": ForestGenerator("vp"),
}
EFFORTS: tuple[Effort, ...] = get_args(Effort)
