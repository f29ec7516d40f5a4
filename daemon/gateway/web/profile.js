// The flame graph of a profile or of a comparison, with its controls, its table of functions and its download.

/** @type {Record<string, string>} each with its file's ending; a comparison has the first five */
const DOWNLOADS = {
  pprof: 'pb.gz',
  html: 'html',
  svg: 'svg',
  csv: 'csv',
  json: 'json',
  speedscope: 'speedscope.json',
  folded: 'folded',
  callgrind: 'callgrind',
  edges: 'edges.csv',
};
const DIFF_DOWNLOADS = 5;
const INVERTIBLE_FORMATS = ['html', 'svg', 'speedscope', 'folded'];
const UNGROUPED_FORMATS = ['callgrind', 'edges'];

/** The frame that stands for those which are too narrow to be sent. */
const SMALLER_FRAMES = '[smaller frames]';

/** How long the search waits for more keys before it asks profd. */
const SEARCH_PAUSE_MS = 150;

/**
 * @typedef {object} ShownProfile
 * @property {'export' | 'diff'} route
 * @property {Fields} fields of the flame graph, but for its format
 * @property {string} type
 */

/** @typedef {Record<string, any>} FunctionRow */

/** @param {any} profile as the json format gives it @returns {TableContent<FunctionRow>} */
function tableOfProfile(profile) {
  const { unit } = profile;
  /** @param {string} heading @param {string} key @returns {TableColumn<FunctionRow>} */
  const costColumn = (heading, key) => ({ heading, key: (row) => row[key], show: (row) => formatValue(row[key], unit) });
  /** @type {TableColumn<FunctionRow>} */
  const share = {
    heading: 'Share',
    key: (row) => row[`self_${unit}`],
    show: (row) => formatShare(row[`self_${unit}`], profile[`total_${unit}`]),
  };
  const columns = [costColumn('Self', `self_${unit}`), share, costColumn('Total', `total_${unit}`)];
  return { columns, rows: profile.functions };
}

/**
 * The functions that a change comes from stand first, with their callees.
 * @param {any} diff @returns {TableContent<FunctionRow>}
 */
function tableOfDiff(diff) {
  const { unit } = diff;
  /** @param {FunctionRow} row @param {string} name @returns {number} */
  const rate = (row, name) => row[`${name}_${unit}_per_${diff.per === 'run' ? 'run' : 's'}`];
  /** @param {FunctionRow} cause */
  const isOwnCost = (cause) =>
    diff.functions.some(
      (/** @type {FunctionRow} */ row) =>
        row.function === cause.function && row.verdict !== 'noise' && rate(row, 'change') / rate(cause, 'change') >= 0.8,
    );
  const causes = diff.causes.filter((/** @type {FunctionRow} */ cause) => !isOwnCost(cause));
  return {
    columns: [
      {
        heading: 'Change',
        help: `A ${diff.per}, by the function's own cost`,
        key: (row) => Math.abs(rate(row, 'change')),
        show: (row) => `${rate(row, 'change') > 0 ? '+' : ''}${formatValue(rate(row, 'change'), unit)}`,
      },
      {
        heading: 'Ratio',
        key: (row) => Math.min(rate(row, 'compared') / rate(row, 'base') || 0, Number.MAX_VALUE),
        show: (row) => {
          const title = `From ${formatValue(rate(row, 'base'), unit)}, ± ${formatValue(rate(row, 'error'), unit)}`;
          const ratio = formatRatio(rate(row, 'base'), rate(row, 'compared'));
          return [make('span', { title }, row.verdict === 'noise' ? `${ratio}, noise` : ratio)];
        },
      },
    ],
    rows: [...causes.map((/** @type {FunctionRow} */ row) => ({ ...row, hasCallees: true })), ...diff.functions],
    classOf: (row) => (row.verdict === 'noise' ? 'quiet' : row.verdict),
  };
}

class ProfilePane {
  /** @param {Host} host */
  constructor(host) {
    this.host = host;
    this.view = new FlameView({ onZoom: () => this.onZoom(), onSearch: () => this.onSearch() });
    /** @type {DataTable<FunctionRow>} */
    this.table = new DataTable(element('functions'));
    this.one = new FunctionPane(host, (name) => this.pick(name));
    /** @type {ShownProfile | null} */
    this.shown = null;
    /** @type {TableContent<FunctionRow>} of the zoomed part */
    this.listing = { columns: [], rows: [] };
    /** What the listing is of. */
    this.listedKey = '';
    /** What the table has been narrowed to. */
    this.listedSearch = '';
    this.loadingDetails = new AbortController();
    this.searchTimer = 0;

    bind(host, 'type', () => ({ type: field('type').value, zoom: '' }));
    bind(host, 'by', () => ({ by: field('by').value, zoom: '' }));
    bind(host, 'app', () => ({ frames: field('app').checked ? 'app' : '', zoom: '' }));
    bind(host, 'invert', () => ({ invert: field('invert').checked ? '1' : '', zoom: '' }));
    bind(host, 'compare', () => ({ compare: field('compare').checked ? '1' : '', baseSelected: '', baseLabels: '' }));
    bind(host, 'base', () => ({ baseLabels: splitSelector(field('base').value).labels, baseSelected: '' }));
    element('copy').addEventListener('click', () => this.view.copy(this.one.name));
    element('download').addEventListener('click', () => this.download().catch((failure) => host.showFailure(failure)));
  }

  /** @param {State} state */
  showControls(state) {
    fill('base', state.baseLabels);
    fill('search', state.search);
    field('app').checked = state.frames === 'app';
    field('invert').checked = !!state.invert;
    field('compare').checked = !!state.compare;
    element('sides').hidden = !state.compare;
    const formats = Object.keys(DOWNLOADS).slice(0, state.compare ? DIFF_DOWNLOADS : undefined);
    offer('format', formats, formats.includes(field('format').value) ? field('format').value : formats[0]);

    /** @param {string} text @param {Partial<State>} changes */
    const chip = (text, changes) =>
      make('button', { title: 'Undo this', onclick: () => this.host.change({ ...changes, zoom: '' }) }, `✕ ${text}`);
    const hidden = linesOf(state.hide);
    element('chips').replaceChildren(
      ...linesOf(state.focus).map((name) => chip(`only with ${name}`, { focus: '' })),
      ...hidden.map((name) => chip(`without ${name}`, { hide: hidden.filter((other) => other !== name).join('\n') })),
    );
  }

  /**
   * @param {State} state @param {string} type @param {Fields} times @param {boolean} isStale the store may have more by now
   * @param {AbortSignal} signal
   */
  async load(state, type, times, isStale, signal) {
    const fields = {
      selector: `${type}{${state.labels}}`,
      ...times,
      base: state.compare && state.baseLabels ? `{${state.baseLabels}}` : '',
      frames: state.frames || 'all',
      focus: namesPattern(linesOf(state.focus)),
      hide: namesPattern(linesOf(state.hide)),
      by: state.by,
      invert: state.invert,
    };
    /** @type {ShownProfile} */
    const wanted = { route: state.compare ? 'diff' : 'export', fields, type };
    if (isStale || JSON.stringify(wanted) !== JSON.stringify(this.shown)) {
      field('download').disabled = true;
      /** @type {FlameData} */
      const flame = await this.host.api.json(wanted.route, { ...fields, format: 'flame' }, signal);
      this.shown = wanted;
      this.listedKey = '';
      this.showFlame(flame);
    }
    field('download').disabled = false;
    this.view.zoomTo(linesOf(state.zoom));
    await this.loadDetails(signal);
  }

  /** @param {FlameData} flame */
  showFlame(flame) {
    const lines = flame.quality.split('\n').filter((line) => !/^(base: |compared: )?host |narrow frames are summed/.test(line));
    const isEmpty = flame.nodes.length <= (flame.per ? 5 : 3);
    const reason = lines.find((line) => line.includes('no samples: '));
    const summed = flame.leftOut ? [`${flame.leftOut} narrow frames are drawn as ${SMALLER_FRAMES}; Focus shows a function's`] : [];
    this.view.show({ ...flame, quality: withoutCommands([...lines.filter((line) => line !== reason), ...summed].join('\n')) });
    element('graph').hidden = isEmpty;
    element('no-stacks').hidden = !isEmpty;
    element('no-stacks').textContent = sentenceOf(reason ?? 'there are no samples');
  }

  /** What is still shown after a failure would be taken for the answer. */
  clear() {
    this.loadingDetails.abort();
    this.shown = null;
    this.listedKey = '';
    this.view.show(NO_FLAME_DATA);
    this.listing = { columns: [], rows: [] };
    this.showListing();
    element('one').hidden = true;
    field('download').disabled = true;
  }

  /** @returns {Fields} those of the part that fills the graph */
  zoomedFields() {
    const { tree, zoomed } = this.view.graph;
    const path = tree.pathOf(zoomed).filter((name) => name !== SMALLER_FRAMES);
    const { invert = '', by = '', ...fields } = this.shown?.fields ?? {};
    const zoom = { zoom: path.join('\n'), 'zoom-from-leaves': invert };
    return { ...fields, ...(path.length ? { ...zoom, by } : {}) };
  }

  /**
   * The table, the one function, and what the search matches.
   * @param {AbortSignal} [outer]
   */
  async loadDetails(outer) {
    this.loadingDetails.abort();
    const loading = (this.loadingDetails = new AbortController());
    outer?.addEventListener('abort', () => loading.abort());
    if (!this.shown) return;
    const { route } = this.shown;
    const fields = this.zoomedFields();
    const { base, 'base-since': since, 'base-until': until, ...ofCompared } = fields;
    element('beside').ariaBusy = 'true';
    try {
      await Promise.all([
        this.loadListing(route, fields, loading.signal),
        this.one.load(quotedName(field('search').value), ofCompared, loading.signal),
        route === 'export' && this.loadMatched(fields, loading.signal),
      ]);
    } catch (failure) {
      if (loading.signal.aborted) return;
      throw failure;
    } finally {
      if (!loading.signal.aborted) element('beside').ariaBusy = 'false';
    }
  }

  /** @param {string} route @param {Fields} fields @param {AbortSignal} signal */
  async loadListing(route, fields, signal) {
    const key = JSON.stringify([route, fields]);
    if (key !== this.listedKey) {
      const listed = await this.host.api.json(route, { ...fields, format: 'functions' }, signal);
      this.listing = route === 'diff' ? tableOfDiff(listed) : tableOfProfile(listed);
      this.listedKey = key;
      this.showListing();
    } else this.updateListing();
  }

  /**
   * A graph that lacks its narrowest frames cannot tell how much matches.
   * @param {Fields} fields @param {AbortSignal} signal
   */
  async loadMatched(fields, signal) {
    const search = field('search').value;
    if (!search || !this.view.graph.tree.data.leftOut) return;
    const quoted = quotedName(search);
    const matched = quoted ? namesPattern([quoted]) : `(?i)${literalPattern(search)}${isPattern(search) ? `|${search}` : ''}`;
    if (fields.focus || fields.hide || fields.frames === 'app') {
      await this.loadListing('export', fields, signal);
      const row = this.listing.rows.find((listed) => listed.function === quoted);
      return row && this.view.showMatched(row[`total_${this.view.graph.tree.data.unit}`], true);
    }
    const answer = await this.host.api.json('export', { ...fields, focus: matched, format: 'functions', limit: '1' }, signal);
    this.view.showMatched(answer[`total_${answer.unit}`], true);
  }

  /** A search narrows the table, unless it is for one name, which is only marked. */
  showListing() {
    const search = field('search').value;
    const picked = quotedName(search);
    const matcher = matcherOf(picked ? '' : search);
    const { columns, rows, classOf } = this.listing;
    this.listedSearch = search;
    this.table.show({
      columns: [
        {
          heading: 'Function',
          kind: 'name',
          key: (row) => row.function,
          show: (row) => (row.hasCallees ? `${row.function} with its callees` : row.function),
        },
        ...columns,
      ],
      rows: rows.filter((row) => matcher(row.function)),
      classOf: (row) => `${classOf?.(row) ?? ''}${row.function === picked ? ' marked' : ''}`,
      onPick: (row) => this.pick(row.function === quotedName(field('search').value) ? '' : row.function),
      empty: rows.length ? 'No function matches the search.' : '',
    });
  }

  /** The row that has the keyboard keeps it. */
  updateListing() {
    if (this.listedSearch === field('search').value) return;
    const rows = () => /** @type {HTMLElement[]} */ ([...element('functions').querySelectorAll('tbody tr')]);
    const focused = rows().findIndex((row) => row === document.activeElement);
    this.showListing();
    rows()[focused]?.focus();
  }

  /** @param {string} name or '' */
  pick(name) {
    field('search').value = name && `"${name}"`;
    this.view.runSearch();
    writeState({ search: field('search').value }, false);
    this.refreshDetails(0);
  }

  onSearch() {
    writeState({ search: field('search').value }, false);
    this.refreshDetails(SEARCH_PAUSE_MS);
  }

  onZoom() {
    const { tree, zoomed } = this.view.graph;
    writeState({ zoom: tree.pathOf(zoomed).join('\n') }, true);
    this.refreshDetails(0);
  }

  /** @param {number} pause in ms */
  refreshDetails(pause) {
    element('beside').ariaBusy = 'true';
    this.loadingDetails.abort();
    clearTimeout(this.searchTimer);
    this.searchTimer = setTimeout(() => this.loadDetails().catch((failure) => this.host.showFailure(failure)), pause);
  }

  /** What is on the screen: that range, those filters, and the part that is zoomed to. */
  async download() {
    if (!this.shown) return;
    const { route, fields, type } = this.shown;
    const format = field('format').value;
    const zoomed = this.zoomedFields();
    const by = UNGROUPED_FORMATS.includes(format) && !zoomed.zoom ? '' : fields.by;
    const invert = INVERTIBLE_FORMATS.includes(format) ? fields.invert : '';
    const name = `${type}${route === 'diff' ? '-diff' : ''}.${DOWNLOADS[format]}`;
    await this.host.api.download(route, { ...zoomed, by, invert, format }, name);
  }
}

/** @param {string} text @returns {boolean} whether it is a sound regular expression */
function isPattern(text) {
  try {
    return !!new RegExp(text);
  } catch {
    return false;
  }
}
