// One asset: its facts and its calendar, beside the chosen partition.

import { actionBar } from "./actions.js";
import { airflowLink, assetLink, go, link } from "./address.js";
import { get } from "./api.js";
import { calendar, legend, markChosen, pageSize } from "./calendar.js";
import { partitionPanel } from "./partition.js";
import { el, facts, fill, listed, problem, quiet, redraw } from "./parts.js";

// The look at a whole calendar's inputs is costly, so a refresh repeats it less often.
const INPUTS_AGAIN_SECONDS = 300;
const NO_RECORD = "Cannot tell: nothing is recorded for this asset. It has never run, or its store is not mounted on the API server.";

export function assetView(id, frame) {
  const [heading, notes, grid] = [el("div", null, quiet("Reading the ledger…")), el("div"), el("div")];
  const actions = actionBar(id, { onDone: acted });
  const panel = partitionPanel(id, { onStatus: learn, onDone: acted });
  const jump = el("input", { "aria-label": "Go to a partition or a range", required: true, spellcheck: "false" });
  const form = el("form.jump", { onsubmit, hidden: true }, jump, el("button", null, "Go"));
  let [asset, key, range, page, turn, inputsReadAt] = [null, null, {}, null, 0, 0];
  // By key, the statuses for which the inputs were looked at too.
  const inspected = new Map();

  function onsubmit(event) {
    event.preventDefault();
    go({ asset: id, partition: jump.value.trim() });
  }

  function acted(...message) {
    if (message.length) frame.done(message);
    return refresh(true);
  }

  function learn(status) {
    inspected.set(status.partition, status);
    if (page) draw();
  }

  // What the inputs showed holds for as long as the ledger says the same.
  function best(quick) {
    if (!asset.last_partition) return { ...quick, cause: "no_record" };
    const known = inspected.get(quick.partition);
    const ledgerOf = ({ shadow, hold, serving }) => JSON.stringify([shadow, hold, known.cause === "lost" || serving]);
    return known && quick.cause !== "blocked" && ledgerOf(known) === ledgerOf(quick) && quick.serving ? known : quick;
  }

  function draw() {
    const statuses = page.partitions.map(best);
    const turnTo = (label, to, next) => to && el("button", { "data-focus": label, onclick: () => readCalendar((range = next), true) }, label);
    const pager = el("div.pager", null, turnTo("‹ Earlier", page.earlier, { last: page.earlier }), turnTo("Later ›", page.later, { first: page.later }));
    const drawn = statuses.map(({ partition, state, cause, unchecked, message }) => [partition, state, cause, unchecked, message]);
    redraw(grid, drawn, () => [el("div.bar", null, legend(statuses), pager), calendar(statuses, asset.partitioning, (partition) => go({ asset: id, partition }))]);
    markChosen(grid, key ?? latestKey());
  }

  const latestKey = () => (page.partitions.findLast((each) => each.state !== "pending") ?? page.partitions.at(-1)).partition;

  // The ledger alone is quick, so it is drawn first. A look at the inputs then adds what is stale or cannot be told.
  async function readCalendar(wanted, withInputs) {
    const [own, began] = [++turn, new Date()];
    const read = (stale) => get(["assets", id, "partitions"], { ...wanted, limit: pageSize(asset.partitioning), stale });
    try {
      const quick = await read(false);
      if (own !== turn) return;
      page = quick;
      draw();
      frame.read(began);
    } catch (error) {
      // The panel explains a bad key.
      return error.status === 400 && wanted.around ? readCalendar((range = {}), withInputs) : frame.failed(error);
    }
    if (withInputs && asset.last_partition) readInputs(read);
  }

  async function readInputs(read) {
    const asked = page.partitions;
    inputsReadAt = Date.now();
    fill(notes, quiet("Checking the inputs. Until then, the colours are those of the ledger alone."));
    try {
      for (const each of (await read(true)).partitions) inspected.set(each.partition, each);
      fill(notes);
    } catch (error) {
      for (const each of asked) inspected.set(each.partition, { ...each, unchecked: error.message });
      fill(notes, problem({ message: `Cannot tell which partitions are stale. ${error.message}` }));
    }
    draw();
  }

  async function readAsset() {
    const [found, lineage] = await Promise.all([get(["assets", id]), get(["assets", id, "lineage"])]);
    asset = found;
    redraw(heading, [asset, lineage], () => headingOf(asset, lineage));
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
    await readCalendar(range, thorough || Date.now() - inputsReadAt > INPUTS_AGAIN_SECONDS * 1000);
    showPanel();
  }

  function showPanel() {
    if (!page) return;
    jump.placeholder = `${latestKey()}, or FIRST..LAST`;
    panel.show(asset, key ?? latestKey(), page.partitions.map((each) => each.partition));
  }

  async function choose({ partition }) {
    key = partition ?? null;
    const last = key?.split("..").at(-1);
    const isShown = page && (!last || page.partitions.some((each) => each.partition === last));
    if (!isShown) range = { around: last };
    if (!asset) await refresh(true);
    else {
      await (isShown ? draw() : readCalendar(range, true));
      showPanel();
    }
    grid.querySelector("[tabindex='0']")?.scrollIntoView({ block: "nearest" });
  }

  const main = el("main", null, heading, el("div.tools", null, form, actions.node), grid, notes);
  return { node: el("div.asset", null, main, panel.node), choose, refresh };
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
