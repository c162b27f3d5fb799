"""A user's function, with what is needed to call it, to key its results and to report its faults."""

import copy
import inspect
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_type_hints

from harness.core.console import warn
from harness.core.errors import HarnessError
from harness.core.options import Configurable
from harness.execution.reads import Files, running_plugin
from harness.plugins.options import Method, Option, WithOptions, display_name, is_plain_value, option_class

NO_FILE = "your code"
"""Messages have these words in place of a file's name, for a function from a notebook or the REPL."""


@contextmanager
def blamed(file: str) -> Iterator[None]:
    """Turn any exception into a HarnessError that names the last line of the user's `file` that ran."""
    try:
        yield
    except (Exception, SystemExit) as error:
        # Frames are matched by their module's `__file__`, because code sent to a worker may lose its own.
        place = Path(file).name
        for frame, line in traceback.walk_tb(error.__traceback__):
            if frame.f_globals.get("__file__", NO_FILE) == file:
                # A notebook counts lines from the top of each cell, so the function's name says which one.
                source = frame.f_code.co_name if file == NO_FILE else Path(file).name
                place = f"{source}, line {line}"
        raise HarnessError(f"{place}: {type(error).__name__}: {error}") from error


@dataclass(frozen=True)
class PluginFunction:
    """A PluginFunction wraps a user's function. A call of it reports faults and notes the files read.

    Example:
        >>> from harness.core.options import Configurable
        >>> class Method(Configurable):
        ...     pass
        >>> def scaled(x, factor=2.0):
        ...     return factor * x
        >>> function = PluginFunction(scaled)
        >>> method = function.method_class(Method)(factor=0.5)
        >>> method.label, function.options_of(method), function.configured_by(method)(10)
        ('scaled[factor=0.5]', {'factor': 0.5}, 5.0)
    """

    function: Callable[..., Any]
    version: str = ""
    """The version is a digest of the plug-in's source files, or the fingerprint of a session's function."""
    read_on_loading: Files = field(default_factory=dict, compare=False)
    """These are the files that the plug-in read or imported while it was loaded."""
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Every call passes these keyword arguments."""

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def display_name(self) -> str:
        return display_name(self.name, self.options)

    @property
    def file(self) -> str:
        """Return the path of the file that defines the function, or words for messages if there is none."""
        return self._globals.get("__file__", NO_FILE)

    @property
    def description(self) -> str:
        """Return the line that `list` prints: the summary of the function's docstring, and its file."""
        summary = (inspect.getdoc(self.function) or "").partition("\n")[0].rstrip(".")
        return f"{summary or 'A plug-in'} ({Path(self.file).name})"

    def has_parameter(self, name: str) -> bool:
        return name in self.signature.parameters

    def takes(self, *arguments: str, optional: Collection[str] = ()) -> bool:
        """Return whether the function accepts these positional arguments and any `optional` it names."""
        keywords = {name: None for name in optional if self.has_parameter(name)}
        try:
            self.signature.bind(*arguments, **keywords)
        except TypeError:
            return False
        return True

    def require(self, *arguments: str, optional: Collection[str] = ()) -> None:
        """Raise a HarnessError unless the function `takes` these arguments."""
        if not self.takes(*arguments, optional=optional):
            raise self.error(
                f"must take the arguments ({', '.join(arguments)}). Give any other argument a default."
            )

    def error(self, cause: str) -> HarnessError:
        """Return an error whose message is the function's name and file, followed by `cause`."""
        return HarnessError(f"{self.name} in {Path(self.file).name} {cause}")

    def __call__(self, *arguments: Any, **optional: Any) -> Any:
        """Call the function with `arguments`, its options, and those of `optional` that it names.

        An exception becomes a HarnessError that names the user's line. The files that the call reads are
        noted, since stored results depend on them too.
        """
        keywords = {name: value for name, value in optional.items() if self.has_parameter(name)}
        keywords |= copy.deepcopy(self.options)  # The function may change a list that it is given.
        with blamed(self.file), running_plugin(self.version, self.read_on_loading):
            return self.function(*arguments, **keywords)

    def declared_options(self, positional: int = 1, optional: Collection[str] = ()) -> dict[str, Option]:
        """Return the function's options: its keyword arguments whose defaults a suite could spell.

        Args:
            positional: The number of arguments that the harness passes by position.
            optional: The keyword arguments that the harness passes, such as `seed`.
        """
        options = {}
        for position, parameter in enumerate(self.signature.parameters.values()):
            is_keyword = parameter.kind is parameter.KEYWORD_ONLY or (
                parameter.kind is parameter.POSITIONAL_OR_KEYWORD and position >= positional
            )
            is_settable = parameter.name not in optional and not parameter.name.startswith("_")
            if is_keyword and is_settable and is_plain_value(parameter.default):
                options[parameter.name] = Option.from_default(parameter.default, self._annotation(parameter))
        return options

    def method_class(
        self,
        base: type[Method],
        options: Mapping[str, Option] | None = None,
        suite_keys: Collection[str] = (),
        **class_attributes: Any,
    ) -> type[Method]:
        """Return a subclass of `base` with the function's name, description, version and options.

        Args:
            base: The kind of method. Its own options stay.
            options: The options, if they are not the `declared_options` of a function of one argument.
            suite_keys: The keys that a suite reads for itself in a method's entry. A keyword argument of
                such a name cannot be set, and keeps its default.
            class_attributes: Further attributes of the subclass.
        """
        options = dict(self.declared_options() if options is None else options)
        for keyword in sorted(options.keys() & {"name", *suite_keys, *base.model_fields}):
            warn(
                f"{self.error(f'always gets the default of `{keyword}`')}, as nas-harness has a setting of "
                "that name. Rename the argument to make it an option."
            )
            del options[keyword]
        identity = {"name": self.name, "description": self.description, "version": self.version}
        return option_class(base, options, identity | class_attributes)

    def options_of(self, method: Configurable) -> dict[str, Any]:
        """Return the keyword arguments that an instance of a `method_class` sets away from their defaults."""
        assert isinstance(method, WithOptions)
        return method.changed_options()

    def configured_by(self, method: Configurable) -> "PluginFunction":
        """Return a PluginFunction that passes the options of `method` in every call."""
        return replace(self, options=self.options_of(method))

    @property
    def signature(self) -> inspect.Signature:
        """Return the function's signature, or one that takes any positional arguments if it has none."""
        try:
            return inspect.signature(self.function)
        except ValueError:  # Some compiled functions, such as torch.sigmoid, do not tell theirs.
            return inspect.Signature([inspect.Parameter("arguments", inspect.Parameter.VAR_POSITIONAL)])

    @property
    def _globals(self) -> dict[str, Any]:
        """Return the global variables of the function's module, looking through any decorators."""
        return getattr(inspect.unwrap(self.function), "__globals__", {})

    def _annotation(self, parameter: inspect.Parameter) -> Any:
        """Return the parameter's type annotation, or None if it has none that can be evaluated."""
        if parameter.annotation is parameter.empty:
            return None
        holder = SimpleNamespace(__annotations__={parameter.name: parameter.annotation})
        try:
            return get_type_hints(holder, self._globals, include_extras=True)[parameter.name]
        except Exception:  # It may name a type that is imported only for type checkers.
            return None
