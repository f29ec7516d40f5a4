'use strict';
// Numbers as people read them, and finding elements.

/** @param {string} id @returns {HTMLElement} */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * A new element. Its children are never parsed, so names stay text.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} [members] @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function make(tag, members, ...children) {
  const made = Object.assign(document.createElement(tag), members);
  made.append(...children);
  return made;
}

/** @param {string} colour @param {string} text @returns {HTMLElement} an entry of a legend */
function swatch(colour, text) {
  const square = make('i');
  square.style.background = colour;
  return make('span', { className: 'swatch' }, square, text);
}

/**
 * Shows a tooltip beside a point of the window, and within that.
 * @param {HTMLElement} tip @param {number} x @param {number} y
 */
function placeTip(tip, x, y) {
  tip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tip;
  const left = Math.max(Math.min(x + 14, document.documentElement.clientWidth - width - 8), 8);
  const top = y + 18 + height > innerHeight ? Math.max(y - height - 12, 8) : y + 18;
  tip.style.transform = `translate(${left}px, ${top}px)`;
}

/** @param {number} value @returns {string} three digits or so, unless it is whole */
function formatNumber(value) {
  const size = Math.abs(value);
  return Number.isInteger(value) || size >= 1000
    ? value.toFixed(0)
    : size < 0.001
      ? value.toPrecision(1)
      : `${Number(value.toPrecision(3))}`;
}

/** @param {number} value @returns {string} */
function formatBytes(value) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  let step = 0;
  while (step + 1 < units.length && Math.abs(value) >= 1024 ** (step + 1)) step++;
  return `${step ? (value / 1024 ** step).toFixed(1) : formatNumber(value)} ${units[step]}`;
}

/** @param {number} value @param {string} unit @returns {string} */
function formatValue(value, unit) {
  const size = Math.abs(value);
  if (unit === 'bytes') return formatBytes(value);
  if (unit !== 'ns') return unit === 'count' ? formatNumber(value) : `${formatNumber(value)} ${unit}`;
  if (value === 0) return '0';
  if (size < 1e6) return `${(value / 1e3).toFixed(1)} us`;
  if (size < 1e9) return `${(value / 1e6).toFixed(1)} ms`;
  if (size < 600e9) return `${(value / 1e9).toFixed(2)} s`;
  return size < 36000e9 ? `${(value / 60e9).toFixed(1)} min` : `${(value / 3600e9).toFixed(1)} h`;
}

/** @param {number} part @param {number} all @returns {string} */
function formatShare(part, all) {
  return `${(all ? (100 * part) / all : 0).toFixed(1)}%`;
}

/** @param {number} base @param {number} compared @returns {string} */
function formatRatio(base, compared) {
  return !base && compared ? 'new' : `${compared >= base ? '+' : ''}${formatShare(compared - base, base)}`;
}

/** @param {string} search @returns {string} the one name that a search in quotes is for, or else '' */
function quotedName(search) {
  return /^".+"$/s.test(search) ? search.slice(1, -1) : '';
}

/**
 * Names match if they contain the text, in either case, or match it as a regular expression. In quotes, it is one name.
 * @param {string} text @returns {(name: string) => boolean}
 */
function matcherOf(text) {
  const quoted = quotedName(text);
  if (quoted) return (name) => name === quoted;
  /** @type {RegExp | null} */
  let pattern = null;
  try {
    pattern = new RegExp(text, 'i');
  } catch {
    // Names such as operator() and c++ are searched for as they are.
  }
  const plain = text.toLowerCase();
  return (name) => name.toLowerCase().includes(plain) || !!pattern?.test(name);
}
