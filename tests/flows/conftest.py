from dataclasses import dataclass
from typing import Any

import pytest
import yaml
from flow_tables import Copier

from rowloom.generators.registry import GENERATORS


@pytest.fixture
def copier(monkeypatch):
    """The options that make a run use a generator that returns its training rows."""
    monkeypatch.setitem(GENERATORS, "copier", Copier())
    return "--generator", "copier"


@dataclass
class Shop:
    project: Any

    def __getattr__(self, name):
        return getattr(self.project, name)

    def __call__(self, *arguments):
        return self.project(*arguments)

    def configure(self, **settings):
        usual = {"name": "shop", "source": "source", "destination": "out", "effort": "quick", "generators": ["cascade"]}
        (self.folder / "rowloom.yaml").write_text(yaml.safe_dump(usual | {"cluster": self.options[-1]} | settings))

    def load(self, **frames):
        for name, frame in frames.items():
            frame.to_parquet(self.folder / "source" / f"{name}.parquet", index=False)

    def night(self, *options, status=0, **frames):
        """What a run on these tables prints."""
        self.load(**frames)
        result = self("run", "rowloom.yaml", *options)
        assert result.status == status, result.err
        return result.out + result.err

    @property
    def registry(self):
        import mlflow

        return mlflow.MlflowClient(self.mlflow_uri)

    def aliases(self, table="members"):
        return self.registry.get_registered_model(f"shop.{table}").aliases

    def versions(self, table="members"):
        return sorted(each.version for each in self.registry.search_model_versions(f"name = 'shop.{table}'"))


@pytest.fixture
def shop(quick, monkeypatch):
    """A project with a rowloom.yaml, whose source is a folder. Its runs take the flow's steps without Prefect."""
    from rowloom.flows import foreground, making

    monkeypatch.setattr(foreground, "run_now", making.carry_out)
    (quick.folder / "source").mkdir()
    shop = Shop(quick)
    shop.configure()
    return shop
