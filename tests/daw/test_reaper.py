import runpy
from pathlib import Path

import pytest
import rpp

from vgmc.score.notes import CHANNELS, DEFAULT_TRACKS

DIRECTORY = Path(__file__).parents[2] / "reaper"
NAMES = [f"vgmc {track.title()}" for track in DEFAULT_TRACKS]
RUN = f"dofile([[{DIRECTORY / 'vgmc_tracks.lua'}]]) assert(open_undo_blocks == 0)"


@pytest.fixture
def reaper(lua):
    lua(f"dofile([[{Path(__file__).with_name('reaper.lua')}]])")
    return lua


def read_field(reaper, name):
    return reaper(f"for _, track in ipairs(tracks) do print(track.{name}) end")


def read_inputs(reaper):
    """Each track's device and channel."""
    return [divmod(int(number) - 4096, 32) for number in read_field(reaper, "I_RECINPUT")]


def test_files_match_build():
    for name, content in runpy.run_path(str(DIRECTORY / "build.py"))["build_files"]().items():
        assert (DIRECTORY / name).read_text() == content.decode()


@pytest.mark.parametrize(("name", "template"), [("vgmc.RPP", "{}"), ("vgmc.RTrackTemplate", "<TEMPLATE\n{}>\n")])
def test_tracks_are_armed_and_monitored(name, template):
    tracks = rpp.loads(template.format((DIRECTORY / name).read_text())).findall("TRACK")
    assert [track.find("NAME")[1] for track in tracks] == NAMES
    assert [track.find("REC")[1:4] for track in tracks] == [
        ["1", str(5088 + CHANNELS[item]), "1"] for item in DEFAULT_TRACKS
    ]
    assert all(track.find("MIDI_INPUT_CHANMAP")[1] == "0" for track in tracks)


def test_script_binds_ports_by_name(reaper):
    reaper(
        "inputs = {'Keystation', 'vgmc Guitar', '<absent> vgmc Bass', 'VGMC BASS', 'vgmc Piano:vgmc Piano', "
        "'hw:vgmc Strings 129:0', 'vgmc Control', 'vgmc Drums 3'}"
    )
    assert "each on its own port" in reaper(RUN)[0]
    assert read_field(reaper, "P_NAME") == NAMES
    assert read_inputs(reaper) == [(7, 0), (4, 0), (5, 0), (3, 0), (1, 0)]
    assert read_field(reaper, "I_RECARM") == read_field(reaper, "I_RECMON") == ["1"] * 5
    assert rpp.loads("\n".join(reaper("print(tracks[1].chunk)"))).find("MIDI_INPUT_CHANMAP")[1] == "0"


def test_script_falls_back_to_channel_and_rebinds(reaper):
    reaper("tracks = {{P_NAME = 'Vocals', I_RECINPUT = 4096}, {P_NAME = 'vgmc Drums'}}")
    assert f"Not found: {', '.join(NAMES)}." in reaper(RUN)[0]
    assert read_inputs(reaper)[1:] == [(63, CHANNELS[track]) for track in DEFAULT_TRACKS]
    reaper("tracks[3].P_NAME = 'Felt piano' inputs = {'Keystation', 'vgmc Piano'}")
    reaper(RUN)
    assert read_field(reaper, "P_NAME") == ["Vocals", NAMES[0], "Felt piano", *NAMES[2:]]
    assert read_inputs(reaper)[:3] == [(0, 0), (63, 10), (1, 0)]


def test_script_adds_melody_track_if_its_port_exists(reaper):
    reaper("inputs = {'Keystation', 'vgmc Melody'}")
    reaper(RUN)
    assert read_field(reaper, "P_NAME") == [*NAMES, "vgmc Melody"]
    assert read_inputs(reaper)[-1] == (1, 0)
