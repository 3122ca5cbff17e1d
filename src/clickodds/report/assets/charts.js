// The charts of time and of reliability, drawn with uPlot.

// Okabe and Ito's colours, which stay apart under colour blindness. The control is black.
const LINE_COLOURS = ["#1b2430", "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"];
const DASHES = [[], [8, 4], [2, 4]];
const AXIS = { stroke: "#5a6574", grid: { stroke: "#eceef2", width: 1 }, ticks: { show: false }, font: "12px system-ui, sans-serif" };
const LABEL = { labelFont: AXIS.font, labelSize: 18 };
const plots = new Map(); // by the element that holds them

function line(label, at, extra = {}) {
  const [stroke, dash] = [LINE_COLOURS[at % LINE_COLOURS.length], DASHES[Math.floor(at / LINE_COLOURS.length) % DASHES.length]];
  return { label, stroke, dash, width: 1.75, show: at < LINE_COLOURS.length, points: { size: 5, fill: stroke }, ...extra };
}

/** Fill `holder` with figures. Each has a title, a note and, if there is anything to plot, options and data. */
function drawFigures(holder, figures) {
  plots.get(holder)?.forEach((plot) => plot.destroy());
  const frames = figures.map(({ title, note }) => make("figure", {}, make("figcaption", {}, title, make("small", {}, note))));
  holder.replaceChildren(...frames);
  const legend = { markers: { width: 0, fill: (plot, at) => plot.series[at].stroke(plot, at) } };
  const draw = ({ options, data }, at) =>
    data ? [new uPlot({ width: frames[at].clientWidth, height: 290, legend, ...options }, data, frames[at])] : [];
  plots.set(holder, figures.flatMap(draw));
  // uPlot's legend switches lines on and off by the mouse alone.
  for (const entry of holder.querySelectorAll(".u-series:not(:first-child) th")) {
    Object.assign(entry, { tabIndex: 0, role: "button" });
    entry.addEventListener("keydown", ({ key }) => key === "Enter" && entry.click());
  }
}

/** A hook that draws a dashed line under the data, between the two points that `ends` gives. */
const guide = (ends) => (plot) => {
  const [from, to] = ends(plot.scales).map(([x, y]) => `${plot.valToPos(x, "x", true)} ${plot.valToPos(y, "y", true)}`);
  plot.ctx.save();
  Object.assign(plot.ctx, { strokeStyle: "#8a94a3", lineWidth: devicePixelRatio });
  plot.ctx.setLineDash([4 * devicePixelRatio, 4 * devicePixelRatio]);
  plot.ctx.stroke(new Path2D(`M${from}L${to}`));
  plot.ctx.restore();
};

function drawTimeline(board, control) {
  const metric = byId("time-metric").value;
  const timed = board.periodUnit === "hours";
  const periods = board.periods.filter(({ start }) => start !== null);
  const undated = board.periods.find(({ start }) => start === null);
  byId("time-help").textContent =
    `Each point covers ${timed ? `${counted(board.period, "hour")}, in UTC` : counted(board.period, "row")}. ` +
    (undated ? `${counted(undated.rows, "row")} had no time. ` : "") +
    "Drag to zoom, and click a name to show or hide its line.";
  if (!periods.length) return drawFigures(byId("time-charts"), []);

  const step = timed ? 3600 * board.period : board.period;
  const xs = periods.map(({ start, rows }) => (timed ? start : start + rows));
  const column = (find) => periods.map(find).map((value) => (known(value) ? value : null));
  const stamp = (part) => (seconds) => new Date(1000 * seconds).toISOString().replace("T", " ").slice(...part);
  const days = xs.at(-1) - xs[0] > 4 * 86400;
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 2 }).format;
  const increments = [1, 2, 3, 6, 12, 24, 48, 168, 720, 2160, 8760, 87600, 876000, 8760000].map((hours) => 3600 * hours);
  const xAxis = timed
    ? { space: 90, incrs: increments.filter((size) => !days || size >= 86400), values: (_, ticks) => ticks.map(stamp(days ? [0, 10] : [5, 16])) }
    : { space: 70, values: (_, ticks) => ticks.map((tick) => compact(tick)), label: "rows", ...LABEL };
  const chart = (lines, format, tick, level) => ({
    data: [xs, ...lines.map(({ values }) => values)],
    options: {
      padding: [10, 36, 0, 0],
      scales: {
        x: { time: false, range: (_, min, max) => (xs.length > 1 ? [min, max] : [xs[0] - step, xs[0] + step]) },
        y: { range: (_, min, max) => uPlot.rangeNum(Math.min(min ?? 0, level ?? Infinity), Math.max(max ?? 1, level ?? -Infinity), 0.1, true) },
      },
      axes: [{ ...AXIS, ...xAxis, size: 30 }, { ...AXIS, size: 58, values: (_, ticks) => ticks.map(tick) }],
      series: [
        { label: " ", value: (_, x, series, at) => periods[at]?.name ?? "" },
        ...lines.map(({ label, at, look }) => line(label, at, { ...look, value: (_, y) => (y === null ? "" : format(y)) })),
      ],
      hooks: { drawAxes: level === undefined ? [] : [guide(({ x }) => [[x.min, level], [x.max, level]])] },
      cursor: { y: false },
    },
  });

  const models = board.models.map(({ name }, at) => ({ label: name, at }));
  const plain = (number) => String(Number(number.toPrecision(6)));
  const values = models.map((model) => ({ ...model, values: column((period) => board.value(metric, period, model.at)) }));
  const left = { title: METRICS[metric], ...chart(values, figure, plain, metric === "calibration" ? 1 : undefined) };
  if (control === WHOLE || metric === "calibration") {
    const rate = (period) => period.clicks / period.weight;
    const predicted = (model) => ({ ...model, values: column((period) => rate(period) * board.value("calibration", period, model.at)) });
    const real = { label: "real", at: 0, values: column(rate), look: { stroke: "#aab3c0", width: 3, points: { show: false } } };
    const rates = [real, ...models.map(predicted)];
    return drawFigures(byId("time-charts"), [left, { title: "Click rate, real and predicted", ...chart(rates, share, share) }]);
  }
  const changes = models
    .filter(({ at }) => at !== control)
    .map((model) => ({ ...model, values: column((period) => board.change(metric, period, model.at, control).percent) }));
  const title = `Change against ${board.models[control].name}`;
  drawFigures(byId("time-charts"), [left, { title, ...chart(changes, signed, (tick) => `${plain(tick)}%`, 0) }]);
}

/** Real against predicted click rates, for curves that each have a label and bins. */
function reliabilityChart(curves) {
  const logarithmic = byId("log-axes").checked;
  const usable = (bins) => bins.filter(({ predicted, observed }) => !logarithmic || (predicted > 0 && observed > 0));
  const tables = curves.map(({ bins }) => usable(bins).sort((a, b) => a.predicted - b.predicted))
    .map((bins) => [bins.map(({ predicted }) => predicted), bins.map(({ observed }) => observed)]);
  const rates = tables.flat(2);
  if (!rates.length) return {};
  const [least, most] = [Math.min(...rates), Math.max(...rates) || 1];
  const scale = { time: false, distr: logarithmic ? 3 : 1, range: () => (logarithmic ? [least / 1.2, most * 1.2] : [0, most * 1.05]) };
  const steps = most < 5 * least ? [1, 1.5, 2, 3, 4, 5, 6, 8] : most < 1000 * least ? [1, 2, 5] : [1];
  const round = Array.from({ length: 16 }, (_, power) => steps.map((step) => step / 10 ** (15 - power))).flat();
  const splits = logarithmic ? { splits: (_, at, min, max) => round.filter((tick) => tick >= min && tick <= max) } : {};
  const axis = (label) => ({
    ...AXIS, ...LABEL, ...splits, label, filter: (_, ticks) => ticks, values: (_, ticks) => ticks.map((tick) => share(tick)),
  });
  const shown = (_, rate) => (rate == null ? "" : share(rate));
  return {
    data: uPlot.join(tables),
    options: {
      height: 330,
      padding: [10, 36, 0, 0],
      scales: { x: scale, y: scale },
      axes: [{ ...axis("predicted click rate"), size: 30 }, { ...axis("real click rate"), size: 52 }],
      series: [
        { label: " ", value: (_, rate) => (rate == null ? "" : `predicted ${share(rate)}`) },
        ...curves.map(({ label }, at) => {
          const series = line(label, at, { spanGaps: true, value: shown });
          return { ...series, points: { ...series.points, show: true } };
        }),
      ],
      hooks: { drawAxes: [guide(({ x }) => [[x.min, x.min], [x.max, x.max]])] },
      cursor: { drag: { x: false }, y: false },
    },
  };
}

function drawReliability(board) {
  const curves = board.models.map(({ name, reliability }) => ({ label: name, bins: reliability }));
  const figures = [{ title: "All rows", note: "The scores that the metrics were measured on.", ...reliabilityChart(curves) }];
  for (const { name, calibration } of board.runs.filter((run) => run.calibration)) {
    const { method, applied, reason, by, before, after, later_rows } = calibration;
    const effect = before && after
      ? ` On the last ${counted(later_rows, "row")}, which it had not seen, log loss went from ${figure(before.logloss)} to ` +
        `${figure(after.logloss)} and calibration from ${figure(before.calibration, 4)} to ${figure(after.calibration, 4)}.`
      : "";
    const stages = Object.entries({ before, after }).filter(([, stage]) => stage);
    const how = method ? `${method}${by ? ` by ${by}` : ""}, ${applied ? "applied" : "not applied"}` : "none";
    figures.push({
      title: `${board.runs.length > 1 ? `${name}: c` : "C"}alibrator: ${how}`,
      note: reason + effect,
      ...reliabilityChart(stages.map(([label, { bins }]) => ({ label, bins }))),
    });
  }
  drawFigures(byId("reliability-charts"), figures);
}
