"""The part of a settings change that can block or fail. It runs without the engine's lock, and changes no state."""

from contextlib import ExitStack, closing
from dataclasses import dataclass

from vgmc.compose.registry import list_composer_names
from vgmc.control.osc_receiver import OscReceiver, open_receiver
from vgmc.control.osc_sender import OscSender
from vgmc.engine.source_controller import LoadedSource, load_source
from vgmc.errors import UserError
from vgmc.models.store import find_vision_model
from vgmc.perform.sync.ableton_link import AbletonLink
from vgmc.pipeline.configs import load_selected_primer, load_selected_theme
from vgmc.score.primer import Primer
from vgmc.score.theme import Theme
from vgmc.settings.parameters import Settings
from vgmc.settings.value_types import suggest_name


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What new settings need. Except for `primer` and `theme`, a field is None unless there is a new one."""

    primer: Primer | None
    theme: Theme | None
    source: LoadedSource | None
    link: AbletonLink | None
    osc_sender: OscSender | None
    osc_input: tuple[OscReceiver | None, str | None] | None  # the receiver and its warning


def validate_models(settings: Settings, previous_settings: Settings | None) -> None:
    """Raise UserError if a newly selected composer, estimator or SoundFont is missing, before a worker fails on it."""
    if _has_changed(settings, previous_settings, "composer"):
        names = list_composer_names()
        if settings.composer not in names:
            suggestion = suggest_name(settings.composer, names)
            raise UserError(f"There is no composer named {settings.composer!r}. {suggestion}")
    if previous_settings and settings.vision != previous_settings.vision:
        find_vision_model(settings.vision)
    if settings.soundfont and _has_changed(settings, previous_settings, "soundfont"):
        from vgmc.audio.soundfont import find_soundfont

        find_soundfont(settings.soundfont)


def load_resources(
    settings: Settings,
    previous_settings: Settings | None,
    primer: Primer | None,
    theme: Theme | None,
    receiver: OscReceiver | None,
) -> Resources:
    """Load or open whatever differs from `previous_settings`, whose `primer`, `theme` and `receiver` are in use.

    On a UserError, everything that was opened is closed again."""
    source = link = osc_sender = osc_input = None
    if _has_changed(settings, previous_settings, "primer", "primer_start", "primer_bars"):
        primer = load_selected_primer(settings)
    if _has_changed(settings, previous_settings, "theme"):
        theme = load_selected_theme(settings)
    if _has_changed(settings, previous_settings, "source"):
        source = load_source(settings)
    with ExitStack() as exit_stack:
        if settings.sync == "link" and _has_changed(settings, previous_settings, "sync"):
            link = exit_stack.enter_context(closing(AbletonLink(settings.tempo or 120.0)))
        if _has_changed(settings, previous_settings, "osc_out"):
            osc_sender = exit_stack.enter_context(closing(OscSender(settings.osc_out)))
        if _has_changed(settings, previous_settings, "osc_in"):
            osc_input = open_receiver(settings.osc_in, receiver)
        exit_stack.pop_all()
    return Resources(primer=primer, theme=theme, source=source, link=link, osc_sender=osc_sender, osc_input=osc_input)


def _has_changed(settings: Settings, previous_settings: Settings | None, *names: str) -> bool:
    return previous_settings is None or any(settings.get(name) != previous_settings.get(name) for name in names)
