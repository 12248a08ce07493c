// What a version's gates found, with a few of the rows at fault.

import { whatMoved } from "./learning.js";
import { badge, clipped, count, counted, disclosure, el, table, valueText } from "./parts.js";

const WORST_FIRST = ["BLOCK", "UNKNOWN", "WARN", "SKIPPED", "PASS"];
const SHOWN_PASSES = 8;
const SHOWN_MOVES = 5;

export function gates({ checks }, asset) {
  const ordered = [...checks].sort((one, other) => WORST_FIRST.indexOf(one.status) - WORST_FIRST.indexOf(other.status));
  const passed = ordered.filter((each) => each.status === "PASS" && !each.samples.length);
  if (passed.length <= SHOWN_PASSES) return tableOf(ordered, asset);
  const others = ordered.filter((each) => !passed.includes(each));
  return [others.length > 0 && tableOf(others, asset), disclosure("passed", `See ${counted(passed.length, "gate")} that passed`, tableOf(passed, asset))];
}

function tableOf(checks, asset) {
  const rows = checks.flatMap((check) => {
    const compared = check.compared !== null && el("small", null, `${count(check.compared)} compared`);
    const moved = whatMoved(asset, check);
    const actual = moved.length ? `${counted(check.value, "measure")} moved` : check.actual;
    const row = [badge(check.status), [el("b", null, check.name), el("code", null, clipped(check.expected))], [actual, compared]];
    const notes = check.status === "PASS" || check.status === "SKIPPED" ? [] : [check.impact, check.waiver].filter(Boolean);
    const why = [moved.length > 0 && moves(check.name, moved), notes.map((each) => el("p", null, each)), check.samples.length > 0 && samples(check)];
    return moved.length || notes.length || check.samples.length ? [row, el("tr.why", null, el("td"), el("td", { colspan: 2 }, why))] : [row];
  });
  return el("div.gates", null, table(["Status", "Gate, and what it expects", "Actual"], rows));
}

function moves(name, moved) {
  const words = (text) => text.split("`").map((part, index) => (index % 2 ? el("code", null, part) : part));
  const list = (some) => el("ul.moved", null, some.map((each) => el("li", null, words(each))));
  const more = moved.slice(SHOWN_MOVES);
  return [list(moved.slice(0, SHOWN_MOVES)), more.length > 0 && disclosure(`moved ${name}`, "See what else moved", list(more))];
}

function samples({ name, samples: rows }) {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const cells = rows.map((row) => columns.map((column) => valueText(row[column])));
  const scrolling = el("div.rows", { tabindex: 0, role: "group", "aria-label": `Rows that fail ${name}` }, table(columns, cells));
  return disclosure(`rows ${name}`, `See ${counted(rows.length, "offending row")}, in ${counted(columns.length, "column")}`, scrolling);
}
