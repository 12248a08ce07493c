// One partition: its status, gates, inputs, versions and waivers.

import { airflowLink, badge, count, counted, el, fill, get, problem, quiet, table, when } from "./parts.js";
import { plot } from "./plot.js";

const WORST_FIRST = ["BLOCK", "UNKNOWN", "WARN", "SKIPPED", "PASS"];
const SHOWN_REASONS = 8;
const SHOWN_SAMPLE_COLUMNS = 6;
const PLOTTED = 45;

// `plotEnd` is a key a little after this one, so that the plot shows what followed.
export async function partitionPanel(asset, key, plotEnd) {
  const path = [asset.id, "partitions", key];
  const [status, stored] = await Promise.all([get(path), get([...path, "versions"])]);
  const zone = asset.partitioning.timezone;
  const waiting = status.serving?.partition !== key ? !stored.versions.length : status.state === "degraded";
  const ofVersion = [el("div"), el("div")];

  function show(version) {
    fill(ofVersion[0], section(`Gates of the ${version.role} version`, gates(version)));
    fill(ofVersion[1], version.inputs.length > 0 && section("Built from", builtFrom(version)));
  }

  if (stored.versions.length) show(stored.versions[0]);
  return [
    el("header", null, el("h2", null, key), badge(status.state), status.stale && badge("stale", "warning")),
    el(`p.message.${status.state}`, null, status.message),
    facts(status, zone),
    status.next_command && section(status.action ? `Next: ${status.action}` : "Next", command(status.next_command)),
    waiting && section("Waiting for", later(get([...path, "inputs"]), awaited)),
    ofVersion[0],
    section("Trend", later(get([asset.id, "events"], { last: plotEnd, limit: PLOTTED }), ({ events }) => plot(events, key))),
    ofVersion[1],
    stored.versions.length > 0 && section("Versions", versions(stored, zone, show)),
    status.waivers.length > 0 && section("Waivers", waivers(status.waivers, zone)),
    stored.alerts.length > 0 && section("Open alerts", alerts(stored.alerts, zone)),
  ];
}

const section = (title, ...content) => el("section", null, el("h3", null, title), content);

// A slow or failing look-up takes only its own section with it.
function later(answer, draw) {
  const place = el("div", null, quiet("Looking…"));
  answer.then((found) => fill(place, draw(found))).catch((error) => fill(place, problem(error)));
  return place;
}

function facts({ serving, sla, hold }, zone) {
  const met = sla && { true: "met", false: "missed", null: "open" }[sla.met];
  const pairs = [
    ["Readers get", serving ? `${serving.partition}, ${counted(serving.rows, "row")}` : "nothing"],
    sla && ["SLA", `${met}, due ${when(sla.due, zone)}`],
    hold && ["On hold", `by ${hold.by}: ${hold.reason}`],
  ];
  return el("dl", null, pairs.filter(Boolean).map(([name, fact]) => el("div", null, el("dt", null, name), el("dd", null, fact))));
}

function command(text) {
  const copy = (event) => navigator.clipboard.writeText(text).then(() => fill(event.target, "Copied"));
  return el("div.command", null, el("code", null, text), navigator.clipboard && el("button", { onclick: copy }, "Copy"));
}

function awaited({ inputs }) {
  const lacking = inputs.flatMap(({ name, partitions }) =>
    partitions.flatMap(({ key, reasons }) => reasons.map(({ code, message }) => [name, key, [el("b", null, code.replaceAll("_", " ")), `: ${message}`]])),
  );
  if (!lacking.length) return quiet("Nothing: every input is ready now.");
  const more = lacking.length - SHOWN_REASONS;
  return [el("div.keyed", null, table(["Input", "Partition", "Why"], lacking.slice(0, SHOWN_REASONS))), more > 0 && quiet(`And ${count(more)} more.`)];
}

function gates({ checks }) {
  const ordered = [...checks].sort((one, other) => WORST_FIRST.indexOf(one.status) - WORST_FIRST.indexOf(other.status));
  const rows = ordered.flatMap((check) => {
    const compared = check.compared !== null && el("small", null, `${count(check.compared)} compared`);
    const row = [badge(check.status), [el("b", null, check.name), el("code", null, check.expected)], [check.actual, compared]];
    const notes = check.status === "PASS" || check.status === "SKIPPED" ? [] : [check.impact, check.waiver].filter(Boolean);
    const why = [notes.map((each) => el("p", null, each)), check.samples.length > 0 && samples(check.samples)];
    return notes.length || check.samples.length ? [row, el("tr.why", null, el("td"), el("td", { colspan: 2 }, why))] : [row];
  });
  return el("div.gates", null, table(["Status", "Gate, and what it expects", "Actual"], rows));
}

function samples(rows) {
  const columns = Object.keys(rows[0]).slice(0, SHOWN_SAMPLE_COLUMNS);
  const cell = (value) => (value === null ? "NULL" : typeof value === "object" ? JSON.stringify(value) : `${value}`);
  const listed = table(columns, rows.map((row) => columns.map((name) => cell(row[name]))));
  return el("details", null, el("summary", null, `See ${counted(rows.length, "offending row")}`), listed);
}

function builtFrom({ inputs }) {
  const rows = inputs.map(({ input, snapshots, missing }) => {
    const keys = snapshots.length === 1 ? snapshots[0].key : `${snapshots[0].key} to ${snapshots.at(-1).key} (${snapshots.length})`;
    const named = [...new Set(snapshots.map((each) => each.version ?? "none; count unverified"))];
    return [
      el("b", null, input),
      [keys, missing.length > 0 && el("small.lack", null, `without ${missing.slice(0, 3).join(", ")}${missing.length > 3 ? "…" : ""}`)],
      named.length > 1 ? counted(named.length, "version") : named[0],
      count(snapshots.reduce((sum, each) => sum + (each.rows ?? 0), 0)),
    ];
  });
  return table(["Input", "Partitions", "Version", "Rows"], rows);
}

function versions(stored, zone, show) {
  const rows = stored.versions.map((version) => {
    const { dag_id: dag, run_id: run, actor } = version.author;
    return [
      badge(version.role),
      [el("button.link", { onclick: () => show(version), title: "Show its gates and inputs" }, version.version), el("small", null, when(version.at, zone))],
      count(version.rows),
      dag ? airflowLink("DAG run", "dags", dag, "runs", run) : actor,
    ];
  });
  const more = stored.total - rows.length;
  return [table(["Role", "Version", "Rows", "By"], rows), more > 0 && quiet(`And ${count(more)} older.`)];
}

const waivers = (listed, zone) => table(["Gate", "Until", "By", "Why"], listed.map((each) => [each.gate, when(each.until, zone), each.by, each.reason]));

function alerts(listed, zone) {
  const state = (alert) => (alert.acknowledged_by ? `taken by ${alert.acknowledged_by}` : alert.escalated ? "escalated" : "not acknowledged");
  return table(["Cause", "Raised", "State"], listed.map((each) => [each.cause.replace("_", " "), when(each.raised_at, zone), state(each)]));
}
