// Narrows the list as one types.

import { request } from "./catalogue_dialogs.js";

const form = document.getElementById("narrow");
let timer;
let latest;

async function narrow() {
  const url = (latest = `${location.pathname}?${new URLSearchParams(new FormData(form))}`);
  history.replaceState(null, "", url);
  const offers = (await request(`${url}&typing=1`))?.getElementById("offers");
  if (offers && url === latest) document.getElementById("offers").replaceWith(offers);
}

form?.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(narrow, 120);
});
