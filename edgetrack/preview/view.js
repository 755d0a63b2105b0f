// The view transform (zoom and pan), and all drawing on the canvas.

import { clamp, getElement, model } from "./model.js";

const MAX_SCALE = 12; // CSS pixels per frame pixel
const PREFETCH_MARGIN = 0.1; // fraction of the viewport that is also fetched on each side
const MINIMAP_SIZE = 96;
const OVERSCROLL = 80;
const PROMPT_MIN_ZOOM = 2;
const PROMPT_RADIUS = 120; // CSS pixels
const PROMPT_MIN_FRAME_RADIUS = 40; // frame pixels

export const canvas = getElement("view");
const context = canvas.getContext("2d");
const palette = getComputedStyle(document.documentElement);
export const getStateColour = (state) => palette.getPropertyValue(`--${state}`).trim() || "#fff";

let zoom = 1;
let normalisedCentre = [0.5, 0.5];

export const getFrameSize = () => model.displayed?.result.size ?? [16, 9];
const getViewportSize = () => [canvas.clientWidth || 1, canvas.clientHeight || 1];
const getFitScale = () => Math.min(...getViewportSize().map((size, axis) => size / getFrameSize()[axis]));
const getPixelRatio = () => Math.min(devicePixelRatio, 2);
export const getScale = () => getFitScale() * zoom;
export const getZoom = () => zoom;

export const getViewCentre = () => normalisedCentre.map((fraction, axis) => fraction * getFrameSize()[axis]);
export const toScreenPoint = (point) =>
  point.map((value, axis) => (value - getViewCentre()[axis]) * getScale() + getViewportSize()[axis] / 2);
export const toFramePoint = (point) =>
  point.map((value, axis) => (value - getViewportSize()[axis] / 2) / getScale() + getViewCentre()[axis]);
export const clampToFrame = (point) => point.map((value, axis) => clamp(value, 0, getFrameSize()[axis]));
export const getBoxCentre = ([x, y, w, h]) => [x + w / 2, y + h / 2];
export const getBoxCorners = ([x, y, w, h]) => [[x, y], [x + w, y], [x + w, y + h], [x, y + h]];
const toScreenBox = ([x, y, w, h]) => [...toScreenPoint([x, y]), w * getScale(), h * getScale()];

// `offset` is in CSS pixels. A zoomed view may overscroll, so that no control hides the frame's edge.
export function panBy(offset) {
  const overscroll = OVERSCROLL * Math.min(zoom - 1, 1);
  normalisedCentre = normalisedCentre.map((fraction, axis) => {
    const scaledSize = getFrameSize()[axis] * getScale();
    const minFraction = clamp(getViewportSize()[axis] / 2 - overscroll, 0, scaledSize / 2) / scaledSize;
    return clamp(fraction - offset[axis] / scaledSize, minFraction, 1 - minFraction);
  });
}

// `fixedPoint`, in frame pixels, keeps its position on the screen.
export function zoomBy(factor, fixedPoint) {
  const previous = toScreenPoint(fixedPoint);
  zoom = clamp(zoom * factor, 1, Math.max(MAX_SCALE / getFitScale(), 4));
  panBy(toScreenPoint(fixedPoint).map((value, axis) => previous[axis] - value));
}

// Pans until `point` is at least `margin`, a fraction of the viewport, from each edge.
export function scrollIntoView(point, margin = 0.2) {
  panBy(toScreenPoint(point).map((value, axis) => {
    const size = getViewportSize()[axis];
    return clamp(value, margin * size, (1 - margin) * size) - value;
  }));
}

// In frame pixels, aligned to even coordinates as the runner's crop is.
function getVisibleRegion(margin) {
  const getCorner = (fraction) => clampToFrame(toFramePoint(getViewportSize().map((size) => fraction * size)));
  const [x, y] = getCorner(-margin).map((value) => 2 * Math.floor(value / 2));
  const [right, bottom] = getCorner(1 + margin).map((value) => 2 * Math.ceil(value / 2));
  return [x, y, right - x, bottom - y];
}

// The region in which the box for a tap at `point` is estimated, or null for the full frame.
// Zooming in indicates a small target, so it excludes the larger objects that contain the point.
export function getPromptRegion(point) {
  if (zoom < PROMPT_MIN_ZOOM) return null;
  const radius = Math.max(PROMPT_RADIUS / getScale(), PROMPT_MIN_FRAME_RADIUS);
  const [[left, top], [right, bottom]] = [-radius, radius].map((offset) => clampToFrame(point.map((value) => Math.round(value + offset))));
  return [left, top, right - left, bottom - top];
}

// The region to request, and the number of its pixels that the screen can resolve.
export function getRequestedView() {
  if (!model.displayed) return { pixels: getViewportSize()[0] * getViewportSize()[1] };
  const region = getVisibleRegion(PREFETCH_MARGIN);
  const pixels = region[2] * region[3] * Math.min(getScale() * getPixelRatio(), 1) ** 2;
  return { region: zoom > 1 ? region : null, pixels: Math.max(pixels, 1) };
}

// The dark outline gives contrast on any background.
function strokeWithOutline(colour, lineWidth, buildPath) {
  for ([context.strokeStyle, context.lineWidth] of [["#0009", lineWidth + 2], [colour, lineWidth]]) {
    context.beginPath();
    buildPath();
    context.stroke();
  }
}

const formatTargetName = ({ target, label }) => (label ? `${target} ${label}` : `${target}`);

function drawLabel(text, [x, y, , h], backgroundColour, textColour) {
  const top = y > 28 ? y - 25 : y + h + 7;
  context.font = `700 12px ${getComputedStyle(canvas).fontFamily}`;
  context.fillStyle = backgroundColour;
  context.fillRect(x - 3, top, context.measureText(text).width + 10, 18);
  context.fillStyle = textColour;
  context.fillText(text, x + 2, top + 13);
}

function drawSelectedTarget({ box, state, confidence, target, label, targets }, isCurrent) {
  const colour = isCurrent ? getStateColour(state) : "#c9d1db";
  const [x, y, w, h] = toScreenBox(box);
  context.setLineDash(state === "coasting" ? [5, 5] : []);
  strokeWithOutline(colour, 2, () => context.rect(x, y, w, h));
  context.setLineDash([]);
  const cornerLength = Math.min(12, w / 3, h / 3);
  context.lineWidth = 4;
  context.beginPath();
  for (const [cornerX, cornerY] of getBoxCorners([x - 1, y - 1, w + 2, h + 2])) {
    context.moveTo(cornerX + (cornerX < x ? cornerLength : -cornerLength), cornerY);
    context.lineTo(cornerX, cornerY);
    context.lineTo(cornerX, cornerY + (cornerY < y ? cornerLength : -cornerLength));
  }
  context.stroke();
  if (!isCurrent) return;
  const prefix = targets || label || model.playback ? `${formatTargetName({ target, label })} · ` : "";
  drawLabel(prefix + (state === "tracking" ? confidence.toFixed(2) : state), [x, y, w, h], colour, "#0b0e12");
}

function drawUnselectedTarget(track) {
  const rectangle = toScreenBox(track.box);
  context.setLineDash(track.state === "coasting" ? [5, 5] : []);
  strokeWithOutline("#fff", 1, () => context.rect(...rectangle));
  context.setLineDash([]);
  drawLabel(formatTargetName(track), rectangle, "#11151bd9", "#fff");
}

function drawDraft({ box, isEditable }) {
  const rectangle = toScreenBox(box);
  context.fillStyle = "#0005";
  context.beginPath();
  context.rect(0, 0, ...getViewportSize());
  context.rect(...rectangle);
  context.fill("evenodd");
  strokeWithOutline("#fff", 1.5, () => context.rect(...rectangle));
  for (const corner of isEditable ? getBoxCorners(rectangle) : []) {
    strokeWithOutline("#fff", 5, () => context.arc(...corner, 2.5, 0, 2 * Math.PI));
  }
}

// Shows the visible region within the full frame.
function drawMinimap() {
  const scale = MINIMAP_SIZE / Math.max(...getFrameSize());
  const [width, height] = getFrameSize().map((size) => size * scale);
  const [left, top] = [12, getViewportSize()[1] - height - 12];
  const toMinimap = (coordinates) => coordinates.map((value, index) => value * scale + ([left, top][index] ?? 0));
  context.fillStyle = "#11151bd9";
  context.fillRect(left, top, width, height);
  strokeWithOutline("#ffffff55", 1, () => context.rect(left, top, width, height));
  strokeWithOutline("#fff", 1.5, () => context.rect(...toMinimap(getVisibleRegion(0))));
  const { box, state } = model.displayed.result;
  if (!box) return;
  const [x, y] = toMinimap(clampToFrame(getBoxCentre(box)));
  context.fillStyle = getStateColour(state);
  context.fillRect(x - 2, y - 2, 4, 4);
}

// `isCurrent` is false if the displayed result is stale.
export function drawView(isCurrent) {
  const { displayed, overviewImage, draft, tapPoint } = model;
  if (!displayed) return;
  panBy([0, 0]);
  const [width, height] = getViewportSize().map((size) => Math.round(size * getPixelRatio()));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  context.setTransform(getPixelRatio(), 0, 0, getPixelRatio(), 0, 0);
  context.clearRect(0, 0, ...getViewportSize());
  if (overviewImage && overviewImage !== displayed.image) {
    // Dimmed, because it is an earlier frame: a placeholder until the panned region arrives.
    context.globalAlpha = 0.4;
    context.drawImage(overviewImage, ...toScreenBox([0, 0, ...getFrameSize()]));
    context.globalAlpha = 1;
  }
  context.drawImage(displayed.image, ...toScreenBox(displayed.region));
  for (const track of displayed.result.targets ?? []) {
    if (track.box && track.target !== displayed.result.target) drawUnselectedTarget(track);
  }
  if (displayed.result.box) drawSelectedTarget(displayed.result, isCurrent && !draft);
  if (draft) drawDraft(draft);
  if (tapPoint) strokeWithOutline("#fff", 2, () => context.arc(...toScreenPoint(tapPoint), 14, 0, 2 * Math.PI));
  if (zoom > 1) drawMinimap();
}
