"""One participant's session. Progress is derived from the files on disk, so an interrupted session can resume."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from vgmc.errors import UserError
from vgmc.files import write_atomically
from vgmc.study.counterbalancing import PresentationOrder, read_orders
from vgmc.study.data_files import Trace, format_answers, format_trace
from vgmc.study.directory import Study, TraceName, create_file, list_files


@dataclass(frozen=True)
class ParticipantSession:
    study: Study
    order: PresentationOrder
    has_questionnaire: bool

    @property
    def trials(self) -> list[TraceName]:
        """Every clip for the first axis, then every clip for the second."""
        return [TraceName(clip, axis, self.order.participant) for axis in self.order.axes for clip in self.order.clips]

    @property
    def answers_path(self) -> Path:
        return self.study.get_answers_path(self.order.participant)

    def find_next_trial(self) -> int | None:
        """Return the index in `trials` of the first one that has no saved trace."""
        paths = map(self.study.get_trace_path, self.trials)
        return next((index for index, path in enumerate(paths) if not path.exists()), None)

    def is_done(self) -> bool:
        return self.find_next_trial() is None and (not self.has_questionnaire or self.answers_path.exists())

    def save_trace(self, trial_index: int, trace: Trace, *, attempt_id: int, seconds: float, is_complete: bool) -> None:
        """Save `trace`, which covers `seconds`, as a draft. The first complete attempt becomes the trial's trace."""
        path = self.study.get_trace_path(self.trials[trial_index])
        self._save_attempt(path, attempt_id, format_trace(trace, seconds), is_complete=is_complete)

    def save_answers(self, attempt_id: int, positions: Sequence[int]) -> None:
        text = format_answers(self.order.sorting, positions)
        self._save_attempt(self.answers_path, attempt_id, text, is_complete=True)

    def _save_attempt(self, path: Path, attempt_id: int, text: str, *, is_complete: bool) -> None:
        draft_path = self.study.drafts_directory / f"{attempt_id}-{path.name}"
        draft_path.parent.mkdir(exist_ok=True)
        with write_atomically(draft_path) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
        if is_complete:
            with suppress(FileExistsError):
                create_file(path, text)
            if path.read_bytes() == draft_path.read_bytes():
                draft_path.unlink()


def create_planned_session(study: Study, participant: int | None) -> ParticipantSession:
    """Return the session of `participant` in `orders.csv`. None selects the first who has not started."""
    if not study.orders_path.exists():
        raise UserError(f"{study.directory} has no orders.csv. Give one clip, or a study from `vgmc study prepare`.")
    orders = read_orders(study.orders_path)
    if participant is None:
        participant = min(orders.keys() - _find_started_participants(study), default=None)
        if participant is None:
            raise UserError(f"Everybody in {study.orders_path} has started. Add rows, or resume with --participant N.")
    if participant not in orders:
        raise UserError(f"{study.orders_path} has no participant {participant}. Choose one of its rows, or add one.")
    for clip in orders[participant].clips:
        for path in (study.get_video_path(clip), study.get_prediction_path(clip)):
            if not path.is_file():
                raise UserError(f"{path} is missing. Restore it, or prepare the study again with the same seed.")
    session = ParticipantSession(study, orders[participant], has_questionnaire=True)
    _validate_session(session)
    return session


def create_single_clip_session(
    study: Study, clip: str, axes: tuple[str, ...], participant: int | None
) -> ParticipantSession:
    """Return a session of one clip and no questionnaire. If `participant` is None, it gets an unused number."""
    if participant is None:
        orders = read_orders(study.orders_path) if study.orders_path.exists() else {}
        participant = max([0, *orders, *_find_started_participants(study)]) + 1
    session = ParticipantSession(study, PresentationOrder(participant, axes, (clip,)), has_questionnaire=False)
    _validate_session(session)
    return session


def _find_started_participants(study: Study) -> set[int]:
    paths = list_files(study.annotations_directory) + list_files(study.drafts_directory)
    return {name.participant for path in paths if (name := TraceName.parse(path.name))}


def _validate_session(session: ParticipantSession) -> None:
    """Raise UserError if `session` is finished or its study is not writable, before the first clip plays."""
    if session.is_done():
        raise UserError(f"Participant {session.order.participant} has finished. Omit --participant for the next.")
    probe_path = session.study.annotations_directory / ".writable"
    try:
        probe_path.parent.mkdir(exist_ok=True)
        probe_path.touch()
        probe_path.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write in {session.study.directory}: {error.strerror}. Copy it elsewhere.") from error
