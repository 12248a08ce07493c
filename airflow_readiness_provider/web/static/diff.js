// What a swap would change for readers.

import { get } from "./api.js";
import { count, counted, disclosure, el, fill, problem, quiet, table, valueText } from "./parts.js";

// The versions are compared one partition after another, for as long as `isWanted` says so.
export async function differences(asset, swaps, place, isWanted) {
  const found = [];
  for (const { partition, before, after } of swaps) {
    fill(place, drawn(found, swaps), quiet(`Comparing the versions of ${partition}…`));
    const failed = (error) => ({ partition, error: error.message });
    found.push(await get(["assets", asset, "partitions", partition, "diff"], { before, after }).catch(failed));
    if (!isWanted()) return;
  }
  fill(place, drawn(found, swaps));
}

function drawn(found, swaps) {
  const compared = found.filter((each) => !each.error);
  const total = ({ partition, before, after, rows }) => [
    partition,
    `${before ? count(before.rows) : "none"} → ${count(after.rows)}`,
    ...[rows.added, rows.removed, rows.changed, rows.unchanged].map(count),
  ];
  const more = (each) => (swaps.length === 1 ? details(each) : each.before && disclosure(each.partition, `What differs in ${each.partition}`, details(each)));
  return el(
    "div.diff",
    null,
    compared.length > 0 && table(["Partition", "Rows", "Added", "Removed", "Changed", "Unchanged"], compared.map(total)),
    compared.map(more),
    found.filter((each) => each.error).map((each) => problem({ message: `The versions of ${each.partition} could not be compared. ${each.error}` })),
  );
}

function details({ before, after, columns, metrics, changed_columns: changed, samples }) {
  if (!before) return el("small", null, `Version ${after.version} would be the first.`);
  const pairs = (what, named, text) =>
    Object.entries(named).filter(([, pair]) => pair.before !== pair.after).map(([name, pair]) => [`${what} ${name}`, text(pair.before), text(pair.after)]);
  const moved = [...pairs("Column", columns, (type) => type ?? "absent"), ...pairs("Gate", metrics, (value) => `${value ?? "none"}`)];
  const values = (row) => Object.entries(row ?? {}).map(([name, value]) => el("div", null, el("span.quiet", null, `${name} `), valueText(value)));
  const rows = samples.map((each) => [each.change, values(each.key), values(each.before), values(each.after)]);
  return [
    el("small", null, `From version ${before.version} to ${after.version}.`),
    Object.entries(changed).map(([name, number]) => el("small", null, `${name} changes in ${counted(number, "row")}.`)),
    moved.length > 0 && table(["What moves", "Now", "After"], moved),
    rows.length > 0 && disclosure("rows", `See ${counted(rows.length, "row")} of the difference`, table(["Change", "Key", "Now", "After"], rows)),
  ];
}
