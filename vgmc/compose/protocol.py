"""The interface between the scheduler and any composer."""

from dataclasses import dataclass
from typing import Literal, Protocol

from vgmc.mood.types import Mood
from vgmc.score.harmony import Chord, Key
from vgmc.score.notes import TEMPO_GLIDE_SECONDS, Bar, Metre, Note, Style, Track
from vgmc.score.primer import Primer
from vgmc.score.progression import Progression
from vgmc.score.quantized import Part
from vgmc.score.theme import Theme

REWIND_BEATS = 16  # maximum distance of a rewind
_RESTART_DISTANCE = 0.05


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """What a request fixes in the bar that is being composed. The composer chooses the rest around it."""

    chords: tuple[Chord | None, Chord | None] = (None, None)  # of each half of the bar
    fixed_parts: frozenset[Part] = frozenset()  # these play only their notes in `notes`
    notes: tuple[Note, ...] = ()  # with `start_beat` counted from the bar line
    required_parts: frozenset[Part] = frozenset()
    silent_parts: frozenset[Part] = frozenset()


@dataclass(frozen=True)
class ComposeRequest:
    """Mood, style, sampling parameters, constraints and mutes apply immediately, and the rest from the next bar."""

    mood: Mood
    style: Style = "band"
    primer: Primer | None = None
    key: Key | None = None  # None follows the primer and the mood
    opening_key: Key | None = None  # of the music that this composer takes over from; its first bar stays in it
    metre: Metre | None = None  # None follows the primer
    bpm: float | None = None  # a tempo that the user or a DAW imposes
    temperature: float = 1.0
    guidance: float = 1.0
    transition: Literal["flow", "restart"] = "flow"
    end_beat: float | None = None  # cadence so as to finish here, or as soon after as the bar lines allow
    variation: int = 0  # added to the seed sequence: another value gives other notes from the same position
    constraints: Constraints = Constraints()
    chords: Progression | None = None
    theme: Theme | None = None
    melody_track: Track | None = None  # None leaves it to the style
    held_tracks: frozenset[Track] = frozenset()  # these repeat their last phrase
    muted_tracks: frozenset[Track] = frozenset()  # still composed, so that unmuting is instant, but never alone
    track_variation: tuple[Track, int] | None = None  # a new value varies that track, while the others repeat a phrase
    is_urgent: bool = False  # playback is waiting, so a composer that is slow for each note returns only a sixteenth

    @property
    def effective_metre(self) -> Metre:
        theme_metre = self.theme.metres[-1] if self.theme else Metre()
        return self.metre or (self.primer.metre if self.primer else theme_metre)

    def requires_restart(self, mood: Mood) -> bool:
        """Return whether a piece that was composed for `mood` must restart under this request."""
        return self.transition == "restart" and self.mood.compute_distance(mood) >= _RESTART_DISTANCE


@dataclass(frozen=True)
class Passage:
    """The notes that start in [start_beat, end_beat), sorted by start. They may end after `end_beat`."""

    start_beat: float
    end_beat: float
    notes: tuple[Note, ...]
    bpm: float  # target tempo
    bar: Bar | None  # None from a composer that has no bars
    final: bool = False  # the last passage of a cadence; the next call starts a new piece on the next bar line
    glide_seconds: float = TEMPO_GLIDE_SECONDS  # time constant of the change to `bpm`; 0 applies it immediately


class Composer(Protocol):
    def compose(self, request: ComposeRequest) -> Passage:
        """Return the passage up to the next pulse or bar line, or less if urgent. The first starts at beat 0."""

    def rewind(self, beat: float) -> None:
        """Discard the notes that start at or after `beat`, a multiple of a sixteenth, and continue from there."""
