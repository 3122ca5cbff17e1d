// The grid: a band for each model and metric, a column for each slice. Only what is in view is painted.

const LOSS_COLOURS = [[29, 98, 168], [232, 234, 237], [214, 104, 10]]; // blue, grey, orange
const CALIBRATION_COLOURS = [[20, 120, 100], [232, 234, 237], [123, 62, 160]]; // green, grey, purple
const CALIBRATION_RANGE = 25;
const [MODEL_GAP, SLICING_GAP, WHOLE_WIDTH, NARROWEST, LEGIBLE, SLICING_WIDTH] = [6, 12, 72, 3, 60, 150];

/** The colour at `strength`, from -1 to 1. */
function shade([below, same, above], strength) {
  const end = strength < 0 ? below : above;
  return `rgb(${same.map((channel, at) => channel + (end[at] - channel) * Math.abs(strength))})`;
}

function hatching(context) {
  const tile = make("canvas", { width: 6, height: 6 });
  const pen = tile.getContext("2d");
  pen.strokeStyle = "#c9cfd8";
  pen.stroke(new Path2D("M-1 7L7 -1M-1 1L1 -1M5 7L7 5"));
  return context.createPattern(tile, "repeat");
}

/** The widths that are proportional to `sizes`, but at least `least`, and fill `room` if they can. */
function apportion(sizes, room, least) {
  const widths = (scale) => sizes.map((size) => Math.max(size * scale, least));
  const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
  let [low, high] = [0, room / (sum(sizes) || 1)];
  for (let step = 0; step < 24; step++) {
    const scale = (low + high) / 2;
    [low, high] = sum(widths(scale)) > room ? [low, scale] : [scale, high];
  }
  return widths(low);
}

class Grid {
  constructor(describe, sortBy) {
    Object.assign(this, { describe, sortBy, box: byId("grid"), cells: byId("cells") });
    this.canvas = this.cells.firstElementChild;
    this.box.onscroll = () => this.paint();
    this.box.addEventListener("keydown", (event) => event.target === this.box && this.press(event));
    this.box.onblur = this.cells.onpointerleave = () => this.point(null);
    this.cells.onpointermove = ({ clientX, clientY }) => {
      const { left, top } = this.cells.getBoundingClientRect();
      const column = this.columns.findIndex(({ x, width }) => clientX - left >= x && clientX - left < x + width);
      const band = this.bands.findIndex(({ y }) => clientY - top >= y && clientY - top < y + this.bandHeight);
      this.point(column < 0 || band < 0 ? null : { column, band }, clientX);
    };
  }

  /** Lay out `slicings`, each a name and its segments, under the settings in `view`. */
  show(view, slicings, bands) {
    this.view = view;
    this.bandHeight = bands.length > 12 ? 22 : 30;
    let y = 0;
    this.bands = bands.map((band, at) => {
      const first = at === 0 || bands[at - 1].model !== band.model;
      y += at === 0 ? 0 : this.bandHeight + (first ? MODEL_GAP : 0);
      return { ...band, y, first };
    });
    this.height = y + this.bandHeight;
    this.cells.style.height = `${this.height}px`;
    byId("bands").replaceChildren(...this.bands.map((band) => this.bandHeading(band)));
    this.layOutColumns(slicings);
    this.point(null);
  }

  layOutColumns(slicings) {
    const { board, width: by, zoom } = this.view;
    const segments = slicings.flatMap((slicing) => slicing.segments);
    const free = this.box.clientWidth - byId("bands").offsetWidth - WHOLE_WIDTH - SLICING_GAP * slicings.length - 1;
    const room = Math.max(free, SLICING_WIDTH * slicings.length, 1.5 * NARROWEST * segments.length) * zoom;
    const sizes = segments.map((segment) => (by === "equal" ? 1 : segment[by]));
    const widths = apportion(sizes, room, by === "equal" ? LEGIBLE : NARROWEST);

    const heading = (className, x, width, text, title = text) =>
      make("div", { className, title, style: { left: `${x}px`, width: `${width}px` } }, make("span", {}, text));
    const headings = [heading("slicing", 0, WHOLE_WIDTH, "overall")];
    this.columns = [{ segment: board.whole, x: 0, width: WHOLE_WIDTH }];
    let [x, longest] = [WHOLE_WIDTH, 0];
    for (const slicing of slicings) {
      const start = (x += SLICING_GAP);
      for (const segment of slicing.segments) {
        const width = widths[this.columns.length - 1];
        this.columns.push({ segment, x, width });
        if (width >= 12) {
          const length = Math.min(7.5 * segment.value.length + 2, 120); // of the text, roughly
          headings.push(heading(width < length ? "slice narrow" : "slice", x, width, segment.value, segment.name));
          if (width < length) longest = Math.max(longest, length);
        }
        x += width;
      }
      headings.push(heading("slicing", start, x - start, slicing.name));
    }
    this.box.style.setProperty("--headings", `${Math.round(32 + Math.max(longest, 16))}px`);
    this.width = Math.ceil(x);
    this.cells.style.width = `${this.width}px`;
    byId("columns").replaceChildren(...headings);
  }

  bandHeading({ model, metric, y, first }) {
    const { board, sorted } = this.view;
    const name = board.models[model].name;
    const properties = {
      type: "button",
      title: `Sort by the change of ${name} in ${METRICS[metric]}`,
      ariaPressed: String(sorted?.model === model && sorted?.metric === metric),
      onclick: () => this.sortBy({ model, metric }),
      style: { top: `${y}px`, height: `${this.bandHeight}px` },
    };
    return make("button", properties, make("b", {}, first ? name : ""), make("span", {}, METRICS[metric]));
  }

  paint() {
    const { box, canvas } = this;
    const [left, top, ratio] = [box.scrollLeft, box.scrollTop, devicePixelRatio];
    const width = Math.max(Math.min(box.clientWidth - byId("bands").offsetWidth, this.width), 1);
    const height = Math.max(Math.min(box.clientHeight - byId("columns").offsetHeight, this.height), 1);
    Object.assign(canvas, { width: width * ratio, height: height * ratio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    const context = canvas.getContext("2d");
    context.setTransform(ratio, 0, 0, ratio, -left * ratio, -top * ratio);
    Object.assign(context, { font: `12px ${getComputedStyle(box).fontFamily}`, textAlign: "center", textBaseline: "middle" });
    const hatched = hatching(context);
    const columns = this.columns.filter((column) => column.x + column.width > left && column.x < left + width);
    for (const band of this.bands.filter(({ y }) => y + this.bandHeight > top && y < top + height)) {
      for (const column of columns) this.paintCell(context, column, band, hatched);
    }
    if (this.cursor) {
      const [{ x, width }, { y }] = [this.columns[this.cursor.column], this.bands[this.cursor.band]];
      Object.assign(context, { strokeStyle: "#1b2430", lineWidth: 2 });
      context.strokeRect(Math.round(x) + 1, y + 1, Math.max(Math.round(width) - 3, 1), this.bandHeight - 3);
    }
  }

  paintCell(context, column, { model, metric, y }, hatched) {
    const { board, control, range } = this.view;
    const change = board.change(metric, column.segment, model, control);
    const x = Math.round(column.x);
    const [width, height] = [Math.round(column.x + column.width) - x - 1, this.bandHeight - 1];
    const [colours, full] = metric === "calibration" ? [CALIBRATION_COLOURS, CALIBRATION_RANGE] : [LOSS_COLOURS, range];
    const judged = column.segment.enough && known(change.percent);
    const strength = judged ? Math.max(-1, Math.min(change.percent / full, 1)) : 0;
    context.fillStyle = judged ? shade(colours, strength) : change.itself ? "#f5f6f8" : hatched;
    context.fillRect(x, y, width, height);

    context.fillStyle = strength < -0.72 || (strength > 0.72 && metric === "calibration") ? "#fff" : "#10161f";
    const exact = change.itself ? figure(change.value, 4) : judged ? signed(change.percent, "") : "";
    const rounded = judged && Math.abs(change.percent) >= 0.1 ? signed(change.percent, "", 1) : exact;
    const mark = change.significant ? Math.min(8, width) : 0;
    const fits = (text) => width > 24 && context.measureText(text).width + (mark && mark + 3) + 3 <= width;
    const text = [exact, rounded].find(fits);
    const textWidth = text ? context.measureText(text).width : 0;
    const written = text ? textWidth + (mark && 3) : 0;
    const [start, middle] = [x + (width - written - mark) / 2, y + height / 2];
    if (written) context.fillText(text, start + mark + written - textWidth / 2, middle + 1);
    if (mark) {
      const tip = change.percent < 0 ? 3.5 : -3.5;
      context.fill(new Path2D(`M${start} ${middle - tip}h${mark}l${-mark / 2} ${2 * tip}z`));
    }
  }

  press(event) {
    if (event.key === "Escape") return this.point(null);
    const across = { ArrowLeft: -1, ArrowRight: 1, PageUp: -20, PageDown: 20, Home: -Infinity, End: Infinity }[event.key];
    const down = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!(across || down) || !this.bands.length) return;
    event.preventDefault();
    const move = (at, step, items) => Math.max(0, Math.min(at + (step ?? 0), items.length - 1));
    const cursor = this.cursor
      ? { column: move(this.cursor.column, across, this.columns), band: move(this.cursor.band, down, this.bands) }
      : { column: 0, band: 0 };
    const [{ x, width }, { y }] = [this.columns[cursor.column], this.bands[cursor.band]];
    const { box, canvas } = this;
    box.scrollLeft = Math.min(x, Math.max(box.scrollLeft, x + width - canvas.offsetWidth));
    box.scrollTop = Math.min(y, Math.max(box.scrollTop, y + this.bandHeight - canvas.offsetHeight));
    this.point(cursor, this.cells.getBoundingClientRect().left + x + Math.min(width / 2, 40));
  }

  /** Outline a cell and show its detail near `clientX`, or with null do neither. */
  point(cursor, clientX) {
    const detail = byId("detail");
    if (!cursor || cursor.column !== this.cursor?.column || cursor.band !== this.cursor?.band) {
      this.cursor = cursor;
      this.paint();
      detail.replaceChildren(...(cursor ? this.describe(this.columns[cursor.column].segment, this.bands[cursor.band]) : []));
    }
    if (!cursor) return;
    const top = this.cells.getBoundingClientRect().top + this.bands[cursor.band].y;
    const below = top + this.bandHeight + 8;
    detail.style.left = `${Math.max(8, Math.min(clientX + 12, innerWidth - detail.offsetWidth - 24))}px`;
    detail.style.top = `${below + detail.offsetHeight < innerHeight ? below : Math.max(8, top - detail.offsetHeight - 8)}px`;
  }
}
