"""A model behind an OpenAI-compatible address, as a proposer. Neither the address nor the key is stored."""

import os
from dataclasses import dataclass, field

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from harness.core.errors import HarnessError
from harness.core.hashing import digest
from harness.discovery.language import TEMPERATURE, LanguageModel

KEY_VARIABLE = "NAS_HARNESS_API_KEY"
SHORTEST_SECRET = 8
"""A shorter key is a dummy, such as x, and hiding it would mangle the answers."""
SECONDS_TO_ANSWER = 300
RETRY = Retry(
    6,
    connect=2,
    read=1,
    allowed_methods=None,
    status_forcelist=(429, 500, 502, 503, 504),
    backoff_factor=2,
    raise_on_status=False,
    respect_retry_after_header=False,
)
"""It waits two minutes in all, which outlasts a limit on requests a minute."""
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

    @property
    def key(self) -> str:
        return digest(super().key, self.address)

    def answer(self, prompt: str, count: int, seed: int) -> list[str]:
        """One request an answer, since many servers refuse or ignore `n`."""
        return [self._ask(prompt) for _ in range(count)]

    def _ask(self, prompt: str) -> str:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        body = {
            "model": self.name,
            "messages": [{"role": "user", "content": prompt}],
            "temperature": TEMPERATURE,
        }
        url = self.address.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        try:
            with requests.Session() as session:
                session.mount(f"{url.partition('//')[0].lower()}//", HTTPAdapter(max_retries=RETRY))
                headers = {"Authorization": f"Bearer {key}"} if key else {}
                response = session.post(url, json=body, headers=headers, timeout=SECONDS_TO_ANSWER)
        except (requests.RequestException, UnicodeError) as error:  # Its text may hold the key.
            raise HarnessError(
                f"the endpoint gave no answer ({type(error).__name__}). Check --endpoint. {RESUME}"
            ) from None

        def hidden(text: str) -> str:
            return text.replace(key, "…") if len(key) >= SHORTEST_SECRET else text

        if not response.ok:
            remedy = (
                f"Check the key in {KEY_VARIABLE}"
                if response.status_code in (401, 403)
                else "Check --model, or wait"
            )
            raise HarnessError(
                f"the endpoint answered {response.status_code}: {hidden(response.text)!r:.200}. "
                f"{remedy}. {RESUME}"
            )
        try:
            return hidden(str(response.json()["choices"][0]["message"]["content"] or ""))
        except (ValueError, LookupError, TypeError):
            cause = f"the endpoint's answer is no chat completion: {hidden(response.text)!r:.200}"
            raise HarnessError(f"{cause}. Check --endpoint, which often ends in /v1.") from None
