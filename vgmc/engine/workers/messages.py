"""Every message on the workers' pipes. Requests go to a worker, after its init message; responses come back.

The imports are for type checking only, so that no worker loads another's libraries.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from vgmc.compose.protocol import ComposeRequest
    from vgmc.mood.types import LabelledExample, Mood
    from vgmc.perform.connections import ConnectionStates, OwnPort
    from vgmc.perform.events import Event, MidiEvent, Position
    from vgmc.perform.routing import MidiRouting, PortStatus
    from vgmc.perform.sequencer import SequencerConfig
    from vgmc.perform.sync.follower import SyncConfig
    from vgmc.perform.sync.transport import SyncStatus, TransportSample
    from vgmc.perform.timeline import ScheduledPassage
    from vgmc.pipeline.scheduler import ScheduledChange
    from vgmc.score.harmony import Chord
    from vgmc.score.notes import Style
    from vgmc.settings.parameters import Quantize
    from vgmc.vision.source import Source
    from vgmc.vision.types import Reading, VisionSettings


# From every worker to its supervisor


@dataclass(frozen=True)
class Heartbeat:
    pass


@dataclass(frozen=True)
class WorkerFailure:
    """Sent just before the worker exits. `traceback` is empty for a UserError."""

    reason: str
    traceback: str = ""


# The composer


@dataclass(frozen=True)
class ComposerInit:
    composer_name: str
    seed: int


@dataclass(frozen=True)
class ComposerUpdate:
    request: ComposeRequest
    quantize: Quantize
    is_looping: bool


@dataclass(frozen=True)
class ChangeReport:
    change: ScheduledChange | None


type ComposerRequest = ComposerUpdate | Position
type ComposerResponse = ScheduledPassage | ChangeReport


# The player


@dataclass(frozen=True, kw_only=True)
class PlayerInit:
    sequencer_config: SequencerConfig
    routing: MidiRouting
    sync_config: SyncConfig
    seed: int
    mood: Mood
    position: Position


@dataclass(frozen=True)
class Play:
    pass


@dataclass(frozen=True)
class Stop:
    pass


@dataclass(frozen=True)
class Panic:
    pass


@dataclass(frozen=True)
class ForceChord:
    chord: Chord | None
    beat: float


@dataclass(frozen=True)
class Hit:
    has_drums: bool


@dataclass(frozen=True)
class PortsConnected:
    port_names: frozenset[str]


@dataclass(frozen=True, kw_only=True)
class PlayerReport:
    position: Position
    sync_status: SyncStatus | None
    events: list[Event]
    lateness_seconds: list[float] = field(default_factory=list)
    midi_input: list[tuple[int, ...]] = field(default_factory=list)


type PlayerConfig = SequencerConfig | MidiRouting | SyncConfig
type PlayerCommand = Play | Stop | Panic | Hit | ForceChord
type PlayerRequest = PlayerConfig | PlayerCommand | ScheduledPassage | Mood | TransportSample | PortsConnected
type PlayerResponse = PlayerReport | PortStatus


# The patchbay


@dataclass(frozen=True)
class PatchbayInit:
    api: str
    client_name: str
    states: ConnectionStates


@dataclass(frozen=True)
class TrackPorts:
    ports: tuple[OwnPort, ...]


@dataclass(frozen=True)
class PlayerEnded:
    """The patchbay clears `has_stale_ports` once that player's ports are gone."""


@dataclass(frozen=True, kw_only=True)
class PatchbayReport:
    ports: tuple[OwnPort, ...] = ()
    states: ConnectionStates = field(default_factory=dict)
    tracked_names: frozenset[str] = frozenset()
    connected_names: frozenset[str] = frozenset()  # of the ports that have just gained a connection


type PatchbayRequest = TrackPorts | PlayerEnded


# Vision


@dataclass(frozen=True, kw_only=True)
class VisionConfig:
    """The init message, sent again when it changes. `source` never does: a new source gets a new process."""

    source: Source
    settings: VisionSettings
    is_paused: bool
    thumbnail_size: tuple[int, int] | None


@dataclass(frozen=True)
class Seek:
    seconds: float


@dataclass(frozen=True)
class AddExample:
    """Label the current frame with `mood`. The response is a LabelledExample or a VisionError."""

    mood: Mood


@dataclass(frozen=True)
class VisionReport:
    reading: Reading
    estimator_name: str
    seek_count: int  # of the Seek requests handled before `reading`


@dataclass(frozen=True)
class VisionError:
    text: str


type VisionRequest = VisionConfig | Seek | AddExample | PlayEvents
type VisionResponse = VisionReport | LabelledExample | VisionError


# The monitor


@dataclass(frozen=True)
class MonitorInit:
    device: str | None
    soundfont: str | None
    style: Style


@dataclass(frozen=True)
class PlayEvents:
    """Events that the player has sent. The monitor plays them; vision discounts their sound at its audio input."""

    events: list[MidiEvent]


@dataclass(frozen=True)
class SetVolume:
    volume: float


@dataclass(frozen=True)
class SetStyle:
    style: Style


@dataclass(frozen=True)
class MonitorReady:
    pass


type MonitorRequest = PlayEvents | SetVolume | SetStyle
