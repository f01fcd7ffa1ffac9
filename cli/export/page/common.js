// @ts-check
// What all parts of the page use. Names come from users, so they are only ever set as text.
"use strict";

/** @typedef {Record<string, any>} Row */
/** @typedef {{name: string, title: string, note: string|null, rows: Row[], count: number}} ReportTable */

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** What html.c wrote. */
const data = JSON.parse(byId("data").textContent ?? "");

/** @param {string} name @returns {ReportTable} */
function reportNamed(name) {
  return data.reports.find((/** @type {ReportTable} */ report) => report.name === name);
}

/** @param {string} tag @param {string} className @param {...(Node|string)} children */
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @param {string} text @param {() => void} action */
function makeLink(text, action) {
  const button = make("button", "link", text);
  button.onclick = action;
  return button;
}

/** @param {number} value @param {[string, number][]} units */
function withUnit(value, units) {
  const [name, size] = units.filter(([, size]) => Math.abs(value) >= size).pop() ?? units[0];
  const scaled = Math.abs(value / size);
  return `${(value / size).toFixed(size === 1 || scaled >= 100 ? 0 : scaled >= 10 ? 1 : 2)} ${name}`;
}

/** @param {number} ns */
function formatDuration(ns) {
  return withUnit(ns, [["ns", 1], ["µs", 1e3], ["ms", 1e6], ["s", 1e9]]);
}

/** @param {number} bytes */
function formatSize(bytes) {
  return withUnit(bytes, [["B", 1], ["KiB", 2 ** 10], ["MiB", 2 ** 20], ["GiB", 2 ** 30]]);
}

/** @param {number} count */
function formatCount(count) {
  return count.toLocaleString("en");
}

/** A time from the session's start, with as many digits as `precision` needs.
 * @param {number} ns @param {number} precision */
function formatTime(ns, precision) {
  return `${(ns / 1e9).toFixed(Math.min(Math.max(9 - Math.floor(Math.log10(precision)), 0), 9))} s`;
}

/** A kernel's name with no return type, namespaces or parameters. @param {string} name */
function brief(name) {
  const bare = name.replace(/^void /, "").replace(/(\b\w+|\(anonymous namespace\))::/g, "");
  for (let i = 0, depth = 0; i < bare.length; i++) {
    if (bare[i] === "(" && depth === 0 && i > 0) return bare.slice(0, i);
    depth += Number(bare[i] === "<") - Number(bare[i] === ">");
  }
  return bare;
}

/** @param {string} name */
function colourOf(name) {
  let hash = 7;
  for (let i = 0; i < name.length; i++) hash = (Math.imul(hash, 31) + name.charCodeAt(i)) >>> 0;
  return `hsl(${(Math.imul(hash, 2654435761) >>> 16) % 360} 58% 72%)`;
}

/** @type {Record<string, [string, string]>} A label and a colour for each cause. */
const CAUSES = {
  busy: ["GPU busy", "#3fb58a"],
  launch: ["launching", "#f0a03c"],
  host: ["host work", "#ec6a55"],
  throttled: ["CPU throttled", "#d4577f"],
  waiting: ["waiting for work", "#b9c2d0"],
  sync: ["synchronisation", "#b58ae6"],
  blocking_copy: ["synchronous copies", "#5fb4e0"],
  blocking_memset: ["synchronous memsets", "#59c4c9"],
  pageable_copy: ["pageable copies", "#6f9bf0"],
  tiny_copy: ["tiny copies", "#8d93ee"],
  allocation: ["allocation", "#d9b93a"],
  small_grid: ["small grids", "#a9c455"],
  queued: ["launched, not started", "#c49a7c"],
  turnaround: ["between kernels", "#a5d6c3"],
  graph_launch: ["launching graphs", "#edc795"],
  unrecorded: ["not recorded", "#8b93a1"],
};

/** @param {string} cause @returns {[string, string]} */
function describeCause(cause) {
  return CAUSES[cause] ?? [cause, "#cfd5df"];
}

/** @param {MouseEvent} event @param {string} text Empty to hide it. */
function showTip(event, text) {
  const tip = byId("tip");
  tip.hidden = !text;
  tip.textContent = text;
  tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24), 0)}px`;
  tip.style.top = `${Math.min(event.clientY + 18, innerHeight - tip.offsetHeight - 4)}px`;
}
