// Follows links and sends forms without leaving the page. The server renders, and so escapes, all that is shown.

const dialog = document.body.appendChild(document.createElement("dialog"));
let changed = false; // By a form in the dialog, so that the page behind it is out of date.

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export function notify(text, tone) {
  document.querySelector(".notice")?.remove();
  if (!text) return;
  const notice = element("div", { className: `banner notice ${tone}`, role: "status" }, element("div", {}, text));
  if (dialog.open) return dialog.querySelector(".heading").after(notice);
  notice.classList.add("toast");
  notice.append(element("button", { className: "plain", onclick: () => notice.remove() }, "Dismiss"));
  document.body.append(notice);
}

// The page that answers, or null after saying why there is none.
export async function request(url, body) {
  try {
    const answer = await fetch(url, { method: body ? "POST" : "GET", body, headers: { Accept: "text/html, application/json" } });
    if (new URL(answer.url).pathname.endsWith("/sign-in")) location.reload();
    else if (answer.ok) return new DOMParser().parseFromString(await answer.text(), "text/html");
    else notify((await answer.json()).error, "error");
  } catch {
    notify("The console did not answer. Reload the page to see whether that was done.", "error");
  }
  return null;
}

export function show(page) {
  const sheet = page.querySelector(".sheet");
  if (sheet) {
    dialog.replaceChildren(sheet);
    dialog.ariaLabel = sheet.querySelector("h1").textContent;
    if (!dialog.open) dialog.showModal();
    sheet.querySelector("[autofocus]")?.focus();
  } else {
    changed = false;
    dialog.close();
    replaceParts(page);
  }
  const notice = page.querySelector("main > [role=status]");
  notify(notice?.textContent, notice?.classList.contains("error") ? "error" : "done");
}

function replaceParts(page) {
  for (const part of document.querySelectorAll("[data-part]")) part.replaceWith(page.getElementById(part.id) ?? part);
  document.dispatchEvent(new Event("parts"));
}

async function follow(control, url, body) {
  control.ariaBusy = "true";
  const page = await request(url, body);
  control.ariaBusy = null;
  if (!page) return;
  changed ||= Boolean(body) && dialog.open;
  show(page);
}

dialog.addEventListener("close", async () => {
  if (dialog.open) return;
  dialog.replaceChildren();
  const page = changed && (await request(location.href));
  changed = false;
  if (page) replaceParts(page);
});

// A dialog's address, opened by itself, is an ordinary page.
if (document.querySelector("[data-part]")) {
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-dialog], a[data-close]");
    if (!link || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if ("close" in link.dataset) dialog.close();
    else follow(link, link.href);
  });

  // On the window, so after console.js has asked its question and turned a double click away.
  window.addEventListener("submit", async (event) => {
    const { target: form, submitter } = event;
    if (event.defaultPrevented || !("fetch" in form.dataset)) return;
    event.preventDefault();
    const url = submitter.getAttribute("formaction") ?? form.getAttribute("action");
    await follow(submitter, url, new URLSearchParams(new FormData(form, submitter)));
    delete form.dataset.busy;
  });
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const text = target.closest(".file").querySelector("pre");
  getSelection().selectAllChildren(text); // Over plain HTTP there is no clipboard to write to.
  await navigator.clipboard?.writeText(text.textContent).then(() => (target.textContent = "Copied"), () => {});
});
