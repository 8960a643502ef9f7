"""The types through which long operations report progress."""

from collections.abc import Callable
from contextlib import AbstractContextManager

type ProgressCallback = Callable[[float, float | None], None]
"""Receives the completed amount and the total, which is None if unknown."""

type ProgressFactory = Callable[[str], AbstractContextManager[ProgressCallback]]
"""Takes the title of a stage, and yields the callback for that stage."""
