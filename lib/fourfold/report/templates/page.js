"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Charts are drawn as they come into view, so that a page with hundreds of them opens at once.
const figures = JSON.parse(document.getElementById("figures")?.textContent ?? "[]");
const config = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["resetScale2d", "toImage"]],
  toImageButtonOptions: { format: "svg", filename: "fourfold" },
};

function draw(chart) {
  if (chart.data) return;
  const { data, layout } = figures[chart.dataset.figure];
  Plotly.newPlot(chart, data, layout, config);
  chart.on("plotly_click", ({ points }) => reveal(`finding-${points[0].customdata}`));
}

function reveal(id) {
  const finding = document.getElementById(id);
  if (!finding) return;
  finding.open = true;
  finding.scrollIntoView();
}

const watcher = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "400px" },
);
all(".chart").forEach((chart) => watcher.observe(chart));

addEventListener("beforeprint", () => {
  const closed = all("details:not([open])");
  closed.forEach((each) => (each.open = true));
  all(".chart").forEach(draw);
  for (const svg of all(".main-svg")) {
    svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
  }
  addEventListener("afterprint", () => {
    closed.forEach((each) => (each.open = false));
    all(".main-svg").forEach((svg) => svg.removeAttribute("viewBox"));
  }, { once: true });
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
