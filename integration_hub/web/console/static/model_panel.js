// The panel beside the graph: one box's keys and links, or the matches of a search.

import { element } from "./catalogue_dialogs.js";

const MOST_MATCHES = 100;
const panel = document.getElementById("details");
const names = (columns) => columns.join(", ");

function list(items, focus) {
  const row = ([name, note]) =>
    element("li", {}, element("button", { className: "plain", onclick: () => focus(name) }, name), element("code", {}, note));
  return element("ul", {}, ...items.map(row));
}

export function showNothing() {
  panel.replaceChildren();
}

export function showMatches(boxes, focus) {
  const heading = boxes.length ? `${boxes.length} found` : "No entity set has that name";
  const items = boxes.slice(0, MOST_MATCHES).map((box) => [box.name, box.dataset ? "dataset" : box.category]);
  panel.replaceChildren(element("h2", {}, heading), list(items, focus));
}

export function showBox(box, links, { focus, add, pinned }) {
  const line = (...children) => element("p", {}, ...children);
  const keys = (label, columns) => columns.length > 0 && line(`${label}: `, element("code", {}, names(columns)));
  const section = (heading, className, own, other) => {
    const items = links.filter((link) => link[own] === box.name).map((link) => [link[other], `${names(link.columns)} → ${names(link.key)}`]);
    return items.length ? [element("h3", { className }, `${heading} (${items.length})`), list(items, focus)] : [];
  };
  const adding = box.inside ? `${box.inside} with these lines` : "it as a dataset";
  let state = line(box.inside ? `Not added. It comes with ${box.inside}.` : "Not a dataset.");
  if (box.dataset) {
    const dataset = box.asset ? element("a", { href: box.asset }, `${box.dataset} ↗`) : box.dataset;
    state = line(box.inside ? "Child table of " : "Dataset: ", dataset);
  } else if (box.adds) {
    state = line(pinned ? element("button", { className: "small primary", onclick: () => add(box) }, `Add ${adding}`) : `Click to add ${adding}.`);
  }
  const parts = [
    element("h2", {}, box.name),
    element("div", { className: "quiet" }, box.category),
    box.description && line(box.description),
    state,
    keys("Key", box.key),
    keys("Business key", box.businessKey),
    ...section("Refers to", "owners", "referrer", "owner"),
    ...section("Referred to by", "referrers", "owner", "referrer"),
  ];
  panel.replaceChildren(...parts.filter(Boolean));
}
