"""Splits a MIDI file into one track for each source track and channel, and resolves each channel's setup.

symusic, which pairs the notes, discards channel numbers and system exclusive messages, scopes a program to its track,
rejects SMPTE time, and misreads running status after a system exclusive message. This pass supplies all of those.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum, auto

import numpy as np
from mido.midifiles.meta import encode_variable_int

_NOTE_ON = 0x90
_CONTROL_CHANGE = 0xB0
_PROGRAM_CHANGE = 0xC0
_META = 0xFF
_TRACK_NAME = 0x03
_PORT = 0x21
_END_OF_TRACK = 0x2F
_SET_TEMPO = 0x51
_MAX_DELTA_TICKS = 2**28 - 1
_MAX_TICK = 2**31 - 1
_SMPTE_TICKS_PER_BEAT = 960
_GM_DRUM_CHANNEL = 9
_GM2_DRUM_BANK = 120
_GM2_MELODIC_BANK = 121
_XG_DRUM_BANK = 127
_XG_MESSAGE = re.compile(rb"\x43[\x10-\x1f]\x4c")
_XG_PART_MODE = re.compile(rb"\x43[\x10-\x1f]\x4c\x08([\x00-\x0f])\x07([\x00-\x05])")
_GS_RHYTHM_PART = re.compile(rb"\x41[\x00-\x7f]\x42\x12\x40([\x10-\x1f])\x15([\x00-\x02])")
_GS_BLOCK_CHANNELS = (9, *range(9), *range(10, 16))

type _Event = tuple[int, int, int, int]  # tick, status and two data bytes
type _MetaEvent = tuple[int, int, bytes]  # tick, type and data


class ChannelMode(Enum):
    """What a channel's number, bank and system exclusive messages specify about it."""

    MELODIC = auto()
    DRUMS = auto()
    DEFAULT_DRUMS = auto()  # channel 10 with no other setup: drums only if the file follows General MIDI
    AMBIGUOUS_BANK = auto()  # bank 127 with no XG message: drums in XG, melodic in GS


@dataclass(frozen=True, kw_only=True)
class ChannelSetup:
    track_index: int
    track_name: str
    is_name_title: bool  # in a single-track file, `track_name` names the song
    has_program: bool
    mode: ChannelMode


@dataclass
class _SourceTrack:
    name: str = ""
    port: int = 0
    events: defaultdict[int, list[_Event]] = field(default_factory=lambda: defaultdict(list))  # by channel
    meta_events: list[_MetaEvent] = field(default_factory=list)
    sysex_messages: list[bytes] = field(default_factory=list)


def split_channels(content: bytes) -> tuple[bytes, list[ChannelSetup]]:
    """Return `content` as a type 1 file timed in beats, and the setups that its track names are indices of.

    Raises ValueError or IndexError if `content` is truncated or malformed.
    """
    tracks = [_parse_track(chunk) for chunk in _find_track_chunks(content)]
    division = int.from_bytes(content[12:14])
    if division >= 0x8000:
        _convert_smpte_ticks(tracks, division)
        division = _SMPTE_TICKS_PER_BEAT
    sysex_messages = [message for track in tracks for message in track.sysex_messages]
    part_modes = _parse_part_modes(sysex_messages)
    is_xg = any(_XG_MESSAGE.match(message) for message in sysex_messages)
    note_channels = [
        (track_index, channel)
        for track_index, track in enumerate(tracks)
        for channel, events in sorted(track.events.items())
        if any(event[1] & 0xF0 == _NOTE_ON for event in events)
    ]
    shared_events = _collect_shared_setup_events(tracks, set(note_channels))
    chunks = [_encode_meta_events([event for track in tracks for event in track.meta_events])]
    setups = []
    for index, (track_index, channel) in enumerate(note_channels):
        track = tracks[track_index]
        events = np.array(track.events[channel], np.int64)
        if (track.port, channel) in shared_events:
            events = _inherit_setup_events(events, shared_events[track.port, channel])
        chunks.append(_encode_meta_events([(0, _TRACK_NAME, str(index).encode())]) + _encode_events(events))
        setup = ChannelSetup(
            track_index=track_index,
            track_name=track.name,
            is_name_title=len(tracks) == 1,
            has_program=bool(_is_program_change(events).any()),
            mode=part_modes.get(channel) or _get_channel_mode(channel, _find_bank(events), is_xg),
        )
        setups.append(setup)
    if len(chunks) > 0xFFFF:
        raise ValueError(f"{len(chunks)} tracks do not fit in a MIDI file")
    header = b"MThd" + (6).to_bytes(4) + (1).to_bytes(2) + len(chunks).to_bytes(2) + division.to_bytes(2)
    chunks = [chunk + bytes((0, _META, _END_OF_TRACK, 0)) for chunk in chunks]
    return header + b"".join(b"MTrk" + len(chunk).to_bytes(4) + chunk for chunk in chunks), setups


def _find_track_chunks(content: bytes) -> list[bytes]:
    """Return the data of each MTrk chunk, up to the header's track count, which real files overstate."""
    chunks: list[bytes] = []
    offset = 0
    while offset + 8 <= len(content) and len(chunks) < int.from_bytes(content[10:12]):
        end = offset + 8 + int.from_bytes(content[offset + 4 : offset + 8])
        if end > len(content):
            raise ValueError(f"the chunk at byte {offset} ends past the end of the file")
        if content.startswith(b"MTrk", offset):
            chunks.append(content[offset + 8 : end])
        offset = end
    if not chunks:
        raise ValueError("the file has no track chunk")
    return chunks


def _read_variable_int(data: bytes, offset: int) -> tuple[int, int]:
    """Return the variable-length quantity at `offset`, and the offset after it."""
    value = 0
    for index in range(offset, offset + 4):
        value = value << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    raise ValueError(f"the variable-length quantity at byte {offset} is longer than four bytes")


def _parse_track(data: bytes) -> _SourceTrack:
    track = _SourceTrack()
    offset = tick = running_status = 0
    while offset < len(data):
        if data[offset] < 0x80:  # most delta times are one byte
            tick += data[offset]
            offset += 1
        else:
            delta_ticks, offset = _read_variable_int(data, offset)
            tick += delta_ticks
        status = data[offset]
        if status < 0x80:
            status = running_status
        else:
            offset += 1
        if 0x80 <= status < 0xF0:
            running_status = status
            size = 1 if 0xC0 <= status < 0xE0 else 2
            track.events[status & 0x0F].append((tick, status, data[offset], data[offset + size - 1]))
            offset += size
        elif status == _META:
            meta_type = data[offset]
            if meta_type == _END_OF_TRACK:
                break
            size, offset = _read_variable_int(data, offset + 1)
            _add_meta_event(track, (tick, meta_type, data[offset : offset + size]))
            offset += size
        elif status in (0xF0, 0xF7):
            size, offset = _read_variable_int(data, offset)
            track.sysex_messages.append(data[offset : offset + size])
            offset += size
        elif status:  # system common and real-time messages, which some sequencers record
            offset += {0xF1: 1, 0xF2: 2, 0xF3: 1}.get(status, 0)
        else:
            raise ValueError(f"the event at byte {offset} has no status")
    if offset > len(data):
        raise ValueError("the last event ends past the end of its track")
    return track


def _add_meta_event(track: _SourceTrack, event: _MetaEvent) -> None:
    _, meta_type, data = event
    if meta_type == _TRACK_NAME:
        track.name = data.decode(errors="replace")
    elif meta_type == _PORT:
        track.port = int.from_bytes(data[:1])
    else:
        track.meta_events.append(event)


def _convert_smpte_ticks(tracks: list[_SourceTrack], division: int) -> None:
    """Convert every tick in `tracks` from SMPTE time to fractions of a beat, through the tempo map."""
    frame_rate = 256 - (division >> 8)
    ticks_per_second = (30_000 / 1001 if frame_rate == 29 else frame_rate) * (division & 0xFF)
    tempos = {0: 500_000} | {
        tick: int.from_bytes(data[:3])
        for track in tracks
        for tick, meta_type, data in track.meta_events
        if meta_type == _SET_TEMPO
    }
    if not ticks_per_second or not all(tempos.values()):
        raise ValueError("the SMPTE resolution or a tempo is 0")
    change_ticks, microseconds_per_beat = np.array(sorted(tempos.items()), np.float64).T
    source_ticks = np.append(change_ticks, change_ticks[-1] + _MAX_TICK)
    beats = np.cumsum([0, *np.diff(source_ticks) / ticks_per_second * 1e6 / microseconds_per_beat])

    def convert_ticks(events: list) -> list:
        ticks = np.interp([event[0] for event in events], source_ticks, beats * _SMPTE_TICKS_PER_BEAT)
        return [(round(min(tick, _MAX_TICK)), *event[1:]) for tick, event in zip(ticks, events, strict=True)]

    for track in tracks:
        track.meta_events = convert_ticks(track.meta_events)
        track.events.update({channel: convert_ticks(events) for channel, events in track.events.items()})


def _is_program_change(events: np.ndarray) -> np.ndarray:
    return events[:, 1] & 0xF0 == _PROGRAM_CHANGE


def _is_bank_select(events: np.ndarray) -> np.ndarray:
    return (events[:, 1] & 0xF0 == _CONTROL_CHANGE) & (events[:, 2] == 0)


def _collect_shared_setup_events(
    tracks: list[_SourceTrack], note_channels: set[tuple[int, int]]
) -> dict[tuple[int, int], np.ndarray]:
    """Return the program changes and bank selects that apply across tracks, by port and channel.

    `note_channels` holds each track index and channel that has notes. A DAW writes separate instruments to one
    channel, so where the file has a single melodic channel, only tracks without notes share their setup.
    """
    is_single_channel = len({channel for _, channel in note_channels} - {_GM_DRUM_CHANNEL}) <= 1
    shared_events = defaultdict(list)
    for track_index, track in enumerate(tracks):
        for channel, events in track.events.items():
            if is_single_channel and (track_index, channel) in note_channels:
                continue
            for event in events:
                if event[1] & 0xF0 == _PROGRAM_CHANGE or (event[1] & 0xF0 == _CONTROL_CHANGE and event[2] == 0):
                    shared_events[track.port, channel].append(event)
    return {address: np.array(events, np.int64) for address, events in shared_events.items()}


def _inherit_setup_events(events: np.ndarray, shared_events: np.ndarray) -> np.ndarray:
    """Merge `shared_events` into `events`, unless those select their own program."""
    if _is_program_change(events).any():
        return events
    merged = np.concatenate([shared_events, events])
    return merged[np.argsort(merged[:, 0], kind="stable")]


def _find_bank(events: np.ndarray) -> int:
    """Return the bank MSB that is selected at the first note of `events`."""
    setup_events = events[: np.argmax(events[:, 1] & 0xF0 == _NOTE_ON)]
    banks = setup_events[_is_bank_select(setup_events), 3]
    return int(banks[-1]) if len(banks) else 0


def _parse_part_modes(sysex_messages: list[bytes]) -> dict[int, ChannelMode]:
    """Return the mode of each channel that a GS or XG message sets."""
    modes = {}
    for message in sysex_messages:
        if match := _GS_RHYTHM_PART.match(message):
            channel = _GS_BLOCK_CHANNELS[match[1][0] & 0x0F]
        elif match := _XG_PART_MODE.match(message):
            channel = match[1][0]
        else:
            continue
        modes[channel] = ChannelMode.DRUMS if match[2][0] else ChannelMode.MELODIC
    return modes


def _get_channel_mode(channel: int, bank: int, is_xg: bool) -> ChannelMode:
    if bank == _GM2_DRUM_BANK or (bank == _XG_DRUM_BANK and is_xg):
        return ChannelMode.DRUMS
    if channel == _GM_DRUM_CHANNEL and bank != _GM2_MELODIC_BANK:
        return ChannelMode.DEFAULT_DRUMS
    return ChannelMode.AMBIGUOUS_BANK if bank == _XG_DRUM_BANK else ChannelMode.MELODIC


def _encode_meta_events(events: list[_MetaEvent]) -> bytes:
    data = bytearray()
    previous_tick = 0
    for tick, meta_type, payload in sorted(events, key=lambda event: event[0]):
        delta_ticks = min(min(tick, _MAX_TICK) - previous_tick, _MAX_DELTA_TICKS)
        data += bytes((*encode_variable_int(delta_ticks), _META, meta_type, *encode_variable_int(len(payload))))
        data += payload
        previous_tick += delta_ticks
    return bytes(data)


def _encode_events(events: np.ndarray) -> bytes:
    """Encode [events, 4] channel events with explicit status bytes and delta times padded to four bytes."""
    delta_ticks = np.minimum(np.diff(np.minimum(events[:, 0], _MAX_TICK), prepend=0), _MAX_DELTA_TICKS)
    delta_bytes = delta_ticks[:, None] >> np.array([21, 14, 7, 0]) & 0x7F | np.array([0x80, 0x80, 0x80, 0])
    rows = np.column_stack([delta_bytes, events[:, 1:]]).astype(np.uint8)
    is_written = np.ones(rows.shape, bool)
    is_written[:, -1] = (events[:, 1] < 0xC0) | (events[:, 1] >= 0xE0)
    return rows[is_written].tobytes()
