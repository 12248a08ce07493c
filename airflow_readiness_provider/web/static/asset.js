// One asset: its facts and its calendar, beside the chosen partition.

import { actionBar } from "./actions.js";
import { airflowLink, assetLink, go, link } from "./address.js";
import { get } from "./api.js";
import { calendar, legend, markChosen, pageSize } from "./calendar.js";
import { partitionPanel } from "./partition.js";
import { clock, el, facts, fill, listed, problem, quiet, redraw } from "./parts.js";
import { statusStore } from "./statuses.js";

// Reading a whole calendar's inputs may be costly. Refreshes give it a twentieth of the time, and repeat it within five minutes.
const REST_FACTOR = 20;
const LONGEST_REST_MS = 300_000;
const NO_RECORD = "Cannot tell: nothing is recorded for this asset. It has never run, or its store is not mounted on the API server.";

export function assetView(id, frame) {
  const [heading, notes, grid] = [el("div", null, quiet("Reading the ledger…")), el("div"), el("div")];
  const statuses = statusStore(id, draw);
  const actions = actionBar(id, { onDone: acted });
  const panel = partitionPanel(id, statuses, { onDone: acted });
  const jump = el("input", { "aria-label": "Go to a partition or a range", required: true, spellcheck: "false" });
  const form = el("form.jump", { onsubmit, hidden: true }, jump, el("button", null, "Go"));
  let [asset, key, opening, range, page, turn, inputsDueAt] = [null, null, null, {}, null, 0, 0];
  const chosenKeys = () => key ?? opening;

  async function onsubmit(event) {
    event.preventDefault();
    const typed = jump.value.replaceAll(" ", "");
    const isDate = asset.partitioning.grain !== "day" && /^\d{4}-\d\d-\d\d$/.test(typed);
    // The panel explains a bad key.
    const partition = isDate ? await keyOfDate(typed).catch(() => typed) : typed;
    if (frame.isShown()) pick(partition);
  }

  async function keyOfDate(date) {
    const { keys } = await statuses.readLedger({ around: date, limit: pageSize(asset.partitioning) });
    return keys.find((each) => each.startsWith(date)) ?? keys.findLast((each) => each < date) ?? date;
  }

  // With `extend`, it picks the range from what is chosen to this partition.
  function pick(partition, extend) {
    const places = [...chosenKeys()?.split("..") ?? [], partition].map((each) => page?.keys.indexOf(each));
    const [first, last] = [Math.min(...places), Math.max(...places)];
    const isRange = extend && first >= 0 && first < last;
    go({ asset: id, partition: isRange ? `${page.keys[first]}..${page.keys[last]}` : partition });
    if (isStacked()) panel.node.scrollIntoView();
  }

  // In a narrow window, the panel stands above the calendar.
  const isStacked = () => panel.node.offsetLeft === main.offsetLeft;

  function acted(outcome) {
    frame.tell(outcome);
    actions.expire();
    panel.actions.expire();
    return refresh(true);
  }

  function draw() {
    panel.drawStatus();
    if (!page) return;
    const shown = page.keys.map(statuses.of).map((each) => (asset.last_partition ? each : { ...each, cause: "no_record" }));
    const turnTo = (label, to, next) => to && el("button", { "data-focus": label, onclick: () => readCalendar((range = next), true) }, label);
    const pager = el("div.pager", null, turnTo("‹ Earlier", page.earlier, { last: page.earlier }), turnTo("Later ›", page.later, { first: page.later }));
    const drawn = shown.map(({ partition, state, cause, unchecked, message }) => [partition, state, cause, unchecked, message]);
    redraw(grid, [drawn, page.earlier, page.later], () => [el("div.bar", null, legend(shown), pager), calendar(shown, asset.partitioning, pick)]);
    markChosen(grid, chosenKeys() ?? "");
  }

  async function readCalendar(wanted, thorough) {
    const [own, began] = [++turn, new Date()];
    try {
      const found = await statuses.readLedger({ ...wanted, limit: pageSize(asset.partitioning) });
      if (own !== turn) return;
      page = found;
    } catch (error) {
      if (own !== turn) return;
      // The panel explains a bad key.
      return [400, 422].includes(error.status) && wanted.around ? readCalendar((range = {}), thorough) : frame.failed(error);
    }
    if (!key) opening ??= openingKey(page.partitions);
    jump.placeholder = `${page.keys.at(-1)}, or FIRST..LAST`;
    jump.size = jump.placeholder.length;
    draw();
    frame.read(began);
    if (asset.last_partition && (thorough || Date.now() >= inputsDueAt || !page.keys.every(statuses.isInspected))) readInputs();
  }

  async function readInputs() {
    const began = Date.now();
    const error = await statuses.readInputs(page.keys);
    inputsDueAt = began + Math.min((Date.now() - began) * REST_FACTOR, LONGEST_REST_MS);
    fill(notes, error ? problem({ message: `Cannot tell which partitions are stale. ${error.message}` }) : quiet(`Inputs as of ${clock(began)}`));
  }

  async function readAsset() {
    const [found, lineage] = await Promise.all([get(["assets", id]), get(["assets", id, "lineage"])]);
    asset = { ...found, inputs: lineage.inputs };
    redraw(heading, [found, lineage], () => headingOf(found, lineage));
    form.hidden = asset.partitioning.grain === "none";
  }

  async function refresh(thorough) {
    try {
      await readAsset();
    } catch (error) {
      if (!asset) fill(heading);
      return frame.failed(error);
    }
    actions.show(null);
    await readCalendar(range, thorough);
    showPanel();
  }

  function showPanel() {
    if (page && chosenKeys()) panel.show(asset, chosenKeys(), page.keys);
  }

  async function choose({ partition }) {
    key = partition || null;
    const last = chosenKeys()?.split("..").at(-1);
    const isShown = page?.keys.includes(last);
    if (!isShown) range = { around: last };
    if (!asset) await refresh(true);
    else {
      // The panel leaves the former partition at once, however long the calendar takes.
      showPanel();
      await (isShown ? draw() : readCalendar(range, true).then(showPanel));
    }
    if (!isStacked()) grid.querySelector("[tabindex='0']")?.scrollIntoView({ block: "nearest" });
  }

  const main = el("main", null, heading, el("div.tools", null, form, actions.node), grid, notes);
  return { node: el("div.asset", null, main, panel.node), choose, refresh };
}

// The latest partition with more than a warning, or else the latest that is due. It stays open through refreshes.
function openingKey(statuses) {
  const due = statuses.filter((each) => each.state !== "pending");
  return (due.findLast(({ cause }) => cause && cause !== "warning") ?? due.at(-1) ?? statuses.at(-1)).partition;
}

function headingOf(asset, lineage) {
  const { grain, timezone } = asset.partitioning;
  const input = ({ name, kind, source }) => (kind === "published" && source ? assetLink(source) : el("span", { title: source }, name));
  const last = asset.last_partition;
  return [
    asset.description && el("p", null, asset.description),
    facts([
      ["Owner", asset.owner],
      ["Partitions", grain === "none" ? "one" : `by ${grain}, ${timezone}`],
      ["Due after", asset.sla],
      ["Last recorded", last && grain !== "none" && link("a", { asset: asset.id, partition: last }, null, last)],
      ["Inputs", listed(lineage.inputs.map(input))],
      ["Read by", listed([...lineage.downstream_assets.map(assetLink), ...lineage.consumers])],
      ["DAG", listed(lineage.dags.map((dag) => airflowLink(dag, "dags", dag)))],
    ]),
    asset.freeze && el("p.message.held", null, `Frozen by ${asset.freeze.by}: ${asset.freeze.reason}`),
    !last && el("p.message.unknown", null, NO_RECORD),
  ];
}
