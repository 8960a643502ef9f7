from datetime import datetime, timedelta

import pytest

from vgmc.engine.schedule import PlaybackSchedule, ScheduleEvent, is_open
from vgmc.errors import UserError
from vgmc.mood.types import Mood
from vgmc.settings.parameters import DEFAULTS

MONDAY = datetime(2024, 1, 1)


def list_open_hours(text):
    settings = DEFAULTS.with_values({"hours": text})
    assert DEFAULTS.with_values({"hours": settings.format_value("hours")}) == settings
    return [hour for hour in range(7 * 24) if is_open(settings, MONDAY + timedelta(hours=hour))]


@pytest.mark.parametrize("text", ["Tue 10:00-13:00", "TUESDAY  10 – 13", "tues: 10am to 1pm", "Tue 10.00-13.00"])
def test_hours_common_formats_parse(text):
    assert list_open_hours(text) == [34, 35, 36]


def test_hours_wrap_past_midnight_and_week():
    assert list_open_hours("Sun-Mon 23:00-01:00") == [0, 23, 24, 167]
    assert list_open_hours("Mon 9-10, Mon 12-13") == [9, 12]
    assert list_open_hours("Wed 00:00-24:00") == list(range(48, 72))
    assert list_open_hours("Mon 12:00-02:00") == list(range(12, 26))
    assert len(list_open_hours("10:00-18:00")) == 7 * 8
    assert len(list_open_hours("off")) == 7 * 24


@pytest.mark.parametrize(
    ("text", "cause"),
    [("9-5", "24-hour"), ("9-5pm", "24-hour"), ("25-26", "time of day"), ("Fry 9-17", "not a day"), ("Sat", "range")],
)
def test_ambiguous_hours_raise(text, cause):
    with pytest.raises(UserError, match=cause):
        DEFAULTS.with_values({"hours": text})


def simulate_schedule(values, hours, motion_minutes=(), manual_playback=None, moods=None):
    """Return each event with its minute. `manual_playback` maps a minute to a manual play (True) or stop."""
    settings, schedule, is_playing, events, mood = DEFAULTS.with_values(values), PlaybackSchedule(), True, [], Mood()
    for minute in range(hours * 60):
        is_playing = (manual_playback or {}).get(minute, is_playing)
        mood = (moods or {}).get(minute, mood)
        local_time = MONDAY + timedelta(minutes=minute)
        if event := schedule.update(
            settings,
            local_time=local_time,
            seconds=minute * 60,
            is_playing=is_playing,
            motion=0.3 if minute in motion_minutes else 0.0,
            mood=mood,
        ):
            events.append((minute, event))
            is_playing = event.starts_playback
    return events


def test_schedule_activity_resumes_only_while_open():
    events = simulate_schedule(
        {"hours": "01:00-02:00", "idle": 300}, 3, motion_minutes=(30, 70, 73, 130), moods={90: Mood(0.5, 0)}
    )
    assert events == [
        (0, ScheduleEvent.CLOSED),
        (60, ScheduleEvent.OPENED),
        (67, ScheduleEvent.IDLE),
        (70, ScheduleEvent.ACTIVE),
        (79, ScheduleEvent.IDLE),
        (90, ScheduleEvent.ACTIVE),
        (97, ScheduleEvent.IDLE),
        (120, ScheduleEvent.CLOSED),
    ]


def test_schedule_keeps_manual_play_and_stop():
    assert simulate_schedule({"idle": 300}, 1, motion_minutes=(20,), manual_playback={2: False}) == []
    assert simulate_schedule({"idle": 300}, 1, manual_playback={20: True}) == [
        (6, ScheduleEvent.IDLE),
        (26, ScheduleEvent.IDLE),
    ]
    assert simulate_schedule({"hours": "05:00-06:00"}, 2, manual_playback={20: True}) == [(0, ScheduleEvent.CLOSED)]
    assert simulate_schedule({}, 30) == []
