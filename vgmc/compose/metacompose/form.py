"""Section order: a cycle of six sections on each scene's theme, and a new theme for each new scene."""

from dataclasses import dataclass, replace
from enum import IntEnum

from vgmc.compose.metacompose.archive import Archive, Scene, ThemeContext, find_scene, touch_scene
from vgmc.compose.metacompose.composition import BAR_COUNT, Composition
from vgmc.compose.metacompose.generator import generate_composition, generate_variation
from vgmc.compose.protocol import ComposeRequest
from vgmc.mood.types import Mood
from vgmc.score.notes import PHRASE_BARS


class Role(IntEnum):
    """The sections of a cycle, in order."""

    THEME = 0
    VARIATION = 1
    EPISODE = 2
    RETURN = 3
    SECOND_EPISODE = 4
    INTERLUDE = 5  # on the second episode's chords


@dataclass(frozen=True)
class Section:
    archive: Archive  # which ends with this section's scene
    number: int  # since the composer began
    role: Role
    composition: Composition

    @property
    def scene(self) -> Scene:
        return self.archive[-1]


@dataclass(frozen=True)
class SectionPosition:
    """A bar of a section."""

    section: Section
    bar: int
    mood: Mood  # as the bar began


def advance_position(
    seed: int, previous: SectionPosition | None, request: ComposeRequest, is_new_piece: bool
) -> SectionPosition:
    """Return the bar after `previous`.

    A scene change waits for the phrase end, unless `request` restarts or changes the ThemeContext.
    """
    if previous is None:
        return SectionPosition(_start_scene(seed, None, request), 0, request.mood)
    section = previous.section
    context = _get_theme_context(request)
    bar = previous.bar + 1
    restarts = request.requires_restart(previous.mood)
    has_left_scene = bar % PHRASE_BARS == 0 and find_scene(section.archive, request.mood, context) is not section.scene
    if is_new_piece or restarts or has_left_scene or context != section.scene.context:
        return SectionPosition(_start_scene(seed, section, request), 0, request.mood)
    return SectionPosition(
        section if bar < BAR_COUNT else build_next_section(seed, section, request), bar % BAR_COUNT, request.mood
    )


def _get_theme_context(request: ComposeRequest) -> ThemeContext:
    metre = request.effective_metre
    return ThemeContext(metre, request.primer, request.variation if request.transition == "restart" else 0)


def select_composition(seed: int, section: Section, request: ComposeRequest) -> Composition:
    """Return the composition of `section`, or its variation if `request.variation` asks for one."""
    if request.variation == section.scene.context.variation:
        return section.composition
    return generate_variation((seed, request.variation), section.composition)


def build_next_section(seed: int, section: Section, request: ComposeRequest) -> Section:
    role = Role((section.role + 1) % len(Role))
    number = section.number + 1
    seed_sequence = (seed, number, role)
    composition = section.scene.theme
    if role in (Role.VARIATION, Role.INTERLUDE):
        composition = generate_variation(seed_sequence, section.composition)
    elif role in (Role.EPISODE, Role.SECOND_EPISODE):
        known = tuple(scene.theme for scene in section.archive)
        composition = generate_composition(
            seed_sequence, composition.metre, known, is_theme=False, temperature=request.temperature
        )
    return replace(section, number=number, role=role, composition=composition)


def create_scene(seed: int, archive: Archive, request: ComposeRequest) -> Scene:
    """Return a new scene. Its theme does not depend on the mood, so it can be generated in advance."""
    context = _get_theme_context(request)
    scenes = sorted(archive, key=lambda scene: scene.number)
    number = scenes[-1].number + 1 if scenes else 0
    known = tuple(scene.theme for scene in scenes)
    primer = None if any(scene.context == context for scene in scenes) else context.primer
    seed_sequence = (seed, number, Role.THEME, context.variation)
    theme = generate_composition(seed_sequence, context.metre, known, temperature=request.temperature, primer=primer)
    return Scene(number=number, mood=request.mood, context=context, theme=theme)


def _start_scene(seed: int, previous: Section | None, request: ComposeRequest) -> Section:
    archive, number = (previous.archive, previous.number + 1) if previous else ((), 0)
    scene = find_scene(archive, request.mood, _get_theme_context(request)) or create_scene(seed, archive, request)
    return Section(touch_scene(archive, scene), number, Role.THEME, scene.theme)
