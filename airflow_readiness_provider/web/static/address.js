// The address holds all that was chosen, so that links, reloading and the Back button work, in Airflow's frame too.

import { el } from "./parts.js";

let listener = () => {};

export const chosen = () => Object.fromEntries(new URLSearchParams(location.search));

function searchOf(choice) {
  const query = `${new URLSearchParams(Object.entries(choice).filter(([, value]) => value))}`;
  return query ? `?${query}` : "";
}

export function follow(onChange) {
  listener = onChange;
  addEventListener("popstate", changed);
  listener(chosen());
}

// With `replace`, as for a filter that is being typed, Back passes over the step.
export function go(choice, { replace = false } = {}) {
  const search = searchOf(choice);
  history[replace || search === location.search ? "replaceState" : "pushState"](null, "", location.pathname + search);
  changed();
}

function changed() {
  const { parent } = window;
  if (parent !== window) parent.history.replaceState(parent.history.state, "", parent.location.pathname + location.search);
  listener(chosen());
}

export function link(spec, choice, attributes, ...children) {
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(choice);
  }
  const href = location.pathname + searchOf(choice);
  return el(spec, { href, onclick, "data-focus": href, ...attributes }, ...children);
}

export const assetLink = (asset) => link("a", { asset }, null, asset);

export function airflowLink(text, ...path) {
  return el("a", { href: `../${path.map(encodeURIComponent).join("/")}`, target: "_top", "data-focus": path.join("/"), onclick: leaveFrame }, text);
}

// Airflow's frame may not steer the window around it, but it shares its origin and so its history.
function leaveFrame(event) {
  if (window.parent === window) return;
  event.preventDefault();
  window.parent.history.pushState(null, "", event.currentTarget.href);
  window.parent.dispatchEvent(new PopStateEvent("popstate"));
}
