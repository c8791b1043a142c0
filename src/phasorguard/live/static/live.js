// Names come from the stream, so all text goes in through textContent.
const COLOURS = ["#0f766e", "#b45309", "#be123c", "#4338ca", "#4d7c0f", "#64748b"];
const HEADLINES = {
  lost: "STREAM LOST: the state of the grid is unknown",
  "not enough data": "NOT ENOUGH DATA: the state of the grid is unknown",
  degraded: "DEGRADED: a source or a quarter of the PMUs is gone",
  starting: "Starting: the first 12 seconds are being collected",
};
const byId = (id) => document.getElementById(id);
let seen = "", chosen = null, listed = "", drawn = "";

function element(tag, children, properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const row = (cells, className) => element("tr", cells.map((cell) => element("td", [cell])), { className });

function draw(canvas, { title, seconds, lines }) {
  const width = canvas.clientWidth, height = canvas.clientHeight, [left, top, bottom] = [58, 18, height - 16];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d"), values = lines.flat().filter((value) => value !== null);
  const low = values.reduce((a, b) => Math.min(a, b)), span = values.reduce((a, b) => Math.max(a, b)) - low || 1e-3;
  const y = (value) => bottom - ((value - low) / span) * (bottom - top - 4);
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "11px system-ui", fillStyle: "#475569", lineWidth: 0.9 });
  pen.fillText(`${title}, ${seconds.toFixed(0)} s`, left, 11);
  for (const value of [low, low + span / 2, low + span]) {
    pen.fillText(value.toFixed(Math.max(0, 1 - Math.floor(Math.log10(span)))), 2, y(value) + 4);
    pen.fillRect(left, y(value), width, 0.2);
  }
  lines.forEach((line, k) => {
    pen.beginPath();
    line.forEach((value, frame) => {
      const x = left + (frame / line.length) * (width - left);
      if (value !== null) pen[line[frame - 1] == null ? "moveTo" : "lineTo"](x, y(value));
    });
    pen.strokeStyle = COLOURS[k % COLOURS.length];
    pen.stroke();
  });
}

function plot(holder, plots) {
  if (holder.children.length !== plots.length) holder.replaceChildren(...plots.map(() => element("canvas", [])));
  plots.forEach((one, k) => draw(holder.children[k], one));
}

async function showAlarms(alarms) {
  const shown = alarms.find((alarm) => alarm.id === chosen) ?? alarms.find((alarm) => "confidence" in alarm);
  const key = JSON.stringify([alarms, chosen]);
  if (key !== listed) {
    listed = key;
    byId("alarms").replaceChildren(...alarms.map((alarm) => {
      const kind = [alarm.kind.replace("_", " "), alarm.label, alarm.corroborated === false && "uncorroborated"];
      const state = alarm.withdrawn ? "withdrawn" : alarm.interrupted ? "interrupted" : alarm.state;
      const onset = alarm.start_utc ?? ("start_s" in alarm ? `${alarm.start_s} s` : alarm.logged_utc);
      const cells = [kind.filter(Boolean).join(", "), state, onset, alarm.summary, (alarm.pmus ?? []).slice(0, 2).join(", ")];
      const made = row(cells, `${alarm.state} ${alarm === shown ? "chosen" : ""}`);
      made.dataset.kind = alarm.kind;
      made.onclick = () => (chosen = alarm.id);
      return made;
    }));
  }
  if (shown && drawn !== shown.id + shown.state) {
    drawn = shown.id + shown.state;
    const answer = await fetch(`waveform/${encodeURIComponent(shown.id)}`);
    plot(byId("waveform"), answer.ok ? await answer.json() : []);
  }
}

function show(state) {
  const raised = state.alarms.filter((alarm) => alarm.state === "raised" && alarm.kind !== "data_quality");
  const active = [...new Set(raised.map((alarm) => alarm.kind))].join(", ");
  const watching = state.status === "watching", ms = state.decision_ms;
  document.body.className = watching ? (active ? "alarm" : "") : state.status === "starting" ? "starting" : "lost";
  document.title = byId("status").textContent = [active && `Alarm: ${active}`, HEADLINES[state.status]].filter(Boolean).join(" · ") || "Watching: no event";
  byId("timing").textContent = !watching ? "" : [
    ms["0.5"] && `decision ${ms["0.5"].toFixed(1)} ms (99 %: ${ms["0.99"].toFixed(1)})`,
    state.delay_s > -1 && state.delay_s < 3600 ? `data ${(1000 * state.delay_s).toFixed(0)} ms old` : "stamps are not of the present",
  ].filter(Boolean).join(" · ");
  byId("warnings").textContent = [
    ...state.sources.filter((source) => source.problem).map((source) => `${source.url}: ${source.problem}`),
    state.overloaded && "Overloaded: decisions are skipped, samples are not",
    state.unwritten && `The log cannot be written: ${state.unwritten} entries are waiting`,
  ].filter(Boolean).join(" · ");
  plot(byId("plots"), state.plots ?? []);
  byId("classes").replaceChildren(...Object.entries(state.classes ?? {}).map(([name, value]) => {
    const bar = element("label", [name, element("progress", [], { value }), `${(100 * value).toFixed(0)} %`]);
    bar.dataset.kind = name;
    return bar;
  }));
  byId("pmus").replaceChildren(...(state.pmus ?? []).map(([name, share, suspected]) =>
    row([name, suspected ? "suspect" : `${(100 * share).toFixed(0)} %`], share < 0.9 || suspected ? "poor" : "")));
  byId("counts").textContent = Object.entries(state.counts).filter(([, count]) => count)
    .map(([name, count]) => `${name.replaceAll("_", " ")} ${count}`).join(" · ");
  return showAlarms(state.alarms);
}

async function poll() {
  try {
    const state = await (await fetch(`state?seen=${seen}`, { signal: AbortSignal.timeout(2500) })).json();
    seen = Math.ceil(state.clock);
    await show(state);
  } catch {
    document.body.className = "lost";
    document.title = byId("status").textContent = "MONITOR UNREACHABLE: the state of the grid is unknown";
    byId("timing").textContent = "";
  }
  setTimeout(poll, 250);
}

poll();
