"""The screen's colours."""

from textual.theme import Theme

from vgmc.score.notes import Track

BACKGROUND = "#10121a"
PANEL = "#1b1f2d"
GRID = "#323850"
MUTED = "#7f88a8"
TEXT = "#dde1f0"
VIDEO = "#5cc8ff"
OVERRIDE = "#ff7ad9"
MUSIC = "#ffffff"
VALENCE = "#ffd166"
AROUSAL = "#ff7b63"
SUCCESS = "#6fdc9c"
WARNING = "#ffb454"
ERROR = "#ff5370"
TRACK_COLOURS = {
    Track.DRUMS: "#ff8a80",
    Track.PIANO: "#ffd97a",
    Track.STRINGS: "#8be9a8",
    Track.BASS: "#82b4ff",
    Track.GUITAR: "#d9a3ff",
    Track.MELODY: "#7fe3e8",
}

THEME = Theme(
    name="vgmc",
    primary="#3d6fb8",
    secondary=GRID,
    accent=VIDEO,
    foreground=TEXT,
    background=BACKGROUND,
    surface=PANEL,
    panel=PANEL,
    success=SUCCESS,
    warning=WARNING,
    error=ERROR,
    variables={"footer-key-foreground": VIDEO},
)
