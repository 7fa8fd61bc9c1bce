"""Errors and warnings with fields, so that each front end can word them and none has to read their text."""

from __future__ import annotations

import ast
import re
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

_QUOTED = re.compile(r"`(\w+)(?:=([^`]+))?`")


@dataclass(frozen=True)
class Argument:
    """An argument that a message names, with the value that it advises, if any."""

    name: str
    value: Any = ...

    @property
    def shown(self) -> str:
        return f"{self.value:.10g}" if isinstance(self.value, float) else str(self.value)

    def __str__(self) -> str:
        if self.value is ...:
            return self.name
        return f'{self.name}="{self.value}"' if isinstance(self.value, str) else f"{self.name}={self.shown}"


class Message(str):
    """Text for a Python caller that remembers its `kind`, its `template` and the `fields` that filled it.

    Raise or warn with it as with any text. A user's own words, such as a column's name, go in a field and never in
    the template, so that no front end rewords them. A field may be another message. A copy or a pickle is plain text.
    In a template, `name` or `name=value` in backquotes is short for a field that holds that `Argument`.

    >>> message = Message("few_rows", "{rows} rows are too few for `method='block'`", rows=3)
    >>> message
    '3 rows are too few for method="block"'
    >>> message.worded(lambda argument: f"--{argument.name} {argument.value}")
    '3 rows are too few for --method block'
    """

    kind: str
    template: str
    fields: dict[str, Any]

    def __new__(cls, kind: str, template: str, /, **fields: Any) -> Message:
        def as_field(quoted: re.Match[str]) -> str:
            key = f"argument_{len(fields)}"
            fields[key] = Argument(quoted[1], ast.literal_eval(quoted[2]) if quoted[2] else ...)
            return f"{{{key}}}"

        template = _QUOTED.sub(as_field, template)
        message = super().__new__(cls, template.format(**fields))
        message.kind, message.template, message.fields = kind, template, fields
        return message

    def worded(self, spell: Callable[[Argument], str]) -> str:
        """The text, with each argument as `spell` writes it."""

        def word(field: Any) -> Any:
            if isinstance(field, Message):
                return field.worded(spell)
            return spell(field) if isinstance(field, Argument) else field

        return self.template.format(**{name: word(field) for name, field in self.fields.items()})

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def message_of(problem: BaseException) -> Message | None:
    """The message of an error or a warning, if it has fields."""
    return problem.args[0] if problem.args and isinstance(problem.args[0], Message) else None


def labelled(label: str, text: str) -> str:
    """A paragraph of a printed result, indented beside its label."""
    first, others = f"{label}:".ljust(12), " " * 12
    return textwrap.fill(text, 100, initial_indent=first, subsequent_indent=others, break_on_hyphens=False)


def listing(items: Iterable[str], limit: int = 12) -> str:
    shown = list(items)
    more = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more


def quoted(text: str, limit: int = 40) -> str:
    return repr(text if len(text) <= limit else text[: limit - 3] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """One line in which a user's text cannot act as a terminal's escape sequence, or break an SVG file."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in re.sub(r"\s*\n\s*", " ", text.strip()))
