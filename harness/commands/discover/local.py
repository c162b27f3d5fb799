"""A Hugging Face model on this machine, as a proposer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.commands.discover.language import OPENING, LanguageModel
from harness.core.errors import HarnessError
from harness.data.downloads.sources import is_offline

MAX_TOKENS = 120
TEMPERATURE = 0.8


@dataclass
class LocalModel(LanguageModel):
    """`name` is a model's name on the hub, or its folder."""

    device: str = "cpu"

    @cached_property
    def parts(self) -> tuple[Any, Any]:
        """The tokenizer and the model."""
        try:
            from transformers import AutoModelForCausalLM, AutoTokenizer
        except ImportError:
            raise HarnessError(
                "a local model needs transformers. In a clone, run `pip install '.[llm]'`."
            ) from None
        options = {"local_files_only": is_offline(), "trust_remote_code": False}
        try:
            model = AutoModelForCausalLM.from_pretrained(self.name, dtype="auto", **options)
            return AutoTokenizer.from_pretrained(self.name, **options), model.to(self.device)
        except (OSError, ValueError) as error:
            remedy = "Unset NAS_HARNESS_OFFLINE to download it" if is_offline() else "Check its name"
            cause = str(error).strip().partition("\n")[0]
            raise HarnessError(
                f"cannot load the model {self.name} ({cause:.200}). {remedy}, or give a folder."
            ) from None

    def answer(self, prompt: str, count: int, seed: int) -> list[str]:
        """Each is begun for the model, and cut at the line's end: a small one would wander off."""
        import torch

        from harness.core.randomness import seeded

        tokenizer, model = self.parts
        text = f"{prompt}\n"
        if tokenizer.chat_template:
            chat = [{"role": "user", "content": prompt}]
            text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        tokens = tokenizer(text + OPENING, return_tensors="pt", add_special_tokens=False).to(self.device)
        with seeded(seed, torch.device(self.device)):
            written = model.generate(
                **tokens,
                do_sample=True,
                temperature=TEMPERATURE,
                num_return_sequences=count,
                max_new_tokens=MAX_TOKENS,
                stop_strings=["\n", "#"],
                tokenizer=tokenizer,
                pad_token_id=tokenizer.eos_token_id,
            )
        return tokenizer.batch_decode(written[:, tokens["input_ids"].shape[1] :], skip_special_tokens=True)
