"""The annotation page in headless Chromium, against the real server."""

import os
import shutil
import subprocess
import threading

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.peers import require_program
from vgmc.study.data_files import Press, read_trace
from vgmc.study.directory import Study
from vgmc.study.participant_session import create_planned_session
from vgmc.study.server import AnnotationServer

CLIP_SECONDS = 60  # long enough never to end by itself: the tests seek
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "video.mp4"
    source = f"testsrc2=s=96x64:r=5:d={CLIP_SECONDS},format=yuv420p"
    subprocess.run([require_program("ffmpeg"), "-v", "error", "-f", "lavfi", "-i", source, "-g", "5", path], check=True)
    return path


@pytest.fixture
def study(tmp_path, video_path):
    study = Study(tmp_path)
    study.orders_path.write_text(
        "participant,first,clip1,clip2,clip3,clip4\n1,valence,na1,nb1,nc1,nd1\n2,arousal,nd1,nc1,nb1,na1\n"
    )
    (tmp_path / "clips").mkdir()
    (tmp_path / "predictions").mkdir()
    for clip in ("na1", "nb1", "nc1", "nd1"):
        shutil.copy(video_path, study.get_video_path(clip))
        study.get_prediction_path(clip).touch()
    return study


class ServerRunner:
    """Starts and stops the server as `study annotate` does."""

    def __init__(self, study):
        self.study = study

    def start(self, participant=None):
        self.server = AnnotationServer(create_planned_session(self.study, participant))
        self.thread = threading.Thread(target=self._serve, daemon=True)
        self.thread.start()
        return self.server.url

    def _serve(self):
        with self.server:
            self.server.serve_forever(0.01)

    def stop(self):
        self.server.shutdown()
        self.thread.join()


@pytest.fixture
def runner(study):
    runner = ServerRunner(study)
    yield runner
    runner.stop()


@pytest.fixture(scope="module")
def browser():
    executable_path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    if not executable_path:
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def page(browser):
    script_errors = []
    with browser.new_page() as page:
        page.on("pageerror", lambda error: script_errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert not script_errors


def start_clip(page):
    expect(page.locator("#briefing")).to_be_visible()
    page.keyboard.press("Space")
    expect(page.locator("#briefing")).to_be_hidden()


def seek_clip(page, seconds):
    script = "(video, seconds) => new Promise((resolve) => { video.onseeked = resolve; video.currentTime = seconds; })"
    page.locator("#player").evaluate(script, seconds)


def press_at(page, seconds, key):
    seek_clip(page, seconds)
    page.keyboard.press(key)


def end_clip(page):
    seek_clip(page, CLIP_SECONDS - 0.05)


def expect_step(page, number):
    expect(page.locator("#progress")).to_contain_text(f"step {number} of 8")


def read_presses(study):
    """Return the first trace of participant 1, as (seconds rounded down to ten, step)."""
    trace = read_trace(study.annotations_directory / "na1_valence_annotator1.csv", CLIP_SECONDS)
    return [(press.seconds // 10 * 10, press.step) for press in trace]


@pytest.mark.parametrize(("participant", "recovery"), [(1, "retry"), (None, "retry"), (1, "reload")])
def test_page_server_restart_saves_trace(page, runner, study, participant, recovery):
    page.goto(runner.start())
    start_clip(page)
    with page.expect_response("**/trace"):
        press_at(page, 10, "ArrowUp")
    runner.stop()
    press_at(page, 20, "ArrowDown")
    end_clip(page)
    expect(page.locator("#error")).to_contain_text("could not be saved yet")
    runner.start(participant)
    if recovery == "retry":
        page.click("#retry")
    else:
        page.reload()
    expect_step(page, 2)
    assert read_presses(study) == [(10, 1), (20, -1)]
    assert not list(study.drafts_directory.iterdir())
    start_clip(page)


def test_page_reload_resumes_trace(page, runner, study):
    page.goto(runner.start())
    start_clip(page)
    press_at(page, 30, "ArrowUp")
    page.reload()
    start_clip(page)
    assert page.locator("#player").evaluate("video => video.currentTime") >= 30
    press_at(page, 50, "ArrowUp")
    end_clip(page)
    expect_step(page, 2)
    assert read_presses(study) == [(30, 1), (50, 1)]


def test_page_wrong_keys_require_replay(page, runner, study):
    page.goto(runner.start())
    expect(page.locator("#briefing")).to_contain_text("↑ whenever you feel happier, and ↓")
    expect(page.locator("#briefing")).to_contain_text("sound")
    start_clip(page)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#hint")).to_be_visible()
    end_clip(page)
    expect(page.locator("#notice")).to_contain_text("Only ↑ and ↓ count")
    expect(page.locator("#unchanged")).to_be_hidden()
    start_clip(page)
    press_at(page, 10, "ArrowDown")
    end_clip(page)
    expect_step(page, 2)
    assert read_presses(study) == [(10, -1)]


def test_page_no_presses_saved_after_confirmation(page, runner, study):
    page.goto(runner.start())
    start_clip(page)
    end_clip(page)
    expect(page.locator("#unchanged")).to_be_visible()
    assert not list(study.annotations_directory.iterdir())
    page.click("#unchanged")
    expect_step(page, 2)
    assert read_presses(study) == [(0, 0), (60, 0)]


def test_page_held_space_keeps_briefing(page, runner):
    page.goto(runner.start())
    expect_step(page, 1)
    page.keyboard.down("Space")
    expect(page.locator("#briefing")).to_be_hidden()
    page.keyboard.press("ArrowUp")
    end_clip(page)
    expect_step(page, 2)
    page.keyboard.down("Space")  # an auto-repeat, as the key is still down
    assert page.locator("#player").evaluate("video => video.paused")


def test_page_finish_twice_saves_once(page, runner, study):
    session = create_planned_session(study, 1)
    for trial_index in range(8):
        session.save_trace(trial_index, (Press(1.0, 1),), attempt_id=1, seconds=CLIP_SECONDS, is_complete=True)
    page.goto(runner.start(1))
    requests = []
    page.on("request", lambda request: request.method == "POST" and requests.append(request))
    for number in range(1, 5):
        page.check(f"[name=q{number}][value='{number}']")
    page.locator("#finish").evaluate("button => { button.click(); button.click(); }")
    expect(page.locator("#thanks")).to_be_visible()
    expect(page.locator("#error")).to_be_hidden()
    assert len(requests) == 1
    assert study.get_answers_path(1).read_text().endswith("abcd-va,1,2,3,4\n")
