"""Errors and warnings with fields, so that each front end can word them and none has to read their text."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Argument:
    """An argument that a message names, with the value that it advises, if any."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        if self.value is ...:
            return self.name
        return f'{self.name}="{self.value}"' if isinstance(self.value, str) else f"{self.name}={self.value}"


class Message(str):
    """Text for a Python caller that remembers its `kind`, its `template` and the `fields` that filled it.

    Raise or warn with it as with any text. A user's own words, such as a column's name, go in a field and never in
    the template, so that no front end rewords them. A field may be another message. A copy or a pickle is plain text.

    >>> method = Argument("method", "block")
    >>> message = Message("few_rows", "{rows} rows are too few for {method}", rows=3, method=method)
    >>> message
    '3 rows are too few for method="block"'
    >>> message.worded(lambda argument: f"--{argument.name} {argument.value}")
    '3 rows are too few for --method block'
    """

    kind: str
    template: str
    fields: dict[str, Any]

    def __new__(cls, kind: str, template: str, /, **fields: Any) -> Message:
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
