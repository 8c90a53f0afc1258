// Small comforts. The pages for messages and deliveries work without them.

document.addEventListener("click", (event) => {
  if (event.target.closest("[data-back]")) history.back();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  const question = event.submitter?.dataset.confirm;
  // A double click must not send a delivery twice.
  if (form.dataset.busy || (question && !confirm(question))) return event.preventDefault();
  if (form.method === "post" && !event.submitter?.hasAttribute("data-download")) {
    form.dataset.busy = "yes";
    event.submitter?.setAttribute("aria-busy", "true");
  }
});

// Going back shows the page as it was left.
window.addEventListener("pageshow", () => {
  for (const form of document.forms) delete form.dataset.busy;
  for (const button of document.querySelectorAll("[aria-busy]")) button.removeAttribute("aria-busy");
});

for (const form of document.querySelectorAll("form[data-bulk]")) {
  const boxes = [...form.querySelectorAll("input[name=id]")];
  const page = form.querySelector("[data-page]");
  const all = form.querySelector("input[name=all]");
  const update = () => {
    const count = boxes.filter((box) => box.checked).length;
    page.checked = count === boxes.length;
    form.querySelector("[data-count]").textContent = all?.checked ? "All selected" : `${count} selected`;
    for (const button of form.querySelectorAll("button")) button.disabled = !count;
  };
  form.addEventListener("change", ({ target }) => {
    if (target === page || target === all) for (const box of boxes) box.checked = target.checked;
    if (all && !target.checked) all.checked = false;
    update();
  });
  update();
}

for (const select of document.querySelectorAll("form[data-live] select")) {
  select.addEventListener("change", () => select.form.requestSubmit());
}

// A page that shows work under way follows it, unless the person is in the middle of something.
const follow = document.querySelector("[data-follow]");
if (follow) {
  const timer = setTimeout(() => location.reload(), follow.dataset.follow * 1000);
  document.addEventListener("input", () => clearTimeout(timer));
}
