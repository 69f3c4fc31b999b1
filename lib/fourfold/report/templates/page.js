"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function save(figure) {
  const drawing = new XMLSerializer().serializeToString(figure.querySelector("svg"));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([drawing], { type: "image/svg+xml" }));
  link.download = `${figure.dataset.name.replace(/\W+/g, "-")}.svg`;
  link.click();
}

// A spreadsheet would run a cell that starts with one of = + - @, so `guard` goes before it.
function asText(cell, guard) {
  const text = cell.textContent.replace(/\s+/g, " ").trim();
  if (/^-[\d.,]+$/.test(text)) return text;
  return text.replace(/^-(?=\d)/, "−").replace(/^(?=[=+\-@]|"\s*[=+\-@])/, guard);
}

// The clipboard gets a bare table for documents, and tab-separated text for everything else.
function copy(table) {
  const rows = [...table.rows].filter((row) => !row.hidden);
  const bare = document.createElement("table");
  if (table.caption) bare.createCaption().textContent = asText(table.caption, "\u2060");
  for (const row of rows) {
    const line = bare.insertRow();
    for (const cell of row.cells) {
      const own = line.appendChild(document.createElement(row.parentNode === table.tHead ? "th" : "td"));
      own.textContent = "\u2003".repeat(cell.matches(".level")) + asText(cell, "\u2060");
      own.colSpan = cell.colSpan;
    }
  }
  const tabbed = (cell) => asText(cell, "'") + "\t".repeat(cell.colSpan - 1);
  addEventListener("copy", (event) => {
    event.clipboardData.setData("text/html", bare.outerHTML);
    event.clipboardData.setData("text/plain", rows.map((row) => [...row.cells].map(tabbed).join("\t")).join("\n"));
    event.preventDefault();
  }, { once: true });
  return document.execCommand("copy"); // navigator.clipboard is missing on pages served by plain HTTP
}

addEventListener("click", ({ target }) => {
  if (target.matches(".save")) save(target.closest("figure"));
  if (target.matches(".copy")) {
    target.textContent = copy(target.parentNode.querySelector("table")) ? "Copied" : "Could not copy";
    setTimeout(() => (target.textContent = "Copy table"), 1500);
  }
  const finding = target.closest("a[href^='#finding-']");
  if (finding) document.querySelector(finding.hash).open = true;
});

addEventListener("beforeprint", () => {
  const closed = all("details:not([open])");
  closed.forEach((each) => (each.open = true));
  addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)), { once: true });
});

// A cell with data-value sorts by that number, and last if it is empty; any other by its text.
function compare(one, other, sign) {
  const [x, y] = [one.dataset.value, other.dataset.value];
  if (x === undefined) return sign * one.textContent.localeCompare(other.textContent);
  if (x === "" || y === "") return (x === "") - (y === "");
  return sign * ((+x > +y) - (+x < +y));
}

for (const browser of all(".browser")) {
  const body = browser.querySelector("tbody");
  const rows = [...body.rows];
  const headings = all("thead th", browser);
  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    headings.forEach((each) => each.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    body.append(...[...rows].sort((x, y) => compare(x.cells[column], y.cells[column], sign)));
  }));
  browser.querySelector("input").addEventListener("input", ({ target }) => {
    const words = target.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const shown = all("td:not([data-value])", row).map((cell) => cell.textContent);
      const text = [...shown, ...all("[title]", row).map((each) => each.title)].join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    const left = rows.filter((row) => !row.hidden).length;
    browser.querySelector("output").value = target.value ? `${left} of ${rows.length}` : "";
  });
}
