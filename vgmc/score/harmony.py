"""Keys and chords, and their estimation from pitch-class weights."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from vgmc.errors import UserError

_NAMES = ("C", "Db", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
_MINOR_NAMES = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "G#", "A", "Bb", "B")
_TRIADS = {"": (0, 4, 7), "m": (0, 3, 7), "sus4": (0, 5, 7), "dim": (0, 3, 6)}
NO_CHORD = 12 * len(_TRIADS)
_QUALITIES = _TRIADS | {
    "5": (0, 7),
    "sus2": (0, 2, 7),
    "aug": (0, 4, 8),
    "6": (0, 4, 7, 9),
    "m6": (0, 3, 7, 9),
    "6/9": (0, 4, 7, 9, 2),
    "7": (0, 4, 7, 10),
    "maj7": (0, 4, 7, 11),
    "m7": (0, 3, 7, 10),
    "mmaj7": (0, 3, 7, 11),
    "m7b5": (0, 3, 6, 10),
    "dim7": (0, 3, 6, 9),
    "7sus4": (0, 5, 7, 10),
    "7b5": (0, 4, 6, 10),
    "7#5": (0, 4, 8, 10),
    "7b9": (0, 4, 7, 10, 1),
    "7#9": (0, 4, 7, 10, 3),
    "add9": (0, 4, 7, 2),
    "madd9": (0, 3, 7, 2),
    "9": (0, 4, 7, 10, 2),
    "maj9": (0, 4, 7, 11, 2),
    "m9": (0, 3, 7, 10, 2),
    "11": (0, 5, 7, 10, 2),
    "m11": (0, 3, 7, 10, 5),
    "13": (0, 4, 7, 10, 9),
}
# Other spellings of a quality, as regular expressions with their replacements, applied in order.
_QUALITY_SPELLINGS = (
    (r"[()]", ""),
    (r"(?i:maj(or)?)|M(?![iI])|[Δ△](?=\d)", "maj"),
    (r"[Δ△]", "maj7"),
    (r"^((?i:min(or)?|mi)|-)", "m"),
    (r"^maj$", ""),
    (r"^[°o]", "dim"),
    (r"^[øØ]7?$", "m7b5"),
    (r"^(\+|aug)7$", "7#5"),
    (r"^\+", "aug"),
    (r"sus$", "sus4"),
    (r"add2|^2$", "add9"),
)
_MAJOR_INTERVALS = (0, 2, 4, 5, 7, 9, 11)
_MODE_DEGREES = {"dorian": 1, "phrygian": 2, "lydian": 3, "mixolydian": 4, "aeolian": 5, "locrian": 6}
_NOTE_PATTERN = r"([A-Ga-g])([#♯b♭]?)"
_LINE_OF_FIFTHS = [letter + accidental for accidental in ("b", "", "#") for letter in "FCGDAEB"]
# Roots are spelt from 12 consecutive fifths, starting this many fifths from a major tonic, or one fewer from a minor
# tonic. In C major, major chords run from Db to F#, minor chords from Eb to G#, and diminished chords from F to A#.
_MIN_ROOT_FIFTHS = {"": -5, "sus4": -5, "m": -3, "dim": -1}


@dataclass(frozen=True, slots=True)
class Key:
    tonic: int = 0  # pitch class, with C as 0
    minor: bool | None = False  # None, in a request, lets valence select the mode
    church_mode: str = ""  # such as "dorian"; `minor` then says whether its third is minor

    @classmethod
    def parse(cls, text: str) -> Key:
        """Parse `F# minor`, `Bbm`, `D dorian`, or a bare tonic such as `E`. Raises UserError for any other `text`."""
        modes = "|".join(("m", "min", "minor", "maj", "major", "ionian", *_MODE_DEGREES))
        match = re.fullmatch(rf"([a-g])[ -]?(#|♯|sharp|b|♭|flat)?[ -]?({modes})?", text.strip().lower())
        if not match:
            raise UserError(f"{text!r} is not a key. Write it like C, F# minor, Bb major or D dorian.")
        letter, accidental, mode = match.groups()
        tonic = _parse_pitch_class(letter, accidental)
        if mode in _MODE_DEGREES:
            return cls(tonic, cls(church_mode=mode).intervals[2] == 3, mode)
        return cls(tonic, None if not mode else not (mode.startswith(("maj", "ion")) or text.strip().endswith("M")))

    @classmethod
    def from_signature(cls, signature: str) -> Key:
        """Return the major or minor key that a MIDI key signature such as `F#m` names."""
        return cls.parse(signature if signature.endswith("m") else f"{signature} major")

    @property
    def intervals(self) -> tuple[int, ...]:
        """The semitones from the tonic to each degree. A minor key has its natural scale."""
        degree = _MODE_DEGREES.get(self.church_mode, 5 if self.minor else 0)
        return tuple(sorted((interval - _MAJOR_INTERVALS[degree]) % 12 for interval in _MAJOR_INTERVALS))

    def get_triad(self, degree: int) -> Chord:
        """Return the diatonic triad on `degree`, which counts from 0."""
        root, third, fifth = (self.intervals[(degree + step) % 7] for step in (0, 2, 4))
        tones = (0, (third - root) % 12, (fifth - root) % 12)
        return Chord((self.tonic + root) % 12, next(name for name, triad in _TRIADS.items() if triad == tones))

    @property
    def relative(self) -> Key:
        """The relative major or minor key."""
        return Key((self.tonic + (3 if self.minor else -3)) % 12, not self.minor)

    @property
    def signature(self) -> str:
        """The key's name in a MIDI key signature, such as `F#m`. A church mode has that of its parent scale."""
        tonic = self.tonic
        if self.church_mode:
            tonic = (tonic - _MAJOR_INTERVALS[_MODE_DEGREES[self.church_mode]] - (3 if self.minor else 0)) % 12
        return _MINOR_NAMES[tonic] + "m" if self.minor else _NAMES[tonic]

    def __str__(self) -> str:
        mode = self.church_mode or {None: "", False: "major", True: "minor"}[self.minor]
        return f"{(_MINOR_NAMES if self.minor else _NAMES)[self.tonic]} {mode}".strip()


@dataclass(frozen=True, slots=True)
class Chord:
    root: int
    quality: str = ""
    bass: int | None = None  # the pitch class under a slash chord

    @classmethod
    def parse(cls, text: str) -> Chord:
        """Parse a symbol such as `Am`, `Bbmaj7` or `G/B`. Raises UserError for any other `text`."""
        match = re.fullmatch(rf"{_NOTE_PATTERN}(.*?)(?:/{_NOTE_PATTERN})?", text)
        if not match:
            raise UserError(f"{text!r} is not a chord. Write it like Am, Fmaj7, G/B or VI.")
        letter, accidental, quality, bass_letter, bass_accidental = match.groups()
        bass = _parse_pitch_class(bass_letter, bass_accidental) if bass_letter else None
        return cls(_parse_pitch_class(letter, accidental), parse_quality(quality, text), bass)

    @classmethod
    def from_index(cls, index: int, transpose: int = 0) -> Chord | None:
        return None if index == NO_CHORD else cls((index + transpose) % 12, list(_TRIADS)[index // 12])

    @classmethod
    def from_pitches(cls, pitches: Collection[int]) -> Chord:
        """Return the chord that best matches the MIDI `pitches`, in any inversion. Ties favour the lowest as root."""
        pitch_classes = {pitch % 12 for pitch in pitches}
        lowest = min(pitches) % 12

        def compute_cost(chord: Chord) -> float:
            tones = set(chord.pitch_classes)
            omission_cost = sum(0.4 if (tone - chord.root) % 12 == 7 else 1 for tone in tones - pitch_classes)
            return 2 * len(pitch_classes - tones) + omission_cost + (0 if chord.root == lowest else 0.3)

        return min((cls(root, quality) for quality in _QUALITIES for root in sorted(pitch_classes)), key=compute_cost)

    @property
    def pitch_classes(self) -> tuple[int, ...]:
        """The root, third, fifth and extensions, in that order, and then a slash bass that is none of them."""
        tones = tuple((self.root + interval) % 12 for interval in _QUALITIES[self.quality])
        return tones if self.bass is None or self.bass in tones else (*tones, self.bass)

    def to_index(self, transpose: int = 0) -> int:
        """Return the index of the nearest triad. A sus2 chord is the sus4 chord on its fifth."""
        if self.quality == "sus2":
            return Chord(self.root + 7, "sus4").to_index(transpose)
        intervals = set(_QUALITIES[self.quality][:3])
        triad_index = int(np.argmax([len(intervals.intersection(triad)) for triad in _TRIADS.values()]))
        return 12 * triad_index + (self.root - transpose) % 12

    def format_symbol(self, key: Key) -> str:
        """Return the chord symbol as spelt in `key`: C# in F# minor, Db in F minor. Double accidentals are avoided."""
        tonic_index = _LINE_OF_FIFTHS.index(key.signature.removesuffix("m"))
        triad = list(_TRIADS)[self.to_index() // 12]
        root_index = _spell_pitch_class(self.root, tonic_index + _MIN_ROOT_FIFTHS[triad] - (1 if key.minor else 0))
        symbol = _LINE_OF_FIFTHS[root_index] + self.quality
        return (
            symbol
            if self.bass is None
            else f"{symbol}/{_LINE_OF_FIFTHS[_spell_pitch_class(self.bass, root_index - 6)]}"
        )


def parse_quality(text: str, symbol: str) -> str:
    """Return the standard spelling of the quality `text`. Raises UserError, naming `symbol`, for an unknown one."""
    quality = text.replace("♭", "b").replace("♯", "#")
    for pattern, replacement in _QUALITY_SPELLINGS:
        quality = re.sub(pattern, replacement, quality)
    if quality.lower() not in _QUALITIES:
        raise UserError(
            f"the chord {symbol!r} has an unknown quality. Use one of: {', '.join(filter(None, _QUALITIES))}."
        )
    return quality.lower()


def _parse_pitch_class(letter: str, accidental: str | None) -> int:
    shift = 0 if not accidental else 1 if accidental in ("#", "♯", "sharp") else -1
    return (_NAMES.index(letter.upper()) + shift) % 12


def _spell_pitch_class(pitch_class: int, min_index: int) -> int:
    """Return the index of `pitch_class` among the 12 entries of _LINE_OF_FIFTHS from `min_index`."""
    min_index = min(max(min_index, 0), len(_LINE_OF_FIFTHS) - 12)
    fifths_above_c = 7 * pitch_class  # modulo 12, multiplying by 7 converts semitones to fifths
    return min_index + (_LINE_OF_FIFTHS.index("C") + fifths_above_c - min_index) % 12


def _rotate_to_all_roots(profiles: np.ndarray) -> np.ndarray:
    return np.array([np.roll(profile, root) for profile in profiles for root in range(12)], np.float32)


def _standardize(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(-1, keepdims=True)
    return centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-9)


# [48, 12]; a chord's index is 12 × quality + root.
CHORD_TONES = _rotate_to_all_roots(np.array([np.isin(np.arange(12), tones) for tones in _TRIADS.values()]))
SCALES = _rotate_to_all_roots(np.array([[1, 0, 1, 0, 1, 1, 0, 1, 0, 1, 0, 1]]))
MODE_TONES = SCALES[[0, 3]]  # C major and C minor
_NATURAL_MINOR_SCALES = np.roll(SCALES, -3, axis=0)
_HARMONIC_MINOR_SCALES = _rotate_to_all_roots(np.array([[1, 0, 1, 1, 0, 1, 0, 1, 1, 0, 0, 1]]))
_OPENING_CHORD_WEIGHT = 0.3
# Krumhansl and Kessler's probe-tone profiles: 12 major keys, then 12 minor.
_KEY_PROFILES = _standardize(
    _rotate_to_all_roots(
        np.array(
            [
                [6.35, 2.23, 3.48, 2.33, 4.38, 4.09, 2.52, 5.19, 2.39, 3.66, 2.29, 2.88],
                [6.33, 2.68, 3.52, 5.38, 2.60, 3.53, 2.54, 4.75, 3.98, 2.69, 3.34, 3.17],
            ]
        )
    )
)


def compute_key_fits(chroma: np.ndarray) -> np.ndarray:
    """Return the correlation of [..., 12] `chroma` with each key profile: [..., 24]."""
    return _standardize(chroma) @ _KEY_PROFILES.T


def compute_chord_fits(chroma: np.ndarray) -> np.ndarray:
    """Return the fraction of [..., 12] `chroma` that lies on each chord's tones: [..., 48]."""
    return chroma @ CHORD_TONES.T / (chroma.sum(-1, keepdims=True) + 1e-9)


def match_chords(chroma: np.ndarray, bass: np.ndarray, key_chroma: np.ndarray) -> np.ndarray:
    """Return a chord index for each row of `chroma`. `bass` favours roots; `key_chroma` decides a missing third."""
    roots = np.tile(bass / (bass.sum(-1, keepdims=True) + 1e-9), len(_TRIADS))
    quality_costs = np.repeat([0.0, 0.0, 0.14, 0.1], 12)
    scores = compute_chord_fits(chroma) + 0.15 * roots + 0.1 * compute_chord_fits(key_chroma) - quality_costs
    return np.where(chroma.any(-1), scores.argmax(-1), NO_CHORD)


def estimate_bar_keys(chroma: np.ndarray, change_cost: float = 3.0) -> np.ndarray:
    """Return a key index for each bar of [bars, 12] `chroma`, where each modulation costs `change_cost`."""
    return _decode_keys(_score_keys(chroma, minor_scales=_NATURAL_MINOR_SCALES[None]), change_cost)


def estimate_opening_key(chroma: np.ndarray, bar_count: int) -> Key:
    """Return the prevailing key of the first `bar_count` bars of [bars, 12] `chroma`. Later bars add evidence.

    A short excerpt is easily read in its dominant. So, unlike `estimate_bar_keys`, this compresses the weight of a
    held or repeated note, accepts a minor key's leading note, and favours the key of the first bar's chord.
    """
    chroma = np.sqrt(chroma)
    scores = _score_keys(chroma, minor_scales=np.array([_NATURAL_MINOR_SCALES, _HARMONIC_MINOR_SCALES]))
    scores += _OPENING_CHORD_WEIGHT * compute_chord_fits(chroma[0])[:24]
    key_index = Counter(_decode_keys(scores, change_cost=3.0)[:bar_count].tolist()).most_common(1)[0][0]
    return Key(key_index % 12, key_index >= 12)


def _score_keys(chroma: np.ndarray, minor_scales: np.ndarray) -> np.ndarray:
    """Return [bars, 24] key scores over four-bar windows. A minor key takes its best of [forms, 12, 12] scales."""
    fractions = chroma / (chroma.sum(-1, keepdims=True) + 1e-9)
    padded = np.pad(fractions, ((1, 2), (0, 0)))
    windows = np.mean([padded[offset : offset + len(fractions)] for offset in range(4)], axis=0)
    minor_fractions = np.max([windows @ scales.T for scales in minor_scales], axis=0)
    # The profiles alone confuse a key with its dominant; the scale tells them apart.
    return compute_key_fits(windows) + 1.5 * np.hstack([windows @ SCALES.T, minor_fractions])


def _decode_keys(scores: np.ndarray, change_cost: float) -> np.ndarray:
    """Return the Viterbi path through [bars, 24] `scores`, where each modulation costs `change_cost`."""
    totals = np.zeros_like(scores)
    for bar, bar_scores in enumerate(scores):
        totals[bar] = bar_scores + np.maximum(totals[bar - 1], totals[bar - 1].max() - change_cost)
    keys = np.full(len(scores), totals[-1].argmax())
    for bar in range(len(scores) - 2, -1, -1):
        is_unchanged = totals[bar, keys[bar + 1]] >= totals[bar].max() - change_cost
        keys[bar] = keys[bar + 1] if is_unchanged else totals[bar].argmax()
    return keys
