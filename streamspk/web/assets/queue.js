// The queue: one question at a time, answered by ear and by key.
"use strict";
(() => {
  const { person, recording, leastConfidence } = byId("queue").dataset;
  const AHEAD = 10; // questions that are left when more are fetched
  const CONTEXT_S = 4;
  const LONGEST_S = 20; // of one turn
  const percent = (share) => `${Math.floor(100 * share + 1e-9)}%`;
  const questions = [];
  const answered = []; // oldest first
  let at = 0;
  let heard = 0; // which of its turns
  let reached = 0; // the questions up to this one keep their places
  let count = null;
  let isChanging = false;
  let loads = 0;

  const current = () => questions[at];
  const length = (turns) => turns.reduce((sum, { start, end }) => sum + end - start, 0) / RATE;
  const lengthText = (turns) => (length(turns) < 60 ? `${length(turns).toFixed(0)} s` : clock(length(turns)));

  // Fetches what comes next, as the archive is now.
  async function load() {
    const turn = ++loads;
    const kept = questions.slice(0, reached + 1);
    const wanted = { person: person || null, recording: Number(recording) || null, seen: kept.map(({ key }) => key) };
    const found = await app.ask("doubts", wanted).catch(() => null);
    if (!found || turn !== loads) return;
    const had = current();
    questions.length = Math.min(questions.length, reached + 1);
    const known = new Set(questions.map(({ key }) => key));
    questions.push(...found.questions.filter(({ key }) => !known.has(key)));
    count = found.count;
    if (current() !== had) go(at, answered.length > 0);
    else show();
  }

  function listItem(question, index) {
    const [turn] = question.turns;
    const isAnswered = "answer" in question;
    const verdict = isAnswered ? (question.answer ?? "unknown") : `${turn.is_named ? "named" : "near miss"}, ${percent(turn.confidence)}`;
    const item = element(
      "li",
      { onclick: () => go(index) },
      element("span", {}, `${question.candidate}? `),
      element("span", { className: `flag ${isAnswered ? "good" : turn.is_named ? "doubt" : ""}` }, verdict),
      element("small", {}, `${lengthText(question.turns)} · ${question.title}`),
    );
    if (index === at) item.setAttribute("aria-current", "true");
    return item;
  }

  function showList() {
    const first = Math.max(at - 100, 0);
    const list = byId("questions");
    list.replaceChildren(...questions.slice(first).map((question, index) => listItem(question, first + index)));
    const item = list.children[at - first];
    if (item && showList.at !== at) list.scrollTop = item.offsetTop - 2 * item.offsetHeight;
    showList.at = at;
    byId("upcoming").hidden = !questions.length;
    byId("left").textContent = count === null ? "" : `${count.toLocaleString("en")} to check${answered.length ? ` · ${answered.length} answered` : ""}`;
  }

  function show() {
    const question = current();
    showList();
    byId("question").hidden = !question;
    byId("finished").hidden = Boolean(question) || count === null;
    byId("finished").firstChild.textContent = count ? "That was the last. Those that you skipped are still in the list." : "No name needs checking.";
    if (!question) return;
    const { candidate, turns } = question;
    const turn = turns[heard];
    const sure = percent(turn.confidence);
    Object.assign(byId("where"), { href: turn.url, textContent: `${question.title} at ${clock(turn.start / RATE)}` });
    byId("candidate").textContent = byId("enrolled-name").textContent = candidate;
    byId("colour").style.color = question.colour;
    byId("why").textContent =
      "answer" in question ? `You have answered: ${question.answer ?? "unknown"}. Another answer replaces that.`
      : !question.audio ? "This recording's file has moved or changed, so it cannot be heard."
      : turn.is_named ? `The archive says so, but is only ${sure} sure.`
      : `The archive says unknown: it is ${sure} sure, and a name needs ${percent(leastConfidence)}.`;
    byId("hear").disabled = !question.audio;
    byId("hear-enrolled").disabled = !question.enrolled;
    byId("alone-option").hidden = turns.length < 2;
    byId("covered").textContent =
      turns.length > 1 && !byId("alone").checked
        ? `Your answer is for ${turns.length} turns of this voice, ${lengthText(turns)} in all:`
        : `Your answer is for one turn of ${lengthText([turn])}:`;
    const chips = turns.map(({ start }, index) => element("button", { onclick: () => hear(index) }, clock(start / RATE)));
    chips[heard].setAttribute("aria-current", "true");
    byId("its-turns").replaceChildren(...chips);
    byId("its-turns").scrollTop = chips[heard].offsetTop;
  }

  function hear(index = heard, before = 0) {
    const question = current();
    if (!question) return;
    heard = (index + question.turns.length) % question.turns.length;
    show();
    if (!question.audio) return;
    const start = question.turns[heard].start / RATE;
    const end = Math.min(question.turns[heard].end / RATE - 0.05, start + LONGEST_S);
    player.load(question.audio, question.title);
    player.play(Math.max(start - before, 0), end, byId("hear"));
  }

  function hearEnrolled() {
    if (!current()?.enrolled) return;
    player.load(current().enrolled, `${current().candidate}, as enrolled`);
    player.play(0, Infinity, byId("hear-enrolled"));
  }

  // Pauses what this button has begun, or else begins it.
  const toggle = (id, begin) => () => (player.button === byId(id) && !player.audio.paused ? player.audio.pause() : begin());

  function go(index, play = true) {
    at = Math.min(Math.max(index, 0), questions.length);
    reached = Math.max(reached, at);
    heard = 0;
    player.audio.pause();
    byId("alone").checked = false;
    byId("other").hidden = true;
    byId("name").value = "";
    if (play && current()) hear();
    else show();
    for (const { audio, turns } of questions.slice(play ? at + 1 : at, at + 3)) if (audio) prepareAudio(audio, turns[0].end / RATE);
    if (play && questions.length - at <= AHEAD) load();
  }

  async function undo(question = answered.at(-1)) {
    if (!question?.speech || !(await app.change("undo", question.speech))) return false;
    answered.splice(answered.indexOf(question), 1);
    delete question.answer;
    delete question.speech;
    return true;
  }

  // One change at a time, so that a key pressed twice cannot answer a question that is not yet seen.
  const alone = (work) => async (...given) => {
    if (isChanging) return;
    isChanging = true;
    await work(...given).finally(() => (isChanging = false));
  };

  const undoAndReturn = alone(async (question = answered.at(-1)) => {
    if (!(await undo(question))) return;
    go(questions.indexOf(question));
    load();
  });

  const answer = alone(async (name) => {
    const question = current();
    if (!question) return;
    const turns = byId("alone").checked ? [question.turns[heard]] : question.turns;
    if (question.speech && !(await undo(question))) return;
    const speech = { recording: question.recording, voice: question.voice, turns: turns.map(({ start, end }) => [start, end]) };
    const done = await app.change("correct", { ...speech, name, learn: byId("learn").checked }, () => undoAndReturn(question));
    if (!done) return show();
    Object.assign(question, { answer: done.name, speech });
    answered.push(question);
    const index = questions.indexOf(question);
    // The voice's other turns are still in doubt.
    const others = question.turns.filter((turn) => !turns.includes(turn));
    if (others.length) {
      const { answer: _, speech: __, ...rest } = question;
      const key = question.key.replace(/\d+$/, Math.min(...others.map(({ start }) => start)));
      questions.splice(index + 1, 0, { ...rest, key, turns: others });
      question.turns = turns;
      reached += 1;
    }
    byId("name").blur();
    go(index + 1);
    load();
  });

  function askName() {
    byId("other").hidden = false;
    byId("name").focus();
  }

  const actions = {
    hear: toggle("hear", hear),
    "hear-enrolled": toggle("hear-enrolled", hearEnrolled),
    accept: () => answer(current()?.candidate),
    rename: askName,
    unknown: () => answer("unknown"),
    next: () => go(at + 1),
  };
  for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
  byId("alone").addEventListener("change", show);
  byId("other").addEventListener("submit", (event) => {
    event.preventDefault();
    answer(byId("name").value);
  });
  const once = (action) => (event) => event.repeat || action();
  Object.assign(keys, {
    " ": actions.hear,
    e: actions["hear-enrolled"],
    a: once(actions.accept),
    r: actions.rename,
    u: once(actions.unknown),
    z: once(undoAndReturn),
    n: actions.next,
    ArrowDown: actions.next,
    ArrowUp: () => go(at - 1),
    ArrowRight: () => hear(heard + 1),
    ArrowLeft: () => hear(heard - 1),
    c: () => hear(heard, CONTEXT_S),
    v: () => byId("alone-option").hidden || byId("alone").click(),
  });
  app.onChange.push(load);
  load();
})();
