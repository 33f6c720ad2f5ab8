// Sets up the tabs, the links and the sortable tables, and draws each chart when it first becomes visible.

const MOST_BUTTONS = 12;

function makeTabs(group) {
  const tabs = [...group.querySelectorAll(":scope > [data-tab]")];
  if (tabs.length < 2) return;
  const many = tabs.length > MOST_BUTTONS;
  const choices = tabs.map((tab) => Object.assign(element(many ? "option" : "button", "", tab.dataset.tab), { value: tab.id }));
  const nav = element("nav", "", ...(many ? [Object.assign(element("select", "", ...choices), { ariaLabel: "Show" })] : choices));
  nav.addEventListener(many ? "change" : "click", ({ target }) => target.value && openTab(target.value));
  group.prepend(nav);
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
  const id = `checkpoint-${cell.textContent.trim()}`;
  if (document.getElementById(id)) cell.replaceChildren(Object.assign(element("a", "", cell.textContent), { href: `#${id}` }));
}

function drawWhenShown(box, spec) {
  const timeline = () => {
    const place = [...document.querySelectorAll(".timeline")].indexOf(box);
    box.timeline = new Timeline(box, spec, `zoom${place ? place + 1 : ""}`);
  };
  const draw = { scatter: drawScatter, line: drawLine, histogram: drawHistogram, timeline };
  const observer = new ResizeObserver(() => {
    if (!box.clientWidth) return;
    observer.disconnect();
    // Drawing changes the box's size, which an observer may not do.
    requestAnimationFrame(() => draw[spec.type](box, spec));
  });
  observer.observe(box);
}

/** A link to a checkpoint keeps the zoom, and a finding's button shows its period. */
function followClick(event) {
  const [link, zoom] = ['a[href^="#checkpoint-"]', "button.zoom"].map((selector) => event.target.closest(selector));
  if (!(link || zoom) || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (link) return visit(link.hash.slice(1));
  const box = document.querySelector(".timeline");
  box.timeline.zoomTo(Number(zoom.dataset.start), Number(zoom.dataset.seconds));
  box.parentElement.scrollIntoView();
  box.focus({ preventScroll: true });
}

/** The printer lays the page out before any observer hears of its width, so the charts are told first. */
function setPrinting(printing) {
  document.body.classList.toggle("printing", printing);
  for (const fit of fitters) fit();
}

document.querySelectorAll(".tabs").forEach(makeTabs);
document.querySelectorAll("table.sortable").forEach(makeSortable);
document.querySelectorAll("#checkpoints td:first-child").forEach(linkCheckpoint);
followAddress();
const specs = JSON.parse(document.getElementById("charts").textContent);
for (const box of document.querySelectorAll("[data-chart]")) drawWhenShown(box, specs[box.dataset.chart]);
// The charts take their room in the second frame.
const opensOn = address().has("zoom") ? document.querySelector(".timeline") : tabInAddress();
if (opensOn) requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(() => opensOn.parentElement.scrollIntoView())));
addEventListener("popstate", followAddress);
addEventListener("click", followClick);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
addEventListener("keydown", (event) => {
  if (event.key === "Escape") for (const box of document.querySelectorAll(".timeline")) box.timeline?.band.closePopup();
});
