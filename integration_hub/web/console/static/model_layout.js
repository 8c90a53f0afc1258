// Places boxes in columns, owners to the left of those that refer to them, and the unrelated ones underneath.
// General layouts leave room for every line, which spreads an ERP's model until no name can be read.

export const HEIGHT = 24;
const ROW = 34;
const GAP = 104;

// Estimated for a broad font. Measuring would give each person's fonts another layout around the saved places.
export function widthOf(name) {
  const widths = [[/[ijlI]/, 3.8], [/[frt]/, 5.2], [/[mwMW]/, 12.4], [/[csyz]/, 7.2], [/[A-Z]/, 9.2], [/[ -~]/, 8.2], [/./su, 13]];
  const text = [...name].reduce((sum, letter) => sum + widths.find(([kind]) => kind.test(letter))[1], 0);
  return Math.min(Math.ceil(text), 320) + 14;
}

// Takes boxes {name, width} and links {owner, referrer}. The same model always gives the same places.
export function arrange(boxes, links, centre) {
  const nodes = new Map(boxes.map((box) => [box.name, { ...box, owners: new Set(), referrers: new Set() }]));
  for (const link of links) {
    const [owner, referrer] = [nodes.get(link.owner), nodes.get(link.referrer)];
    if (!owner || !referrer || owner === referrer) continue;
    owner.referrers.add(referrer);
    referrer.owners.add(owner);
  }
  const all = [...nodes.values()];
  const isRelated = (node) => node.owners.size + node.referrers.size > 0 || node.name === centre;
  const related = all.filter(isRelated);
  const rows = Math.max(17, Math.ceil(Math.sqrt(related.length * 4)));
  const columns = untangled(centre ? around(nodes.get(centre)) : layers(related, rows), rows);

  const places = new Map();
  const tallest = Math.max(0, ...columns.map((column) => column.length));
  const height = Math.min(tallest * 1.6, rows) * ROW;
  let left = 0;
  for (const column of columns) {
    const width = Math.max(...column.map((node) => node.width));
    const step = Math.min(height / column.length, 2 * ROW);
    column.forEach((node, row) => {
      places.set(node.name, { x: left + width / 2, y: height / 2 + (row - (column.length - 1) / 2) * step, width });
    });
    left += width + (centre || columns.length < 4 ? 1.25 : 1) * GAP;
  }

  const unrelated = all.filter((node) => !isRelated(node));
  const caption = unrelated.length ? { x: 0, y: height + 22 } : null;
  let [x, y] = [0, height + 50];
  for (const { name, width } of unrelated) {
    if (x && x + width > Math.max(left - GAP, 800)) [x, y] = [0, y + ROW - 3];
    places.set(name, { x: x + width / 2, y, width });
    x += width + 8;
  }
  return { places, caption };
}

function around(centre) {
  return [[...centre.owners], [centre], [...centre.referrers].filter((node) => !centre.owners.has(node))];
}

function layers(nodes, rows) {
  // Going back from those least referred to, a cycle is cut at a link of the box that most depend on.
  const order = [];
  const visit = (node) => {
    if ("layer" in node) return;
    node.layer = -1;
    node.owners.forEach(visit);
    node.layer = 1 + Math.max(-1, ...[...node.owners].map((owner) => owner.layer));
    order.push(node);
  };
  nodes.toSorted((a, b) => a.referrers.size - b.referrers.size).forEach(visit);
  const found = [];
  for (const node of order) (found[node.layer] ??= new Set()).add(node);
  // An owner moves up to its referrers, where that shortens more lines than it stretches and there is room.
  for (const node of order.reverse()) {
    if (node.referrers.size <= node.owners.size) continue;
    let layer = Math.min(...[...node.referrers].map((referrer) => referrer.layer)) - 1;
    while (layer > node.layer && found[layer].size >= rows) layer--;
    if (layer <= node.layer) continue;
    found[node.layer].delete(node);
    found[(node.layer = layer)].add(node);
  }
  // A box or two are not worth a column of their own.
  const lists = found.map((layer) => [...layer]);
  if (lists.length > 4 && lists.at(-1).length <= 2) lists.push(lists.splice(-2).flat());
  return lists;
}

// Cuts tall layers into columns, and sorts each by where its boxes' neighbours are.
function untangled(layers, rows) {
  const columns = layers.flatMap((layer) => {
    const size = Math.ceil(layer.length / Math.ceil(layer.length / rows));
    const sorted = layer.toSorted((a, b) => a.referrers.size - b.referrers.size);
    return Array.from({ length: Math.ceil(layer.length / size) }, (_, at) => sorted.slice(at * size, (at + 1) * size));
  });
  const number = (column) => column.forEach((node, row) => (node.level = (row + 0.5) / column.length));
  columns.forEach(number);
  for (let sweep = 0; sweep < 20; sweep++) {
    for (const column of sweep % 2 ? columns.toReversed() : columns) {
      for (const node of column) {
        const near = [...node.owners, ...node.referrers];
        // A box that many link to says little about where each of them belongs.
        const weights = near.map((other) => 1 / (other.owners.size + other.referrers.size));
        const total = weights.reduce((sum, weight) => sum + weight, 0);
        node.pull = near.reduce((sum, other, at) => sum + (other.level * weights[at]) / total, 0);
      }
      number(column.sort((a, b) => a.pull - b.pull));
    }
  }
  return columns;
}

// The nearest place above or below at which a box covers none of the others.
export function clear(box, others) {
  const near = others.filter((other) => Math.abs(other.x - box.x) < (other.width + box.width) / 2 + 4);
  const candidates = [box.y, ...near.flatMap((other) => [other.y - HEIGHT - 4, other.y + HEIGHT + 4])];
  const free = candidates.filter((y) => near.every((other) => Math.abs(other.y - y) >= HEIGHT + 2));
  return { x: Math.round(box.x), y: Math.round(free.sort((a, b) => Math.abs(a - box.y) - Math.abs(b - box.y))[0]) };
}
