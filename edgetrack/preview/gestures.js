// Pointer input on the canvas. One pointer selects a target, and two zoom and pan.

import { model, showError } from "./model.js";
import { canSelect, endSelection, freezeFrame, MIN_BOX_SIZE, submitDraft, submitPoint, transformDraft } from "./selection.js";
import { canvas, clampToFrame, getBoxCentre, getBoxCorners, getScale, panBy, toFramePoint, toScreenPoint, zoomBy } from "./view.js";

// In CSS pixels, by pointer type.
const TAP_SLOP = { touch: 14, mouse: 8 }; // the longest movement that can be a tap
const MIN_DRAG_SIZE = { touch: 8, mouse: 4 }; // this movement along both axes is always a drag
const HANDLE_RADIUS = { touch: 24, mouse: 10 };
const MIN_SWIPE_LENGTH = 48;
const MIN_SWIPE_ASPECT_RATIO = 4;

const pointerPositions = new Map();
let gesture = null; // { start, pointerType, anchor, initialDraft, hasMoved } of a single pointer
let isNavigating = false; // until all pointers are up, so that the end of a pinch selects nothing

const getPosition = (event) => [event.offsetX, event.offsetY];
const subtract = (a, b) => a.map((value, axis) => value - b[axis]);
const getDistance = (a, b) => Math.hypot(...subtract(a, b));
const getMidpoint = (a, b) => a.map((value, axis) => (value + b[axis]) / 2);
const getSortedExtents = (a, b) => subtract(a, b).map(Math.abs).sort((x, y) => x - y);
const createBox = (a, b) => [Math.min(a[0], b[0]), Math.min(a[1], b[1]), ...subtract(a, b).map(Math.abs)];

// The corner that stays fixed while a drag from `start` resizes the box. Null if the drag moves it.
function findAnchor(start, handleRadius) {
  const point = toFramePoint(start);
  if (!model.draft) return clampToFrame(point);
  const { box } = model.draft;
  const corners = getBoxCorners(box);
  const distances = corners.map((corner) => getDistance(toScreenPoint(corner), start));
  const minDistance = Math.min(...distances);
  const centreDistance = getDistance(toScreenPoint(getBoxCentre(box)), start);
  if (minDistance < Math.min(handleRadius, centreDistance)) return corners[(distances.indexOf(minDistance) + 2) % 4];
  const isInsideBox = point.every((value, axis) => value >= box[axis] && value <= box[axis] + box[2 + axis]);
  return isInsideBox || centreDistance < handleRadius ? null : clampToFrame(point);
}

// Reverts the current gesture. Returns false if there is none.
export function cancelGesture() {
  if (!gesture) return false;
  if (gesture.initialDraft && model.isFrozen) model.draft = gesture.initialDraft;
  else endSelection();
  gesture = null;
  return true;
}

function handlePointerDown(event) {
  canvas.setPointerCapture(event.pointerId);
  pointerPositions.set(event.pointerId, getPosition(event));
  if (pointerPositions.size > 1 || event.button !== 0 || event.shiftKey) {
    cancelGesture();
    isNavigating = true;
  } else if (canSelect()) {
    const pointerType = event.pointerType === "mouse" ? "mouse" : "touch";
    const start = getPosition(event);
    freezeFrame();
    const anchor = findAnchor(start, HANDLE_RADIUS[pointerType]);
    gesture = { start, pointerType, anchor, initialDraft: model.draft, hasMoved: false };
  }
}

function navigateView(pointerId, position) {
  const previous = pointerPositions.get(pointerId);
  const other = [...pointerPositions].find(([id]) => id !== pointerId)?.[1];
  if (other && getDistance(previous, other) > 0) {
    zoomBy(getDistance(position, other) / getDistance(previous, other), toFramePoint(getMidpoint(previous, other)));
  }
  panBy(subtract(position, previous).map((value) => (other ? value / 2 : value)));
}

const canEncloseTarget = (start, end) => getSortedExtents(start, end)[0] >= MIN_BOX_SIZE * getScale();

function isTap({ start, pointerType }, end) {
  const [minExtent, maxExtent] = getSortedExtents(start, end);
  if (minExtent >= MIN_DRAG_SIZE[pointerType] && canEncloseTarget(start, end)) return false;
  return getDistance(start, end) <= TAP_SLOP[pointerType] || (minExtent < 3 && maxExtent < 2 * TAP_SLOP[pointerType]);
}

function updateDrag(position) {
  const { start, anchor, initialDraft } = gesture;
  gesture.hasMoved ||= initialDraft ? getDistance(start, position) > 3 : !isTap(gesture, position);
  if (!gesture.hasMoved) return;
  model.draft = { command: "track", isEditable: false, ...initialDraft };
  if (anchor) model.draft.box = createBox(anchor, clampToFrame(toFramePoint(position)));
  else transformDraft(subtract(position, start).map((value) => value / getScale()));
}

// A long touch drag may be an attempt to pan or scroll, so it replaces no target unconfirmed.
function finishDrag({ start, pointerType }, end) {
  const [minExtent, maxExtent] = getSortedExtents(start, end);
  if (pointerType === "mouse" || model.result.state === "idle" || maxExtent < MIN_SWIPE_LENGTH) {
    submitDraft();
  } else if (maxExtent < MIN_SWIPE_ASPECT_RATIO * minExtent) {
    model.draft.isEditable = true;
  } else {
    endSelection();
    showError("The swipe was ignored. Pan with two fingers.");
  }
}

function finishGesture(end) {
  const { start, anchor, initialDraft } = gesture;
  // A movement that is too short for a box on the screen may still span a small target.
  const point = toFramePoint(!initialDraft && canEncloseTarget(start, end) ? getMidpoint(start, end) : start);
  if (initialDraft) {
    // A tap outside the box moves the box to the tap.
    if (isTap(gesture, end) && anchor && getDistance(anchor, point) < 1) {
      model.draft = { ...initialDraft };
      transformDraft(subtract(point, getBoxCentre(initialDraft.box)));
    }
  } else if (!isTap(gesture, end)) {
    finishDrag(gesture, end);
  } else if (getDistance(point, clampToFrame(point)) === 0) {
    model.draft = null;
    submitPoint(point);
  } else {
    endSelection();
  }
}

function handlePointerMove(event) {
  if (!pointerPositions.has(event.pointerId)) return;
  if (!model.isFrozen) gesture = null;
  if (isNavigating) navigateView(event.pointerId, getPosition(event));
  else if (gesture) updateDrag(getPosition(event));
  pointerPositions.set(event.pointerId, getPosition(event));
}

function handlePointerUp(event) {
  if (event.type === "pointercancel") cancelGesture();
  else handlePointerMove(event);
  if (pointerPositions.delete(event.pointerId) && gesture) finishGesture(getPosition(event));
  gesture = null;
  isNavigating &&= pointerPositions.size > 0;
}

function handleWheel(event) {
  event.preventDefault();
  const deltaPixels = event.deltaY * (event.deltaMode ? 33 : 1);
  // A touchpad pinch arrives as small wheel events with `ctrlKey` set.
  if (!gesture) zoomBy(Math.exp(-deltaPixels * (event.ctrlKey ? 0.01 : 0.002)), toFramePoint(getPosition(event)));
}

export function addPointerListeners(onChange) {
  const handlers = {
    pointerdown: handlePointerDown,
    pointermove: handlePointerMove,
    pointerup: handlePointerUp,
    pointercancel: handlePointerUp,
    wheel: handleWheel,
  };
  for (const [type, handler] of Object.entries(handlers)) {
    canvas.addEventListener(type, (event) => (handler(event), onChange()), { passive: false });
  }
  canvas.oncontextmenu = (event) => event.preventDefault();
}
