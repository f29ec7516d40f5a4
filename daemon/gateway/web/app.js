// Loads what the state asks for, and hands it to the chart, the flame graph and the table.

const USUAL_COUNTERS = ['rapl_power', 'battery_power', 'temperature', 'cpu_idle', 'heap_live'];
/** These have no stacks. */
const TRACK_TYPES = ['span', 'heap_change'];

class App {
  constructor() {
    this.api = new Api();
    this.view = new FlameView(() => this.onMove());
    this.chart = new TimeChart((span) =>
      this.change({
        [readState().compare && field('side-base').checked ? 'baseSelected' : 'selected']: spanText(span),
      }),
    );
    this.table = new FunctionTable((search) => {
      field('search').value = search;
      this.view.moved();
    });
    this.controls = new Controls(
      (changes) => this.change(changes),
      (label) => this.valuesOf(label),
    );
    this.loading = new AbortController();
    /** The state that the chart was loaded for. While that holds, the chart stands still. */
    this.chartKey = '';
    this.type = 'cpu';
    /** @type {[string, Fields]} the route and the fields of what is shown */
    this.shown = ['export', {}];

    addEventListener('popstate', () => this.load());
    element('refresh').addEventListener('click', () => this.load(true));
    element('download').addEventListener('click', () => this.download().catch((failure) => this.showFailure(failure)));
    element('login').addEventListener('submit', (event) => {
      event.preventDefault();
      this.api.setToken(field('token').value.trim());
      this.load(true);
    });
  }

  /** @param {Partial<State>} changes */
  change(changes) {
    writeState(changes, true);
    this.load();
  }

  onMove() {
    const { tree, zoomed } = this.view.graph;
    this.table.filter(field('search').value);
    writeState({ search: field('search').value, zoom: tree.pathOf(zoomed).join('\n') }, false);
  }

  /** @param {unknown} failure */
  showFailure(failure) {
    element('error').hidden = !failure;
    element('error').textContent = failure instanceof Error ? failure.message : '';
  }

  /** @param {string} label @returns {Promise<string[]>} */
  async valuesOf(label) {
    const { labels } = readState();
    const selector = `{${ownerOf(labels)}${labels ? ',' : ''}${labels}}`;
    const fields = label === 'recording' ? {} : { selector, ...spanFields(this.chart.view) };
    const rows = await this.api
      .json('list', { what: 'values', label, ...fields })
      .catch((failure) => (this.showFailure(failure), []));
    return rows.map((/** @type {Fields} */ row) => row.value);
  }

  download() {
    const [route, fields] = this.shown;
    const format = field('format').value;
    const invert = ['pprof', 'csv', 'json'].includes(format) ? '' : fields.invert;
    return this.api.download(
      route,
      { ...fields, invert, format },
      `${this.type}${route === 'diff' ? '-diff' : ''}.${DOWNLOADS[format]}`,
    );
  }

  /** @param {State} state @returns {string} */
  static rangeOf(state) {
    return RANGES[state.range] || parseSpan(state.range)
      ? state.range
      : ownerOf(state.labels) === ownerOf('')
        ? '15m'
        : 'all';
  }

  /**
   * Ranges count back from the end of the data, so that neither the browser's clock nor a store's age matters.
   * A store without a history shows its latest recording.
   * @param {AbortSignal} signal @returns {Promise<Span>}
   */
  async findView(signal) {
    const state = readState();
    const [extent] = await this.api.json('list', { what: 'range', selector: `{${ownerOf(state.labels)}}` }, signal);
    const recordings = extent || state.labels ? [] : await this.api.json('list', { what: 'recordings' }, signal);
    if (recordings.length) {
      writeState({ labels: matcherText('recording', recordings[recordings.length - 1].name) }, false);
      return this.findView(signal);
    }
    const range = App.rangeOf(state);
    const end = extent ? Math.ceil(extent.end_ns / 1e6) : Date.now();
    return (
      parseSpan(range) ?? {
        start: Math.max(extent ? Math.floor(extent.start_ns / 1e6) : end - 60000, end - 60000 * RANGES[range][1]),
        end,
      }
    );
  }

  /** @param {string[]} names @param {Fields} owned @param {AbortSignal} signal @returns {Promise<string>} a query's */
  async usualType(names, owned, signal) {
    if (names.includes('cpu') || !names.length) return 'cpu';
    const { type } = names.length > 1 ? await this.api.json('export', { ...owned, limit: '1' }, signal) : { type: '' };
    return names.includes(type) ? type : names[0];
  }

  /** @param {AbortSignal} signal */
  async loadChart(signal) {
    const view = await this.findView(signal);
    const state = readState();
    const step = niceStep(view.end - view.start, MOST_STEPS);
    const owned = { selector: `{${ownerOf(state.labels)}}`, ...spanFields(view) };
    const [types, labels, counters] = await Promise.all([
      this.api.json('list', { what: 'types', ...owned }, signal),
      this.api.json('list', { what: 'labels', ...owned }, signal),
      this.api.json('counters', owned, signal),
    ]);
    /** @type {(rows: Fields[], key: string) => string[]} */
    const column = (rows, key) => [...new Set(rows.map((row) => row[key]))];
    const typeNames = column(types, 'type').filter((name) => !TRACK_TYPES.includes(name));
    if (typeNames.includes('offcpu')) typeNames.push('wall');
    const counterNames = column(counters.rows, 'counter');
    const shown = state.counters
      ? counterNames.filter((name) => state.counters.split(',').includes(name))
      : USUAL_COUNTERS.filter((name) => counterNames.includes(name)).slice(0, 1);
    this.type = state.type || (await this.usualType(typeNames, owned, signal));
    offer('type', typeNames, this.type);
    this.controls.showLabels(column(labels, 'label'), state.by);
    this.controls.showCounters(counterNames, shown);

    const stepped = { ...spanFields(view), step: `${step}ms` };
    const [profile, ...measured] = await Promise.all([
      this.api.json('series', { ...stepped, selector: `${this.type}{${state.labels}}` }, signal),
      ...shown.map((name) =>
        this.api.json('series', { ...stepped, selector: name + owned.selector, counters: '1' }, signal),
      ),
    ]);
    this.chart.show(view, step, [
      laneOfProfile(this.type, profile),
      ...shown.map((name, index) => laneOfCounter(name, measured[index])),
    ]);
  }

  /**
   * Without other labels or a selection, a comparison is of the chart's second half with its first.
   * @param {State} state @returns {[Span | null, Span | null]} the compared span and the base's; null is the whole
   */
  spansOf(state) {
    const { view, step } = this.chart;
    const [selected, base] = [parseSpan(state.selected), parseSpan(state.baseSelected)];
    if (!state.compare || state.baseLabels) return [selected, state.compare ? base : null];
    const rounded = Math.round((view.start + view.end) / 2 / step) * step;
    const middle = rounded > view.start && rounded < view.end ? rounded : (view.start + view.end) / 2;
    const before = selected && selected.start > view.start ? selected.start : middle;
    return [selected ?? { start: middle, end: view.end }, base ?? { start: view.start, end: before }];
  }

  /** @param {AbortSignal} signal */
  async loadProfile(signal) {
    const state = readState();
    const [selected, base] = this.spansOf(state);
    this.chart.mark([
      [base, 'base'],
      [selected, 'accent'],
    ]);
    const span = selected ?? this.chart.view;
    const route = state.compare ? 'diff' : 'export';
    const fields = {
      selector: `${this.type}{${state.labels}}`,
      ...spanFields(span),
      'utc-offset': `${-60 * new Date(span.end).getTimezoneOffset()}`,
      ...(state.compare && state.baseLabels ? { base: `{${state.baseLabels}}` } : {}),
      ...(base ? spanFields(base, 'base-') : {}),
    };
    // Another recording is compared whole, and so is this one unless a part is selected.
    if (state.compare && !selected && ownerOf(state.baseLabels) !== ownerOf(''))
      Object.assign(fields, { since: '', until: '' });
    this.shown = [route, { ...fields, by: state.by, invert: state.invert }];
    const [flame, listed] = await Promise.all([
      this.api.json(route, { ...this.shown[1], format: 'flame' }, signal),
      this.api.json(route, { ...fields, format: 'functions' }, signal),
    ]);
    this.view.show(flame, state.zoom ? state.zoom.split('\n') : []);
    this.table.show(state.compare ? listingOfDiff(listed) : listingOfProfile(listed), field('search').value);
  }

  /** @param {boolean} [refreshes] */
  async load(refreshes = false) {
    this.loading.abort();
    const { signal } = (this.loading = new AbortController());
    const keyNow = () => JSON.stringify(readState(), ['type', 'labels', 'range', 'counters']);
    const showControls = () => this.controls.show(readState(), App.rangeOf(readState()));
    element('panes').setAttribute('aria-busy', 'true');
    try {
      showControls();
      if (refreshes || keyNow() !== this.chartKey) {
        this.chartKey = '';
        await this.loadChart(signal);
        this.chartKey = keyNow();
        showControls();
      }
      field('by').value = readState().by;
      await this.loadProfile(signal);
      this.showFailure(null);
    } catch (failure) {
      if (signal.aborted) return;
      // What is still shown would be taken for the answer.
      this.view.show({ title: 'profd', quality: '', unit: '', per: '', labelDepth: 0, names: [''], nodes: [0, 0, 0] });
      this.table.show({ headings: [], rows: [] }, '');
      if (!this.chartKey) this.chart.show(this.chart.view, this.chart.step, []);
      this.showFailure(failure);
    }
    element('panes').setAttribute('aria-busy', 'false');
  }
}

new App().load();
