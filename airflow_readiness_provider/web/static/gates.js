// What a version's gates found, with a few of the rows at fault.

import { badge, count, counted, disclosure, el, table, valueText } from "./parts.js";

const WORST_FIRST = ["BLOCK", "UNKNOWN", "WARN", "SKIPPED", "PASS"];
const SHOWN_PASSES = 8;

export function gates({ checks }) {
  const ordered = [...checks].sort((one, other) => WORST_FIRST.indexOf(one.status) - WORST_FIRST.indexOf(other.status));
  const passed = ordered.filter((each) => each.status === "PASS" && !each.samples.length);
  if (passed.length <= SHOWN_PASSES) return tableOf(ordered);
  const others = ordered.filter((each) => !passed.includes(each));
  return [others.length > 0 && tableOf(others), disclosure("passed", `See ${counted(passed.length, "gate")} that passed`, tableOf(passed))];
}

function tableOf(checks) {
  const rows = checks.flatMap((check) => {
    const compared = check.compared !== null && el("small", null, `${count(check.compared)} compared`);
    const row = [badge(check.status), [el("b", null, check.name), el("code", null, check.expected)], [check.actual, compared]];
    const notes = check.status === "PASS" || check.status === "SKIPPED" ? [] : [check.impact, check.waiver].filter(Boolean);
    const why = [notes.map((each) => el("p", null, each)), check.samples.length > 0 && samples(check)];
    return notes.length || check.samples.length ? [row, el("tr.why", null, el("td"), el("td", { colspan: 2 }, why))] : [row];
  });
  return el("div.gates", null, table(["Status", "Gate, and what it expects", "Actual"], rows));
}

function samples({ name, samples: rows }) {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const cells = rows.map((row) => columns.map((column) => valueText(row[column])));
  const scrolling = el("div.rows", { tabindex: 0, role: "group", "aria-label": `Rows that fail ${name}` }, table(columns, cells));
  return disclosure(`rows ${name}`, `See ${counted(rows.length, "offending row")}, in ${counted(columns.length, "column")}`, scrolling);
}
