// Keeps what is typed into a form until it is saved. A form opts in with data-draft="a key for the thing that it edits".
// data-draft-of names that thing on other pages. A field that the server fills with unsaved text has data-saved.

const PREFIX = "reasoning-memory draft ";
const FIELDS = "textarea[name], input[name]:is(:not([type]), [type=text])";

// A tab's own draft comes first, so that two tabs do not overwrite each other's. The shared one outlasts the tab.
const OWN = "sessionStorage";
const SHARED = "localStorage";

// The forms whose text the browser refused to keep, as it does when its storage is full or switched off.
const unkept = new Set();

function read(storage, key) {
  try {
    return JSON.parse(window[storage].getItem(PREFIX + key));
  } catch {
    return null;
  }
}

// Null removes the draft. Gives false if the browser refuses.
function write(storage, key, draft) {
  try {
    if (draft) window[storage].setItem(PREFIX + key, JSON.stringify(draft));
    else window[storage].removeItem(PREFIX + key);
    return true;
  } catch {
    return false;
  }
}

function keysIn(storage) {
  try {
    return Object.keys(window[storage]).filter((name) => name.startsWith(PREFIX)).map((name) => name.slice(PREFIX.length));
  } catch {
    return [];
  }
}

// It leaves a draft that another tab has written since.
export function dropDraft(key) {
  if (JSON.stringify(read(SHARED, key)) === JSON.stringify(read(OWN, key))) write(SHARED, key, null);
  write(OWN, key, null);
  for (const form of unkept) if (form.dataset.draft === key) unkept.delete(form);
}

// For signing out, since whoever signs in next may have another store. Gives false if the reader would rather not.
export function dropEveryDraft() {
  const keys = [...keysIn(OWN), ...keysIn(SHARED)];
  if (keys.length && !confirm("Some text that you typed is not saved, and signing out discards it. Sign out?")) return false;
  for (const key of keys) for (const storage of [OWN, SHARED]) write(storage, key, null);
  return true;
}

// A field's value has only \n for a line break, whatever was stored.
const savedText = (field) => (field.dataset.saved ?? field.defaultValue).replace(/\r\n?/g, "\n");

function keep(form) {
  const key = form.dataset.draft;
  const changed = [...form.querySelectorAll(FIELDS)].filter((field) => field.value !== savedText(field));
  if (!changed.length) return dropDraft(key);
  const draft = {
    of: form.dataset.draftOf ?? document.title,
    url: location.pathname + location.search,
    fields: Object.fromEntries(changed.map((field) => [field.name, { typed: field.value, saved: savedText(field) }])),
  };
  write(OWN, key, draft);
  if (write(SHARED, key, draft)) unkept.delete(form);
  else unkept.add(form);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function noteWithDiscard(className, words, discard) {
  const button = element("button", { type: "button" }, "Discard");
  const note = element("div", { className }, element("span", {}, ...words), button);
  button.addEventListener("click", () => {
    discard();
    note.remove();
  });
  return note;
}

function restore(form) {
  const draft = read(OWN, form.dataset.draft) ?? read(SHARED, form.dataset.draft);
  const fields = [...form.querySelectorAll(FIELDS)];
  const words = ["This text is not saved yet."];
  for (const field of fields) {
    const kept = draft?.fields?.[field.name];
    if (!kept) continue;
    field.value = kept.typed;
    if (savedText(field) && ![kept.saved, kept.typed].includes(savedText(field))) {
      words.push(" The saved one has changed since, and reads: ", element("q", { dir: "auto" }, savedText(field)));
    }
  }
  if (draft) write(OWN, form.dataset.draft, draft);
  keep(form);
  const unsaved = fields.find((field) => field.value !== savedText(field));
  if (!unsaved) return;
  const note = noteWithDiscard("unsaved", words, () => {
    for (const field of fields) field.value = savedText(field);
    dropDraft(form.dataset.draft);
  });
  (unsaved.closest("label") ?? unsaved).after(note);
  for (let fold = form.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

// It shows the text itself, since the page that it was typed on may be gone.
function tellOfDraftsElsewhere(keysHere) {
  for (const key of keysIn(OWN).filter((key) => !keysHere.includes(key))) {
    const draft = read(OWN, key);
    const typed = Object.values(draft?.fields ?? {}).map((field) => field.typed).filter(Boolean).join(" · ");
    if (!typed) continue;
    const words = ["Not saved yet, on ", element("a", { href: draft.url, dir: "auto" }, draft.of), ": "];
    words.push(element("q", { dir: "auto" }, typed));
    document.querySelector("main").prepend(noteWithDiscard("notice unsaved-elsewhere", words, () => dropDraft(key)));
  }
}

export function keepDrafts() {
  const forms = [...document.querySelectorAll("form[data-draft]")];
  forms.forEach(restore);
  tellOfDraftsElsewhere(forms.map((form) => form.dataset.draft));
  document.addEventListener("input", ({ target }) => target.form?.dataset.draft && keep(target.form));
  addEventListener("beforeunload", (event) => unkept.size && event.preventDefault());
}
