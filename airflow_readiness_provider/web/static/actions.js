// The buttons for what can be done, and the dialog in which a person confirms one with a reason.

import { airflowLink } from "./address.js";
import { get, post } from "./api.js";
import { differences } from "./diff.js";
import { badge, el, fill, problem, quiet, redraw, section } from "./parts.js";

const LABELS = {
  acknowledge: "Acknowledge",
  waive: "Waive",
  promote: "Promote",
  start_run: "Start a run",
  clear_run: "Clear its run",
  rollback: "Roll back",
  release: "Release",
  hold: "Hold",
  mark_incident: "Mark as incident",
  accept_new_normal: "Accept as the new normal",
  unmark: "Remove the mark",
};
const ASSET_LABELS = { acknowledge: "Acknowledge all", hold: "Freeze the asset", release: "Release the asset" };
const UNTIL = { waive: ["Promote it within", "1d"], acknowledge: ["Silence the same cause for (optional)", ""] };

const labelOf = ({ action, partition }) => (partition ? LABELS : ASSET_LABELS)[action];

// `show` takes a key, a range, or null for the whole asset.
export function actionBar(asset, { onDone }) {
  const node = el("div.actions", { tabindex: -1, role: "group", "aria-label": "Actions" });
  let [shown, found, advice, turn] = [undefined, null, null, 0];

  async function finished(outcome) {
    node.focus({ preventScroll: true });
    await onDone(outcome);
  }

  function draw() {
    const button = ([label, offers]) => {
      const isNext = offers[0].action === advice?.action;
      // One that is refused for now still opens, to say why.
      const refusal = offers.every((each) => each.refusal) && offers[0].refusal;
      const attributes = { "data-focus": label, disabled: found.refusal !== null, title: found.refusal ?? refusal, onclick: () => confirm(asset, offers, finished) };
      return el(refusal ? "button.refused" : isNext ? "button.primary" : "button", attributes, label);
    };
    const run = ({ dag_id: dag, run_id: id, by, reason, state }) => el("small", null, badge(state ?? "gone", `run-${state}`), " ", airflowLink(id, "dags", dag, "runs", id), `, for ${by}: ${reason}`);
    redraw(node, [found, advice], () => {
      const buttons = el("div.buttons", null, [...Map.groupBy(found.offers, labelOf)].map(button));
      if (shown === null) return buttons;
      const content = [advice?.text && el("p", null, advice.text), buttons, found.offers.length > 0 && found.refusal && quiet(found.refusal), found.runs.map(run)];
      return (advice?.text || found.offers.length > 0) && section(advice?.text ? "Next" : "Actions", content);
    });
  }

  async function show(partition) {
    if (partition !== shown) hide();
    const own = ++turn;
    shown = partition;
    const advising = partition && get(["assets", asset, "advice"], { partition }).catch((error) => ({ text: `Cannot tell what mends it. ${error.message}` }));
    try {
      const offered = await get(["assets", asset, "actions"], { partition });
      if (own !== turn) return;
      found = offered;
      draw();
      const advised = await advising;
      if (own !== turn) return;
      advice = advised;
      draw();
    } catch (error) {
      if (own === turn) redraw(node, error.message, () => problem(error));
    }
  }

  function hide() {
    [shown, advice] = [undefined, null];
    turn++;
    redraw(node, null, () => []);
  }

  // After an action, the offers are out of date until they are shown again.
  function expire() {
    [advice, node.drawnFrom] = [null, null];
    turn++;
    for (const button of node.querySelectorAll("button")) button.disabled = true;
  }

  return { node, show, hide, expire };
}

// `offers` are of one action, and differ in their gate, version or DAG.
function confirm(asset, offers, finished) {
  const { action, partition } = offers[0];
  const [about, trouble] = [el("div"), el("div")];
  const reason = el("input", { name: "reason", required: true, maxlength: 2000, autocomplete: "off", autofocus: true });
  const until = UNTIL[action] && el("input", { name: "until", value: UNTIL[action][1], placeholder: "4h", maxlength: 60, autocomplete: "off" });
  const submit = el("button.primary", null, labelOf(offers[0]));
  const optionOf = ({ gate, dag_id: dag, swaps }) => gate ?? dag ?? swaps[0]?.after;
  const choice = el("select", { onchange: () => pick(offers[choice.selectedIndex]) }, offers.map((each) => el("option", null, optionOf(each))));
  let [offer, outcome] = [null, null];

  // A swap can be confirmed only once its difference has been shown, or has failed to load.
  async function pick(next) {
    offer = next;
    submit.disabled = true;
    fields.hidden = submit.hidden = offer.refusal !== null;
    const compared = el("div");
    fill(about, offer.refusal ? el("p.problem", { id: "effect" }, offer.refusal) : el("p", { id: "effect" }, offer.effect), compared);
    await differences(asset, offer.swaps, compared, () => offer === next && dialog.open);
    if (offer === next) submit.disabled = offer.refusal !== null;
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (submit.disabled) return;
    submit.disabled = choice.disabled = true;
    fill(trouble, quiet("Waiting for Airflow…"));
    try {
      const done = await post(["assets", asset, "actions"], { action, partition, seen: offer.seen, reason: reason.value, until: until?.value || null });
      outcome = el("p.message.pending", null, done.message, done.run_id && [" ", airflowLink("Open the run", "dags", done.dag_id, "runs", done.run_id)]);
    } catch (error) {
      // Only a refusal proves that nothing was done.
      const message = error.status < 500 ? error.message : `${error.message} It may have been done all the same: look before you try again.`;
      outcome = problem({ message: `${labelOf(offer)}, ${subject}: ${message}` });
      if (dialog.open) return refused(message, error.status === 409);
    }
    if (dialog.open) dialog.close();
    else finished(outcome);
  }

  // After a conflict, the offer is out of date.
  function refused(message, isConflict) {
    fill(trouble, problem({ message }));
    submit.disabled = choice.disabled = isConflict;
    reason.focus();
  }

  function onclose() {
    dialog.remove();
    if (outcome) finished(outcome);
  }

  const field = (label, input) => el("label", null, label, input);
  const fields = el("div", null, field("Reason, for the ledger", reason), until && field(UNTIL[action][0], until));
  const subject = partition && partition !== "all" ? `${asset} ${partition.replace("..", " to ")}` : asset;
  const form = el(
    "form",
    { onsubmit },
    el("h2", { id: "confirming" }, labelOf(offers[0]), el("small", null, subject)),
    offers.length > 1 && field({ waive: "Gate", rollback: "To version" }[action] ?? "DAG", choice),
    about,
    fields,
    trouble,
    el("div.buttons", null, submit, el("button", { type: "button", onclick: () => dialog.close() }, "Cancel")),
  );
  const dialog = el("dialog", { "aria-labelledby": "confirming", "aria-describedby": "effect", onclose }, form);
  document.body.append(dialog);
  pick(offers[0]);
  dialog.showModal();
}
