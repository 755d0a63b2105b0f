// The HTTP client: signed requests, ordered commands, and a Stop that is retried until confirmed.

import { computeHmac } from "./hmac.js";
import { getElement, getTime, model, showError, sleep } from "./model.js";

const COMMAND_TIMEOUT_SECONDS = 6;
const STOP_RETRY_SECONDS = 1;
const STOP_TIMEOUT_SECONDS = 4;
const KEY_CONTEXT = "edgetrack preview"; // as in authentication.py

const clientId = Math.random().toString(36).slice(2);
let signingKey = sessionStorage.getItem("signingKey") || "";
let wasKeyAccepted = Boolean(signingKey);
let nonce = "-";
let requestCount = 0;
let commandSequence = 0;
let stopCount = 0;
let commandQueue = Promise.resolve();

export function createTimeoutController(seconds) {
  const controller = new AbortController();
  setTimeout(() => controller.abort(), seconds * 1000);
  return controller;
}

async function fetchSigned(key, path, query, options) {
  // The runner accepts a signature once, so `request` makes each one unique.
  const target = `${path}?${new URLSearchParams({ viewer: clientId, request: ++requestCount, ...query })}`;
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Signature ${computeHmac(key, `${nonce} /${target} ${options?.body ?? ""}`)} ${nonce}`;
  const response = await fetch(target, { ...options, headers });
  nonce = response.headers.get("X-Nonce") ?? nonce;
  return response;
}

// Rejects unless the response has a 2xx status.
export async function sendRequest(path, query, options) {
  const key = signingKey;
  let response = await fetchSigned(key, path, query, options);
  // The nonce may have expired. The response has a new one.
  if (response.status === 401 && key) response = await fetchSigned(key, path, query, options);
  if (response.ok) {
    if (key === signingKey) sessionStorage.setItem("signingKey", signingKey);
    wasKeyAccepted = Boolean(signingKey);
    model.authenticationError = model.forbiddenError = null;
    return response;
  }
  if (response.status === 401 && key === signingKey) {
    model.authenticationError = wasKeyAccepted ? "changed" : signingKey ? "wrong" : "missing";
    // A Stop must not be executed after a later login, when the target may be another.
    if (model.pendingStop?.confirmationTime === Infinity) showError("The Stop was not executed, because the page was locked.");
    model.pendingStop = null;
  }
  const { error } = await response.json();
  if (response.status === 403) model.forbiddenError = error;
  throw new Error(error);
}

getElement("login").onsubmit = (event) => {
  event.preventDefault();
  signingKey = computeHmac(getElement("secret").value.trim(), KEY_CONTEXT);
  getElement("secret").value = "";
  wasKeyAccepted = false;
  model.authenticationError = null;
};

async function postCommand(command, timeoutSeconds, query = {}) {
  const { signal } = createTimeoutController(timeoutSeconds);
  const options = { method: "POST", body: JSON.stringify(command), signal };
  return (await sendRequest("command", { command_sequence: ++commandSequence, ...query }, options)).json();
}

// Resolves to true if the runner has executed `command`. A Stop cancels the queued commands.
export function sendCommand(command, query) {
  const initialStopCount = stopCount;
  commandQueue = commandQueue.then(async () => {
    if (stopCount !== initialStopCount) return false;
    const reply = await postCommand(command, COMMAND_TIMEOUT_SECONDS, query).catch(() => null);
    if (stopCount !== initialStopCount) return false;
    if (reply?.ok) model.error = null;
    else if (reply) showError(`Rejected: ${reply.error}.`);
    else showError(`No reply to the ${command.command} command: it may not have been executed. Check, and repeat it.`);
    return Boolean(reply?.ok);
  });
  return commandQueue;
}

export const canSendStop = () => Boolean(model.result) && !model.authenticationError;

export async function sendStopUntilConfirmed() {
  if (model.pendingStop || !canSendStop()) return;
  const pendingStop = (model.pendingStop = { confirmationTime: Infinity });
  stopCount += 1;
  model.error = null;
  while (model.pendingStop === pendingStop && pendingStop.confirmationTime === Infinity) {
    // Attempts overlap, so a request that is lost in an outage does not delay the next.
    postCommand({ command: "stop" }, STOP_TIMEOUT_SECONDS).then(
      ({ ok }) => ok && (pendingStop.confirmationTime = Math.min(pendingStop.confirmationTime, getTime())),
      () => {},
    );
    await sleep(STOP_RETRY_SECONDS);
  }
}
