// The page's state. The other modules modify it, and page.js renders it.

const ERROR_DISPLAY_SECONDS = 8;

export const model = {
  // Received from the runner. Times are in seconds on the clock of `getTime`.
  result: null, // the latest result
  frameMs: null,
  playback: null, // null for a live source
  timelineRevision: null,
  lastResponseTime: -Infinity,
  resultCaptureTime: -Infinity, // lower bound on the capture time of the latest result's frame
  displayed: null, // { image, region, result, captureTime } of the displayed frame
  overviewImage: null, // the last image of a full frame

  // The connection.
  roundTripSeconds: 0, // minimum over the recent requests
  hasRequestFailed: false,
  authenticationError: null, // "missing", "wrong" or "changed"
  forbiddenError: null, // the error message of an HTTP 403 response
  hasRunnerRestarted: false,
  pendingStop: null, // { confirmationTime } until the runner is idle

  // User input.
  isFrozen: false, // the displayed frame is frozen during a selection
  draft: null, // { box, command, isEditable } of a box that has not been sent
  tapPoint: null, // the point prompt that is being sent
  isSending: false,
  error: null, // { text, expiryTime }
};

export const getElement = (id) => document.getElementById(id);
let cachedTime = null;

// Constant until the caller yields, so that the parts of one render agree on whether a timeout has expired.
export function getTime() {
  if (cachedTime === null) {
    cachedTime = performance.now() / 1000;
    queueMicrotask(() => (cachedTime = null));
  }
  return cachedTime;
}

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

export function showError(text) {
  model.error = { text, expiryTime: null };
}

// The display time restarts after each outage, so an error cannot expire unseen.
export function updateErrorExpiry(isDisplayable) {
  if (!model.error) return;
  model.error.expiryTime = isDisplayable ? (model.error.expiryTime ?? getTime() + ERROR_DISPLAY_SECONDS) : null;
  if (isDisplayable && model.error.expiryTime < getTime()) model.error = null;
}

// Skips unchanged text, which a screen reader would announce again.
export function setText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}
