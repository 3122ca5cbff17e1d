// The page as a whole: which runs and control are shown, the headline figures and the facts of each run.

const boards = JSON.parse(byId("data").textContent).map((data) => new Board(data));
const sliceSection = new SliceSection();
const currentBoard = () => boards[byId("board").value];
const currentControl = () => Number(byId("control").value);
const runNames = (board) => board.runs.map(({ name }) => name).join(", ");

function openBoard() {
  const board = currentBoard();
  const { runs, models, whole } = board;
  byId("title").textContent = runNames(board);
  document.title = `${runNames(board)} · clickodds`;
  byId("subtitle").textContent = runs[0].progressive
    ? "Progressive validation: each row was scored before it was learned."
    : "Frozen models: nothing was learned from these rows.";
  const notes = runs.flatMap(({ name, notes }) => notes.map((note) => (runs.length > 1 ? `${name}: ${note}` : note)));
  byId("notes").replaceChildren(...notes.map((note) => make("li", {}, note)));

  const controls = models.length > 1 ? models.map(({ name }, at) => [at, name]) : [];
  offer(byId("control"), [...controls, [WHOLE, "each model on all rows"]]);
  byId("control-choice").hidden = models.length === 1;
  offer(byId("shown-run"), runs.map(({ name }, at) => [at, name]));
  byId("run-choice").hidden = runs.length === 1;
  byId("log-axes").checked = whole.clicks < 0.25 * whole.weight && models[0].reliability.every(({ observed }) => observed > 0);
  sliceSection.open(board);
  showComparison();
  drawReliability(board);
  showRun();
}

function showComparison() {
  const [board, control] = [currentBoard(), currentControl()];
  showTiles(board, Math.max(control, 0));
  showModels(board, control);
  sliceSection.compareWith(control);
  drawTimeline(board, control);
}

function showTiles(board, model) {
  const { whole, models, queries } = board;
  const value = (metric) => board.value(metric, whole, model);
  const run = board.runs[models[model].run];
  const bias = board.change("calibration", whole, model, WHOLE);
  const bounds = [bias.low, bias.high].map((percent) => (1 + percent / 100).toFixed(3)).join(" to ");
  const of = models.length > 1 ? models[model].name : null;
  const tiles = [
    ["Rows scored", count(whole.rows), queries < whole.rows ? `in ${count(queries)} queries` : `${count(run.rejected)} rejected`],
    ["Click rate", share(whole.clicks / whole.weight), counted(whole.clicks, "click")],
    ["Log loss", figure(value("logloss")), of ?? `normalised entropy ${figure(value("normalized_entropy"), 4)}`],
    ["AUC", figure(1 - value("auc_loss"), 4), of ?? `squared error ${figure(value("squared_error"), 4)}`],
    ["Calibration", known(bias.value) ? bias.value.toFixed(3) : NOTHING, known(bias.low) ? `95%: ${bounds}` : "not enough data"],
    ...(run.features ? [["Features", count(run.features), `${bytes(run.state_bytes)} of state`]] : []),
  ];
  const tile = ([name, text, note]) => make("div", {}, make("dt", {}, name), make("dd", {}, text, make("small", {}, note)));
  byId("tiles").replaceChildren(...tiles.map(tile));
}

/** An interval drawn on a line from -`reach` to `reach`. */
function span(change, reach) {
  if (!known(change.low)) return "";
  const place = (percent) => 50 + (47 * percent) / reach;
  const bar = make("i", { style: { left: `${place(change.low)}%`, right: `${100 - place(change.high)}%` } });
  const dot = make("b", { style: { left: `${place(change.percent)}%` } });
  return make("span", { className: `span ${change.significant ? change.verdict : "quiet"}`, ariaHidden: "true" }, bar, dot);
}

function showModels(board, control) {
  const { models, whole } = board;
  const compared = control !== WHOLE;
  byId("models-help").textContent =
    (compared ? `Changes are against ${models[control].name}, with paired 95% intervals. ` : "") +
    "AUC loss is 1 − AUC, and calibration is predicted over real clicks.";
  const losses = models.map((_, model) => board.change("logloss", whole, model, control));
  const reach = Math.max(...losses.flatMap(({ low, high }) => [-low, high]).filter(known), 1e-9);
  const most = Math.max(...models.map(({ nonzero }) => nonzero), 1);
  const rows = models.map(({ name, nonzero }, model) => {
    const cells = Object.keys(METRICS).map((metric) => {
      const change = board.change(metric, whole, model, control);
      const title = [interval(change), change.verdict].filter(Boolean).join(": ");
      return [figure(change.value), change.itself ? null : make("small", { title }, marked(change))];
    });
    const loss = losses[model];
    const bounds = [span(loss, reach), make("small", {}, loss.itself ? "" : interval(loss) || loss.verdict)];
    if (compared) cells.splice(1, 0, bounds);
    const size = nonzero === null ? NOTHING : [count(nonzero), models.length > 1 ? meter(nonzero / most) : null];
    return [[make("b", {}, name), model === control ? make("small", {}, "the reference") : null], ...cells, size];
  });
  const headings = ["Model", ...Object.values(METRICS), "Non-zero weights"];
  if (compared) headings.splice(2, 0, "Its change, with interval");
  byId("models-table").classList.toggle("compared", compared);
  byId("models-table").replaceChildren(table(headings, rows));
}

function showRun() {
  const run = currentBoard().runs[byId("shown-run").value];
  const columns = run.columns.map(({ name, kind, coverage }) => [name, kind, coverage === null ? NOTHING : [share(coverage), meter(coverage)]]);
  byId("run-columns").replaceChildren(columns.length ? table(["Column", "Kind", "Coverage"], columns, 2) : quiet("No columns were recorded."));
  byId("unused").textContent = run.unused_columns.length ? `Not used: ${run.unused_columns.join(", ")}` : "";
  const facts = [
    [run.progressive ? "Rows learned" : "Rows scored", count(run.rows)],
    run.repeated && ["Rows seen again, and left out of the metrics", count(run.repeated)],
    run.features && ["Features", count(run.features)],
    run.evicted && ["Features evicted", count(run.evicted)],
    run.state_bytes && ["State in memory", bytes(run.state_bytes)],
  ];
  byId("run-size").replaceChildren(table(null, facts.filter(Boolean)));
  byId("spec").textContent = run.spec || "None was recorded.";
  const rejects = run.rejects.map((reject) => [reject.cause, reject.first_place, make("code", {}, reject.first_text), count(reject.count)]);
  const total = quiet(run.rejected ? `${counted(run.rejected, "row")} could not be used.` : "None.");
  byId("rejects").replaceChildren(total, rejects.length ? table(["Cause", "First seen at", "That row", "Rows"], rejects, 3) : "");
}

function redrawForWidth() {
  let width = innerWidth;
  addEventListener("resize", () => {
    if (width === innerWidth) return sliceSection.grid.paint();
    width = innerWidth;
    showComparison();
    drawReliability(currentBoard());
  });
}

offer(byId("board"), boards.map((board, at) => [at, `${runNames(board)} (${counted(board.whole.rows, "row")})`]));
offer(byId("time-metric"), Object.entries(METRICS));
byId("board-choice").hidden = boards.length === 1;
byId("board").onchange = openBoard;
byId("control").onchange = showComparison;
byId("shown-run").onchange = showRun;
byId("time-metric").onchange = () => drawTimeline(currentBoard(), currentControl());
byId("log-axes").onchange = () => drawReliability(currentBoard());
openBoard();
redrawForWidth();
document.body.dataset.ready = "";
