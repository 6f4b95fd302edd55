const all = (selector) => [...document.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const setOpen = (elements, open) => elements.forEach((details) => { details.open = open; });

byId("unfold")?.addEventListener("click", () => setOpen(all(".gate"), true));
byId("fold")?.addEventListener("click", () => setOpen(all(".gate"), false));

function reveal(hash) {
  const target = byId(hash.slice(1));
  for (let inner = target; inner; inner = inner.parentElement) {
    if (inner.tagName === "DETAILS") inner.open = true;
  }
  target?.scrollIntoView();
  target?.focus({ preventScroll: true });
}
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (link) reveal(link.hash);
});
addEventListener("hashchange", () => {
  if (!byId(location.hash.slice(1))?.checkVisibility()) reveal(location.hash);
});
reveal(location.hash);

let folded = [];
addEventListener("beforeprint", () => setOpen(folded = all("details:not([open])"), true));
addEventListener("afterprint", () => setOpen(folded, false));

const box = byId("find");
if (box) {
  const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase().trim();
  const entries = all(".class").map((entry) => [entry, plain(entry.querySelector(".searched").textContent)]);
  const firstFew = 12;
  let matches = [];

  function filter(limit) {
    const query = plain(box.value);
    const isExact = (entry) => plain(entry.querySelector(".name").textContent) === query;
    matches = entries.filter(([, text]) => text.includes(query)).map(([entry]) => entry);
    matches.sort((first, second) => isExact(second) - isExact(first));
    const shown = new Set(matches.slice(0, limit));
    for (const [entry] of entries) {
      entry.classList.toggle("filtered", !shown.has(entry));
      entry.open = query !== "" && shown.has(entry) && (matches.length <= 3 || isExact(entry));
    }
    byId("more").hidden = shown.size === matches.length;
    byId("found").textContent = matches.length
      ? `${shown.size} of ${matches.length.toLocaleString("en")}, the least accurate first`
      : "No class has that name";
  }
  const focusOn = (entry) => entry?.querySelector("summary").focus();

  box.addEventListener("input", () => filter(firstFew));
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    focusOn(matches[0]);
  });
  byId("more").addEventListener("click", () => {
    filter(Infinity);
    focusOn(matches[firstFew]);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === box) return;
    event.preventDefault();
    box.focus();
  });
  filter(firstFew);
}
