#!/bin/sh
# macOS. Change the path and the preset below, and add this file to System Settings > General > Login Items.
# It opens in Terminal, which holds the camera permission; a launchd job could not ask for it.
# caffeinate keeps the Mac and its display awake. Ctrl-C quits without restarting.
until caffeinate -dis "$HOME/vgmc/.venv/bin/vgmc" run --headless --preset show; do
    sleep 2
done
