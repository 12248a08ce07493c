// One gate's value over the partitions, against its band where it has one.

import { MARKS, learnedBy, whatMoved } from "./learning.js";
import { clipped, count, counted, el, fill, quiet } from "./parts.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [560, 170, 52, 10, 16, 24];
const NAMED_MOVES = 5;

export function plot({ events, marks }, asset, chosenKey) {
  const latest = [...new Map(events.map((each) => [each.partition, each])).values()];
  const checks = latest.flatMap((each) => each.checks).filter((each) => valueOf(each) !== null);
  const own = latest.find((each) => each.partition === chosenKey)?.checks ?? [];
  const names = [...new Set(checks.map((each) => each.name))];
  if (!names.length) return quiet("No gate has measured a number in this range.");

  const failed = own.filter((each) => valueOf(each) !== null && !["PASS", "SKIPPED"].includes(each.status));
  const first = failed.find((each) => each.status === "BLOCK") ?? failed[0] ?? checks.find((each) => each.band) ?? checks[0];
  const figure = el("div");
  const draw = (name) => fill(figure, chart(latest, marks, asset, name, chosenKey));
  const options = names.map((name) => el("option", { selected: name === first.name }, name));
  draw(first.name);
  return [el("select", { "aria-label": "Gate to plot", "data-focus": "plot", onchange: (event) => draw(names[event.target.selectedIndex]) }, options), figure];
}

// Decimals arrive as text, to keep their digits.
function valueOf({ value }) {
  const number = typeof value === "string" && value.trim() ? Number(value) : value;
  return Number.isFinite(number) ? number : null;
}

function chart(events, marks, asset, name, chosenKey) {
  const markOf = new Map(marks.map((each) => [each.partition, each]));
  const points = events
    .map((event) => ({ key: event.partition, check: event.checks.find((each) => each.name === name), mark: markOf.get(event.partition) }))
    .filter(({ check }) => check && valueOf(check) !== null);
  const term = learnedBy(asset, name);
  const values = points.flatMap(({ check }) => [valueOf(check), ...(check.band ?? [])]);
  const ticks = term === "anomaly_count" ? niceTicks([0, 1, ...values]).filter(Number.isInteger) : niceTicks(values);
  const step = (WIDTH - LEFT - RIGHT) / points.length;
  const x = (index) => LEFT + step * (index + 0.5);
  const y = (value) => TOP + ((ticks.at(-1) - value) / (ticks.at(-1) - ticks[0])) * (HEIGHT - TOP - BOTTOM);

  const band = ({ check: { band: ends } }, index) =>
    ends && el("rect.band", { x: x(index) - step / 2, width: step, y: y(ends[1]), height: Math.max(y(ends[0]) - y(ends[1]), 1) });
  const marked = ({ key, mark }, index) =>
    mark &&
    el(
      `g.marked.${MARKS[mark.kind].colour}`,
      null,
      el("line", { x1: x(index), x2: x(index), y1: TOP, y2: HEIGHT - BOTTOM }),
      el("text", { x: x(index), y: TOP - 5, "text-anchor": "middle" }, MARKS[mark.kind].sign),
      el("title", null, `${key}: ${MARKS[mark.kind].word}, by ${mark.by}: ${clipped(mark.reason)}`),
    );
  const grid = (value) => [
    el("line.grid", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(value), y2: y(value) }),
    el("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, short(value)),
  ];
  const dot = ({ key, check }, index) =>
    el(
      `circle.${check.status.toLowerCase()}`,
      { cx: x(index), cy: y(valueOf(check)), r: key === chosenKey ? 5 : 3 },
      el("title", null, `${key}: ${describe(asset, check)}`),
    );
  const chosen = points.findIndex(({ key }) => key === chosenKey);
  return [
    el(
      "svg.plot",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${name} over ${points.length} partitions` },
      points.map(band),
      ticks.map(grid),
      points.map(marked),
      chosen >= 0 && el("line.chosen", { x1: x(chosen), x2: x(chosen), y1: TOP, y2: HEIGHT - BOTTOM }),
      el("polyline", { points: points.map(({ check }, index) => `${x(index)},${y(valueOf(check))}`).join(" ") }),
      points.map(dot),
      el("text", { x: LEFT, y: HEIGHT - 6 }, points[0].key),
      points.length > 1 && el("text", { x: WIDTH - RIGHT, y: HEIGHT - 6, "text-anchor": "end" }, points.at(-1).key),
    ),
    quiet(captionOf(points, term), keyTo(points)),
  ];
}

function describe(asset, check) {
  const moved = whatMoved(asset, check);
  if (!moved.length) return `${count(valueOf(check))}, ${check.status === "SKIPPED" ? "not judged" : `expected ${clipped(check.expected)}`}`;
  const named = moved.slice(0, NAMED_MOVES).map((each) => clipped(each.replaceAll("`", "")));
  return [`${counted(check.value, "measure")} moved${moved.length > NAMED_MOVES ? ", among them" : ""}:`, ...named].join("\n");
}

function captionOf(points, term) {
  const hasBand = points.some(({ check }) => check.band);
  if (term === "anomaly_count") return "How many measures left the ranges learned for them. Point at a dot to see which.";
  if (term) return hasBand ? "The shaded band was learned from the partitions before each one." : "No band is learned yet, as there is too little history.";
  return hasBand ? "The shaded band is what the gate allowed." : `Expected: ${clipped(points.at(-1).check.expected)}`;
}

function keyTo(points) {
  const shown = Object.entries(MARKS).filter(([kind]) => points.some(({ mark }) => mark?.kind === kind));
  return shown.map(([, { word, sign, colour }]) => [" ", el(`span.badge.${colour}`, null, el("i", { "aria-hidden": true }, sign), word)]);
}

function niceTicks(values) {
  const isFlat = new Set(values).size === 1;
  const spanned = isFlat ? [0, values[0] * 1.25] : values;
  const [low, high] = [Math.min(...spanned), Math.max(...spanned)];
  const rough = (high - low || 1) / 5;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough);
  const [from, to] = [Math.floor(low / step), Math.ceil(high / step)];
  return Array.from({ length: Math.max(to - from, 1) + 1 }, (_, index) => (from + index) * step);
}

const short = (value) => value.toLocaleString("en-US", { notation: Math.abs(value) < 1e5 ? "standard" : "compact", maximumSignificantDigits: 5 });
