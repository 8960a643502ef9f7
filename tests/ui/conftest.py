import pytest


@pytest.fixture
def read_screen():
    """Returns a function that reads the text on an app's screen."""
    return lambda app: "".join(f"{strip.text.rstrip()}\n" for strip in app.screen._compositor.render_strips())
