"""This module downloads one file over HTTP, from a host that may refuse, be busy or break off."""

import logging
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import pooch
import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry
from urllib3.exceptions import MaxRetryError

from harness.core.console import progress, warn

TIMEOUT_SECONDS = 20
RETRIES = 2
MAX_WAIT_SECONDS = 120
CHUNK_BYTES = 2**20


class _AnnouncedRetry(Retry):
    """This retry policy tells the user of a wait that the host asks for, and gives up if the wait is long."""

    def increment(self, *arguments: Any, **options: Any) -> Self:
        """Count one failed attempt, as urllib3 does before each retry, and check the Retry-After header.

        The wait that the host asks for is announced, and one over `MAX_WAIT_SECONDS` ends the retries.
        """
        next_retry = super().increment(*arguments, **options)
        response = options.get("response")
        if response and (wait_seconds := self.get_retry_after(response)):
            if wait_seconds > MAX_WAIT_SECONDS:
                raise MaxRetryError(options["_pool"], "")
            warn(f"the host is busy (HTTP {response.status}). Trying again in {wait_seconds:.0f} s.")
        return next_retry


RETRY_POLICY = _AnnouncedRetry(
    connect=0,
    status=RETRIES,
    read=RETRIES,
    other=0,
    status_forcelist=(429, 502, 503, 504),
    backoff_factor=1,
    raise_on_status=False,
)


def retrieve(url: str, checksum: str, path: Path) -> None:
    """Download `url` to `path`. Raise an OSError that names the cause, or a ValueError for another checksum.

    pooch downloads under a temporary name, and renames the file only once it passes the check. It also starts
    again if the body breaks off, which is past the reach of urllib3's retries.
    """
    pooch.get_logger().setLevel(logging.WARNING)
    fetcher = pooch.Pooch(
        path.parent,
        base_url="",
        registry={path.name: checksum or None},
        urls={path.name: url},
        retry_if_failed=RETRIES,
    )
    try:
        fetcher.fetch(path.name, downloader=_stream_to_file)
    except requests.RequestException:
        raise OSError("the transfer broke off") from None


def _stream_to_file(url: str, output_file: str, _fetcher: object) -> None:
    """Write the body at `url` to a file, with a progress bar. pooch calls this as its downloader."""
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY_POLICY))
        # Zenodo turns away the User-Agent that `requests` sends by default.
        session.headers["User-Agent"] = f"nas-harness/{version('nas-harness')}"
        try:
            response = session.get(url, stream=True, timeout=TIMEOUT_SECONDS)
        except requests.RequestException as error:  # Its text would show a mirror's password.
            raise OSError(f"the host cannot be reached: {type(error).__name__}") from None
        if not response.ok:
            cause = f"HTTP {response.status_code} {response.reason}"
            if retry_after := response.headers.get("Retry-After"):
                cause += f", with Retry-After: {retry_after}"
            raise OSError(cause)
        total_bytes = int(response.headers.get("Content-Length", 0))
        with Path(output_file).open("wb") as file, progress("megabytes downloaded") as update:
            for chunk in response.iter_content(CHUNK_BYTES):
                file.write(chunk)
                update(file.tell() // CHUNK_BYTES, max(total_bytes, file.tell()) // CHUNK_BYTES)
