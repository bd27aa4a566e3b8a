"""GPT-2 over a table's vocabulary, and its loss.

Three departures from the paper buy fidelity for CPU time. A column's name is added to the position that predicts its
value and takes none of its own, which nearly halves a permuted row. A number's token is embedded by its size too, and
its chances follow a mixture of normals, so neighbouring values share what is learnt. And each position scores only
the tokens that can stand there, not the whole vocabulary.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, pad
from transformers import Cache, GPT2Config, GPT2Model

from rowloom.generators.neural.loop import Batch
from rowloom.generators.neural.tabula.vocabulary import N_FEATURES, Vocabulary
from rowloom.tables.storage import stored

NEVER = -1e4
"""The logit of a token that may not stand somewhere. It is finite, so that no sum of logits is NaN."""
HEAD_WIDTH = 16
NARROW = 32
"""Slots with up to this many choices are scored together, and wider ones by powers of two."""
STANDARD = np.array([[-0.6, 0, 0.6], [0.14, 0.14, 0.14], [0, 0, 0]])
"""Where a mixture starts: the mean, log precision and log weight of three normals that add up to about N(0, 1)."""
TRUST_ROWS = 200
"""A token that this many rows hold gets half of an embedding of its own."""
EMBEDDING_SCALE = 0.5
LABEL_GAIN, NUMBER_GAIN, MIXTURE_GAIN = 4.0, 2.4, 0.8
"""Factors on the output weights, which set how fast each kind learns."""


@stored("tabula-size")
@dataclass(frozen=True)
class Size:
    width: int
    layers: int


class Group(NamedTuple):
    """Slots of one kind and about one width, which are scored in one product."""

    is_number: bool
    slots: list[int]


def gpt2(size: Size, n_tokens: int, n_positions: int) -> GPT2Model:
    config = GPT2Config(
        vocab_size=n_tokens,
        n_positions=n_positions,
        n_embd=size.width,
        n_layer=size.layers,
        n_head=size.width // HEAD_WIDTH,
        n_inner=2 * size.width,
        activation_function="gelu",
        initializer_range=0.5 / math.sqrt(size.width),
        resid_pdrop=0.0,
        embd_pdrop=0.0,
        attn_pdrop=0.0,
        bos_token_id=None,
        eos_token_id=None,
    )
    return GPT2Model(config)


class Network(nn.Module):
    """A row has a position for each slot. `order` is (n_rows, n_slots), and says which slot each position writes."""

    first: Tensor
    n_next: Tensor
    name: Tensor
    lead: Tensor
    prior: Tensor
    trust: Tensor
    features: Tensor
    feature_rows: Tensor
    score: Tensor
    is_ordered: Tensor
    standard: Tensor

    def __init__(self, vocabulary: Vocabulary, size: Size) -> None:
        super().__init__()
        tokens, slots, d = vocabulary.tokens, vocabulary.slots, size.width
        n_slots = len(slots.column)
        self.gpt2 = gpt2(size, len(tokens.counts), n_slots)
        nn.init.normal_(self.gpt2.wte.weight, std=EMBEDDING_SCALE)
        self.sizes = nn.Parameter(torch.randn(n_slots * N_FEATURES, d) * EMBEDDING_SCALE / 2)
        self.mixture = nn.Parameter(torch.zeros(n_slots, d, STANDARD.size))
        kinds = [
            (not vocabulary.marginals[column].is_label, (max(int(width), NARROW) - 1).bit_length())
            for column, width in zip(slots.column, slots.width, strict=True)
        ]
        self.groups = [Group(k[0], [s for s in range(n_slots) if kinds[s] == k]) for k in sorted(set(kinds))]
        self.heads = nn.ParameterList(torch.zeros(len(g.slots), d, slots.width[g.slots].max()) for g in self.groups)
        tables = {
            "first": tokens.first,
            "n_next": tokens.n_next,
            "name": slots.name,
            "lead": slots.lead,
            "prior": np.where(tokens.counts > 0, np.log(np.maximum(tokens.counts, 1)), NEVER),
            "trust": tokens.counts / (tokens.counts + TRUST_ROWS),
            "features": tokens.features,
            "feature_rows": tokens.slot[:, None] * N_FEATURES + np.arange(N_FEATURES),
            "score": tokens.features[:, 0],
            "is_ordered": tokens.is_ordered,
            "standard": STANDARD,
        }
        for name, table in tables.items():
            tensor = torch.tensor(table)
            self.register_buffer(name, tensor.float() if tensor.is_floating_point() else tensor, persistent=False)

    def embeddings(self) -> Tensor:
        """(n_tokens, d)"""
        by_size = embedding_bag(self.feature_rows, self.sizes, mode="sum", per_sample_weights=self.features)
        return self.gpt2.wte.weight * self.trust[:, None] + by_size

    def forward(self, last: Tensor, slots: Tensor, cache: Cache | None = None) -> Tensor:
        """The states that predict `slots`, from the embedding of the token before each."""
        inputs = last + self.gpt2.wte(self.name[slots])
        return self.gpt2(inputs_embeds=inputs, cache=cache, use_cache=cache is not None).last_hidden_state

    def read(self, embeddings: Tensor, tokens: Tensor, order: Tensor, cache: Cache | None = None) -> Tensor:
        """(n_rows, n + 1, d): the state of each position up to the one that follows the (n_rows, n) `tokens`."""
        last = pad(embedding(tokens, embeddings), (0, 0, 1, 0))
        return self(last, order[:, : last.shape[1]], cache)

    def logits(self, group: int, part: slice, states: Tensor, leads: Tensor, parents: Tensor) -> Tensor:
        """(n, n_rows, width): the logits of the tokens that may follow `parents`, in n of a group's slots.

        `states` and `leads` are (n, n_rows, d): those of the slots, and of the first slot of each one's column.
        A number's two tokens share the mixture of that first slot, so they follow one density.
        """
        (is_number, slots), weight = self.groups[group], self.heads[group][part]
        steps, scale = torch.arange(weight.shape[-1], device=weight.device), weight.shape[1] ** -0.5
        is_valid = steps < self.n_next[parents, None]
        menu = (self.first[parents, None] + steps) * is_valid
        logits = states @ (weight * (scale * (NUMBER_GAIN if is_number else LABEL_GAIN))) + self.prior.take(menu)
        if is_number:
            shifts = leads @ (self.mixture[self.lead[slots[part]]] * (scale * MIXTURE_GAIN))
            mean, sharpness, share = (shifts.unflatten(-1, self.standard.shape) + self.standard)[..., None].unbind(-3)
            sharpness, z = sharpness.clamp(-2, 6), self.score.take(menu)
            each = share.log_softmax(-2) + sharpness - ((z[..., None, :] - mean) * sharpness.exp()).square() / 2
            # The prior is about a standard normal in z, so the mixture enters as its ratio to that.
            logits = logits + (each.clamp(min=-60).exp().sum(-2).log() + z.square() / 2) * self.is_ordered.take(menu)
        return logits.masked_fill(~is_valid, NEVER)

    def slot_logits(self, slot: int, states: Tensor, leads: Tensor, parents: Tensor) -> Tensor:
        """`logits` for one slot, and without that dimension."""
        group, place = next((i, g.slots.index(slot)) for i, g in enumerate(self.groups) if slot in g.slots)
        return self.logits(group, slice(place, place + 1), states[None], leads[None], parents[None])[0]


def shuffled(lead: Tensor, n_rows: int, permuted: float, rng: torch.Generator) -> Tensor:
    """Orders in which, for the share `permuted` of rows, any number of the columns come first, in any order."""
    draws = torch.rand(n_rows, len(lead) + 2, generator=rng, device=rng.device)
    is_early = (draws[:, -1:] < permuted) & (draws[:, lead] < draws[:, -2:-1])
    return torch.where(is_early, draws[:, lead] - 1, lead).argsort(stable=True)


def surprise(network: Network, tokens: Tensor, order: Tensor) -> Tensor:
    """Each row's next-token cross-entropy in nats. Names and padding are certain, so they add nothing."""
    lead, slots = network.lead, torch.arange(tokens.shape[1], device=tokens.device)
    states = network.read(network.embeddings(), tokens.gather(1, order[:, :-1]), order).flatten(0, 1).float()
    places = order.argsort().T + torch.arange(len(tokens), device=lead.device) * len(lead)
    parents = torch.where(lead == slots, network.name, tokens[:, lead]).T
    choices, parts = tokens.T - network.first[parents], []
    # bf16 is too coarse for a mixture's mean.
    with torch.autocast(lead.device.type, enabled=False):
        for group, (_, own) in enumerate(network.groups):
            both = embedding(places[own], states), embedding(places[lead[own]], states)
            logits = network.logits(group, slice(None), *both, parents[own])
            parts.append(-logits.log_softmax(-1).gather(-1, choices[own, :, None])[..., 0])
    return torch.cat(parts).sum(0)


def loss(network: Network, batch: Batch, rng: torch.Generator, progress: float, *, permuted: float) -> Tensor:
    tokens = batch["tokens"]
    return surprise(network, tokens, shuffled(network.lead, len(tokens), permuted, rng)).mean()
