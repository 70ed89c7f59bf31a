"""The table of functions, and how a call meets a signature."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Literal, TypeVar

import msgspec

from rowgate.errors import Invalid
from rowgate.expressions.kinds import as_kind
from rowgate.expressions.terms import Constant, Term

# What a builder is given. "plain": its arguments, held and free of faults. "scoped": the scope first, and
# faults are its own business. "aggregate" and "window": the rows first.
Calling = Literal["plain", "scoped", "aggregate", "window"]
Builder = TypeVar("Builder", bound=Callable[..., Term])

_PARAMETER = re.compile(r"(?P<optional>\[)?(?:(?P<name>\w+): )?(?P<literal>literal )?(?P<kind>\w+)\]?")


class Function(msgspec.Struct, frozen=True):
    """The signature is both what users read and what arguments are checked against.

    A parameter is `kind` or `name: kind`; `[…]` may be left out, and a last `...` repeats the one before it.
    A `literal` must be written out, and reaches the builder as a Python value.
    """

    signature: str
    doc: str
    aliases: tuple[str, ...]
    calling: Calling
    build: Callable[..., Term]

    @property
    def name(self) -> str:
        return self.signature.partition("(")[0]

    def accept(self, arguments: Sequence[Term]) -> list[object]:
        """Each argument as its parameter's kind."""
        parameters = list(_PARAMETER.finditer(self.signature.partition("(")[2]))
        if self.signature.endswith("...)"):
            parameters += parameters[-1:] * (len(arguments) - len(parameters))
        if not sum(not parameter["optional"] for parameter in parameters) <= len(arguments) <= len(parameters):
            given = f"{len(arguments)} argument{'' if len(arguments) == 1 else 's'}"
            raise Invalid(f"{self.name} was given {given}; write {self.signature}")
        return [self._accept(argument, parameter) for argument, parameter in zip(arguments, parameters, strict=False)]

    def _accept(self, argument: Term, parameter: re.Match[str]) -> object:
        term = as_kind(argument, parameter["kind"], self.name)
        if not parameter["literal"]:
            return term
        if not isinstance(term, Constant) or term.literal is None:
            raise Invalid(
                f"the {parameter['name']} of {self.name} must be written out as a literal {parameter['kind']}"
            )
        return term.literal


_FAMILIES = ("aggregates", "dates", "logic", "numbers", "text", "windows")
_ENTERED: dict[str, Function] = {}


@cache
def functions() -> dict[str, Function]:
    """By each name that they go by. A family's module enters its own as it loads."""
    for family in _FAMILIES:
        import_module(f"rowgate.expressions.{family}")
    return _ENTERED


def function(signature: str, doc: str, *, also: str = "", calling: Calling = "plain") -> Callable[[Builder], Builder]:
    def enter(build: Builder) -> Builder:
        entry = Function(signature, doc, tuple(also.split()), calling, build)
        _ENTERED.update(dict.fromkeys((entry.name, *entry.aliases), entry))
        return build

    return enter
