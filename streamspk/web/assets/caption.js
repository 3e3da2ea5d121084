// Shows who is speaking on one stream. It shows only names, and never one that may be stale.
"use strict";
const query = new URLSearchParams(location.search);
const caption = document.getElementById("caption");
const POLL_MS = 200;
const STEADY_MS = 1000 * Math.max(Number(query.get("steady") ?? 0.8) || 0, 0); // before a change is shown
const PAUSE_MS = 3000; // of silence, or of no answer, before the name goes
let pending = { name: undefined, since: 0 };
let otherSince = null;

async function speaker() {
  const headers = query.has("token") ? { authorization: `Bearer ${query.get("token")}` } : {};
  const address = `api/now?stream=${encodeURIComponent(query.get("stream"))}`;
  const stopper = new AbortController();
  setTimeout(() => stopper.abort(), 2000);
  const { streams } = await (await fetch(address, { headers, signal: stopper.signal })).json();
  // A name, null for a voice without one, or undefined for nobody.
  return streams[0]?.speaking ? streams[0].speaker : undefined;
}

async function poll() {
  const name = await speaker().catch(() => undefined);
  const now = performance.now();
  const shown = caption.classList.contains("shown") ? caption.textContent : null;
  if (name !== pending.name) pending = { name, since: now };
  // Someone else has been speaking for this long, whoever they turn out to be.
  if (name === undefined || name === shown) otherSince = null;
  else otherSince ??= now;
  if (name && now - pending.since >= STEADY_MS) {
    if (caption.textContent !== name) caption.textContent = name;
    caption.classList.add("shown");
  } else if (name === undefined ? now - pending.since >= PAUSE_MS : otherSince && now - otherSince >= 2 * STEADY_MS) {
    caption.classList.remove("shown");
  }
  setTimeout(poll, POLL_MS);
}

caption.addEventListener("transitionend", () => caption.classList.contains("shown") || (caption.textContent = ""));
poll();
