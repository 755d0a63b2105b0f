// Playback controls of a recorded video: play, step, seek, the timeline and the download.

import { createTimeoutController, sendCommand, sendRequest } from "./api_client.js";
import { clamp, getElement, model, setText, showError, sleep } from "./model.js";
import { getStateColour } from "./view.js";

const TIMELINE_POLL_SECONDS = 0.7;
const MAX_STEP_FRAMES = 1000;

const pendingCommands = [];
let isFlushing = false;
let seekTime = null; // the slider's value, until the displayed frame has reached it
let drawnTimelineKey = null;
let keyframeTimes = [];

const canNavigate = () => model.playback && !model.isFrozen;

// On a slow connection, consecutive seeks collapse into the last, and consecutive steps into their sum.
function enqueueCommand(command) {
  const last = pendingCommands.at(-1);
  if (last?.command === "step" && command.command === "step") {
    last.frames = clamp(last.frames + command.frames, -MAX_STEP_FRAMES, MAX_STEP_FRAMES);
  } else if (last?.command === command.command) {
    Object.assign(last, command);
  } else {
    pendingCommands.push(command);
  }
}

async function sendPlaybackCommand(command) {
  if (!canNavigate()) return;
  enqueueCommand(command);
  if (isFlushing) return;
  isFlushing = true;
  while (pendingCommands.length) await sendCommand(pendingCommands.shift());
  isFlushing = false;
  const reachedTime = seekTime;
  await sleep(0.5);
  if (seekTime === reachedTime && !isFlushing) seekTime = null;
}

const startPlayback = () => sendPlaybackCommand({ command: "play", speed: Number(getElement("speed").value) });

export function togglePlayback() {
  seekTime = null;
  return model.playback?.playing ? sendPlaybackCommand({ command: "pause" }) : startPlayback();
}

export function stepFrames(frames) {
  seekTime = null;
  sendPlaybackCommand({ command: "step", frames });
}

function seekTo(seconds) {
  seekTime = clamp(seconds, model.playback.start, model.playback.end);
  sendPlaybackCommand({ command: "seek", video_time: seekTime });
}

const getPlaybackTime = () => seekTime ?? model.result.video_time;
export const seekBy = (seconds) => canNavigate() && seekTo(getPlaybackTime() + seconds);

// `direction` is -1 for the previous keyframe, and 1 for the next.
export function seekToKeyframe(direction) {
  if (!canNavigate()) return;
  const candidates = keyframeTimes.filter((time) => direction * (time - getPlaybackTime()) > 1e-3);
  if (candidates.length) seekTo(candidates.at(direction > 0 ? 0 : -1));
}

export const openDownloadDialog = () => model.playback && getElement("download-dialog").showModal();

async function downloadResults(format) {
  getElement("download").ariaBusy = true;
  try {
    const response = await sendRequest(`results.${format}`);
    const anchor = document.createElement("a");
    anchor.download = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
    anchor.href = URL.createObjectURL(await response.blob());
    anchor.click();
    setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
  } catch {
    showError("The download failed, or an edit interrupted it. Try again.");
  }
  getElement("download").ariaBusy = false;
}

function formatTime(seconds) {
  const hundredths = Math.round(seconds * 100);
  return `${Math.floor(hundredths / 6000)}:${((hundredths % 6000) / 100).toFixed(2).padStart(5, "0")}`;
}

export function renderPlayer() {
  const { playback, displayed, isFrozen } = model;
  getElement("player").hidden = !playback;
  document.body.classList.toggle("is-recorded", Boolean(playback));
  if (!playback || !displayed) return;
  const seconds = seekTime ?? displayed.result.video_time;
  getElement("player").classList.toggle("playing", playback.playing);
  getElement("play").ariaLabel = playback.playing ? "Pause" : "Play";
  Object.assign(getElement("position"), { min: playback.start, max: playback.end, value: seconds });
  getElement("position").ariaValueText = formatTime(seconds);
  // A tap freezes the frame only briefly, so it does not disable the controls.
  for (const id of ["play", "back", "forward", "position"]) getElement(id).disabled = isFrozen && Boolean(model.draft);
  setText("time", formatTime(seconds));
  setText("duration", formatTime(playback.end));
}

async function drawTimeline() {
  const { playback } = model;
  const timelineKey = `${model.timelineRevision} ${playback?.end}`;
  if (!playback || document.hidden || drawnTimelineKey === timelineKey) return;
  const response = await sendRequest("timeline", {}, { signal: createTimeoutController(10).signal });
  const { spans, keyframe_times } = await response.json();
  const context = getElement("timeline-canvas").getContext("2d");
  const { width, height } = context.canvas;
  const getX = (seconds) => ((seconds - playback.start) / (playback.end - playback.start)) * width;
  context.clearRect(0, 0, width, height);
  // The shortest are drawn last, so that a loss of a few frames stays visible.
  for (const [start, end, state] of spans.sort((a, b) => b[1] - b[0] - (a[1] - a[0]))) {
    context.fillStyle = getStateColour(state === "no_signal" ? "idle" : state);
    context.fillRect(getX(start), 0, Math.max(getX(end) - getX(start), 2), height);
  }
  context.fillStyle = "#fff";
  for (const time of keyframe_times) context.fillRect(getX(time) - 2, 0, 4, height);
  [drawnTimelineKey, keyframeTimes] = [timelineKey, keyframe_times];
}

export async function runPlayer() {
  getElement("play").onclick = togglePlayback;
  getElement("back").onclick = () => stepFrames(-1);
  getElement("forward").onclick = () => stepFrames(1);
  getElement("speed").onchange = () => model.playback.playing && startPlayback();
  getElement("position").oninput = () => seekTo(getElement("position").valueAsNumber);
  getElement("download").onclick = openDownloadDialog;
  for (const button of document.querySelectorAll("[data-format]")) {
    button.onclick = () => downloadResults(button.dataset.format);
  }
  for (;;) {
    await drawTimeline().catch(() => {}); // The frame requests report a connection failure.
    await sleep(TIMELINE_POLL_SECONDS);
  }
}
