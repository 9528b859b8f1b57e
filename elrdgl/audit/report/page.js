// Makes each list sortable and searchable. Cells are only ever read as text.
const collator = new Intl.Collator(undefined, { numeric: true });

for (const section of document.querySelectorAll(".searchable")) {
  const body = section.querySelector("tbody"), rows = [...body.rows];
  const [input, count] = section.querySelectorAll("input, output");
  const texts = new Map(rows.map(row => [row, [...row.cells].map(cell => cell.textContent.trim())]));

  input.addEventListener("input", () => {
    const wanted = input.value.trim().toLowerCase();
    for (const row of rows) row.hidden = !texts.get(row).some(text => text.toLowerCase().includes(wanted));
    count.textContent = wanted ? `${rows.filter(row => !row.hidden).length} of ${rows.length}` : "";
  });

  const headers = section.querySelectorAll("th");
  headers.forEach((header, column) => header.addEventListener("click", () => {
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of headers) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    // Numbers have a fixed count of decimals, so the collator orders them too.
    const key = row => texts.get(row)[column];
    body.append(...[...rows].sort((a, b) => sign * collator.compare(key(a), key(b))));
  }));
}
