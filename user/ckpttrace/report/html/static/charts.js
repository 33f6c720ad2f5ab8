// Scatter plots, line plots, histograms, and helpers that the timeline shares. Names are never parsed as HTML.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const paint = (name, alpha = "") => () => colour(name) + alpha;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const key = (index, name) => element("span", "key", element("i", `c${index}`), name);

function axis(options) {
  const line = { stroke: paint("grid"), width: 1 };
  return { stroke: paint("dim"), font: "12px system-ui, sans-serif", grid: line, ticks: { ...line, size: 4 }, gap: 3, ...options };
}

const labelled = (format) => (_, splits) => splits.map((value) => (value === null ? "" : format(value)));

// For each chart, a function that makes it as wide as its box.
const fitters = [];

/** A chart at the end of `box` that follows its width and the colour scheme. */
function plot(box, options, data) {
  const chart = new uPlot({ width: box.clientWidth, legend: { show: false }, ...options }, data, box);
  const fit = () => {
    if (box.clientWidth && box.clientWidth !== chart.width) chart.setSize({ width: box.clientWidth, height: chart.height });
  };
  fitters.push(fit);
  new ResizeObserver(fit).observe(box);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw(false, true));
  return chart;
}

/** The ticks of a log axis: as many powers of ten as a low panel has room for. */
function logAxis(format, most = 4) {
  return {
    splits(_, __, min, max) {
      const [low, high] = [min, max].map((value) => Math.log10(value));
      const stride = Math.ceil((high - low + 0.01) / most);
      const found = [];
      for (let power = Math.floor(high + 1e-9); power >= low - 1e-9; power -= stride) found.unshift(10 ** power);
      return found;
    },
    filter: (_, splits) => splits,
    values: labelled(format),
  };
}

function drawScatter(box, spec) {
  const used = [...new Set(spec.groups)].sort();
  const shade = (group) => (group === spec.names.length - 1 ? 6 : group);
  const columns = used.map((group) => spec.y.map((y, index) => (spec.groups[index] === group ? y : null)));
  const series = used.map((group) => ({
    paths: () => null,
    points: { show: true, size: 3, width: 0, fill: paint(`c${shade(group)}`, "cc") },
  }));
  plot(
    box,
    {
      height: 230,
      cursor: { show: false },
      scales: { x: { time: false, range: [0, spec.seconds] }, y: { range: spec.range } },
      axes: [axis({ size: 26, space: 70, values: labelled(FORMATS.seconds) }), axis({ size: 44, values: labelled((y) => `${digits(100 * y)} %`) })],
      series: [{}, ...series],
    },
    [spec.x, ...columns],
  );
  const visible = used.filter((group) => spec.groups.filter((each) => each === group).length >= spec.groups.length / 200);
  box.append(element("div", "caption", ...visible.map((group) => key(shade(group), spec.names[group]))));
}

function drawLine(box, spec) {
  const reading = element("output", "");
  const show = ({ cursor: { idx } }) => {
    reading.value = idx === null || spec.y[idx] == null ? "" : `${digits(spec.y[idx])} at ${FORMATS.seconds(spec.x[idx])}`;
  };
  plot(
    box,
    {
      height: 180,
      cursor: { y: false, drag: { x: false } },
      scales: { x: { time: false, range: [0, spec.seconds] }, y: { range: [spec.range[0], spec.range[1] * 1.05 || 1] } },
      axes: [axis({ size: 26, space: 70, values: labelled(FORMATS.seconds) }), axis({ size: 56, values: labelled(digits) })],
      series: [{}, { stroke: paint("c0"), fill: paint("c0", "22"), points: { show: false } }],
      hooks: { setCursor: [show] },
    },
    [spec.x, spec.y],
  );
  box.append(element("div", "caption", reading));
}

function drawHistogram(box, spec) {
  const reading = element("output", "");
  const places = spec.counts.map((_, index) => index);
  const top = Math.max(...spec.counts, 1);
  const show = ({ cursor: { idx } }) => {
    reading.value = idx === null ? "" : `${digits(spec.counts[idx])} ${spec.noun} up to ${spec.labels[idx]}`;
  };
  const ticks = (u) => places.filter((place) => place % Math.ceil((62 * places.length) / (u.width - 70)) === 0);
  plot(
    box,
    {
      height: 150,
      cursor: { x: false, y: false, drag: { x: false } },
      scales: {
        x: { time: false, range: [-0.6, places.length - 0.4] },
        y: spec.log ? { distr: 3, range: [0.5, top * 2] } : { range: [0, top * 1.05] },
      },
      axes: [
        axis({ size: 26, grid: { show: false }, splits: ticks, values: labelled((place) => spec.labels[place]) }),
        axis({ size: 70, space: 22, ...(spec.log ? logAxis(digits) : { values: labelled((y) => (Number.isInteger(y) ? digits(y) : "")) }) }),
      ],
      series: [{}, { fill: paint("c0"), width: 0, paths: uPlot.paths.bars({ size: [0.85, 56] }), points: { show: false } }],
      hooks: { setCursor: [show] },
    },
    [places, spec.counts.map((amount) => amount || null)],
  );
  box.append(element("div", "caption", reading));
}
