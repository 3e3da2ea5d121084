"use strict";
const audio = document.querySelector("audio");
const lanes = document.getElementById("lanes");
const turns = [...document.querySelectorAll("#turns tr[data-start]")];
let stopAt = Infinity;

function play(start, end = Infinity, source) {
  if (!audio) return;
  if (source && audio.getAttribute("src") !== source) audio.src = source;
  audio.currentTime = start;
  stopAt = end;
  audio.play().catch(() => {}); // a file that cannot be played also raises "error", below
}

function showTime(time) {
  const { from, to } = lanes.dataset;
  document.getElementById("playhead").style.left = `${(100 * (time - from)) / (to - from)}%`;
  const now = turns.findLast((row) => row.dataset.start <= time + 0.01);
  document.querySelector("tr.now")?.classList.remove("now");
  if (now && time < now.dataset.until) now.classList.add("now");
}

function drawAxis() {
  const from = Number(lanes.dataset.from), length = lanes.dataset.to - from;
  const least = (80 * length) / lanes.clientWidth;
  const step = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200].find((s) => s >= least) ?? 3600 * Math.ceil(least / 3600);
  const ticks = [];
  for (let at = Math.ceil(from / step) * step; at < from + length - least * 0.7; at += step) {
    const tick = document.createElement("span");
    tick.style.left = `${(100 * (at - from)) / length}%`;
    tick.textContent = Math.floor(at / 3600) + new Date(at * 1000).toISOString().slice(13, 19);
    ticks.push(tick);
  }
  document.getElementById("axis").replaceChildren(...ticks);
}

document.addEventListener("click", (event) => {
  if (event.target.closest("a")) return;
  const turn = event.target.closest("[data-start]")?.dataset;
  if (turn) return play(Number(turn.start), Number(turn.end ?? Infinity), turn.src);
  if (!lanes?.contains(event.target)) return;
  const box = lanes.getBoundingClientRect(), from = Number(lanes.dataset.from);
  play(from + ((event.clientX - box.left) / box.width) * (lanes.dataset.to - from));
});

audio?.addEventListener("timeupdate", () => {
  if (audio.currentTime >= stopAt) {
    audio.pause();
    stopAt = Infinity;
  }
  if (lanes) showTime(audio.currentTime);
});

const showTrouble = () => (document.getElementById("trouble").hidden = !audio?.error);
for (const name of ["error", "playing"]) audio?.addEventListener(name, showTrouble);
showTrouble();

if (lanes) {
  new ResizeObserver(drawAxis).observe(lanes);
  document.getElementById("zoom").addEventListener("input", (event) => {
    lanes.style.width = `${100 * 2 ** event.target.value}%`;
    const view = lanes.parentElement;
    view.scrollLeft = document.getElementById("playhead").offsetLeft - view.clientWidth / 2;
  });
  const linked = Number(location.hash.match(/^#t=([\d.]+)$/)?.[1]);
  if (linked) {
    if (audio) audio.currentTime = linked;
    showTime(linked);
  }
}

document.getElementById("filter")?.addEventListener("input", (event) => {
  const fold = (text) => text.normalize("NFC").toLowerCase();
  const wanted = fold(event.target.value);
  for (const row of document.querySelectorAll("#filtered tr[data-words]")) row.hidden = !fold(row.dataset.words).includes(wanted);
});
