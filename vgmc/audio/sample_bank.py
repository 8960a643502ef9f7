"""Pre-rendered samples of the instruments that a style uses from a SoundFont.

midirenderer renders only complete files, and holds the GIL meanwhile. So the monitor renders a scale on each
instrument once, and caches it.
"""

import hashlib
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np

from vgmc.audio.soundfont import MIX, SAMPLE_RATE, compute_volumes, find_soundfont, render_scale
from vgmc.errors import UserError
from vgmc.files import get_user_directory, write_atomically
from vgmc.score.notes import STYLE_PROGRAMS, Style, Track

NOTE_FRAMES = 3 * SAMPLE_RATE
_GAP_SECONDS = 0.125
_SILENCE_THRESHOLD = 4  # of 32,768
_DRUM_PITCHES = range(35, 82)  # the General MIDI kit
_TONAL_PITCHES = range(26, 103, 4)
_SAMPLED_PITCHES = {track: _DRUM_PITCHES if track == Track.DRUMS else _TONAL_PITCHES for track in Track}
# General MIDI's bowed strings, ensembles, winds, leads and pads: they sound for as long as the key is held.
_SUSTAINED_PROGRAMS = frozenset((*range(40, 45), *range(48, 55), *range(56, 96)))


class SampleBank:
    """`samples` has an int16 [pitches, NOTE_FRAMES] array for each track of `style`."""

    def __init__(self, style: Style, samples: Mapping[Track, np.ndarray]) -> None:
        self.style = style
        self._samples = {track: list(rows) for track, rows in samples.items()}
        for index, drum in enumerate(samples[Track.DRUMS]):
            trailing_silence_frames = int(np.argmax(np.abs(drum[::-1]) > _SILENCE_THRESHOLD))
            self._samples[Track.DRUMS][index] = drum[: len(drum) - trailing_silence_frames]

    def get_sample(self, track: Track, pitch: int) -> tuple[np.ndarray, float] | None:
        """Return the sample nearest to `pitch`, and the playback rate that transposes it to `pitch`."""
        pitches = _SAMPLED_PITCHES[track]
        if track == Track.DRUMS and pitch not in pitches:
            return None
        index = min(len(pitches) - 1, max(0, round((pitch - pitches.start) / pitches.step)))
        return self._samples[track][index], 2 ** ((pitch - pitches[index]) / 12)

    def is_sustained(self, track: Track) -> bool:
        return track != Track.DRUMS and STYLE_PROGRAMS[self.style][track] in _SUSTAINED_PROGRAMS


def load_sample_bank(soundfont: str | Path | None = None, style: Style = "band") -> SampleBank:
    """Return the bank of `style`. Instruments that are not cached are rendered, which takes seconds."""
    soundfont_path = find_soundfont(soundfont)
    cache_paths = _get_cache_paths(soundfont_path, style)
    samples = {}
    for track, path in cache_paths.items():
        with suppress(OSError, ValueError, EOFError):
            samples[track] = np.load(path)
    missing = tuple((track, program) for track, program in STYLE_PROGRAMS[style].items() if track not in samples)
    for (track, program), volume in compute_volumes(soundfont_path, missing).items():
        pitches = _SAMPLED_PITCHES[track]
        stereo = render_scale(
            soundfont_path, track, pitches, NOTE_FRAMES / SAMPLE_RATE, _GAP_SECONDS, program=program, volume=volume
        )
        samples[track] = (stereo[:, 0] // 2 + stereo[:, 1] // 2).reshape(len(pitches), -1)[:, :NOTE_FRAMES]
        _save_samples(samples[track], cache_paths[track])
    return SampleBank(style, samples)


class BankLoader:
    """Changes style during playback. A child process fills the cache, so that the audio thread keeps the GIL."""

    def __init__(self, soundfont: str | None, style: Style) -> None:
        self.style = style  # the requested one
        self._soundfont_path = find_soundfont(soundfont)
        self._bank = load_sample_bank(self._soundfont_path, style)
        self._process: subprocess.Popen[bytes] | None = None
        self._rendered_styles: set[Style] = set()

    def poll_bank(self) -> SampleBank:
        """Return the bank of `style` if it is ready, and until then the previous bank."""
        if self._bank.style == self.style or (self._process and self._process.poll() is None):
            return self._bank
        is_cached = all(path.exists() for path in _get_cache_paths(self._soundfont_path, self.style).values())
        if is_cached or self.style in self._rendered_styles:  # the cache may be unwritable
            self._bank = load_sample_bank(self._soundfont_path, self.style)
        else:
            self._rendered_styles.add(self.style)
            command = [sys.executable, "-P", "-m", __name__, str(self._soundfont_path), self.style]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        return self._bank

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()


def _get_cache_paths(soundfont_path: Path, style: Style) -> dict[Track, Path]:
    stat = soundfont_path.stat()
    cache_key = (str(soundfont_path.resolve()), stat.st_size, stat.st_mtime_ns, NOTE_FRAMES, _SAMPLED_PITCHES, MIX)
    digest = hashlib.sha256(repr(cache_key).encode()).hexdigest()[:16]
    directory = get_user_directory("cache")
    return {
        track: directory / f"monitor-{digest}-{track}-{program}.npy" for track, program in STYLE_PROGRAMS[style].items()
    }


def _save_samples(samples: np.ndarray, path: Path) -> None:
    """Write `samples` to the cache file `path`, and delete the files of other SoundFonts."""
    with suppress(OSError, UserError):  # the cache is optional
        path.parent.mkdir(parents=True, exist_ok=True)
        for other_path in path.parent.glob("monitor-*.npy"):
            if other_path.stem.split("-")[1] != path.stem.split("-")[1]:
                other_path.unlink()
        with write_atomically(path) as temporary_path:
            np.save(temporary_path, samples)


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(10)
    load_sample_bank(sys.argv[1], cast(Style, sys.argv[2]))
