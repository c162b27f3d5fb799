"""This module runs a Hugging Face language model on this machine, to propose formulas."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from harness.commands.discover.language import ANSWER_PREFIX, LanguageModel
from harness.core.errors import HarnessError
from harness.data.downloads.sources import is_offline

MAX_TOKENS = 120
TEMPERATURE = 0.8


@dataclass
class LocalModel(LanguageModel):
    """A LocalModel runs in this process. Its `name` is a name on the Hugging Face hub, or a folder."""

    device: str = "cpu"

    @cached_property
    def tokenizer_and_model(self) -> tuple[Any, Any]:
        """Load the tokenizer and the model on first use, downloading them unless the machine is offline."""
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
        """Sample `count` continuations of the prompt.

        A small model strays from the task, so each answer is started for it with "score =", and ends
        with that line.
        """
        import torch

        from harness.core.randomness import seeded

        tokenizer, model = self.tokenizer_and_model
        if tokenizer.chat_template:
            chat = [{"role": "user", "content": prompt}]
            text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        else:
            text = f"{prompt}\n"
        tokens = tokenizer(text + ANSWER_PREFIX, return_tensors="pt", add_special_tokens=False).to(
            self.device
        )
        with seeded(seed, torch.device(self.device)):
            sequences = model.generate(
                **tokens,
                do_sample=True,
                temperature=TEMPERATURE,
                num_return_sequences=count,
                max_new_tokens=MAX_TOKENS,
                stop_strings=["\n", "#"],
                tokenizer=tokenizer,
                pad_token_id=tokenizer.eos_token_id,
            )
        prompt_length = tokens["input_ids"].shape[1]
        return tokenizer.batch_decode(sequences[:, prompt_length:], skip_special_tokens=True)
