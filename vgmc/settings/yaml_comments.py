"""Carries a preset's YAML comments over to the text that replaces it. PyYAML discards them when it parses."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import yaml


class _Entry(NamedTuple):
    name: str  # dotted and in lower case
    key: yaml.Mark
    end_index: int  # of the last character of its value, exclusive


def copy_comments(old_text: str, new_text: str) -> str:
    """Return `new_text` with every comment of `old_text`. Both must be valid YAML mappings.

    A comment stays beside or above its parameter. One whose parameter is not in `new_text` moves to the end.
    """
    lines = new_text.removesuffix("\n").split("\n")
    old_entries = list(_iterate_entries(yaml.compose(old_text, yaml.BaseLoader)))
    new_entries = {entry.name: entry for entry in _iterate_entries(yaml.compose(new_text, yaml.BaseLoader))}
    comments_above = defaultdict(list)
    for index, comment in _find_comments(old_text):
        line_start = old_text.rfind("\n", 0, index) + 1
        owner = next((entry for entry in old_entries if entry.end_index > line_start), None)
        target = new_entries.get(owner.name) if owner else None
        if owner and owner is old_entries[0] and index < owner.key.index:
            comments_above[0].append(comment)  # the file's header
        elif owner is None or target is None:
            comments_above[len(lines)].append(comment)
        elif line_start <= owner.key.index < index and "\n" not in new_text[target.key.index : target.end_index]:
            lines[new_text.count("\n", 0, target.key.index)] += f"  {comment}"
        else:
            comments_above[new_text.count("\n", 0, target.key.index)].append(" " * target.key.column + comment)
    return "\n".join(text for number, line in enumerate([*lines, ""]) for text in (*comments_above[number], line))


def _find_comments(text: str) -> Iterator[tuple[int, str]]:
    """Yield the index and text of each comment. Only comments and whitespace lie between YAML tokens."""
    tokens: Any = yaml.scan(text, yaml.BaseLoader)
    for previous, token in pairwise(tokens):
        for match in re.compile(r"#[^\r\n]*").finditer(text, previous.end_mark.index, token.start_mark.index):
            yield match.start(), match[0].rstrip()


def _iterate_entries(mapping: Any, prefix: str = "") -> Iterator[_Entry]:
    for key, value in mapping.value:
        name = f"{prefix}{key.value}".lower()
        if isinstance(value, yaml.MappingNode):
            yield from _iterate_entries(value, f"{name}.")
        else:
            yield _Entry(name, key.start_mark, _get_end_index(value))


def _get_end_index(node: yaml.Node) -> int:
    """A block collection's own end mark lies after the comments that follow it, so use its last item's."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _get_end_index(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
    return node.end_mark.index
