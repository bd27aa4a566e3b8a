"""The one place that a run shares with its workers: a folder, or a URL such as S3's."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from rowloom.tasks import files, stores
from rowloom.tasks.locations import Url
from rowloom.tasks.run import Run

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


@dataclass(frozen=True)
class Staging:
    """A `folder` of the pipeline's own in the `place` that the run shares with the workers. No real row goes there."""

    place: Path | Url
    folder: str

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run.staging or run.pipeline.staging, f"rowloom-{run.pipeline.keyed('staging')[:16]}")

    def put(self, table: str, number: int, rows: pa.Table) -> None:
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.schema, options=_COMPRESSED) as writer:
            writer.write_table(rows)
        with self._opened() as (system, root):
            system.pipe_file(f"{root}/{number}-{files.file_name(table)}", sink.getvalue().to_pybytes())

    def get(self, table: str, number: int) -> pa.Table:
        with self._opened() as (system, root):
            stored = system.cat_file(f"{root}/{number}-{files.file_name(table)}")
        return pa.ipc.open_stream(stored).read_all()

    def clear(self) -> None:
        with self._opened() as (system, root), suppress(FileNotFoundError):
            system.rm(root, recursive=True)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, str]]:
        if isinstance(self.place, Path):
            yield LocalFileSystem(auto_mkdir=True), str(self.place / self.folder)
        else:
            with stores.opened(self.place, f"Cannot use the staging URL {self.place}") as (system, root):
                yield system, f"{root}/{self.folder}"
