"""Sending test results to the window, with a data set's rows in small batches ahead of its result."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from studio.protocol.eval_results import CaseResult, PackedRow, RowResult
from studio.protocol.messages import JobProgress

_BATCH_ROWS = 100
_BATCH_SECONDS = 0.1  # the longest that a row waits for others


class ResultStream:
    """Sends every row once, and then the result without them."""

    def __init__(self, number: int, send: Callable[[JobProgress], None]) -> None:
        self._number = number
        self._send = send
        self._batch: list[PackedRow] = []
        self._seen: set[str] = set()  # the ids of the running test's rows

    def add_row(self, row: RowResult) -> None:
        if not self._batch:
            asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._flush)
        self._seen.add(row.id)
        self._batch.append(PackedRow.of(row))
        if len(self._batch) >= _BATCH_ROWS:
            self._flush()

    def send_result(self, result: CaseResult) -> None:
        if result.data_path:
            for row in result.rows:
                if row.id not in self._seen:  # it was never tried
                    self.add_row(row)
            result = replace(result, rows=[])
        self._flush()
        self._seen.clear()
        self._send(JobProgress(self._number, "testing", result=result))

    def _flush(self) -> None:
        if self._batch:
            self._send(JobProgress(self._number, "testing", rows=self._batch))
            self._batch = []
