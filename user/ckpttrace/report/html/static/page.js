// Sets up the tabs and the sortable tables, and draws each chart when it first becomes visible.

function openTab(tab, scroll = false) {
  const group = tab.parentElement;
  for (const each of group.querySelectorAll(":scope > [data-tab]")) each.hidden = each !== tab;
  for (const button of group.querySelectorAll(":scope > nav button")) button.ariaPressed = String(button.value === tab.id);
  if (scroll) group.scrollIntoView();
}

function makeTabs(group) {
  const tabs = [...group.querySelectorAll(":scope > [data-tab]")];
  if (tabs.length < 2) return;
  const buttons = tabs.map((tab) => Object.assign(element("button", "", tab.dataset.tab), { value: tab.id, onclick: () => openTab(tab) }));
  group.prepend(element("nav", "", ...buttons));
  openTab(tabs.find((tab) => "chosen" in tab.dataset) ?? tabs[0]);
}

/** A click sorts by the column: largest first, then smallest first, then as it was. Unknowns stay last. */
function makeSortable(table) {
  const rows = [...table.tBodies[0].rows];
  const headers = [...table.tHead.rows[0].cells];
  const sort = (header, column) => {
    const texts = new Map(rows.map((row) => [row, row.cells[column].textContent.trim()]));
    const numeric = !header.classList.contains("left");
    const value = (row) => (numeric ? quantity(texts.get(row)) : texts.get(row) || null);
    const cycle = numeric ? ["descending", "ascending", null] : ["ascending", "descending", null];
    const order = cycle[(cycle.indexOf(header.ariaSort) + 1) % cycle.length];
    const compare = (a, b) => (numeric ? value(a) - value(b) : value(a).localeCompare(value(b), "en", { numeric: true }));
    const known = rows.filter((row) => value(row) !== null).sort((a, b) => (order === "ascending" ? compare(a, b) : compare(b, a)));
    for (const each of headers) each.ariaSort = each === header ? order : null;
    table.tBodies[0].append(...(order ? [...known, ...rows.filter((row) => value(row) === null)] : rows));
  };
  headers.forEach((header, column) => {
    if (!header.textContent) return;
    header.replaceChildren(Object.assign(element("button", "", header.textContent), { onclick: () => sort(header, column) }));
  });
}

function linkCheckpoint(cell) {
  const tab = document.getElementById(`checkpoint-${cell.textContent.trim()}`);
  if (tab) cell.replaceChildren(Object.assign(element("a", "", cell.textContent), { href: `#${tab.id}`, onclick: () => openTab(tab) }));
}

function drawWhenShown(box, spec) {
  const draw = { scatter: drawScatter, line: drawLine, histogram: drawHistogram, timeline: (...given) => (box.timeline = new Timeline(...given)) };
  const observer = new ResizeObserver(() => {
    if (!box.clientWidth) return;
    observer.disconnect();
    // Drawing changes the box's size, which an observer may not do.
    requestAnimationFrame(() => draw[spec.type](box, spec));
  });
  observer.observe(box);
}

document.querySelectorAll(".tabs").forEach(makeTabs);
document.querySelectorAll("table.sortable").forEach(makeSortable);
document.querySelectorAll("#checkpoints td:first-child").forEach(linkCheckpoint);
const specs = JSON.parse(document.getElementById("charts").textContent);
for (const box of document.querySelectorAll("[data-chart]")) drawWhenShown(box, specs[box.dataset.chart]);
addEventListener("keydown", (event) => {
  if (event.key === "Escape") for (const box of document.querySelectorAll(".timeline")) box.timeline?.closePopup();
});
