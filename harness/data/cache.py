"""Tables converted once from a pinned file. They can always be made again, so a bad one is replaced."""

from collections.abc import Callable
from contextlib import suppress

import pandas as pd
import pyarrow as pa

from harness.console import warn
from harness.data.sources import cache_folder
from harness.errors import HarnessError
from harness.files import atomic
from harness.hashing import digest

CONVERSION_VERSION = 1


def converted(name: str, checksum: str, convert: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    path = cache_folder() / "converted" / f"{name}-{digest(checksum, CONVERSION_VERSION)[:12]}.parquet"
    with suppress(OSError, pa.ArrowException):
        return pd.read_parquet(path, page_checksum_verification=True)
    table = convert()
    try:
        with atomic(path) as partial:
            table.to_parquet(partial, write_page_checksum=True)
    except HarnessError as error:
        warn(f"{error} NAS_HARNESS_CACHE sets it. Going on without the cache.")
    return table
