// The data model: which boxes are drawn, and what pointing, clicking and dragging do.

import cytoscape from "./vendor/cytoscape-3.35.1.esm.min.js";
import { notify, request, show } from "./catalogue_dialogs.js";
import { arrange, clear, widthOf } from "./model_layout.js";
import { showBox, showMatches, showNothing } from "./model_panel.js";
import { bend, style } from "./model_style.js";

const MOST_BOXES = 400; // Finance & Operations has thousands, which nobody could read at once.
const LEGIBLE_ZOOM = 0.75;
const MARGIN = 12;

const [container, search, category, near, back] = ["graph", "search", "category", "near", "all"].map((id) => document.getElementById(id));
const cy = cytoscape({ container, style: style(), minZoom: 0.1, maxZoom: 2.5, boxSelectionEnabled: false, autounselectify: true });
let boxes, links, saved;
let focused = null; // The name of the box that is shown with only its neighbours.
let saving = Promise.resolve();

const nodeOf = (name) => cy.getElementById(`box ${name}`);
const placeOf = (node) => ({ ...node.position(), width: node.data("width") });

function read() {
  const model = JSON.parse(document.getElementById("model").dataset.model);
  boxes = new Map(model.boxes.map((box) => [box.name, { ...box, width: widthOf(box.name) }]));
  links = model.boxes.flatMap((box) => box.links.map((link) => ({ ...link, referrer: box.name })));
  saved = new Map(model.layout);
  if (!boxes.has(focused)) focused = null;
  if (boxes.size > MOST_BOXES) near.checked = near.disabled = true;
}

function withNeighbours(names) {
  const own = new Set(names);
  const touching = links.filter((link) => own.has(link.owner) || own.has(link.referrer));
  return [...new Set([...names, ...touching.flatMap((link) => [link.owner, link.referrer])])];
}

function draw() {
  const datasets = [...boxes.keys()].filter((name) => boxes.get(name).dataset);
  const wanted = focused ? withNeighbours([focused]) : near.checked ? withNeighbours(datasets) : [...boxes.keys()];
  const lines = focused ? links.filter((link) => link.owner === focused || link.referrer === focused) : links;
  // Filters only hide, so that a box has one place whatever is shown.
  const placed = (focused || boxes.size > MOST_BOXES ? wanted.slice(0, MOST_BOXES) : [...boxes.keys()]).map((name) => boxes.get(name));
  const { places, caption } = arrange(placed, lines, focused);
  const moved = focused ? [] : [...saved].filter(([name]) => places.has(name));
  for (const [name, [x, y]] of moved) Object.assign(places.get(name), { x, y });
  for (const [name] of moved) {
    const own = places.get(name);
    Object.assign(own, clear(own, [...places.values()].filter((other) => other !== own)));
  }
  const shown = new Set(wanted.filter((name) => places.has(name) && (focused || ["", boxes.get(name).category].includes(category.value))));
  const drawn = lines.filter((link) => shown.has(link.owner) && shown.has(link.referrer));

  cy.elements().remove();
  cy.add([...shown].map((name) => {
    const { x, y, width } = places.get(name);
    const classes = boxes.get(name).dataset ? "box dataset" : "box";
    return { data: { id: `box ${name}`, label: name, width }, position: { x, y }, classes, grabbable: !focused && "move" in container.dataset };
  }));
  cy.add(drawn.map(({ owner, referrer }) => ({
    data: { source: `box ${owner}`, target: `box ${referrer}` },
    classes: boxes.get(owner).dataset && boxes.get(referrer).dataset ? "used" : "",
  })));
  if (caption && [...shown].some((name) => places.get(name).y > caption.y && !saved.has(name))) {
    cy.add({ data: { label: "Without relationships" }, position: caption, classes: "caption" });
  }
  cy.batch(() => cy.edges().forEach(bend));

  back.hidden = !focused;
  category.disabled = Boolean(focused);
  document.getElementById("none").hidden = shown.size > 0;
  const counts = `Entity sets: ${shown.size} of ${boxes.size} · Relationships: ${drawn.length}`;
  document.getElementById("count").textContent = counts + (boxes.size > MOST_BOXES ? " · Find the others by name" : "");
  rest();
}

// A large model starts at its top left, at a size that can be read.
function fit(least = 0) {
  cy.fit(undefined, MARGIN);
  const zoom = Math.min(Math.max(cy.zoom(), least), 1.15);
  cy.zoom(zoom).center();
  const { x1, y1 } = cy.nodes().boundingBox();
  cy.pan({ x: Math.max(cy.pan("x"), MARGIN - x1 * zoom), y: Math.max(cy.pan("y"), MARGIN - y1 * zoom) });
}

function redraw() {
  draw();
  fit(LEGIBLE_ZOOM);
}

function matches() {
  const words = search.value.toLowerCase().split(/\s+/);
  const found = [...boxes.values()].filter((box) => words.every((word) => box.name.toLowerCase().includes(word)));
  return found.sort((a, b) => a.name.length - b.name.length);
}

function light(node, dimOthers) {
  cy.batch(() => {
    cy.elements().removeClass("dim lit in out");
    if (dimOthers) cy.elements().not(node.closedNeighborhood()).addClass("dim");
    node.incomers().addClass("in");
    node.outgoers().addClass("out");
    node.addClass("lit");
  });
  const name = node.data("label");
  showBox(boxes.get(name), links, { focus, add, pinned: name === focused });
}

// What is lit while the pointer is on no box.
function rest() {
  container.classList.remove("pointing");
  cy.elements().removeClass("dim lit in out");
  if (search.value.trim()) {
    const found = matches();
    const lit = cy.collection(found.flatMap((box) => nodeOf(box.name).toArray())).addClass("lit");
    cy.elements().not(lit).addClass("dim");
    showMatches(found, focus);
  } else if (focused) light(nodeOf(focused), false);
  else showNothing();
}

function focus(name) {
  [focused, search.value] = [name, ""];
  redraw();
}

async function add(box) {
  if (container.ariaBusy) return;
  container.ariaBusy = "true";
  notify(`Adding ${box.adds}…`, "info");
  await saving;
  const page = await request(container.dataset.assign, new URLSearchParams({ entity: box.adds }));
  container.ariaBusy = null;
  if (page) show(page);
}

cy.on("mouseover", ".box", ({ target }) => {
  container.classList.add("pointing");
  light(target, true);
});
cy.on("mouseout", ".box", rest);
cy.on("tap", ".box", ({ target, originalEvent }) => {
  if (originalEvent.detail > 1) return; // The first click of two may have brought another box here.
  const box = boxes.get(target.data("label"));
  if (box.adds) add(box);
  else focus(box.name);
});
cy.on("cxttap", ".box", ({ target }) => focus(target.data("label")));
cy.on("position", ".box", ({ target }) => target.connectedEdges().forEach(bend));
cy.on("dragfree", ".box", ({ target }) => {
  const [entity, place] = [target.data("label"), clear(placeOf(target), cy.nodes(".box").not(target).map(placeOf))];
  target.position({ ...place });
  saved.set(entity, [place.x, place.y]);
  // In turn, so that the last drag of a box is the one that stays.
  saving = saving.then(() => request(container.dataset.move, new URLSearchParams({ entity, ...place })));
});

search.addEventListener("input", rest);
search.addEventListener("keydown", ({ key }) => key === "Enter" && search.value.trim() && matches()[0] && focus(matches()[0].name));
category.addEventListener("change", redraw);
near.addEventListener("change", () => focus(null));
back.addEventListener("click", () => focus(null));
document.addEventListener("keydown", ({ key }) => key === "Escape" && focused && !document.querySelector("dialog[open]") && focus(null));
document.getElementById("fit").addEventListener("click", () => fit());
for (const button of document.querySelectorAll("[data-zoom]")) {
  const renderedPosition = () => ({ x: cy.width() / 2, y: cy.height() / 2 });
  button.addEventListener("click", () => cy.zoom({ level: cy.zoom() * button.dataset.zoom, renderedPosition: renderedPosition() }));
}
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => cy.style(style()) && draw());
document.addEventListener("parts", () => {
  const hadLayout = saved.size > 0;
  read();
  if (hadLayout && !saved.size) redraw();
  else draw();
});

read();
redraw();
