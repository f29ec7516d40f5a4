// Spans of time, in the browser's zone.

/** @typedef {{start: number, end: number}} Span in milliseconds since the epoch */

/** @type {Record<string, [string, number]>} how each is shown, and its minutes */
const RANGES = {
  '5m': ['Last 5 minutes', 5],
  '15m': ['Last 15 minutes', 15],
  '1h': ['Last hour', 60],
  '6h': ['Last 6 hours', 360],
  '1d': ['Last day', 1440],
  '7d': ['Last week', 10080],
  all: ['Everything', Infinity],
};

/** @type {Record<string, number>} */
const UNIT_MS = { s: 1000, m: 60000, h: 3600000, d: 86400000, w: 604800000 };

/** @param {string} text @returns {Span | null} */
function parseSpan(text) {
  const [start, end] = text.split('-').map(Number);
  return start > 0 && end > start ? { start, end } : null;
}

/** @param {Span | null} span @returns {string} */
function spanText(span) {
  return span ? `${Math.round(span.start)}-${Math.round(span.end)}` : '';
}

/** @param {{start_ns: number, end_ns: number}} range @returns {Span} */
function spanOf(range) {
  const start = Math.round(range.start_ns / 1e6);
  return { start, end: Math.max(Math.round(range.end_ns / 1e6), start + 1) };
}

/**
 * A request takes every window that it touches. A span's ends are those of windows, but rounded, so they move inwards.
 * @param {Span} span @param {string} [prefix] @returns {Fields}
 */
function spanFields({ start, end }, prefix = '') {
  const inset = end - start > 4 ? 1 : -1;
  return {
    [`${prefix}since`]: ((start + inset) / 1000).toFixed(3),
    [`${prefix}until`]: ((end - inset) / 1000).toFixed(3),
  };
}

/** @param {number} time @returns {Fields} */
function zoneFields(time) {
  return { 'utc-offset': `${-60 * new Date(time).getTimezoneOffset()}` };
}

/** @param {number} time @returns {string} such as 2026-12-25 03:12:00 */
function dateText(time) {
  return new Date(time - new Date(time).getTimezoneOffset() * 60000).toISOString().slice(0, 19).replace('T', ' ');
}

/** @param {number} time @returns {string} such as 03:12:00 */
function clockText(time) {
  return dateText(time).slice(11);
}

/** @param {Span} span @returns {string} */
function spanWords({ start, end }) {
  const isOneDay = dateText(start).slice(0, 10) === dateText(end).slice(0, 10);
  return `${dateText(start)} to ${isOneDay ? clockText(end) : dateText(end)}`;
}

/**
 * Takes now, 15m (ago), +5m (after `from`), 03:12[:30] and 2026-12-25 [03:12[:30]]. A time of day is the first one after
 * `from`, or without that the last one up to `now`.
 * @param {string} typed @param {number} now @param {number} [from] @returns {number} NaN for anything else
 */
function parseTime(typed, now, from) {
  const text = typed.trim().toLowerCase();
  if (text === 'now') return now;
  const [, sign, count, unit] = /^(\+|-|now-)?(\d+(?:\.\d+)?) ?([smhdw])$/.exec(text) ?? [];
  if (count) return sign === '+' ? (from ?? NaN) + Number(count) * UNIT_MS[unit] : now - Number(count) * UNIT_MS[unit];

  const [whole, year, month, day, ...clock] =
    /^(?:(\d{4})-(\d\d?)-(\d\d?))?[ t]?(?:(\d\d?):(\d\d)(?::(\d\d))?)?$/.exec(text) ?? [];
  const [hours, minutes, seconds] = clock.map((part) => Number(part ?? 0));
  if (!whole || hours > 23 || minutes > 59 || seconds > 59) return NaN;
  const date = year ? new Date(Number(year), Number(month) - 1, Number(day)) : new Date(from ?? now);
  if (year && (date.getDate() !== Number(day) || date.getMonth() !== Number(month) - 1)) return NaN;
  date.setHours(hours, minutes, seconds, 0);
  if (!year && from !== undefined && date.getTime() <= from) date.setDate(date.getDate() + 1);
  if (!year && from === undefined && date.getTime() > now) date.setDate(date.getDate() - 1);
  return date.getTime();
}
