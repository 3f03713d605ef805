// A queue's dead letters. It looks through the queue only when the visitor asks
// for something new, never on a timer.

import { run } from "./api.js";
import { fill, h } from "./dom.js";
import { clock, plural } from "./format.js";
import { groupsCard } from "./groups.js";
import { icon } from "./icons.js";
import { lettersTable } from "./letters.js";
import { repairButtons } from "./repair.js";
import { link, queueTitle, unrouted } from "./route.js";
import { button, card, heading, notice, progress } from "./widgets.js";

export function queuePage(queue, readOnly) {
  const head = h("div");
  const body = h("div.stack", h("div.card.pending", notice("plain", "search", "Reading the queue", "Every letter is read and put back, in its order.")));
  const loading = h("div.loading");
  const input = h("input", { type: "search", placeholder: "Search UUID, error, payload, metadata", "aria-label": "Search" });
  const search = h("form.search", { submit: find, search: find }, icon("search"), input);
  let place;
  let looking;

  const to = (change) => link({ ...place, before: undefined, ...change });
  const actions = (target, style) => !readOnly && repairButtons(queue, target, style, look);
  const drawHead = (note, ...more) =>
    fill(head, heading(queue === unrouted ? "Unrouted" : queueTitle(queue), note, button("", "refresh", "Refresh", look), more));

  function find(event) {
    event.preventDefault();
    location.hash = to({ search: input.value.trim() });
  }

  async function look() {
    looking?.abort();
    const { signal } = (looking = new AbortController());
    const [meter, report] = progress("Looking through the queue");
    fill(loading, meter);
    body.ariaBusy = true;
    try {
      draw(await run("letters", queue, { search: place.search, group: place.group, before: Number(place.before) || 0 }, signal, report));
    } catch (error) {
      if (signal.aborted) return;
      drawHead("Dead letters");
      fill(body, h("div.card", explain(error)));
    }
    fill(loading);
    body.ariaBusy = false;
  }

  function draw(view) {
    if (view.total === 0) {
      drawHead("No dead letters");
      return fill(body, h("div.card", nothing()));
    }
    if (place.group && !view.groups.some(({ id }) => id === place.group)) return location.replace(to({ group: undefined }));

    const groups = `${view.ungrouped ? "over " : ""}${plural(view.groups.length, "group")}`;
    // Beside a filtered list, "all" would seem to mean the matches.
    const filtered = place.search || place.group;
    drawHead(`${plural(view.total, "dead letter")} in ${groups}, as of ${clock(Date.now())}`,
      !filtered && actions({ count: view.total, choice: { all: true, seen: view.seen } }, "all"));
    const typing = document.activeElement === input;
    fill(body, groupsCard(view, place, to, actions), card("Letters", search, lettersTable(view, place, to, actions)));
    if (typing) input.focus();
  }

  const nothing = () => notice("good", "check", "Nothing to repair", queue === unrouted
    ? "A message that comes due while no queue is bound to its topic is kept here."
    : "A message that runs out of retries is parked here, with its error.");

  function explain({ kind, message }) {
    if (kind === "missing" && queue === unrouted) return nothing(); // declared on first use
    const [tone, name, title, text] = {
      busy: ["warn", "lock", "The queue is busy", "Another operator is looking through it, or a handler consumes its dead letters."],
      missing: ["plain", "search", "No such queue", "Check its name, and that its handler has run on this virtual host."],
    }[kind] ?? ["bad", "offline", "The queue cannot be read", "Its letters stay where they are."];
    return notice(tone, name, title, text, h("code", message), button("", "refresh", "Try again", look));
  }

  drawHead("Dead letters");
  return {
    element: h("div.stack", head, body, loading),
    update(next) {
      if (place && link(next) === link(place)) return;
      place = next;
      input.value = place.search ?? "";
      look();
    },
    leave: () => looking.abort(),
  };
}
