"""The secret URL path and the port of each participant's page, stored so that open tabs survive a restart."""

import json
import secrets
from contextlib import suppress
from dataclasses import dataclass

from vgmc.errors import UserError
from vgmc.files import write_atomically
from vgmc.study.counterbalancing import PresentationOrder
from vgmc.study.directory import Study
from vgmc.study.participant_session import ParticipantSession

_DIRECTORY_NAME = ".pages"


@dataclass(frozen=True)
class PageToken:
    token: str
    port: int
    session: ParticipantSession


def create_token() -> str:
    return secrets.token_hex(12)


def load_tokens(study: Study) -> list[PageToken]:
    """Return every page that `study` has served, oldest first. A file that cannot be read is skipped."""
    records = []
    with suppress(OSError):
        for path in sorted(
            (study.directory / _DIRECTORY_NAME).glob("[!.]*.json"), key=lambda path: path.stat().st_mtime
        ):
            with suppress(OSError, ValueError, KeyError, TypeError):
                fields = json.loads(path.read_text(encoding="utf-8"))
                order = PresentationOrder(fields["participant"], tuple(fields["axes"]), tuple(fields["clips"]))
                records.append(
                    PageToken(path.stem, int(fields["port"]), ParticipantSession(study, order, fields["asks"]))
                )
    return records


def save_token(record: PageToken) -> None:
    """Store `record` in its study, where only this user can read it. Raises UserError if it cannot be written."""
    session = record.session
    directory = session.study.directory / _DIRECTORY_NAME
    fields = {"port": record.port, "asks": session.has_questionnaire, **vars(session.order)}
    try:
        directory.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write in {session.study.directory}: {error.strerror}. Copy it elsewhere.") from error
    with write_atomically(directory / f"{record.token}.json") as temporary_path:
        temporary_path.write_text(json.dumps(fields), encoding="utf-8")
