// Series whose values each hold from one start to the next.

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

/** Each series on top of those before it. A step that none of them knows stays unknown. */
function stacked(columns) {
  const known = columns[0].map((_, at) => columns.some((y) => y[at] !== null));
  let below = known.map(() => 0);
  return columns.map((y) => (below = below.map((sum, at) => (known[at] ? sum + (y[at] ?? 0) : null))));
}
