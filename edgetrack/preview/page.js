// The entry point: binds the buttons and keys, and renders the model.

import { canSendStop, sendStopUntilConfirmed } from "./api_client.js";
import { pauseOrEndTrack, redoEdit, removeKeyframe, removeTarget, renderEditor, undoEdit } from "./editor.js";
import { pollFrames } from "./frame_client.js";
import { addPointerListeners, cancelGesture } from "./gestures.js";
import { beginHeadMove, endHeadMove, moveHeadHome, renderHead } from "./head.js";
import { getElement, model, setText, updateErrorExpiry } from "./model.js";
import { openDownloadDialog, renderPlayer, runPlayer, seekBy, seekToKeyframe, stepFrames, togglePlayback } from "./player.js";
import { beginCorrection, beginNewBox, canCorrect, canSelect, endSelection, moveDraft, resetSelection, submitDraft } from "./selection.js";
import { formatFrameAge, getStatus, isConnected, isDelayed, isFrameStale } from "./status.js";
import { canvas, drawView, getBoxCentre, getViewCentre, getZoom, panBy, scrollIntoView, zoomBy } from "./view.js";

const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAN_STEP_PIXELS = 60;
const ZOOM_STEP = 1.6;

let isRenderScheduled = false;

function renderStatus(isCurrent) {
  const { result, displayed, playback, pendingStop } = model;
  const [label, severity, hint] = getStatus();
  updateErrorExpiry(isCurrent);
  const error = isCurrent && model.error;
  document.body.dataset.severity = severity;
  document.body.classList.toggle("stale", !isCurrent);
  document.title = `${label} · edgetrack`;
  setText("state", label);
  setText("hint", error ? error.text : hint);
  getElement("hint").classList.toggle("error", Boolean(error));
  setText("age", formatFrameAge());
  getElement("age").hidden = !isFrameStale();

  const hasTarget = isCurrent && result.state !== "idle";
  setText("confidence", hasTarget ? result.confidence.toFixed(2) : "–");
  setText("frame-time", hasTarget && Number(model.frameMs) ? `${model.frameMs} ms` : "–");
  setText("resolution", isCurrent && displayed ? `${displayed.image.width}×${displayed.image.height}` : "–");
  setText("zoom-fit", `${Number(getZoom().toFixed(getZoom() < 10 ? 1 : 0))}×`);
  setText("stop-label", pendingStop ? "Stopping…" : playback && !playback.playing ? "End here" : "Stop");
}

function renderControls() {
  const { displayed, draft, authenticationError } = model;
  getElement("stop").ariaBusy = Boolean(model.pendingStop);
  getElement("stop").disabled = !canSendStop();
  getElement("draft-toolbar").hidden = !draft?.isEditable;
  getElement("toolbar").hidden = Boolean(draft?.isEditable);
  getElement("new").disabled = !canSelect();
  getElement("adjust").disabled = !canCorrect();
  getElement("apply").disabled = !canSelect();
  getElement("zoom").hidden = !displayed || Boolean(authenticationError);
  if (getElement("login").hidden === Boolean(authenticationError)) {
    getElement("login").hidden = !authenticationError;
    (authenticationError ? getElement("secret") : canvas).focus();
  }
}

function renderPage() {
  isRenderScheduled = false;
  const isCurrent = isConnected() && !isDelayed() && model.result.state !== "no_signal";
  renderStatus(isCurrent);
  renderControls();
  renderPlayer();
  renderEditor();
  renderHead();
  drawView(isCurrent);
}

function scheduleRender() {
  if (!isRenderScheduled) requestAnimationFrame(renderPage);
  isRenderScheduled = true;
}

function zoomOnTarget(factor) {
  const box = model.draft?.box ?? model.displayed?.result.box;
  const point = box ? getBoxCentre(box) : getViewCentre();
  zoomBy(factor, point);
  scrollIntoView(point, 0.5);
}

// By element id.
const buttonActions = {
  stop: () => (model.playback ? pauseOrEndTrack() : (resetSelection(), endHeadMove(), sendStopUntilConfirmed())),
  new: () => (beginNewBox(), canvas.focus()),
  adjust: () => (beginCorrection(), canvas.focus()),
  apply: () => canSelect() && model.draft?.isEditable && submitDraft(),
  cancel: () => cancelGesture() || endSelection(),
  undo: undoEdit,
  redo: redoEdit,
  "remove-target": removeTarget,
  "remove-keyframe": removeKeyframe,
  "head-home": moveHeadHome,
  help: () => getElement("help-dialog").showModal(),
  "zoom-in": () => zoomOnTarget(ZOOM_STEP),
  "zoom-out": () => zoomOnTarget(1 / ZOOM_STEP),
  "zoom-fit": () => zoomOnTarget(0),
};
const keyActions = {
  s: buttonActions.stop,
  n: buttonActions.new,
  c: buttonActions.adjust,
  d: openDownloadDialog,
  h: moveHeadHome,
  pageup: () => beginHeadMove("PageUp"),
  pagedown: () => beginHeadMove("PageDown"),
  j: () => seekBy(-5),
  l: () => seekBy(5),
  enter: buttonActions.apply,
  escape: buttonActions.cancel,
  delete: removeTarget,
  backspace: removeKeyframe,
  " ": togglePlayback,
  ",": () => stepFrames(-1),
  ".": () => stepFrames(1),
  "[": () => seekToKeyframe(-1),
  "]": () => seekToKeyframe(1),
  "?": buttonActions.help,
  "+": buttonActions["zoom-in"],
  "=": buttonActions["zoom-in"],
  "-": buttonActions["zoom-out"],
  0: buttonActions["zoom-fit"],
};

function handleArrowKey(direction, { key, shiftKey, repeat }) {
  if (model.draft) moveDraft(direction, { resize: shiftKey, stepCount: repeat ? 4 : 1 });
  else if (getZoom() > 1) panBy(direction.map((sign) => -sign * PAN_STEP_PIXELS));
  else if (model.result?.pan_tilt) beginHeadMove(key);
  else if (direction[0]) stepFrames(direction[0]);
}

function findKeyAction(event) {
  const { key, target } = event;
  if (event.altKey || target.closest("form, dialog")) return null;
  if (event.ctrlKey || event.metaKey) return key.toLowerCase() === "z" ? (event.shiftKey ? redoEdit : undoEdit) : null;
  if (target.matches("button, select") && (key === "Enter" || key === " ")) return null;
  if (!(key in ARROW_DIRECTIONS)) return keyActions[key.toLowerCase()];
  return target.matches("input, select") ? null : () => handleArrowKey(ARROW_DIRECTIONS[key], event);
}

function handleKeyDown(event) {
  const action = findKeyAction(event);
  if (!action) return;
  event.preventDefault();
  action();
  scheduleRender();
}

for (const [id, action] of Object.entries(buttonActions)) getElement(id).onclick = action;
for (const button of document.querySelectorAll("[data-direction]")) {
  button.onclick = () => moveDraft(button.dataset.direction.split(",").map(Number));
}
addEventListener("click", ({ target, detail }) => {
  // Return the focus to the canvas, so that Space or Enter does not activate the button again.
  if (detail && target.closest("button") && !target.closest("form") && !document.querySelector("dialog[open]")) {
    canvas.focus();
  }
  scheduleRender();
});
addEventListener("keydown", handleKeyDown);
addEventListener("resize", scheduleRender);
addPointerListeners(scheduleRender);
setInterval(scheduleRender, 100); // The frame's age increases without any event.
runPlayer();
pollFrames(scheduleRender);
