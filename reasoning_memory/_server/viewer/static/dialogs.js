// A dialog is written as a popover, which opens with no script. Here it becomes modal, so nothing behind it is reached.

// The second half of a double click would land on whatever the first has uncovered or covered.
function ignoreRestOfDoubleClick() {
  const ignore = (event) => {
    if (event.detail < 2) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", ignore, { capture: true, once: true });
}

function isOnBackdrop(dialog, { target, clientX: x, clientY: y }) {
  const box = dialog.getBoundingClientRect();
  return target === dialog && (x < box.left || x > box.right || y < box.top || y > box.bottom);
}

export function makeModal(dialog) {
  const toggle = () => {
    if (dialog.open) dialog.close();
    else dialog.showModal();
    ignoreRestOfDoubleClick();
  };
  dialog.removeAttribute("popover");
  for (const button of document.querySelectorAll(`[popovertarget="${CSS.escape(dialog.id)}"]`)) {
    button.addEventListener("click", toggle);
  }
  dialog.addEventListener("click", (event) => isOnBackdrop(dialog, event) && toggle());
}
