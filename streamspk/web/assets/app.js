// What the server's pages share: talking to it, telling the user, and keeping the page current.
"use strict";
const app = {
  onChange: [], // each is called once the archive has changed
  onPatch: [], // each is called once the page has been brought up to date
  jobs: JSON.parse(sessionStorage.jobs ?? "{}"), // by id, the request that began each

  async ask(path, body) {
    const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    const answer = await fetch(`do/${path}`, body && post).catch(() => {
      throw new Error("The server does not answer.");
    });
    const isJson = answer.headers.get("content-type") === "application/json";
    if (!answer.ok) throw new Error(isJson ? (await answer.json()).error : await answer.text());
    return answer.json();
  },

  // Makes a change and tells of it. Gives the answer, or null if it failed.
  async change(path, body, undo) {
    try {
      const answer = await app.ask(path, body);
      if (answer.message) app.tell(answer.message, undo && { action: "Undo", act: () => undo(answer) });
      if (answer.job) app.keepJobs({ ...app.jobs, [answer.job]: { path, body } });
      await app.refresh();
      return answer;
    } catch (error) {
      app.tell(error.message, { isBad: true });
      return null;
    }
  },

  // A message takes the place of the last in its slot. A bad one stays until it is closed.
  tell(text, { isBad = false, action, act, slot = "change" } = {}) {
    const message = element("p", { className: `message${isBad ? " bad" : ""}` }, element("span", {}, text));
    const button = (label, then) => element("button", { onclick: () => (message.remove(), then?.()) }, label);
    if (action) message.append(button(action, act));
    if (isBad) message.append(button("Close"));
    else setTimeout(() => message.remove(), 6000);
    message.dataset.slot = slot;
    byId("messages").querySelector(`[data-slot=${slot}]`)?.remove();
    byId("messages").append(message);
  },

  keepJobs(jobs) {
    app.jobs = jobs;
    sessionStorage.jobs = JSON.stringify(jobs);
  },

  // Loads the page again, and changes only what differs in its parts that are marked `data-live`.
  async refresh() {
    const parts = [...document.querySelectorAll("[data-live]")];
    const turn = (app.refreshes = (app.refreshes ?? 0) + 1);
    const answer = parts.length && (await fetch(location.href).catch(() => null));
    // What it shows has left the index. A job may be about to lead on from here.
    if (answer?.status === 404 && !Object.keys(app.jobs).length && !sessionStorage.message) return location.reload();
    const text = answer?.ok && (await answer.text());
    if (!text || turn < app.patched || text === app.text) return;
    app.text = text;
    app.patched = turn;
    const fresh = new DOMParser().parseFromString(text, "text/html");
    if (fresh.querySelectorAll("[data-live]").length !== parts.length) return location.reload();
    for (const part of parts) patch(part, fresh.getElementById(part.id));
    for (const listener of app.onPatch) listener();
    player.show();
  },
};

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Nodes that stay keep their focus and their scrolling.
function patch(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  // A button that now means something else must not take a click that began on the old one.
  const isOther = node.nodeName !== fresh.nodeName || (node.nodeName === "BUTTON" && node !== player.button);
  if (isOther || node.nodeType !== Node.ELEMENT_NODE) return node.replaceWith(fresh);
  for (const { name } of [...node.attributes]) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const [children, wanted] = [[...node.childNodes], [...fresh.childNodes]];
  wanted.forEach((child, at) => (children[at] ? patch(children[at], child) : node.append(child)));
  for (const child of children.slice(wanted.length)) child.remove();
}

function concludeJob(id, outcome) {
  const { [id]: { path, body }, ...others } = app.jobs;
  app.keepJobs(others);
  const again = outcome.can_force && { action: "Do it anyway", act: () => app.change(path, { ...body, force: true }) };
  if (path === "name-voice" && outcome.name && Number(byId("name-voice")?.dataset.id) === body.id) {
    sessionStorage.message = outcome.message;
    location.assign(`person?name=${encodeURIComponent(outcome.name)}`);
  } else app.tell(outcome.message, { isBad: outcome.is_refused, slot: "job", ...again });
}

// It polls: a browser keeps only six connections to one server, and each open tab would hold one.
async function followNews() {
  const isRestless = document.body.classList.contains("restless");
  const pause = isRestless ? 400 : 1000;
  let busy = null;
  if (!document.hidden) {
    try {
      const query = Object.keys(app.jobs).map((id) => `job=${id}`);
      if (document.body.classList.contains("groups")) query.push("groups");
      const news = await app.ask(`news?${query.join("&")}`);
      for (const [id, outcome] of Object.entries(news.jobs)) if (outcome) concludeJob(id, outcome);
      busy = Object.keys(app.jobs).length ? "Learning" : news.busy;
      if (news.version !== app.version || isRestless) await app.refresh();
      if (news.version !== app.version) for (const listener of app.onChange) listener();
      app.version = news.version;
      byId("busy").classList.remove("bad");
      document.body.classList.remove("cut-off");
    } catch (error) {
      busy = error.message;
      app.version = null;
      byId("busy").classList.add("bad");
      document.body.classList.add("cut-off");
    }
    byId("busy").hidden = !busy;
    byId("busy").textContent = busy;
  }
  setTimeout(followNews, pause);
}

// Has the server decode a recording up to a time, so that a jump there is quick.
function prepareAudio(source, seconds) {
  const byte = 44 + 2 * Math.floor(seconds * RATE);
  fetch(`${source}&ahead`, { headers: { range: `bytes=${byte}-${byte}` } }).then((answer) => answer.blob()).catch(() => {});
}

function setUpNames() {
  let known = [];
  const key = (name) => name.normalize("NFC").toLowerCase().replace(/[\s_]+/g, " ").trim();
  const hint = () => {
    const typed = key(byId("name").value);
    const same = known.find((name) => key(name) === typed);
    const text = /^unknown([- ]\d+)?$/.test(typed) ? "Takes the name away." : `A new person: nobody has this name yet.`;
    byId("name-hint").textContent = !typed ? "" : same ? `${same} is known.` : text;
  };
  byId("name").addEventListener("input", hint);
  byId("name").form.addEventListener("submit", () => (byId("name-hint").textContent = ""));
  byId("name").addEventListener("focus", async () => {
    known = await app.ask("names").catch(() => known);
    byId("names").replaceChildren(...known.map((value) => element("option", { value })));
    hint();
  });
}

function setUpSearch(form) {
  let timer;
  const search = (event) => {
    event.preventDefault();
    const given = [...new FormData(form)].filter(([, value]) => value);
    history.replaceState(null, "", `?${new URLSearchParams(given)}`);
    clearTimeout(timer);
    timer = setTimeout(app.refresh, 120);
  };
  form.addEventListener("input", search);
  form.addEventListener("submit", search);
}

// The token has become a cookie, and is not to be bookmarked or shown.
const address = new URL(location);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}
if (sessionStorage.message) app.tell(sessionStorage.message);
delete sessionStorage.message;
if (byId("name")) setUpNames();
if (byId("search")) setUpSearch(byId("search"));
if (byId("learn")) {
  // It lasts for this tab only: teaching changes enrollments, and should not come as a surprise.
  byId("learn").checked = sessionStorage.learn === "true";
  byId("learn").addEventListener("change", ({ target }) => (sessionStorage.learn = target.checked));
  keys.l = () => byId("learn").click();
}
byId("name-voice")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const name = byId("name").value;
  if (await app.change("name-voice", { id: Number(event.target.dataset.id), name })) app.tell(`Enrolling ${name}…`, { slot: "job" });
});
followNews();
