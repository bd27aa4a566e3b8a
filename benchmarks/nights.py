"""Thirty scheduled nights on a made-up growing warehouse, against an oracle; or what a night that keeps costs.

The oracle knows only the documented rules and what was done to the warehouse. A day passes by moving every time in the
pipeline's state back by one day.
"""

import argparse
import io
import json
import re
import shutil
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
from growing import GROUPS, Warehouse, configure, services
from stopwatch import call, timed

GROWTH, MAX_AGE = 0.02, 7
SIZES = {"customers": 2_000, "orders": 4_000, "tickets": 3_000}
DAILY = {"customers": 5, "orders": 23, "tickets": 4}
"""The orders reach 2% within a week, and the tickets do not."""
CLOSED = (2, 8, 9, 15, 16, 21, 22, 29)
DRIFT, LOSS, ACCEPTANCE, NEW_COLUMN = 11, 19, 20, 24
CHANGES = {
    DRIFT: "update tickets set minutes = round(minutes * 1.5, 1) where channel = 'call'",
    LOSS: "alter table customers drop column age",
    NEW_COLUMN: "alter table tickets add column topic text default 'billing'",
}


@dataclass(frozen=True)
class Outcome:
    """`word` opens the summary, `refitted` are groups, and `is_announced` says that it names the new column."""

    status: int
    word: str
    refitted: frozenset[str] = frozenset()
    is_announced: bool = False

    def __str__(self) -> str:
        words = [self.word if self.status == 0 else f"exit {self.status}", *sorted(self.refitted)]
        return ", ".join(words + ["announced"] * self.is_announced)


@dataclass
class Oracle:
    """`made` has the night of each group's last refit, and `sizes` each table's rows on it."""

    warehouse: Warehouse
    made: dict[str, int] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    is_accepted: bool = False

    def expect(self, night: int, *, by_hand: bool = False) -> tuple[Outcome, str]:
        """With the rules that apply. A run by hand accepts the changes, and refits all that has changed."""
        self.is_accepted |= by_hand
        if night >= LOSS and not self.is_accepted:
            return Outcome(3, "rowloom"), "lost column"
        due = {group: rule for group in GROUPS if (rule := self._rule(group, night, by_hand))}
        for group in due:
            self.note_refit(group, night)
        word = "Published" if due else "Kept" if any(map(self._growth, GROUPS)) else "Unchanged"
        return Outcome(0, word, frozenset(due), night >= NEW_COLUMN), ", ".join(due.values())

    def note_refit(self, group: str, night: int) -> None:
        self.made[group] = night
        self.sizes |= {table: self.warehouse.rows(table) for table in GROUPS[group]}

    def _rule(self, group: str, night: int, by_hand: bool) -> str:
        if group not in self.made:
            return "first"
        rules = {
            "accepted": by_hand and self._growth(group),
            "drift": group == "tickets" and self.made[group] < DRIFT <= night,
            "growth": self._growth(group) >= GROWTH,
            "max_age": self._growth(group) and night - self.made[group] >= MAX_AGE,
        }
        return next((rule for rule, applies in rules.items() if applies), "")

    def _growth(self, group: str) -> float:
        return max(self.warehouse.rows(table) / self.sizes[table] - 1 for table in GROUPS[group])


def published(folder: Path) -> dict[str, dict]:
    manifest = folder / "out" / "latest" / "manifest.json"
    return json.loads(manifest.read_text())["tables"] if manifest.exists() else {}


def run(folder: Path, *flags: str) -> tuple[Outcome, str]:
    """What the command did, as its exit status, its output and the destination tell, and that output."""
    from rowloom.cli.main import main

    before = published(folder)
    with redirect_stdout(printed := io.StringIO()), redirect_stderr(printed):
        status = main(["run", str(folder / "rowloom.yaml"), *flags])
    after, text = published(folder), printed.getvalue()
    if "tickets" in after and "topic" in pd.read_parquet(folder / "out" / "latest" / "tickets.parquet"):
        raise SystemExit("The new column was published.")
    made = {name for name, table in after.items() if table["run"] != before.get(name, {}).get("run")}
    refitted = frozenset(group for group, tables in GROUPS.items() if made.intersection(tables))
    return Outcome(status, re.split(r"\W", text)[0], refitted, "tickets.topic" in text), text


def pass_day(state: Path) -> None:
    def earlier(day: re.Match[str]) -> str:
        return str(date.fromisoformat(day[0]) - timedelta(days=1))

    state.write_text(re.sub(r"\d{4}-\d\d-\d\d(?=T\d\d:)", earlier, state.read_text()))


def month(folder: Path, cluster: str, seed: int) -> int:
    """Prints a row for each run, and returns the number of disagreements."""
    private = configure(folder, seed, cluster=cluster)
    oracle, verdicts = Oracle(warehouse := Warehouse(folder / "warehouse.sqlite", seed, **SIZES)), []

    def judge(label: str, expected: Outcome, rule: str, outcome: Outcome, text: str, is_right: bool = True) -> None:
        verdicts.append(is_right and outcome == expected)
        print(
            f"| {label} | {rule} | {expected} | {'the same' if verdicts[-1] else f'{outcome}: {text!r}'} |", flush=True
        )

    print("| Night | Rule | Expected | Outcome |\n|---|---|---|---|")
    for night in range(1, 31):
        if night > 1:
            pass_day(private / "state.json")
            warehouse.pass_day(**({} if night in CLOSED else DAILY))
        if night in CHANGES:
            warehouse.run(CHANGES[night])
        judge(str(night), *oracle.expect(night), *run(folder, "--scheduled"))
        if night == ACCEPTANCE:
            judge(f"{night}, by hand", *oracle.expect(night, by_hand=True), *run(folder, "--accept-changes"))
        if night % 7 == 0:
            holder, pooled = published(folder)["tickets"]["generator"], released_twice(folder)
            outcome, text = run(folder, "--scheduled", "--contest")
            expected, _ = oracle.expect(night)
            # No rule says who wins, but only a new winner may be published.
            if published(folder)["tickets"]["generator"] != holder:
                oracle.note_refit("tickets", night)
                expected = Outcome(0, "Published", frozenset({"tickets"}), expected.is_announced)
            audits = re.findall(r"The (\d+) releases of (\w+) passed the pooled audit", text)
            rule = "; ".join(f"{table} passed the audit of {count} releases" for count, table in audits)
            judge(f"{night}, contest", expected, rule, outcome, text, {t for _, t in audits} == pooled)
    print(f"\n{len(verdicts)} runs, {verdicts.count(False)} disagreements with the oracle.")
    return verdicts.count(False)


def released_twice(folder: Path) -> set[str]:
    manifests = [json.loads(path.read_text()) for path in folder.glob("out/snapshots/*/manifest.json")]
    return {table for table in SIZES if len({each["tables"][table]["checksum"] for each in manifests}) > 1}


def kept_night(folder: Path, data: Path) -> None:
    """The installed command with its defaults, each time in a process of its own. The source gains 0.3% a night."""
    shutil.copy(data / "train.parquet", source := folder / f"{data.name}.parquet")
    (folder / "rowloom.yaml").write_text(f"source: {source.name}\ndestination: out\n")
    rows, spare, times = pd.read_parquet(source), pd.read_parquet(data / "test.parquet"), {}
    print("| Night | CPU s | Share | Wall s | Share |\n|---|---|---|---|---|")
    for night, (word, added) in enumerate([("Published", 0), ("Kept", 0.003), ("Kept", 0.006), ("Kept", 0.009)], 1):
        pd.concat([rows, spare[: int(added * len(rows))]], ignore_index=True).to_parquet(source)
        with timed(times, night):
            printed = call("rowloom", "run", "rowloom.yaml", "--scheduled", folder=folder)
        if not printed.startswith(word):
            raise SystemExit(printed)
        (wall, cpu), (first_wall, first_cpu) = times[night], times[1]
        print(f"| {night}, {word.lower()} | {cpu:.1f} | {cpu / first_cpu:.1%} | {wall:.1f} | {wall / first_wall:.1%} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cost", type=Path, metavar="TABLE", help="a reference table's folder, to time nights on")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if args.cost:
            kept_night(Path(name), args.cost)
        else:
            with services(Path(name)) as address:
                raise SystemExit(bool(month(Path(name), address, args.seed)))
