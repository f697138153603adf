// Sends each form that changes something, and leaves the page only once that has worked. So an error, a sign-in that
// has ended or a server that is down costs neither the typed text nor the place.

import { dropDraft, dropEveryDraft } from "./drafts.js";

// With the second header, a form is answered with 204 and a Location, in place of a redirect that fetch would follow.
const HEADERS = { Accept: "text/html", "X-Sent-By-Script": "1" };

// A second grade would take the first for the one to go back to, and so spoil Undo.
let isSending = false;

function tell(form, ...words) {
  form.querySelector(".refusal")?.remove();
  const refusal = Object.assign(document.createElement("p"), { className: "notice bad refusal", role: "alert" });
  refusal.append(...words);
  form.append(refusal);
  refusal.scrollIntoView({ block: "nearest" });
}

async function reasonOf(answer) {
  if (answer.status === 401) {
    const signIn = Object.assign(document.createElement("a"), { href: location.href, textContent: "Sign in again" });
    signIn.addEventListener("click", (event) => {
      event.preventDefault(); // A link to this very page would only jump to its anchor.
      location.reload();
    });
    return ["Nothing was saved, since your sign-in has ended. ", signIn, ", and what you typed will still be here."];
  }
  const text = await answer.text();
  if (answer.headers.get("Content-Type")?.startsWith("text/plain")) return [text];
  const page = new DOMParser().parseFromString(text, "text/html");
  return [page.querySelector("[role=alert]:not([hidden])")?.textContent || `The server refused this (${answer.status}).`];
}

// A reload keeps the scroll position and what is unfolded, and leaves no outdated page for Back to return to.
function goTo(url) {
  const here = document.querySelector("[data-path]")?.dataset.path ?? location.pathname;
  if (url.pathname !== here || url.hash) return location.assign(url);
  history.replaceState(history.state, "", url.pathname + url.search + location.hash);
  location.reload();
}

// Gives false if the page stays.
async function send(form, button) {
  const action = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
  const body = new URLSearchParams(new FormData(form, button));
  try {
    const answer = await fetch(action, { method: "POST", body, headers: HEADERS });
    if (!answer.ok) {
      tell(form, ...(await reasonOf(answer)));
      return false;
    }
    // What was typed while the answer was on its way is not saved, and so stays a draft.
    const isAllSaved = `${new URLSearchParams(new FormData(form, button))}` === `${body}`;
    for (const key of [isAllSaved && form.dataset.draft, form.dataset.dropsDraft]) if (key) dropDraft(key);
    goTo(new URL(answer.headers.get("Location") ?? "", location.href));
    return true;
  } catch {
    tell(form, "The viewer does not answer, so this may not have been saved. Try again.");
    return false;
  }
}

async function onSubmit(event) {
  if (event.target.getAttribute("method") !== "post") return;
  if (event.target.matches("#sign-out")) {
    if (!dropEveryDraft()) event.preventDefault();
    return;
  }
  event.preventDefault();
  if (isSending) return;
  isSending = true;
  const isLeaving = await send(event.target, event.submitter);
  // The reader may yet stay, by stopping the browser.
  if (isLeaving) setTimeout(() => (isSending = false), 2000);
  else isSending = false;
}

// A link that is shared should hold only what was asked.
function leaveOutEmptyFields({ formData }) {
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
}

export function sendForms() {
  document.addEventListener("submit", onSubmit);
  for (const form of document.querySelectorAll("form:not([method=post])")) {
    form.addEventListener("formdata", leaveOutEmptyFields);
  }
  // A page that the browser kept whole for Back would show a grade, a notice or a draft as it was then.
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}
