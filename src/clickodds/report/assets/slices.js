// The Slices section: the grid's controls, its legend and detail, and the table of the clearest changes.

const FINDINGS_AT_ONCE = 8;
const MOST_THIN_SHOWN = 40;
const byName = new Intl.Collator("en", { numeric: true }).compare;

class SliceSection {
  constructor() {
    this.grid = new Grid((segment, band) => this.describe(segment, band), (band) => this.sortBy(band));
    byId("slices").oninput = () => this.draw();
    byId("more").onclick = () => this.listFindings(this.listed + 50);
  }

  open(board) {
    this.board = board;
    this.control = this.sortBand = undefined;
    const chip = (text, value, checked) => make("label", {}, make("input", { type: "checkbox", value, checked }), text);
    const models = board.models.length;
    const usual = models === 1 ? ["auc_loss", "normalized_entropy", "calibration"] : models <= 6 ? ["logloss", "auc_loss"] : ["logloss"];
    byId("metrics").replaceChildren(...Object.entries(METRICS).map(([key, name]) => chip(name, key, usual.includes(key))));
    const timeShown = board.slicings.length === 1;
    byId("slicings").replaceChildren(...board.slicings.map(({ name, ordered }, at) => chip(name, at, !ordered || timeShown)));
    const segments = this.chosen("slicings").flatMap((at) => board.slicings[at].segments);
    const thin = segments.filter(({ enough }) => !enough).length;
    byId("thin").checked = thin <= MOST_THIN_SHOWN || thin === segments.length;
  }

  compareWith(control) {
    if (this.control === undefined || (this.control === WHOLE) !== (control === WHOLE)) {
      byId("range").value = this.suitableRange(control);
    }
    this.control = control;
    const reference = control === WHOLE ? "the same model on all rows" : `${this.board.models[control].name} on the same rows`;
    byId("slices-help").textContent =
      `Percent change against ${reference}; lower is better. Calibration is predicted against real clicks. ` +
      "Point at a cell, or use the arrow keys, for its detail.";
    this.draw();
  }

  /** A round range that leaves most cells short of full colour. */
  suitableRange(control) {
    const { board } = this;
    const largest = board.segments.filter(({ enough }) => enough).sort((a, b) => b.weight - a.weight).slice(0, 60);
    const metric = this.chosen("metrics")[0] ?? "logloss";
    const sizes = largest.flatMap((segment) => board.models.map((_, model) => board.change(metric, segment, model, control).percent));
    const sorted = Float64Array.from(sizes.filter(known), Math.abs).sort();
    const most = sorted[Math.floor(0.85 * sorted.length)] ?? 0;
    return [0.5, 1, 2, 3, 5, 10, 20, 30].find((range) => range >= most) ?? 50;
  }

  chosen(id) {
    return [...byId(id).querySelectorAll(":checked")].map(({ value }) => value);
  }

  sortBy(band) {
    const again = this.sortBand?.model === band.model && this.sortBand?.metric === band.metric;
    byId("sort").value = again && byId("sort").value === "worst" ? "best" : "worst";
    this.sortBand = band;
    this.draw();
    byId("bands").querySelector("[aria-pressed=true]").focus({ preventScroll: true });
  }

  pattern() {
    try {
      return new RegExp(byId("filter").value, "i");
    } catch {
      return null;
    }
  }

  sort({ segments, ordered }, band) {
    const order = byId("sort").value;
    if (ordered && (order === "name" || order === "size")) return segments;
    if (order === "name") return segments.sort((a, b) => a.pooled - b.pooled || byName(a.value, b.value));
    const change = (segment) =>
      segment.enough && band ? this.board.change(band.metric, segment, band.model, this.control).percent : NaN;
    const rank = {
      size: (segment) => (segment.pooled ? NaN : segment[byId("width").value === "clicks" ? "clicks" : "weight"]),
      rate: (segment) => segment.clicks / segment.weight,
      worst: change,
      best: (segment) => -change(segment),
    }[order];
    const ranks = new Map(segments.map((segment) => [segment, rank(segment)]));
    const ranked = (segment) => (known(ranks.get(segment)) ? ranks.get(segment) : -Number.MAX_VALUE);
    return segments.sort((a, b) => ranked(b) - ranked(a));
  }

  draw() {
    const { board, control } = this;
    const metrics = this.chosen("metrics");
    const bands = board.models
      .flatMap((_, model) => metrics.map((metric) => ({ model, metric })))
      .filter(({ model, metric }) => model !== control || metric === "calibration");
    const sortBand = bands.find(({ model, metric }) => model === this.sortBand?.model && metric === this.sortBand?.metric) ?? bands[0];

    const pattern = this.pattern();
    byId("filter").ariaInvalid = String(!pattern);
    const showThin = byId("thin").checked;
    let [offered, hidden] = [0, 0];
    const slicings = this.chosen("slicings")
      .map((at) => {
        const slicing = board.slicings[at];
        const matching = slicing.segments.filter(({ name }) => pattern?.test(name) ?? true);
        const segments = matching.filter(({ enough }) => enough || showThin);
        offered += slicing.segments.length;
        hidden += matching.length - segments.length;
        return { ...slicing, segments: this.sort({ ...slicing, segments }, sortBand) };
      })
      .filter(({ segments }) => segments.length);

    const range = byId("range").valueAsNumber > 0 ? byId("range").valueAsNumber : this.suitableRange(control);
    const sorted = ["worst", "best"].includes(byId("sort").value) ? sortBand : null;
    this.grid.show({ board, control, range, sorted, width: byId("width").value, zoom: 2 ** byId("zoom").value }, slicings, bands);
    const shown = slicings.flatMap(({ segments }) => segments);
    byId("shown").textContent = [
      pattern ? "" : "The filter is not a valid regular expression.",
      `${count(shown.length)} of ${counted(offered, "slice")} shown.`,
      hidden ? `${count(hidden)} hidden for too little data.` : "",
      metrics.includes("auc_loss") ? "AUC loss is tested for significance only overall." : "",
    ].filter(Boolean).join(" ");
    this.drawLegend(metrics, range);

    const changes = shown.flatMap((segment) => bands.map(({ model, metric }) => board.change(metric, segment, model, control)));
    // What the overall figure hides comes first, and losses before gains.
    const overall = board.models.map((_, model) =>
      Object.fromEntries(metrics.map((metric) => [metric, board.change(metric, board.whole, model, control).verdict])));
    const place = ({ significant, verdict, model, metric }) =>
      !significant ? 4 : 2 * (verdict === overall[model][metric]) + (verdict === "better");
    this.findings = changes.filter(({ evidence }) => evidence > 0).sort((a, b) => place(a) - place(b) || b.evidence - a.evidence);
    this.listFindings(FINDINGS_AT_ONCE);
  }

  drawLegend(metrics, range) {
    const scale = (colours, full, below, above) => {
      const background = `linear-gradient(to right, ${[-1, 0, 1].map((strength) => shade(colours, strength))})`;
      return make("span", {}, `${below} −${full}%`, make("i", { style: { background } }), `+${full}% ${above}`);
    };
    byId("legend").replaceChildren(
      ...(metrics.some((metric) => metric !== "calibration") ? [scale(LOSS_COLOURS, range, "better", "worse")] : []),
      ...(metrics.includes("calibration") ? [scale(CALIBRATION_COLOURS, CALIBRATION_RANGE, "predicts low", "high")] : []),
      make("span", {}, "▼▲ significant, allowing for the number of slices"),
      make("span", {}, make("i", { className: "hatched" }), "not enough data"),
    );
  }

  listFindings(most) {
    this.listed = most;
    const rows = this.findings.slice(0, most).map((change) => {
      const { segment, model, metric } = change;
      const names = [segment.name, this.board.models[model].name, METRICS[metric], change.verdict];
      const sizes = [share(segment.weight / this.board.whole.weight), count(segment.clicks)];
      return [...names, figure(change.value, 4), marked(change), interval(change), ...sizes];
    });
    const headings = ["Slice", "Model", "Metric", "Verdict", "Value", "Change", "95% interval", "Impressions", "Clicks"];
    byId("findings").replaceChildren(rows.length ? table(headings, rows, 4) : quiet("No slice that is shown has a change that can be tested."));
    byId("more").hidden = most >= this.findings.length;
  }

  describe(segment, { model, metric }) {
    const { board, control } = this;
    const change = board.change(metric, segment, model, control);
    const digits = metric === "calibration" ? 4 : 5;
    const reference = control === WHOLE ? "on all rows" : board.models[control].name;
    const rows = [[board.models[model].name, figure(change.value, digits)]];
    if (metric !== "calibration" && !change.itself) rows.push([reference, figure(change.base, digits)]);
    if (!change.itself) rows.push([metric === "calibration" ? "against real clicks" : "change", marked(change)]);
    if (known(change.low)) rows.push(["95% interval", interval(change)]);
    const size = `${counted(segment.rows, "row")}, ${share(segment.weight / board.whole.weight)} of impressions`;
    const late = `Counted from row ${count(segment.trackedFrom + 1)}. Its earlier rows are among the others.`;
    return [
      make("p", {}, make("b", {}, segment.name)),
      quiet(size),
      quiet(`${counted(segment.clicks, "click")}, a rate of ${share(segment.clicks / segment.weight)}`),
      table([METRICS[metric], change.verdict], rows),
      ...(segment.trackedFrom ? [quiet(late)] : []),
    ];
  }
}
