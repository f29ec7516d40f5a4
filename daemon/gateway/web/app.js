// Loads what the state asks for, and hands it to the chart and to the pane of the chosen view.

/** These have no stacks. */
const TRACK_TYPES = ['span', 'heap_change', 'process'];
const LIVE_INTERVAL_MS = 5000;
const SERIES_MOST_STEPS = 360;

/**
 * @typedef {object} Catalogue what the store has in the chart's range
 * @property {string[]} types
 * @property {string[]} labels
 * @property {string[]} counters
 */

/** @param {Fields[]} rows @param {string} key @returns {string[]} */
function distinct(rows, key) {
  return [...new Set(rows.map((row) => row[key]))];
}

/** @implements {Host} */
class App {
  constructor() {
    this.api = new Api();
    this.health = new Health(this.api, () => this.load(true));
    this.controls = new Controls(this);
    this.chart = new TimeChart((span) => this.select(span).catch((failure) => this.showFailure(failure)));
    this.overview = new OverviewPane(this);
    this.profile = new ProfilePane(this);
    this.report = new ReportPane(this);
    this.loading = new AbortController();
    /** @type {Map<string, any>} answers by their requests, until the next refresh. So the chart stands still meanwhile */
    this.answers = new Map();

    addEventListener('popstate', () => this.load());
    element('refresh').addEventListener('click', () => this.load(true));
    element('login').addEventListener('submit', (event) => {
      event.preventDefault();
      this.api.setToken(field('token').value.trim());
      this.load(true);
    });
    setInterval(() => {
      const isAtRest = element('panes').ariaBusy === 'false' && this.chart.anchor === null && !this.health.silentSince;
      if (readState().live && isAtRest && !document.hidden) this.follow().catch(() => this.health.check());
    }, LIVE_INTERVAL_MS);
  }

  /** @param {Partial<State>} changes */
  change(changes) {
    writeState(changes, true);
    this.load('range' in changes && !parseSpan(changes.range ?? ''));
  }

  /** @param {unknown} failure */
  showFailure(failure) {
    const status = failure instanceof RequestFailure ? failure.status : null;
    const isOutage = failure instanceof RequestFailure && failure.isOutage;
    if (isOutage) this.health.noteSilence();
    element('login').hidden = status !== 401;
    element('panes').hidden = status === 401;
    element('error').hidden = !failure || isOutage || (status === 401 && !this.api.token);
    element('error').textContent = failure instanceof Error ? failure.message : '';
  }

  /** @param {string} route @param {Fields} fields @param {AbortSignal} signal @returns {Promise<any>} */
  async ask(route, fields, signal) {
    const key = JSON.stringify([route, fields]);
    if (!this.answers.has(key)) this.answers.set(key, await this.api.json(route, fields, signal));
    return this.answers.get(key);
  }

  /** @param {string} labels @param {Span} span @param {AbortSignal} signal @returns {Promise<Span | null>} its windows' */
  async windowsIn(labels, span, signal) {
    const [range] = await this.ask('list', { what: 'range', selector: ownerOf(labels), ...spanFields(span) }, signal);
    return range ? spanOf(range) : null;
  }

  /** Reloads only once another window has ended. */
  async follow() {
    const { window_ns: length = 0 } = await this.api.json('status', {});
    const [range] = await this.api.json('list', { what: 'range', selector: ownerOf(readState().labels) });
    if (range && spanOf(range).end > this.controls.scope.extent.end + (recordingIn(readState().labels) ? 0 : length / 1e6))
      await this.load(true);
  }

  /**
   * A selection becomes the windows that it touches, and fixes the chart's range, so that its link stays true.
   * @param {Span | null} dragged
   */
  async select(dragged) {
    const state = readState();
    const isOfBase = state.compare && viewOf(state) === 'flame' && field('side-base').checked;
    element('panes').ariaBusy = 'true';
    const span = dragged && ((await this.windowsIn(state.labels, dragged, this.loading.signal)) ?? dragged);
    const fixed = span ? { range: spanText(this.controls.scope.view), live: '' } : {};
    this.change({ ...fixed, [isOfBase ? 'baseSelected' : 'selected']: spanText(span) });
  }

  /**
   * The history's open window still grows, so it is left out, and a download has just what the page shows.
   * @param {string} labels @param {any} status @param {AbortSignal} signal @returns {Promise<Span | null>}
   */
  async findExtent(labels, status, signal) {
    const [range] = await this.ask('list', { what: 'range', selector: ownerOf(labels) }, signal);
    if (!range) return null;
    const extent = spanOf(range);
    const length = status.window_ns / 1e6;
    const closed = { start: extent.start, end: Math.floor(extent.end / length) * length - length / 10 };
    if (!status.collecting || recordingIn(labels) || closed.end <= closed.start) return extent;
    return (await this.windowsIn(labels, closed, signal)) ?? extent;
  }

  /**
   * Ranges count back from the end of the data, so that neither the browser's clock nor a store's age matters.
   * A store without a history shows its latest recording.
   * @param {AbortSignal} signal @returns {Promise<Scope>}
   */
  async findScope(signal) {
    const state = readState();
    const [status, listed] = await Promise.all([this.ask('status', {}, signal), this.ask('list', { what: 'recordings' }, signal)]);
    const recordings = /** @type {Recording[]} */ ([...listed].reverse());
    const found = await this.findExtent(state.labels, status, signal);
    if (!found && !state.labels && recordings.length && !status.collecting) {
      writeState({ labels: matcherText('recording', recordings[0].name) }, false);
      return this.findScope(signal);
    }
    this.controls.showSources(recordings.map(({ name }) => name), state.labels);
    this.overview.showRecordings(recordings);
    if (status.collecting) this.showHost(status.host);

    const extent = found ?? { start: Date.now() - UNIT_MS.m, end: Date.now() };
    const range = rangeOf(state);
    const asked = parseSpan(range) ?? { start: Math.max(extent.start, extent.end - UNIT_MS.m * RANGES[range][1]), end: extent.end };
    const windows = found && (await this.windowsIn(state.labels, asked, signal));
    const view = windows ? { start: Math.min(asked.start, windows.start), end: Math.max(asked.end, windows.end) } : asked;
    return { extent, view };
  }

  /** @param {string} name */
  showHost(name) {
    element('host').textContent = name;
    document.title = `profd${name ? ` on ${name}` : ''}`;
  }

  /**
   * Listing a long range reads all its series, so the history's are taken from its last minutes.
   * @param {State} state @param {Scope} scope @param {AbortSignal} signal @returns {Promise<Catalogue>}
   */
  async findCatalogue(state, { view, extent }, signal) {
    const end = Math.min(view.end, extent.end);
    const span = recordingIn(state.labels) || end <= view.start ? view : { start: Math.max(view.start, end - UNIT_MS.m), end };
    const owned = { selector: ownerOf(state.labels), ...spanFields(span) };
    const [types, labels, counters] = await Promise.all([
      this.ask('list', { what: 'types', ...owned }, signal),
      this.ask('list', { what: 'labels', ...owned }, signal),
      this.ask('counters', owned, signal),
    ]);
    const names = distinct(types, 'type').filter((name) => !TRACK_TYPES.includes(name));
    if (names.includes('offcpu')) names.push('wall');
    if (names.includes('resident') && !names.includes('resident_at_exit')) names.push('resident_at_exit');
    return { types: names, labels: distinct(labels, 'label'), counters: distinct(counters.rows, 'counter') };
  }

  /**
   * The chosen type, unless a recording lacks it; and otherwise the one that a query would take.
   * @param {State} state @param {Scope} scope @param {AbortSignal} signal @returns {Promise<string>}
   */
  async findType(state, scope, signal) {
    if (!recordingIn(state.labels)) return state.type || 'cpu';
    const { types } = await this.findCatalogue(state, scope, signal);
    if (types.includes(state.type)) return state.type;
    if (types.includes('cpu') || types.length < 2) return types.includes('cpu') ? 'cpu' : (types[0] ?? 'cpu');
    const { type } = await this.ask('export', { selector: ownerOf(state.labels), format: 'functions', limit: '1' }, signal);
    return types.includes(type) ? type : types[0];
  }

  /** @param {State} state @param {string} type @returns {string[]} the overview's lanes that suit the view */
  static lanesFor(state, type) {
    const view = viewOf(state);
    if (view === 'overview') return Object.keys(OVERVIEW_LANES);
    if (view === 'flame') return Object.keys(OVERVIEW_LANES).filter((lane) => OVERVIEW_LANES[lane].types.includes(type));
    return [{ waits: 'waiting', pressure: 'waiting', wakeups: 'wakeups', memory: 'memory', gpu: 'gpu' }[view] ?? 'cpu'];
  }

  /**
   * Whole services come from the summaries, which is fast. Anything else takes a series of the profile.
   * @param {State} state @param {Span} view @param {string} type @param {AbortSignal} signal
   * @returns {Promise<OverviewData | null>}
   */
  async loadChart(state, view, type, signal) {
    const isOverview = viewOf(state) === 'overview';
    const labels = viewOf(state) === 'flame' ? state.labels.replace(/,?\s*reason="\w+"/, '') : state.labels;
    const names = App.lanesFor(state, type);
    const stepped = { ...spanFields(view), step: `${niceStep(view.end - view.start, SERIES_MOST_STEPS)}ms` };
    const counters = state.counters ? state.counters.split(',') : [];
    const usesSummaries = names.length > 0 && choosesServices(labels);
    const shownType = viewOf(state) === 'flame' || recordingIn(labels) ? type : 'cpu';
    const [main, ...measured] = await Promise.all([
      usesSummaries
        ? this.ask('overview', { selector: `{${labels}}`, ...spanFields(view) }, signal)
        : this.ask('series', { ...stepped, selector: `${shownType}{${state.labels}}`, by: 'service_name' }, signal),
      ...counters.map((name) => this.ask('series', { ...stepped, selector: name + ownerOf(labels), counters: '1' }, signal)),
    ]);
    const lanes = usesSummaries
      ? names.map((name) => laneOfOverview(main, name)).filter((lane) => !isOverview || lane.title !== 'GPU' || lane.lines.length)
      : [laneOfProfile(shownType, main)];
    lanes.push(...counters.map((name, index) => laneOfCounter(name, measured[index])));
    this.chart.show(view, lanes, usesSummaries ? marksOf(main) : [], !isOverview);
    if (main.host || recordingIn(labels)) this.showHost(main.host);
    return usesSummaries ? main : null;
  }

  /**
   * Without other labels, a comparison is of the selection with all before it, or of the second half with the first.
   * Those spans go into the address, so that a link shows the same later.
   * @param {State} state @param {Span} view @param {AbortSignal} signal
   */
  async fixComparison(state, view, signal) {
    if (!state.compare || state.baseLabels || viewOf(state) !== 'flame' || (state.selected && state.baseSelected)) return;
    const half = { start: (view.start + view.end) / 2, end: view.end };
    const selected = parseSpan(state.selected) ?? (await this.windowsIn(state.labels, half, signal)) ?? half;
    const before = { start: view.start, end: selected.start };
    const after = { start: selected.end, end: view.end };
    const earlier = { start: 2 * selected.start - selected.end, end: selected.start };
    const base = parseSpan(state.baseSelected) ?? [before, after].find(({ start, end }) => end > start) ?? earlier;
    writeState({ range: spanText(view), live: '', selected: spanText(selected), baseSelected: spanText(base) }, false);
  }

  /** @param {State} state @param {Span} view @returns {Fields} */
  static timesOf(state, view) {
    const [selected, base] = [parseSpan(state.selected), parseSpan(state.baseSelected)];
    const span = selected ?? view;
    const isCompared = state.compare && viewOf(state) === 'flame';

    // Another recording is compared whole, and so is this one unless a part is selected.
    const isWhole = isCompared && !selected && recordingIn(state.baseLabels);
    return { ...(isWhole ? {} : spanFields(span)), ...zoneFields(span.end), ...(isCompared && base ? spanFields(base, 'base-') : {}) };
  }

  /** @param {State} state @param {Span} view @param {Promise<OverviewData | null>} charted @param {AbortSignal} signal */
  async loadOverview(state, view, charted, signal) {
    const selected = parseSpan(state.selected);
    const whole = await charted;
    if (!whole) this.overview.showNoServices('Services are listed when the filter goes by service_name alone.');
    else {
      const part = selected && (await this.ask('overview', { selector: `{${state.labels}}`, ...spanFields(selected) }, signal));
      this.overview.showServices(part ?? whole, paletteOf(whole));
    }
    // When the first screen had been painted, for the benchmark.
    requestAnimationFrame(() => setTimeout(() => (element('panes').dataset.drawn ??= `${Math.round(performance.now())}`)));
    await this.overview.loadFindings(state.labels, selected ?? view, view, signal);
  }

  /** @param {boolean} refreshes @param {AbortSignal} signal */
  async loadAll(refreshes, signal) {
    const scope = await this.findScope(signal);
    await this.fixComparison(readState(), scope.view, signal);
    const state = readState();
    const view = viewOf(state);
    this.controls.show(state);
    this.controls.showScope(scope);

    const type = await this.findType(state, scope, signal);
    const charted = this.loadChart(state, scope.view, type, signal);
    const base = state.compare && view === 'flame' ? parseSpan(state.baseSelected) : null;
    this.chart.mark([[base, 'base'], [parseSpan(state.selected), 'accent']]);

    const times = App.timesOf(state, scope.view);
    let pane;
    if (view === 'flame') pane = this.profile.load(state, type, times, refreshes, signal);
    else if (view in REPORTS) pane = this.report.load(view, state.labels, times, signal);
    else pane = this.loadOverview(state, scope.view, charted, signal);
    await Promise.all([charted, pane]);

    // What is shown does not wait for the lists that fill its menus.
    const { types, labels, counters } = await this.findCatalogue(state, scope, signal);
    offer('type', types, type);
    offer('by', ['', ...labels], state.by, (value) => value || 'nothing');
    this.controls.showLabels(labels);
    this.controls.showCounters(counters, state.counters.split(','));
  }

  /** @param {boolean} [refreshes] asks for what the store has by now */
  async load(refreshes = false) {
    this.loading.abort();
    const { signal } = (this.loading = new AbortController());
    if (refreshes || this.answers.size > 100) this.answers.clear();
    element('panes').ariaBusy = 'true';
    this.controls.show(readState());
    this.profile.showControls(readState());
    try {
      await this.loadAll(refreshes, signal);
      this.showFailure(null);
    } catch (failure) {
      if (signal.aborted) return;
      this.profile.clear();
      this.report.clear();
      this.overview.showNoServices('');
      this.showFailure(failure);
    }
    element('panes').ariaBusy = 'false';
  }
}

new App().load();
