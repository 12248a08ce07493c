// The frame of the page: which view the address names, its refresh, and the theme.

import { follow, link } from "./address.js";
import { assetView } from "./asset.js";
import { overviewView } from "./overview.js";
import { clock, el, fill } from "./parts.js";

const REFRESH_SECONDS = 30;
const [title, asOf, notice, place] = ["title", "as-of", "notice", "view"].map((id) => document.getElementById(id));

// A view has `node`, `choose(choice)` and `refresh(thorough)`. It tells the frame what it has read, or why it could not.
let view = null;

function frameFor(isShown) {
  return {
    isShown,
    read(instant) {
      if (!isShown()) return;
      fill(asOf, `As of ${clock(instant)}`);
      place.classList.remove("outdated");
      notice.querySelector(".unread")?.remove();
    },
    failed(error) {
      if (!isShown()) return;
      place.classList.add("outdated");
      notice.querySelector(".unread")?.remove();
      notice.append(el("p.problem.unread", { role: "alert" }, error.message, asOf.textContent && " What is shown may be out of date."));
    },
    tell(outcome) {
      notice.querySelector(".outcome")?.remove();
      notice.prepend(el("div.outcome", null, outcome));
    },
  };
}

function show(choice) {
  document.querySelector("dialog")?.close();
  notice.querySelector(".outcome")?.remove();
  if (!view || view.asset !== choice.asset) {
    const [former, frame] = [view, frameFor(() => view === next)];
    const next = (view = { asset: choice.asset, ...(choice.asset ? assetView(choice.asset, frame) : overviewView(frame, former?.asset)) });
    fill(title, choice.asset ? [link("a", {}, null, "Data readiness"), el("span.quiet", null, " / "), choice.asset] : "Data readiness");
    fill(asOf);
    fill(notice);
    fill(place, view.node).classList.remove("outdated");
    if (former) title.focus();
  }
  view.choose(choice);
}

function refreshUnlessBusy() {
  if (!document.hidden && !document.querySelector("dialog[open]")) view.refresh(false);
}

function followTheme() {
  const around = window.parent === window ? null : window.parent.document.documentElement;
  const preference = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => document.documentElement.classList.toggle("dark", around ? around.classList.contains("dark") : preference.matches);
  apply();
  preference.addEventListener("change", apply);
  if (around) new MutationObserver(apply).observe(around, { attributeFilter: ["class"] });
}

followTheme();
follow(show);
document.getElementById("refresh").addEventListener("click", () => view.refresh(true));
document.addEventListener("visibilitychange", refreshUnlessBusy);
setInterval(refreshUnlessBusy, REFRESH_SECONDS * 1000);
