// RankTrace (Lopes, Yannakakis and Liapis 2017): an unbounded trace that records only changes.

const AXIS_TEXTS = {
  valence: { title: "Valence", meaning: "How happy or unhappy do you feel?", up: "happier", down: "less happy" },
  arousal: { title: "Arousal", meaning: "How excited or calm do you feel?", up: "more excited", down: "calmer" },
};
const KEY_STEPS = { ArrowUp: 1, ArrowDown: -1 };
const WRONG_KEYS = /^(\S|Arrow(Left|Right)|Page(Up|Down))$/; // not the volume keys or modifiers
const STORAGE_KEY = `attempt ${location.pathname}`;

const getElement = (id) => document.getElementById(id);
const player = getElement("player");
let state; // the session's progress, from the server
let attempt = null; // the trace being recorded
let hasWrongKey = false; // whether one of WRONG_KEYS was pressed during this attempt
let requestQueue = Promise.resolve();

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Requests are serialised, so that an older copy of a trace never overwrites a newer one.
function postJson(route, message) {
  const body = JSON.stringify(message);
  const send = async () => {
    const response = await fetch(route, { method: "POST", body });
    if (!response.ok) throw new Error(response.statusText);
    return response.json();
  };
  return (requestQueue = requestQueue.then(send, send));
}

// Keeps the attempt in the browser until the server has all of it, so that a reload loses nothing.
function storeAttempt(isComplete) {
  Object.assign(attempt, { seconds: Math.max(attempt.seconds, player.currentTime), whole: isComplete });
  localStorage.setItem(STORAGE_KEY, JSON.stringify(attempt));
}

function discardAttempt() {
  attempt = null;
  hasWrongKey = false;
  getElement("hint").hidden = true;
  localStorage.removeItem(STORAGE_KEY);
}

// Fetches the state and shows it, resuming the stored attempt if its turn is still the next one.
async function loadState() {
  getElement("error").hidden = true;
  try {
    state = await (await fetch("state")).json();
  } catch {
    showError("The study cannot be reached.", loadState);
    return;
  }
  attempt = JSON.parse(localStorage.getItem(STORAGE_KEY));
  if (attempt?.turn !== state.turn) discardAttempt();
  showState();
  if (attempt?.whole) saveAttempt();
}

function showError(cause, retry, copy) {
  getElement("cause").textContent = `${cause} Please call the person who runs the study.`;
  getElement("retry").onclick = retry;
  getElement("copy").hidden = !copy;
  if (copy) Object.assign(getElement("copy"), { download: copy.name, href: `data:text/csv,${encodeURIComponent(copy.text)}` });
  getElement("error").hidden = false;
}

async function saveWithRetry(route, message, copy) {
  getElement("error").hidden = true;
  getElement("finish").disabled = true; // the server exits after the last save, so a second request would fail
  try {
    state = await postJson(route, message);
    discardAttempt();
    showState();
  } catch {
    showError("That could not be saved yet.", () => saveWithRetry(route, message, copy), copy);
  }
  getElement("finish").disabled = state.done;
}

function showState() {
  const screen = state.done ? "thanks" : state.turn === null ? "questionnaire" : "annotation";
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== screen;
  for (const video of document.querySelectorAll("video")) video.pause();
  if (screen === "annotation") showBriefing(state.turns[state.turn]);
  if (screen === "questionnaire") showQuestionnaire();
}

function showBriefing({ axis, place: position }) {
  const texts = AXIS_TEXTS[axis];
  getElement("axis").textContent = texts.title;
  getElement("meaning").textContent = texts.meaning;
  for (const label of document.querySelectorAll(".up, .down")) label.textContent = texts[label.className];
  getElement("notice").textContent = attempt ? "Your trace is kept. The clip goes on from where it stopped." : "";
  getElement("unchanged").hidden = true;
  getElement("progress").textContent = `Clip ${position} of ${state.clips} · step ${state.turn + 1} of ${state.turns.length}`;
  getElement("briefing").hidden = false;
  player.src = `clip/${position}`;
  player.currentTime = attempt?.seconds ?? 0; // even 0, or a start position that was never reached carries over
  drawTrace();
}

function createAttempt(seconds) {
  return { turn: state.turn, attempt: Date.now(), presses: [], seconds, whole: false };
}

function startPlayback() {
  if (attempt?.whole) return; // it is waiting to be saved
  attempt ??= createAttempt(0);
  if (player.ended && attempt.seconds > 0) return finishAttempt(); // it was resumed at its last frame
  getElement("notice").textContent = "";
  getElement("unchanged").hidden = true;
  getElement("start").blur();
  player.play().catch(() => {}); // the video element's error event reports it
}

function recordPress(step) {
  const lastPress = attempt.presses.at(-1);
  if (lastPress && player.currentTime - lastPress[0] < state.gap) return;
  attempt.presses.push([player.currentTime, step]);
  getElement("hint").hidden = true;
  storeAttempt(false);
  postJson("trace", attempt).catch(() => {}); // the complete trace is sent when the clip ends
}

// The report excludes a trace without presses, so one is saved only if the participant confirms it.
function finishAttempt() {
  if (!attempt || attempt.whole) return;
  if (attempt.presses.length) {
    storeAttempt(true);
    saveAttempt();
    return;
  }
  getElement("notice").textContent = hasWrongKey
    ? "Only ↑ and ↓ count, and neither was pressed. Please play the clip again."
    : "Neither ↑ nor ↓ was pressed. Play the clip again, or go on if your feeling did not change.";
  getElement("unchanged").hidden = hasWrongKey;
  getElement("briefing").hidden = false;
  discardAttempt();
}

function saveAttempt() {
  const rows = attempt.presses.map(([seconds, step]) => `${step},${seconds}\n`);
  const { axis, place: position } = state.turns[state.turn];
  const name = `participant${state.participant}-clip${position}-${axis}.csv`;
  const copy = { name, text: `current_value,time\n${rows.join("")}` };
  saveWithRetry("trace", attempt, copy);
}

// The trace is unbounded, so the vertical scale follows its range.
function drawTrace() {
  const canvas = getElement("trace");
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  if (!attempt) return;
  let level = 0;
  const corners = [[0, 0], ...attempt.presses.flatMap(([seconds, step]) => [[seconds, level], [seconds, (level += step)]])];
  corners.push([player.currentTime, level]);
  const levels = corners.map((corner) => corner[1]);
  const low = Math.min(-2, ...levels) - 0.5;
  const high = Math.max(2, ...levels) + 0.5;
  const points = corners.map(([seconds, value]) => [(seconds / player.duration) * width, ((high - value) / (high - low)) * height]);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.strokeStyle = context.fillStyle = getComputedStyle(canvas).color;
  context.lineWidth = 3;
  for (const point of points) context.lineTo(...point);
  context.stroke();
  context.beginPath();
  context.arc(...points.at(-1), 6, 0, 2 * Math.PI);
  context.fill();
  if (!player.paused) requestAnimationFrame(drawTrace);
}

function showQuestionnaire() {
  const positions = Array.from({ length: state.clips }, (_, index) => index + 1);
  const videos = positions.map((position) => createElement("video", { src: `clip/${position}`, controls: true }));
  for (const video of videos) video.onplay = () => videos.forEach((other) => other === video || other.pause());
  const createFigure = (video, index) => createElement("figure", {}, video, createElement("figcaption", {}, `Clip ${index + 1}`));
  getElement("videos").replaceChildren(...videos.map(createFigure));
  const createFieldset = (question, index) => {
    const createRadio = (value) => createElement("input", { type: "radio", name: `q${index + 1}`, value, required: true });
    const choices = positions.map((position) => createElement("label", {}, createRadio(position), ` Clip ${position}`));
    return createElement("fieldset", {}, createElement("legend", {}, question), ...choices);
  };
  getElement("questions").replaceChildren(...state.questions.map(createFieldset));
}

getElement("form").onsubmit = (event) => {
  event.preventDefault();
  const positions = [...new FormData(event.target).values()].map(Number);
  const copy = { name: `participant${state.participant}.csv`, text: `q1,q2,q3,q4\n${positions}\n` };
  saveWithRetry("answers", { attempt: Date.now(), places: positions }, copy);
};
getElement("start").onclick = startPlayback;
getElement("unchanged").onclick = () => {
  getElement("unchanged").hidden = true;
  attempt = createAttempt(player.duration);
  storeAttempt(true);
  saveAttempt();
};
player.ontimeupdate = () => attempt && !attempt.whole && !player.paused && storeAttempt(false);
player.onplaying = () => {
  getElement("briefing").hidden = true;
  drawTrace();
};
// A headset's button can pause the clip, or start it during the briefing.
player.onpause = () => (getElement("briefing").hidden &&= player.ended);
player.onplay = () => (attempt && !attempt.whole) || player.pause();
player.onended = finishAttempt;
player.onerror = () => attempt?.whole || showError("This clip cannot be played.", loadState);
onkeydown = (event) => {
  if (getElement("annotation").hidden || event.ctrlKey || event.metaKey || event.altKey) return;
  const isTracing = attempt && !player.paused;
  if (event.key === " ") {
    event.preventDefault();
    if (!event.repeat) startPlayback(); // a held space bar would skip the next briefing
  } else if (event.key in KEY_STEPS) {
    event.preventDefault();
    if (isTracing) recordPress(KEY_STEPS[event.key]);
  } else if (isTracing && WRONG_KEYS.test(event.key)) {
    hasWrongKey = true;
    getElement("hint").hidden = false;
  }
};
addEventListener("beforeunload", (event) => attempt && event.preventDefault());

await loadState();
