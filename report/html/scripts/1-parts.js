// What every section builds from. Text from the run only ever becomes text nodes.
"use strict";

const run = JSON.parse(document.getElementById("data").textContent);
const PHASES = ["input", "forward", "backward", "optimizer"];

/** Shows control characters, and those that reorder text, as escapes. */
function visible(text) {
  return String(text).replace(/[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (character) => {
    const code = character.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

/** `kind` is a tag with classes, as in "p.soft.small". Empty children are left out. */
function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child && typeof child === "object") {
      for (const [name, value] of Object.entries(child)) element.setAttribute(name, value);
    } else if (child || child === 0) element.append(visible(child));
  }
  return element;
}

const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;

function scaled(amount, units) {
  let unit = 0;
  for (; unit < units.length - 1 && amount >= 999.5; unit++) amount /= 1000;
  return amount ? `${Number(amount.toPrecision(3))} ${units[unit]}` : "0";
}
const duration = (ns) => scaled(ns, ["ns", "µs", "ms", "s"]);
const size = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB"]);

function number(value) {
  if (typeof value === "string") return { nan: "NaN", inf: "Inf", "-inf": "-Inf" }[value];
  const magnitude = Math.abs(value);
  if (value && (magnitude >= 1e5 || magnitude < 1e-3)) return value.toExponential(1).replace("e+", "e");
  return String(Number(value.toPrecision(4)));
}

const fileName = (path) => path.slice(path.lastIndexOf("/") + 1);

function place(frame) {
  if (!frame) return "an unknown line";
  return frame.file ? `${fileName(frame.file)}:${frame.line}` : `${fileName(frame.module)}+${frame.offset}`;
}

/** A heading that starts with ">" is over numbers. */
function table(headings, rows) {
  const cell = (tag, content, column) => make(tag + (headings[column][0] === ">" ? ".number" : ""), content);
  return make("div.scroll", make("table",
    make("thead", make("tr", headings.map((text, column) => cell("th", text.replace(">", ""), column)))),
    make("tbody", rows.map((row) => make("tr", row.map((content, column) => cell("td", content, column)))))));
}

const pairs = (kind, entries) =>
  entries.filter(([, value]) => value).map(([name, value]) => kind(make("dt", name), make("dd", value)));
const facts = (entries) => make("dl.facts", pairs((...both) => both, entries));

function sourceLine(frame, scope) {
  if (!frame) return null;
  const where = frame.file ? `${frame.file.slice(frame.file.startsWith(`${run.directory}/`) ? run.directory.length + 1 : 0)}:${frame.line}` : place(frame);
  return make("div.source",
    make("div.mono", where, frame.function && ` in ${frame.function}`, scope && ` (${scope})`,
      frame.guessed && ", a guess"),
    frame.text && make("pre", make("span", frame.line), frame.text.trim()));
}

const swatch = (name, label) => make("span", make("i", { style: `background: var(--${name})` }), label);

const drawings = [];
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** A canvas that `paint(pen, width)` fills, again after a resize or a change of theme. */
function drawing(height, label, paint) {
  const canvas = make("canvas", { role: "img", "aria-label": label, style: `height: ${height}px` });
  canvas.redraw = () => {
    const width = canvas.clientWidth, pen = canvas.getContext("2d");
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
    pen.textBaseline = "middle";
    if (width) paint(pen, width);
  };
  drawings.push(canvas);
  return canvas;
}

function write(pen, text, x, y, align = "left", ink = "soft") {
  pen.fillStyle = ink[0] === "#" ? ink : colour(ink);
  pen.textAlign = align;
  pen.fillText(visible(text), x, y);
}

/** Keeps the end of a name, which tells most. */
function fitted(pen, text, room) {
  let kept = text.slice(-80);
  while (kept && pen.measureText(kept === text ? kept : `…${kept}`).width > room) kept = kept.slice(1);
  return kept === text ? text : kept && `…${kept}`;
}

/** About `wanted` round numbers from `low` to `high`. */
function ticks(low, high, wanted, least = 0) {
  const rough = (high - low) / wanted || 1, power = 10 ** Math.floor(Math.log10(rough));
  const gap = Math.max([1, 2, 5, 10].find((factor) => factor * power >= rough) * power, least);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, index) => (first + index) * gap);
}

/** Makes a drawing answer to keys. `keys` maps each to what it does. */
function takeKeys(canvas, keys) {
  canvas.tabIndex = 0;
  canvas.setAttribute("role", "application");
  canvas.addEventListener("keydown", (event) => {
    if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    keys[event.key]();
    canvas.redraw();
  });
}

const newReadout = () => make("p.readout.soft.small", { "aria-live": "polite" });
