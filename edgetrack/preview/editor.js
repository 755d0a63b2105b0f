// Edits of a recorded video other than boxes: end a track, remove, undo and redo.

import { sendCommand } from "./api_client.js";
import { getElement, model } from "./model.js";
import { canCorrect, canSelect, resetSelection, submitCommand } from "./selection.js";

const canEdit = () => Boolean(model.playback) && canSelect() && !model.isFrozen;
const canRemoveTarget = () => canEdit() && canCorrect() && !model.playback.playing;
const canRemoveKeyframe = () => canEdit() && !model.playback.playing && model.playback.keyframe_targets.length > 0;

export const undoEdit = () => canEdit() && sendCommand({ command: "undo" });
export const redoEdit = () => canEdit() && sendCommand({ command: "redo" });
export const removeTarget = () => canRemoveTarget() && submitCommand({ command: "remove", target: model.displayed.result.target });

// Removes the selected target's keyframe if it has one on this frame, or else another target's.
export function removeKeyframe() {
  if (!canRemoveKeyframe()) return;
  const { target, frame } = model.result;
  const targets = model.playback.keyframe_targets;
  submitCommand({ command: "remove", target: targets.includes(target) ? target : targets[0], frame });
}

// Pauses a playing video. In a paused one, ends the selected target's track at the displayed frame.
export function pauseOrEndTrack() {
  resetSelection();
  if (model.playback.playing) sendCommand({ command: "pause" });
  else if (canCorrect()) submitCommand({ command: "stop", target: model.displayed.result.target });
}

export function renderEditor() {
  if (!model.playback) return;
  getElement("undo").disabled = !(canEdit() && model.playback.can_undo);
  getElement("redo").disabled = !(canEdit() && model.playback.can_redo);
  getElement("remove-target").disabled = !canRemoveTarget();
  getElement("remove-keyframe").disabled = !canRemoveKeyframe();
}
