"""File systems that fsspec reaches, such as S3, and their errors in words that hold no secret."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import fsspec

from rowloom.errors import InputError, PassingError, RowloomError, UnreachableError
from rowloom.tasks.locations import PATIENCE, Url

_S3 = {"config_kwargs": {"connect_timeout": PATIENCE, "retries": {"max_attempts": 1}}}
_DENIED = "permission denied. Check the credentials in the environment"
_BY_STATUS = {
    **dict.fromkeys([408, 429, 500, 502, 503, 504], (PassingError, "its server is busy or failing")),
    **dict.fromkeys([401, 403], (InputError, _DENIED)),
}
_BY_CLASS = {
    "NoCredentialsError": (
        InputError,
        "no credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    ),
    "PermissionError": (InputError, _DENIED),
    "FileNotFoundError": (InputError, "it does not exist"),
    "ParamValidationError": (InputError, "that is no valid name for a bucket"),
    "SSLError": (InputError, "no secure connection could be made. Check its certificate"),
    **dict.fromkeys(
        ["EndpointConnectionError", "ConnectTimeoutError", "ClientConnectorError", "ConnectionTimeoutError"],
        (UnreachableError, "its server does not answer"),
    ),
    **dict.fromkeys(
        [
            "ConnectionError",
            "TimeoutError",
            "HTTPClientError",
            "IncompleteReadError",
            "ClientConnectionError",
            "ClientPayloadError",
        ],
        (PassingError, "the connection was lost"),
    ),
}
"""The first that fits counts. They go by name, so that botocore and aiohttp are not imported for every source."""


def is_store(url: Url) -> bool:
    return url.scheme.partition(":")[0] in fsspec.available_protocols()


@contextmanager
def opened(url: Url, failure: str) -> Iterator[tuple[fsspec.AbstractFileSystem, str]]:
    """The file system, and the path in it. `failure` opens the message of any error."""
    if url.system == "s3" and (url.user or url.query):
        raise InputError(f"{failure}: keys and the endpoint go in the AWS_ variables of the environment, not the URL.")
    login = f"{url.user}:{url.password or ''}@" if url.user else ""
    address = f"{url.scheme}://{login}{url.place}{url.query and '?'}{url.query}"
    options = {"use_listings_cache": False, "skip_instance_cache": True} | (_S3 if url.system == "s3" else {})
    try:
        yield fsspec.url_to_fs(address, **options)
    except RowloomError:
        raise
    except ImportError as error:
        raise InputError(f"{failure}: its driver is not installed. {error}") from None
    except Exception as error:  # noqa: BLE001 (each has its own errors, which name files after their partitions' cells)
        kind, cause = _diagnosis(error) or (InputError, _bare(error))
        raise kind(f"{failure}: {cause}.") from None


def _diagnosis(error: BaseException) -> tuple[type[RowloomError], str] | None:
    answer, classes = getattr(error, "response", None), {each.__name__ for each in type(error).__mro__}
    details = answer.get("ResponseMetadata", {}) if isinstance(answer, dict) else {}
    status = details.get("HTTPStatusCode", getattr(error, "status", 0))
    own = _BY_STATUS.get(status) or next((found for name, found in _BY_CLASS.items() if name in classes), None)
    deeper = _diagnosis(error.__cause__) if error.__cause__ else None
    # fsspec says of any web address that fails that it does not exist.
    return (deeper or own) if isinstance(error, FileNotFoundError) else (own or deeper)


def _bare(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return f"{type(error).__name__} {getattr(error, 'status', '')}".strip()
