// Derives the status label, its severity and the hint text from the model.

import { clamp, getTime, model } from "./model.js";

const MIN_STALE_SECONDS = 1;
const MAX_STALE_SECONDS = 2;
const CONNECTION_TIMEOUT_SECONDS = 2.5;
const SELECTION_HINT = "Tap the target, or drag a box round it.";

const AUTHENTICATION_HINTS = {
  missing: "This runner needs its secret: the text of its secret file.",
  wrong: "That secret is wrong. Enter the text of the runner's secret file.",
  changed: "The runner's secret has changed. Enter the new one.",
};
const HEAD_HINTS = {
  offline: "The pan-tilt head does not respond, and is being retried. The runner's log has the cause.",
  calibrating: "The head is moving a little, to measure its direction, speed and delay.",
  uncalibrated: "The head is not calibrated. Point it at a scene with detail, then tap the target.",
  yielding: "Someone else is moving the camera. Following resumes 3 s after they stop.",
};
const TRACK_STATES = {
  idle: { severity: "neutral", hint: `${SELECTION_HINT} Zoom in first if it is small.` },
  tracking: { severity: "success", hint: "Tracking the target. If the box drifts, choose Correct." },
  coasting: { severity: "warning", hint: "The target is not visible, and the box is a prediction. Wait, or choose Correct." },
  lost: { severity: "error", hint: "The target is lost, and is being searched for. If you see it, choose Correct." },
};

// With one request in flight, a frame's age reaches two round trips on a healthy connection.
const getStaleThreshold = () => clamp(2 * model.roundTripSeconds + 0.6, MIN_STALE_SECONDS, MAX_STALE_SECONDS);

export const isConnected = () =>
  Boolean(model.result) && !model.hasRequestFailed && getTime() - model.lastResponseTime < CONNECTION_TIMEOUT_SECONDS;
export const getFrameAge = () => (model.displayed ? getTime() - model.displayed.captureTime : 0);
export const isFrameStale = () => getFrameAge() > getStaleThreshold();
// The age of a frozen frame does not indicate the connection's latency.
export const isDelayed = () => (model.isFrozen ? getTime() - model.resultCaptureTime > getStaleThreshold() : isFrameStale());

export function formatFrameAge() {
  const age = getFrameAge();
  const duration = age < 10 ? `${age.toFixed(1)} s` : age < 120 ? `${Math.floor(age)} s` : `${Math.floor(age / 60)} min`;
  return `${model.isFrozen ? "Frozen frame" : "Frame"} is ${duration} old`;
}

function getConnectionStatus() {
  const { authenticationError, forbiddenError, result, pendingStop } = model;
  if (authenticationError) return ["locked", "warning", AUTHENTICATION_HINTS[authenticationError]];
  if (forbiddenError) return ["refused", "error", `The runner rejects this page: ${forbiddenError}.`];
  if (pendingStop) {
    return ["stopping", "warning", "The Stop is not confirmed, so the runner may still be tracking. It is resent until the runner is idle."];
  }
  if (!result) return ["connecting", "neutral", "Waiting for the runner."];
  if (!isConnected()) {
    return ["reconnecting", "error", "No response from the runner, which may still be tracking. Check the link and the board. This page keeps retrying."];
  }
  if (result.state === "no_signal") {
    return ["no signal", "error", "The runner is up, but the camera sends no frames. Check its cable and power. It is being reopened."];
  }
  if (isDelayed()) return ["delayed", "warning", "Frames are arriving late, so this one is not current. Check the link."];
  return null;
}

function getHint() {
  const { draft, isSending, isFrozen, hasRunnerRestarted, playback, result } = model;
  if (isSending) return "Sending…";
  if (draft?.isEditable) return "Drag the box or a corner, or redraw it, then Apply. Arrows move it; with Shift they resize it.";
  if (isFrozen) return "The frame is frozen while you select. Escape or a second finger cancels.";
  if (hasRunnerRestarted) return `The runner has restarted, and has no target. ${SELECTION_HINT}`;
  if (result.pan_tilt?.state in HEAD_HINTS) return HEAD_HINTS[result.pan_tilt.state];
  if (playback?.catching_up) return "Tracking has not reached this frame yet.";
  if (playback?.error) return `${playback.error}.`;
  if (playback?.ended) return "This is the end of the video. Download the results, or go back to correct them.";
  if (playback && result.state === "idle") return `${SELECTION_HINT} If it is not in this frame, find it on the timeline.`;
  if (playback && !playback.playing && result.box) return "Paused. Correct the box if it has drifted. Every edit can be undone.";
  if (result.state === "tracking" && result.targets?.length > 1) return "The marked target is selected. Tap another box to select that one.";
  return TRACK_STATES[result.state].hint;
}

// Returns [label, severity, hint].
export function getStatus() {
  const connectionStatus = getConnectionStatus();
  if (connectionStatus) return connectionStatus;
  const { hasRunnerRestarted, playback, result } = model;
  if (hasRunnerRestarted) return ["restarted", "warning", getHint()];
  if (playback?.catching_up) return ["catching up", "neutral", getHint()];
  if (playback?.ended) return ["end of video", "neutral", getHint()];
  return [result.state, TRACK_STATES[result.state].severity, getHint()];
}
