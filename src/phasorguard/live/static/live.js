// The live page. It polls the state, and fetches the traces and the log when their versions change.
const POLL_MS = 400, LISTED_PMUS = 100;
const traces = new Figure(byId("traces")), waveform = new Figure(byId("waveform"));
const versions = {}, rows = new Map();
let seen = "", page = 0, pmus = [], listed = [], chosen = null, shown = null;

async function get(path) {
  const answer = await fetch(path, { signal: AbortSignal.timeout(4000) });
  if (answer.status === 404) return null;
  if (!answer.ok) throw new Error(`the monitor answered ${answer.status}`);
  return answer.json();
}

// Nothing is rewritten unless it changes, which would disturb screen readers and selections.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setChildren(node, data, make) {
  const key = JSON.stringify(data);
  if (node.madeFrom !== key) node.replaceChildren(...make(data));
  node.madeFrom = key;
}

const paragraphs = (texts) => texts.filter(Boolean).map((text) => element("p", [text]));
const spaced = (name) => name.replaceAll("_", " ");
const badge = (text, look = text) => text && element("span", [text], { className: `badge ${look}` });
const clockOf = (utc) => `${utc.slice(0, 10)} ${utc.slice(11, 22)}`;

function showHeadline(level, text) {
  if (document.body.dataset.level !== level) document.body.dataset.level = level;
  setText(byId("status"), text);
  setText(document.querySelector("title"), text);
}

function showState(state) {
  showHeadline(state.level, state.text);
  const behind = state.behind_s ? `, ${state.behind_s.toFixed(0)} s behind` : "";
  setText(byId("clock"), state.data_utc ? `Data at ${state.data_utc.slice(11, 19)} UTC${behind}` : "");
  setText(byId("waiting"), `${state.unacknowledged} to acknowledge`);
  setText(byId("notice"), state.notice);
  setChildren(byId("troubles"), state.troubles, paragraphs);
  setChildren(byId("limits"), state.limits ?? [], paragraphs);
  byId("waiting").hidden = !state.unacknowledged;
  byId("notice").hidden = !state.notice;
  byId("troubles").hidden = !state.troubles.length;
  if (!state.traces_version) showNoData();
  const classes = Object.entries(state.classes ?? {}).map(([name, chance]) => [name, Math.round(100 * chance)]);
  setChildren(byId("classes"), classes, () =>
    classes.map(([name, value]) => element("label", [name, element("progress", [], { max: 100, value }), `${value} %`])));
  const modes = (state.modes ?? []).map(([hertz, damping]) => `A mode at ${hertz.toFixed(2)} Hz has ${damping.toFixed(1)} % damping.`);
  setChildren(byId("modes"), modes, paragraphs);
  const counts = Object.entries(state.counts).filter(([, count]) => count);
  setText(byId("counts"), counts.map(([name, count]) => `${spaced(name)} ${count.toLocaleString("en")}`).join(" · "));
}

function showPmus() {
  const counts = new Map(), wanted = byId("pmu-search").value.toLowerCase();
  for (const [, state] of pmus) counts.set(state, (counts.get(state) ?? 0) + 1);
  const found = pmus.filter(([name, state]) => `${name} ${state}`.toLowerCase().includes(wanted));
  const cut = found.length > LISTED_PMUS ? `. The first ${LISTED_PMUS} are listed.` : "";
  setText(byId("pmu-counts"), [...counts].map(([state, count]) => `${count} ${state}`).join(", ") + cut);
  setChildren(byId("pmus"), found.slice(0, LISTED_PMUS), (some) => some.map(([name, state, percent]) => element("tr", [
    element("td", [name], { className: "name" }),
    element("td", [state === "good" ? state : badge(state, "warning")]),
    element("td", [`${percent} %`], { className: "number" }),
  ])));
}

// The last traces stay, greyed, but no PMU may go on being called good.
function showNoData() {
  byId("present").classList.add("stale");
  versions.traces_version = null;
  pmus = pmus.map(([name]) => [name, "unknown", 0]);
  showPmus();
}

async function showPresent() {
  const present = await get("present");
  if (!present.chart) return;
  byId("present").classList.remove("stale");
  pmus = present.pmus;
  showPmus();
  await traces.showTraces(present.chart);
}

function described(alarm) {
  const remarks = [alarm.subtype !== "unknown" && alarm.subtype, alarm.label !== alarm.kind && alarm.label, alarm.corroborated === false && "uncorroborated"].filter(Boolean);
  const utc = alarm.start_utc ?? (alarm.start_s == null && alarm.since_utc);
  const horizon = alarm.verdict === "uncertain" && alarm.horizon_s ? ` (over ${alarm.horizon_s} s)` : "";
  return {
    kind: spaced(alarm.kind) + (remarks.length ? ` (${spaced(remarks.join(", "))})` : ""),
    onset: utc ? `${clockOf(utc)} UTC` : `${alarm.start_s?.toFixed(2)} s`,
    severity: ["tampering", "low_damping"].includes(alarm.kind) ? "warning" : alarm.severity ?? alarm.verdict,
    state: ["merged", "withdrawn", "interrupted"].find((name) => alarm[name]) ?? alarm.state,
    what: (alarm.summary ?? "") + horizon,
  };
}

// A row and its button live as long as the alarm is listed, so that the keyboard keeps its place.
function rowOf(alarm) {
  if (!rows.has(alarm.id)) {
    const cells = [element("td", [element("button", [], { className: "plain opener" })]), element("td"), element("td"), element("td")];
    rows.set(alarm.id, element("tr", [...cells, element("td", [], { className: "long" })], { onclick: () => choose(alarm.id) }));
  }
  const row = rows.get(alarm.id), { onset, severity, kind, state, what } = described(alarm);
  const texts = [kind, state + (alarm.acknowledged_utc ? ", acknowledged" : ""), [what, alarm.pmus?.slice(0, 2).join(", ")].filter(Boolean).join(" · ")];
  setText(row.cells[0].firstChild, onset);
  setChildren(row.cells[1], [severity], () => [badge(severity)].filter(Boolean));
  texts.forEach((text, k) => setText(row.cells[k + 2], text));
  row.className = state;
  return row;
}

async function showLog() {
  const query = () => `log?${new URLSearchParams([...new FormData(byId("filters")), ["page", page]])}`;
  const asked = query(), log = await get(asked);
  if (asked !== query()) return;
  listed = log.alarms;
  const body = byId("alarms"), wanted = listed.map(rowOf), focused = document.activeElement;
  for (const [id, row] of rows) if (!wanted.includes(row) && rows.delete(id)) row.remove();
  wanted.forEach((row, k) => body.children[k] !== row && body.insertBefore(row, body.children[k] ?? null));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  byId("newer").disabled = !page;
  byId("older").disabled = !log.older;
  const notes = [!listed.length && "Nothing in the log matches.", !log.is_whole && "Some old entries are only in findings.jsonl."];
  setText(byId("log-note"), notes.filter(Boolean).join(" "));
  await showAlarm();
}

function facts(alarm) {
  const { onset, severity, kind, state, what } = described(alarm);
  const names = (title, some) => some?.length && `${title}: ${some.slice(0, 40).join(", ")}${some.length > 40 ? " and others" : ""}.`;
  return [element("h3", [badge(severity), ` ${kind} at ${onset}`]), ...paragraphs([
    what,
    alarm.kind === "tampering" && "These PMUs' data is unlike the others', as forged or played-back data would be. Check them before acting on a finding that only they show.",
    alarm.corroborated === false && "Too few other PMUs see it, so it may be local, or false data.",
    alarm.p_stable != null && `The chance of staying in synchronism for ${alarm.p_horizon_s} s is ${alarm.p_stable.toFixed(4)}.`,
    names("PMUs", alarm.members ?? alarm.pmus),
    names("Out at the onset", alarm.pmus_out),
    [
      `State: ${state}.`,
      state === "ended" && alarm.end_s > alarm.start_s && `${alarm.verdict ? "The fault" : "It"} lasted ${(alarm.end_s - alarm.start_s).toFixed(2)} s.`,
      state !== "raised" && alarm.logged_utc && `Last logged at ${clockOf(alarm.logged_utc)} UTC.`,
      alarm.acknowledged_utc && `Acknowledged at ${clockOf(alarm.acknowledged_utc)} UTC.`,
    ].filter(Boolean).join(" "),
  ])];
}

function showFacts(alarm) {
  if (alarm?.id !== shown) {
    // No waveform may stay under another alarm's heading, even if the next request fails.
    Object.assign(byId("waveform"), { hidden: true, madeFrom: null });
    setText(byId("no-waveform"), "");
  }
  shown = alarm?.id;
  for (const [id, row] of rows) row.ariaCurrent = id === shown;
  setChildren(byId("facts"), alarm, () => (alarm ? facts(alarm) : []));
  byId("acknowledge").hidden = !alarm || Boolean(alarm.acknowledged_utc);
}

// Until one is chosen, the first finding of the list is open.
async function showAlarm() {
  const id = chosen, first = listed.find((one) => (id ? one.id === id : "confidence" in one));
  const alarm = first ?? (id && (await get(`alarm/${encodeURIComponent(id)}`)));
  if (id !== chosen) return;
  showFacts(alarm);
  if (!alarm || !("confidence" in alarm)) return;
  const chart = await get(`waveform/${encodeURIComponent(alarm.id)}`).catch(() => undefined);
  if (alarm.id !== shown) return;
  const holder = byId("waveform"), key = JSON.stringify(chart);
  setText(byId("no-waveform"), chart ? "" : chart === null ? "No waveform was kept." : "The waveform could not be fetched.");
  holder.hidden = !chart;
  if (!chart || holder.madeFrom === key) return;
  holder.madeFrom = key;
  await waveform.showTraces({ ...chart, subject: alarm.id });
}

async function choose(id) {
  chosen = id;
  await showAlarm();
  byId("detail").scrollIntoView({ block: "nearest" });
}

async function acknowledge(ids) {
  const query = new URLSearchParams(ids.map((id) => ["id", id]));
  await fetch(`acknowledge?${query}`, { method: "POST", headers: { "X-Phasorguard": "page" } });
  await showLog();
}

function turnTo(number) {
  page = number;
  return showLog();
}

async function poll() {
  try {
    const state = await get(`state?seen=${seen}`);
    seen = Math.ceil(state.clock);
    showState(state);
    for (const [name, show] of [["log_version", showLog], ["traces_version", showPresent]]) {
      if (state[name] && state[name] !== versions[name]) await show();
      versions[name] = state[name];
    }
  } catch (error) {
    console.warn(error);
    showHeadline("lost", "MONITOR UNREACHABLE: the state of the grid is unknown");
    setText(byId("clock"), "");
    showNoData();
  }
  setTimeout(poll, POLL_MS);
}

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;
byId("theme").onclick = () => {
  localStorage.theme = root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
};
Object.assign(byId("filters"), { oninput: () => turnTo(0), onsubmit: () => false });
byId("newer").onclick = () => turnTo(page - 1);
byId("older").onclick = () => turnTo(page + 1);
byId("pmu-search").oninput = showPmus;
byId("acknowledge").onclick = () => acknowledge([shown]);
byId("acknowledge-all").onclick = () => acknowledge(listed.map((alarm) => alarm.id));
byId("waiting").onclick = () => {
  const fields = byId("filters").elements;
  Object.entries({ kind: "", least: "major", state: "unacknowledged", words: "" }).forEach(([name, value]) => (fields[name].value = value));
  byId("filters").scrollIntoView({ block: "center" });
  turnTo(0);
};
poll();
