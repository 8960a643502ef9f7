"""The CSV reader for curves, ratings and studies. A line with data is parsed or named in an error, never skipped."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from vgmc.errors import UserError
from vgmc.files import read_text
from vgmc.parsing import parse_number
from vgmc.redaction import quote_value

_DELIMITERS = ";\t,| "
_MAX_LINE_COUNT = 2_000_000  # 24 hours of readings are 864,000
_MAX_HEADER_INDEX = 50
_MAX_HEADER_LENGTH = 10_000
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,:]*")
_SECONDS_UNIT = re.compile(r"[(\[]s(ec|econds)?[)\]]|_s(econds)?$")
_COMMENT = re.compile(r"```|#+\s|#$")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?]|##+)")


@dataclass(frozen=True, kw_only=True)
class TableFormat:
    description: str  # what error messages call the file, such as "curve"
    columns: Sequence[str]  # the required ones, in lower case with underscores for spaces
    aliases: Mapping[str, str] = field(default_factory=dict)  # used where no column has the standard name
    allows_missing_header: bool = False  # a file of numbers alone then has exactly `columns`
    max_bytes: int = 16 * 2**20


class Row(dict[str, str]):
    """Stripped cells by column name. Every column of the header is present."""

    line_number: int


class CsvTable:
    """A table as typed or as a spreadsheet saves it: any common delimiter, a title, comments and empty rows.

    `column_names` is empty for an empty file. Errors are UserError, and name the file and the line.
    """

    def __init__(self, path: Path, table_format: TableFormat) -> None:
        self._path = path
        self._format = table_format
        text = read_text(path, table_format.description, table_format.max_bytes)
        if max(map(text.count, "\r\n")) > _MAX_LINE_COUNT:
            raise self.build_error(f"it has over {_MAX_LINE_COUNT:,} lines. Split it, or keep fewer rows.")
        self._lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self._first_index, self._delimiter, self.column_names = self._find_header()
        self._validate_header()

    def parse_rows[Parsed](self, parse_row: Callable[[Row], Parsed], last_line_count: int = 0) -> Iterator[Parsed]:
        """Yield `parse_row` of each row, or of those in the last `last_line_count` lines. It may raise UserError."""
        index = max(self._first_index, len(self._lines) - last_line_count if last_line_count else 0)
        header_line = self._lines[self._first_index - 1] if self._first_index else None
        column_count = len(self.column_names)
        reversed_names = self.column_names[::-1]  # of several unnamed columns, the first is kept
        while index < len(self._lines):
            line = self._lines[index]
            line_number = index + 1
            try:
                if line == header_line or self._is_comment(line):  # concatenated files repeat the header
                    index += 1
                    continue
                cells, index = self._read_record(index)
                if not any(cells):
                    continue
                if any(cells[column_count:]):
                    raise UserError("it has more values than there are columns. Write decimals with a point: 0.5.")
                cells = cells[:column_count] + [""] * (column_count - len(cells))
                row = Row(zip(reversed_names, reversed(cells), strict=True))
                row.line_number = line_number
                yield parse_row(row)
            except UserError as error:
                raise self.build_error(str(error), line_number) from None

    def build_error(self, message: str, line_number: int | None = None) -> UserError:
        location = f"line {line_number}: " if line_number else ""
        return UserError(f"Cannot read the {self._format.description} {self._path}: {location}{message}")

    def _find_header(self) -> tuple[int, str, list[str]]:
        """Return the index of the line after the header, the delimiter and the column names."""
        required = list(self._format.columns)
        expected = f"{', '.join(required[:-1])} and {required[-1]}"
        remedy = f"Put the line {','.join(required)} above the rows."
        for index, line in enumerate(self._lines[:_MAX_HEADER_INDEX]):
            for delimiter in _DELIMITERS:
                cells = _split_line(line, delimiter)
                names = self._normalize_names(cells)
                # In a comment, `#` is part of a word or of a sentence. Alone, it may head a column of row numbers.
                is_comment = line.lstrip().startswith("#") and (cells[0] != "#" or delimiter == " ")
                if set(required) <= set(names) and not is_comment:
                    return index + 1, delimiter, names
                if self._format.allows_missing_header and len(cells) == len(required) == _count_numbers(cells):
                    if any(earlier.strip() and not earlier.startswith("#") for earlier in self._lines[:index]):
                        raise self.build_error(f"its heading does not name the columns {expected}. {remedy}")
                    return index, delimiter, required
        if self._format.allows_missing_header and not any(line.strip() for line in self._lines):
            return 0, ",", []
        raise self.build_error(f"it has no columns named {expected}. {remedy}")

    def _normalize_names(self, cells: list[str]) -> list[str]:
        names = ["_".join(_SECONDS_UNIT.sub("", cell.lower()).split()) for cell in cells]
        for alias, name in self._format.aliases.items():
            if alias in names and name not in names:
                names[names.index(alias)] = name
        return names

    def _validate_header(self) -> None:
        for name in self._format.columns:
            if self.column_names.count(name) > 1:
                raise self.build_error(f"two columns are named {name}. Rename or delete one.", self._first_index)
        for index, line in enumerate(self._lines[: max(0, self._first_index - 1)]):
            cells = _split_line(line, self._delimiter)
            row = dict(zip(self.column_names, cells, strict=False))
            required_cells = [row.get(name, "") for name in self._format.columns]
            if all(required_cells) and _count_numbers(required_cells) > 1 and not line.startswith("#"):
                raise self.build_error("this row is above the heading. Move the heading to the top.", index + 1)

    def _is_comment(self, line: str) -> bool:
        """Distinguish a comment from a row whose first cell starts with `#`, such as `#3` or `#VALUE!`."""
        line = line.lstrip(" ")
        if not line.startswith(("#", "```", '"#')):
            return False
        cells = _split_line(line, self._delimiter)
        if _SPREADSHEET_ERROR.fullmatch(cells[0]):
            return not any(cells[1:]) and not cells[0].strip("#")  # a rule such as ########
        if not self._resembles_row(line) or self.column_names[0] == "time":
            return True
        if line.startswith('"') or cells[0][1:2].isdigit():
            return False
        if _COMMENT.match(line):
            return True
        raise UserError(
            f"{quote_value(cells[0])} may start a row or a comment. For a row, delete the #. "
            f"For a comment, add a space."
        )

    def _read_record(self, index: int) -> tuple[list[str], int]:
        """Return the cells of the record at line `index`, and the index after it. A quoted cell may span lines."""
        line = self._lines[index]
        if '"' not in line and self._delimiter != " ":
            return [cell.strip() for cell in line.split(self._delimiter)], index + 1
        lines = (self._lines[line_index].strip(" ") + "\n" for line_index in range(index, len(self._lines)))
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error:
            raise UserError("a cell is far too long. Look for a stray quote.") from None
        if any(self._resembles_row(part) for cell in cells if "\n" in cell for part in cell.split("\n")):
            raise UserError('a quote (") is not closed on this line, so it encloses values. Close it or delete it.')
        return [cell.strip() for cell in cells], index + reader.line_num

    def _resembles_row(self, text: str) -> bool:
        fields = [field.strip(' "') for field in text.split(self._delimiter)]
        return len(fields) >= len(self._format.columns) and _count_numbers(fields) > 0


def read_table[Parsed](path: Path, table_format: TableFormat, parse_row: Callable[[Row], Parsed]) -> list[Parsed]:
    """Return `parse_row` of every row in the file at `path`."""
    return list(CsvTable(path, table_format).parse_rows(parse_row))


def parse_integer_cell(row: Row, column: str, minimum: int, maximum: int) -> int:
    number = parse_number(row[column])
    if not (number.is_integer() and minimum <= number <= maximum):
        raise UserError(f"{column} is {row[column]}. Write a whole number from {minimum} to {maximum}.")
    return int(number)


def _split_line(line: str, delimiter: str) -> list[str]:
    reader = csv.reader([line[:_MAX_HEADER_LENGTH].strip(" ")], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])] or [""]


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if _NUMBER.fullmatch(cell))
