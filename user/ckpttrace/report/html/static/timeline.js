// Panels on one time axis: zooming or pointing in one does the same in all.

const [AXIS_WIDTH, TIME_AXIS_HEIGHT] = [76, 40];
const TIME_STEPS = [
  ...[0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30],
  ...[1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * 60),
  ...[1, 2, 7, 14, 30, 91, 365, 3650].map((days) => days * 86400),
];
const SHORTEST_VIEW = 10 * TIME_STEPS[0];
// The seventh colour is grey, which a stack keeps for its other waits.
const seriesColour = (name, index) => (name === "others" ? 6 : index % 6);

class Timeline {
  /** `name` is its key in the page's address. */
  constructor(box, spec, name) {
    Object.assign(this, { box, spec, name, charts: [], readers: [], view: spec.range, at: null, band: null });
    const button = (text, ariaLabel, onclick) => Object.assign(element("button", "", text), { ariaLabel, onclick });
    this.time = element("output", "");
    this.reset = button("Show all", null, () => this.zoom(...spec.range));
    const hint = element("span", "hint", "Drag to zoom. Keys: ← → read, + − zoom, 0 shows all.");
    box.append(element("div", "tools", button("+", "Zoom in", () => this.scale(0.5)), button("−", "Zoom out", () => this.scale(2)), this.reset, hint, this.time));
    Object.assign(box, { tabIndex: 0, role: "group", ariaLabel: "Timeline", onkeydown: (event) => this.press(event) });
    this.band = new Band(this);
    if (spec.checkpoints.length || spec.marks.length) this.band.add();
    spec.panels.forEach((panel, index) => this.addPanel(panel, index === spec.panels.length - 1));
    this.follow();
  }

  /** Shows the part that the address names, or everything. */
  follow() {
    const [min, max] = (address().get(this.name) ?? "").split(",").map(Number);
    this.view = min < max ? this.bounded(min, max) : this.spec.range;
    this.reset.disabled = this.view[0] <= this.spec.range[0] && this.view[1] >= this.spec.range[1];
    this.band.closePopup();
    for (const chart of this.charts) chart.batch(() => chart.setScale("x", { min: this.view[0], max: this.view[1] }));
    this.read(this.at);
  }

  /** The nearest view of that length that lies inside the timeline. */
  bounded(min, max) {
    const [first, last] = this.spec.range;
    const length = Math.min(Math.max(max - min, SHORTEST_VIEW), last - first);
    const start = Math.min(Math.max(min, first), last - length);
    return [start, start + length];
  }

  zoom(min, max, replace = false) {
    const whole = max - min >= this.spec.range[1] - this.spec.range[0];
    setAddress({ [this.name]: whole ? null : this.bounded(min, max).map((x) => Number(x.toFixed(3))).join() }, replace);
  }

  /** Zooms to a period on the wall clock, with as much again before and after it. */
  zoomTo(start, seconds) {
    const [x, margin] = [start - this.spec.clock, Math.max(seconds, 0.5)];
    this.zoom(x - margin, x + seconds + margin);
  }

  scale(factor) {
    const [min, max] = this.view;
    const around = this.at ?? (min + max) / 2;
    this.zoom(around - factor * (around - min), around + factor * (max - around));
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [min, max] = this.view;
    const move = (sign) => () => {
      const x = this.at === null ? (min + max) / 2 : this.at + (sign * (max - min)) / (event.shiftKey ? 10 : 100);
      if (x < min || x > max) this.zoom(min + (sign * (max - min)) / 2, max + (sign * (max - min)) / 2, true);
      this.read(Math.min(Math.max(x, this.view[0]), this.view[1]));
    };
    const closer = () => this.scale(0.5);
    const act = { ArrowLeft: move(-1), ArrowRight: move(1), "+": closer, "=": closer, "-": () => this.scale(2), 0: () => this.zoom(...this.spec.range) }[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  }

  /** Shows the time and every panel's values at `x`, or nothing for null. */
  read(x) {
    this.at = x !== null && x >= this.view[0] && x <= this.view[1] ? x : null;
    for (const chart of this.charts) chart.setCursor({ left: this.at === null ? -10 : chart.valToPos(x, "x"), top: 0 });
    for (const reader of this.readers) reader(this.at);
    if (this.at === null) this.time.value = "";
    else this.time.value = this.spec.clock === null ? FORMATS.seconds(x) : `${this.label(x, 86400)} ${this.label(x, 0)} ${this.zone(x).name}`;
  }

  zone(x) {
    return this.spec.zones.findLast((zone) => zone.from <= x) ?? this.spec.zones[0] ?? { offset: 0 };
  }

  label(x, step) {
    return this.spec.clock === null ? FORMATS.seconds(x) : clockTime(this.spec.clock + x + this.zone(x).offset, step);
  }

  /** Ticks fall on round times of the clock. The date and the zone stand under the first, and wherever they change. */
  timeAxis(labels) {
    const origin = this.spec.clock ?? 0;
    const splits = (_, __, min, max, step) =>
      [...new Set([min, max].map((x) => this.zone(x).offset))]
        .flatMap((offset) => {
          const first = Math.ceil((min + origin + offset) / step);
          const count = Math.floor((max + origin + offset) / step) - first + 1;
          return Array.from({ length: count }, (_, n) => (first + n) * step - origin - offset).filter((x) => this.zone(x).offset === offset);
        })
        .filter((x, index, all) => !index || x - all[index - 1] > step / 2);
    const values = (_, found, __, ___, step) => {
      const under = found.map((x) => (this.spec.clock === null ? "" : `${step < 86400 ? this.label(x, 86400) : ""} ${this.zone(x).name}`.trim()));
      return found.map((x, at) => (labels ? `${this.label(x, step)}\n${under[at] === under[at - 1] ? "" : under[at]}` : ""));
    };
    return axis({ size: labels ? TIME_AXIS_HEIGHT : 8, space: 110, lineGap: 1.2, incrs: TIME_STEPS, splits, values });
  }

  add(caption, options, data) {
    this.box.append(element("div", "caption", ...caption));
    const none = () => null;
    const cursor = { y: false, points: { show: false }, bind: { mousedown: none, mousemove: none, mouseleave: none, dblclick: none } };
    const scales = { x: { time: false, range: () => this.view }, ...options.scales };
    const chart = plot(this.box, { ...options, padding: [6, 44, 0, 0], cursor, scales }, data);
    this.followPointer(chart);
    this.charts.push(chart);
    return chart;
  }

  /** The pointer is captured, so a drag may end anywhere. A finger drags as a mouse does. */
  followPointer(chart) {
    let from = null;
    const left = (event) => Math.min(Math.max(event.clientX - chart.over.getBoundingClientRect().left, 0), chart.over.clientWidth);
    const select = (a, b) => {
      for (const each of this.charts) each.setSelect({ left: Math.min(a, b), width: Math.abs(b - a), top: 0, height: each.over.clientHeight }, false);
    };
    const stop = () => {
      from = null;
      select(0, 0);
    };
    Object.assign(chart.over, {
      onpointerdown: (event) => {
        if (event.button || event.target.closest("button")) return;
        chart.over.setPointerCapture(event.pointerId);
        this.read(chart.posToVal((from = left(event)), "x"));
      },
      onpointermove: (event) => {
        this.read(chart.posToVal(left(event), "x"));
        if (from !== null) select(from, left(event));
      },
      onpointerup: (event) => {
        const ends = [from ?? left(event), left(event)].sort((a, b) => a - b);
        stop();
        if (ends[1] - ends[0] > 2) this.zoom(...ends.map((each) => chart.posToVal(each, "x")));
      },
      onpointercancel: stop,
      onpointerleave: (event) => event.pointerType === "mouse" && this.read(null),
      ondblclick: () => this.zoom(...this.spec.range),
    });
  }

  addPanel(panel, last) {
    const format = FORMATS[panel.unit];
    const stack = panel.style === "stack";
    const colours = panel.series.map(({ name }, index) => seriesColour(name, index));
    const readings = panel.series.map(() => element("output", ""));
    const keys = panel.series.map(({ name }, index) => element("span", "", key(colours[index], name), " ", readings[index]));
    this.readers.push((x) => {
      const at = x === null ? -1 : panel.x.findLastIndex((start) => start <= x);
      panel.series.forEach(({ y }, index) => (readings[index].value = y[at] == null ? "" : format(y[at])));
    });
    const values = panel.series.map(({ y }) => (panel.log ? y.map((value) => value || null) : y));
    const series = colours.map((index) => ({
      stroke: stack ? undefined : paint(`c${index}`),
      fill: stack ? paint(`c${index}`) : !panel.log && index === 0 && panel.style !== "runs" ? paint("c0", "26") : undefined,
      paths: stepPaths,
      points: { show: false },
    }));
    // The highest of a stack is drawn first, and each lower one over it.
    const drawn = stack ? stacked(values).reverse() : values;
    if (stack) series.reverse();
    const binary = ["bytes", "rate"].includes(panel.unit) ? { incrs: Array.from({ length: 50 }, (_, n) => 2 ** n) } : {};
    const range = () => {
      const [first, last] = stepsIn(panel.x, this.view);
      const shown = drawn.flatMap((y) => y.slice(first, last + 1)).filter((value) => value > 0);
      const [low, high] = shown.length ? [Math.min(...shown), Math.max(...shown)] : [1, 1];
      return panel.log ? [10 ** Math.floor(Math.log10(low)), 10 ** Math.ceil(Math.log10(high * 1.01))] : [0, high * 1.05];
    };
    this.add(
      [element("b", "", panel.title), ...keys, element("span", "step", panel.step)],
      {
        height: (stack ? 110 : 78) + (last ? TIME_AXIS_HEIGHT : 8),
        scales: { y: { distr: panel.log ? 3 : 1, range } },
        axes: [this.timeAxis(last), axis({ size: AXIS_WIDTH, ...(panel.log ? logAxis(format) : { space: 20, values: labelled(format), ...binary }) })],
        series: [{}, ...series],
        hooks: { drawClear: [(u) => this.band.shade(u)] },
      },
      [panel.x, ...drawn],
    );
  }
}
