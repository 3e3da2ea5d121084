// A recording's page: the timeline and the list of turns, which both follow the playhead.
"use strict";
const timeline = (() => {
  if (!byId("timeline")) return null;
  const [view, sheet, list, whole] = ["window", "sheet", "turns", "whole"].map(byId);
  const source = byId("timeline").dataset.audio;
  const LEAST_OPENING_SCALE = 8; // pixels a second, at which a short turn can be hit
  const SLACK_S = 0.1; // a browser may land this far before the time that it was given
  const self = { turns: [], chosen: null, time: 0, listeners: [], source, x: (time) => names() + (time - from) * scale };
  let from, to, scale;
  let isHeld = false; // whether the user is scrolling elsewhere
  let pointedAt = -Infinity; // when the pointer last moved over the panel
  const panel = document.querySelector(".panel");

  const names = () => parseFloat(getComputedStyle(view).getPropertyValue("--names"));
  const room = () => view.clientWidth - names();
  const share = (seconds) => `${(100 * seconds) / (to - from)}%`;
  const hasOwnAudio = () => source && player.audio.getAttribute("src") === source;
  self.timeAt = (event) => from + (event.clientX - sheet.getBoundingClientRect().left - names()) / scale;

  // The audio may play on, but a turn that is being worked on stays the chosen one.
  const isPinned = () => performance.now() - pointedAt < 2500 || document.activeElement === byId("name") || self.isBusy?.();
  panel.addEventListener("pointermove", () => (pointedAt = performance.now()));

  function bar(colour, left, width) {
    const element = document.createElement("i");
    Object.assign(element.style, { color: colour, left, width });
    return element;
  }

  // Reads the turns from their list, as the page has it now.
  function read() {
    const lanes = byId("lanes");
    from = Number(lanes.dataset.from);
    to = Number(lanes.dataset.to);
    self.turns = [...list.children].map((row, index) => {
      const lane = lanes.children[row.dataset.lane];
      const start = row.dataset.at / RATE;
      const end = row.dataset.until / RATE;
      const block = bar(lane.style.color, "", "");
      block.classList.toggle("unsure", "doubt" in row.dataset);
      block.title = `${clock(start)} · ${row.querySelector(".who").textContent} · ${row.lastChild.textContent}`;
      block.dataset.index = index;
      row.id = `turn-${index}`;
      return { index, row, block, lane, start, end, voice: Number(row.dataset.voice) };
    });
    byId("blocks").replaceChildren(...self.turns.map((turn) => turn.block));
    byId("whole-turns").replaceChildren(
      ...self.turns.map(({ lane, start, end }) => bar(lane.style.color, share(start - from), share(end - start))),
    );
    zoom(scale ?? LEAST_OPENING_SCALE);
  }

  function zoom(wanted) {
    scale = Math.max(Math.min(wanted, 200), room() / (to - from));
    const left = names();
    sheet.style.width = `${Math.floor(left + (to - from) * scale)}px`;
    for (const { block, start, end } of self.turns) {
      block.style.left = `${left + (start - from) * scale}px`;
      block.style.width = `${(end - start) * scale - 1}px`;
    }
    drawView();
    drawPlayhead();
    self.onZoom?.();
  }

  // If the lanes do not all fit, those that are heard in the view come first.
  function orderLanes(first, last) {
    const lanes = [...byId("lanes").children];
    const inView = self.turns.filter(({ start, end }) => start < last && first < end);
    const heard = new Set(view.scrollHeight > view.clientHeight ? inView.map(({ lane }) => lane) : []);
    lanes.sort((a, b) => heard.has(b) - heard.has(a)).forEach((lane, row) => (lane.style.order = row));
    for (const { block, lane } of inView) block.style.setProperty("--row", lane.style.order);
  }

  function drawView() {
    const step = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600].find((s) => s * scale >= 80) ?? 7200;
    const first = from + view.scrollLeft / scale;
    const last = Math.min(first + room() / scale, to);
    orderLanes(first - names() / scale, last);
    const ticks = [];
    for (let at = Math.ceil(first / step) * step; at < last; at += step) {
      const tick = document.createElement("span");
      tick.style.left = `${self.x(at)}px`;
      tick.textContent = clock(at);
      ticks.push(tick);
    }
    byId("axis").replaceChildren(...ticks);
    Object.assign(byId("in-view").style, { left: share(first - from), width: share(last - first) });
  }

  function drawPlayhead() {
    byId("playhead").style.left = `${self.x(self.time)}px`;
    byId("whole-playhead").style.left = share(self.time - from);
  }

  // Turns the view's page if the playhead has left it, and says whether it did.
  function followPlayhead() {
    const offset = (self.time - from) * scale - view.scrollLeft;
    const isAtEnd = view.scrollLeft + view.clientWidth >= view.scrollWidth - 1;
    if (offset >= 0 && (offset <= 0.9 * room() || isAtEnd)) return false;
    view.scrollTo(view.scrollLeft + offset - 0.15 * room(), 0);
    drawView();
    return true;
  }

  // Scrolls only the box, never the page.
  function reveal(box, top, height, covered, margin) {
    const lowest = top + height + margin - box.clientHeight;
    box.scrollTop = Math.min(Math.max(box.scrollTop, lowest), top - covered - margin);
  }

  const revealLane = (lane) => reveal(view, lane.offsetTop, lane.offsetHeight, byId("axis").offsetHeight, 0);

  function choose(turn) {
    self.chosen?.row.removeAttribute("aria-selected");
    self.chosen?.block.classList.remove("chosen");
    self.chosen = turn;
    const { row, block, lane, end } = turn;
    row.setAttribute("aria-selected", "true");
    list.setAttribute("aria-activedescendant", row.id);
    block.classList.add("chosen");
    byId("chosen-who").textContent = row.querySelector(".who").textContent;
    if (lane.dataset.url) byId("chosen-who").href = lane.dataset.url;
    else byId("chosen-who").removeAttribute("href");
    byId("chosen-verdict").replaceChildren(row.lastChild.cloneNode(true));
    byId("chosen-when").textContent = `${row.firstChild.textContent} to ${clock(end, 2)}`;
    if (!isHeld) {
      reveal(list, row.offsetTop, row.offsetHeight, 0, list.clientHeight / 3);
      revealLane(lane);
    }
    for (const listener of self.listeners) listener(turn);
  }

  // The chosen turn for as long as it lasts, so that one inside it cannot take its place.
  function turnAt(time) {
    const { chosen, turns } = self;
    if (chosen && chosen.start - SLACK_S <= time && time < chosen.end) return chosen;
    const heard = turns.findLast((turn) => turn.start <= time && time < turn.end);
    return heard ?? turns.findLast((turn) => turn.start <= time) ?? turns[0];
  }

  function showTime(time) {
    self.time = time;
    drawPlayhead();
    const hasMoved = !isHeld && followPlayhead();
    const turn = turnAt(time);
    if (turn !== self.chosen && !isPinned()) choose(turn);
    else if (hasMoved) revealLane(self.chosen.lane);
  }

  function go(time, { play = false, turn = null, end = Infinity } = {}) {
    time = Math.min(Math.max(time, from), to);
    isHeld = false;
    pointedAt = -Infinity;
    self.time = time;
    followPlayhead();
    choose(turn ?? turnAt(time));
    drawPlayhead();
    history.replaceState(null, "", `#t=${time.toFixed(3)}`);
    if (!source) return;
    player.load(source, byId("chosen-who").textContent);
    if (play) player.play(time, end);
    else player.seek(time, end);
  }
  self.go = go;
  self.playTurn = (turn, alone = false) =>
    turn && go(turn.start, { play: true, turn, end: alone ? turn.end - 0.05 : Infinity });

  // After the server has changed the page, the same turn stays chosen.
  self.reread = () => {
    const was = self.chosen;
    read();
    const same = self.turns.find((turn) => turn.start === was.start && turn.voice === was.voice);
    self.chosen = null;
    choose(same ?? turnAt(self.time));
  };

  list.addEventListener("click", ({ target }) => self.playTurn(self.turns.find(({ row }) => row.contains(target))));
  sheet.addEventListener("click", (event) => {
    if (event.defaultPrevented || event.target.closest(".label")) return;
    if (event.target.dataset.index) self.playTurn(self.turns[event.target.dataset.index]);
    else go(self.timeAt(event), { play: true });
  });
  for (const name of ["pointerdown", "pointermove"]) {
    whole.addEventListener(name, (event) => {
      if (name === "pointerdown") whole.setPointerCapture(event.pointerId);
      if (!whole.hasPointerCapture(event.pointerId)) return;
      const box = whole.getBoundingClientRect();
      go(from + ((event.clientX - box.left) / box.width) * (to - from));
    });
  }
  let release;
  for (const name of ["wheel", "touchmove", "pointerdown"]) {
    for (const box of [view, list]) {
      const hold = () => {
        isHeld = true;
        clearTimeout(release);
        release = setTimeout(() => (isHeld = false), 4000);
      };
      box.addEventListener(name, hold, { passive: true });
    }
  }
  view.addEventListener("scroll", drawView);
  const zoomBy = (factor) => () => {
    zoom(scale * factor);
    view.scrollLeft = (self.time - from) * scale - room() / 2;
  };
  byId("zoom-in").addEventListener("click", zoomBy(2));
  byId("zoom-out").addEventListener("click", zoomBy(0.5));

  const step = (by) => () => self.playTurn(self.turns[self.chosen.index + by]);
  const skip = (sign) => (event) => go(self.time + sign * (event.shiftKey ? 60 : 5));
  const doubtful = (turn) => "doubt" in turn.row.dataset;
  Object.assign(keys, {
    " ": () => (hasOwnAudio() ? player.toggle() : go(self.time, { play: true })),
    Enter: () => self.playTurn(self.chosen, true),
    ArrowDown: step(1),
    ArrowUp: step(-1),
    ArrowRight: skip(1),
    ArrowLeft: skip(-1),
    d: () => self.playTurn(self.turns.slice(self.chosen.index + 1).find(doubtful) ?? self.turns.find(doubtful), true),
    "+": zoomBy(2),
    "=": zoomBy(2),
    "-": zoomBy(0.5),
  });

  if (byId("turn-command")) {
    const write = () => {
      const place = [byId("commands").dataset.recording, self.chosen.row.firstChild.textContent];
      byId("turn-command").textContent = commandLine([], ...place);
      byId("all-command").textContent = commandLine(["--voice"], ...place);
    };
    self.listeners.push(write);
    byId("name").addEventListener("input", write);
  }

  function goToLink() {
    const linked = Number(location.hash.match(/^#t=([\d.]+)$/)?.[1] ?? from);
    const turn = self.turns.find(({ start }) => Math.abs(start - linked) < 0.002);
    go(linked, { turn });
  }
  read();
  new ResizeObserver(() => zoom(scale)).observe(view);
  player.goTo = go;
  player.listeners.push((time) => hasOwnAudio() && time !== self.time && showTime(time));
  addEventListener("hashchange", goToLink);
  byId("player").hidden = false;
  byId("toggle").disabled = byId("speed").disabled = !source;
  if (!source) player.listeners.push(() => (byId("time").value = clock(self.time)));
  self.listeners.push(() => (byId("playing").textContent = byId("chosen-who").textContent));
  goToLink();
  return self;
})();
