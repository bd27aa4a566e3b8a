"""Trains the peer `be_great` (DistilGPT-2) on one reference table for a CPU time, samples it, and prints the cost.

Run it in the peers' environment. The peer keeps its defaults but for two, both in its favour: its learning rate falls
to zero over the CPU time given instead of over 100 epochs, and it stops writing a row just past the length of the
longest real one instead of at 100 tokens. A model or sample that is in the output folder already is not made again.
`tabula.py` scores the sample.
"""

import argparse
import json
import os
import time
from pathlib import Path
from unittest.mock import patch

import pandas as pd

os.environ |= {"DO_NOT_TRACK": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "WANDB_MODE": "disabled"}

import torch
from be_great import GReaT
from transformers import TrainerCallback, set_seed

SLACK = 4
"""Tokens allowed beyond the longest real row."""


class Budget(TrainerCallback):
    def __init__(self, seconds: float) -> None:
        self.seconds, self.began = seconds, time.process_time()

    def left(self) -> float:
        return max(0.0, 1 - (time.process_time() - self.began) / self.seconds)

    def on_step_begin(self, args, state, control, optimizer, **_):
        for group in optimizer.param_groups:
            group["lr"] = args.learning_rate * self.left()

    def on_step_end(self, args, state, control, **_):
        control.should_training_stop = not self.left()


def fit(real: pd.DataFrame, seconds: float, output: Path) -> dict[str, float]:
    model = GReaT("distilbert/distilgpt2", str(output / "trainer"), save_strategy="no", logging_steps=20)
    budget = Budget(seconds)
    # The peer takes no callbacks, so the budget stands in for its progress bar.
    with patch("be_great.great.ChugProgressCallback", return_value=budget):
        state = model.fit(real).state
    cost = {"fit": time.process_time() - budget.began, "steps": state.global_step, "epochs": state.epoch}
    model.save(str(output / "model"))
    return cost


def sample(real: pd.DataFrame, seconds: float, output: Path) -> dict[str, float]:
    model = GReaT.load_from_dir(str(output / "model"))
    texts = [", ".join(f"{name} is {value}" for name, value in row.items()) for row in real.to_dict("records")]
    longest = max(map(len, model.tokenizer(texts).input_ids))
    budget, generate = Budget(seconds), model.model.generate

    def generate_in_time(**prompt: object) -> torch.Tensor:
        if not budget.left():
            raise TimeoutError("Out of time")  # The peer catches this and returns the rows that it has.
        return generate(**prompt)

    with patch.object(model.model, "generate", generate_in_time):
        made = model.sample(len(real), max_length=longest + SLACK, device="cpu")
    cost = {"sample": time.process_time() - budget.began, "rows": len(made)}
    made.to_parquet(output / "synthetic.parquet")
    return cost


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a folder with train.parquet")
    parser.add_argument("output", type=Path, help="a folder for the model, its sample and their costs")
    parser.add_argument("--fit-seconds", type=float, default=1800)
    parser.add_argument("--sample-seconds", type=float, default=300, help="no batch is begun after this")
    args = parser.parse_args()
    torch.set_num_threads(1)
    set_seed(0)
    table = pd.read_parquet(args.table / "train.parquet")
    args.output.mkdir(parents=True, exist_ok=True)
    if not (fitted := args.output / "fit.json").exists():
        fitted.write_text(json.dumps(fit(table, args.fit_seconds, args.output)))
    if not (sampled := args.output / "sample.json").exists():
        sampled.write_text(json.dumps(sample(table, args.sample_seconds, args.output)))
    print(json.dumps(json.loads(fitted.read_text()) | json.loads(sampled.read_text())))
