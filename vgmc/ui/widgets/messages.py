"""The messages that widgets post to the application."""

from dataclasses import dataclass

from textual.message import Message


@dataclass
class ParameterChangeRequested(Message):
    """`values` holds the new values by dotted parameter name."""

    values: dict[str, object]


@dataclass
class ActionRequested(Message):
    action: str
    argument: str | None = None
