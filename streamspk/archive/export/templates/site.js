// The player, the keys, the filter and the ready commands: what all review pages share.
"use strict";
const byId = (id) => document.getElementById(id);
const RATE = 16000;

function clock(seconds, decimals = 0) {
  const whole = Math.floor(seconds + 0.005);
  const fraction = decimals ? Math.max(seconds - whole, 0).toFixed(decimals).slice(1) : "";
  return Math.floor(whole / 3600) + new Date(whole * 1000).toISOString().slice(13, 19) + fraction;
}

// Seconds, M:SS or H:MM:SS. Phones offer no colon, so a comma stands for one. NaN if it is none.
function parseClock(text) {
  if (!/^(\d+[:,]){0,2}\d+(\.\d*)?$/.test(text.trim())) return NaN;
  return text.split(/[:,]/).reduce((sum, part) => 60 * sum + Number(part), 0);
}

const player = {
  audio: document.querySelector("audio"),
  stopAt: Infinity,
  button: null, // the one that began what is playing
  listeners: [], // each is called with the time, as it moves
  goTo: (time) => player.seek(time),

  load(source, what = "") {
    if (this.audio.getAttribute("src") !== source || this.audio.error) this.audio.src = source;
    byId("playing").textContent = what;
    byId("player").hidden = false;
  },

  seek(time, end = Infinity) {
    this.audio.currentTime = time;
    this.stopAt = end;
    this.tick();
  },

  play(start, end = Infinity, button = null) {
    this.button?.classList.remove("sounding");
    this.button = button;
    if (this.audio.error) this.audio.load();
    this.seek(start, end);
    this.resume();
  },

  resume() {
    // A file that cannot be played also raises "error", below.
    if (this.audio.src) this.audio.play().catch(() => {});
    this.show();
  },

  toggle() {
    if (this.audio.paused) this.resume();
    else this.audio.pause();
  },

  // Often enough to stop before the next voice is heard.
  tick() {
    if (this.audio.currentTime >= this.stopAt) {
      this.audio.pause();
      this.audio.currentTime = this.stopAt; // a late timer must not leave the playhead in the next turn
      this.stopAt = Infinity;
      this.button?.classList.remove("sounding");
      this.button = null;
    }
    const { currentTime, paused } = this.audio;
    if (document.activeElement !== byId("time")) byId("time").value = clock(currentTime);
    for (const listener of this.listeners) listener(currentTime);
    clearTimeout(this.timer);
    if (!paused) this.timer = setTimeout(() => this.tick(), 40);
  },

  show() {
    const isOn = !this.audio.paused && !this.audio.error;
    for (const button of [byId("toggle"), this.button]) button?.classList.toggle("sounding", isOn);
    byId("toggle").classList.toggle("waiting", isOn && this.audio.readyState < 3);
    byId("trouble").hidden = !this.audio.error;
  },
};

for (const name of ["play", "playing", "pause", "waiting", "error", "emptied", "seeked"]) {
  player.audio.addEventListener(name, () => {
    player.show();
    player.tick();
  });
}
byId("toggle").addEventListener("click", () => player.toggle());
byId("speed").addEventListener("change", ({ target }) => {
  player.audio.defaultPlaybackRate = player.audio.playbackRate = Number(target.value);
  target.blur();
});
byId("time").addEventListener("focus", ({ target }) => target.select());
byId("time").addEventListener("input", ({ target }) => target.setCustomValidity(""));
byId("time").addEventListener("keydown", ({ key, target }) => {
  if (key !== "Enter") return;
  const time = parseClock(target.value);
  target.setCustomValidity(Number.isNaN(time) ? "Write a time like 83.5, 40:00 or 1:02:03" : "");
  if (!target.reportValidity()) return;
  target.blur();
  player.goTo(time);
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-src]");
  if (button && button === player.button) player.toggle();
  else if (button) {
    const { src, start, end, what } = button.dataset;
    player.load(src, what);
    player.play(Number(start), Number(end ?? Infinity), button);
  }
  const copier = target.closest("[data-copy]");
  if (copier) {
    const code = byId(copier.dataset.copy);
    getSelection().selectAllChildren(code);
    navigator.clipboard?.writeText(code.textContent).catch(() => {});
  }
});

// What each key does, unless text is being typed. Pages add their own.
const keys = { g: () => byId("time").focus({ preventScroll: true }), "/": () => document.querySelector("[type=search]")?.focus() };
let isTabbing = false; // whether the focus is where the keyboard put it
document.addEventListener("pointerdown", () => (isTabbing = false));
document.addEventListener("keydown", (event) => {
  const { target } = event;
  const key = event.key?.length === 1 ? event.key.toLowerCase() : event.key;
  if (key === "Tab") isTabbing = true;
  if (event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog")) return;
  if (target.matches("select, input:not([type=checkbox], [type=radio])")) {
    if (key === "Escape") target.blur();
    return;
  }
  const isControl = target.matches("a, button, input, summary");
  if (isControl && isTabbing && [" ", "Enter"].includes(key)) return;
  if (target.matches("[type=radio]") && isTabbing && key.startsWith("Arrow")) return;
  const action = keys[key] ?? (key === " " && player.audio.src ? () => player.toggle() : null);
  if (!action) return;
  event.preventDefault();
  if (isControl && !isTabbing) target.blur(); // or Firefox would press it when Space comes up
  action(event);
});

// As `searchable` in views.py.
const searchable = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/\p{Mn}/gu, "").replaceAll("_", " ").replaceAll("ß", "ss");

if (byId("filter")) {
  const rows = [...document.querySelectorAll(".list tbody tr")];
  const words = rows.map((row) => searchable(`${row.cells[0].textContent} ${row.dataset.words ?? ""}`));
  const filter = () => {
    const text = byId("filter").value.trim();
    const wanted = searchable(text).split(/\s+/);
    rows.forEach((row, at) => (row.hidden = !wanted.every((word) => words[at].includes(word))));
    const all = [...byId("recordings").tBodies[0]?.rows ?? []];
    const found = all.filter((row) => !row.hidden).length;
    byId("found").hidden = !text;
    byId("found").textContent = `${found ? `${found} of ${all.length}` : "No"} recordings match “${text}”.`;
  };
  byId("filter").addEventListener("input", filter);
  // After Back, browsers put the text back without an event, some of them after "pageshow".
  addEventListener("pageshow", () => setTimeout(filter));
}

// A command of the static site, with its words quoted for a POSIX shell.
function commandLine(options, ...words) {
  words.push(byId("name").value.trim() || "NAME");
  const quoted = words.map((word) => (/^[\w@%+:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`));
  const ending = words.some((word) => word.startsWith("-")) ? ["--"] : [];
  return [byId("commands").dataset.head, ...options, ...ending, ...quoted].join(" ");
}

if (byId("voice-command")) {
  const id = byId("voice-command").textContent;
  const write = () => (byId("voice-command").textContent = commandLine([], id));
  byId("name").addEventListener("input", write);
  write();
}
