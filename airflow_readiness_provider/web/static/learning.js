// What the gates that learn add to the page: the measures that moved, and people's marks.

export const MARKS = {
  incident: { word: "Incident", sign: "✕", colour: "unavailable" },
  new_normal: { word: "New normal", sign: "▸", colour: "held" },
};

// The term of a gate that learns, which is "within_band" or "anomaly_count". Otherwise undefined.
export const learnedBy = (asset, name) => (Object.hasOwn(asset.learning_gates, name) ? asset.learning_gates[name] : undefined);

// An anomaly gate says in sentences what moved. A column's name is in backticks, and may hold a full stop.
export function whatMoved(asset, { name, value, actual }) {
  if (learnedBy(asset, name) !== "anomaly_count" || !(value > 0)) return [];
  return (actual.match(/(?:`[^`]*`|(?!\. ).)+/gs) ?? []).map((each) => each.replace(/^ /, "").replace(/\.$/, "")).filter(Boolean);
}
