'use strict';
// Numbers as people read them, and finding elements.

/** @param {string} id @returns {HTMLElement} */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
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
  return size < 1e9 ? `${(value / 1e6).toFixed(1)} ms` : `${(value / 1e9).toFixed(2)} s`;
}

/** @param {number} part @param {number} all @returns {string} */
function formatShare(part, all) {
  return `${(all ? (100 * part) / all : 0).toFixed(1)}%`;
}

/** @param {number} base @param {number} compared @returns {string} */
function formatRatio(base, compared) {
  return !base && compared ? 'new' : `${compared >= base ? '+' : ''}${formatShare(compared - base, base)}`;
}

/**
 * Names match if they contain the text, in either case, or match it as a regular expression. In quotes, it is one name.
 * @param {string} text @returns {(name: string) => boolean}
 */
function matcherOf(text) {
  if (/^".+"$/.test(text)) return (name) => name === text.slice(1, -1);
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
