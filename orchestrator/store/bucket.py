"""Paths on S3-compatible storage, with the few methods of `Path` that the store uses."""

import contextlib
import errno
import functools
import os
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from orchestrator.api import BadInput

_OPTIONS = {"endpoint_override", "scheme", "region"}


class StorageError(OSError):
    """A request to S3 failed. The object that it was about may still exist and be intact."""


@functools.cache
def _filesystem(bucket: str, query: str) -> Any:
    """PyArrow's client for a bucket. Options in the address's `query` come before those in the environment."""
    # Without a key or a region, Amazon's library would ask the cloud's metadata address for them.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    from pyarrow import fs

    options = dict(urllib.parse.parse_qsl(query))
    endpoint = options.get("endpoint_override") or os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
    region = options.get("region") or os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        scheme=options.get("scheme"),
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
        connect_timeout=5,
        request_timeout=30,
        background_writes=False,
        allow_delayed_open=True,
    )


@dataclass(frozen=True, order=True)
class Remote:
    """The path of an object or a folder on S3."""

    path: PurePosixPath
    """The bucket's name, followed by the path within the bucket."""
    query: str = ""
    """The options from the store's address, such as `region=eu-west-1`."""

    def __truediv__(self, name: str) -> "Remote":
        return Remote(self.path / name, self.query)

    def __str__(self) -> str:
        address = f"s3://{urllib.parse.quote(str(self.path))}"
        return f"{address}?{self.query}" if self.query else address

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> "Remote":
        return Remote(self.path.parent, self.query)

    @contextlib.contextmanager
    def _storage(self) -> Iterator[Any]:
        """Gives the bucket's client, and turns its errors into `FileNotFoundError` or `StorageError`."""
        try:
            yield _filesystem(self.path.parts[0], self.query)
        except (OSError, pa.ArrowException) as error:
            absent = isinstance(error, FileNotFoundError)
            kind, number = (FileNotFoundError, errno.ENOENT) if absent else (StorageError, errno.EIO)
            raise kind(number, str(error).rpartition("AWS Error ")[2], str(self)) from None

    def exists(self) -> bool:
        with self._storage() as storage:
            return bool(storage.get_file_info(str(self.path)).type != pa.fs.FileType.NotFound)

    def listing(self, *, recursive: bool = False) -> dict["Remote", Any]:
        """The paths in this folder, each with PyArrow's `FileInfo`. A folder that does not exist is empty."""
        with self._storage() as storage:
            found = storage.get_file_info(pa.fs.FileSelector(str(self.path), True, recursive))
        return {Remote(PurePosixPath(info.path), self.query): info for info in found}

    def read_bytes(self) -> bytes:
        with self._storage() as storage, storage.open_input_file(str(self.path)) as stream:
            return bytes(stream.read())

    def write_bytes(self, content: bytes | memoryview) -> None:
        """Writes the object. S3 shows readers all of it or none."""
        with self._storage() as storage, storage.open_output_stream(str(self.path), compression=None) as stream:
            stream.write(content)

    def unlink(self, missing_ok: bool = True) -> None:
        with contextlib.suppress(FileNotFoundError), self._storage() as storage:
            storage.delete_file(str(self.path))

    def remove_tree(self) -> None:
        with contextlib.suppress(FileNotFoundError), self._storage() as storage:
            storage.delete_dir(str(self.path))


Location = Path | Remote


def locate(text: str) -> Location:
    """The place that a `store` setting names: an absolute folder, or a `Remote` for `s3://bucket/prefix`.

    Raises `BadInput` for any other address.
    """
    if "://" not in text:
        return Path(os.path.expanduser(text)).absolute()
    parts = urllib.parse.urlsplit(text)
    if "@" in parts.netloc:
        raise BadInput("store: an address is recorded, so it holds no key. Set AWS_ACCESS_KEY_ID and its secret.")
    if parts.scheme != "s3" or not parts.netloc:
        raise BadInput("store: expected a folder, or s3://BUCKET/PREFIX")
    if unknown := {name for name, _ in urllib.parse.parse_qsl(parts.query, keep_blank_values=True)} - _OPTIONS:
        raise BadInput(f'store: unknown option "{min(unknown)}". Choose from: {", ".join(sorted(_OPTIONS))}.')
    return Remote(PurePosixPath(parts.netloc, urllib.parse.unquote(parts.path).lstrip("/")), parts.query)
