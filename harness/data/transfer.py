"""One file over HTTP, from a host that may refuse, limit or break off."""

import logging
import time
from importlib.metadata import version
from pathlib import Path

import pooch
import requests
from requests.exceptions import ChunkedEncodingError
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader, MaxRetryError

from harness.core.console import console, warn

TIMEOUT_SECONDS = 20
ATTEMPTS = 3
USUAL_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 1, 120
PASSING = (429, 502, 503, 504)


def retrieve(url: str, checksum: str, path: Path) -> None:
    """Raises an OSError that names the cause, or a ValueError for another checksum."""
    pooch.get_logger().setLevel(logging.WARNING)
    # Zenodo turns away the User-Agent that `requests` sends by default.
    headers = {"User-Agent": f"nas-harness/{version('nas-harness')}"}
    downloader = pooch.HTTPDownloader(console.is_terminal, timeout=TIMEOUT_SECONDS, headers=headers)
    for attempt in range(1, ATTEMPTS + 1):
        try:
            # pooch downloads under a temporary name, and renames the file only once it passes the check.
            pooch.retrieve(url, checksum or None, path.name, path.parent, downloader=downloader)
            return
        except OSError as error:
            cause, wait = _diagnose(error)
        if wait is None or wait > LONGEST_WAIT_SECONDS or attempt == ATTEMPTS:
            raise OSError(cause)
        warn(f"{path.name}: {cause}. Trying again in {wait:.0f} s.")
        time.sleep(wait)


def _diagnose(error: OSError) -> tuple[str, float | None]:
    """The cause, and the seconds to wait if another try may succeed."""
    if error.args and isinstance(error.args[0], MaxRetryError):
        return f"the host cannot be reached: {type(error).__name__}", None
    if isinstance(error, ChunkedEncodingError | requests.ConnectionError | requests.Timeout):
        return "the transfer broke off", 0
    if (response := getattr(error, "response", None)) is None:
        return error.strerror or type(error).__name__, None
    cause = f"HTTP {response.status_code} {response.reason}"
    try:
        wait = Retry().parse_retry_after(response.headers["Retry-After"])
    except (KeyError, InvalidHeader):
        return cause, USUAL_WAIT_SECONDS if response.status_code in PASSING else None
    return f"{cause}, with a wait of {wait:,.0f} s", wait
