"""The Tabula paper's three claims on Loan and Insurance, by the loss on unseen rows in nats a row, on one thread.

initialisation  random weights against DistilGPT-2's own, in DistilGPT-2's shape, at the paper's rate and batch
padding         middle against left and right padding, in a GPT-2 of rowloom's size
foundation      rowloom's Tabula from random weights against a foundation that learnt other reference tables

The first two claims are about rows as text, so they use the paper's form: labels as integers, and numbers printed and
cut by GPT-2's tokeniser. The vocabulary is cut to the tokens that occur, each with its own pretrained embedding.
"""

import argparse
import json
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits
from transformers import AutoTokenizer, GPT2Model

from rowloom.generators.neural.tabula.fitting import WORK
from rowloom.generators.neural.tabula.network import gpt2
from rowloom.generators.neural.tabula.pretraining import pretrain
from rowloom.generators.runner import Runner
from rowloom.generators.training import train
from rowloom.tables.inference import infer_schema

PRETRAINED = "distilbert/distilgpt2"
TABLES = ["loan", "insurance"]
EARLIER = ["concrete", "telco"]
CHECKS = 4
Result = dict[str, object]


def read(data: Path, table: str, side: str = "train") -> pd.DataFrame:
    return pd.read_parquet(data / table / f"{side}.parquet")


def as_text(data: Path, table: str, padding: str) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """GPT-2's tokens that occur, and the training and the unseen rows as places in that list, after a start token."""
    tokeniser, sides = AutoTokenizer.from_pretrained(PRETRAINED), [read(data, table), read(data, table, "test")]
    frame, pad = pd.concat(sides), tokeniser.eos_token_id
    for name in json.loads((data / table / "about.json").read_text())["categorical"]:
        frame[name] = pd.factorize(frame[name], sort=True)[0]
    columns = [tokeniser([f" {value}" for value in frame[name]]).input_ids for name in frame]
    if padding == "middle":
        columns = [fill(column, pad, "right") for column in columns]
    rows = fill([list(chain(*cells)) for cells in zip(*columns, strict=True)], pad, padding)
    used, places = torch.tensor([[tokeniser.encode(frame.columns[0])[0], *row] for row in rows]).unique(
        return_inverse=True
    )
    return used, *places.split([len(side) for side in sides])


def fill(pieces: list[list[int]], pad: int, side: str) -> list[list[int]]:
    longest = max(map(len, pieces))
    return [[pad] * (longest - len(p)) + p if side == "left" else p + [pad] * (longest - len(p)) for p in pieces]


def learn(
    model: GPT2Model, rows: torch.Tensor, unseen: torch.Tensor, steps: int, batch: int, rate: float
) -> list[float]:
    """The loss on `unseen` after each quarter of the steps. As in the paper, the rate falls and padding counts."""

    def loss(tokens: torch.Tensor) -> torch.Tensor:
        logits = model(tokens[:, :-1], use_cache=False).last_hidden_state @ model.wte.weight.T
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten(), reduction="sum") / len(
            tokens
        )

    optimiser, curve = torch.optim.AdamW(model.parameters(), rate, weight_decay=0, fused=True), []
    for step, chosen in enumerate(torch.randint(len(rows), (steps, batch), generator=torch.Generator().manual_seed(0))):
        optimiser.param_groups[0]["lr"] = rate * (1 - step / steps)
        model.train().zero_grad()
        loss(rows[chosen]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        if (step + 1) % (steps // CHECKS) == 0:
            model.eval()
            with torch.no_grad():
                curve.append(round(float(loss(unseen)), 2))
    return curve


def initialisation(data: Path, steps: int) -> Iterator[Result]:
    for table in TABLES:
        used, rows, unseen = as_text(data, table, "middle")
        for start in "random", "pretrained":
            torch.manual_seed(0)
            model = GPT2Model.from_pretrained(PRETRAINED)
            model.wte = torch.nn.Embedding.from_pretrained(model.wte.weight[used].detach(), freeze=False)
            if start == "random":
                model.config.update({"vocab_size": len(used), "bos_token_id": None, "eos_token_id": None})
                model = GPT2Model(model.config)
            yield {"table": table, "start": start, "loss": learn(model, rows, unseen[:64], steps, batch=8, rate=5e-5)}


def padding(data: Path, seeds: int) -> Iterator[Result]:
    for table in TABLES:
        for side in "middle", "left", "right":
            (used, rows, unseen), curves = as_text(data, table, side), []
            for seed in range(seeds):
                torch.manual_seed(seed)
                model = gpt2(WORK["normal"].size, len(used), rows.shape[1])
                curves.append(learn(model, rows, unseen, steps=200, batch=32, rate=3e-3))
            yield {"table": table, "padding": side, "tokens": rows.shape[1], "loss": curves}


def foundation(data: Path, seeds: int) -> Iterator[Result]:
    starts = {"random": None, "foundation": pretrain(public=[read(data, table) for table in EARLIER])}
    for table in TABLES:
        frame = read(data, table)
        for name, start in starts.items():
            curves = [[] for _ in range(seeds)]
            for seed, curve in enumerate(curves):
                options = {"seed": seed, "runner": Runner(curve=curve.append), "settings": {"foundation": start}}
                train(frame, infer_schema(frame), generator="tabula", critic=False, **options)
            losses = [np.round([point.validation for point in curve], 2).tolist() for curve in curves]
            yield {"table": table, "start": name, "steps a check": curves[0][0].step, "loss": losses}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of reference tables")
    parser.add_argument("claim", choices=["initialisation", "padding", "foundation"])
    parser.add_argument("--steps", type=int, default=64, help="of DistilGPT-2, at about a CPU second each")
    parser.add_argument("--seeds", type=int, default=2, help="for padding and foundation")
    args = parser.parse_args()
    torch.set_num_threads(1)
    results = {
        "initialisation": initialisation(args.data, args.steps),
        "padding": padding(args.data, args.seeds),
        "foundation": foundation(args.data, args.seeds),
    }
    with threadpool_limits(1):
        for result in results[args.claim]:
            print(json.dumps(result | {"seconds so far": round(time.process_time())}), flush=True)
