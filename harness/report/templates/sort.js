// A click on a header sorts by each entry's first number. Entries without one go last, in the order of their text.
const number = (text) => parseFloat(text.replace(/^< |,/g, ""));
for (const header of document.querySelectorAll("thead th")) {
  const button = document.createElement("button");
  button.append(...header.childNodes);
  header.append(button);
  button.onclick = () => {
    const body = header.closest("table").tBodies[0];
    const text = (row) => row.cells[header.cellIndex].textContent;
    const numeric = [...body.rows].some((row) => !isNaN(number(text(row))));
    const sign = { ascending: -1, descending: 1 }[header.getAttribute("aria-sort")] ?? (numeric ? -1 : 1);
    for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const order = (a, b) => isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b) || a.localeCompare(b));
    body.append(...[...body.rows].sort((a, b) => order(text(a), text(b))));
  };
}
