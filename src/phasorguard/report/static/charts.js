// The charts of the report and of the live page, on Plotly. report/chart_data.py makes their data.
// Names come from users' files and streams, so they go in as text, or escaped.
const LINE_COLOURS = ["#0d9488", "#d97706", "#e11d48", "#6366f1", "#65a30d", "#0ea5e9", "#c026d3", "#8b6b4a"];
const KIND_MARKS = { voltage: "triangle-down", frequency: "circle", oscillation: "diamond" };
const SEVERITY_COLOURS = { minor: "#8291a6", major: "#d97706", critical: "#dc2626" };
const GREY = "#8291a6", FAINT = "rgba(130, 145, 166, 0.25)";
const PANEL_PX = 120, TITLE_PX = 24, STRIP_PX = 54, PRINT_PX = 680;
const AXIS = { gridcolor: FAINT, linecolor: FAINT, zeroline: false, automargin: true, exponentformat: "SI", minexponent: 5 };

const byId = (id) => document.getElementById(id);
const escaped = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

function decoded(steps, scale) {
  let total = 0;
  return steps.map((step) => (step === null ? null : (total += step) / scale));
}

// Plotly would read a number as local time, so clock times go in as text without a zone.
function timeOf(chart, seconds) {
  if (chart.origin_s == null) return seconds;
  return new Date(1000 * (chart.origin_s + seconds)).toISOString().slice(0, -1).replace("T", " ");
}

let printing = false;
const widthOf = (plot) => (printing && !plot.closest(".compasses") ? PRINT_PX : plot.clientWidth || 300);
const fit = (plot) => plot.layout && plot.layout.width !== widthOf(plot) && Plotly.relayout(plot, { width: widthOf(plot) });
const resizes = new ResizeObserver((changes) => changes.forEach(({ target }) => target.clientWidth && fit(target)));

function setPrinting(now) {
  printing = now;
  document.querySelectorAll(".plot").forEach(fit);
}
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));

// A plot with its key and caption. The key is HTML, so that long names wrap and the keyboard works.
class Figure {
  constructor(holder) {
    this.key = element("div", [], { className: "key" });
    this.plot = element("div", [], { className: "plot" });
    this.caption = element("figcaption");
    this.hidden = new Set();
    this.slots = [];
    holder.replaceChildren(this.key, this.plot, this.caption);
    resizes.observe(this.plot);
  }

  // Frees every plot inside an element that is about to be emptied.
  static release(holder) {
    for (const plot of holder.querySelectorAll(".plot")) {
      resizes.unobserve(plot);
      Plotly.purge(plot);
    }
  }

  // A name keeps its colour for as long as it is drawn.
  setNames(names, others) {
    const kept = this.slots.map((name) => (names.includes(name) ? name : null));
    for (const name of names.filter((one) => !kept.includes(one))) {
      kept[kept.includes(null) ? kept.indexOf(null) : kept.length] = name;
    }
    if (JSON.stringify([kept, others]) === this.keyed) return;
    [this.slots, this.keyed] = [kept, JSON.stringify([kept, others])];
    const buttons = kept.filter((name) => name !== null).map((name) => {
      const button = element("button", [name], { className: "plain name", ariaPressed: !this.hidden.has(name) });
      button.style.setProperty("--colour", this.colourOf(name));
      button.onclick = () => {
        const shown = this.hidden.delete(name);
        if (!shown) this.hidden.add(name);
        button.ariaPressed = shown;
        Plotly.restyle(this.plot, { visible: shown }, this.plot.data.flatMap((one, k) => (one.meta === escaped(name) ? [k] : [])));
      };
      return button;
    });
    const rest = element("span", [others]);
    rest.style.setProperty("--colour", FAINT);
    this.key.replaceChildren(...buttons, ...(others ? [rest] : []));
  }

  colourOf(name) {
    return LINE_COLOURS[this.slots.indexOf(name) % LINE_COLOURS.length];
  }

  // What every trace of a name has in common.
  named(name, hover) {
    const line = { color: this.colourOf(name), width: 1.2 };
    const hovertemplate = `%{meta}<br>${hover}<extra></extra>`;
    return { meta: escaped(name), mode: "lines", visible: !this.hidden.has(name), line, hovertemplate };
  }

  show(traces, layout, caption) {
    this.caption.textContent = caption ?? "";
    const look = {
      width: widthOf(this.plot),
      margin: { l: 50, r: 8, t: 0, b: 40 },
      font: { family: "system-ui, sans-serif", size: 11, color: GREY },
      paper_bgcolor: "rgba(0, 0, 0, 0)",
      plot_bgcolor: "rgba(0, 0, 0, 0)",
      modebar: { bgcolor: "rgba(0, 0, 0, 0)", color: GREY, activecolor: LINE_COLOURS[0] },
      hoverlabel: { bgcolor: "#1e293b" },
      showlegend: false,
      // On a touch screen a drag must scroll the page, until the zoom button is pressed.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    };
    const buttons = [["zoom2d", "pan2d", "autoScale2d", "toImage"]];
    const options = { displaylogo: false, modeBarButtons: buttons, doubleClick: "autosize", showTips: false };
    return Plotly.react(this.plot, traces, { ...look, ...layout }, { ...options, ...(layout.polar && { displayModeBar: false }) });
  }

  // Panels above each other on one time axis, under a strip of findings if there are any.
  showTraces(chart) {
    this.setNames(chart.names, chart.panels.some((panel) => panel.band) ? "range of all PMUs" : "");
    const dated = chart.origin_s != null, at = (seconds) => timeOf(chart, seconds);
    const times = { x0: at(chart.start_s), dx: chart.step_s * (dated ? 1000 : 1) };
    const when = dated ? "%{x|%H:%M:%S.%L}" : "%{x:.3f} s";
    const heights = [...chart.panels.map(() => PANEL_PX), ...(chart.findings?.length ? [STRIP_PX] : [])];
    const total = heights.reduce((sum, height) => sum + height + TITLE_PX, 0);
    const traces = [], shapes = [], annotations = [];
    const xaxis = { ...AXIS, type: dated ? "date" : "linear", title: { text: chart.axis, standoff: 4 }, anchor: "free", position: 0 };
    // A zoom outlasts new data for as long as the subject stays the same.
    const layout = { height: total + 40, xaxis, shapes, annotations, uirevision: chart.subject ?? "the same" };
    // Left to itself, the axis would leave room for marks and labels at both ends.
    const end_s = chart.start_s + chart.step_s * (chart.panels[0]?.lines[0].length ?? 1);
    if (chart.findings || chart.panels[0]?.marks) xaxis.range = [at(chart.start_s), at(end_s)];
    let top = 0, count = 0;

    function addPanel(label, height, axis) {
      const suffix = ++count > 1 ? count : "", above = 1 - (top + TITLE_PX) / total;
      top += TITLE_PX + height;
      layout[`yaxis${suffix}`] = { ...AXIS, domain: [Math.max(1 - top / total, 0), above], nticks: 5, ...axis };
      annotations.push({ text: escaped(label), x: 0, y: above, xref: "paper", yref: "paper", xanchor: "left", yanchor: "bottom", showarrow: false });
      return `y${suffix}`;
    }

    if (chart.findings?.length) {
      const ticks = { tickvals: [0, 1, 2], ticktext: Object.keys(SEVERITY_COLOURS), range: [-0.6, 2.6], fixedrange: true };
      const each = (value) => chart.findings.map(value);
      traces.push({
        yaxis: addPanel("▼ voltage, ● frequency, ◆ oscillation", STRIP_PX, ticks),
        mode: "markers",
        x: each((one) => at(one.at_s)),
        y: each((one) => one.rank),
        customdata: each((one) => one.number),
        text: each((one) => escaped(one.text)),
        marker: { size: 10, symbol: each((one) => KIND_MARKS[one.kind] ?? "square"), color: each((one) => Object.values(SEVERITY_COLOURS)[one.rank]) },
        hovertemplate: `%{text}<br>${when}<extra></extra>`,
      });
    }
    for (const panel of chart.panels) {
      const yaxis = addPanel(panel.label, PANEL_PX, panel.view ? { range: [...panel.view], autorange: false } : {});
      const trace = (steps, look) => traces.push({ ...times, yaxis, y: decoded(steps, panel.scale), ...look });
      if (panel.band) traces.push({ yaxis, ...bandOf(chart, panel) });
      // The first name is the most affected, so it is drawn last.
      chart.names.map((name, k) => [name, k]).reverse().forEach(([name, k]) => trace(panel.lines[k], this.named(name, `%{y} at ${when}`)));
      for (const { span_s: [from, to], value, text } of panel.marks ?? []) {
        const line = { color: GREY, width: 2, dash: "dash" };
        if (to > from) shapes.push({ type: "line", x0: from, x1: to, y0: value, y1: value, yref: yaxis, line });
        const inwards = value > (panel.marks[0].value + panel.marks[1]?.value) / 2 ? 1 : -1;
        const offset = to > from ? { ax: 0, ay: 26 * inwards } : 2 * from < chart.start_s + end_s ? { ax: 80, ay: 0 } : { ax: -70, ay: 20 * inwards };
        annotations.push({ text, x: (from + to) / 2, y: value, yref: yaxis, ...offset, arrowcolor: GREY, arrowwidth: 1 });
      }
    }
    const upright = { yref: "paper", y0: 0, y1: 1 - TITLE_PX / total };
    for (const { at_s, text } of chart.onsets ?? []) {
      shapes.push({ type: "line", x0: at(at_s), x1: at(at_s), ...upright, line: { color: GREY, width: 1.5, dash: "dot" } });
      annotations.push({ text: escaped(text), x: at(at_s), y: 0, yref: "paper", xanchor: "left", yanchor: "bottom", showarrow: false });
    }
    for (const [from, to] of (chart.blind ?? []).slice(0, 200)) {
      shapes.push({ type: "rect", x0: at(from), x1: at(to), ...upright, fillcolor: "rgba(220, 38, 38, 0.12)", line: { width: 0 } });
    }
    const blind = chart.blind?.length ? " Red stretches have too little data to judge." : "";
    return this.show(traces, layout, (chart.caption ?? "") + blind);
  }

  // Each mode's damping, at the end of the data that it was estimated from.
  showDamping(tracks) {
    this.setNames(Object.keys(tracks), "");
    const traces = Object.entries(tracks).map(([name, track]) => {
      const reach = (end) => track.map((one) => Math.abs((one.damping_interval_percent?.[end] ?? one.damping_percent) - one.damping_percent));
      return {
        ...this.named(name, "%{y:.1f} % at %{customdata:.3f} Hz, minute %{x:.1f}"),
        mode: "lines+markers",
        x: track.map((one) => one.end_s / 60),
        y: track.map((one) => one.damping_percent),
        customdata: track.map((one) => one.frequency_hz),
        error_y: { arrayminus: reach(0), array: reach(1), symmetric: false, thickness: 0.6, width: 0 },
      };
    });
    const xaxis = { ...AXIS, title: { text: "Minutes from the first sample" } };
    const yaxis = { ...AXIS, title: { text: "Damping (%)" }, rangemode: "tozero" };
    return this.show(traces, { height: 300, xaxis, yaxis }, "Each point stands at the end of the data that it rests on, with its interval.");
  }

  // A mode's shape: the length of an arm is how far a place swings, and its angle is the phase.
  showCompass(mode) {
    const named = mode.shape.slice(0, LINE_COLOURS.length), rest = mode.shape.slice(named.length);
    this.setNames(named.map((point) => point.name), rest.length ? "the others" : "");
    const hover = "%{r:.2f} at %{theta:.0f}";
    const arm = (point) => ({ type: "scatterpolar", r: [0, point.amplitude], theta: [point.phase_deg, point.phase_deg] });
    const others = {
      type: "scatterpolar",
      mode: "markers",
      marker: { color: GREY, size: 5 },
      r: rest.map((point) => point.amplitude),
      theta: rest.map((point) => point.phase_deg),
      text: rest.map((point) => escaped(point.name)),
      hovertemplate: `%{text}<br>${hover}<extra></extra>`,
    };
    const arms = named.map((point) => ({ ...arm(point), ...this.named(point.name, hover), mode: "lines+markers", marker: { size: [0, 8] } }));
    const lines = { gridcolor: FAINT, linecolor: FAINT };
    const polar = { bgcolor: "rgba(0, 0, 0, 0)", angularaxis: { ...lines, dtick: 45 }, radialaxis: { ...lines, range: [0, 1.05], showticklabels: false } };
    const caption = `The shape of the ${mode.frequency_hz.toFixed(2)} Hz mode. Opposite arms swing against each other.`;
    return this.show([others, ...arms], { polar, height: 230, margin: { l: 34, r: 34, t: 22, b: 22 }, dragmode: false }, caption);
  }
}

// The band between the lowest and highest PMU, as one closed outline for each stretch with data.
function bandOf(chart, panel) {
  const [low, high] = panel.band.map((steps) => decoded(steps, panel.scale)), x = [], y = [];
  for (let first = 0, k = 0; k <= low.length; k++) {
    if (low[k] != null) continue;
    const times = low.slice(first, k).map((_, n) => timeOf(chart, chart.start_s + (first + n) * chart.step_s));
    if (k > first) {
      x.push(...times, ...times.reverse(), null);
      y.push(...low.slice(first, k), ...high.slice(first, k).reverse(), null);
    }
    first = k + 1;
  }
  return { x, y, mode: "lines", fill: "toself", fillcolor: FAINT, line: { width: 0.4, color: GREY }, hoverinfo: "skip" };
}
