"""The key of each bar, and the chords that establish and close it."""

from vgmc.compose.form import FormPosition
from vgmc.compose.protocol import ComposeRequest
from vgmc.score.harmony import Chord, Key
from vgmc.score.notes import Track

_MODE_HYSTERESIS = 0.15  # valence must cross zero by this much to change the mode
_DEFAULT_TONICS = (0, 2, 7, 9, 5, 4, 10)


def select_key(request: ComposeRequest, seed: int, previous: tuple[ComposeRequest, Key] | None) -> Key:
    """Return a bar's key. `previous` is the request and the key of the bar before it.

    The mode follows valence unless something fixes it. It changes on a primer's scale, or else on one tonic.
    """
    mood = request.mood
    primer = request.primer
    if request.key and request.key.minor is not None:
        return request.key
    if previous and primer in (None, previous[0].primer):
        key = previous[1]
    elif primer:
        key = primer.key
    else:  # at a neutral valence, calm music starts in major and busy music in minor
        key = Key(_DEFAULT_TONICS[seed % len(_DEFAULT_TONICS)], mood.valence < 0.1 * mood.arousal)
    minor = mood.valence < 0 if abs(mood.valence) > _MODE_HYSTERESIS else key.minor
    if previous is None and request.opening_key and not (request.key or primer):
        key = request.opening_key
    elif primer and not request.key:
        key = primer.key if minor == primer.key.minor else primer.key.relative
    else:
        key = Key((request.key or key).tonic, minor)
    return find_fixed_key(request, key, previous[1] if previous else None) or key


def find_fixed_key(request: ComposeRequest, key: Key, previous_key: Key | None) -> Key | None:
    """Return the key that a progression or a held track imposes in place of the composer's choice, `key`."""
    if request.key and request.key.minor is not None:
        return None
    if request.chords:
        tonic = request.key.tonic if request.key else None
        if tonic is None and request.chords.has_numerals:
            tonic = (request.primer.key if request.primer else key).tonic
        return request.chords.infer_key(tonic)
    return previous_key if request.held_tracks - {Track.DRUMS} else None


def get_modal_chord(key: Key) -> Chord:
    """Return the major triad with the note that sets the church mode of `key` apart."""
    return key.get_triad({"dorian": 3, "mixolydian": 6, "aeolian": 5}.get(key.church_mode, 1))


def get_cadence_chords(key: Key, position: FormPosition) -> tuple[Chord, Chord] | None:
    """Return the chords of the last two bars. A church mode has no dominant, and closes from its modal chord."""
    if position == FormPosition.LAST:
        return key.get_triad(0), key.get_triad(0)
    if position != FormPosition.SECOND_LAST:
        return None
    if key.church_mode:
        return get_modal_chord(key), get_modal_chord(key)
    return key.get_triad(3), Chord(key.get_triad(4).root)
