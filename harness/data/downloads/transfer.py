"""One file over HTTP, from a host that may refuse, limit or break off."""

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


class _Retry(Retry):
    """Announces a wait that the host asks for, and gives up at once if that is long."""

    def increment(self, *arguments: Any, **options: Any) -> Self:
        retry = super().increment(*arguments, **options)
        response = options.get("response")
        if response and (wait := self.get_retry_after(response)):
            if wait > MAX_WAIT_SECONDS:
                raise MaxRetryError(options["_pool"], "")
            warn(f"the host is busy (HTTP {response.status}). Trying again in {wait:.0f} s.")
        return retry


RETRY = _Retry(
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
    registry, urls = {path.name: checksum or None}, {path.name: url}
    try:
        pooch.Pooch(path.parent, "", registry, urls, RETRIES).fetch(path.name, downloader=_download)
    except requests.RequestException:
        raise OSError("the transfer broke off") from None


def _download(url: str, output: str, _: object) -> None:
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        # Zenodo turns away the User-Agent that `requests` sends by default.
        session.headers["User-Agent"] = f"nas-harness/{version('nas-harness')}"
        try:
            response = session.get(url, stream=True, timeout=TIMEOUT_SECONDS)
        except requests.RequestException as error:  # Its text would show a mirror's password.
            raise OSError(f"the host cannot be reached: {type(error).__name__}") from None
        if not response.ok:
            wait = response.headers.get("Retry-After")
            asked = f", with Retry-After: {wait}" if wait else ""
            raise OSError(f"HTTP {response.status_code} {response.reason}{asked}")
        size = int(response.headers.get("Content-Length", 0))
        with Path(output).open("wb") as file, progress("megabytes downloaded") as update:
            for chunk in response.iter_content(CHUNK_BYTES):
                file.write(chunk)
                update(file.tell() // CHUNK_BYTES, max(size, file.tell()) // CHUNK_BYTES)
