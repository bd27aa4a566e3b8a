"""A foundation: GPT-2's layers as earlier tables left them, to start the next table from.

Weights carry the rows that taught them, and would carry them on into another table's model. So a foundation is a kind
of object of its own, which only `pretraining.pretrain` makes, and no fitted model can take its place.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rowloom.errors import InputError
from rowloom.generators.neural.tabula.network import Network, Size
from rowloom.generators.neural.tabula.vocabulary import Vocabulary
from rowloom.generators.neural.weights import Weights
from rowloom.tables import storage


@storage.stored("tabula-foundation")
@dataclass(frozen=True, eq=False)
class Foundation:
    size: Size
    layers: Weights

    @classmethod
    def find(cls, source: object) -> Self:
        """`source` itself, or what was saved in that folder."""
        found = storage.read(Path(source)) if isinstance(source, str | os.PathLike) else source
        if not isinstance(found, cls):
            raise InputError(
                "Tabula starts only from a foundation. A fitted model is refused, as its weights would carry private "
                "rows into the new model. Make a foundation from public or synthetic tables with `pretrain`."
            )
        return found

    def save(self, folder: str | os.PathLike[str]) -> None:
        storage.write(self, Path(folder))

    def network(self, vocabulary: Vocabulary) -> Network:
        network = Network(vocabulary, self.size)
        network.load_state_dict(network.state_dict() | self.layers.tensors())
        return network
