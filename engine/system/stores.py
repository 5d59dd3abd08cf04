"""Object stores, through fsspec. Each store's own library finds its credentials and endpoint."""

import glob
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from driftdesk.engine.model.errors import DriftdeskError, InputError, needs_extra

_OPTIONS = {"s3": {"config_kwargs": {"retries": {"mode": "standard"}}}}
# botocore retries requests. s3fs would multiply that by five, and is needed only for a download
# that breaks off.
_S3FS_TRIES = 2


class Forbidden(DriftdeskError):
    """The store refused the credentials, or they lack a right."""


@dataclass(frozen=True)
class Object:
    url: str
    size: int
    version: str
    """Changes when the object does."""
    modified: datetime


@contextmanager
def connected(url: str, verb: str = "read") -> Iterator[tuple[Any, str]]:
    """Yield the URL's file system and its path there, and explain any failure in the block."""
    protocol = url.partition("://")[0]
    if protocol in ("http", "https"):  # fsspec would take the links of a page for its parts.
        raise InputError(f"Cannot {verb} {url}. Use a file, an s3:// URL, or a pipe from curl.")
    if not url.partition("://")[2].strip("/"):
        raise InputError(f"{url} names no bucket. Write it like {protocol}://bucket/path.")
    try:
        import fsspec

        # botocore changes its options, after which fsspec would not reuse the client.
        options = deepcopy(_OPTIONS.get(protocol, {}))
        # A key can have "::", which fsspec takes for a chain of file systems.
        system, _ = fsspec.url_to_fs(url.partition("::")[0], use_listings_cache=False, **options)
        path = system._strip_protocol(url)
        if protocol == "s3":
            system.retries = _S3FS_TRIES
    except ImportError as error:
        if protocol == "s3" or error.name == "fsspec":
            raise needs_extra(f"{protocol}://", "s3") from None
        raise DriftdeskError(f"Cannot {verb} {url}: {error}.") from None
    except ValueError:
        raise InputError(
            f"{protocol}:// is not a store that fsspec knows. A database is a DuckDB file or a"
            " plain postgresql:// URL, which is read with --from."
        ) from None
    try:
        yield system, path.rstrip("/")
    except DriftdeskError:
        raise
    except Exception as error:  # Each store's library has errors of its own.
        raise _explained(error, url, verb) from None


def _explained(error: Exception, url: str, verb: str) -> DriftdeskError:
    reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    if isinstance(error, FileNotFoundError):
        what = "no bucket for" if "bucket" in reason.lower() else "no object"
        return InputError(f"There is {what} {url}. Check the URL.")
    if isinstance(error, PermissionError) or "credential" in reason.lower():
        return Forbidden(f"Cannot {verb} {url}: {reason}. Check the credentials and rights.")
    return DriftdeskError(
        f"Cannot {verb} {url}: {reason}. Nothing is lost: check the connection, and try again."
    )


def listing(url: str, depth: int | None = None, *, is_prefix: bool = False) -> dict[str, Object]:
    """Return the objects under a prefix, by their paths from there.

    An object with the very name of the prefix is under the empty path. s3fs looks for one when a
    prefix is empty, and with `is_prefix` it is no error if the rights do not reach that far.
    """
    with connected(url) as (system, path):
        try:
            found = _objects(url, system.find(path, maxdepth=depth, detail=True))
        except PermissionError as error:
            if not (is_prefix and getattr(error.__cause__, "operation_name", "") == "HeadObject"):
                raise
            found = {}
    return {name[len(path) :].lstrip("/"): stored for name, stored in found.items()}


def matching(pattern: str) -> dict[str, dict[str, Object]]:
    """Return the objects and prefixes that a glob matches, each with its `listing`."""
    from fnmatch import fnmatchcase

    def matches(parts: list[str], wanted: list[str]) -> bool:
        if wanted[:1] == ["**"]:
            return any(matches(parts[skip:], wanted[1:]) for skip in range(len(parts) + 1))
        if not (parts and wanted):
            return parts == wanted
        # A key can have brackets of its own, as in "orders[1].csv".
        alike = parts[0] == wanted[0] or fnmatchcase(parts[0], wanted[0])
        return alike and matches(parts[1:], wanted[1:])

    # One listing of the fixed prefix serves both the glob and the parts of each match.
    segments = pattern.rstrip("/").split("/")
    fixed = next(
        (n for n, segment in enumerate(segments) if glob.has_magic(segment)), len(segments)
    )
    top = "/".join(segments[:fixed])
    found: dict[str, dict[str, Object]] = {}
    for name, stored in listing(top, is_prefix=fixed < len(segments)).items():
        parts = name.split("/") if name else []
        for depth in range(len(parts) + 1):
            if matches(parts[:depth], segments[fixed:]):
                matched = "/".join([top, *parts[:depth]])
                found.setdefault(matched, {})["/".join(parts[depth:])] = stored
    return found


def _objects(url: str, found: dict[str, dict[str, Any]]) -> dict[str, Object]:
    protocol = url.partition("://")[0]
    now = datetime.now(UTC)
    return {
        name: Object(
            url=f"{protocol}://{name}",
            size=info["size"],
            version=" ".join(str(info.get(key)) for key in ("size", "ETag", "etag", "mtime")),
            modified=info.get("LastModified") or now,
        )
        for name, info in sorted(found.items())
        # Consoles and Hadoop write an empty object to stand for a folder.
        if info["type"] == "file" and not name.endswith(("/", "_$folder$"))
    }


def exists(url: str) -> bool:
    with connected(url) as (system, path):
        return bool(system.exists(path))


def content(url: str) -> bytes | None:
    """Return an object's bytes, or None if there is no such object."""
    with connected(url) as (system, path):
        try:
            return bytes(system.cat_file(path))
        except FileNotFoundError:
            return None


def download(source: Object, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with connected(source.url) as (system, path):
        with system.open(path, "rb") as remote, target.open("wb") as local:
            while block := remote.read(8 * 2**20):
                local.write(block)
        if target.stat().st_size != source.size:
            raise OSError("it changed, or was cut off, while it was read")


def put(url: str, content: bytes, *, only_new: bool = False) -> None:
    """Write an object. With `only_new`, fail if it exists already."""
    with connected(url, "write") as (system, path):
        system.pipe_file(path, content, mode="create" if only_new else "overwrite")


def remove(prefix: str, names: Collection[str]) -> None:
    with connected(prefix, "write") as (system, path):
        for name in names:
            system.rm_file(f"{path}/{name}")


def upload(source: Path, url: str) -> None:
    """Upload a file. The object appears whole, or not at all."""
    with connected(url, "write") as (system, path):
        system.put_file(str(source), path)
