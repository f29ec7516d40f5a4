// Turns profd's overview and its series into the lanes of the chart.

/**
 * @typedef {object} Series as /api/v1/series gives it
 * @property {number} step_ns
 * @property {number[]} ends_ns
 * @property {string} [aggregation] 'last' if its values are states, which have no rate
 * @property {number[]} collected_ns
 * @property {{name: string, unit: string, labels: Fields, values: (number | null)[]}[]} lines
 */

/**
 * @typedef {object} OverviewService
 * @property {string} name
 * @property {Record<string, number>} totals by lane. That of memory is the size at the end
 * @property {Record<string, number[]>} trends a few rates for each lane
 */

/**
 * @typedef {object} OverviewData as /api/v1/overview gives it
 * @property {string} host
 * @property {string[]} notes
 * @property {number[]} starts_ns
 * @property {number[]} ends_ns
 * @property {Record<string, {seconds: number[], lines: {name: string, amounts: number[]}[]}>} lanes a line without a name
 *   is that of all other services
 * @property {OverviewService[]} services heaviest first
 * @property {number} service_count
 * @property {{kind: string, name: string, step: number, count: number}[]} marks
 */

/**
 * @typedef {object} Lane
 * @property {string} title
 * @property {string} remark is shown in place of lines that it does not have
 * @property {boolean} isStacked
 * @property {boolean} [isBytes]
 * @property {(value: number) => string} format
 * @property {Span[]} steps
 * @property {{name: string, colour: string, values: (number | null)[]}[]} lines a colour is the name of a CSS variable
 */

/** @typedef {{kind: string, span: Span, text: string}} Mark */

const LINE_COLOURS = 9;
const OTHERS = 'other services';

/** @type {Record<string, {title: string, types: string[], unit: string, scale: number}>} */
const OVERVIEW_LANES = {
  cpu: { title: 'CPU', types: ['cpu'], unit: 'CPUs', scale: 1e-9 },
  waiting: { title: 'Waiting', types: ['offcpu', 'runqueue'], unit: 'threads', scale: 1e-9 },
  memory: { title: 'Memory', types: ['resident', 'resident_at_exit'], unit: 'bytes', scale: 1 },
  wakeups: { title: 'Wakeups', types: ['wakeups'], unit: '/s', scale: 1 },
  gpu: { title: 'GPU', types: [], unit: 'ratio', scale: 1e-9 },
};

/** @type {Record<string, {words: string, sign: string, colour: string}>} the gravest first */
const MARK_KINDS = {
  oom_kill: { words: 'OOM kill', sign: '■', colour: 'alarm' },
  crash: { words: 'crash', sign: '✕', colour: 'alarm' },
  deploy: { words: 'deploy', sign: '◆', colour: 'base' },
  restart: { words: 'restart', sign: '▼', colour: 'accent' },
  start: { words: 'start', sign: '▲', colour: 'quiet' },
};

/** @param {string} unit @returns {(value: number) => string} */
function formatterFor(unit) {
  if (unit === 'bytes') return formatBytes;
  if (unit === 'bytes_per_s') return (value) => `${formatBytes(value)}/s`;
  if (unit === 'ratio') return (value) => formatShare(value, 1);
  if (unit === 'hertz') return (value) => `${formatNumber(value / 1e9)} GHz`;
  if (unit === 'per_s' || unit === '/s') return (value) => `${formatNumber(value)}/s`;
  if (unit === 'CPUs' || unit === 'threads') return (value) => `${formatNumber(value)} ${value === 1 ? unit.slice(0, -1) : unit}`;
  return (value) => `${formatNumber(value)} ${unit}`.trim();
}

/** Gives the first few names a colour each, and the others one together. */
class Palette {
  /** @param {string[]} [names] */
  constructor(names = []) {
    this.names = names.slice(0, LINE_COLOURS);
  }

  /** @param {string} name @returns {string} */
  colourOf(name) {
    return this.names.includes(name) ? `line${this.names.indexOf(name)}` : 'others';
  }
}

/** @param {OverviewData} overview @returns {Span[]} */
function stepsOfOverview(overview) {
  return overview.starts_ns.map((start_ns, index) => spanOf({ start_ns, end_ns: overview.ends_ns[index] }));
}

/** @param {OverviewData} overview @returns {Palette} */
function paletteOf(overview) {
  return new Palette(overview.services.map(({ name }) => name));
}

/** @param {OverviewData} overview @param {string} name @returns {Lane} */
function laneOfOverview(overview, name) {
  const { title, unit, scale } = OVERVIEW_LANES[name];
  const { seconds, lines } = overview.lanes[name];
  const palette = name === 'gpu' ? new Palette(lines.map((line) => line.name)) : paletteOf(overview);
  /** @param {number} amount @param {number} step */
  const valueOf = (amount, step) => {
    if (!seconds[step]) return null;
    return unit === 'bytes' ? amount : (amount * scale) / seconds[step];
  };
  return {
    title,
    remark: seconds.some(Boolean) ? 'none' : 'not collected',
    isStacked: name !== 'gpu',
    isBytes: unit === 'bytes',
    format: formatterFor(unit),
    steps: stepsOfOverview(overview),
    lines: lines.map((line) => ({
      name: line.name || OTHERS,
      colour: palette.colourOf(line.name),
      values: line.amounts.map(valueOf),
    })),
  };
}

/** @param {OverviewData} overview @returns {Mark[]} */
function marksOf(overview) {
  const steps = stepsOfOverview(overview);
  return overview.marks.map(({ kind, name, step, count }) => ({
    kind,
    span: steps[step],
    text: `${name}: ${MARK_KINDS[kind].words}${count > 1 ? ` ×${count}` : ''}`,
  }));
}

/** @param {Series} series @returns {Span[]} */
function stepsOfSeries(series) {
  return series.ends_ns.map((end_ns) => spanOf({ start_ns: end_ns - series.step_ns, end_ns }));
}

/** @param {string} type @param {Series} series by service, largest first @returns {Lane} rates, for the time that has data */
function laneOfProfile(type, series) {
  const unit = series.lines[0]?.unit ?? '';
  const isLevel = series.aggregation === 'last';
  const rateUnit = { ns: type === 'cpu' ? 'CPUs' : 'threads', bytes: isLevel ? 'bytes' : 'bytes_per_s' }[unit] ?? '/s';
  /** @param {Series['lines']} lines */
  const ratesOf = (lines) =>
    series.collected_ns.map((collected, step) => {
      const sum = lines.reduce((total, line) => total + (line.values[step] ?? 0), 0);
      if (!collected) return null;
      return isLevel ? sum : (sum * (unit === 'ns' ? 1 : 1e9)) / collected;
    });
  const lines = series.lines.slice(0, LINE_COLOURS).map((line, index) => ({
    name: line.labels.service_name || type,
    colour: `line${index}`,
    values: ratesOf([line]),
  }));
  if (series.lines.length > LINE_COLOURS)
    lines.push({ name: OTHERS, colour: 'others', values: ratesOf(series.lines.slice(LINE_COLOURS)) });
  const hasNoTimes = series.collected_ns.length > 0 && !series.collected_ns.some(Boolean);
  return {
    title: type,
    remark: hasNoTimes ? 'its file has no times' : 'none',
    isStacked: true,
    isBytes: unit === 'bytes',
    format: formatterFor(rateUnit),
    steps: stepsOfSeries(series),
    lines,
  };
}

/** @param {string} name @param {Series} series @returns {Lane} with the highest lines first */
function laneOfCounter(name, series) {
  /** @param {Series['lines'][number]} line */
  const peakOf = (line) => Math.max(...line.values.map((value) => value ?? 0));
  const own = series.lines.filter((line) => line.name === name).sort((a, b) => peakOf(b) - peakOf(a));
  return {
    title: name,
    remark: 'none',
    isStacked: false,
    isBytes: own[0]?.unit.startsWith('bytes'),
    format: formatterFor(own[0]?.unit ?? ''),
    steps: stepsOfSeries(series),
    lines: own.map(({ labels, values }, index) => ({
      name: Object.entries(labels).flatMap(([label, value]) => (label === 'recording' ? [] : value)).join(' ') || name,
      colour: index < LINE_COLOURS ? `line${index}` : 'others',
      values,
    })),
  };
}
