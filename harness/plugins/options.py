"""The options of a plug-in, which are its keyword arguments that have defaults.

They become the fields of a `Configurable`, so a user sets them like the options of a built-in method.
"""

import copy
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypeVar, cast

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, create_model

from harness.core.errors import HarnessError
from harness.core.options import Configurable, explain_validation_error

Method = TypeVar("Method", bound=Configurable)
BARE_WORD = re.compile(r"(?!(True|False|None)$)[A-Za-z_][\w./-]*")
"""A string of this form needs no quotes in a display name, because it cannot pass for another value."""


def is_plain_value(value: Any) -> bool:
    """Return whether a suite can spell the value, and a store key can hold it."""
    if type(value) in (list, tuple):
        return all(is_plain_value(item) for item in value)
    if type(value) is dict:
        return all(isinstance(key, str) and is_plain_value(item) for key, item in value.items())
    return value is None or isinstance(value, bool | int | float | str)


@dataclass(frozen=True)
class Option:
    """An Option is one keyword argument of a plug-in that a user may set."""

    default: Any
    value_type: Any
    """The type that pydantic checks a value against."""

    @classmethod
    def from_default(cls, default: Any, annotation: Any = None) -> "Option":
        """Return an option of the annotated type if the default has that type, or else of the default's."""
        default = copy.deepcopy(default)
        if annotation is not None and _has_type(default, annotation):
            return cls(default, annotation)
        for value_type in (bool, int, float, str, list, tuple, dict):
            if isinstance(default, value_type):
                return cls(default, value_type)
        return cls(default, Any)

    def validate(self, value: Any) -> Any:
        """Return the value as the plug-in will get it, or raise a HarnessError that says what is wrong."""
        if not is_plain_value(value):
            raise HarnessError(
                f"must be a number, a string, a boolean or a list of these, not {value!r:.80}."
            )
        if isinstance(self.default, tuple) and isinstance(value, list):
            value = tuple(value)  # YAML has no tuples.
        try:
            return _validator(self.value_type).validate_python(value)
        except ValidationError as error:
            _, cause = explain_validation_error(error, keys=[])
            raise HarnessError(cause) from None


class WithOptions(Configurable):
    """A method of this class has a field for each option of a plug-in. See `option_class`."""

    # An error lists the fields' names as the valid keys, so those are accepted as well as the keywords.
    model_config = ConfigDict(protected_namespaces=(), populate_by_name=True)

    field_of_keyword: ClassVar[dict[str, str]] = {}
    """The name of the field that holds each keyword argument."""

    def changed_options(self) -> dict[str, Any]:
        """Return the plug-in's keyword arguments that are not at their defaults."""
        changed = {}
        for keyword, field in self.field_of_keyword.items():
            value = getattr(self, field)
            # The first test is for a default of NaN, which differs from itself.
            if field in self.model_fields_set and value != type(self).model_fields[field].default:
                changed[keyword] = value
        return changed

    def parameters(self) -> dict[str, Any]:
        """Return the options for the store key. A plug-in's go by keyword, and only if they are changed."""
        return self._without_plugin_fields(super().parameters()) | self.changed_options()

    @property
    def label(self) -> str:
        """Return the display name, with the built-in and the plug-in's options that differ from defaults."""
        built_in = self._without_plugin_fields(self.model_dump(exclude_defaults=True))
        return display_name(self.name, built_in | self.changed_options())

    def _without_plugin_fields(self, values: dict[str, Any]) -> dict[str, Any]:
        """Drop the fields that hold the plug-in's keyword arguments, which leaves the built-in options."""
        return {
            field: value for field, value in values.items() if field not in self.field_of_keyword.values()
        }


def option_class(
    base: type[Method], options: Mapping[str, Option], class_attributes: Mapping[str, Any]
) -> type[Method]:
    """Return a subclass of `base` that has a field for each option, and the given class attributes."""
    taken = {*dir(base), *dir(WithOptions), *base.__class_vars__, *base.model_fields, *class_attributes}
    field_of_keyword = {}
    fields: dict[str, Any] = {}
    for keyword, option in options.items():
        # A keyword such as `cost` or `copy` must not hide the attribute of that name.
        field = _free_name(keyword, {*taken, *options}) if keyword in taken else keyword
        taken.add(field)
        field_of_keyword[keyword] = field
        validated = Annotated[Any, AfterValidator(option.validate)]
        fields[field] = (validated, Field(default=option.default, validation_alias=keyword))

    subclass = create_model(base.__name__, __base__=(base, WithOptions), __module__=base.__module__, **fields)
    attributes = {**class_attributes, "field_of_keyword": field_of_keyword, "__hash__": _hash_of_name}
    for name, value in attributes.items():
        setattr(subclass, name, value)
    return cast(type[Method], subclass)


def display_name(name: str, options: Mapping[str, Any]) -> str:
    """Return a method's name with its options. Different values always give different names.

    Example:
        >>> display_name("mine", {"strength": 0.5, "widths": [8, 16], "centred": True})
        'mine[strength=0.5, widths=8+16, centred]'
    """
    if not options:
        return name
    parts = [key if value is True else f"{key}={_describe(value)}" for key, value in options.items()]
    return f"{name}[{', '.join(parts)}]"


def _describe(value: Any) -> str:
    """Write an option's value for a display name. Two or more items are joined by plus signs."""
    if isinstance(value, list | tuple) and len(value) > 1:
        return "+".join(_describe_item(item) for item in value)
    return _describe_item(value)


def _describe_item(value: Any) -> str:
    """Write a value as its repr, but without quotes if it is a word that can pass for nothing else."""
    if isinstance(value, str) and BARE_WORD.fullmatch(value):
        return value
    return repr(value)


def _free_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _hash_of_name(method: Configurable) -> int:
    """Stand in for pydantic's hash of the fields, which fails on a list."""
    return hash(method.name)


def _validator(value_type: Any) -> TypeAdapter[Any]:
    """Return a check of this type that converts no text to a number, and refuses infinity and NaN."""
    return TypeAdapter(value_type, config=ConfigDict(strict=True, allow_inf_nan=False))


def _has_type(value: Any, annotation: Any) -> bool:
    try:
        _validator(annotation).validate_python(value)
    except Exception:  # An annotation may be anything, and pydantic has many ways to refuse one.
        return False
    return True
