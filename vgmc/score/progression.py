"""Chord progressions as users type them: chord symbols, or Roman numerals that follow the key."""

import re
from dataclasses import dataclass, field

import numpy as np

from vgmc.errors import UserError
from vgmc.score.harmony import Chord, Key, parse_quality

_MAX_BARS = 256
_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi", "vii")
_NUMERAL_PATTERN = re.compile(r"([b#]?)(vii|vi|v|iv|iii|ii|i|VII|VI|V|IV|III|II|I)(.*)")
_OPENING_TONIC_WEIGHT = 0.12
_CLOSING_TONIC_WEIGHT = 0.06


@dataclass(frozen=True)
class Numeral:
    degree: int  # from 0
    accidental: int | None  # semitones from the major scale's degree; None takes the key's own
    quality: str

    @classmethod
    def parse(cls, text: str) -> Numeral | None:
        """Return None unless `text` starts with a numeral. Lower case is minor."""
        match = _NUMERAL_PATTERN.fullmatch(text.replace("♭", "b").replace("♯", "#"))
        if not match:
            return None
        accidental, numeral, suffix = match.groups()
        if "/" in suffix and suffix != "6/9":
            raise UserError(f"{text!r} is ambiguous. Write a secondary dominant like II7, or use chord symbols.")
        is_minor = numeral.islower() and not re.match(r"m(?!aj)|dim|°|o|ø|sus|5", suffix)
        quality = parse_quality("m" + suffix if is_minor else suffix, text)
        return cls(_NUMERALS.index(numeral.lower()), {"b": -1, "#": 1}.get(accidental), quality)

    def resolve(self, key: Key) -> Chord:
        is_leading_note_chord = self.degree == 6 and self.quality in ("dim", "dim7", "m7b5")
        if self.accidental is None and not is_leading_note_chord:
            interval = key.intervals[self.degree]
        else:
            interval = Key().intervals[self.degree] + (self.accidental or 0)
        return Chord((key.tonic + interval) % 12, self.quality)


@dataclass(frozen=True)
class Progression:
    """Bars of two chords each, which repeat."""

    bars: tuple[tuple[Chord | Numeral, Chord | Numeral], ...]
    text: str = field(compare=False)

    @classmethod
    def parse(cls, text: str) -> Progression:
        """Parse one chord a bar or, where `text` has bar lines, one or two. `%` repeats the previous bar."""
        bars: list[tuple[Chord | Numeral, Chord | Numeral]] = []
        separator = r"[\s,;]*(?:[\s,;–—]|-(?=[A-Ga-giIvV])(?!dim|add))[\s,;–—-]*"
        groups = [re.split(separator, group.strip(" \t:,;")) for group in text.split("|") if group.strip(" \t:,;")]
        for words in groups if "|" in text else ([word] for group in groups for word in group):
            if words == ["%"] and bars:
                bars.append(bars[-1])
                continue
            chords = [Numeral.parse(word) or Chord.parse(word) for word in words]
            if len(chords) == 4 and chords[::2] == chords[1::2]:  # one symbol for each beat
                chords = chords[::2]
            if len(chords) > 2:
                raise UserError(f"the bar {' '.join(words)!r} has {len(chords)} chords. Give each bar one or two.")
            bars.append((chords[0], chords[-1]))
        if not 0 < len(bars) <= _MAX_BARS:
            raise UserError(f"a progression has 1 to {_MAX_BARS} bars. Write it like Am F C G.")
        return cls(tuple(bars), text.strip())

    @property
    def has_numerals(self) -> bool:
        return any(isinstance(chord, Numeral) for bar in self.bars for chord in bar)

    def get_chords(self, bar_index: int, key: Key) -> tuple[Chord, Chord]:
        bar = self.bars[bar_index % len(self.bars)]
        first, second = (chord.resolve(key) if isinstance(chord, Numeral) else chord for chord in bar)
        return first, second

    def infer_key(self, tonic: int | None = None) -> Key:
        """Return the major or minor key that fits best, on `tonic` if it is given."""

        def compute_fit(key: Key) -> float:
            chords = [chord for index in range(len(self.bars)) for chord in self.get_chords(index, key)]
            scale = {(key.tonic + interval) % 12 for interval in key.intervals}
            dominant = key.get_triad(4).root  # it may have the leading note in a minor key
            fits = [
                tone in scale or (chord.root == dominant and tone == (key.tonic - 1) % 12)
                for chord in chords
                for tone in chord.pitch_classes
            ]
            is_tonic = [chord.to_index() == key.get_triad(0).to_index() for chord in chords]
            opening_fit = _OPENING_TONIC_WEIGHT * is_tonic[0] + _CLOSING_TONIC_WEIGHT * (is_tonic[-1] + any(is_tonic))
            return float(np.mean(fits)) + opening_fit

        tonics = range(12) if tonic is None else [tonic]
        return max((Key(candidate, minor) for candidate in tonics for minor in (False, True)), key=compute_fit)

    def __str__(self) -> str:
        return self.text
