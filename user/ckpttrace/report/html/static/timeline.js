// Panels on one time axis: zooming or pointing in one does the same in all.

const PHASE_COLOURS = { prepare: 6, write: 0, sync: 1, "clean-up": 6 };
const AXIS_WIDTH = 76;
// With more checkpoints in view, shading them would only grey the panels.
const MOST_SHADED = 60;
// This width in pixels keeps a very short checkpoint visible in a recording of hours.
const NARROWEST = 2;
const TIME_STEPS = [
  ...[0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30],
  ...[1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * 60),
  ...[1, 2, 7, 14, 30, 91, 365, 3650].map((days) => days * 86400),
];
const lengthOf = (checkpoint) => checkpoint.phases.reduce((sum, [, seconds]) => sum + seconds, 0);

/** The first and last index of the steps in `view`, with those that only reach into it. */
function stepsIn(starts, [min, max]) {
  const after = starts.findIndex((start) => start >= max);
  return [Math.max(starts.findLastIndex((start) => start <= min), 0), (after < 0 ? starts.length : after) - 1];
}

/** uPlot's own steps leave out the last one before a gap at the end, which may be the stall. */
function stepPaths(u, seriesIndex) {
  const [starts, values] = [u.data[0], u.data[seriesIndex]];
  const [first, last] = stepsIn(starts, [u.scales.x.min, u.scales.x.max]);
  const [stroke, fill] = [new Path2D(), new Path2D()];
  const floor = u.bbox.top + u.bbox.height;
  for (let at = first; at <= last && at + 1 < starts.length; at++) {
    if (values[at] === null) continue;
    const [left, right] = [at, at + 1].map((index) => Math.round(u.valToPos(starts[index], "x", true)));
    const y = Math.round(u.valToPos(values[at], "y", true));
    if (at === first || values[at - 1] === null) stroke.moveTo(left, y);
    stroke.lineTo(left, y);
    stroke.lineTo(Math.max(right, left + 1), y);
    fill.rect(left, y, right - left, floor - y);
  }
  return { stroke, fill };
}

class Timeline {
  constructor(box, spec) {
    Object.assign(this, { box, spec, charts: [], view: spec.range });
    this.time = element("output", "");
    this.reset = element("button", "", "Show all");
    this.reset.hidden = true;
    this.reset.onclick = () => this.zoom(...spec.range);
    box.append(element("div", "tools", "Drag across a panel to zoom, and double-click to go back.", this.reset, this.time));
    if (spec.checkpoints.length || spec.marks.length) this.addPhases();
    spec.panels.forEach((panel, index) => this.addPanel(panel, index === spec.panels.length - 1));
    this.zoom(...spec.range);
  }

  zoom(min, max) {
    this.view = [min, max];
    this.reset.hidden = min <= this.spec.range[0] && max >= this.spec.range[1];
    for (const chart of this.charts) chart.setScale("x", { min, max });
  }

  label(x, step) {
    return this.spec.clock === null ? FORMATS.seconds(x) : clockTime(this.spec.clock + x, step);
  }

  /** Ticks fall on round times of the clock, not of the recording. */
  timeAxis(labels) {
    const shift = this.spec.clock ?? 0;
    const splits = (_, __, min, max, step) => {
      const first = Math.ceil((min + shift) / step);
      return Array.from({ length: Math.floor((max + shift) / step) - first + 1 }, (_, n) => (first + n) * step - shift);
    };
    const values = (_, found, __, ___, step) => found.map((x) => (labels ? this.label(x, step) : ""));
    return axis({ size: labels ? 26 : 8, space: 100, incrs: TIME_STEPS, splits, values });
  }

  add(caption, options, data) {
    this.box.append(element("div", "caption", ...caption));
    const select = (u) => {
      if (u.select.width > 2) this.zoom(...[0, u.select.width].map((x) => u.posToVal(u.select.left + x, "x")));
      for (const chart of this.charts) chart.setSelect({ width: 0, height: 0 }, false);
    };
    const point = (u) => {
      const { left } = u.cursor;
      const x = u.posToVal(left, "x");
      const day = this.spec.clock === null || left < 0 ? "" : `${this.label(x, 86400)} `;
      this.time.value = left < 0 ? "" : day + this.label(x, 0);
    };
    const chart = plot(
      this.box,
      {
        ...options,
        padding: [6, 36, 0, 0],
        cursor: {
          y: false,
          drag: { setScale: false },
          sync: { key: this.box.dataset.chart, filters: { pub: (type) => type === "mousemove" } },
          bind: { dblclick: () => () => this.zoom(...this.spec.range) },
          ...options.cursor,
        },
        scales: { x: { time: false, range: () => this.view }, ...options.scales },
        hooks: { ...options.hooks, setSelect: [select], setCursor: [point, ...(options.hooks.setCursor ?? [])] },
      },
      data,
    );
    this.charts.push(chart);
    return chart;
  }

  addPanel(panel, last) {
    const format = FORMATS[panel.unit];
    const steps = panel.style === "steps";
    const readings = panel.series.map(() => element("output", ""));
    const keys = panel.series.map((series, index) => element("span", "", key(index, series.name), " ", readings[index]));
    const show = ({ cursor: { idxs: [, at] } }) =>
      panel.series.forEach(({ y }, index) => (readings[index].value = y[at] == null ? "" : format(y[at])));
    const series = panel.series.map((_, index) => ({
      stroke: paint(`c${index}`),
      fill: steps && !panel.log && index === 0 ? paint("c0", "26") : undefined,
      paths: steps ? stepPaths : () => null,
      points: { show: !steps, size: 4, width: 0, fill: paint(`c${index}`) },
    }));
    const binary = ["bytes", "rate"].includes(panel.unit) ? { incrs: Array.from({ length: 50 }, (_, n) => 2 ** n) } : {};
    const range = () => {
      const [first, last] = stepsIn(panel.x, this.view);
      const shown = panel.series.flatMap(({ y }) => y.slice(first, last + (steps ? 1 : 2))).filter((value) => value > 0);
      const [low, high] = shown.length ? [Math.min(...shown), Math.max(...shown)] : [1, 1];
      return panel.log ? [10 ** Math.floor(Math.log10(low)), 10 ** Math.ceil(Math.log10(high * 1.01))] : [0, high * 1.05];
    };
    this.add(
      [element("b", "", panel.title), ...keys],
      {
        height: last ? 104 : 86,
        // A step holds until the next begins, so the one under the pointer is never to its right.
        cursor: { points: { show: !steps }, dataIdx: (u, _, nearest, x) => (steps && panel.x[nearest] > x ? nearest - 1 : nearest) },
        scales: { y: { distr: panel.log ? 3 : 1, range } },
        axes: [this.timeAxis(last), axis({ size: AXIS_WIDTH, ...(panel.log ? logAxis(format) : { space: 20, values: labelled(format), ...binary }) })],
        series: [{}, ...series],
        hooks: { drawClear: [(u) => this.shade(u, u.bbox.height, "16", MOST_SHADED)], setCursor: [show] },
      },
      [panel.x, ...panel.series.map(({ y }) => (panel.log ? y.map((value) => value || null) : y))],
    );
  }

  addPhases() {
    const { checkpoints, marks, range } = this.spec;
    const keys = [key(0, "write"), key(1, "sync"), key(6, "prepare, clean-up")];
    if (marks.length) keys.push(element("span", "", "below: the slowest fsyncs, then WAL flushes. Click one."));
    const buttons = [];
    const place = (u) => {
      for (const [button, start, seconds] of buttons) {
        const [left, right] = [start, start + seconds].map((x) => u.valToPos(x, "x"));
        const width = u.bbox.width / uPlot.pxRatio;
        button.hidden = right < 0 || left > width;
        Object.assign(button.style, { left: `${Math.max(left, 0)}px`, width: `${Math.min(right, width) - Math.max(left, 0)}px` });
      }
    };
    const chart = this.add(
      [element("b", "", "Checkpoints"), ...keys],
      {
        height: marks.length ? 86 : 56,
        scales: { y: { range: [0, 1] } },
        axes: [this.timeAxis(true), axis({ size: AXIS_WIDTH, splits: () => [] })],
        series: [{}, {}],
        hooks: { draw: [(u) => this.shade(u, 22 * uPlot.pxRatio, "", Infinity), (u) => this.number(u), place] },
      },
      [range, [null, null]],
    );
    const addButton = (className, title, start, seconds, act) => {
      const button = Object.assign(element("button", className), { title, ariaLabel: title });
      // uPlot would take the press for the start of a drag, and swallow the click.
      button.onmousedown = (event) => event.stopPropagation();
      button.onclick = () => act(button);
      buttons.push([button, start, seconds]);
      chart.over.append(button);
    };
    for (const checkpoint of checkpoints) {
      const tab = document.getElementById(`checkpoint-${checkpoint.number}`);
      if (tab) addButton("band", `Show checkpoint ${checkpoint.number}`, checkpoint.start, lengthOf(checkpoint), () => openTab(tab, true));
    }
    // The slowest come first, and must end up on top.
    for (const mark of [...marks].reverse()) addButton(`mark row${mark.row}`, mark.label, mark.start, mark.seconds, (button) => this.explain(mark, button));
  }

  inView() {
    return this.spec.checkpoints.filter((each) => each.start <= this.view[1] && each.start + lengthOf(each) >= this.view[0]);
  }

  shade(u, height, alpha, most) {
    const shown = this.inView();
    if (shown.length > most) return;
    const fills = Object.fromEntries(Object.entries(PHASE_COLOURS).map(([name, index]) => [name, colour(`c${index}`) + alpha]));
    u.ctx.save();
    for (const checkpoint of shown) {
      let start = checkpoint.start;
      const [from, to] = this.pixels(u, start, start + lengthOf(checkpoint));
      if (to - from < NARROWEST * uPlot.pxRatio) {
        const [longest] = checkpoint.phases.reduce((a, b) => (b[1] > a[1] ? b : a), ["write", 0]);
        u.ctx.fillStyle = fills[longest];
        u.ctx.fillRect(Math.round(from), u.bbox.top, NARROWEST * uPlot.pxRatio, height);
        continue;
      }
      for (const [name, seconds] of checkpoint.phases) {
        const [left, right] = this.pixels(u, start, (start += seconds));
        u.ctx.fillStyle = fills[name];
        if (right > left) u.ctx.fillRect(left, u.bbox.top, right - left, height);
      }
    }
    u.ctx.restore();
  }

  number(u) {
    u.ctx.save();
    Object.assign(u.ctx, { font: `600 ${12 * uPlot.pxRatio}px system-ui`, fillStyle: colour("paper"), textAlign: "left", textBaseline: "middle" });
    for (const checkpoint of this.inView()) {
      const [left, right] = this.pixels(u, checkpoint.start, checkpoint.start + lengthOf(checkpoint));
      const text = ` ${checkpoint.number} `;
      if (u.ctx.measureText(text).width < right - left) u.ctx.fillText(text, left, u.bbox.top + 12 * uPlot.pxRatio);
    }
    u.ctx.restore();
  }

  pixels(u, ...times) {
    return times.map((x) => Math.min(Math.max(u.valToPos(x, "x", true), u.bbox.left), u.bbox.left + u.bbox.width));
  }

  /** What a slow call waited for, in a box under its mark. */
  explain(mark, button) {
    const again = button.ariaPressed === "true";
    this.closePopup();
    if (again) return;
    const close = Object.assign(element("button", "", "✕"), { ariaLabel: "Close", onclick: () => this.closePopup() });
    const body = document.querySelector(`#${mark.target} > div`).cloneNode(true);
    const popup = element("div", "popup", close, element("h3", "", mark.label), body);
    this.box.append(popup);
    const [at, frame] = [button, this.box].map((each) => each.getBoundingClientRect());
    const left = Math.min(Math.max(at.left - frame.left - 40, 0), frame.width - popup.offsetWidth);
    Object.assign(popup.style, { left: `${left}px`, top: `${button.parentElement.getBoundingClientRect().bottom - frame.top + 2}px` });
    button.ariaPressed = "true";
  }

  closePopup() {
    this.box.querySelector(".popup")?.remove();
    for (const mark of this.box.querySelectorAll(".mark")) mark.ariaPressed = "false";
  }
}
