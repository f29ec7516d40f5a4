// The first screen, below and beside the chart: explain's findings, the services, and the recordings.

/**
 * @typedef {object} Finding as /api/v1/explain gives it
 * @property {string} kind
 * @property {string} service_name
 * @property {string} function
 * @property {number} start_ns
 * @property {number} end_ns
 * @property {string} selector
 * @property {string} recording
 * @property {string} headline
 * @property {string[]} details
 * @property {(number | null)[]} chart
 */

/** @typedef {{name: string, start_ns: number | null, duration_ns: number | null, state: string}} Recording */

/** @type {Record<string, string>} where a finding without stacks leads. Any other goes to the processes */
const REPORTS_OF_KINDS = { gpu: 'gpu', thermal: 'power', runqueue: 'pressure' };

/** Each row has four small charts, which take long to lay out. */
const FIRST_SERVICES = 40;

class OverviewPane {
  /** @param {Host} host */
  constructor(host) {
    this.host = host;
    /** @type {DataTable<OverviewService>} */
    this.services = new DataTable(element('services'), FIRST_SERVICES);
    /** @type {DataTable<Recording>} */
    this.recordings = new DataTable(element('recordings'));
  }

  /** @param {Finding} finding @param {Span} view @returns {Partial<State>} what shows its evidence */
  static evidenceOf(finding, view) {
    const { type, labels } = splitSelector(finding.selector);
    const span = spanOf(finding);
    const range = { start: Math.min(view.start, span.start), end: Math.max(view.end, span.end) };
    const common = { ...NO_CHOICES, range: spanText(range), selected: spanText(span) };
    const search = finding.function && `"${finding.function}"`;
    if (type) return { ...common, view: 'flame', type, labels, frames: 'app', search };
    const service = finding.service_name && matcherText('service_name', finding.service_name);
    return { ...common, view: REPORTS_OF_KINDS[finding.kind] ?? 'processes', labels: service };
  }

  /** @param {Finding} finding @param {Span} view @returns {HTMLElement} */
  static cardOf(finding, view) {
    const { start } = spanOf(finding);
    const isGrave = ['oom_kill', 'exit'].includes(finding.kind);
    const chart = sparkline(finding.chart);
    chart.classList.add('push');
    const top = make(
      'div',
      { className: 'row' },
      make('span', { className: `badge${isGrave ? ' grave' : ''}` }, finding.kind.replace('_', ' ')),
      view.end - view.start > UNIT_MS.d / 2 ? dateText(start) : clockText(start),
      chart,
    );
    const details = finding.details.map((line) =>
      make('p', {}, finding.recording && line.includes(finding.recording) ? `recorded as ${finding.recording}` : line),
    );
    const href = addressWith(OverviewPane.evidenceOf(finding, view));
    return make('a', { className: 'finding', href }, top, make('strong', {}, finding.headline), ...details);
  }

  /** @param {string} labels @param {Span} span @param {Span} view @param {AbortSignal} signal */
  async loadFindings(labels, span, view, signal) {
    const holder = element('findings');
    if (!holder.children.length || !readState().live) holder.replaceChildren(make('p', {}, 'Looking…'));
    const fields = { selector: `{${labels}}`, ...spanFields(span), ...zoneFields(span.end) };
    /** @type {{findings: Finding[], judged: boolean, notes: string[]}} */
    const { findings, judged, notes } = await this.host.api.json('explain', fields, signal).catch((failure) => {
      if (!signal.aborted) holder.replaceChildren(make('p', {}, 'The findings could not be loaded.'));
      throw failure;
    });
    const verdict = judged ? 'Nothing was unusual in this time.' : 'Nothing could be judged.';
    holder.replaceChildren(
      ...(findings.length ? [] : [make('p', { className: 'verdict' }, verdict)]),
      ...findings.map((finding) => OverviewPane.cardOf(finding, view)),
      ...notes.map((note) => make('p', {}, sentenceOf(note))),
    );
  }

  /** @param {OverviewService} service @param {string} lane @returns {Partial<State>} */
  static detailOf(service, lane) {
    const labels = withValues(readState().labels, { service_name: service.name });
    if (lane === 'waiting') return { labels, view: 'waits' };
    if (lane === 'gpu') return { labels, view: 'gpu' };
    return { ...NO_PROFILE_CHOICES, labels, view: 'flame', type: OVERVIEW_LANES[lane].types[0] };
  }

  /** @param {OverviewData} overview @param {Palette} palette @param {string} lane @returns {TableColumn<OverviewService>} */
  static columnOf(overview, palette, lane) {
    const unit = { memory: 'bytes', wakeups: 'count' }[lane] ?? 'ns';
    const help = {
      cpu: 'CPU time',
      waiting: 'Time lost to locks, disks, the network, memory, the run queue and CPU limits',
      memory: 'Anonymous memory at the end',
    }[lane];
    const isCollected = overview.lanes[lane].seconds.some(Boolean);
    /** @param {OverviewService} service */
    const show = (service) => {
      if (!isCollected) return 'n/a';
      const link = make('a', { href: addressWith(OverviewPane.detailOf(service, lane)), tabIndex: -1 });
      link.append(formatValue(service.totals[lane], unit));
      if (lane !== 'gpu') link.append(sparkline(service.trends[lane], `var(--${palette.colourOf(service.name)})`));
      return [link];
    };
    return { heading: OVERVIEW_LANES[lane].title, help, key: (service) => service.totals[lane], show };
  }

  /** @param {OverviewData} overview of the selection @param {Palette} palette the chart's */
  showServices(overview, palette) {
    /** @type {Map<string, Map<string, number>>} for each service, the number of its events by kind */
    const events = new Map();
    for (const { name, kind, count } of overview.marks) {
      const own = events.get(name) ?? new Map();
      events.set(name, own.set(kind, (own.get(kind) ?? 0) + count));
    }
    /** @param {OverviewService} service */
    const badgesOf = ({ name }) =>
      [...(events.get(name) ?? [])].map(([kind, count]) => {
        const { words, colour } = MARK_KINDS[kind];
        return make('span', { className: `badge${colour === 'alarm' ? ' grave' : ''}` }, count > 1 ? `${words} ×${count}` : words);
      });
    const hasGpu = overview.services.some(({ totals }) => totals.gpu);
    const lanes = Object.keys(OVERVIEW_LANES).filter((lane) => lane !== 'gpu' || hasGpu);
    const leftOut = overview.service_count - overview.services.length;
    element('fleet-title').textContent = `Services${leftOut ? `, without the ${leftOut} smallest` : ''}`;
    this.services.show({
      columns: [
        {
          heading: 'Service',
          kind: 'text',
          key: ({ name }) => name,
          show: ({ name }) => [swatch(`var(--${palette.colourOf(name)})`, name)],
        },
        ...lanes.map((lane) => OverviewPane.columnOf(overview, palette, lane)),
        { heading: 'Events', kind: 'text', key: ({ name }) => `${events.has(name) ? 0 : 1}`, show: badgesOf },
      ],
      rows: overview.services,
      onPick: (service) => this.host.change(OverviewPane.detailOf(service, 'cpu')),
      empty: overview.starts_ns.length ? 'No service matches the filter.' : 'The history has nothing in this time.',
    });
  }

  /** @param {string} text in place of the table */
  showNoServices(text) {
    this.services.show({ columns: [], rows: [], empty: text });
  }

  /** @param {Recording[]} recordings */
  showRecordings(recordings) {
    this.recordings.show({
      columns: [
        { heading: 'Name', kind: 'name', key: ({ name }) => name },
        {
          heading: 'Start',
          key: ({ start_ns }) => start_ns ?? 0,
          show: ({ start_ns }) => (start_ns ? dateText(start_ns / 1e6).slice(5, 16) : 'n/a'),
        },
        {
          heading: 'Length',
          key: ({ duration_ns }) => duration_ns ?? 0,
          show: ({ duration_ns }) => (duration_ns === null ? 'n/a' : formatValue(duration_ns, 'ns')),
        },
      ],
      rows: recordings,
      onPick: ({ name }) => this.host.change(changesForLabels(matcherText('recording', name))),
      empty: 'There are none yet. profctl record, profctl import and triggers make them.',
    });
  }
}

/** @param {string} note of profd's @returns {string} */
function sentenceOf(note) {
  const text = withoutCommands(note);
  return `${text.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase())}.`;
}
