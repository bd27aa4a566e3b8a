"""A pipeline's configuration, from `rowloom.yaml` or from the command line."""

import os
import re
from collections.abc import Collection, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from rowloom.errors import InputError

MAX_SCALE = 1000

Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
"""A list of names, or one name standing for a list of one."""


def _age(value: object) -> object:
    if isinstance(value, timedelta):
        return value
    if not (match := re.fullmatch(r"(\d{1,5}(?:\.\d+)?) *(h|hours?|d|days?|w|weeks?)?", str(value).strip().lower())):
        raise ValueError("give hours, days or weeks, such as 12h or 7d")
    return timedelta(hours=float(match[1]) * {"h": 1, "d": 24, "w": 168}[(match[2] or "d")[0]])


def _cron(text: str) -> str:
    if len(text.split()) != 5:
        raise ValueError('give five cron fields, such as "0 2 * * *"')
    return " ".join(text.split())


def _zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError("give a zone's name, such as Europe/Lisbon")
    return name


def _web_address(url: SecretStr) -> SecretStr:
    if not re.fullmatch(r"(?i)https?://[^\s/]\S*", text := url.get_secret_value().strip()):
        raise ValueError("give a URL that starts with https:// or http://")
    return SecretStr(text)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ColumnConfig(_Section):
    kind: str | None = None
    format: str | None = None
    sensitive: bool = False
    exclude: bool = False


class ReferenceConfig(_Section):
    columns: Names
    table: str
    to: Names = ()


class TableConfig(_Section):
    key: Names | None = None
    references: tuple[ReferenceConfig, ...] | None = None
    person: Names | None = None
    columns: dict[str, ColumnConfig] = {}
    rules: Names = ()
    find_rules: bool = True
    suites: Names = ()
    public: bool = False
    accept: bool = False
    exclude: bool = False

    @property
    def named_columns(self) -> set[str]:
        pointing = (name for reference in self.references or () for name in reference.columns)
        return {*self.columns, *(self.key or ()), *(self.person or ()), *pointing}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.public + self.accept + self.exclude > 1:
            raise ValueError("a table takes only one of public, accept and exclude")
        if self.public and (self.person or any(column.sensitive for column in self.columns.values())):
            raise ValueError("a table with a person or a sensitive column cannot be public")
        if lost := [name for name, column in self.columns.items() if column.exclude and name in (self.key or ())]:
            raise ValueError(f"column {lost[0]!r} is part of the key, so it cannot be excluded")
        return self


class Config(_Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=80)] | None = None
    source: str = Field(repr=False)
    destination: str = Field(repr=False)
    schemas: Names = ()
    include: Names = ()
    queries: dict[str, str] = {}
    schedule: Annotated[str, AfterValidator(_cron)] | None = None
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"
    webhook: Annotated[SecretStr, AfterValidator(_web_address)] | None = None
    max_age: Annotated[timedelta, BeforeValidator(_age)] = timedelta(days=7)
    promotion: Literal["automatic", "manual"] = "automatic"
    keep: int = Field(default=30, ge=1)
    generators: Names = ()
    effort: str = "normal"
    scale: float = Field(default=1.0, gt=0, le=MAX_SCALE)
    cluster: str | None = None
    staging: str | None = None
    judge: bool | None = None
    exclude: Names = ()
    tables: dict[str, TableConfig] = {}

    @property
    def exclusions(self) -> list[str]:
        """All that is left out, as "table" or "table.column". Only the source can tell which, as names hold dots."""
        found = set(self.exclude)
        for name, table in self.tables.items():
            found |= (
                {name} if table.exclude else {f"{name}.{c}" for c, column in table.columns.items() if column.exclude}
            )
        return sorted(found)

    def table(self, name: str) -> TableConfig:
        return self.tables.get(name, TableConfig())


def read(path: Path, only: Collection[str] | None = None) -> dict[str, Any]:
    """The settings in a YAML file, or `only` some, with `${NAME}` taken from the environment."""
    try:
        document = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a password.
        place = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise InputError(f"{path} is not valid YAML{place}.") from None
    if not isinstance(document, yaml.MappingNode):
        raise InputError(f"{path} holds no settings. It needs at least `source:` and `destination:`.")
    document.value = [(key, value) for key, value in document.value if only is None or str(key.value) in only]
    return dict(_plain(document, path, depth=0))


def parse(settings: Mapping[str, Any]) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        problems = "; ".join(map(_explain, error.errors()))
    raise InputError(f"Bad configuration: {problems}.")


def _plain(node: yaml.Node, path: Path, depth: int) -> Any:
    """Every scalar as text, for the models above to type. YAML's own typing would turn a column `no` into False."""
    place = f"{path}, line {node.start_mark.line + 1}"
    if depth > 6:
        raise InputError(f"{place}: settings are nested too deeply.")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, path, depth + 1) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        if unset := [name for name in re.findall(r"\$\{(\w+)\}", node.value) if not os.environ.get(name)]:
            raise InputError(f"{place}: the environment variable {unset[0]} is not set.")
        return re.sub(r"\$\{(\w+)\}", lambda match: os.environ[match[1]], node.value)
    names = [str(key.value) for key, _ in node.value]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{place}: {repeated[0]!r} is given twice in this section.")
    settings = {name: _plain(value, path, depth + 1) for name, (_, value) in zip(names, node.value, strict=True)}
    # `tables:` above commented lines says nothing, but a bare `exclude:` may have been meant as true.
    return {name: value for name, value in settings.items() if value != "" or name in ("exclude", "sensitive")}


def _explain(problem: ErrorDetails) -> str:
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"{place}: unknown key"
    if problem["type"] == "missing":
        return f"{place} is missing"
    message = problem["msg"].removeprefix("Value error, ").replace("Input", "it", 1)
    return f"{place}: {message[0].lower()}{message[1:]}"
