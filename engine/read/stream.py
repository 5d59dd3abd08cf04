"""A file's bytes, decompressed and as UTF-8, in blocks of bounded size."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.settings import Limits

BLOCK = 4 * 2**20
HEAD = 256 * 2**10
_ORDINARY_RATIO = 40

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}")
# Undefined in Windows-1252, or letters so rare that damage is the likelier cause.
_UNLIKELY_1252 = re.compile(rb"[\x81\x8d\x8f\x90\x9d\xfe\xff]")


@dataclass
class Stream:
    path: Path
    name: str
    limits: Limits
    on_progress: Callable[[float], None] | None = None
    encoding: str | None = None
    """None until the first byte outside ASCII settles it."""

    def __post_init__(self) -> None:
        with self.path.open("rb") as file:
            magic = file.read(4)
        self.compression = next((c for m, c in _COMPRESSIONS.items() if magic.startswith(m)), None)
        self.head = next(self.blocks(HEAD), b"")
        if self.compression:
            self._unpack_if_suspect()

    def _unpack_if_suspect(self) -> None:
        """Meet the limits by unpacking alone, which is far quicker than judging as well."""
        for _ in self.blocks(BLOCK):
            if self._unpacked > 2 * BLOCK and self._unpacked < _ORDINARY_RATIO * self._packed:
                return

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        stored, total = max(self.path.stat().st_size, 1), 0
        ceiling = max(stored * self.limits.compression_ratio, 256 * 2**20)
        ceiling = min(ceiling, self.limits.decompressed_bytes)
        with pa.OSFile(str(self.path)) as file:
            source = pa.CompressedInputStream(file, self.compression) if self.compression else file
            while block := self._read(source, size or BLOCK):
                total += len(block)
                self._unpacked, self._packed = total, file.tell()
                if self.compression and total > ceiling:
                    raise InputError(
                        f"{self.name} expands past {ceiling // 2**20:,} MB. If that is right,"
                        " raise limits.compression_ratio or limits.decompressed_bytes in"
                        " driftdesk.toml."
                    )
                if self.on_progress and size is None:
                    self.on_progress(file.tell() / stored)
                yield block

    def _read(self, source: pa.NativeFile, size: int) -> bytes:
        try:
            return bytes(source.read(size))
        except OSError as error:
            raise InputError(
                f"{self.name} is damaged or cut off ({error}). Ask for it to be sent again."
            ) from None

    def refuse_too_wide(self, fields: int) -> None:
        if fields > self.limits.fields:
            raise InputError(
                f"{self.name} has more than {self.limits.fields:,} fields."
                " If that is right, raise limits.fields in driftdesk.toml."
            )

    def fewest_lines(self) -> int:
        """A low estimate, going by the first lines. Zero for a file small enough to read whole."""
        size = self.path.stat().st_size
        return int(0.7 * self.head.count(b"\n") * size / HEAD) if size > 16 * 2**20 else 0

    def marked_encoding(self) -> str | None:
        """The encoding that a byte order mark, or the zero bytes of UTF-16, give away."""
        for mark, encoding in _MARKS:
            if self.head.startswith(mark):
                return encoding
        start = self.head[:200]
        for encoding, high in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
            if len(start) >= 4 and high.count(0) > 0.8 * len(high) > start.count(0) - high.count(0):
                return encoding
        return None

    def utf8(self, size: int | None = None) -> Iterator[bytes]:
        """The blocks as UTF-8 without a byte order mark. Undecodable bytes stay invalid."""
        decoder = None
        for number, block in enumerate(self.blocks(size)):
            if self.encoding is None and not block.isascii():
                self.encoding = _guess(block)
            if self.encoding and codecs.lookup(self.encoding).name not in ("utf-8", "utf-8-sig"):
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)("driftdesk-keep")
                block = decoder.decode(block).encode("utf-8", "surrogateescape")
            yield block.removeprefix(codecs.BOM_UTF8) if number == 0 else block
        if decoder and (rest := decoder.decode(b"", final=True)):
            yield rest.encode("utf-8", "surrogateescape")


def _guess(block: bytes) -> str:
    # The end of a block can cut a UTF-8 character in two, which proves nothing.
    body = block if len(block) < HEAD else block.rstrip(bytes(range(0x80, 0x100)))
    if body.isascii() or _UTF8_CHARACTER.search(body) or _UNLIKELY_1252.search(body):
        return "utf-8"
    return "cp1252"


def _keep_invalid(error: UnicodeError) -> tuple[str, int]:
    """Turn what cannot be decoded into a byte that UTF-8 rejects, so its record is quarantined."""
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff", error.end


codecs.register_error("driftdesk-keep", _keep_invalid)
