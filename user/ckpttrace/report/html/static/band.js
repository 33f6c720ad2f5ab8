// The top of a timeline: the checkpoints' phases, and marks for incidents and slow calls.

const PHASE_COLOURS = { prepare: 6, write: 0, sync: 1, "clean-up": 6 };
const ROW_NAMES = { incident: "incidents", fsync: "slow fsyncs", "wal-flush": "WAL flushes" };
const [PHASES_HEIGHT, ROW_HEIGHT] = [22, 16];
// With more in view, shading them would only grey the panels.
const MOST_SHADED = 60;
// This width in pixels keeps a very short checkpoint visible in a recording of hours.
const NARROWEST = 2;
const lengthOf = (checkpoint) => checkpoint.phases.reduce((sum, [, seconds]) => sum + seconds, 0);

class Band {
  constructor(timeline) {
    Object.assign(this, { timeline, box: timeline.box, spec: timeline.spec });
  }

  add() {
    const { checkpoints, marks, range } = this.spec;
    const rows = Object.keys(ROW_NAMES).filter((row) => marks.some((mark) => mark.row === row));
    const keys = checkpoints.length ? [key(0, "write"), key(1, "sync"), key(6, "prepare, clean-up")] : [];
    if (marks.length) keys.push(element("span", "", "Click a mark for what it waited for."));
    const buttons = [];
    const place = (u) => {
      for (const [button, start, seconds] of buttons) {
        const [left, right] = [start, start + seconds].map((x) => u.valToPos(x, "x"));
        const width = u.bbox.width / uPlot.pxRatio;
        button.hidden = right < 0 || left > width;
        Object.assign(button.style, { left: `${Math.max(left, 0)}px`, width: `${Math.min(right, width) - Math.max(left, 0)}px` });
      }
    };
    const chart = this.timeline.add(
      [element("b", "", "Checkpoints"), ...keys],
      {
        height: TIME_AXIS_HEIGHT + PHASES_HEIGHT + 10 + ROW_HEIGHT * rows.length,
        scales: { y: { range: [0, 1] } },
        axes: [this.timeline.timeAxis(true), axis({ size: AXIS_WIDTH, splits: () => [] })],
        series: [{}, {}],
        hooks: { draw: [(u) => this.phases(u, PHASES_HEIGHT * uPlot.pxRatio, "", Infinity), (u) => this.number(u), place] },
      },
      [range, [null, null]],
    );
    const top = (row) => `${PHASES_HEIGHT + 3 + ROW_HEIGHT * rows.indexOf(row)}px`;
    const addButton = (className, title, start, seconds, act) => {
      const button = Object.assign(element("button", className), { title, ariaLabel: title, onclick: () => act(button) });
      buttons.push([button, start, seconds]);
      return chart.over.appendChild(button);
    };
    for (const row of rows) chart.over.appendChild(element("span", "row-name", ROW_NAMES[row])).style.top = top(row);
    for (const checkpoint of checkpoints) {
      const id = `checkpoint-${checkpoint.number}`;
      if (document.getElementById(id)) addButton("band", `Show checkpoint ${checkpoint.number}`, checkpoint.start, lengthOf(checkpoint), () => visit(id));
    }
    for (const mark of marks) {
      const button = addButton(`mark ${mark.row}`, mark.label, mark.start, mark.seconds, (pressed) => this.explain(mark, pressed));
      // The worst come first, and must end up on top.
      Object.assign(button.style, { top: top(mark.row), zIndex: marks.length - marks.indexOf(mark) });
    }
  }

  /** Behind a panel: the checkpoints' phases in faint colours, and a line over each incident. */
  shade(u) {
    this.phases(u, u.bbox.height, "16", MOST_SHADED);
    u.ctx.save();
    u.ctx.fillStyle = colour("bad");
    for (const mark of this.spec.marks.filter((each) => each.row === "incident")) {
      const [left, right] = this.pixels(u, mark.start, mark.start + mark.seconds);
      if (right > left) u.ctx.fillRect(left, u.bbox.top - 3 * uPlot.pxRatio, Math.max(right - left, NARROWEST), 2 * uPlot.pxRatio);
    }
    u.ctx.restore();
  }

  inView() {
    return this.spec.checkpoints.filter((each) => each.start <= this.timeline.view[1] && each.start + lengthOf(each) >= this.timeline.view[0]);
  }

  phases(u, height, alpha, most) {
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

  /** What an incident or a slow call waited for, in a box under its mark. */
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
