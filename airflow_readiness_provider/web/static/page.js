// The frame of the page: which view the address names, its refresh, and the theme.

import { follow, link } from "./address.js";
import { assetView } from "./asset.js";
import { overviewView } from "./overview.js";
import { el, fill, problem } from "./parts.js";

const REFRESH_SECONDS = 30;
const [title, asOf, notice, place] = ["title", "as-of", "notice", "view"].map((id) => document.getElementById(id));

// A view has `node`, `choose(choice)` and `refresh(thorough)`. It tells the frame what it has read, or why it could not.
let view = null;

function frameFor(isShown) {
  return {
    isShown,
    read(instant) {
      if (!isShown()) return;
      const time = new Date(instant).toLocaleTimeString("en-GB", { timeStyle: "long" });
      fill(asOf, `As of ${time}`);
      place.classList.remove("outdated");
      notice.querySelector(".problem")?.remove();
    },
    failed(error) {
      if (!isShown()) return;
      place.classList.add("outdated");
      fill(notice, problem({ message: `${error.message}${asOf.textContent ? " What is shown may be out of date." : ""}` }));
    },
    done: (...message) => fill(notice, el("p.message.normal", null, message)),
  };
}

function show(choice) {
  if (!view || view.asset !== choice.asset) {
    const [isFirst, frame] = [!view, frameFor(() => view === next)];
    const next = (view = { asset: choice.asset, ...(choice.asset ? assetView(choice.asset, frame) : overviewView(frame)) });
    fill(title, choice.asset ? [link("a", {}, null, "Data readiness"), el("span.quiet", null, " / "), choice.asset] : "Data readiness");
    fill(asOf);
    fill(place, view.node).classList.remove("outdated");
    if (!isFirst) title.focus();
  }
  notice.querySelector(".message")?.remove();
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
