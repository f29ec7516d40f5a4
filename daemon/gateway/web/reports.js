// profctl's reports as tables. A row leads to the stacks behind it.

/** @typedef {Record<string, any>} ReportRow */

/**
 * @typedef {object} ReportKind
 * @property {string} title
 * @property {string} route
 * @property {string} about
 * @property {string[]} [dropped] the columns that say little here
 * @property {(row: ReportRow) => string} typeOf that of its stacks, or '' if it has none
 */

/** @type {Record<string, ReportKind>} */
const REPORTS = {
  waits: {
    title: 'Waits',
    route: 'report',
    about: 'The time that each service lost, why, where, and to whom',
    typeOf: (row) => (['runqueue', 'throttled'].includes(row.reason) ? 'runqueue' : 'offcpu'),
  },
  wakeups: {
    title: 'Wakeups',
    route: 'report',
    about: 'Which threads wake, and what wakes them',
    dropped: ['count', 'idle_count'],
    typeOf: () => 'wakeups',
  },
  memory: {
    title: 'Memory',
    route: 'report',
    about: 'How each service grew, and the functions that first touched that memory',
    typeOf: (row) => (row.oom_kills || row.wasKilled ? 'resident_at_exit' : 'resident'),
  },
  processes: {
    title: 'Processes',
    route: 'ps',
    about: 'The processes that began or ended',
    dropped: ['end_ns', 'comm', 'executable'],
    typeOf: (row) => (row.exit === 'oom' ? 'resident_at_exit' : 'cpu'),
  },
  pressure: {
    title: 'Pressure',
    route: 'report',
    about: 'The share of the time in which the machine and each service were held up',
    typeOf: (row) => (row.kind === 'service' ? 'wall' : ''),
  },
  power: {
    title: 'Power',
    route: 'report',
    about: 'Processes by their impact on energy',
    typeOf: (row) => (row.kind === 'process' ? 'cpu' : ''),
  },
  gpu: {
    title: 'GPU',
    route: 'report',
    about: 'The GPUs, and the processes that use them',
    typeOf: (row) => {
      if (row.kind === 'traced') return row.gpu_time_ns ? 'gpu_time' : 'gpu_wait';
      return row.kind === 'process' ? 'cpu' : '';
    },
  },
  spans: {
    title: 'Spans',
    route: 'spans',
    about: "How long a recording's callbacks and functions took",
    dropped: ['recording', 'kind', 'address', 'instance', 'histogram_bounds_ns', 'threads', 'intra_process_count', 'file', 'symbol'],
    typeOf: () => 'calls',
  },
};

const REPORT_MOST_ROWS = 2000;

/** The columns that select a row's stacks. A process's pid would miss its repeats. */
const ROW_LABELS = ['service_name', 'comm', 'thread', 'reason'];

/** @returns {Record<string, string>} */
function reportTitles() {
  return Object.fromEntries(Object.entries(REPORTS).map(([name, { title }]) => [name, title]));
}

/** @param {string} key @returns {string} such as "Mean wait" for mean_wait_ns */
function headingOf(key) {
  const words = key.replace(/_(ns|bytes|name|hertz)$/, '').replace(/(_bytes)?_per_s$/, '/s').replace(/_/g, ' ');
  return `${words[0].toUpperCase()}${words.slice(1)}`.replace(/\b(cpu|io|gpu|oom|pid)(s?)\b/gi, (_, short, s) => short.toUpperCase() + s);
}

/** @param {string} key @param {any} value @returns {string | Node[]} by the unit that the key ends with */
function cellOf(key, value) {
  if (value === null) return 'n/a';
  if (Array.isArray(value)) return [sparkline(value)];
  if (typeof value !== 'number') return `${value}`;
  if (key === 'start_ns' || key === 'end_ns') return dateText(value / 1e6);
  if (key.endsWith('_ns')) return formatValue(value, 'ns');
  if (/_bytes(_per_s)?$/.test(key)) return formatBytes(value);
  if (/share$|^busy$|^asleep$/.test(key)) return formatShare(value, 1);
  return key.endsWith('_hertz') ? formatterFor('hertz')(value) : formatNumber(value);
}

class ReportPane {
  /** @param {Host} host */
  constructor(host) {
    this.host = host;
    /** @type {Map<string, DataTable<ReportRow>>} by report and kind of row, so that each keeps its order */
    this.tables = new Map();
  }

  /** @param {string} name @param {ReportRow} row @returns {Partial<State>} */
  static stacksOf(name, row) {
    const names = name === 'processes' || name === 'spans' ? ROW_LABELS : [...ROW_LABELS, 'pid'];
    const values = Object.fromEntries(names.flatMap((label) => (row[label] ? [[label, `${row[label]}`]] : [])));
    const named = row.function ?? (name === 'spans' ? row.name : '');
    const kept = matchersIn(readState().labels).filter((matcher) => matcher.name !== 'reason');
    return {
      ...NO_PROFILE_CHOICES,
      view: 'flame',
      compare: '',
      type: REPORTS[name].typeOf(row),
      labels: withValues(kept.map(({ text }) => text).join(', '), values),
      frames: 'app',
      search: named ? `"${named}"` : '',
    };
  }

  /** @param {string} name @param {ReportRow[]} rows of one kind @returns {TableContent<ReportRow>} */
  contentOf(name, rows) {
    const { dropped = [], typeOf } = REPORTS[name];
    const keys = Object.keys(rows[0]).filter(
      (key) => !['kind', 'section', 'wasKilled', ...dropped].includes(key) && rows.some((row) => row[key] !== null && row[key] !== ''),
    );
    /** @type {TableColumn<ReportRow>[]} */
    const columns = keys.map((key) => {
      const isText = rows.some((row) => typeof row[key] === 'string');
      return {
        heading: headingOf(key),
        kind: isText ? 'text' : undefined,
        key: (row) => (isText ? (row[key] ?? '') : Number(row[key] ?? -Number.MAX_VALUE)),
        show: (row) => (isText ? (row[key] ?? '') : cellOf(key, row[key])),
      };
    });
    const onPick = (/** @type {ReportRow} */ row) => this.host.change(ReportPane.stacksOf(name, row));
    return { columns, rows, onPick: typeOf(rows[0]) ? onPick : undefined };
  }

  /** @param {string} name @param {string} labels @param {Fields} times @param {AbortSignal} signal */
  async load(name, labels, times, signal) {
    const { route, title, about } = REPORTS[name];
    if (element('report-title').dataset.name !== name) this.clear();
    element('report-title').dataset.name = name;
    element('report-title').replaceChildren(title, make('span', { className: 'quiet' }, about));

    // The flame graph of a wait leaves its reason in the filter, which other reports do not have.
    const kept = name === 'waits' ? labels : labels.replace(/,?\s*reason="\w+"/, '');
    const fields = { kind: route === 'report' ? name : '', selector: `{${kept}}`, ...times, limit: `${REPORT_MOST_ROWS}` };
    /** @type {{rows: ReportRow[], notes: string[]}} */
    const { rows, notes } = await this.host.api.json(route, fields, signal);
    const killed = new Set(rows.flatMap((row) => (row.oom_kills ? row.service_name : [])));

    /** @type {Map<string, ReportRow[]>} */
    const sections = new Map();
    for (const row of rows) {
      const kind = row.section ?? (name === 'spans' ? '' : (row.kind ?? ''));
      if (!sections.has(kind)) sections.set(kind, []);
      sections.get(kind)?.push({ ...row, wasKilled: killed.has(row.service_name) });
    }
    element('report-notes').textContent = notes.map(sentenceOf).join('\n');
    element('report-tables').replaceChildren(
      ...(rows.length ? [] : [make('p', { className: 'empty' }, 'This report has nothing in this time.')]),
      ...[...sections].map(([kind, own]) => {
        const table = this.tables.get(`${name} ${kind}`) ?? new DataTable(make('div', { className: 'scrolls' }));
        this.tables.set(`${name} ${kind}`, table);
        table.show(this.contentOf(name, own));
        return make('div', { className: 'section' }, ...(kind ? [make('h3', {}, headingOf(kind))] : []), table.holder);
      }),
    );
  }

  clear() {
    element('report-notes').textContent = '';
    element('report-tables').replaceChildren();
  }
}
