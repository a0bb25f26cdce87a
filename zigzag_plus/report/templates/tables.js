const byName = new Intl.Collator("en", { numeric: true }).compare;

function setOpen(row, open) {
  const opener = row.querySelector(".opener");
  if (!opener || opener.getAttribute("aria-expanded") === String(open)) return;
  opener.setAttribute("aria-expanded", open);
  if (!open) return row.nextElementSibling.remove();
  const details = document.createElement("tr");
  const cell = details.insertCell();
  cell.colSpan = row.cells.length;
  cell.append(document.getElementById(`details-${row.dataset.key}`).content.cloneNode(true));
  // The page holds a segment's nest once, however many layers show it.
  for (const nest of cell.querySelectorAll("[data-nest-of]")) {
    nest.append(document.getElementById(`details-${nest.dataset.nestOf}`).content.querySelector("pre").textContent);
  }
  row.after(details);
}

// On the page of a sweep, a row counts as marked only for the choices of "Show" that it belongs to.
const isMarked = (row) =>
  row.matches(".marked") && (!scope || (row.dataset.views?.split(" ").includes(String(scope.selectedIndex)) ?? true));

// Makes a table sort, filter and grow by pages. Returns a function that brings a row into view.
function animate(section) {
  const body = section.querySelector("tbody");
  const rows = [...body.rows];
  const [search, onlyMarked, count, more] =
    ["[type=search]", "[type=checkbox]", "output", ".more"].map((part) => section.querySelector(part));
  const page = Number(section.dataset.page);
  let limit = page, texts;

  function show() {
    const query = search?.value.trim();
    if (query) texts ??= new Map(rows.map((row) => [row, searchable([...row.cells].map((cell) => cell.textContent))]));
    const isFound = query && matcher(query, [...texts.values()]);
    let matches = 0;
    for (const row of rows) {
      const match = (!query || isFound(texts.get(row))) && (!onlyMarked?.checked || isMarked(row));
      row.hidden = !match || ++matches > limit;
      if (row.hidden) setOpen(row, false);
    }
    more.hidden = matches <= limit;
    if (count) count.value = `${Math.min(matches, limit).toLocaleString("en")} of ${matches.toLocaleString("en")} rows`;
  }

  function sort(heading) {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const numeric = heading.matches(".figure");
    const keys = new Map(rows.map((row) => {
      const cell = row.cells[heading.cellIndex];
      return [row, numeric ? cell.dataset.value : cell.textContent || undefined];
    }));
    rows.sort((first, second) => {
      const [a, b] = [keys.get(first), keys.get(second)];
      // An empty cell is last in both directions.
      if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
      return sign * (numeric ? a - b : byName(a, b));
    });
    for (const row of rows) setOpen(row, false);
    body.replaceChildren();
    for (const row of rows) body.append(row);
    show();
  }

  section.addEventListener("input", show);
  scope?.addEventListener("change", show);
  section.addEventListener("click", ({ target }) => {
    if (target.closest("th")) sort(target.closest("th"));
    if (target.matches(".opener")) setOpen(target.closest("tr"), target.getAttribute("aria-expanded") === "false");
    if (target === more) {
      limit *= 4;
      show();
    }
  });
  show();
  return (key) => {
    const row = rows.find((each) => each.dataset.key === String(key));
    if (!row) return;
    for (const input of section.querySelectorAll("input")) [input.value, input.checked] = ["", false];
    limit = Math.max(limit, rows.indexOf(row) + 10);
    show();
    setOpen(row, true);
    section.querySelector(".found")?.classList.remove("found");
    row.classList.add("found");
    row.scrollIntoView({ block: "center" });
  };
}

const finders = [...document.querySelectorAll("section.table")].map(animate);
function showRow(key) {
  for (const find of finders) find(key);
}
