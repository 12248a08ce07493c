// What all parts of the page share. Strings only ever become text nodes, so users' text cannot be markup.

const SVG_TAGS = new Set(["svg", "g", "line", "rect", "circle", "polyline", "text", "title"]);

// `spec` is a tag with any classes, as in "span.badge.normal". Attributes named on… are listeners.
export function el(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== null && value !== undefined && value !== false) node.setAttribute(name, value);
  }
  return fill(node, ...children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

// As `fill`, but what the reader had opened or focused stays so. Nothing happens if `data` is as it was last time.
export function redraw(node, data, draw) {
  const version = JSON.stringify(data);
  if (node.drawnFrom === version) return;
  node.drawnFrom = version;
  const named = () => [...node.querySelectorAll("[data-focus]")];
  const alike = (name) => named().filter((each) => each.dataset.focus === name);
  const focused = node.contains(document.activeElement) ? document.activeElement.dataset.focus : null;
  const place = focused && alike(focused).indexOf(document.activeElement);
  const opened = named().filter((each) => each.matches("details[open] > summary")).map((each) => each.dataset.focus);
  fill(node, draw());
  for (const summary of opened.flatMap(alike)) summary.parentNode.open = true;
  if (!focused) return;
  // Where the focused control is gone, the Tab key goes on from the part that held it.
  const target = alike(focused)[place] ?? alike(focused)[0] ?? Object.assign(node, { tabIndex: -1 });
  target.focus({ preventScroll: true });
}

export const disclosure = (name, label, ...content) => el("details", null, el("summary", { "data-focus": name }, label), content);
export const section = (title, ...content) => el("section", null, el("h3", null, title), content);
export const listed = (items) => items.filter(Boolean).map((each, index) => [index > 0 && ", ", each]);

export function facts(pairs) {
  const given = pairs.filter((pair) => pair && [pair[1]].flat().some(Boolean));
  return el("dl", null, given.map(([name, fact]) => el("div", null, el("dt", null, name), el("dd", null, fact))));
}

// A value of a row, or a gate's.
export function valueText(value) {
  if (value === null || value === undefined) return el("mark", null, "NULL");
  return typeof value === "object" ? JSON.stringify(value) : `${value}`;
}

export const badge = (word, kind = word) => el(`span.badge.${kind.toLowerCase()}`, null, word);
export const problem = (error) => el("p.problem", { role: "alert" }, error.message);
export const quiet = (...text) => el("p.quiet", null, text);
export const count = (number) => number.toLocaleString("en-US", { maximumFractionDigits: 4 });
export const clipped = (text, length = 240) => (text.length > length ? `${text.slice(0, length)}…` : text);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const clock = (instant) => new Date(instant).toLocaleTimeString("en-GB", { timeStyle: "long" });

export function when(instant, timeZone) {
  const day = new Date(instant).toLocaleString("sv-SE", { timeZone, dateStyle: "short", timeStyle: "short" });
  const parts = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "short" }).formatToParts(new Date(instant));
  return `${day} ${parts.at(-1).value}`;
}

export function table(headings, rows) {
  const head = el("tr", null, headings.map((each) => el("th", { scope: "col" }, each)));
  const row = (cells) => (Array.isArray(cells) ? el("tr", null, cells.map((cell) => el("td", null, cell))) : cells);
  return el("table", null, el("thead", null, head), el("tbody", null, rows.map(row)));
}
