// How states and causes look. The colour tells how bad it is, and the mark and the word tell why.

import { el } from "./parts.js";

// Each kind has its word, its mark, the causes that it stands for, and the colour of its filter.
export const KINDS = {
  blocked: ["Blocked", "✕", ["blocked"], "unavailable"],
  failed: ["Failed", "‼", ["failed", "broken", "lost", "callback", "sweep"], "unavailable"],
  late: ["Late", "◷", ["late", "missed_sla"], "unavailable"],
  degraded: ["Incomplete", "◐", ["degraded"], "degraded"],
  stale: ["Stale", "↻", ["stale"], "warning"],
  warning: ["Warning", "!", ["warning"], "warning"],
  held: ["Held", "‖", ["held", "frozen"], "held"],
  shadow: ["To promote", "↑", ["shadow"], "shadow"],
  unknown: ["Cannot tell", "?", ["unchecked", "unreadable", "no_record"], "unknown"],
  checking: ["Checking", "…", ["checking"], "pending"],
  pending: ["Not due", "·", [], "pending"],
  normal: ["Healthy", "✓", [], "normal"],
};
const KIND_OF = new Map(Object.entries(KINDS).flatMap(([kind, [, , causes]]) => causes.map((cause) => [cause, kind])));
const WITHOUT_CAUSE = { unknown: "checking", warning: "held" };
const OWN_COLOUR = ["held", "shadow", "unknown", "checking"];

// For a status, a problem or a cell of the strip.
export function lookOf({ state, cause, unchecked }) {
  const inDoubt = unchecked && (!cause || cause === "warning");
  const kind = inDoubt ? "unknown" : (KIND_OF.get(cause) ?? WITHOUT_CAUSE[state] ?? state);
  const [word, mark, , colour] = KINDS[kind];
  return { kind, word, mark, colour: OWN_COLOUR.includes(kind) ? colour : state };
}

export const kindOfCause = (cause) => KIND_OF.get(cause);

export function tag(subject) {
  const { word, mark, colour } = lookOf(subject);
  return el(`span.badge.${colour}`, null, el("i", { "aria-hidden": true }, mark), word);
}

export function labelOf(status) {
  const { kind, word } = lookOf(status);
  if (kind === "unknown" || kind === "checking") return `${status.partition}: ${word.toLowerCase()}`;
  return `${status.partition}: ${status.state}${kind === status.state ? "" : `, ${word.toLowerCase()}`}`;
}
