// HMAC-SHA256 (RFC 2104, FIPS 180-4). Browsers withhold Web Crypto from plain HTTP off loopback.

const BLOCK_BYTES = 64;

const PRIMES = [];
for (let candidate = 2; PRIMES.length < 64; candidate++) {
  if (PRIMES.every((prime) => candidate % prime)) PRIMES.push(candidate);
}
const getFractionBits = (value) => ((value % 1) * 2 ** 32) | 0;
const INITIAL_STATE = PRIMES.slice(0, 8).map((prime) => getFractionBits(Math.sqrt(prime)));
const ROUND_CONSTANTS = PRIMES.map((prime) => getFractionBits(Math.cbrt(prime)));

const rotateRight = (word, bits) => (word >>> bits) | (word << (32 - bits));

function compressBlock(state, view, offset) {
  const schedule = Int32Array.from({ length: 64 }, (_, index) => (index < 16 ? view.getInt32(offset + 4 * index) : 0));
  for (let index = 16; index < 64; index++) {
    const [x, y] = [schedule[index - 15], schedule[index - 2]];
    const sigma0 = rotateRight(x, 7) ^ rotateRight(x, 18) ^ (x >>> 3);
    const sigma1 = rotateRight(y, 17) ^ rotateRight(y, 19) ^ (y >>> 10);
    schedule[index] = schedule[index - 16] + sigma0 + schedule[index - 7] + sigma1;
  }
  const finalState = schedule.reduce(([a, b, c, d, e, f, g, h], word, index) => {
    const sum0 = rotateRight(a, 2) ^ rotateRight(a, 13) ^ rotateRight(a, 22);
    const sum1 = rotateRight(e, 6) ^ rotateRight(e, 11) ^ rotateRight(e, 25);
    const t1 = h + sum1 + ((e & f) ^ (~e & g)) + ROUND_CONSTANTS[index] + word;
    const t2 = sum0 + ((a & b) ^ (a & c) ^ (b & c));
    return [(t1 + t2) | 0, a, b, c, (d + t1) | 0, e, f, g];
  }, state);
  return state.map((word, index) => (word + finalState[index]) | 0);
}

function computeSha256(bytes) {
  const padded = new Uint8Array(Math.ceil((bytes.length + 9) / BLOCK_BYTES) * BLOCK_BYTES);
  padded.set([...bytes, 0x80]);
  const view = new DataView(padded.buffer);
  view.setUint32(padded.length - 4, 8 * bytes.length);
  let state = INITIAL_STATE;
  for (let offset = 0; offset < padded.length; offset += BLOCK_BYTES) state = compressBlock(state, view, offset);
  return state.flatMap((word) => [24, 16, 8, 0].map((shift) => (word >>> shift) & 0xff));
}

// `key` and `message` are strings, encoded as UTF-8. Returns lower-case hex.
export function computeHmac(key, message) {
  const [keyBytes, messageBytes] = [key, message].map((text) => new TextEncoder().encode(text));
  const keyBlock = new Uint8Array(BLOCK_BYTES);
  keyBlock.set(keyBytes.length > BLOCK_BYTES ? computeSha256(keyBytes) : keyBytes);
  const hashWithPad = (pad, bytes) => computeSha256([...keyBlock.map((byte) => byte ^ pad), ...bytes]);
  const digest = hashWithPad(0x5c, hashWithPad(0x36, messageBytes));
  return digest.map((byte) => byte.toString(16).padStart(2, "0")).join("");
}
