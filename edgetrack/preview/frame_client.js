// Polls for one frame at a time, and adapts the image size to the connection's throughput.

import { createTimeoutController, sendRequest } from "./api_client.js";
import { clamp, getTime, model, sleep } from "./model.js";
import { resetSelection } from "./selection.js";
import { getRequestedView } from "./view.js";

const TARGET_TRANSFER_SECONDS = 0.12; // per image, in addition to the round trip
const RESPONSE_TIMEOUT_SECONDS = 4;
const BODY_TIMEOUT_SECONDS = 1.5; // after this, requesting a smaller image is faster
const RETRY_SECONDS = 0.4;
const INITIAL_PIXELS = 320 * 180;
const MIN_PIXELS = 160 * 90;
const MAX_PIXELS = 2560 * 1440;
const REFETCH_BUDGET_FACTOR = 5; // a frozen or paused frame justifies a longer transfer

let pixelBudget = INITIAL_PIXELS;
let recentRoundTrips = [];
let runId = null;
let outputSequence = 0;
let lastRefetchQuery = null;

function buildImageQuery({ region, pixels }, budget) {
  const quality = budget >= 1.5 * pixels ? 88 : budget >= pixels ? 75 : 60;
  return { ...(region && { region }), pixels: Math.ceil(Math.min(pixels, budget, MAX_PIXELS)), quality };
}

function buildFrameQuery() {
  const { displayed, isFrozen, playback } = model;
  const displayedIndex = displayed?.result.frame;
  // The latest image may have been skipped while frozen, and a paused video has no next one.
  const isBehind = !isFrozen && playback && displayedIndex !== model.result.frame;
  const query = { after_sequence: isBehind ? 0 : outputSequence, ...(displayed && { displayed_frame: displayedIndex }) };
  if (displayed && (isFrozen || (playback && !playback.playing))) {
    const refetchQuery = { ...query, refetch: true, ...buildImageQuery(getRequestedView(), pixelBudget * REFETCH_BUDGET_FACTOR) };
    const isImprovement =
      lastRefetchQuery?.displayed_frame !== displayedIndex ||
      `${lastRefetchQuery.region}` !== `${refetchQuery.region}` ||
      refetchQuery.pixels > 1.2 * lastRefetchQuery.pixels ||
      refetchQuery.quality > lastRefetchQuery.quality;
    if (isImprovement && (!playback || model.result.frame === displayedIndex)) {
      lastRefetchQuery = refetchQuery;
      return refetchQuery;
    }
  }
  return { ...query, ...(isFrozen ? { pixels: 0 } : buildImageQuery(getRequestedView(), pixelBudget)) };
}

function updatePixelBudget(query, roundTripSeconds, totalSeconds) {
  recentRoundTrips = [...recentRoundTrips.slice(-19), roundTripSeconds];
  model.roundTripSeconds = Math.min(...recentRoundTrips);
  const transferSeconds = Math.max(totalSeconds - model.roundTripSeconds, 1e-3);
  const targetSeconds = TARGET_TRANSFER_SECONDS * (query.refetch ? REFETCH_BUDGET_FACTOR : 1);
  const maxBudget = Math.max(2 * getRequestedView().pixels, MIN_PIXELS);
  pixelBudget = clamp(pixelBudget * clamp(targetSeconds / transferSeconds, 0.15, 1.5), MIN_PIXELS, maxBudget);
}

function displayImage(image, { region }, result, captureTime) {
  const previousImages = [model.displayed?.image, model.overviewImage];
  model.displayed = { image, region, result, captureTime };
  if (region[2] === result.size[0] && region[3] === result.size[1]) model.overviewImage = image;
  for (const previous of previousImages) if (previous !== model.overviewImage) previous?.close();
}

async function fetchFrame() {
  const query = buildFrameQuery();
  const requestTime = getTime();
  const controller = createTimeoutController(RESPONSE_TIMEOUT_SECONDS);
  const response = await sendRequest("frame", query, { signal: controller.signal });
  const headersTime = getTime();
  const metadata = JSON.parse(decodeURIComponent(response.headers.get("X-Frame-Metadata")));
  const result = JSON.parse(response.headers.get("X-Result"));
  // Needs no clock synchronisation: the runner measures from the arrival of the request.
  const captureTime = requestTime + metadata.capture_offset;
  const frameMs = response.headers.get("X-Frame-Ms");
  Object.assign(model, { lastResponseTime: headersTime, hasRequestFailed: false });

  if (pixelBudget > MIN_PIXELS) setTimeout(() => controller.abort(), BODY_TIMEOUT_SECONDS * 1000);
  const jpeg = await response.blob().catch(() => null);
  if (!jpeg) {
    pixelBudget = Math.max(pixelBudget / 8, MIN_PIXELS);
    lastRefetchQuery = null;
    return;
  }
  const getNetworkSeconds = (endTime) => endTime - requestTime - metadata.response_offset;
  if (jpeg.size) updatePixelBudget(query, getNetworkSeconds(headersTime), getNetworkSeconds(getTime()));
  const image = jpeg.size ? await createImageBitmap(jpeg) : null;

  const hasRestarted = runId !== null && runId !== metadata.run_id;
  if (hasRestarted) {
    model.hasRunnerRestarted = !metadata.playback; // A recorded video's edits are restored.
    resetSelection(); // Its frame index refers to the previous run.
  }
  if (result.state !== "idle" && result.state !== "no_signal") model.hasRunnerRestarted = false;
  const isNewOutput = metadata.sequence !== outputSequence;
  if (requestTime > model.pendingStop?.confirmationTime && (result.state === "idle" || isNewOutput)) {
    model.pendingStop = null;
  }
  Object.assign(model, { result, frameMs, playback: metadata.playback, resultCaptureTime: captureTime });
  model.timelineRevision = metadata.timeline_revision;
  [runId, outputSequence] = [metadata.run_id, metadata.sequence];

  const { displayed, isFrozen } = model;
  if (image && metadata.frame_index === result.frame && !isFrozen) {
    displayImage(image, metadata, result, captureTime);
    if (!query.refetch) lastRefetchQuery = null;
  } else if (image && !hasRestarted && metadata.frame_index === displayed?.result.frame) {
    displayImage(image, metadata, displayed.result, displayed.captureTime);
  } else {
    image?.close();
  }
  if (metadata.playback && model.displayed?.result.frame === result.frame && !hasRestarted) {
    Object.assign(model.displayed, { result, captureTime });
  }
}

export async function pollFrames(onChange) {
  for (;;) {
    // A hidden tab gets no animation frames, so it sends no requests.
    await new Promise(requestAnimationFrame);
    try {
      await fetchFrame();
    } catch {
      model.hasRequestFailed = true;
      pixelBudget = Math.min(pixelBudget, INITIAL_PIXELS);
      lastRefetchQuery = null;
      outputSequence = 0;
      onChange();
      await sleep(RETRY_SECONDS);
    }
    onChange();
  }
}
