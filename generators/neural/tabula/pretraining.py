"""Makes a foundation by learning tables one after another, each from the layers that the last one left."""

import os
from collections.abc import Sequence
from typing import cast

import pandas as pd

from rowloom.errors import InputError
from rowloom.generators.neural.tabula.foundation import Foundation
from rowloom.generators.neural.tabula.model import Tabula
from rowloom.generators.neural.weights import Weights
from rowloom.generators.training import fit

LAYERS = ("gpt2.h.", "gpt2.ln_f.")
"""The weights that do not depend on a table's vocabulary."""


def pretrain(
    *,
    public: Sequence[pd.DataFrame] = (),
    synthetic: Sequence[pd.DataFrame] = (),
    foundation: Foundation | str | os.PathLike[str] | None = None,
    effort: str = "normal",
    seed: int = 0,
) -> Foundation:
    """Learn the `public` tables and then the `synthetic` ones, starting from `foundation` if there is one.

    Naming a table in either list declares that it holds no private row.
    """
    if isinstance(public, pd.DataFrame) or isinstance(synthetic, pd.DataFrame) or not (frames := [*public, *synthetic]):
        raise InputError("pretrain takes one DataFrame or more, as lists: public=[...] and synthetic=[...].")
    for frame in frames:
        model = fit(frame, "tabula", effort=effort, seed=seed, critic=False, settings={"foundation": foundation})
        learnt = cast(Tabula, model.sampler)
        layers = {name: tensor for name, tensor in learnt.weights.tensors().items() if name.startswith(LAYERS)}
        foundation = Foundation(learnt.size, Weights.of(layers))
    return Foundation.find(foundation)
