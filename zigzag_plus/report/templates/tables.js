// Makes the tables sort, filter, fold and grow by pages.
const byName = new Intl.Collator("en", { numeric: true }).compare;

function detailsOf(row) {
  const details = document.createElement("tr");
  const cell = details.insertCell();
  cell.colSpan = row.cells.length;
  cell.append(document.getElementById(`details-${row.dataset.key}`).content.cloneNode(true));
  // The page holds a segment's nest once, however many layers show it.
  for (const nest of cell.querySelectorAll("[data-nest-of]")) {
    nest.append(document.getElementById(`details-${nest.dataset.nestOf}`).content.querySelector("pre").textContent);
  }
  return details;
}

const isOpen = (row) => row.querySelector(".opener")?.getAttribute("aria-expanded") === "true";
const setOpen = (row, open) => row.querySelector(".opener")?.setAttribute("aria-expanded", open);

// On the page of a sweep, a row counts as marked only for the choices of "Show" that it belongs to.
const isMarked = (row) =>
  row.matches(".marked") && (!scope || (row.dataset.views?.split(" ").includes(String(scope.selectedIndex)) ?? true));

function sortRows(rows, heading) {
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
}

// Shades the cells of `shown` by their share of the largest in `rows`.
function shade(shown, rows) {
  for (const { cellIndex } of shown[0]?.querySelectorAll("td[style]") ?? []) {
    const value = (row) => Number(row.cells[cellIndex].dataset.value);
    const largest = rows.reduce((most, row) => Math.max(most, value(row)), 0) || 1;
    for (const row of shown) row.cells[cellIndex].style.setProperty("--bar", `${100 * value(row) / largest}%`);
  }
}

// Returns a function that brings the row with a key into view. A row of sums stands for its parts, and opens to them.
function animate(section) {
  const body = section.querySelector("tbody");
  const rows = [...body.rows];
  const sums = new Map(rows.filter((row) => row.matches(".sum")).map((row) => [row.dataset.key, row]));
  const sumOf = (row) => sums.get(row.dataset.partOf);
  const [search, onlyMarked, unfolded, count, more] =
    ["[type=search]", ".only-marked", ".unfolded", "output", ".more"].map((part) => section.querySelector(part));
  let limit = Number(section.dataset.page), texts;

  // The rows that the controls ask for. Where a sum is not among them, its parts may be.
  function chosen() {
    const query = search?.value.trim();
    if (query) texts ??= new Map(rows.map((row) => [row, searchable([...row.cells].map((cell) => cell.textContent))]));
    const isFound = query && matcher(query, [...texts.values()]);
    const matching = new Set(rows.filter((row) =>
      (!query || isFound(texts.get(row))) && (!onlyMarked?.checked || isMarked(row)) && !(unfolded?.checked && row.matches(".sum"))));
    return [...matching].filter((row) => !matching.has(sumOf(row)));
  }

  function show() {
    const all = chosen(), page = all.slice(0, limit);
    for (const row of page) row.classList.remove("part");
    const shown = page.flatMap((row) => {
      const parts = row.matches(".sum") && isOpen(row) ? rows.filter((each) => sumOf(each) === row) : [];
      for (const part of parts) part.classList.add("part");
      return [row, ...parts];
    });
    for (const row of shown) row.hidden = false;
    if (sums.size) shade(shown, all);
    const focused = document.activeElement;
    body.replaceChildren(...shown.flatMap((row) => (isOpen(row) && !row.matches(".sum") ? [row, detailsOf(row)] : [row])));
    focused.focus({ preventScroll: true });
    more.hidden = all.length <= limit;
    if (count) count.value = `${page.length.toLocaleString("en")} of ${all.length.toLocaleString("en")} rows`;
  }

  section.addEventListener("input", show);
  scope?.addEventListener("change", show);
  section.addEventListener("click", ({ target }) => {
    const [heading, opened] = [target.closest("th"), target.closest(".opener")?.closest("tr")];
    if (heading) {
      sortRows(rows, heading);
      for (const row of rows) setOpen(row, false);
    }
    if (opened) setOpen(opened, !isOpen(opened));
    if (target === more) limit *= 4;
    if (heading || opened || target === more) show();
  });
  show();
  return (key) => {
    const row = rows.find((each) => each.dataset.key === String(key));
    if (!row) return;
    if (search) search.value = "";
    if (onlyMarked) onlyMarked.checked = false;
    const entry = (!unfolded?.checked && sumOf(row)) || row;
    limit = Math.max(limit, chosen().indexOf(entry) + 10);
    for (const each of [entry, row]) setOpen(each, true);
    for (const each of rows) each.classList.toggle("found", each === row);
    show();
    // At the top, so that its details below it are in view too.
    row.scrollIntoView({ block: row.querySelector(".opener") ? "start" : "center" });
  };
}

let finders;
function showRow(key) {
  for (const find of finders) find(key);
}

function startTables() {
  finders = [...document.querySelectorAll("section.table")].map(animate);
}
