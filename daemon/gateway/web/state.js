// All that the user has chosen is in the address, after the #.

/** @typedef {{start: number, end: number}} Span in milliseconds since the epoch */

const NO_CHOICES = {
  type: '',
  labels: '',
  /** The chart's range: one of RANGES, or a span. */
  range: '',
  /** The span that the flame graph is of, if not the whole range. */
  selected: '',
  compare: '',
  baseLabels: '',
  baseSelected: '',
  by: '',
  invert: '',
  /** With commas between them, or "none". */
  counters: '',
  search: '',
  /** The frames down to the one that fills the graph, each on a line. */
  zoom: '',
};

/** @typedef {typeof NO_CHOICES} State */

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

/** @returns {State} */
function readState() {
  return { ...NO_CHOICES, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

/** @param {Partial<State>} changes @param {boolean} isStep whether the browser's Back undoes it */
function writeState(changes, isStep) {
  const entries = Object.entries({ ...readState(), ...changes }).filter(([, value]) => value);
  history[isStep ? 'pushState' : 'replaceState'](null, '', `#${new URLSearchParams(entries)}`);
}

/** @param {string} text @returns {Span | null} */
function parseSpan(text) {
  const [start, end] = text.split('-').map(Number);
  return start > 0 && end > start ? { start, end } : null;
}

/** @param {Span | null} span @returns {string} */
function spanText(span) {
  return span ? `${Math.round(span.start)}-${Math.round(span.end)}` : '';
}

/** @param {Span} span @param {string} [prefix] @returns {Fields} */
function spanFields(span, prefix = '') {
  return { [`${prefix}since`]: (span.start / 1000).toFixed(3), [`${prefix}until`]: (span.end / 1000).toFixed(3) };
}

/** @param {string} labels @returns {string} their matcher on `recording`, or one for the history */
function ownerOf(labels) {
  return /(?:^|[\s,])(recording\s*[=!][=~]?\s*(["'`])(?:\\.|(?!\2).)*\2)/.exec(labels)?.[1] ?? 'recording=""';
}

/** @param {string} name @param {string} value @returns {string} */
function matcherText(name, value) {
  return `${name}="${value.replace(/["\\]/g, '\\$&')}"`;
}
