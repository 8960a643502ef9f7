-- Makes five armed, monitored tracks for vgmc, and binds each to its MIDI port by name.
-- Run it again whenever the ports change: it finds its own tracks, and keeps their names, effects and items.

local NAME = "vgmc" -- what the ports' names start with: vgmc's --name
local TRACKS = { { "Drums", 10 }, { "Piano", 1 }, { "Strings", 2 }, { "Bass", 3 }, { "Guitar", 4 } }

local MIDI, ALL_DEVICES, ALL_CHANNELS = 4096, 63, 0
local LAST_DEVICE = 61 -- an input's number has six bits for its device, and 62 is the virtual keyboard
local TAG = "P_EXT:vgmc_port"

local function find_port(port_name, count, get_name)
  for device = 0, count - 1 do
    local is_present, name = get_name(device, "")
    if is_present and name:lower():find(port_name:lower(), 1, true) then return device end
  end
end

-- Matches this script's tag, which survives renaming, or else the name that the project and the template use.
local function find_track(port)
  for _, field in ipairs({ TAG, "P_NAME" }) do
    for index = 0, reaper.CountTracks(0) - 1 do
      local track = reaper.GetTrack(0, index)
      local _, text = reaper.GetSetMediaTrackInfo_String(track, field, "", false)
      if text == port then return track end
    end
  end
end

local function add_track(port)
  local index = reaper.CountTracks(0)
  reaper.InsertTrackAtIndex(index, true)
  local track = reaper.GetTrack(0, index)
  reaper.GetSetMediaTrackInfo_String(track, "P_NAME", port, true)
  -- Samplers listen on channel 1, which the chunk counts as 0.
  local _, chunk = reaper.GetTrackStateChunk(track, "", false)
  chunk = chunk:gsub("\n%s*MIDI_INPUT_CHANMAP[^\n]*", ""):gsub("\n", "\nMIDI_INPUT_CHANMAP 0\n", 1)
  reaper.SetTrackStateChunk(track, chunk, false)
  return track
end

-- The melody port exists only with melody_track: separate.
if find_port(NAME .. " Melody", reaper.GetNumMIDIInputs(), reaper.GetMIDIInputName) or find_track(NAME .. " Melody") then
  TRACKS[#TRACKS + 1] = { "Melody", 5 }
end

local missing = {}
reaper.Undo_BeginBlock()
for _, row in ipairs(TRACKS) do
  local port, channel = NAME .. " " .. row[1], row[2]
  local track = find_track(port) or add_track(port)
  local device = find_port(port, math.min(reaper.GetNumMIDIInputs(), LAST_DEVICE + 1), reaper.GetMIDIInputName)
  if not device then missing[#missing + 1] = port end
  reaper.GetSetMediaTrackInfo_String(track, TAG, port, true)
  local input = device and 32 * device + ALL_CHANNELS or 32 * ALL_DEVICES + channel
  reaper.SetMediaTrackInfo_Value(track, "I_RECINPUT", MIDI + input)
  reaper.SetMediaTrackInfo_Value(track, "I_RECMODE", 0)
  reaper.SetMediaTrackInfo_Value(track, "I_RECMON", 1)
  reaper.SetMediaTrackInfo_Value(track, "I_RECARM", 1)
end
reaper.TrackList_AdjustWindows(false)
reaper.Undo_EndBlock("Set up " .. NAME .. " tracks", -1)

local report = "The tracks are armed, each on its own port."
if #missing > 0 then
  report = "Not found: " .. table.concat(missing, ", ") .. ". Those tracks take their channel from all MIDI inputs."
    .. " To bind them, start vgmc, click Reset all MIDI devices in Preferences, and run this again."
end
local next_steps = "In Preferences, enable their MIDI inputs. To record on the grid, send clock to the output "
  .. NAME .. " Control, and start vgmc with --set sync=midi."
reaper.ShowMessageBox(report .. "\n\n" .. next_steps, NAME, 0)
