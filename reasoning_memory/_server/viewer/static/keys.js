// A key does what a click does on the element that names it in aria-keyshortcuts.

const FIELD = "input:not([type=checkbox]), textarea, select";

// The first press goes to the run's first failed call, and each further press to the next on the page.
function goToNextError() {
  const failed = [...document.querySelectorAll("#run .call.failed")];
  const current = failed.findIndex((call) => `#${call.id}` === location.hash);
  if (current >= 0) location.replace(`#${failed[(current + 1) % failed.length].id}`);
  else document.getElementById("first-error")?.click();
}

function onKey(event) {
  if (event.target.matches(FIELD)) {
    if (event.key === "Escape" && event.target.matches("textarea")) event.target.blur();
    return;
  }
  const isModified = event.ctrlKey || event.metaKey || event.altKey;
  if (isModified || event.repeat || document.querySelector("dialog[open]")) return;
  if (event.key === "e") return goToNextError();
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches(FIELD)) control.focus();
  else control.click();
}

export function listenForKeys() {
  document.addEventListener("keydown", onKey);
}
