// Target selection and correction. The displayed frame is frozen meanwhile, so a box refers to it.

import { sendCommand } from "./api_client.js";
import { clamp, getTime, model, showError } from "./model.js";
import { isConnected } from "./status.js";
import { getBoxCentre, getFrameSize, getPromptRegion, getScale, getViewCentre, scrollIntoView } from "./view.js";

const NEW_BOX_SIZE = 64; // CSS pixels
export const MIN_BOX_SIZE = 4; // frame pixels

let lastSelectionTime = -Infinity;
let resumeCommand = null; // set if freezing has paused a recorded video

export const canSelect = () =>
  Boolean(model.displayed) && isConnected() && model.result.state !== "no_signal" && !model.pendingStop && !model.isSending;
// A frame captured before the last selection shows the previous target.
export const canCorrect = () =>
  canSelect() && model.displayed.result.state !== "idle" && model.displayed.captureTime > lastSelectionTime;

export function freezeFrame() {
  if (model.isFrozen) return;
  const { playback, displayed } = model;
  model.isFrozen = true;
  model.error = null;
  resumeCommand = playback?.playing ? { command: "play", speed: playback.speed } : null;
  if (resumeCommand) {
    sendCommand({ command: "pause" });
    sendCommand({ command: "seek", video_time: displayed.result.video_time });
  }
}

export function resetSelection() {
  Object.assign(model, { isFrozen: false, draft: null, tapPoint: null });
  resumeCommand = null;
}

// Unfreezes the frame, and resumes playback if freezing paused it.
export function endSelection() {
  if (model.isSending) return;
  if (resumeCommand) sendCommand(resumeCommand);
  resetSelection();
}

// Sends a command that refers to the displayed frame.
export async function submitCommand(command, query) {
  const { result } = model.displayed;
  model.isSending = true;
  // Another client, or a step that was in transit, may have changed the playback position.
  const isAtFrame = !model.playback || (await sendCommand({ command: "seek", video_time: result.video_time }));
  const hasCoordinates = command.box || command.point;
  if (isAtFrame && !model.pendingStop) await sendCommand({ ...command, ...(hasCoordinates && { frame: result.frame }) }, query);
  if (command.command !== "correct") lastSelectionTime = getTime();
  model.isSending = false;
  endSelection();
}

export function submitPoint(point) {
  const { result } = model.displayed;
  const containsPoint = ({ box }) => box && point.every((value, axis) => value >= box[axis] && value <= box[axis] + box[axis + 2]);
  const getArea = ({ box }) => box[2] * box[3];
  const [smallest] = (result.targets ?? []).filter(containsPoint).sort((a, b) => getArea(a) - getArea(b));
  // While a track is being replayed, a tap elsewhere only pauses.
  if (!smallest && resumeCommand && result.state !== "idle") return resetSelection();
  model.tapPoint = point;
  const region = getPromptRegion(point);
  if (smallest) submitCommand({ command: "select", target: smallest.target });
  else submitCommand({ command: "track", point }, region ? { region } : {});
}

export function submitDraft() {
  if (!model.draft || model.isSending) return;
  const { box, command } = model.draft;
  if (Math.min(box[2], box[3]) >= MIN_BOX_SIZE) {
    model.draft.isEditable = false;
    // A recorded video's selection can change under a frozen frame, so the target is explicit.
    const target = model.playback ? { target: model.displayed.result.target } : {};
    submitCommand(command === "correct" ? { command, box, force: true, ...target } : { command, box });
    return;
  }
  if (!model.draft.isEditable) endSelection();
  showError(`The box is under ${MIN_BOX_SIZE} pixels wide or high. Drag from corner to corner, and zoom in on a small target.`);
}

function beginDraft(command, box) {
  const size = Math.min(NEW_BOX_SIZE / getScale(), Math.min(...getFrameSize()) / 3);
  freezeFrame();
  box ??= [...getViewCentre().map((value) => value - size / 2), size, size];
  model.draft = { command, box, isEditable: true };
  scrollIntoView(getBoxCentre(box));
}

export const beginNewBox = () => canSelect() && beginDraft("track");
export const beginCorrection = () => canCorrect() && beginDraft("correct", model.displayed.result.box);

// Both arguments are in frame pixels. The box is resized about its centre, which stays in the frame.
export function transformDraft(translation, sizeChange = [0, 0]) {
  const { draft } = model;
  if (!draft?.isEditable) return;
  const size = sizeChange.map((delta, axis) => clamp(draft.box[2 + axis] + delta, MIN_BOX_SIZE, getFrameSize()[axis]));
  const centre = getBoxCentre(draft.box).map((value, axis) => clamp(value + translation[axis], 0, getFrameSize()[axis]));
  draft.box = [...centre.map((value, axis) => value - size[axis] / 2), ...size];
}

// One step is one frame pixel, or two CSS pixels if that is larger.
export function moveDraft(direction, { resize = false, stepCount = 1 } = {}) {
  if (!model.draft?.isEditable) return;
  const [dx, dy] = direction.map((sign) => sign * stepCount * Math.max(1, Math.round(2 / getScale())));
  if (resize) transformDraft([0, 0], [2 * dx, -2 * dy]);
  else transformDraft([dx, dy]);
  scrollIntoView(getBoxCentre(model.draft.box));
}
