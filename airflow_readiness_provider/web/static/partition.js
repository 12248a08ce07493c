// The chosen partition or range: its status, what mends it, and its gates, inputs, versions and waivers.

import { actionBar } from "./actions.js";
import { airflowLink, link } from "./address.js";
import { get } from "./api.js";
import { gates } from "./gates.js";
import { MARKS } from "./learning.js";
import { badge, count, counted, el, facts, fill, problem, quiet, redraw, section, table, when } from "./parts.js";
import { plot } from "./plot.js";
import { lookOf, tag } from "./states.js";

const SHOWN_REASONS = 8;
const PLOTTED = 45;
const PLOTTED_AFTER = 7;
const LONGEST_RANGE = 400;
const WAITING = ["late", "missed_sla", "broken", "degraded"];

// Each part is read on its own, so that one that is slow or fails takes no other with it.
export function partitionPanel(id, statuses, { onDone }) {
  const node = el("aside", { "aria-label": "Partition", tabindex: -1 });
  const actions = actionBar(id, { onDone });
  let [asset, shown, page, parts, turn] = [null, null, null, {}, 0];

  function begin(keys) {
    [shown, page] = [keys, null];
    const hadFocus = node.contains(document.activeElement);
    actions.hide();
    parts = Object.fromEntries(["status", "failure", "waiting", "gates", "trend", "stored"].map((name) => [name, el("div")]));
    const { status, failure, ...rest } = parts;
    fill(node, fill(status, headerOf(keys), quiet("Reading the ledger…")), failure, actions.node, Object.values(rest)).scrollTop = 0;
    if (hadFocus) node.focus();
  }

  function drawStatus() {
    if (!page) return;
    const found = page.keys.map(statuses.of);
    redraw(parts.status, [found, asset.last_partition], () => (isRange(shown) ? rangeOf(found, id, shown, page.later) : statusOf(found[0], asset)));
  }

  async function show(current, keys, calendarKeys) {
    const own = ++turn;
    asset = current;
    if (keys !== shown) begin(keys);
    const read = async (place, path, query, draw) => {
      const found = await get(["assets", id, ...path], query).catch((error) => ({ error: error.message }));
      if (own === turn) redraw(place, found, () => (found.error ? problem({ message: found.error }) : draw(found)));
      return own === turn && !found.error ? found : null;
    };
    const [first, last = first] = keys.split("..");
    const found = await statuses.readLedger({ first, last, limit: LONGEST_RANGE }).catch((error) => ({ error }));
    if (own !== turn) return;
    if (found.error) {
      begin(keys);
      return fill(parts.status, headerOf(keys), problem(found.error));
    }
    page = found;
    drawStatus();
    statuses.readInputs(page.keys);
    if (isRange(keys) && page.later) return;
    actions.show(keys);
    const status = page.partitions.at(-1);
    const path = ["partitions", status.partition];
    if (WAITING.includes(status.cause)) read(parts.waiting, [...path, "inputs"], {}, (found) => awaited(found, asset, first !== last));
    else redraw(parts.waiting, null, () => []);
    if (first !== last) return;
    const zone = asset.partitioning.timezone;
    const stored = await read(parts.stored, [...path, "versions"], {}, (found) => storedOf(found, status, zone, showVersion));
    if (!stored) return;
    redraw(parts.failure, stored.last_failure, () => failureOf(stored.last_failure, zone));
    showVersion(stored.versions.find((each) => each.version === parts.picked) ?? stored.versions[0]);
    const plotEnd = calendarKeys[calendarKeys.indexOf(last) + PLOTTED_AFTER] ?? calendarKeys.at(-1);
    read(parts.trend, ["events"], { last: plotEnd, limit: PLOTTED }, (found) => found.events.length > 0 && section("Trend", plot(found, asset, last)));
  }

  function showVersion(version, isPicked) {
    if (isPicked) parts.picked = version.version;
    redraw(parts.gates, version ?? null, () => version && [section(`Gates of the ${version.role} version`, gates(version, asset)), builtFrom(version, asset)]);
    if (isPicked) parts.gates.scrollIntoView({ block: "start" });
  }

  return { node, show, drawStatus, actions };
}

const isRange = (keys) => new Set(keys.split("..")).size > 1;
const headerOf = (keys, ...badges) => el("header", null, el("h2", null, keys === "all" ? "The whole table" : keys.replace("..", " to ")), badges);

function statusOf(status, asset) {
  const { serving, sla, hold, mark, unchecked } = status;
  const seen = asset.last_partition ? status : { ...status, cause: "no_record" };
  const { kind, colour } = lookOf(seen);
  const met = sla && { true: "met", false: "missed", null: "open" }[sla.met];
  const isState = ["unknown", "checking", status.state].includes(kind);
  return [
    headerOf(status.partition, !isState && badge(status.state), tag(seen), mark && badge(MARKS[mark.kind].word, MARKS[mark.kind].colour)),
    el(`p.message.${colour}`, null, asset.last_partition ? status.message : "Cannot tell: the store holds no record of this asset."),
    unchecked && el("p.message.unknown", null, unchecked),
    facts([
      asset.last_partition && ["Readers get", serving ? [serving.partition !== "all" && `${serving.partition}, `, counted(serving.rows, "row")] : "nothing"],
      sla && asset.last_partition && ["SLA", `${met}, due ${when(sla.due, asset.partitioning.timezone)}`],
      hold && ["On hold", `by ${hold.by}: ${hold.reason}`],
      mark && [mark.kind === "incident" ? "Marked as an incident" : "Accepted as the new normal", `by ${mark.by}: ${mark.reason}`],
    ]),
  ];
}

// A range that is too long to act on at once has a `rest`, which is the first key beyond the limit.
function rangeOf(statuses, asset, keys, rest) {
  const kinds = Map.groupBy(statuses, (each) => lookOf(each).kind);
  const open = ({ partition }) => link("a", { asset, partition }, null, partition);
  const rows = [...kinds.values()].map((some) => [tag(some.at(-1)), count(some.length), open(some[0]), open(some.at(-1))]);
  if (!rest) return [headerOf(keys), el("section", null, table(["State", "Partitions", "First", "Last"], rows))];
  const part = (first, last, text) => link("a", { asset, partition: `${first}..${last}` }, null, text);
  const [start, others] = [part(statuses[0].partition, statuses.at(-1).partition, `the first ${LONGEST_RANGE}`), part(rest, keys.split("..")[1], "the rest")];
  return [headerOf(keys), el("p.message.pending", null, `An action takes at most ${LONGEST_RANGE} partitions. Open `, start, ", or ", others, ".")];
}

function failureOf(failure, zone) {
  if (failure?.kind !== "failed") return [];
  return section("Why the build failed", el("pre", null, failure.reason), el("small", null, when(failure.at, zone), " · ", byWhom(failure.author)));
}

const byWhom = ({ dag_id: dag, run_id: run, actor }) => (dag ? airflowLink("DAG run", "dags", dag, "runs", run) : actor);

// An input that is another asset links to its partition.
function inputOf(asset, name, partition) {
  const { kind, source } = asset.inputs.find((each) => each.name === name) ?? {};
  return kind === "published" && source ? link("a", { asset: source, partition }, { title: `The input ${name}` }, source) : name;
}

function awaited({ partition, inputs }, asset, ofRange) {
  const lacking = inputs.flatMap(({ name, partitions }) =>
    partitions.flatMap(({ key, reasons }) => reasons.map(({ code, message }) => [inputOf(asset, name, key), key, [el("b", null, code.replaceAll("_", " ")), `: ${message}`]])),
  );
  const more = lacking.length - SHOWN_REASONS;
  const listing = [el("div.keyed", null, table(["Input", "Partition", "Why"], lacking.slice(0, SHOWN_REASONS))), more > 0 && quiet(`And ${count(more)} more.`)];
  return lacking.length > 0 && section(ofRange ? `${partition} is waiting for` : "Waiting for", listing);
}

function builtFrom({ inputs }, asset) {
  const rows = inputs.filter((each) => each.snapshots.length).map(({ input, snapshots, missing }) => {
    const keys = snapshots.length === 1 ? snapshots[0].key : `${snapshots[0].key} to ${snapshots.at(-1).key} (${snapshots.length})`;
    const named = [...new Set(snapshots.map((each) => each.version ?? (each.verified ? "not shown" : "none; count unverified")))];
    return [
      el("b", null, inputOf(asset, input, snapshots.at(-1).key)),
      [keys, missing.length > 0 && el("small.lack", null, `without ${missing.slice(0, 3).join(", ")}${missing.length > 3 ? "…" : ""}`)],
      named.length > 1 ? counted(named.length, "version") : named[0],
      snapshots.every((each) => each.rows !== null) && count(snapshots.reduce((sum, each) => sum + each.rows, 0)),
    ];
  });
  return rows.length > 0 && section("Built from", table(["Input", "Partitions", "Version", "Rows"], rows));
}

function storedOf(stored, { waivers }, zone, showVersion) {
  const version = (each) => [
    badge(each.role),
    [el("button.link", { onclick: () => showVersion(each, true), title: "Show its gates and inputs", "data-focus": each.version }, each.version), el("small", null, when(each.at, zone))],
    count(each.rows),
    byWhom(each.author),
  ];
  const waiver = (each) => [each.gate, when(each.until, zone), each.by, each.reason];
  const taken = (each) => (each.acknowledged_by ? `taken by ${each.acknowledged_by}` : each.escalated ? "escalated" : "not acknowledged");
  const alert = (each) => [each.cause.replace("_", " "), when(each.raised_at, zone), taken(each)];
  const older = stored.total - stored.versions.length;
  return [
    stored.total > 0 && section("Versions", table(["Role", "Version", "Rows", "By"], stored.versions.map(version)), older > 0 && quiet(`And ${count(older)} older.`)),
    waivers.length > 0 && section("Waivers", table(["Gate", "Until", "By", "Why"], waivers.map(waiver))),
    stored.alerts.length > 0 && section("Open alerts", table(["Cause", "Raised", "State"], stored.alerts.map(alert))),
  ];
}
