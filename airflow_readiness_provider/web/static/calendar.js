// An asset's partitions as a calendar: days in months, and other grains in rows.

import { STATES, counted, el } from "./parts.js";

const WEEKDAYS = ["Mo", "Tu", "We", "Th", "Fr", "Sa", "Su"];

export function pageSize({ grain }) {
  return { day: 366, week: 157, month: 120, none: 1 }[grain] ?? 336;
}

export function calendar(statuses, { grain }, choose) {
  const cell = (status, label) => button(status, label, choose);
  if (grain === "day") {
    const months = grouped(statuses, (key) => key.slice(0, 7));
    return el("div.months", null, months.map(([month, days]) => monthCard(month, days, cell)));
  }
  const [rowEnd, labelEnd] = { week: [4, 10], month: [4, 7], none: [0, 3] }[grain] ?? [10, undefined];
  const label = (key) => key.slice(rowEnd && rowEnd + 1, labelEnd).replace(/[+-]\d{4}$/, "");
  const row = ([title, some]) =>
    el("section.strip", null, el("h3", null, title), el("div", null, some.map((each) => cell(each, label(each.partition)))));
  return el("div", null, grouped(statuses, (key) => key.slice(0, rowEnd)).map(row));
}

export function legend(statuses) {
  const item = ([state, mark]) => {
    const number = statuses.filter((each) => each.state === state).length;
    return el("li", { title: counted(number, "partition") }, el(`span.mark.${state}`, null, mark), state, el("b", null, `${number}`));
  };
  return el("ul.legend", null, Object.entries(STATES).map(item));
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

function button(status, label, choose) {
  const attributes = {
    "data-key": status.partition,
    "aria-label": `${status.partition}: ${status.state}`,
    title: `${status.state}: ${status.message}`,
    onclick: () => choose(status.partition),
  };
  return el(`button.cell.${status.state}`, attributes, el("span", null, label), el("i", null, STATES[status.state]));
}
