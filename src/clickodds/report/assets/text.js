// Elements and numbers. Every name on the page goes in as a text node, never as markup.

const byId = (id) => document.getElementById(id);

function make(tag, { style, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  Object.assign(element.style, style);
  element.append(...children.filter((child) => child != null));
  return element;
}

const quiet = (text) => make("p", { className: "quiet" }, text);

/** The first `words` columns hold text, and the rest figures. A cell may be a list of nodes. */
function table(headings, rows, words = 1) {
  const line = (tag, cells) =>
    make("tr", {}, ...cells.map((cell, at) => make(tag, { className: at < words ? "words" : "" }, ...[cell].flat())));
  const head = headings && make("thead", {}, line("th", headings));
  return make("table", {}, head, make("tbody", {}, ...rows.map((cells) => line("td", cells))));
}

function offer(select, choices, chosen = choices[0][0]) {
  select.replaceChildren(...choices.map(([value, text]) => make("option", { value }, text)));
  select.value = chosen;
}

const meter = (fraction) =>
  make("span", { className: "meter" }, make("i", { style: { width: `${100 * Math.min(fraction, 1)}%` } }));

const known = Number.isFinite;
const NOTHING = "–";
const wholeNumbers = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const count = (number) => (known(number) ? wholeNumbers.format(number) : NOTHING);
const counted = (number, noun) => `${count(number)} ${noun}${Math.round(number) === 1 ? "" : "s"}`;
const figure = (number, digits = 5) => (known(number) ? number.toPrecision(digits) : NOTHING);
const share = (fraction) => (known(fraction) ? `${Number((100 * fraction).toPrecision(3))}%` : NOTHING);

function signed(percent, unit = "%", fewer = 0) {
  if (!known(percent)) return NOTHING;
  const size = Math.abs(percent);
  const digits = size >= 100 ? 0 : size >= 10 ? 1 : size >= 0.01 || size === 0 ? 2 : 3;
  return `${percent < 0 ? "−" : percent > 0 ? "+" : ""}${size.toFixed(Math.max(digits - fewer, 0))}${unit}`;
}

function bytes(size) {
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), 4);
  return `${Number((size / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

const interval = (change) => (known(change.low) ? `${signed(change.low, "")} to ${signed(change.high)}` : "");

/** A change in percent, with a triangle and a colour if it is significant. */
function marked(change) {
  const mark = change.significant ? (change.percent < 0 ? "▼ " : "▲ ") : "";
  const className = !mark ? "" : change.metric === "calibration" ? "marked" : change.verdict;
  return make("span", { className }, mark + signed(change.percent));
}
