// What is known of an asset's partitions. The calendar and the panel both draw from it, so they cannot disagree.

import { get } from "./api.js";

// The ledger alone is quick to read. The inputs take longer, and add what is stale or cannot be told.
export function statusStore(asset, onChange) {
  const known = new Map();
  let requests = 0;
  const read = (query, stale) => get(["assets", asset, "partitions"], { ...query, stale });

  // What the inputs showed holds for as long as the ledger says the same. An answer that was overtaken is dropped.
  async function readLedger(query) {
    const request = ++requests;
    const page = await read(query, false);
    for (const status of page.partitions) {
      const [before, ledger] = [known.get(status.partition), JSON.stringify(status)];
      if (!before || (before.ledger !== ledger && before.request < request)) known.set(status.partition, { status, ledger, request });
    }
    onChange();
    return { ...page, keys: page.partitions.map((each) => each.partition) };
  }

  // `keys` are neighbours whose ledger has been read. Gives the error, if there was one.
  async function readInputs(keys) {
    const request = ++requests;
    const inDoubt = (error) => ({ error, partitions: keys.map((key) => ({ ...known.get(key).status, unchecked: error.message })) });
    const { partitions, error } = await read({ first: keys[0], last: keys.at(-1), limit: keys.length }, true).catch(inDoubt);
    for (const status of partitions) {
      const before = known.get(status.partition);
      if (before.request < request) known.set(status.partition, { ...before, status, request, isInspected: true });
    }
    onChange();
    return error;
  }

  const isInspected = (key) => known.get(key).isInspected === true;

  // Nothing is healthy on the ledger's word alone.
  function of(key) {
    const { status } = known.get(key);
    return status.state === "normal" && !status.cause && !isInspected(key) ? { ...status, cause: "checking" } : status;
  }

  return { readLedger, readInputs, isInspected, of };
}
