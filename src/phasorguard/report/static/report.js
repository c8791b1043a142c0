// The report of a recording: its list of findings, the open one, and the overview.
const PAGE_ROWS = 100, PRINTED = 10;
const table = byId("findings"), rows = [...(table?.tBodies[0].rows ?? [])];
const details = JSON.parse(byId("details")?.text ?? "{}");
const detailOf = (row) => unpacked(details[row.dataset.number]).json();
let most = PAGE_ROWS, opened = null, toPrint = [];

function describe(holder, { html, chart, modes }) {
  Figure.release(holder);
  // The template escaped this text, and the page's policy lets no other script run.
  holder.innerHTML = html;
  if (chart) new Figure(holder.querySelector(".waveform")).showTraces(chart);
  showCompasses(holder.querySelector(".compasses"), modes);
}

async function open(row, reveal) {
  opened?.removeAttribute("aria-current");
  (opened = row).ariaCurrent = true;
  const [detail] = await Promise.all([detailOf(row), libraryLoaded]);
  if (row !== opened) return;
  describe(byId("detail"), detail);
  if (reveal) {
    history.replaceState(null, "", `#finding-${row.dataset.number}`);
    byId("detail").firstElementChild.scrollIntoView({ block: "nearest" });
  }
  await preparePrinting();
}

// Printing cannot wait for unpacking, so the first findings of the list are kept ready.
async function preparePrinting() {
  const chosen = new Set([opened, ...rows.filter((row) => !row.hidden).slice(0, PRINTED)]);
  toPrint = await Promise.all([...chosen].filter(Boolean).map(detailOf));
}

function list() {
  const { least, kind, words } = Object.fromEntries(new FormData(byId("filters")));
  const wanted = words.toLowerCase().split(/\s+/);
  let count = 0;
  for (const row of rows) {
    const text = `${row.textContent} ${row.dataset.pmus}`.toLowerCase();
    row.hidden = row.dataset.rank < least || (kind && row.dataset.kind !== kind) || !wanted.every((word) => text.includes(word));
    row.classList.toggle("beyond", !row.hidden && ++count > most);
  }
  byId("shown").textContent = `${count.toLocaleString("en")} of ${rows.length.toLocaleString("en")} match.`;
  byId("more").hidden = count <= most;
  preparePrinting();
}

function sortBy(heading) {
  const way = { ascending: "descending", descending: "ascending" }[heading.ariaSort] ?? heading.dataset.first ?? "ascending";
  table.querySelector("[aria-sort]").removeAttribute("aria-sort");
  heading.ariaSort = way;
  const order = new Intl.Collator("en", { numeric: true }).compare;
  rows.sort((...pair) => {
    const [a, b] = pair.map((row) => row.cells[heading.cellIndex]);
    return (way === "ascending" ? 1 : -1) * (a.dataset.key ? a.dataset.key - b.dataset.key : order(a.textContent, b.textContent));
  });
  table.tBodies[0].append(...rows);
  list();
}

const numbered = (number) => rows.find((row) => row.dataset.number === String(number));
const linked = () => numbered(location.hash.replace("#finding-", ""));

if (table) {
  Object.assign(byId("filters"), { oninput: list, onsubmit: () => false });
  byId("more").onclick = () => list((most += 5 * PAGE_ROWS));
  table.tHead.onclick = ({ target }) => target.closest("th") && sortBy(target.closest("th"));
  table.tBodies[0].onclick = ({ target }) => target.closest("tr") && open(target.closest("tr"), true);
  addEventListener("hashchange", () => linked() && open(linked(), true));
  addEventListener("beforeprint", () => {
    const printed = byId("printed"), all = toPrint.length === rows.length;
    Figure.release(printed);
    printed.replaceChildren(element("h2", [all ? "Each finding" : "The open finding, and the first of the list"]));
    toPrint.forEach((detail) => describe(printed.appendChild(element("div")), detail));
    unfold();
  });
  list();
  await open(linked() ?? rows[0], linked());
}

if (byId("overview")) {
  const [{ traces, chances }] = await Promise.all([unpacked(byId("overview-data").text).json(), libraryLoaded]);
  const plot = await new Figure(byId("overview")).showTraces(traces);
  plot.on("plotly_click", ({ points: [{ customdata }] }) => customdata && open(numbered(customdata), true));
  if (chances) {
    const classifier = byId("classifier"), figure = new Figure(classifier.lastElementChild);
    const draw = () => figure.showTraces(chances);
    Object.assign(classifier, { hidden: false, ontoggle: draw });
    addEventListener("beforeprint", draw);
  }
}
document.body.dataset.ready = performance.now();
