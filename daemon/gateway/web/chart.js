// Lanes of lines on one time axis. Dragging over it, or the keyboard, selects a span.

/**
 * @typedef {object} Series as /api/v1/series gives it
 * @property {number} step_ns
 * @property {number[]} ends_ns
 * @property {string} [aggregation] 'last' if its values are states, which have no rate
 * @property {number[]} collected_ns
 * @property {{name: string, unit: string, labels: Fields, values: (number | null)[]}[]} lines
 */

/**
 * @typedef {object} Lane
 * @property {string} title
 * @property {boolean} [hasNoRate] its file does not say how long it covers
 * @property {boolean} isFilled
 * @property {(value: number) => string} format
 * @property {Map<number, number>[]} lines each one's values, by the number of their step since the epoch
 */

const MAIN_LANE_HEIGHT = 84;
const LANE_HEIGHT = 46;
const AXIS_HEIGHT = 18;
const MOST_STEPS = 400;
const NICE_SECONDS = [
  1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800,
];

/** @param {number} ms @param {number} most @returns {number} a round length that divides it into at most so many */
function niceStep(ms, most) {
  return 1000 * (NICE_SECONDS.find((seconds) => ms / 1000 / seconds <= most) ?? Math.ceil(ms / 1000 / most));
}

/**
 * @param {Series} series @param {(index: number) => number | null} valueAt
 * @returns {Map<number, number>}
 */
function byStep(series, valueAt) {
  const values = new Map();
  series.ends_ns.forEach((end, index) => {
    const value = valueAt(index);
    if (value !== null) values.set(Math.round(end / series.step_ns) - 1, value);
  });
  return values;
}

/** @param {string} type @param {Series} series @returns {Lane} its rate, for the time that has data */
function laneOfProfile(type, series) {
  const [line] = series.lines;
  const isTime = line?.unit === 'ns';
  const isLevel = series.aggregation === 'last';
  const unit = isLevel ? '' : !isTime ? 'a second' : type === 'cpu' ? 'CPUs' : 'threads';
  const rates = byStep(series, (index) => {
    if (!series.collected_ns[index]) return null;
    const value = line?.values[index] ?? 0;
    return isLevel ? value : (value * (isTime ? 1 : 1e9)) / series.collected_ns[index];
  });
  return {
    title: type,
    hasNoRate: series.collected_ns.length > 0 && !series.collected_ns.some(Boolean),
    isFilled: true,
    format: (value) => `${line?.unit === 'bytes' ? formatBytes(value) : formatNumber(value)} ${line ? unit : ''}`,
    lines: [rates],
  };
}

/** @param {string} name @param {Series} series @returns {Lane} */
function laneOfCounter(name, series) {
  const own = series.lines.filter((line) => line.name === name);
  const unit = own[0]?.unit ?? '';
  /** @param {number} value */
  const format = (value) =>
    unit === 'ratio'
      ? formatShare(value, 1)
      : unit === 'hertz'
        ? `${formatNumber(value / 1e9)} GHz`
        : unit === 'bytes'
          ? formatBytes(value)
          : `${formatNumber(value)} ${unit === 'per_s' ? 'a second' : unit}`;
  return {
    title: name,
    isFilled: false,
    format,
    lines: own.map((line) => byStep(series, (index) => line.values[index])),
  };
}

class TimeChart {
  /** @param {(span: Span | null) => void} onSelect */
  constructor(onSelect) {
    this.canvas = /** @type {HTMLCanvasElement} */ (element('chart'));
    this.onSelect = onSelect;
    this.view = { start: 0, end: 1 };
    this.step = 1000;
    /** @type {Lane[]} */
    this.lanes = [];
    /** @type {[Span | null, string][]} each with the name of its colour */
    this.spans = [];
    /** @type {number | null} the step that is pointed at */
    this.cursor = null;
    /** @type {number | null} the step at which a selection began */
    this.anchor = null;

    const { canvas } = this;
    canvas.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.moveTo((this.anchor = this.stepAt(event.offsetX)));
    });
    canvas.addEventListener('pointermove', (event) => this.moveTo(this.stepAt(event.offsetX)));
    canvas.addEventListener('pointerup', () => this.anchor !== null && this.finish());
    canvas.addEventListener('pointercancel', () => this.moveTo((this.anchor = null)));
    canvas.addEventListener('pointerleave', () => this.anchor === null && this.moveTo(null));
    canvas.addEventListener('keydown', (event) => this.onKey(event));
    new ResizeObserver(() => this.draw()).observe(canvas);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.draw());
  }

  /** @param {Span} view @param {number} step @param {Lane[]} lanes */
  show(view, step, lanes) {
    Object.assign(this, { view, step, lanes, anchor: null });
    this.canvas.style.height = `${MAIN_LANE_HEIGHT + LANE_HEIGHT * (lanes.length - 1) + AXIS_HEIGHT}px`;
    this.moveTo(null);
  }

  /** @param {[Span | null, string][]} spans */
  mark(spans) {
    this.spans = spans;
    this.draw();
  }

  /** @param {number} time @returns {number} */
  xOf(time) {
    return ((time - this.view.start) / (this.view.end - this.view.start)) * this.canvas.clientWidth;
  }

  /** @param {number} step @returns {number} the nearest one in view */
  clamp(step) {
    return Math.min(Math.max(step, Math.floor(this.view.start / this.step)), Math.ceil(this.view.end / this.step) - 1);
  }

  /** @param {number} x @returns {number} */
  stepAt(x) {
    return this.clamp(
      Math.floor((this.view.start + (x / this.canvas.clientWidth) * (this.view.end - this.view.start)) / this.step),
    );
  }

  /** @returns {Span | null} */
  dragged() {
    if (this.cursor === null) return null;
    const other = this.anchor ?? this.cursor;
    return { start: Math.min(other, this.cursor) * this.step, end: (Math.max(other, this.cursor) + 1) * this.step };
  }

  finish() {
    const span = this.dragged();
    this.anchor = null;
    this.onSelect(span);
  }

  /** @param {number | null} cursor */
  moveTo(cursor) {
    this.cursor = cursor;
    const span = this.dragged();
    const parts = this.lanes.map((lane) => {
      const values = lane.lines.flatMap((line) => line.get(cursor ?? NaN) ?? []);
      const ends = [...new Set([Math.min(...values), Math.max(...values)].map(lane.format))];
      return `${lane.title} ${values.length ? ends.join(' to ') : 'has no data'}`;
    });
    element('reading').textContent = !span
      ? 'Drag to select a time. With the keyboard: arrows move, Shift and arrows select, Enter shows it, Escape clears.'
      : this.anchor === null
        ? `${new Date(span.start).toLocaleString()}: ${parts.join('; ')}`
        : `From ${new Date(span.start).toLocaleString()} to ${new Date(span.end).toLocaleString()}`;
    this.draw();
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const from = this.cursor ?? this.clamp(Infinity);
    /** @type {Record<string, number | undefined>} */
    const moves = {
      ArrowLeft: from - 1,
      ArrowRight: from + 1,
      PageUp: from - 10,
      PageDown: from + 10,
      Home: -Infinity,
      End: Infinity,
    };
    const to = moves[event.key];
    if (to !== undefined) {
      this.anchor = event.shiftKey ? (this.anchor ?? from) : null;
      this.moveTo(this.clamp(to));
    } else if (event.key === 'Enter') this.finish();
    else if (event.key === 'Escape') {
      this.moveTo((this.anchor = null));
      this.onSelect(null);
    } else return;
    event.preventDefault();
  }

  draw() {
    const { canvas } = this;
    const { clientWidth: width, clientHeight: height } = canvas;
    const style = getComputedStyle(canvas);
    /** @param {string} name */
    const colour = (name) => style.getPropertyValue(`--${name}`);
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = '11px system-ui, sans-serif';
    pen.textBaseline = 'top';
    if (!this.lanes.length) return;

    this.drawAxis(pen, colour, height - AXIS_HEIGHT);
    this.lanes.forEach((lane, index) => {
      const top = index ? MAIN_LANE_HEIGHT + LANE_HEIGHT * (index - 1) : 0;
      this.drawLane(pen, colour, lane, top, index ? LANE_HEIGHT : MAIN_LANE_HEIGHT);
    });
    /** @type {[Span | null, string][]} */
    const spans = [...this.spans, [this.dragged(), 'text']];
    for (const [span, name] of spans) {
      if (!span) continue;
      const left = this.xOf(span.start);
      const length = Math.max(this.xOf(span.end) - left, 1);
      pen.fillStyle = pen.strokeStyle = colour(name);
      pen.globalAlpha = 0.16;
      pen.fillRect(left, 0, length, height - AXIS_HEIGHT);
      pen.globalAlpha = name === 'text' ? 0 : 1;
      pen.strokeRect(left + 0.5, 0.5, length - 1, height - AXIS_HEIGHT - 1);
    }
  }

  /** @param {CanvasRenderingContext2D} pen @param {(name: string) => string} colour @param {number} y */
  drawAxis(pen, colour, y) {
    const tick = niceStep(this.view.end - this.view.start, Math.max(this.canvas.clientWidth / 110, 1));
    const zone = new Date(this.view.start).getTimezoneOffset() * 60000;
    for (let time = Math.ceil((this.view.start - zone) / tick) * tick + zone; time < this.view.end; time += tick) {
      const date = new Date(time);
      const clock = date.toTimeString().slice(0, tick < 60000 ? 8 : 5);
      const isDay = clock === '00:00' || tick >= 86400000;
      pen.fillStyle = colour('rule');
      pen.fillRect(Math.round(this.xOf(time)), 0, 1, y + 4);
      if (this.xOf(time) > this.canvas.clientWidth - 55) continue;
      pen.fillStyle = colour('quiet');
      pen.fillText(
        isDay ? date.toLocaleDateString(undefined, { month: 'short', day: 'numeric' }) : clock,
        this.xOf(time) + 3,
        y + 5,
      );
    }
  }

  /**
   * A step without data is left empty, and is not drawn as zero.
   * @param {CanvasRenderingContext2D} pen @param {(name: string) => string} colour
   * @param {Lane} lane @param {number} top @param {number} height
   */
  drawLane(pen, colour, lane, top, height) {
    let most = 0;
    for (const line of lane.lines) for (const value of line.values()) most = Math.max(most, value);
    const bottom = top + height - 1;
    pen.fillStyle = colour('rule');
    pen.fillRect(0, bottom, this.canvas.clientWidth, 1);
    pen.fillStyle = pen.strokeStyle = colour(lane.isFilled ? 'accent' : 'quiet');
    for (const line of lane.lines) {
      const outline = new Path2D();
      const area = new Path2D();
      for (const [step, value] of line) {
        const [left, right] = [this.xOf(step * this.step), this.xOf((step + 1) * this.step)];
        const y = bottom - (most ? (Math.max(value, 0) / most) * (height - 18) : 0);
        outline[line.has(step - 1) ? 'lineTo' : 'moveTo'](left, y);
        outline.lineTo(right, y);
        area.rect(left, y, right - left, bottom - y);
      }
      pen.stroke(outline);
      pen.globalAlpha = lane.isFilled ? 0.3 : 0;
      pen.fill(area);
      pen.globalAlpha = 1;
    }
    pen.fillStyle = colour('text');
    pen.fillText(lane.hasNoRate ? `${lane.title} has no times` : `${lane.title}, up to ${lane.format(most)}`, 4, top + 3);
  }
}
