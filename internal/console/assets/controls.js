// Conveniences for forms and the keyboard. Every page works without them.

document.documentElement.classList.add("scripted");
const main = document.querySelector("main");

document.addEventListener("click", async ({ target }) => {
  for (const menu of document.querySelectorAll(".side details[open]")) menu.open = menu.contains(target);
  const button = target.closest("[data-copy]");
  if (!button) return;
  const copied = await navigator.clipboard?.writeText(button.dataset.copy).then(() => true, () => false);
  button.classList.toggle("copied", copied === true);
  setTimeout(() => button.classList.remove("copied"), 1500);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Escape") {
    for (const menu of document.querySelectorAll(".side details[open]")) menu.open = false;
  } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.target.form?.querySelector("button[value=plan]")?.click();
  }
});

// A form is sent once, however slow its answer.
document.addEventListener("submit", (event) => {
  if (event.target.hasAttribute("aria-busy")) event.preventDefault();
  else if (event.target.method === "post") event.target.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => {
  for (const form of document.forms) form.removeAttribute("aria-busy");
});

// A plan holds only for the form that it was made from. The server checks that too.
document.querySelector("[data-proposal]")?.addEventListener("input", ({ target, currentTarget: form }) => {
  const apply = form.querySelector("button[value=apply]");
  if (!apply || target.name === "allow") return;
  apply.disabled = true;
  form.classList.add("outdated");
  form.querySelector("[data-outdated]").textContent = "The form has changed. Plan again first.";
  form.querySelector("button[value=plan]").classList.add("primary");
});

// A grid is one stop for Tab, and the arrow keys move within it.
function rove() {
  for (const grid of document.querySelectorAll("[data-roving]")) {
    const stop = grid.querySelector(":focus") ?? grid.firstElementChild;
    for (const cell of grid.children) cell.tabIndex = cell === stop ? 0 : -1;
  }
}
main.addEventListener("patched", rove);
main.addEventListener("keydown", (event) => {
  const cells = [...(event.target.closest("[data-roving]")?.children ?? [])];
  const across = cells.filter((cell) => cell.offsetTop === cells[0].offsetTop).length;
  const by = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (!cells.length || !by) return;
  event.preventDefault();
  cells[cells.indexOf(event.target) + by]?.focus();
  rove();
});
rove();

function numberLines(editor) {
  const gutter = document.querySelector(".gutter");
  const mostLines = 20_000;
  const count = () => {
    const lines = Math.min(editor.value.split("\n").length, mostLines);
    while (gutter.childElementCount > lines) gutter.lastElementChild.remove();
    for (let line = gutter.childElementCount + 1; line <= lines; line++) {
      gutter.appendChild(document.createElement("div")).textContent = line;
    }
  };
  editor.addEventListener("input", count);
  editor.addEventListener("scroll", () => (gutter.scrollTop = editor.scrollTop));
  count();
  for (const line of editor.dataset.faults.split(" ")) gutter.children[line - 1]?.classList.add("bad");

  const reveal = (line) => (editor.scrollTop = (line - 5) * gutter.firstElementChild.offsetHeight);
  const links = document.querySelectorAll("[data-line]");
  if (links.length) reveal(links[0].dataset.line);
  for (const link of links) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const lines = editor.value.split("\n").slice(0, link.dataset.line);
      const end = lines.join("\n").length;
      editor.focus();
      editor.setSelectionRange(Math.min(end - lines.at(-1).length + Number(link.dataset.column) - 1, end), end);
      reveal(link.dataset.line);
    });
  }
}

const editor = document.getElementById("manifest");
if (editor) numberLines(editor);
