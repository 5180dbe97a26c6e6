// The pages work without this. It adds live figures, confirmations and a shortcut.
"use strict";

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.querySelector("[data-all]")?.addEventListener("change", ({ target }) => {
  for (const box of target.form.querySelectorAll("[name=id]")) box.checked = target.checked;
});

document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    document.getElementById("find")?.focus();
  }
});

async function refresh(live) {
  // Replacing what has the focus would throw out a keyboard's user.
  if (!document.hidden && !live.contains(document.activeElement)) {
    try {
      const response = await fetch(location.href);
      if (response.redirected) return location.reload();
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      live.replaceChildren(...page.querySelector("[data-live]").childNodes);
      live.classList.remove("stale");
    } catch {
      live.classList.add("stale");
    }
  }
  setTimeout(refresh, 2000, live);
}

for (const live of document.querySelectorAll("[data-live]")) setTimeout(refresh, 2000, live);
