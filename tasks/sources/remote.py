"""Files that fsspec reaches. They are fetched once, into a private folder, and read there like any others."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from rowloom.errors import InputError
from rowloom.tasks import stores
from rowloom.tasks.locations import Url


@contextmanager
def fetched(url: Url, is_wanted: Callable[[PurePosixPath], bool]) -> Iterator[Path]:
    """A copy of the file or folder, in which the unwanted files are empty. Errors name the original."""
    with tempfile.TemporaryDirectory() as folder:
        name = PurePosixPath(url.place.partition("::")[0]).name
        copy = Path(folder, PurePosixPath(unquote(name)).name if url.system.startswith("http") else name)
        with stores.opened(url, f"{url} cannot be read") as (system, root):
            if system.info(root)["type"] == "file":
                system.get_file(root, str(copy))
            else:
                copy.mkdir(exist_ok=True)
                for file in system.find(root):
                    inner = PurePosixPath(file).relative_to(root)
                    if not file.endswith("/") and inner.parts and ".." not in inner.parts:
                        (copy / inner).parent.mkdir(parents=True, exist_ok=True)
                        system.get_file(file, str(copy / inner)) if is_wanted(inner) else (copy / inner).touch()
        try:
            yield copy
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(url))) from None
