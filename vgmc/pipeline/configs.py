"""Converts `Settings` to the configuration of each component."""

import secrets

from vgmc.compose.protocol import ComposeRequest
from vgmc.mood.types import Mood
from vgmc.perform.routing import MidiRouting, Route
from vgmc.perform.sequencer import SequencerConfig, TrackConfig
from vgmc.perform.sync.follower import SyncConfig
from vgmc.score.notes import STYLE_PROGRAMS, Track
from vgmc.score.primer import Primer, load_primer
from vgmc.score.progression import Progression
from vgmc.score.theme import Theme, load_theme
from vgmc.settings.parameters import Settings
from vgmc.vision.types import VisionSettings

_MELODY_TRACKS: dict[str, Track | None] = {"auto": None, "separate": Track.MELODY, **{track: track for track in Track}}


def resolve_seed(*candidates: int | None) -> int:
    """Return the first of `candidates` that is not None, or else a random seed."""
    return next((seed for seed in candidates if seed is not None), secrets.randbelow(10**6))


def build_vision_settings(settings: Settings, *, loop: bool = False) -> VisionSettings:
    return VisionSettings(
        vision=settings.vision,
        region=settings.region,
        loop=loop,
        examples=settings.examples,
        ca_file=settings.ca_file,
        audio=settings.audio,
    )


def load_selected_primer(settings: Settings) -> Primer | None:
    """Read the primer that `settings` selects from its file, or return None if none is selected."""
    return load_primer(settings.primer, settings.primer_start, settings.primer_bars) if settings.primer else None


def load_selected_theme(settings: Settings) -> Theme | None:
    """Read the theme that `settings` selects from its file, or return None if none is selected."""
    return load_theme(settings.theme) if settings.theme else None


def build_compose_request(
    settings: Settings, mood: Mood, primer: Primer | None, end_beat: float | None = None, theme: Theme | None = None
) -> ComposeRequest:
    sequencer_config = build_sequencer_config(settings)
    return ComposeRequest(
        mood,
        style=settings.style,
        melody_track=_MELODY_TRACKS[settings.melody_track],
        primer=primer,
        key=settings.key,
        metre=settings.metre,
        bpm=settings.tempo,
        temperature=settings.temperature,
        guidance=settings.guidance,
        transition=settings.transition,
        end_beat=end_beat,
        chords=settings.chords if isinstance(settings.chords, Progression) else None,
        theme=theme,
        held_tracks=frozenset(track for track, track_settings in settings.tracks.items() if track_settings.hold),
        muted_tracks=frozenset(track for track in settings.active_tracks if not sequencer_config.is_audible(track)),
    )


def build_sequencer_config(settings: Settings) -> SequencerConfig:
    track_configs = {
        track: TrackConfig(
            mute=track_settings.mute,
            solo=track_settings.solo,
            gain=track_settings.gain,
            low=track_settings.low,
            high=track_settings.high,
            transpose=track_settings.transpose,
        )
        for track, track_settings in settings.tracks.items()
        if track in settings.active_tracks
    }
    return SequencerConfig(
        track_configs,
        humanize=settings.humanize,
        bpm=settings.tempo,
        dynamics_cc=settings.dynamics_cc,
        expression_cc=settings.expression_cc,
        brightness_cc=settings.brightness_cc,
        sustain_pedal=settings.sustain_pedal,
        swells=settings.swells,
        velocity_shaping=settings.velocity_shaping,
        style=settings.style,
        chord_markers=settings.chord_markers,
        section_markers=settings.section_markers,
    )


def build_midi_routing(settings: Settings) -> MidiRouting:
    routes = {
        track: Route(
            channel=track_settings.channel,
            port=track_settings.port or settings.midi_out,
            delay_ms=track_settings.delay_ms,
            program=(
                STYLE_PROGRAMS[settings.style][track]
                if track_settings.program is None and settings.send_programs
                else track_settings.program
            ),
            volume=track_settings.volume,
            notes=dict(settings.drum_map) if track == Track.DRUMS else {},
        )
        for track, track_settings in settings.tracks.items()
        if track in settings.active_tracks
    }
    return MidiRouting(
        routes,
        name=settings.name,
        api=settings.midi_api,
        inputs=settings.midi_in,
        is_one_port=settings.one_port,
        sends_clock=settings.send_clock,
        clock_port=settings.clock_port or settings.midi_out,
    )


def build_sync_config(settings: Settings) -> SyncConfig:
    """Playback runs early by the largest negative track delay, so that the other tracks stay on the grid."""
    return SyncConfig(settings.sync, settings.latency_ms / 1000 + build_midi_routing(settings).base_delay_seconds)
