"""Models of what users write in suites and arguments, and their complaints in plain words."""

from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from harness.core.errors import HarnessError, unknown

NOT_A_MAPPING = "expected lines of the form `key: value`."
Model = TypeVar("Model", bound=BaseModel)


Item = TypeVar("Item")


def _distinct(values: list[Item]) -> list[Item]:
    if not values:
        raise HarnessError("list at least one value.")
    if len(set(values)) < len(values):
        repeated = next(value for value in values if values.count(value) > 1)
        raise HarnessError(f"{repeated!r} is listed twice.")
    return values


Distinct = Annotated[list[Item], AfterValidator(_distinct)]
MAX_SEED = 2**63 - 1
"""The largest seed that NumPy, torch and a table's integer column all hold."""
MAX_EPOCHS = 100_000
MAX_STEPS = 1_000_000
MAX_SEEDS = 10_000
"""The longest list of seeds. Each seed repeats the work, and has its own rows in the report."""


def _within_seed_limit(seeds: list[int]) -> list[int]:
    if len(seeds) > MAX_SEEDS:
        raise HarnessError(f"{len(seeds):,} seeds are over the limit of {MAX_SEEDS:,}. List fewer.")
    return _distinct(seeds)


Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]
Seeds = Annotated[list[Seed], AfterValidator(_within_seed_limit)]
Epochs = Annotated[int, Field(ge=1, le=MAX_EPOCHS)]
Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Configurable(Strict):
    """A method. Its fields are the options that a suite may set."""

    name: ClassVar[str]
    description: ClassVar[str]
    caveat: ClassVar[str] = ""
    """What a reader of its rows should know. Tables print it."""
    argument: ClassVar[str] = "proxy"
    """The option that may follow its name, after a colon."""
    first_options: ClassVar[set[str]] = set()
    """Those that stored keys hold even at their defaults. Add none: it would orphan stored results."""

    def parameters(self) -> dict[str, Any]:
        """All of its own that its stored results depend on, beside its name and version."""
        return self.model_dump(include=self.first_options) | self.model_dump(exclude_defaults=True)

    @classmethod
    def variant(cls, **attributes: Any) -> type[Self]:
        """A subclass with other class attributes."""
        return type(cls.__name__, (cls,), {"__module__": cls.__module__, **attributes})

    @property
    def label(self) -> str:
        """Its name in tables: with its argument, and any option that is not the default."""
        options = self.model_dump(exclude_defaults=True)
        wrapped = f":{options.pop(self.argument)}" if self.argument in options else ""
        listed = ", ".join(_describe(key, value) for key, value in options.items())
        return f"{self.name}{wrapped}" + (f"[{listed}]" if listed else "")


def check_arguments(model: type[Model], arguments: dict[str, Any]) -> Model:
    try:
        return model.model_validate(arguments)
    except ValidationError as error:
        steps, cause = explain(error, list(model.model_fields) or ["none at all"])
        raise HarnessError(f"{steps[0]}: {cause}" if steps else cause) from None


def explain(error: ValidationError, keys: list[str]) -> tuple[tuple[str | int, ...], str]:
    """The way to the first fault, and its cause."""
    # A misspelt key also makes the right one missing, so it goes first.
    first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    match first["type"]:
        case "extra_forbidden":
            cause = str(unknown("key", first["loc"][-1], keys))
        case "missing":
            cause = "this key is required."
        case "value_error":
            cause = str(first["ctx"]["error"])
        case "model_type":
            cause = NOT_A_MAPPING
        case _:
            cause = f"{first['msg'].replace('Input should', 'must')}, not {first['input']!r:.80}."
    return first["loc"], cause


def _describe(key: str, value: Any) -> str:
    text = ("+".join(value) or "none") if isinstance(value, list) else value
    return key if value is True else f"{key}={text}"
