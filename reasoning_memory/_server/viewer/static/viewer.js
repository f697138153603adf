// The pages work without this. It adds keys, keeps typed text, fetches the slow parts of a page, and follows a run in progress.

import { makeModal } from "./dialogs.js";
import { keepDrafts } from "./drafts.js";
import { rememberFolds } from "./folds.js";
import { sendForms } from "./forms.js";
import { listenForKeys } from "./keys.js";
import { follow } from "./live.js";

async function load(place) {
  const before = [...place.childNodes];
  place.setAttribute("aria-busy", "true");
  try {
    const page = new DOMParser().parseFromString(await (await fetch(place.dataset.load)).text(), "text/html");
    place.replaceChildren(...page.querySelector("[data-fragment]").childNodes);
  } catch {
    place.replaceChildren(...before, " (The viewer did not answer.)");
  }
  place.removeAttribute("aria-busy");
}

function allowComparingTwo(button) {
  const update = () => {
    const ticked = button.form.querySelectorAll("[name=run]:checked").length;
    button.disabled = ticked !== 2;
    button.textContent = ticked === 0 || ticked === 2 ? "Compare" : `Compare (${ticked} of 2)`;
  };
  button.form.addEventListener("change", update);
  addEventListener("pageshow", () => setTimeout(update)); // Back puts the ticks back just after this event.
  update();
}

// The match may lie far down in its step. After Back, or a grade, the reader wants another place.
function showSearchHit() {
  const isNewVisit = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  if (!isNewVisit || document.querySelector(".notice.done, .call:target")) return;
  document.querySelector("#run mark")?.scrollIntoView({ block: "center" });
}

document.documentElement.classList.add("has-script");
rememberFolds();
keepDrafts();
sendForms();
listenForKeys();
document.querySelectorAll("dialog[popover]").forEach(makeModal);
document.querySelectorAll("[data-load]").forEach(load);
document.querySelectorAll("#compare").forEach(allowComparingTwo);
document.querySelectorAll("[data-changes]").forEach(follow);
document.querySelector("#dismiss")?.addEventListener("click", ({ target }) => target.parentElement.remove());
addEventListener("load", showSearchHit);
