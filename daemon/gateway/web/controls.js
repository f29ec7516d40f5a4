// The fields at the top of the page: they show the state, and report what the user changes in it.

/**
 * @typedef {object} Host what the parts of the page need of the whole
 * @property {Api} api
 * @property {(changes: Partial<State>) => void} change makes them a step in the browser's history, and shows the result
 * @property {(failure: unknown) => void} showFailure
 */

/**
 * @typedef {object} Scope the time that is shown
 * @property {Span} extent all that the history or the recording has
 * @property {Span} view the chart's
 */

/** @param {string} id @returns {HTMLInputElement} or a select or a button, which have the same members */
function field(id) {
  return /** @type {HTMLInputElement} */ (element(id));
}

/**
 * The chosen value is offered even if the list lacks it.
 * @param {string} id @param {string[]} values @param {string} chosen @param {(value: string) => string} [textOf]
 */
function offer(id, values, chosen, textOf = (value) => value) {
  element(id).replaceChildren(...[...new Set([...values, chosen])].map((value) => new Option(textOf(value), value)));
  field(id).value = chosen;
}

/**
 * A field that is being typed in keeps its text through a reload.
 * @param {string} id @param {string} text
 */
function fill(id, text) {
  const input = field(id);
  if (document.activeElement !== input || input.dataset.filled !== text) input.value = text;
  input.dataset.filled = text;
}

/** @param {Host} host @param {string} id @param {() => Partial<State>} changes when it is clicked or changed */
function bind(host, id, changes) {
  const event = element(id) instanceof HTMLButtonElement ? 'click' : 'change';
  element(id).addEventListener(event, () => host.change(changes()));
}

/**
 * Another recording has another time, and other types, labels and functions.
 * @param {string} labels @returns {Partial<State>}
 */
function changesForLabels(labels) {
  if (ownerOf(labels) === ownerOf(readState().labels)) return { labels };
  const view = readState().view === 'flame' ? 'flame' : '';
  return { ...NO_CHOICES, view: recordingIn(labels) ? view : '', labels };
}

/** @param {State} state @returns {string} */
function rangeOf(state) {
  if (RANGES[state.range] || parseSpan(state.range)) return state.range;
  return recordingIn(state.labels) ? 'all' : '1h';
}

class Controls {
  /** @param {Host} host */
  constructor(host) {
    this.host = host;
    /** @type {Scope} */
    this.scope = { extent: { start: 0, end: 1 }, view: { start: 0, end: 1 } };

    bind(host, 'source', () => changesForLabels(field('source').value));
    bind(host, 'range', () => ({ range: field('range').value, ...NO_SELECTION }));
    bind(host, 'live', () => this.changesForLive());
    bind(host, 'zoom', () => ({ range: readState().selected, ...NO_SELECTION, live: '' }));
    bind(host, 'zoom-out', () => this.changesForZoomingOut());
    bind(host, 'clear', () => NO_SELECTION);
    bind(host, 'unfilter', () => ({ labels: recordingIn(readState().labels) }));
    bind(host, 'labels', () => {
      const { type, labels } = splitSelector(field('labels').value);
      return { ...changesForLabels(labels), ...(type ? { type, view: 'flame', zoom: '' } : {}) };
    });
    bind(host, 'value', () => {
      const labels = withAlternative(readState().labels, field('label').value, field('value').value);
      field('label').value = '';
      field('value').hidden = true;
      return { labels };
    });
    bind(host, 'counters', () => {
      const boxes = [...element('counters').querySelectorAll('input')];
      return { counters: boxes.flatMap((box) => (box.checked ? box.value : [])).join() };
    });
    element('label').addEventListener('change', () => this.offerValues().catch((failure) => host.showFailure(failure)));
    for (const id of ['from', 'to']) element(id).addEventListener('change', () => this.takeTimes());
  }

  /** @returns {Partial<State>} */
  changesForLive() {
    if (!field('live').checked) return { live: '' };
    const minutes = (this.scope.view.end - this.scope.view.start) / 60000;
    const { range } = readState();
    const nearest = Object.keys(RANGES).find((name) => RANGES[name][1] >= minutes - 1) ?? 'all';
    return { live: '1', range: parseSpan(range) ? nearest : range, ...NO_SELECTION };
  }

  /** @returns {Partial<State>} three times the range, as far as there is data */
  changesForZoomingOut() {
    const { view, extent } = this.scope;
    const length = view.end - view.start;
    const wider = { start: Math.max(view.start - length, extent.start), end: Math.min(view.end + length, extent.end) };
    const isAll = wider.end <= wider.start || (wider.start <= extent.start && wider.end >= extent.end);
    return isAll ? { range: 'all' } : { range: spanText(wider), live: '' };
  }

  /** Relative times count from the end of the data. */
  takeTimes() {
    const now = this.scope.extent.end;
    const start = parseTime(field('from').value, now);
    const typedEnd = parseTime(field('to').value, now, start);
    if (Number.isNaN(start + typedEnd)) {
      const text = field(Number.isNaN(start) ? 'from' : 'to').value;
      return this.host.showFailure(new Error(`"${text}" is no time. Write it like 03:12, 2026-12-25 03:12, 15m, now or +5m.`));
    }
    const { view } = this.scope;
    const end = typedEnd > start ? typedEnd : start + (view.end - view.start);
    this.host.change({ range: spanText({ start, end }), live: '', ...NO_SELECTION });
  }

  async offerValues() {
    const label = field('label').value;
    field('value').hidden = true;
    if (!label) return;
    const fields = { what: 'values', label, selector: ownerOf(readState().labels), ...spanFields(this.scope.view) };
    const rows = await this.host.api.json('list', fields);
    if (label !== field('label').value) return;
    const values = rows.map((/** @type {Fields} */ row) => row.value);
    offer('value', ['', ...values], '', (value) => value || 'is…');
    field('value').hidden = false;
  }

  /** @param {State} state */
  show(state) {
    const view = viewOf(state);
    fill('labels', state.labels);
    field('unfilter').hidden = state.labels === recordingIn(state.labels);
    field('live').checked = !!state.live;
    field('zoom').hidden = !state.selected;
    field('clear').hidden = !state.selected && !state.baseSelected;
    offer('range', Object.keys(RANGES), rangeOf(state), (value) => RANGES[value]?.[0] ?? 'Chosen times');

    const views = { overview: 'Overview', flame: 'Flame graph', ...reportTitles() };
    if (!element('views').children.length)
      element('views').append(...Object.entries(views).map(([id, title]) => make('a', { id: `view-${id}` }, title)));
    for (const name of Object.keys(views)) {
      const link = /** @type {HTMLAnchorElement} */ (element(`view-${name}`));
      link.href = addressWith({ view: name });
      link.hidden = name === (recordingIn(state.labels) ? 'overview' : 'spans');
      link.ariaCurrent = name === view ? 'page' : null;
    }
    const shown = view in REPORTS ? 'report' : view;
    element('panes').dataset.shown = shown;
    for (const part of document.querySelectorAll('[data-view]'))
      /** @type {HTMLElement} */ (part).hidden = part.getAttribute('data-view') !== shown;
  }

  /** @param {Scope} scope */
  showScope(scope) {
    this.scope = scope;
    fill('from', dateText(scope.view.start));
    fill('to', dateText(scope.view.end + 500));
  }

  /** @param {string[]} names of the recordings, the latest first @param {string} labels */
  showSources(names, labels) {
    const titles = new Map(names.map((name) => [matcherText('recording', name), name]));
    offer('source', ['', ...titles.keys()], recordingIn(labels), (value) => titles.get(value) ?? (value || 'History'));
  }

  /** @param {string[]} labels */
  showLabels(labels) {
    const others = labels.filter((label) => label !== 'recording');
    offer('label', ['', ...others], field('label').value, (value) => value || 'Add a filter…');
  }

  /** @param {string[]} names @param {string[]} shown */
  showCounters(names, shown) {
    const group = element('counters');
    element('counter-menu').hidden = !names.length;
    if (group.dataset.names !== names.join()) {
      group.dataset.names = names.join();
      group.replaceChildren(...names.map((value) => make('label', {}, make('input', { type: 'checkbox', value }), value)));
    }
    for (const box of group.querySelectorAll('input')) box.checked = shown.includes(box.value);
  }
}
