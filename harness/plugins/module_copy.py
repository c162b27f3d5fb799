"""Pickles a user's module by value, so that its copy and its functions still share their variables.

cloudpickle gives a copied module one dictionary, and that module's functions another for their globals. On a
worker, `helper.SCALE = 2` would then have no effect on the functions of `helper`, and nothing would say so.
"""

from types import FunctionType, ModuleType
from typing import Any


def reduce_module(module: ModuleType, variables: dict[str, Any]) -> tuple[Any, ...]:
    """Say how to rebuild a module with these of its variables, in the form that `__reduce__` returns."""
    # Functions that share their globals also do so after cloudpickle, so an empty one leads to that copy.
    empty_function = FunctionType((lambda: None).__code__, vars(module))
    return _ModuleCopy, (empty_function,), variables


class SelfPicklingModule(ModuleType):
    """A module that is given this class is pickled by `reduce_module`, under any of cloudpickle's picklers.

    Example:
        >>> import cloudpickle
        >>> helper = SelfPicklingModule("helper")
        >>> exec("SCALE = 1\\ndef scaled(x): return SCALE * x", vars(helper))
        >>> copy = cloudpickle.loads(cloudpickle.dumps(helper))
        >>> copy.SCALE = 5
        >>> copy.scaled(2), helper.scaled(2)
        (10, 2)
    """

    def __reduce__(self) -> tuple[Any, ...]:
        variables = {name: value for name, value in vars(self).items() if name != "__builtins__"}
        return reduce_module(self, variables)


class _ModuleCopy(SelfPicklingModule):
    """The attributes of this module are a function's globals. A module's own dictionary cannot be swapped."""

    __slots__ = ("_variables",)

    def __init__(self, function: FunctionType) -> None:
        super().__init__(function.__module__)
        super().__setattr__("_variables", function.__globals__)

    def __getattribute__(self, name: str) -> Any:
        variables = super().__getattribute__("_variables")
        if name == "__dict__":
            return variables
        if name in variables:
            return variables[name]
        if "__getattr__" in variables and not hasattr(type(self), name):
            return variables["__getattr__"](name)
        return super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        del vars(self)[name]

    def __setstate__(self, variables: dict[str, Any]) -> None:
        vars(self).update(variables)
