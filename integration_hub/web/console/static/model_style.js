// How boxes and lines look, in the console's colours. A canvas cannot read CSS variables itself.

import { HEIGHT } from "./model_layout.js";

function colour(name) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

export function style() {
  const [card, text, quiet, faint, accent, owner, referrer] = ["card", "text", "quiet", "edge", "accent", "busy", "warn"].map(colour);
  const font = { "font-family": getComputedStyle(document.body).fontFamily, "font-size": 13, "text-valign": "center", label: "data(label)" };
  const lit = (tone) => ({ "line-color": tone, "target-arrow-color": tone, opacity: 1, width: 1.8, "z-index": 2 });
  return Object.entries({
    "node, edge": { "overlay-opacity": 0, "z-index-compare": "manual" },
    ".box": {
      ...font, shape: "round-rectangle", "corner-radius": 5, width: "data(width)", height: HEIGHT, color: text,
      "text-wrap": "ellipsis", "text-max-width": 322, "background-color": card,
      "border-color": quiet, "border-width": 1, "border-style": "dashed",
    },
    ".dataset": { color: card, "background-color": accent, "border-color": accent, "border-style": "solid" },
    ".caption": { ...font, color: quiet, "text-halign": "right", width: 1, height: 1, "background-opacity": 0, events: "no" },
    edge: {
      width: 1, events: "no", "line-color": faint, "curve-style": "unbundled-bezier", "edge-distances": "endpoints",
      "target-arrow-shape": "triangle", "target-arrow-color": faint, "arrow-scale": 0.7,
    },
    "edge.used": { "line-color": accent, "target-arrow-color": accent, width: 1.4, "z-index": 1 },
    "node.dim": { color: text, "text-opacity": 0.35, "border-opacity": 0.25, "background-opacity": 0.25 },
    "edge.dim": { opacity: 0.1 },
    // Lit lines pass over dimmed boxes, or they would seem to end there.
    node: { "z-index": 3 },
    ".box.dim": { "z-index": 0 },
    "edge.in": lit(owner),
    "edge.out": lit(referrer),
    "node.in": { "border-color": owner, "border-width": 2 },
    "node.out": { "border-color": referrer, "border-width": 2 },
    "node.lit": { "border-color": text, "border-width": 2 },
  }).map(([selector, style]) => ({ selector, style }));
}

// A line leaves its owner's side level, and arrives level. Within a column it loops out to the right.
export function bend(edge) {
  if (edge.isLoop()) return;
  const [from, to] = [edge.source(), edge.target()];
  const [apart, halves] = [to.position("x") - from.position("x"), [from, to].map((node) => node.data("width") / 2)];
  const stacked = Math.abs(apart) < halves[0] + halves[1];
  const [leaves, arrives] = stacked ? [1, 1] : [Math.sign(apart), -Math.sign(apart)];
  const [dx, dy] = [apart + arrives * halves[1] - leaves * halves[0], to.position("y") - from.position("y")];
  const reach = stacked ? 24 + Math.abs(dy) / 20 : Math.abs(dx) * 0.4;
  const length = Math.hypot(dx, dy) || 1;
  const [along, across] = [(reach * dx) / length ** 2, (reach * dy) / length];
  edge.style({
    "source-endpoint": `${50 * leaves}% 0`,
    "target-endpoint": `${50 * arrives}% 0`,
    "control-point-weights": [leaves * along, 1 + arrives * along],
    "control-point-distances": [-leaves * across, -arrives * across],
  });
}
