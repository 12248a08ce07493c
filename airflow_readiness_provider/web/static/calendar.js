// An asset's partitions as a calendar: days in months, and other grains in rows.

import { counted, el } from "./parts.js";
import { KINDS, labelOf, lookOf } from "./states.js";

const WEEKDAYS = ["Mo", "Tu", "We", "Th", "Fr", "Sa", "Su"];

export function pageSize({ grain }) {
  return { day: 366, week: 157, month: 120, none: 1 }[grain] ?? 336;
}

export function calendar(statuses, { grain }, choose) {
  const cell = (status, label) => button(status, statuses.indexOf(status), label, choose);
  if (grain === "day") {
    const months = grouped(statuses, (key) => key.slice(0, 7));
    return el("div.months", { onkeydown: (event) => move(event, 7) }, months.map(([month, days]) => monthCard(month, days, cell)));
  }
  const [rowEnd, labelEnd] = { week: [4, 10], month: [4, 7], none: [0, 3] }[grain] ?? [10, undefined];
  const row = ([title, some]) => {
    const labels = labelsOf(some.map((each) => each.partition.slice(rowEnd && rowEnd + 1, labelEnd)));
    return el("section.strip", null, title && el("h3", null, title), el("div", null, some.map((each, index) => cell(each, labels[index]))));
  };
  const rows = grouped(statuses, (key) => key.slice(0, rowEnd));
  return el("div", { onkeydown: (event) => move(event, Math.max(...rows.map(([, some]) => some.length))) }, rows.map(row));
}

// Only the hour that comes twice keeps its offset from UTC.
function labelsOf(times) {
  const parts = times.map((each) => each.match(/^(.*?)([+-]\d{4})?$/));
  const isTwice = (time) => parts.filter(([, other]) => other === time).length > 1;
  return parts.map(([, time, offset]) => (isTwice(time) ? `${time} (${offset.replace(/00$/, "")})` : time));
}

// The calendar is one stop for the Tab key. `keys` is a key, or a range FIRST..LAST.
export function markChosen(within, keys) {
  const [first, last = first] = keys.split("..");
  const cells = [...within.querySelectorAll("[data-key]")];
  const stop = cells.find((each) => each.dataset.key === last) ?? cells[0];
  for (const each of cells) {
    each.setAttribute("aria-current", first <= each.dataset.key && each.dataset.key <= last);
    each.tabIndex = each === stop ? 0 : -1;
  }
}

function move(event, perRow) {
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -perRow, ArrowDown: perRow }[event.key];
  if (!step || event.altKey) return;
  event.preventDefault();
  const cells = [...event.currentTarget.querySelectorAll("[data-key]")].sort((one, other) => one.dataset.place - other.dataset.place);
  const next = cells[cells.indexOf(event.target) + step];
  if (!next) return;
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
}

export function legend(statuses) {
  const looks = statuses.map(lookOf);
  const item = (kind) => {
    const some = looks.filter((each) => each.kind === kind);
    const { colour, mark, word } = some.at(-1) ?? {};
    return some.length > 0 && el("li", { title: counted(some.length, "partition") }, el(`span.mark.${colour}`, null, mark), word, el("b", null, `${some.length}`));
  };
  return el("ul.legend", null, Object.keys(KINDS).map(item));
}

// The latest group comes first.
function grouped(statuses, nameOf) {
  const groups = new Map();
  for (const status of statuses) {
    const name = nameOf(status.partition);
    groups.set(name, [...(groups.get(name) ?? []), status]);
  }
  return [...groups].reverse();
}

function monthCard(month, statuses, cell) {
  const first = new Date(`${month}-01T00:00Z`);
  const length = new Date(Date.UTC(first.getUTCFullYear(), first.getUTCMonth() + 1, 0)).getUTCDate();
  const byDay = new Map(statuses.map((each) => [Number(each.partition.slice(8)), each]));
  const blanks = Array.from({ length: (first.getUTCDay() + 6) % 7 }, () => el("span"));
  const days = Array.from({ length }, (_, index) => index + 1).map((day) =>
    byDay.has(day) ? cell(byDay.get(day), `${day}`) : el("span.outside", null, `${day}`),
  );
  return el(
    "section.month",
    null,
    el("h3", null, first.toLocaleString("en-US", { month: "long", year: "numeric", timeZone: "UTC" })),
    el("div", null, WEEKDAYS.map((each) => el("span.weekday", null, each)), blanks, days),
  );
}

function button(status, place, label, choose) {
  const { colour, mark } = lookOf(status);
  const attributes = {
    "data-key": status.partition,
    "data-focus": status.partition,
    "data-place": place,
    "aria-label": labelOf(status),
    title: `${labelOf(status)}. ${status.unchecked ?? status.message}`,
    onclick: () => choose(status.partition),
  };
  return el(`button.cell.${colour}`, attributes, el("span", null, label), el("i", null, mark));
}
