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
    return el("div.months", { onkeydown: move }, months.map(([month, days]) => monthCard(month, days, cell)));
  }
  const rowEnd = { week: 4, month: 4, none: 0 }[grain] ?? 10;
  const row = ([title, some]) => {
    const labels = labelsOf(some.map((each) => each.partition), grain);
    return el("section.strip", null, title && el("h3", null, title), el("div", null, some.map((each, index) => cell(each, labels[index]))));
  };
  return el("div", { onkeydown: move }, grouped(statuses, (key) => key.slice(0, rowEnd)).map(row));
}

const dateText = (key, style) => new Date(key).toLocaleString("en-US", { ...style, timeZone: "UTC" });

function labelsOf(keys, grain) {
  if (grain === "none") return keys;
  if (grain === "month") return keys.map((key) => dateText(key, { month: "short" }));
  if (grain === "week") return keys.map((key) => dateText(key, { month: "short", day: "numeric" }));
  // Only a time that comes twice keeps its offset from UTC.
  const parts = keys.map((key) => key.match(/T(\d+)(.*)$/));
  const isTwice = (time) => parts.filter(([, other]) => other === time).length > 1;
  return parts.map(([, time, offset]) => time.replace(/^(\d\d)\B/, "$1:") + (isTwice(time) ? ` (${offset.replace(/00$/, "")})` : ""));
}

const cellsIn = (node) => [...node.querySelectorAll("[data-key]")].sort((one, other) => one.dataset.place - other.dataset.place);

// The calendar is one stop for the Tab key. `keys` is a key, or a range FIRST..LAST.
export function markChosen(within, keys) {
  const [first, last = first] = keys.split("..");
  const cells = cellsIn(within);
  const [from, to] = [first, last].map((key) => cells.findIndex((each) => each.dataset.key === key));
  const stop = cells.find((each) => each === document.activeElement) ?? cells.at(to);
  for (const [place, each] of cells.entries()) {
    // The keys of an hour that comes twice need not sort as they occur, so they count only for an end on another page.
    const hasBegun = from >= 0 ? place >= from : each.dataset.key >= first;
    const hasEnded = to >= 0 ? place > to : each.dataset.key > last;
    each.setAttribute("aria-current", hasBegun && !hasEnded);
    each.tabIndex = each === stop ? 0 : -1;
  }
}

function move(event) {
  const cells = cellsIn(event.currentTarget);
  const place = cells.indexOf(event.target);
  const find = {
    ArrowLeft: () => cells[place - 1],
    ArrowRight: () => cells[place + 1],
    ArrowUp: () => nearest(cells, event.target, -1),
    ArrowDown: () => nearest(cells, event.target, 1),
    Home: () => cells[0],
    End: () => cells.at(-1),
  }[event.key];
  if (!find || event.altKey) return;
  event.preventDefault();
  const next = find();
  if (!next) return;
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
}

// Up and down go by what is drawn, since rows wrap and some days have no partition.
function nearest(cells, from, direction) {
  const distance = (cell) => Math.hypot(cell.offsetLeft - from.offsetLeft, cell.offsetTop - from.offsetTop);
  const beyond = cells.filter((each) => (each.offsetTop - from.offsetTop) * direction > 0);
  return beyond.sort((one, other) => distance(one) - distance(other))[0];
}

export function legend(statuses) {
  const looks = statuses.map(lookOf);
  const item = (kind) => {
    const some = looks.filter((each) => each.kind === kind);
    const { colour, mark, word } = some.at(-1) ?? {};
    return some.length > 0 && el("li", { title: counted(some.length, "partition") }, el(`span.mark.${colour}`, { "aria-hidden": true }, mark), word, el("b", null, `${some.length}`));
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
    byDay.has(day) ? cell(byDay.get(day), `${day}`) : el("span.outside", { "aria-hidden": true }, `${day}`),
  );
  return el(
    "section.month",
    null,
    el("h3", null, dateText(month, { month: "long", year: "numeric" })),
    el("div", null, WEEKDAYS.map((each) => el("span.weekday", { "aria-hidden": true }, each)), blanks, days),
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
    onclick: (event) => choose(status.partition, event.shiftKey),
  };
  return el(`button.cell.${colour}`, attributes, el("span", null, label), el("i", null, mark));
}
