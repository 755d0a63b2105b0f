// Moves the pan-tilt head while a button or a key is held. The runner ends each move after 0.5 s.

import { sendCommand } from "./api_client.js";
import { getElement, getTime, model, setText, sleep } from "./model.js";
import { canSelect } from "./selection.js";

const REPEAT_SECONDS = 0.1;
// The speed rises while the control is held, so a tap makes a fine step.
const INITIAL_SPEED = 0.3;
const ACCELERATION_PER_SECOND = 0.5;
// By key. A button names its key in `data-head-key`.
const HEAD_DIRECTIONS = {
  ArrowLeft: { axis: "pan", sign: -1 },
  ArrowRight: { axis: "pan", sign: 1 },
  ArrowUp: { axis: "tilt", sign: 1 },
  ArrowDown: { axis: "tilt", sign: -1 },
  PageUp: { axis: "zoom", sign: 1 },
  PageDown: { axis: "zoom", sign: -1 },
};

const moveButtons = document.querySelectorAll("[data-head-key]");
let heldKey = null;
let isSending = false;

const getHead = () => model.result?.pan_tilt;
const canMoveHead = () => Boolean(getHead()) && getHead().state !== "offline" && canSelect() && !model.isFrozen;

export function endHeadMove() {
  heldKey = null;
}

// One command is in flight at a time, so a slow link builds no backlog of moves.
export async function beginHeadMove(key) {
  if (!canMoveHead() || (HEAD_DIRECTIONS[key].axis === "zoom" && !getHead().has_zoom)) return;
  heldKey = key;
  if (isSending) return;
  isSending = true;
  const startTime = getTime();
  while (heldKey && canMoveHead()) {
    const { axis, sign } = HEAD_DIRECTIONS[heldKey];
    const speed = Math.min(INITIAL_SPEED + ACCELERATION_PER_SECOND * (getTime() - startTime), 1);
    if (!(await sendCommand({ command: "move", [axis]: sign * speed }))) break;
    await sleep(REPEAT_SECONDS);
  }
  heldKey = null;
  isSending = false;
  sendCommand({ command: "move" });
}

export const moveHeadHome = () => canMoveHead() && sendCommand({ command: "home" });

export function renderHead() {
  const head = getHead();
  getElement("head").hidden = !head || Boolean(model.authenticationError);
  document.body.classList.toggle("has-head", Boolean(head));
  if (!head) return;
  setText("head-state", head.state);
  getElement("head-zoom").hidden = !head.has_zoom;
  for (const button of getElement("head").querySelectorAll("button")) button.disabled = !canMoveHead();
}

for (const button of moveButtons) {
  const key = button.dataset.headKey;
  button.onpointerdown = (event) => event.button === 0 && beginHeadMove(key);
  button.onclick = ({ detail }) => detail || (beginHeadMove(key), endHeadMove()); // From the keyboard.
  button.oncontextmenu = (event) => event.preventDefault();
}
for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, endHeadMove);
addEventListener("keyup", ({ key }) => key === heldKey && endHeadMove());
