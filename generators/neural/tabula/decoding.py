"""Constrained decoding with a key-value cache. Each step chooses among the tokens that can stand there, so every row
is valid after a known number of steps, and none is discarded."""

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache

from rowloom.generators.neural.device import inference
from rowloom.generators.neural.tabula.network import NEVER, Network
from rowloom.generators.neural.tabula.vocabulary import PAD
from rowloom.tables.arrays import Floats, Ints

CHUNK_TOKENS = 2**14
CHUNK_LOGITS = 2**21


def decode(
    network: Network, order: Ints, prompts: Ints, factors: Floats, copies: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Finish each of the (n_rows, n) `prompts` `copies` times, in its own order of slots.

    `factors` multiply the chance of each token. Returns (n_rows * copies, n_slots) tokens in the fixed order, with the
    copies of a row together, and the log of each one's importance weight: the chance that `factors` left it.
    """
    n_rows, n_slots = order.shape
    tokens, log_weights = np.empty((n_rows * copies, n_slots), np.int64), np.zeros(n_rows * copies)
    widest = max(head.shape[-1] for head in network.heads)
    size = max(min(CHUNK_TOKENS // n_slots, CHUNK_LOGITS // widest) // copies, 1)
    with inference():
        embeddings, tilt = network.embeddings(), torch.tensor(factors).log().clamp(min=NEVER / 2).float()
        for start in range(0, n_rows, size):
            part, out = slice(start, start + size), slice(start * copies, (start + size) * copies)
            begun = torch.tensor(order[part]), torch.tensor(prompts[part])
            tokens[out], log_weights[out] = _finish(network, embeddings, *begun, tilt, copies, rng)
    return tokens, log_weights


def _finish(
    network: Network,
    embeddings: Tensor,
    order: Tensor,
    prompts: Tensor,
    tilt: Tensor,
    copies: int,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    cache, n_slots = DynamicCache(), order.shape[1]
    # A prompt is read once for all its copies.
    read = network.read(embeddings, prompts, order, cache)[:, -1], order, prompts
    state, order, prompts = (x.repeat_interleave(copies, dim=0) for x in read)
    if copies > 1 and prompts.shape[1] + 1 < n_slots:
        cache.batch_repeat_interleave(copies)
    tokens = torch.zeros_like(order).scatter_(1, order[:, : prompts.shape[1]], prompts)
    token, lead, log_weights = tokens[:, 0], state, torch.zeros(len(order))
    for position in range(prompts.shape[1], n_slots):
        slots = order[:, position]
        is_lead = network.lead[slots] == slots
        lead, parents = torch.where(is_lead[:, None], state, lead), torch.where(is_lead, network.name[slots], token)
        token = network.first[parents]
        for slot in slots.unique().tolist():
            # Padding is written without asking the network.
            rows = ((slots == slot) & (token != PAD)).nonzero()[:, 0]
            logits = network.slot_logits(slot, state[rows], lead[rows], parents[rows])
            menu = (token[rows, None] + torch.arange(logits.shape[1])).clamp(max=len(tilt) - 1)
            tilted = logits + tilt[menu]
            log_weights[rows] += tilted.logsumexp(1) - logits.logsumexp(1)
            token[rows] += _choose(tilted.softmax(1), rng)
        tokens.scatter_(1, slots[:, None], token[:, None])
        if position + 1 < n_slots:
            state = network(embeddings[token[:, None]], order[:, position + 1, None], cache)[:, 0]
    return tokens.numpy(), log_weights.numpy()


def _choose(chances: Tensor, rng: np.random.Generator) -> Tensor:
    """One stratified draw for each row, which keeps each row's own chances and evens out the totals."""
    n_rows, cumulative = len(chances), chances.double().cumsum(1)
    shares = torch.from_numpy((rng.permutation(n_rows) + 1 - rng.random(n_rows)) / max(n_rows, 1))
    return (cumulative < shares[:, None] * cumulative[:, -1:]).sum(1)
