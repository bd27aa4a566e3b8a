"""Made-up databases, and the pipeline's own way from their frames to a synthetic database."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from rowloom.config import parse
from rowloom.generators.related.fitting import fit_database
from rowloom.tables.related.assembly import assemble
from rowloom.tasks import relations

SECRET = b"made up"
DAY = pd.Timedelta(days=1)


def relate(frames, every=False, **tables):
    """The one group of related tables in `frames`, or `every` one. `tables` are their sections of the configuration."""
    config = parse({"source": "in", "destination": "out", "tables": tables})
    keys = relations.foreign_keys(config, frames, dict.fromkeys(frames, SimpleNamespace(key=(), references=())))
    settings = {name: config.table(name) for name in frames}
    schemas = {
        name: relations.infer(
            frames[name], name, keys, key=each.key, person=each.person, rules=each.rules, read_text=False
        )
        for name, each in settings.items()
    }
    groups = assemble(frames, schemas, keys, public=[name for name in frames if settings[name].public])
    assert every or len(groups) == 1
    return groups if every else groups[0]


def learn(frames, generator="cascade", effort="quick", **tables):
    return fit_database(relate(frames, **tables), generator=generator, effort=effort, secret=SECRET)


def synthesize(frames, **options):
    return SimpleNamespace(**learn(frames, **options).sample(seed=1).frames)


def refers(table, *columns, to=()):
    return {"columns": columns, "table": table, "to": to}


def positions(counts):
    return np.concatenate([np.arange(1, n + 1) for n in counts])


def hospital(n=3000, seed=0):
    """Patients, of whom the older and the chronically ill are admitted more often."""
    rng = np.random.default_rng(seed)
    age, is_chronic = rng.integers(18, 95, n), rng.random(n) < 0.2
    patients = pd.DataFrame({"patient_id": np.arange(n) + 1, "age": age, "chronic": is_chronic})
    patients["weight"] = rng.normal(70 + age / 10, 12).round(1)
    whose = np.repeat(np.arange(n), rng.poisson(0.5 + age / 60 + 5 * is_chronic))
    nights = 1 + rng.poisson(1 + age[whose] / 30)
    admissions = {
        "admission_id": np.arange(len(whose)) + 1,
        "patient_id": whose + 1,
        "admitted": pd.Timestamp("2022-01-01") + rng.integers(1000, size=len(whose)) * DAY,
        "ward": np.array(["surgery", "heart", "lungs", "general"])[
            (rng.integers(3, size=len(whose)) + is_chronic[whose])
        ],
        "nights": nights,
        "cost": (nights * rng.lognormal(6, 0.5, len(whose))).round(2),
    }
    return {"patients": patients, "admissions": pd.DataFrame(admissions)}
