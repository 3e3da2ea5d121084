// Corrections on a recording's page.
"use strict";
(() => {
  if (!timeline) return;
  const form = byId("correct");
  const recording = Number(form.dataset.recording);
  const withClips = new Set(JSON.parse(form.dataset.withClips));
  const ends = [byId("stretch-start"), byId("stretch-end")];
  const stretch = () => ends.map((input) => parseClock(input.value));
  const candidate = () => timeline.chosen.row.dataset.candidate;
  let isChanging = false;
  let undoable = 0; // Z takes back only what was done on this page

  function speech() {
    const { voice, row } = timeline.chosen;
    if (form.scope.value === "voice") return { recording, voice };
    if (form.scope.value === "turn") return { recording, voice, turns: [[Number(row.dataset.at), Number(row.dataset.until)]] };
    if (stretch()[0] < stretch()[1]) return { recording, stretch: stretch().map((time) => Math.round(time * RATE)) };
    app.tell("Give a stretch that ends after it begins, with times like 1:23.5.", { isBad: true });
  }

  function show() {
    const { chosen, turns } = timeline;
    const scope = form.scope.value;
    const own = turns.filter((turn) => turn.voice === chosen.voice);
    const [start, end] = stretch();
    const meant = { turn: [chosen], voice: own, stretch: turns.filter((turn) => turn.start < end && start < turn.end) }[scope];
    byId("voice-turns").textContent = `This voice (${own.length})`;
    byId("stretch").hidden = scope !== "stretch";
    byId("accept").hidden = !candidate() || (scope === "turn" && "corrected" in chosen.row.dataset);
    byId("accept").firstChild.textContent = `It is ${candidate()}`;
    byId("hear-enrolled").hidden = !withClips.has(candidate());
    Object.assign(byId("hear-enrolled").dataset, {
      src: `enrolled?name=${encodeURIComponent(candidate())}`, start: 0, what: `${candidate()}, as enrolled`,
    });
    byId("withdraw").hidden = !meant.some((turn) => "corrected" in turn.row.dataset);
    byId("hear-stretch").hidden = !timeline.source;
    byId("marked").hidden = scope !== "stretch" || !(start < end);
    Object.assign(byId("marked").style, { left: `${timeline.x(start)}px`, width: `${timeline.x(end) - timeline.x(start)}px` });
    for (const turn of turns) turn.block.classList.toggle("chosen", scope === "voice" ? own.includes(turn) : turn === chosen);
  }

  function setScope(scope) {
    form.scope.value = scope;
    show();
  }

  function mark(start, end) {
    [start, end].forEach((time, at) => (ends[at].value = clock(Math.max(time, 0), 2)));
    setScope("stretch");
  }

  async function change(path, body, undo) {
    if (!body || isChanging) return;
    isChanging = true;
    if (await app.change(path, body, undo)) {
      undoable = undo ? undoable + 1 : body.voice || body.stretch ? 0 : undoable - 1;
      byId("name").value = "";
      byId("turns").focus({ preventScroll: true });
      // The next correction is of one turn again: a whole voice must be asked for each time.
      setScope("turn");
    }
    isChanging = false;
  }

  const undoLast = () =>
    undoable ? change("undo", { recording }) : app.tell("Nothing to undo here. For an older correction, choose its turn and withdraw it.");
  function rename(name) {
    const meant = speech();
    change("correct", meant && { ...meant, name, learn: byId("learn").checked }, undoLast);
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    rename(byId("name").value);
  });
  form.addEventListener("input", ({ target }) => {
    if (target.value === "stretch") mark(timeline.chosen.start, timeline.chosen.end);
    show();
  });
  byId("accept").addEventListener("click", () => rename(candidate()));
  byId("unknown").addEventListener("click", () => rename("unknown"));
  byId("withdraw").addEventListener("click", () => change("undo", speech()));
  byId("hear-stretch").addEventListener("click", () => timeline.go(stretch()[0] || 0, { play: true, end: stretch()[1] }));

  // A drag along the lanes marks a stretch. On a touch screen, it scrolls.
  let drag = null;
  byId("sheet").addEventListener("pointerdown", (event) => {
    const isFree = event.pointerType === "mouse" && !event.button && !event.target.closest(".label");
    drag = isFree ? { x: event.clientX, time: timeline.timeAt(event), hasMoved: false } : null;
  });
  byId("sheet").addEventListener("pointermove", (event) => {
    if (!drag || !event.buttons || !(drag.hasMoved ||= Math.abs(event.clientX - drag.x) > 5)) return;
    const times = [drag.time, timeline.timeAt(event)];
    mark(Math.min(...times), Math.max(...times));
  });
  byId("sheet").addEventListener("click", (event) => {
    if (!drag?.hasMoved) return;
    event.preventDefault();
    timeline.go(stretch()[0]);
  }, true);

  const press = (id) => (event) => event.repeat || byId(id).hidden || byId(id).click();
  const isStretch = () => form.scope.value === "stretch";
  Object.assign(keys, {
    r: () => byId("name").focus(),
    a: press("accept"),
    u: press("unknown"),
    e: press("hear-enrolled"),
    z: (event) => event.repeat || undoLast(),
    v: () => setScope(form.scope.value === "voice" ? "turn" : "voice"),
    "[": () => mark(timeline.time, isStretch() && stretch()[1] > timeline.time ? stretch()[1] : Math.max(timeline.chosen.end, timeline.time)),
    "]": () => mark(isStretch() ? stretch()[0] : timeline.chosen.start, timeline.time),
    Escape: () => setScope("turn"),
  });

  timeline.isBusy = () => isChanging || form.scope.value !== "turn";
  timeline.listeners.push(show);
  timeline.onZoom = show;
  app.onPatch.push(timeline.reread);
  show();
  if (timeline.source) prepareAudio(timeline.source, Math.min(Math.floor(byId("lanes").dataset.to - 0.1), timeline.time + 7200));
})();
