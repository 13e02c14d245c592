"""Removes from a Spark DataFrame the rows whose key was seen in this run or any earlier one.

    everbloom.spark.dedupe(
        spark.read.parquet("events/2025-01-01"),
        key="id",
        state="seen",
        output="unique/2025-01-01",
        run="2025-01-01",
        error_rate=1e-12,
    )

It needs the `spark` extra of the package, on the driver and on every executor.
"""

from ._frame import dedupe
from ._records import Run

__all__ = ["Run", "dedupe"]
