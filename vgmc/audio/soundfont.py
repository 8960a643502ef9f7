"""Renders MIDI through a SoundFont."""

import io
import os
import wave
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import midirenderer
import mido
import numpy as np

from vgmc.errors import UserError
from vgmc.files import parse_path
from vgmc.score.notes import CHANNELS, Track

SAMPLE_RATE = 48_000  # fixed by midirenderer
SAMPLE_VELOCITY = 96  # of the notes of `render_scale`
_HEADROOM = 3.0  # its 16-bit output clips, so tracks are attenuated by this factor and restored as floats
_MODULATION_CC = 1
_VOLUME_CC = 7
_PAN_CC = 10
_REVERB_CC = 91
_ALL_SOUND_OFF_CC = 120
_DEFAULT_VOLUME = 100
_MIN_VOLUME = 20
_SYSTEM_SOUNDFONT_PATHS = ("sounds/sf2/FluidR3_GM.sf2", "soundfonts/FluidR3_GM.sf2")  # Debian; Fedora and Arch

type Instrument = tuple[Track, int]  # with its program


class TrackMix(NamedTuple):
    pan: int  # CC 10
    reverb: int  # CC 91
    loudness_db: float  # of `reference_pitches`, played one after another
    reference_pitches: tuple[int, ...]
    note_seconds: float = 0.5  # of each; a pad needs longer to reach its level


# Tracks that play chords are set lower than those that play one note at a time.
MIX = {
    Track.DRUMS: TrackMix(pan=64, reverb=30, loudness_db=-32.0, reference_pitches=(36, 38, 42, 45)),
    Track.PIANO: TrackMix(pan=57, reverb=55, loudness_db=-29.0, reference_pitches=(55, 62, 69, 76)),
    Track.STRINGS: TrackMix(pan=82, reverb=75, loudness_db=-31.0, reference_pitches=(57, 64, 72), note_seconds=1.5),
    Track.BASS: TrackMix(pan=64, reverb=8, loudness_db=-29.0, reference_pitches=(31, 36, 40, 45)),
    Track.GUITAR: TrackMix(pan=38, reverb=55, loudness_db=-32.0, reference_pitches=(50, 57, 64, 71)),
    Track.MELODY: TrackMix(pan=64, reverb=65, loudness_db=-26.0, reference_pitches=(65, 70, 76, 81)),
}


def find_soundfont(soundfont: str | Path | None = None) -> Path:
    """Return the validated path `soundfont`.

    `builtin` is TimGM6mb, which comes with pretty_midi. None is FluidR3 if the system has it, or else `builtin`."""
    if soundfont is None:
        directories = (os.environ.get("XDG_DATA_DIRS") or "/usr/local/share:/usr/share").split(os.pathsep)
        paths = (Path(directory, name) for directory in directories for name in _SYSTEM_SOUNDFONT_PATHS)
        soundfont = next((path for path in paths if path.is_absolute() and os.access(path, os.R_OK)), "builtin")
    if soundfont == "builtin":
        package = find_spec("pretty_midi")  # importing it would take a second
        if package is None or package.origin is None:
            raise UserError("The default SoundFont is missing. Install pretty_midi again, or set soundfont.")
        return Path(package.origin).with_name("TimGM6mb.sf2")
    path = parse_path(soundfont)
    try:
        with path.open("rb") as file:
            header = file.read(12)
    except OSError as error:
        raise UserError(f"Cannot read the SoundFont {path}: {error.strerror}. Give an .sf2 file.") from error
    if header[:4] + header[8:] != b"RIFFsfbk":
        raise UserError(f"{path} is not a SoundFont. Give an .sf2 file.")
    return path


def synthesize(file: mido.MidiFile, soundfont: Path) -> np.ndarray:
    """Render `file` unmodified, up to its last event. Return int16 [frames, 2]."""
    content = io.BytesIO()
    file.save(file=content)
    try:
        rendered = midirenderer.render_wave_from(soundfont.read_bytes(), content.getvalue())
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # a panic in Rust is not an Exception
        raise UserError(f"Cannot play the SoundFont {soundfont}: it is damaged or compressed. Try another.") from error
    with wave.open(io.BytesIO(rendered)) as audio:
        return np.frombuffer(audio.readframes(audio.getnframes()), "<i2").reshape(-1, 2)


def render_audio(
    midi: Path | bytes,
    tracks: Collection[Track] = tuple(Track),
    soundfont: str | Path | None = None,
    tail_seconds: float = 2.0,
) -> np.ndarray:
    """Render `tracks` of `midi`, a file that vgmc wrote, as float32 [frames, 2] at SAMPLE_RATE.

    Any choice of tracks gives the same length and level, so stems can be summed. Nothing is normalised or
    limited: a loud passage can exceed 1.
    """
    file = mido.MidiFile(file=io.BytesIO(midi if isinstance(midi, bytes) else midi.read_bytes()))
    end_tick = max(sum(message.time for message in track) for track in file.tracks)
    tempos = [message.tempo for message in file.tracks[0] if message.type == "set_tempo"]
    tail_ticks = mido.second2tick(tail_seconds, file.ticks_per_beat, tempos[-1] if tempos else 500_000)
    tail = mido.MidiTrack([mido.Message("note_off", time=end_tick + tail_ticks)])
    soundfont_path = find_soundfont(soundfont)
    instruments = tuple(
        (Track(track.name), message.program)
        for track in file.tracks[1:]
        if track.name in MIX
        for message in track
        if message.type == "program_change"
    )
    volumes = compute_volumes(soundfont_path, instruments)
    mixed_tracks = (_apply_mix(track, volumes) for track in file.tracks[1:] if track.name in tracks)
    # The synthesiser sums the time between events, so its length can vary by a frame with the tracks.
    duration = mido.MidiFile(ticks_per_beat=file.ticks_per_beat, tracks=[file.tracks[0], tail]).length
    file.tracks = [file.tracks[0], *mixed_tracks, tail]
    samples = synthesize(file, soundfont_path)
    output = np.zeros((round(duration * SAMPLE_RATE), 2), np.float32)
    np.multiply(samples[: len(output)], np.float32(_HEADROOM / 2**15), out=output[: len(samples)])
    return output


def render_scale(
    soundfont: Path,
    track: Track,
    pitches: Sequence[int],
    seconds: float,
    gap_seconds: float,
    *,
    program: int = 0,
    volume: int = _DEFAULT_VOLUME,
) -> np.ndarray:
    """Render each of `pitches` for `seconds` plus `gap_seconds`, with no reverb: int16 [frames, 2]."""
    messages = _build_scale((track, program), pitches, seconds, gap_seconds, volume)
    return _synthesize_messages(messages, soundfont, len(pitches) * (seconds + gap_seconds))


def compute_volumes(soundfont: Path, instruments: Iterable[Instrument]) -> dict[Instrument, int]:
    """Return the CC 7 value that brings each of `instruments` to its track's loudness in MIX, less the headroom.

    It is measured, because one program's level differs by up to 7 dB between SoundFonts."""
    instruments = list(dict.fromkeys(instruments))
    if not instruments:
        return {}
    scales = [
        _build_scale((track, program), MIX[track].reference_pitches, MIX[track].note_seconds, 0.0, _DEFAULT_VOLUME)
        for track, program in instruments
    ]
    end_seconds = np.cumsum([len(MIX[track].reference_pitches) * MIX[track].note_seconds for track, _ in instruments])
    audio = _synthesize_messages([message for scale in scales for message in scale], soundfont, end_seconds[-1])
    segments = np.split(audio / 2**15, np.round(end_seconds[:-1] * SAMPLE_RATE).astype(int))
    volumes = {}
    for instrument, segment in zip(instruments, segments, strict=True):
        gain = 10 ** ((MIX[instrument[0]].loudness_db - compute_loudness(segment)) / 20) / _HEADROOM
        volumes[instrument] = min(127, max(_MIN_VOLUME, round(_DEFAULT_VOLUME * gain**0.5)))
    return volumes


def compute_loudness(samples: np.ndarray) -> float:
    """Return the loudness in dB of [frames, 2] `samples`, with an approximation of BS.1770's K-weighting."""
    squared_hz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE) ** 2
    weights = (squared_hz / (squared_hz + 38**2)) ** 2 * (1 + 1.5 * squared_hz**2 / (squared_hz**2 + 1700**4))
    powers = np.abs(np.fft.rfft(samples, axis=0)) ** 2 * 2 / len(samples) ** 2
    return float(10 * np.log10(weights @ powers.sum(axis=1) + 1e-12))


def _build_scale(
    instrument: Instrument, pitches: Sequence[int], seconds: float, gap_seconds: float, volume: int
) -> list[mido.Message]:
    """Return the messages of a scale, timed in milliseconds."""
    track, program = instrument
    channel = CHANNELS[track] - 1
    messages = [
        mido.Message("program_change", channel=channel, program=program),
        mido.Message("control_change", channel=channel, control=_VOLUME_CC, value=volume),
        mido.Message("control_change", channel=channel, control=_REVERB_CC, value=0),
    ]
    for pitch in pitches:
        messages += [
            mido.Message("note_on", channel=channel, note=pitch, velocity=SAMPLE_VELOCITY),
            mido.Message("control_change", channel=channel, control=_ALL_SOUND_OFF_CC, time=round(1000 * seconds)),
            mido.Message("note_off", channel=channel, note=pitch, time=round(1000 * gap_seconds)),
        ]
    return messages


def _synthesize_messages(messages: list[mido.Message], soundfont: Path, seconds: float) -> np.ndarray:
    track = mido.MidiTrack([*messages, mido.Message("note_off", time=100)])
    return synthesize(mido.MidiFile(ticks_per_beat=500, tracks=[track]), soundfont)[: round(seconds * SAMPLE_RATE)]


def _apply_mix(midi_track: mido.MidiTrack, volumes: Mapping[Instrument, int]) -> mido.MidiTrack:
    """Return `midi_track` with the volume, pan and reverb after each program change, and its modulation zeroed."""
    track = Track(midi_track.name)
    mixed = mido.MidiTrack()
    for message in midi_track:
        # CC 1 is dynamics to a sample library, but vibrato to a General MIDI SoundFont.
        mixed.append(message.copy(value=0) if message.is_cc(_MODULATION_CC) else message)
        if message.type == "program_change":
            levels = {
                _VOLUME_CC: volumes[track, message.program],
                _PAN_CC: MIX[track].pan,
                _REVERB_CC: MIX[track].reverb,
            }
            mixed += [
                mido.Message("control_change", channel=message.channel, control=number, value=value)
                for number, value in levels.items()
            ]
    return mixed
