"""`vgmc study annotate`, with HTTP requests instead of the page."""

import _thread
import json
import re
import shutil
import signal
import threading
import webbrowser

import pytest

from vgmc.errors import UserError
from vgmc.study.counterbalancing import read_orders
from vgmc.study.directory import Study
from vgmc.study.participant_session import create_planned_session
from vgmc.study.server import AnnotationServer

PRESSES = [[0.5, 1], [1.25, 1], [1.75, -1]]
EXPECTED_CSV = ",current_value,total_value,time\n0,1,1,0.5000\n1,1,2,1.2500\n2,-1,1,1.7500\n"


def build_trace(turn, presses=PRESSES, attempt=1, is_complete=True):
    return {"turn": turn, "attempt": attempt, "presses": presses, "seconds": 3.0, "whole": is_complete}


def read_files(directory):
    return sorted(path.read_text() for path in directory.iterdir())


@pytest.fixture
def server(study_directory):
    with AnnotationServer(create_planned_session(Study(study_directory), None)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def annotate(run_study, fetch, monkeypatch):
    """Runs the command for a participant who completes `trial_count` trials, then presses Ctrl-C if any remain."""

    def run_annotate(*arguments, trial_count=8):
        def simulate_participant(url):
            state = {"done": False}
            try:
                state = json.loads(fetch(url + "state")[2])
                for _ in range(trial_count):
                    if state["turn"] is not None:
                        state = json.loads(fetch(url + "trace", build_trace(state["turn"]))[2])
                if state["turn"] is None and not state["done"]:
                    state = json.loads(fetch(url + "answers", {"attempt": 1, "places": [1, 2, 4, 4]})[2])
            finally:
                if not state["done"]:
                    _thread.interrupt_main()

        monkeypatch.setattr(webbrowser, "open", simulate_participant)
        return run_study("annotate", *arguments)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores Ctrl-C
    yield run_annotate
    signal.signal(signal.SIGINT, handler)


def test_annotate_interrupted_study_resumes(annotate, run_study, study_directory, parse_table):
    assert "Resume with --participant 1" in annotate(study_directory, trial_count=3)
    assert "Participant 2 has finished" in annotate(study_directory)
    assert "Participant 1 has finished" in annotate(study_directory, "--participant", 1)
    assert read_files(study_directory / "annotations") == [EXPECTED_CSV] * 16
    with pytest.raises(UserError, match="Participant 1 has finished"):
        annotate(study_directory, "--participant", 1)

    text = run_study("report", study_directory.parent, "--no-plots")
    assert parse_table(text, "Both axes, by condition")[0] == ("Traces", ["4"] * 4)
    orders = read_orders(study_directory / "orders.csv")
    votes = parse_table(text, "Questionnaire: votes, and the chi-squared p against an even split")
    for (_, cells), position in zip(votes, (1, 2, 4, 4), strict=True):
        chosen = [orders[participant].clips[position - 1][1] for participant in (1, 2)]
        assert cells[:4] == [str(chosen.count(letter)) for letter in "abcd"]


def test_annotate_single_clip_name_stays_text(annotate, run_study, clips_directory, tmp_path):
    name = "=$_{$ 景_b"  # a formula to a spreadsheet, and invalid mathtext to matplotlib
    clip = shutil.copy(clips_directory / "2 zoom.avi", tmp_path / f"{name}.avi")
    annotate(clip, "--axis", "arousal")
    annotate(clip)
    directory = tmp_path / f"{name}-study"
    suffixes = ["arousal_annotator1", "arousal_annotator2", "valence_annotator2"]
    assert sorted(path.stem for path in (directory / "annotations").iterdir()) == [
        f"{name}_{suffix}" for suffix in suffixes
    ]
    assert "Traces: 3. Clips: 1." in run_study("report", directory)
    assert (directory / "report/traces-1.png").read_bytes().startswith(b"\x89PNG")
    assert (directory / "report/measures.csv").read_text("utf-8").splitlines()[1].startswith(f"annotations/{name}")
    shutil.copy(clips_directory / "1 bars.mp4", clip)
    with pytest.raises(UserError, match="has another clip named"):
        annotate(clip)


def test_annotate_single_clip_uses_unplanned_number(annotate, study_directory):
    annotate(study_directory / "clips/na1.mp4", "--axis", "valence")
    assert [path.name for path in (study_directory / "annotations").iterdir()] == ["na1_valence_annotator4.csv"]


def test_server_responses_hide_conditions(server, fetch, study_directory):
    for route in ("", "page.js", "page.css", "state", "clip/1"):
        status, headers, body = fetch(server.url + route)
        response_text = str(headers) + ("" if route == "clip/1" else body.decode())
        assert status == 200
        assert not re.search(r"\bn[a-d]\d|[a-d]{4}-(va|av)|onditioned|riginal|bars|zoom", response_text)
    clips = read_orders(study_directory / "orders.csv")[1].clips
    for position, clip in enumerate(clips, 1):
        assert fetch(f"{server.url}clip/{position}")[2] == (study_directory / "clips" / f"{clip}.mp4").read_bytes()


def test_server_foreign_paths_return_404(server, fetch):
    assert server.socket.getsockname()[0] == "127.0.0.1"
    for route in ("orders.csv", "clips/na1.mp4", "clip/5", "../orders.csv", "clip/../../study.json"):
        assert fetch(server.url + route)[0] == 404
    origin = server.url.removesuffix(server.base_path)
    assert [fetch(f"{origin}/")[0], fetch(f"{origin}/state")[0], fetch(f"{origin}/trace", build_trace(0))[0]] == [
        404
    ] * 3
    with pytest.raises(UserError, match="Cannot serve on port"):
        AnnotationServer(server.session, server.server_port)


def test_server_range_request_returns_slice(server, fetch):
    url = server.url + "clip/2"
    content = fetch(url)[2]
    status, headers, body = fetch(url, Range="bytes=10-19")
    assert (status, headers["Content-Range"], body) == (206, f"bytes 10-19/{len(content)}", content[10:20])
    assert fetch(url, Range="bytes=100-")[2] == content[100:]
    assert fetch(url, Range=f"bytes={len(content)}-")[0] == 416


def test_server_repeated_attempts_are_kept(server, fetch, study_directory):
    url = server.url + "trace"
    other_csv = ",current_value,total_value,time\n0,-1,-1,2.0000\n"
    fetch(url, build_trace(0, [[2, -1]], attempt=1, is_complete=False))  # and then the page is reloaded
    assert create_planned_session(Study(study_directory), None).order.participant == 2
    fetch(url, build_trace(0, PRESSES[:1], attempt=2, is_complete=False))
    fetch(url, build_trace(0, attempt=2))
    fetch(url, build_trace(0, attempt=2))  # a retry after a lost response
    state = json.loads(fetch(url, build_trace(0, [[2, -1]], attempt=3))[2])  # from a second tab
    assert state["turn"] == 1
    assert read_files(study_directory / "annotations") == [EXPECTED_CSV]
    assert read_files(study_directory / "set-aside") == [other_csv, other_csv]


def test_server_failed_save_allows_retry(server, fetch, study_directory, capsys):
    (study_directory / "set-aside").touch()
    assert fetch(server.url + "trace", build_trace(0))[0] == 507
    assert "Cannot save in" in capsys.readouterr().err
    (study_directory / "set-aside").unlink()
    assert fetch(server.url + "trace", build_trace(0))[0] == 200
    assert read_files(study_directory / "annotations") == [EXPECTED_CSV]


def test_server_invalid_message_saves_nothing(server, fetch, study_directory):
    traces = [
        [],
        build_trace(8),
        build_trace(-1),
        build_trace(0, attempt="../x"),
        build_trace(0, [[1, 2]]),
        build_trace(0, [[float("nan"), 1]]),
    ]
    for message in (*traces, build_trace(0, [[2, 1], [1, 1]])):
        assert fetch(server.url + "trace", message)[0] == 400
    for positions in ([1, 2, 3], [1, 2, 3, 5]):
        assert fetch(server.url + "answers", {"attempt": 1, "places": positions})[0] == 400
    assert not list(study_directory.rglob("*annotator*")) and not (study_directory / "answers").exists()


def test_annotate_invalid_arguments_raise(run_study, study_directory):
    (study_directory / "clips" / f"{read_orders(study_directory / 'orders.csv')[2].clips[3]}.mp4").unlink()
    for arguments, cause in (
        ([study_directory / "nothing"], "There is no"),
        ([study_directory / "music"], "neither orders.csv nor"),
        ([study_directory / "study.json"], "not a video"),
        ([study_directory, "--axis", "valence"], "go with one clip"),
        ([study_directory, "--participant", 4], "has no participant 4"),
        ([study_directory, "--participant", 2], "mp4 is missing"),
    ):
        with pytest.raises(UserError, match=cause):
            run_study("annotate", *arguments, "--no-browser")
