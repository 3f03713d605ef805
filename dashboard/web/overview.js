// The first page: totals over time, the handlers, and what waits.

import { chart } from "./chart.js";
import { h, patch } from "./dom.js";
import { number, plural } from "./format.js";
import { link } from "./route.js";
import { bar, card, heading, notice } from "./widgets.js";

export function overviewPage() {
  const charts = [
    chart("waiting", "clock", "Waiting", "Delayed, or between attempts"),
    chart("ready", "tray", "Ready", "Due, and in line for a handler"),
    chart("dead", "alert", "Dead", "Parked or unrouted"),
  ];
  const tables = h("div.tables");
  return {
    element: h("div.stack",
      heading("Overview", "What waits, what runs and what failed."),
      h("div.charts", charts.map(([element]) => element)),
      tables),
    update(_, { history, queues }) {
      for (const [, show] of charts) show(history);
      patch(tables, handlers(queues), waitQueues(queues.waiting));
    },
  };
}

function handlers({ handlers: rows, uncounted }) {
  if (rows.length === 0) {
    return card("Handlers", undefined, notice("plain", "tray", "No handlers yet",
      "A handler appears here once its router has started. If one has, check that it uses this virtual host."));
  }
  const count = (n) => h(n ? "td.count" : "td.count.faint", number(n));
  return card("Handlers", h("span.faint", plural(rows.length, "queue") + (uncounted ? "; RabbitMQ has not counted all yet" : "")), h("table.handlers",
    h("thead", h("tr", h("th", "Queue"), h("th.wide", "Consumers"), ["Ready", "Running", "Dead"].map((name) => h("th.count", name)))),
    h("tbody", rows.map((row) => h("tr",
      h("td.name", h("a", { href: link({ queue: row.dead_letter_queue }), title: row.queue }, row.queue)),
      h("td.wide", consumers(row)),
      count(row.ready),
      count(row.running),
      row.shared ? h("td.count.faint", { title: row.dead_letter_queue }, "shared")
        : row.dead ? h("td.count", h("span.badge.bad", number(row.dead))) : count(0))))));
}

function consumers(row) {
  if (row.dead_only) return h("span.faint", { title: "There are only dead letters under this name" }, "No queue");
  return row.consumers ? h("span.state.good", number(row.consumers)) : h("span.state.warn", "None");
}

function waitQueues(all) {
  const byLength = new Map();
  for (const { name, messages } of all.filter((queue) => queue.messages > 0)) {
    const [, n, unit] = name.match(/(\d+)([a-z]+)$/);
    const label = unit === "ms" ? "< 1 s" : `${n} ${unit === "m" ? "min" : unit}`;
    byLength.set(label, (byLength.get(label) ?? 0) + messages);
  }
  const most = Math.max(...byLength.values());
  return card("Wait queues", undefined, byLength.size === 0
    ? notice("plain", "clock", "Nothing is waiting", "Delayed messages and retries appear here.")
    : h("ul.waits", [...byLength].map(([label, n]) => h("li", h("span", label), bar(n / most), h("span.count", number(n))))));
}
