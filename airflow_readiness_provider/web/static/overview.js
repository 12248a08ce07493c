// The first screen: every asset's health, with those that one upstream cause explains below that cause.

import { assetLink, go, link } from "./address.js";
import { get } from "./api.js";
import { count, counted, disclosure, el, fill, listed, quiet, redraw, section } from "./parts.js";
import { KINDS, kindOfCause, labelOf, lookOf, tag } from "./states.js";

const WAIT_SECONDS = 0.4;
const ASK_AGAIN_SECONDS = 1.5;
const SHOWN_PROBLEMS = 3;
const SHOWN_NAMES = 4;

// `cameFrom` is the asset that the reader has just left.
export function overviewView(frame, cameFrom) {
  let [found, choice, isReading] = [null, {}, false];
  const filter = (change) => go({ ...choice, ...change }, { replace: true });
  const search = el("input", { type: "search", placeholder: "Find an asset", "aria-label": "Find an asset", oninput: () => filter({ q: search.value }) });
  const owners = el("select", { "aria-label": "Owner", onchange: () => filter({ owner: owners.value }) });
  const kinds = el("div.kinds", { role: "group", "aria-label": "State" });
  const list = el("div", null, quiet("Reading the ledgers…"));

  function draw() {
    const names = [...new Set([...found.assets.map((each) => each.owner), choice.owner].filter(Boolean))].sort();
    redraw(owners, names, () => [el("option", { value: "" }, "All owners"), names.map((name) => el("option", { value: name }, name))]);
    owners.value = choice.owner ?? "";
    const wanted = (choice.q ?? "").trim().toLowerCase();
    const own = found.assets.filter((each) => (!choice.owner || each.owner === choice.owner) && each.asset_id.toLowerCase().includes(wanted));
    const shown = own.filter((each) => !choice.state || kindsOf(each).includes(choice.state));
    redraw(kinds, [own.map(kindsOf), choice.state], () => kindButtons(own, choice.state, filter));
    const timeless = shown.map((each) => ({ ...each, as_of: null }));
    redraw(list, [timeless, found.causes, found.broken, choice.state], () => groups(shown, found, choice.state));
  }

  async function refresh() {
    if (isReading) return;
    isReading = true;
    try {
      const isFirst = !found;
      found = await get(["overview"], { wait: WAIT_SECONDS, limit: 0 });
      draw();
      if (isFirst) returnToRow();
      frame.read(found.as_of);
      if (!found.complete) setTimeout(() => frame.isShown() && !document.hidden && refresh(), ASK_AGAIN_SECONDS * 1000);
    } catch (error) {
      if (!found) fill(list);
      frame.failed(error);
    } finally {
      isReading = false;
    }
  }

  function returnToRow() {
    const left = [...list.querySelectorAll("article")].find((each) => each.dataset.asset === cameFrom);
    if (!left || document.activeElement === search) return;
    left.querySelector("a").focus({ preventScroll: true });
    left.scrollIntoView({ block: "center" });
  }

  function choose(next) {
    choice = next;
    search.value = choice.q ?? "";
    return found ? draw() : refresh();
  }

  return { node: el("main.overview", null, el("div.filters", null, search, owners, kinds), list), choose, refresh };
}

function kindsOf({ counts }) {
  const kinds = [...new Set(Object.keys(counts).map(kindOfCause))];
  return kinds.length ? kinds : ["normal"];
}

function kindButtons(assets, chosen, filter) {
  const applying = assets.flatMap(kindsOf);
  return Object.entries(KINDS).map(([kind, [word, mark, , colour]]) => {
    const number = applying.filter((each) => each === kind).length;
    const attributes = { "aria-pressed": `${kind === chosen}`, "data-focus": kind, onclick: () => filter({ state: kind === chosen ? "" : kind }) };
    return (number > 0 || kind === chosen) && el(`button.kind.${colour}`, attributes, el("i", { "aria-hidden": true }, mark), `${word} `, el("b", null, count(number)));
  });
}

function groups(assets, { assets: all, causes, broken }, kind) {
  if (!all.length && !broken.length) {
    return section("No assets to show", quiet("Put contracts in the DAGs folder, or set [readiness] contracts_folder. You see the assets whose DAGs you may read."));
  }
  const of = (wanted) => assets.filter((each) => `${kindsOf(each)}` === wanted);
  const [healthy, checking] = [of("normal"), of("checking")];
  const troubled = assets.filter((each) => !healthy.includes(each) && !checking.includes(each));
  const plain = (title, some) => some.length > 0 && section(`${title} (${count(some.length)})`, el("div.card", null, some.map((each) => row(each))));
  const fault = ({ file, error }) => el("div.broken", null, disclosure(file, `${file.split("/").at(-1)} does not load`, el("p", null, error)));
  return [
    broken.map(fault),
    troubled.length > 0 && section(`Needs attention (${count(troubled.length)})`, cards(troubled, causes, kind)),
    !assets.length && quiet("No asset matches these filters."),
    plain("Being checked", checking),
    plain("Healthy", healthy),
  ];
}

// An asset stands once: below the cause of its worst problem, or on its own. The order is that of the worst in each card.
function cards(assets, causes, kind) {
  const causeOf = (asset) => causes.find((each) => each.id === problemsOf(asset, kind)[0]?.explained_by);
  const roots = new Set(assets.map(causeOf).filter(Boolean).map((each) => each.id));
  const members = new Map();
  for (const asset of assets) {
    const own = `asset:${asset.asset_id}`;
    const id = roots.has(own) ? own : (causeOf(asset)?.id ?? own);
    members.set(id, [...(members.get(id) ?? []), asset]);
  }
  return [...members].map(([id, some]) => {
    const root = some.find((each) => id === `asset:${each.asset_id}`);
    const explained = some.filter((each) => each !== root);
    const { kind: sort, source } = causes.find((each) => each.id === id) ?? {};
    if (some.length === 1 && (root || sort === "input")) return el("div.card", null, row(some[0], kind));
    const heading = el("p.cause", null, sort === "asset" ? assetLink(source) : ["The input ", el("code", null, source)], ` explains ${counted(explained.length, "asset")}`);
    return el("div.card", null, root && row(root, kind), el("div.explained", null, heading, explained.map((each) => row(each, kind))));
  });
}

// Those of the kind that is filtered for come first.
function problemsOf({ problems }, kind) {
  const rank = ({ cause }) => (kindOfCause(cause) === kind ? 0 : cause === "checking" ? 2 : 1);
  return [...problems].sort((one, other) => rank(one) - rank(other));
}

function row(asset, kind) {
  const id = asset.asset_id;
  const lines = problemsOf(asset, kind).map((each) => line(id, each));
  const unlisted = asset.total - asset.problems.reduce((sum, each) => sum + each.count, 0);
  const more = [lines.slice(SHOWN_PROBLEMS), unlisted > 0 && quiet(`And ${counted(unlisted, "partition")} more; see the calendar.`)];
  const cell = (each) => {
    const { colour, mark } = lookOf(each);
    return link(`a.${colour}`, { asset: id, partition: each.partition }, { title: labelOf(each), "aria-label": labelOf(each), tabindex: -1 }, mark);
  };
  return el(
    `article.${`${kindsOf(asset)}` === "checking" ? "pending" : asset.state}`,
    { "data-asset": id, "data-state": asset.state },
    el("div.name", null, el("h4", null, assetLink(id)), el("small", null, asset.owner)),
    el("div.recent", null, asset.recent.map(cell)),
    el(
      "div.problems",
      null,
      lines.length ? lines.slice(0, SHOWN_PROBLEMS) : el("div.line", null, tag({ state: "normal" })),
      lines.length > SHOWN_PROBLEMS && disclosure(`more ${id}`, `${lines.length - SHOWN_PROBLEMS} more`, more),
      asset.problems.some((each) => each.cause !== "checking") && affected(asset),
    ),
  );
}

function line(asset, problem) {
  const { first, last, count: number, message, unacknowledged, acknowledged_by: takers } = problem;
  const partition = number > 1 ? `${first}..${last}` : last;
  const keys = number > 1 ? `${first} to ${last} (${count(number)})` : last === "all" ? "Open" : last;
  const taken = takers.length > 0 && !unacknowledged && el("span.taken", null, `Taken by ${takers.join(", ")}`);
  return el("div.line", null, tag(problem), el("p", null, last && [link("a", { asset, partition }, null, keys), " "], message, " ", taken));
}

function affected({ asset_id: id, downstream_assets: assets, consumers }) {
  const names = [...assets.map(assetLink), ...consumers];
  if (names.length > SHOWN_NAMES) {
    const label = [assets.length > 0 && counted(assets.length, "asset"), consumers.length > 0 && counted(consumers.length, "consumer")];
    return disclosure(`affects ${id}`, `Affects ${label.filter(Boolean).join(" and ")}`, el("small", null, listed(names)));
  }
  return names.length > 0 && el("small.affects", null, "Affects ", listed(names));
}
