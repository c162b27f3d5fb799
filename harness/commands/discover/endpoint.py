"""This module asks a model on an OpenAI-compatible server for formulas.

Neither the server's address nor its API key is ever written to a file.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from harness.commands.discover.language import LanguageModel
from harness.core.console import warn
from harness.core.errors import HarnessError
from harness.core.hashing import digest

KEY_VARIABLE = "NAS_HARNESS_API_KEY"
MIN_SECRET_LENGTH = 8
"""A shorter API key is a dummy, such as "x". It is not redacted, because that would mangle the answers."""
TIMEOUT_SECONDS = 600
QUICK_RETRIES = 1
BUSY_SERVER_RETRIES = 16
"""The client obeys Retry-After between these retries. Without that header, it waits about 100 s in all."""
RESUME_HINT = "Running the same command resumes."


@dataclass
class Endpoint(LanguageModel):
    """An Endpoint is a language model behind a chat completions API.

    Attributes:
        address: The server's base URL, including any /v1 at its end.
    """

    address: str = field(repr=False)

    def __post_init__(self) -> None:
        """Check the server's address, and read the API key, which may be absent, from the environment."""
        if not self.address.lower().startswith(("http://", "https://")):
            raise HarnessError(
                "--endpoint must begin with http:// or https://, as in http://localhost:8000/v1."
            )
        self._api_key = os.environ.get(KEY_VARIABLE, "").strip()
        # This reports a missing package or a malformed address before any network is scored.
        self._open_client().close()

    @property
    def key(self) -> str:
        """Return a hash of the model, the prompt and the address. This is not the API key."""
        return digest(super().key, self.address)

    def answer(self, prompt: str, count: int, seed: int) -> list[str]:
        """Send one request for each answer, since many servers refuse or ignore `n`.

        `n` is the API's parameter for several answers at once. The seed is not sent.
        """
        with self._open_client() as client:
            return [self._redact_key(self._ask(client, prompt)) for _ in range(count)]

    def _open_client(self) -> Any:
        """Create an OpenAI client for this address and key alone. It does not connect yet."""
        try:
            from openai import OpenAI
        except ImportError:
            raise HarnessError("--endpoint needs openai. In a clone, run `pip install '.[llm]'`.") from None
        base_url = self.address.rstrip("/").removesuffix("/chat/completions")
        try:
            with _without_openai_variables():
                # The client insists on a key. Without one, `_request` leaves the header out.
                return OpenAI(api_key=self._api_key or "none", base_url=base_url, timeout=TIMEOUT_SECONDS)
        except Exception as error:  # The class of this error depends on the client's version.
            raise HarnessError(f"--endpoint cannot be used ({type(error).__name__}). Check it.") from None

    def _ask(self, client: Any, prompt: str) -> str:
        """Return the model's answer to one request. An error message never shows the API key."""
        import openai

        try:
            try:
                reply = self._request(client, prompt, QUICK_RETRIES)
            except (openai.RateLimitError, openai.InternalServerError):
                reply = self._request(client, prompt, BUSY_SERVER_RETRIES)
        except openai.APIStatusError as error:
            is_unauthorised = error.status_code in (401, 403)
            remedy = f"Check the key in {KEY_VARIABLE}" if is_unauthorised else "Check --model, or wait"
            raise HarnessError(
                f"the endpoint answered {error.status_code}: {self._redact_key(error.response.text)!r:.200}. "
                f"{remedy}. {RESUME_HINT}"
            ) from None
        except (openai.APIError, UnicodeError) as error:  # The error's text may hold the key.
            raise HarnessError(
                f"the endpoint gave no answer ({type(error).__name__}). Check --endpoint and "
                f"{KEY_VARIABLE}. {RESUME_HINT}"
            ) from None
        try:
            return _answer_text(reply.parse().choices[0])
        except (ValueError, LookupError, TypeError, AttributeError):
            cause = f"the endpoint's answer is not a chat completion: {self._redact_key(reply.text)!r:.200}"
            raise HarnessError(f"{cause}. Check --endpoint, which often ends in /v1.") from None

    def _request(self, client: Any, prompt: str, retries: int) -> Any:
        """Post the prompt, and return the raw HTTP response.

        Sampling is left at the server's defaults, because reasoning models refuse a temperature.
        """
        from openai import Omit

        client.max_retries = retries  # `with_options` would read the OPENAI_ variables again.
        return client.chat.completions.with_raw_response.create(
            model=self.name,
            messages=[{"role": "user", "content": prompt}],
            extra_headers={} if self._api_key else {"Authorization": Omit()},
        )

    def _redact_key(self, text: str) -> str:
        """Remove the API key from a server's text, before that is printed or logged."""
        return text.replace(self._api_key, "…") if len(self._api_key) >= MIN_SECRET_LENGTH else text


@contextmanager
def _without_openai_variables() -> Iterator[None]:
    """Hide the OPENAI_ environment variables for the duration of a block.

    The client would read keys, account names and headers from them, and send those to the wrong server.
    """
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _answer_text(choice: Any) -> str:
    """Return the text of a chat completion's choice, or a remark for the log if it was cut short."""
    if choice.finish_reason in ("length", "content_filter"):
        # The beginning of a formula is often a formula too, but it is not the model's proposal.
        warn(f"the endpoint cut an answer short ({choice.finish_reason}), so it counts as unusable.")
        return f"an answer that was cut short ({choice.finish_reason})"
    content = choice.message.content or ""
    if isinstance(content, list):  # Parts of other types hold the model's reasoning.
        return "".join(part["text"] for part in content if part["type"] == "text")
    return str(content)
