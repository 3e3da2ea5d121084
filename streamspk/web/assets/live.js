// Names a guest from the live page.
"use strict";
let guest;
document.addEventListener("click", ({ target }) => {
  const { stream, run, voice } = target.closest("[data-run]")?.dataset ?? {};
  if (!run) return;
  guest = { run: [stream, run], voice: Number(voice) };
  byId("guest-title").textContent = `Who is unknown-${voice} on ${stream}?`;
  byId("name").value = "";
  byId("guest").showModal();
});
byId("cancel").addEventListener("click", () => byId("guest").close());
byId("guest").addEventListener("submit", (event) => {
  event.preventDefault();
  byId("guest").close();
  const named = guest;
  app.change("correct", { ...named, name: byId("name").value, learn: byId("enroll").checked }, () => app.change("undo", named));
});
