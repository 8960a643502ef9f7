-- The layout's root script. Each control notifies it of changes, and only it sends and receives OSC.
-- It shows vgmc's state in colours, labels and the dot, never in a control's value, so nothing can echo.

local TRACKS = { "drums", "piano", "strings", "bass", "guitar", "melody" }
local TEMPO_STEPS = { slower = -2, faster = 2 }
local SLOTS = 12
local STATUS_TIMEOUT_MS = 2500 -- /vgmc/status comes once a second
local DARK, LIT, MUTED = Color(0.3, 0.32, 0.38, 1), Color(0.2, 0.75, 0.55, 1), Color(0.9, 0.25, 0.25, 1)

local state, presets, page = {}, {}, 0
local last_status_ms, is_playing = nil, false
local played_bpm = nil
local has_moved, has_lifted = false, false

local function get_control(name) return self.children[name] end

local function is_on(track, switch) return state["tracks/" .. track .. "/" .. switch] == 1 end

local function get_bpm() return type(state.tempo) == "number" and state.tempo or played_bpm end

local function is_overridden() return type(state.valence) == "number" or type(state.arousal) == "number" end

local function redraw()
  for _, track in ipairs(TRACKS) do
    get_control("mute_" .. track).color = is_on(track, "mute") and MUTED or LIT
    get_control("hold_" .. track).color = is_on(track, "hold") and LIT or DARK
  end
  for _, command in ipairs({ "mute", "hold", "vary" }) do
    get_control(command .. "_melody").visible = state.melody_track == "separate"
    get_control(command .. "_melody_label").visible = state.melody_track == "separate"
  end
  get_control("tempo").color = type(state.tempo) == "number" and LIT or DARK
  get_control("tempo_label").values.text = get_bpm() and string.format("%.0f BPM", get_bpm()) or "Tempo"
  for slot = 1, SLOTS do
    local name = presets[page * SLOTS + slot]
    get_control("preset_" .. slot).visible = name ~= nil
    get_control("preset_" .. slot).color = name == state.preset and LIT or DARK
    get_control("preset_" .. slot .. "_label").values.text = name or ""
  end
  get_control("more").visible = #presets > SLOTS
  get_control("more_label").visible = #presets > SLOTS
  get_control("play").color = is_playing and LIT or DARK
  get_control("stop").color = last_status_ms and not is_playing and LIT or DARK
  get_control("release").color = is_overridden() and LIT or DARK
end

local function handle_press(name)
  local command, track = name:match("^(%a+)_(%a+)$")
  local slot = name:match("^preset_(%d+)$")
  if command == "vary" then
    sendOSC("/vgmc/do/vary", track)
  elseif command then
    sendOSC("/vgmc/set/tracks/" .. track .. "/" .. command, is_on(track, command) and 0 or 1)
  elseif TEMPO_STEPS[name] then
    if get_bpm() then sendOSC("/vgmc/set/tempo", math.floor(get_bpm() + 0.5) + TEMPO_STEPS[name]) end
  elseif name == "tempo" then
    sendOSC("/vgmc/set/tempo", type(state.tempo) ~= "number" and played_bpm or "auto")
  elseif slot then
    sendOSC("/vgmc/do/preset", presets[page * SLOTS + tonumber(slot)])
  elseif name == "more" then
    page = (page + 1) % math.ceil(#presets / SLOTS)
    redraw()
  else
    sendOSC("/vgmc/do/" .. name)
  end
end

function init()
  redraw()
end

function onReceiveNotify(name, key)
  if name == "pad" then
    has_lifted = has_lifted or (key == "touch" and not get_control("pad").values.touch)
    has_moved = has_moved or get_control("pad").values.touch
  elseif name ~= "lift" and key == "x" and get_control(name).values.x == 1 then
    handle_press(name)
  end
end

function onReceiveOSC(message)
  local address, values = message[1], {}
  for index, argument in ipairs(message[2]) do values[index] = argument.value end
  if address == "/vgmc/va" then
    local pad, dot = get_control("pad").frame, get_control("dot")
    dot.frame.x = pad.x + pad.w * (1 + values[1]) / 2 - dot.frame.w / 2
    dot.frame.y = pad.y + pad.h * (1 - values[2]) / 2 - dot.frame.h / 2
  elseif address == "/vgmc/status" then
    if not last_status_ms then sendOSC("/vgmc/do/report") end
    last_status_ms, is_playing = getMillis(), values[1] == 1
    get_control("status").values.text = values[2] == "ok" and "vgmc is connected" or values[2]
    redraw()
  elseif address == "/vgmc/tempo" then
    played_bpm = values[1]
    redraw()
  elseif address == "/vgmc/presets" then
    presets, page = values, page * SLOTS < #values and page or 0
    redraw()
  elseif address:sub(1, 12) == "/vgmc/state/" then
    state[address:sub(13)] = values[1]
    redraw()
  end
end

-- The pad is read once a frame, since its x, y and touch change one at a time.
function update()
  local pad = get_control("pad").values
  if has_moved then sendOSC("/vgmc/set/norm/va", pad.x, pad.y) end
  if has_lifted and not pad.touch and get_control("lift").values.x == 1 then sendOSC("/vgmc/do/release") end
  has_moved, has_lifted = false, false
  if last_status_ms and getMillis() - last_status_ms > STATUS_TIMEOUT_MS then
    last_status_ms, is_playing = nil, false
    get_control("status").values.text = "vgmc is not connected"
    redraw()
  end
end
