"""Files into the staging tables. DuckDB reads the plain events, and what it cannot read gets a second look."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, count
from pathlib import PurePath
from typing import NamedTuple

from kubectl_apf.archives import Member, members
from kubectl_apf.errors import ApfError
from kubectl_apf.text import names as name_list
from kubectl_apf.text import phrase
from kubectl_apf.traffic import framing, saved, staging
from kubectl_apf.traffic.database import Database
from kubectl_apf.traffic.exports import Finder
from kubectl_apf.traffic.framing import NotALogError, too_long
from kubectl_apf.traffic.pieces import LogFile, content_of

log = logging.getLogger(__name__)

Advance = Callable[[float], None]

PIECE_BYTES = 64 << 20
_MOST_PIECES_AT_ONCE = 200
_PROGRESS_SECONDS = 0.1
_MOST_NAMED = 3
# A must-gather has their audit logs too. Their requests come through the API server, and would count twice.
_OTHER_SERVERS = {"openshift-apiserver", "oauth-apiserver", "oauth-server", "monitoring"}
_UNREAD = """
SELECT piece - $first, count(*), min(rowid), coalesce(list(rowid) FILTER (rank IS NULL), [])
FROM events WHERE piece >= $first GROUP BY piece
"""


def read_logs(database: Database, names: Sequence[str], texts: bool, advance: Advance) -> list[str]:
    """Returns the name of each log, by its number in `events`."""
    staging.create_tables(database, texts)
    passed_over = []
    # One thread feeds DuckDB while this one unpacks the next piece.
    with ThreadPoolExecutor(1) as pool:
        reader = _Reader(database, pool, texts, advance, len(names) == 1)
        try:
            for member in members(names, advance):
                if not reader.read(member):
                    passed_over.append(member.name)
            reader.finish()
        except BaseException:
            reader.stop()
            raise
    # What looked like events may have turned out not to be.
    for file in reader.named:
        file.check()
    if not any(file.events for file in reader.files):
        where = "standard input" if list(names) == ["-"] else name_list(names)
        raise ApfError(phrase("there are no audit events in ", where))
    _warn(passed_over, [file for file in reader.files if file.skipped and not file.from_server_log])
    return [file.name for file in reader.files]


def _warn(passed_over: list[str], files: list[LogFile]) -> None:
    if passed_over:
        what = (
            "1 file that is no log"
            if len(passed_over) == 1
            else f"{len(passed_over):,} files that are no logs"
        )
        more = ", and others" if len(passed_over) > _MOST_NAMED else ""
        log.warning(
            "passed over %s of the API server: %s%s", what, ", ".join(passed_over[:_MOST_NAMED]), more
        )
    if skipped := sum(file.skipped for file in files):
        what = "1 record," if skipped == 1 else f"{skipped:,} records, the first"
        log.warning("skipped %s at %s", what, files[0].first_skipped)


class _Piece(NamedTuple):
    path: str
    file: LogFile
    log: int
    first_line: int | None
    """None if its lines are not the file's. Its events were then counted as they were found."""


class _Reader:
    def __init__(
        self, database: Database, pool: ThreadPoolExecutor, texts: bool, advance: Advance, one_name: bool
    ) -> None:
        self._one_name = one_name
        self.files: list[LogFile] = []
        self.named: list[LogFile] = []
        self._database, self._pool, self._texts, self._advance = database, pool, texts, advance
        self._names, self._inserted = count(), 0
        # An export may have thousands of small files, and a query costs as much as several megabytes.
        self._batch: list[_Piece] = []
        self._batch_bytes = 0
        self._pending: deque[Future[None]] = deque()
        self._stopped = False

    def read(self, member: Member) -> bool:
        """Whether it was a log."""
        path = PurePath(member.name)
        if (
            not member.named
            and path.parent.name in _OTHER_SERVERS
            and path.parent.parent.name == "audit_logs"
        ):
            return False
        file = LogFile(member.name)
        try:
            if member.stream.peek().startswith(saved.MARK):
                self._read_saved(member)
            else:
                self._read_log(member, file)
        except NotALogError:
            if member.named or file.events or file.begun:
                raise
            return False
        return True

    def finish(self) -> None:
        self._submit()
        self._wait()

    def stop(self) -> None:
        self._stopped = True
        for future in self._pending:
            future.cancel()
        # An interrupt that comes between two queries is lost.
        while wait(self._pending, 0.01).not_done - {future for future in self._pending if future.cancelled()}:
            self._database.interrupt()

    def _submit(self) -> None:
        self._wait()
        if self._batch:
            self._pending.append(self._pool.submit(self._load, self._batch))
        self._batch, self._batch_bytes = [], 0

    def _wait(self) -> None:
        while self._pending:
            self._pending[0].result()
            self._pending.popleft()

    def _read_saved(self, member: Member) -> None:
        self.finish()
        if member.descriptor is None:
            path = self._write(iter(lambda: member.stream.read(1 << 20), b""))
        else:
            path = f"/dev/fd/{member.descriptor}"
        alone = self._one_name and member.named
        names = saved.insert(self._database, path, member.name, len(self.files), self._texts, alone)
        self.files += [LogFile(name, events=1) for name in names]

    def _read_log(self, member: Member, file: LogFile) -> None:
        number = len(self.files)
        blocks, same_lines = content_of(member, file)
        if blocks is None:
            assert member.descriptor is not None
            self._read_in_place(member.descriptor, file, number)
        else:
            line = 1
            for first in blocks:
                sizes: list[int] = []
                path = self._write(_up_to_a_piece(chain([first], blocks), sizes if same_lines else None))
                self._batch.append(_Piece(path, file, number, line if same_lines else None))
                self._batch_bytes += os.path.getsize(path)
                file.begun, line = True, line + sum(sizes)
                if self._batch_bytes >= PIECE_BYTES or len(self._batch) == _MOST_PIECES_AT_ONCE:
                    self._submit()
        if not file.begun:
            file.check()
        self.files.append(file)
        if member.named:
            self.named.append(file)

    def _read_in_place(self, descriptor: int, file: LogFile, number: int) -> None:
        # To DuckDB a name is a pattern or a URL. A descriptor is only the file, even after a rotation.
        size, shown = os.fstat(descriptor).st_size, 0.0
        unread = size - os.lseek(descriptor, 0, os.SEEK_CUR)
        self.finish()
        self._batch.append(_Piece(f"/dev/fd/{descriptor}", file, number, 1))
        file.begun = True
        self._submit()
        while wait(self._pending, _PROGRESS_SECONDS).not_done:
            done = max(self._database.progress(), shown)
            self._advance((done - shown) * unread)
            shown = done
        self._advance((1 - shown) * unread)
        if os.fstat(descriptor).st_size < size:
            raise ApfError(f"{file.name} was truncated while it was being read. Run this again.")
        self.finish()

    def _write(self, blocks: Iterable[bytes]) -> str:
        path = os.path.join(self._database.folder, f"piece-{next(self._names)}")
        with open(path, "wb") as piece:
            piece.writelines(blocks)
        return path

    def _load(self, pieces: list[_Piece]) -> None:
        again = []
        for piece, unread in zip(pieces, self._insert(pieces), strict=True):
            finder, found = Finder(careful=True), []
            for line, text in _lines_at(piece.path, unread, piece.file.name):
                if self._stopped:
                    return
                finder.add(text.decode(errors="replace"))
                place = "an event" if piece.first_line is None else f"line {piece.first_line + line}"
                found += piece.file.take(finder, place)
            if found:
                path = self._write(f"{event}\n".encode() for event in found)
                again.append(piece._replace(path=path, first_line=None))
        if again:
            self._insert(again)
        for piece in (*pieces, *again):
            if piece.path.startswith(self._database.folder):
                os.remove(piece.path)

    def _insert(self, pieces: list[_Piece]) -> list[list[int]]:
        """For each, the positions of the lines that DuckDB could not read, among those that are not blank."""
        import duckdb

        first, self._inserted = self._inserted, self._inserted + len(pieces)
        paths, logs = [piece.path for piece in pieces], [piece.log for piece in pieces]
        try:
            staging.insert(self._database, self._texts, paths=paths, logs=logs, piece=first)
        except duckdb.InvalidInputException as error:
            # The lines of a written piece were measured before, so this is a file that is read in place.
            if "maximum_object_size" in str(error):
                raise ApfError(*too_long(pieces[0].file.name).args) from None
            raise
        positions: list[list[int]] = [[] for _ in pieces]
        for number, rows, first_row, unread in self._database.rows(_UNREAD, first=first):
            piece = pieces[number]
            piece.file.events += (0 if piece.first_line is None else rows) - len(unread)
            positions[number] = sorted(row - first_row for row in unread)
        return positions


def _up_to_a_piece(blocks: Iterator[bytes], line_counts: list[int] | None) -> Iterator[bytes]:
    size = 0
    for block in blocks:
        yield block
        if line_counts is not None:
            line_counts.append(framing.count_lines(block))
        if (size := size + len(block)) >= PIECE_BYTES:
            return


def _lines_at(path: str, positions: list[int], name: str) -> Iterator[tuple[int, bytes]]:
    """These lines, each with the number of lines before it. Positions leave out blank lines, as DuckDB does."""
    if not positions:
        return
    wanted, position = deque(positions), 0
    with open(path, "rb", 1 << 20) as file:
        file.seek(0)
        for line, text in enumerate(iter(lambda: file.readline(framing.MAX_RECORD_BYTES + 1), b"")):
            if len(text) > framing.MAX_RECORD_BYTES:
                raise ApfError(*too_long(name).args)
            if text.isspace():
                continue
            if position == wanted[0]:
                yield line, text
                wanted.popleft()
                if not wanted:
                    return
            position += 1
