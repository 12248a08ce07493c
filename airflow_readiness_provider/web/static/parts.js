// What all parts of the page share. Strings only ever become text nodes, so users' text cannot be markup.

const SVG_TAGS = new Set(["svg", "g", "line", "rect", "circle", "polyline", "text", "title"]);

export const STATES = {
  normal: "✓",
  warning: "!",
  degraded: "◐",
  unavailable: "✕",
  pending: "…",
};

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

export async function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const route = ["assets", ...path].map(encodeURIComponent).join("/");
  const url = `api/v1/${route}?${new URLSearchParams(given)}`;
  let response = await fetch(url);
  // Airflow 3.0 sets no cookie: its UI keeps the login here.
  const token = response.status === 401 && localStorage.getItem("token");
  if (token) response = await fetch(url, { headers: { Authorization: `Bearer ${token}` } });
  if (response.ok) return response.json();
  if (response.status === 401) throw new Error("Your Airflow session has ended. Log in to Airflow, and reload this page.");
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `Airflow answered ${response.status}. See the API server's log.`);
}

export const badge = (word, kind = word) => el(`span.badge.${kind.toLowerCase()}`, null, word);
export const problem = (error) => el("p.problem", { role: "alert" }, error.message);
export const quiet = (...text) => el("p.quiet", null, text);
export const count = (number) => number.toLocaleString("en-US", { maximumFractionDigits: 4 });
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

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

export function airflowLink(text, ...path) {
  return el("a", { href: `../${path.map(encodeURIComponent).join("/")}`, target: "_top", onclick: leaveFrame }, text);
}

// Airflow's frame may not steer the window around it, but it shares its origin and so its history.
function leaveFrame(event) {
  if (window.parent === window) return;
  event.preventDefault();
  window.parent.history.pushState(null, "", event.currentTarget.href);
  window.parent.dispatchEvent(new PopStateEvent("popstate"));
}
