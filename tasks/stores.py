"""File systems that fsspec reaches, such as S3, and their errors in words that hold no secret."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import fsspec

from rowloom.errors import InputError, PassingError, RowloomError, UnreachableError
from rowloom.tasks.locations import PATIENCE, Url

_S3 = {"config_kwargs": {"connect_timeout": PATIENCE, "retries": {"max_attempts": 1}}}
_CAUSES = {
    "NoCredentialsError": "no credentials were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "PermissionError": "permission denied. Check the credentials in the environment",
    "FileNotFoundError": "it does not exist",
    "ParamValidationError": "that is no valid name for a bucket",
}
# By name, so that the libraries of botocore and aiohttp are not imported for every source.
_UNANSWERED = {"EndpointConnectionError", "ConnectTimeoutError", "ClientConnectorError", "ConnectionTimeoutError"}
_LOST = {"ConnectionError", "TimeoutError", "HTTPClientError", "IncompleteReadError", "ClientConnectionError"}
_LOST |= {"ClientPayloadError"}
_BUSY = {408, 429, 500, 502, 503, 504}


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
        raise _passing(error, failure) or InputError(f"{failure}: {_cause(error)}.") from None


def _passing(error: BaseException | None, failure: str) -> PassingError | None:
    """It may be deep among the causes: fsspec says of any web address that fails that it does not exist."""
    while error is not None:
        kinds, answer = {kind.__name__ for kind in type(error).__mro__}, getattr(error, "response", None)
        details = answer.get("ResponseMetadata", {}) if isinstance(answer, dict) else {}
        if (status := details.get("HTTPStatusCode", getattr(error, "status", None))) in _BUSY:
            return PassingError(f"{failure}: its server is busy or failing (status {status}).")
        if "SSLError" in kinds:
            return None
        if kinds & _UNANSWERED:
            return UnreachableError(f"{failure}: its server does not answer.")
        if kinds & _LOST:
            return PassingError(f"{failure}: the connection was lost.")
        error = error.__cause__
    return None


def _cause(error: Exception) -> str:
    name = type(error).__name__
    if name in _CAUSES:
        return _CAUSES[name]
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return f"{name} {getattr(error, 'status', '')}".strip()
