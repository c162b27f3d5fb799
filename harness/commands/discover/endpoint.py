"""A model behind an OpenAI-compatible address, as a proposer. Neither the address nor the key is stored."""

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
"""A shorter key is a dummy, such as x, and hiding it would mangle the answers."""
SECONDS_TO_ANSWER = 600
QUICK_RETRIES = 1
PATIENT_RETRIES = 16
"""A busy server gets this many. The client obeys Retry-After, and otherwise waits about 100 s in all."""
RESUME = "The same command resumes."


@dataclass
class Endpoint(LanguageModel):
    address: str = field(repr=False)
    """Up to and including any /v1."""

    def __post_init__(self) -> None:
        if not self.address.lower().startswith(("http://", "https://")):
            raise HarnessError(
                "--endpoint must begin with http:// or https://, as in http://localhost:8000/v1."
            )
        self._secret = os.environ.get(KEY_VARIABLE, "").strip()
        self._client().close()  # A missing package or a malformed address is better found before the scoring.

    @property
    def key(self) -> str:
        return digest(super().key, self.address)

    def answer(self, prompt: str, count: int, seed: int) -> list[str]:
        """Send one request for each answer, since many servers refuse or ignore `n`."""
        with self._client() as client:
            return [self._hidden(self._ask(client, prompt)) for _ in range(count)]

    def _client(self) -> Any:
        try:
            from openai import OpenAI
        except ImportError:
            raise HarnessError("--endpoint needs openai. In a clone, run `pip install '.[llm]'`.") from None
        base_url = self.address.rstrip("/").removesuffix("/chat/completions")
        try:
            with _without_openai_variables():
                # The client insists on a key. Without one, `_request` leaves the header out.
                return OpenAI(api_key=self._secret or "none", base_url=base_url, timeout=SECONDS_TO_ANSWER)
        except Exception as error:  # Its class depends on the client's version.
            raise HarnessError(f"--endpoint cannot be used ({type(error).__name__}). Check it.") from None

    def _ask(self, client: Any, prompt: str) -> str:
        import openai

        try:
            try:
                reply = self._request(client, prompt, QUICK_RETRIES)
            except (openai.RateLimitError, openai.InternalServerError):
                reply = self._request(client, prompt, PATIENT_RETRIES)
        except openai.APIStatusError as error:
            is_refused = error.status_code in (401, 403)
            remedy = f"Check the key in {KEY_VARIABLE}" if is_refused else "Check --model, or wait"
            raise HarnessError(
                f"the endpoint answered {error.status_code}: {self._hidden(error.response.text)!r:.200}. "
                f"{remedy}. {RESUME}"
            ) from None
        except (openai.APIError, UnicodeError) as error:  # Its text may hold the key.
            raise HarnessError(
                f"the endpoint gave no answer ({type(error).__name__}). Check --endpoint and "
                f"{KEY_VARIABLE}. {RESUME}"
            ) from None
        try:
            return _text_of(reply.parse().choices[0])
        except (ValueError, LookupError, TypeError, AttributeError):
            cause = f"the endpoint's answer is no chat completion: {self._hidden(reply.text)!r:.200}"
            raise HarnessError(f"{cause}. Check --endpoint, which often ends in /v1.") from None

    def _request(self, client: Any, prompt: str, retries: int) -> Any:
        """Sampling is left at the server's defaults, because reasoning models refuse a temperature."""
        from openai import Omit

        client.max_retries = retries  # `with_options` would read the OPENAI_ variables again.
        return client.chat.completions.with_raw_response.create(
            model=self.name,
            messages=[{"role": "user", "content": prompt}],
            extra_headers={} if self._secret else {"Authorization": Omit()},
        )

    def _hidden(self, text: str) -> str:
        return text.replace(self._secret, "…") if len(self._secret) >= MIN_SECRET_LENGTH else text


@contextmanager
def _without_openai_variables() -> Iterator[None]:
    """The client would take keys, account names and headers from these, which are meant for another host."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_")}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _text_of(choice: Any) -> str:
    if choice.finish_reason in ("length", "content_filter"):
        # The beginning of a formula is often a formula too, but it is not the model's proposal.
        warn(f"the endpoint cut an answer short ({choice.finish_reason}), so it counts as unusable.")
        return f"an answer that was cut short ({choice.finish_reason})"
    content = choice.message.content or ""
    if isinstance(content, list):  # Other parts hold the model's reasoning.
        return "".join(part["text"] for part in content if part["type"] == "text")
    return str(content)
