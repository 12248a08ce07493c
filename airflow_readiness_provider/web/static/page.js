// The list of assets, the chosen one's calendar, and the address that remembers the choice.

import { calendar, legend, pageSize } from "./calendar.js";
import { partitionPanel } from "./partition.js";
import { airflowLink, el, fill, get, problem, quiet } from "./parts.js";

const [list, main, panel, filter] = ["assets", "asset", "partition", "filter"].map((id) => document.getElementById(id));
const DORMANT_DAYS = 60;
const PLOTTED_AFTER = 7;

let shown = { asset: null, keys: [], key: null };
// An answer is drawn only if nothing else was asked for in the meantime.
const turns = { calendar: 0, partition: 0 };

function followTheme() {
  const around = window.parent === window ? null : window.parent.document.documentElement;
  const follow = () => {
    const dark = around ? around.classList.contains("dark") : matchMedia("(prefers-color-scheme: dark)").matches;
    document.documentElement.classList.toggle("dark", dark);
  };
  follow();
  if (around) new MutationObserver(follow).observe(around, { attributeFilter: ["class"] });
}

function remember(asset, partition) {
  const search = `?${new URLSearchParams({ asset, ...(partition && { partition }) })}`;
  for (const each of new Set([window, window.parent])) each.history.replaceState(each.history.state, "", each.location.pathname + search);
}

function mark(within, attribute, value) {
  for (const each of within.querySelectorAll(`[${attribute}]`)) each.setAttribute("aria-current", each.getAttribute(attribute) === value);
}

async function allAssets() {
  const found = await get([], { limit: 500 });
  while (found.assets.length < found.total) {
    const { assets } = await get([], { limit: 500, offset: found.assets.length });
    if (!assets.length) break;
    found.assets.push(...assets);
  }
  return found;
}

function drawList({ assets, broken }) {
  const item = ({ id, owner, partitioning }) =>
    el("button", { "data-asset": id, onclick: () => openAsset(id) }, el("b", null, id), el("small", null, `${owner} · ${grainOf(partitioning)}`));
  const fault = ({ file, error }) => el("details.broken", null, el("summary", null, `${file.split("/").at(-1)} does not load`), el("p", null, error));
  fill(list, assets.map(item), broken.map(fault));
  filter.addEventListener("input", () => {
    for (const each of list.children) each.hidden = !each.textContent.toLowerCase().includes(filter.value.toLowerCase());
  });
}

const grainOf = ({ grain }) => (grain === "none" ? "one partition" : `by ${grain}`);

async function openAsset(id, key) {
  const turn = ++turns.calendar;
  turns.partition++;
  remember(id, key);
  mark(list, "data-asset", id);
  fill(main, el("h2", null, id), quiet("Reading the ledger…"));
  fill(panel);
  try {
    const [asset, lineage] = await Promise.all([get([id]), get([id, "lineage"])]);
    if (turn !== turns.calendar) return;
    const last = asset.last_partition;
    const dormant = last && Date.now() - Date.parse(last.slice(0, 10)) > DORMANT_DAYS * 864e5;
    const place = el("div", null, quiet("Reading the ledger…"));
    shown = { asset, keys: [], key: null };
    fill(main, heading(asset, lineage), dormant && quiet(`Nothing is recorded after ${last}, so the calendar opens there.`), place);
    await openCalendar(place, { last: dormant ? last : null });
    if (key && shown.asset === asset && !shown.keys.includes(key)) await openCalendar(place, { last: key });
    if (shown.asset === asset && shown.keys.length) openPartition(key ?? (shown.keys.includes(last) ? last : shown.keys.at(-1)));
  } catch (error) {
    if (turn === turns.calendar) fill(main, el("h2", null, id), problem(error));
  }
}

function heading(asset, lineage) {
  const other = (id) => el("button.link", { onclick: () => openAsset(id) }, id);
  const input = ({ name, kind, source }) => (kind === "published" && source ? other(source) : el("span", { title: source }, name));
  const pairs = [
    ["Owner", [asset.owner]],
    ["Partitions", [grainOf(asset.partitioning), asset.partitioning.grain !== "none" && asset.partitioning.timezone]],
    ["Inputs", lineage.inputs.map(input)],
    ["Read by", [...lineage.downstream_assets.map(other), ...lineage.consumers]],
    ["DAG", lineage.dags.map((dag) => airflowLink(dag, "dags", dag))],
  ];
  const pair = ([name, items]) =>
    items.length > 0 && el("div", null, el("dt", null, name), el("dd", null, items.filter(Boolean).map((each, index) => [index > 0 && ", ", each])));
  return [el("h2", null, asset.id), asset.description && el("p", null, asset.description), el("dl", null, pairs.map(pair))];
}

// The ledger alone is quick, so it is drawn first. A look at the inputs then adds what has gone stale.
async function openCalendar(place, range) {
  const [turn, { asset }] = [++turns.calendar, shown];
  const read = (stale) => get([asset.id, "partitions"], { ...range, limit: pageSize(asset.partitioning), stale });
  const turnTo = (label, key, next) => key && el("button", { onclick: () => openCalendar(place, next) }, label);

  function draw({ partitions, earlier, later }) {
    if (turn !== turns.calendar) return;
    const focused = document.activeElement.dataset.key;
    const pager = el("div.pager", null, turnTo("‹ Earlier", earlier, { last: earlier }), turnTo("Later ›", later, { first: later }));
    shown.keys = partitions.map((each) => each.partition);
    fill(place, el("div.bar", null, legend(partitions), pager), calendar(partitions, asset.partitioning, openPartition));
    mark(place, "data-key", shown.key);
    [...place.querySelectorAll("[data-key]")].find((each) => each.dataset.key === focused)?.focus();
  }

  try {
    const quick = await read(false);
    draw(quick);
    read(true)
      .then((whole) => whole.partitions.some((each) => each.stale) && draw(whole))
      .catch((error) => turn === turns.calendar && place.append(quiet(`Stale partitions are not marked here. ${error.message}`)));
  } catch (error) {
    if (turn === turns.calendar) fill(place, problem(error));
  }
}

async function openPartition(key) {
  const [turn, { asset, keys }] = [++turns.partition, shown];
  shown.key = key;
  remember(asset.id, key);
  mark(main, "data-key", key);
  panel.setAttribute("aria-busy", true);
  const content = await partitionPanel(asset, key, keys[keys.indexOf(key) + PLOTTED_AFTER] ?? keys.at(-1)).catch(problem);
  if (turn !== turns.partition) return;
  fill(panel, content).removeAttribute("aria-busy");
  panel.scrollTop = 0;
}

followTheme();
try {
  const [found, asked] = [await allAssets(), new URLSearchParams(location.search)];
  const first = asked.get("asset") ?? found.assets[0]?.id;
  drawList(found);
  if (first) openAsset(first, asked.get("partition"));
  else fill(main, el("h2", null, "No assets to show"), quiet("Put contracts in the DAGs folder, or set [readiness] contracts_folder. You see the assets whose DAGs you may read."));
} catch (error) {
  fill(main, problem(error));
}
