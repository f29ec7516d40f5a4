// All that the user has chosen is in the address, after the #.

const NO_CHOICES = {
  /** overview, flame, or one of REPORTS. Without one, the history opens on the first and a recording on the second. */
  view: '',
  type: '',
  labels: '',
  /** The chart's range: one of RANGES, or a span. */
  range: '',
  live: '',
  /** The span that the rest of the page is of, if not the whole range. */
  selected: '',
  compare: '',
  baseLabels: '',
  baseSelected: '',
  by: '',
  invert: '',
  /** "app" for the application's frames alone. */
  frames: '',
  /** The function that every stack has. */
  focus: '',
  /** These two have a frame on each line: the hidden ones, and those down to the one that fills the graph. */
  hide: '',
  zoom: '',
  /** With commas between them. */
  counters: '',
  /** In quotes it is one function, whose callers, callees and lines are then shown. */
  search: '',
};

/** @typedef {typeof NO_CHOICES} State */

/** What belongs to one profile, and means nothing in another. @type {Partial<State>} */
const NO_PROFILE_CHOICES = { focus: '', hide: '', zoom: '', search: '', by: '', invert: '' };

/** @type {Partial<State>} */
const NO_SELECTION = { selected: '', baseSelected: '' };

/** @returns {State} */
function readState() {
  return { ...NO_CHOICES, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

/** @param {Partial<State>} changes @returns {string} the address of the present state with them */
function addressWith(changes) {
  const entries = Object.entries({ ...readState(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

/** @param {Partial<State>} changes @param {boolean} isStep whether the browser's Back undoes it */
function writeState(changes, isStep) {
  history[isStep ? 'pushState' : 'replaceState'](null, '', addressWith(changes));
}

/** @param {State} state @returns {string} */
function viewOf(state) {
  return state.view || (recordingIn(state.labels) ? 'flame' : 'overview');
}

/** @param {string} lines @returns {string[]} */
function linesOf(lines) {
  return lines ? lines.split('\n') : [];
}
