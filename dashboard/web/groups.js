// A queue's failures, grouped by error. Choosing a group filters the letters.

import { h } from "./dom.js";
import { number, plural } from "./format.js";
import { bar, card, reasonBadge, when } from "./widgets.js";

export function groupsCard({ groups, ungrouped }, place, to, actions) {
  const row = ({ id, reason, pattern, count, newest, seen }) => {
    const chosen = id === place.group;
    return h("li", { "aria-current": chosen && "true" },
      h("div.share", h("strong", number(count)), bar(count / groups[0].count)),
      h("a.pattern", { href: to({ group: !chosen && id }), title: pattern }, pattern),
      reasonBadge(reason),
      when(newest),
      h("div.actions", actions({ count, about: pattern, choice: { group: id, seen } }, "row")));
  };
  return card("Failures by error", ungrouped > 0 && h("span.faint", `and ${plural(ungrouped, "letter")} with yet other errors`),
    h("ul.groups", groups.map(row)));
}
