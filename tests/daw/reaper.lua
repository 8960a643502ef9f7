-- Stands in for the parts of REAPER's API that the script may use. Any other call or field is an error.
tracks, inputs, open_undo_blocks = {}, {}, 0
local NUMBERS = { I_RECINPUT = true, I_RECMODE = true, I_RECMON = true, I_RECARM = true }

reaper = {
  CountTracks = function() return #tracks end,
  GetTrack = function(_, index) return tracks[index + 1] end,
  InsertTrackAtIndex = function(index) table.insert(tracks, index + 1, { chunk = "<TRACK\nREC 0 0 1\n>\n" }) end,
  GetTrackStateChunk = function(track) return true, track.chunk end,
  SetTrackStateChunk = function(track, chunk) track.chunk = chunk end,
  GetNumMIDIInputs = function() return #inputs end,
  GetMIDIInputName = function(device) return not inputs[device + 1]:find("^<absent>"), inputs[device + 1] end,
  TrackList_AdjustWindows = function() end,
  Undo_BeginBlock = function() open_undo_blocks = open_undo_blocks + 1 end,
  Undo_EndBlock = function() open_undo_blocks = open_undo_blocks - 1 end,
  ShowMessageBox = function(text) print(text) end,
}

function reaper.SetMediaTrackInfo_Value(track, field, value)
  track[field] = assert(NUMBERS[field] and value, field)
end

function reaper.GetSetMediaTrackInfo_String(track, field, text, is_setting)
  assert(field == "P_NAME" or field:find("^P_EXT:"), field)
  if is_setting then track[field] = text end
  return track[field] ~= nil, track[field] or ""
end
