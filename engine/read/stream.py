"""A file's bytes, decompressed and as UTF-8, in blocks of bounded size."""

import codecs
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyarrow as pa

from driftdesk.engine.model.errors import InputError
from driftdesk.engine.model.settings import Limits
from driftdesk.engine.model.wording import listed

BLOCK = 4 * 2**20
HEAD = 256 * 2**10
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)
_ORDINARY_RATIO = 40

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip"}
_OFFICE_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_NOT_DATA = re.compile(r"(?i)(^|/)(\.[^./]|__MACOSX|_SUCCESS|readme|licen[cs]e)|(/|\.pdf|\.md)$")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
# A valid UTF-8 character, or an undecodable byte that Windows-1252 text would not have.
_NOT_1252 = re.compile("[^\0-\x7f\udc80-\udcff]|[\udc81\udc8d\udc8f\udc90\udc9d\udcfe\udcff]")


@dataclass
class Stream:
    path: Path
    name: str
    limits: Limits
    on_progress: Callable[[float], None] | None = None
    encoding: str | None = None
    """None while no setting names it, and every byte so far is ASCII."""

    def __post_init__(self) -> None:
        with self.path.open("rb") as file:
            magic = file.read(4)
        self.size = max(self.path.stat().st_size, 1)
        self.compression = next((c for m, c in _COMPRESSIONS.items() if magic.startswith(m)), None)
        self.member = self._zip_member() if self.compression == "zip" else None
        if self.compression == "zip" and not self.member:
            self.compression = None
        self.head = next(self.blocks(HEAD), b"")
        if self.compression and not self.member:
            self._unpack_if_suspect()

    def _zip_member(self) -> str | None:
        """Return the archive's one data file, or None for a workbook, which is a zip file too."""
        try:
            with zipfile.ZipFile(self.path) as archive:
                entries = archive.infolist()
        except ZIP_ERRORS as error:
            raise self.damaged(error) from None
        if _OFFICE_PARTS & {entry.filename for entry in entries}:
            return None
        files = [entry for entry in entries if not _NOT_DATA.search(entry.filename)]
        if len(files) != 1:
            names = listed([entry.filename for entry in files]) or "no data file"
            raise InputError(
                f"{self.name} is a zip archive with {names}, and only one with a single data file"
                " is read. Unpack it, then give one file, or the folder for a batch of several."
            )
        if files[0].flag_bits & 1:
            raise InputError(f"{self.name} is protected by a password. Unpack it first.")
        self.refuse_expansion(files[0].file_size)
        return files[0].filename

    def _unpack_if_suspect(self) -> None:
        """Meet the limits by unpacking alone, which is far quicker than validating as well."""
        for _ in self.blocks(BLOCK):
            if self._unpacked > 2 * BLOCK and self._unpacked < _ORDINARY_RATIO * self._packed:
                return

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        total = 0
        try:
            with ExitStack() as opened:
                source: IO[bytes]
                source = file = opened.enter_context(self.path.open("rb"))
                if self.member:
                    source = opened.enter_context(zipfile.ZipFile(file).open(self.member))
                elif self.compression:
                    file = opened.enter_context(pa.OSFile(str(self.path)))
                    source = pa.CompressedInputStream(file, self.compression)
                while block := source.read(size or BLOCK):
                    total += len(block)
                    self._unpacked, self._packed = total, file.tell()
                    if self.compression:
                        self.refuse_expansion(total)
                    if self.on_progress and size is None:
                        self.on_progress(file.tell() / self.size)
                    yield block
        except (OSError, *ZIP_ERRORS) as error:
            raise self.damaged(error) from None

    def seekable(self) -> IO[bytes]:
        """Return the decompressed bytes as a file, for the formats that are read from their end."""
        if not self.compression:
            return self.path.open("rb")
        copy = tempfile.TemporaryFile()  # noqa: SIM115 (the caller owns it)
        copy.writelines(self.blocks())
        copy.seek(0)
        return copy

    def damaged(self, error: Exception) -> InputError:
        reason = (str(error) or type(error).__name__).splitlines()[0].rstrip(".")
        return InputError(
            f"{self.name} is damaged or cut off ({reason}). Ask for it to be sent again."
        )

    @property
    def largest_expansion(self) -> int:
        by_ratio = max(self.size * self.limits.compression_ratio, 256 * 2**20)
        return min(by_ratio, self.limits.decompressed_bytes)

    def refuse_expansion(self, size: int) -> None:
        if size > self.largest_expansion:
            raise InputError(
                f"{self.name} expands past {self.largest_expansion // 2**20:,} MB. If that is"
                " right, raise limits.compression_ratio or limits.decompressed_bytes in"
                " driftdesk.toml."
            )

    def refuse_long_record(self, number: int, size: int) -> None:
        if size > self.limits.record_bytes:
            raise InputError(
                f"{self.name}: record {number} is longer than {self.limits.record_bytes:,} bytes."
                " If that is right, raise limits.record_bytes in driftdesk.toml."
            )

    def refuse_too_wide(self, fields: int) -> None:
        if fields > self.limits.fields:
            raise InputError(
                f"{self.name} has more than {self.limits.fields:,} fields."
                " If that is right, raise limits.fields in driftdesk.toml."
            )

    def fewest_lines(self) -> int:
        """Give a low estimate of the lines, from the first few. It is 0 for a small file."""
        return int(0.7 * self.head.count(b"\n") * self.size / HEAD) if self.size > 2**24 else 0

    def marked_encoding(self) -> str | None:
        """Return the encoding that a byte order mark, or the zero bytes of UTF-16, give away."""
        for mark, encoding in _MARKS:
            if self.head.startswith(mark):
                return encoding
        start = self.head[:200]
        for encoding, high in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
            if len(start) >= 4 and high.count(0) > 0.8 * len(high) > start.count(0) - high.count(0):
                return encoding
        return None

    def utf8(self, size: int | None = None) -> Iterator[bytes]:
        """Yield the blocks as UTF-8 without a byte order mark. Undecodable bytes stay invalid."""
        decoder = None
        try:
            for number, block in enumerate(self.blocks(size)):
                if self.encoding is None and not block.isascii():
                    self.encoding = self._default_encoding()
                if self.encoding and not codecs.lookup(self.encoding).name.startswith("utf-8"):
                    decoder = decoder or codecs.getincrementaldecoder(self.encoding)(_KEEP_INVALID)
                    block = decoder.decode(block).encode("utf-8", "surrogateescape")
                while number == 0 and block.startswith(codecs.BOM_UTF8):  # Saving can add another.
                    block = block.removeprefix(codecs.BOM_UTF8)
                yield block
            if decoder and (rest := decoder.decode(b"", final=True)):
                yield rest.encode("utf-8", "surrogateescape")
        except UnicodeError:
            raise InputError(f"{self.name} is not {self.encoding}. Check csv.encoding.") from None

    def could_be_utf8(self) -> bool:
        """Tell whether a file read in another encoding starts with text that only UTF-8 gives."""
        if codecs.lookup(self.encoding or "utf-8").name.startswith("utf"):
            return False
        text = self.head.decode(errors="replace").removesuffix("\ufffd")
        return not text.isascii() and "\ufffd" not in text

    def _default_encoding(self) -> str:
        """Choose UTF-8, or Windows-1252 with a finding for a file that has no UTF-8 in it."""
        texts = codecs.iterdecode(self.blocks(HEAD), "utf-8", "surrogateescape")
        return "utf-8" if any(not t.isascii() and _NOT_1252.search(t) for t in texts) else "cp1252"


def _keep_invalid(error: UnicodeError) -> tuple[str, int]:
    """Turn what cannot be decoded into a byte that UTF-8 rejects, so its record is quarantined."""
    assert isinstance(error, UnicodeDecodeError)
    return "\udcff", error.end


_KEEP_INVALID = "driftdesk-keep"
codecs.register_error(_KEEP_INVALID, _keep_invalid)
