"""A job's results."""

from __future__ import annotations

import os
from typing import Literal

from . import _native
from ._door import log
from .errors import UsageError


def write_results(
    job: str | os.PathLike[str],
    path: str | os.PathLike[str],
    *,
    format: Literal["csv", "jsonl"] = "csv",
    items: str | None = None,
    records: bool = False,
) -> None:
    """Writes to `path` what `polite results` prints with these options. The job may be running."""
    if format not in ("csv", "jsonl"):
        raise UsageError("format: give csv or jsonl")
    for remark in _native.write_results(os.fspath(job), path, format == "csv", items, records):
        log.warning("%s", remark)
