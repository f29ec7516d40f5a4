// Lanes on one time axis, with marks for events above them. Dragging over it, or the keyboard, selects a span.

const CHART_SIZES = { first: 104, other: 64, compact: 62, axis: 20, marks: 16, title: 17, gutter: 70 };
const NICE_SECONDS = [
  1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800,
];
const TIP_LINES = 10;

/** @param {number} ms @param {number} most @returns {number} a round length that divides it into at most so many */
function niceStep(ms, most) {
  return 1000 * (NICE_SECONDS.find((seconds) => ms / 1000 / seconds <= most) ?? Math.ceil(ms / 1000 / most));
}

/** @param {number} value @param {boolean} [isBytes] @returns {number} a round number that is at least as large */
function niceCeiling(value, isBytes) {
  const unit = isBytes ? 1024 ** Math.max(Math.floor(Math.log2(value) / 10), 0) : 1;
  const power = 10 ** Math.floor(Math.log10(value / unit));
  return unit * power * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((digit) => digit * power * unit >= value * 0.9999) ?? 10);
}

/** @param {Lane} lane @param {number} step @returns {number | null} the top of what it draws there */
function heightAt(lane, step) {
  const values = lane.lines.flatMap((line) => line.values[step] ?? []);
  if (!values.length) return null;
  return lane.isStacked ? values.reduce((sum, value) => sum + value) : Math.max(...values);
}

/** @param {Span[]} steps @param {number} time @returns {number} the index of the one that has it, or -1 */
function stepWith(steps, time) {
  return steps.findIndex(({ start, end }) => time >= start && time < end);
}

class TimeChart {
  /** @param {(span: Span | null) => void} onSelect */
  constructor(onSelect) {
    this.canvas = /** @type {HTMLCanvasElement} */ (element('chart'));
    this.tip = document.body.appendChild(make('div', { className: 'tip', id: 'chart-tip', hidden: true }));
    /** The lanes are drawn here once, so that pointing only copies them. */
    this.backdrop = make('canvas');
    this.onSelect = onSelect;
    this.view = { start: 0, end: 1 };
    /** @type {Lane[]} */
    this.lanes = [];
    /** @type {number[]} where each lane begins, and where the last one ends */
    this.tops = [0];
    /** @type {Mark[]} */
    this.marks = [];
    /** @type {[Span | null, string][]} each with the name of its colour */
    this.spans = [];
    /** @type {number | null} the first lane's step that is pointed at */
    this.cursor = null;
    /** @type {number | null} the one at which a selection began */
    this.anchor = null;

    const { canvas } = this;
    canvas.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.anchor = this.stepAt(event.offsetX);
      this.moveTo(this.anchor);
    });
    canvas.addEventListener('pointermove', (event) => {
      this.moveTo(this.stepAt(event.offsetX));
      this.showTip(event);
    });
    canvas.addEventListener('pointerup', () => this.anchor !== null && this.finish());
    canvas.addEventListener('pointercancel', () => this.cancel());
    canvas.addEventListener('pointerleave', () => this.anchor === null && this.moveTo(null));
    canvas.addEventListener('keydown', (event) => this.onKey(event));
    new ResizeObserver(() => this.drawBackdrop()).observe(canvas);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.drawBackdrop());
  }

  /** @param {Span} view @param {Lane[]} lanes @param {Mark[]} marks @param {boolean} isCompact */
  show(view, lanes, marks, isCompact) {
    Object.assign(this, { view, lanes, marks, anchor: null });
    const { first, other, compact } = CHART_SIZES;
    this.tops = [marks.length ? CHART_SIZES.marks : 0];
    lanes.forEach((_, index) => this.tops.push(this.tops[index] + (isCompact ? compact : index ? other : first)));
    this.canvas.style.height = `${this.bottom() + CHART_SIZES.axis}px`;
    this.showLegend();
    this.drawBackdrop();
    this.moveTo(null);
  }

  showLegend() {
    const lines = this.lanes.flatMap((lane) => (lane.isStacked ? lane.lines : lane.lines.slice(0, LINE_COLOURS)));
    const distinct = new Map(lines.map((line) => [`${line.colour} ${line.name}`, line]));
    const kinds = Object.entries(MARK_KINDS).filter(([kind]) => this.marks.some((mark) => mark.kind === kind));
    element('chart-legend').replaceChildren(
      ...[...distinct.values()].map(({ name, colour }) => swatch(`var(--${colour})`, name)),
      ...kinds.map(([, { words, sign, colour }]) => {
        const symbol = make('span', {}, sign);
        symbol.style.color = `var(--${colour})`;
        return make('span', { className: 'swatch' }, symbol, words);
      }),
    );
  }

  /** @param {[Span | null, string][]} spans */
  mark(spans) {
    this.spans = spans;
    this.moveTo(this.cursor);
  }

  /** @returns {Span[]} */
  steps() {
    return this.lanes[0]?.steps ?? [];
  }

  /** @returns {number} */
  bottom() {
    return this.tops[this.tops.length - 1];
  }

  /** @param {number} time @returns {number} */
  xOf(time) {
    const share = Math.min(Math.max((time - this.view.start) / (this.view.end - this.view.start), 0), 1);
    return CHART_SIZES.gutter + share * (this.canvas.clientWidth - CHART_SIZES.gutter);
  }

  /** @param {number} x @returns {number | null} the nearest step */
  stepAt(x) {
    const steps = this.steps();
    const after = steps.findIndex(({ end }) => this.xOf(end) > x);
    if (!steps.length) return null;
    if (after <= 0) return after < 0 ? steps.length - 1 : 0;
    return this.xOf(steps[after].start) - x <= x - this.xOf(steps[after - 1].end) ? after : after - 1;
  }

  /** @returns {Span | null} */
  dragged() {
    if (this.cursor === null) return null;
    const other = this.anchor ?? this.cursor;
    const [first, last] = [Math.min(other, this.cursor), Math.max(other, this.cursor)].map((at) => this.steps()[at]);
    return { start: first.start, end: last.end };
  }

  finish() {
    const span = this.dragged();
    this.cancel();
    this.onSelect(span);
  }

  cancel() {
    this.anchor = null;
    this.moveTo(null);
  }

  /** @param {Span} span @returns {string[]} */
  eventsIn(span) {
    return this.marks.filter((mark) => mark.span.start < span.end && mark.span.end > span.start).map(({ text }) => text);
  }

  /** @param {Span} span of one step @returns {string} */
  readingAt(span) {
    const parts = this.lanes.map((lane) => {
      const height = heightAt(lane, stepWith(lane.steps, (span.start + span.end) / 2));
      const isBound = !lane.isStacked && lane.lines.length > 1;
      return `${lane.title} ${height === null ? 'has no data' : `${isBound ? 'up to ' : ''}${lane.format(height)}`}`;
    });
    return `${dateText(span.start)}: ${[...parts, ...this.eventsIn(span).slice(0, 3)].join('; ')}`;
  }

  /** @param {number | null} cursor */
  moveTo(cursor) {
    this.cursor = cursor;
    this.tip.hidden ||= cursor === null || this.anchor !== null;
    const span = this.dragged();
    const selected = this.spans.find(([, colour]) => colour === 'accent')?.[0];
    let reading = 'Drag to select a time. By keyboard, arrows move, Shift selects, and Enter shows it.';
    if (span) reading = this.anchor === null ? this.readingAt(span) : spanWords(span);
    else if (selected) reading = `Selected: ${spanWords(selected)}`;
    element('reading').textContent = reading;
    this.draw();
  }

  /**
   * The lines of the lane that is pointed at.
   * @param {PointerEvent} event
   */
  showTip(event) {
    const span = this.dragged();
    if (!span || this.anchor !== null) return;
    const lane = this.lanes[Math.max(this.tops.slice(0, -1).filter((top) => top <= event.offsetY).length - 1, 0)];
    const step = stepWith(lane.steps, (span.start + span.end) / 2);
    const rows = lane.lines
      .map(({ name, colour, values }) => ({ name, colour, value: values[step] ?? 0 }))
      .filter(({ value }) => value)
      .sort((a, b) => b.value - a.value)
      .slice(0, TIP_LINES)
      .map(({ name, colour, value }) =>
        make('tr', {}, make('td', {}, swatch(`var(--${colour})`, name)), make('td', {}, lane.format(value))),
      );
    this.tip.replaceChildren(
      make('strong', {}, `${lane.title} at ${clockText(span.start)}`),
      make('table', {}, ...rows),
      ...this.eventsIn(span).slice(0, TIP_LINES).map((text) => make('div', {}, text)),
    );
    placeTip(this.tip, event.clientX, event.clientY);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const last = this.steps().length - 1;
    const from = this.cursor ?? last;
    /** @type {Record<string, number | undefined>} */
    const moves = { ArrowLeft: from - 1, ArrowRight: from + 1, PageUp: from - 10, PageDown: from + 10, Home: 0, End: last };
    const to = moves[event.key];
    if (to !== undefined && last >= 0) {
      this.anchor = event.shiftKey ? (this.anchor ?? from) : null;
      this.moveTo(Math.min(Math.max(to, 0), last));
    } else if (event.key === 'Enter') this.finish();
    else if (event.key === 'Escape') {
      this.cancel();
      this.onSelect(null);
    } else return;
    event.preventDefault();
  }

  /** @param {string} name @returns {string} */
  colour(name) {
    return getComputedStyle(this.canvas).getPropertyValue(`--${name}`);
  }

  /**
   * Empties a canvas, and gives it the chart's size.
   * @param {HTMLCanvasElement} canvas @returns {CanvasRenderingContext2D}
   */
  penFor(canvas) {
    canvas.width = Math.max(this.canvas.clientWidth * devicePixelRatio, 1);
    canvas.height = Math.max(this.canvas.clientHeight * devicePixelRatio, 1);
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = '11px system-ui, sans-serif';
    pen.textBaseline = 'middle';
    return pen;
  }

  draw() {
    const pen = this.penFor(this.canvas);
    pen.drawImage(this.backdrop, 0, 0, this.backdrop.width / devicePixelRatio, this.backdrop.height / devicePixelRatio);
    /** @type {[Span | null, string][]} */
    const spans = [...this.spans, [this.dragged(), 'text']];
    for (const [span, name] of spans) {
      if (!span || !this.lanes.length) continue;
      const left = this.xOf(span.start);
      const length = Math.max(this.xOf(span.end) - left, 1);
      pen.fillStyle = pen.strokeStyle = this.colour(name);
      pen.globalAlpha = 0.14;
      pen.fillRect(left, 0, length, this.bottom());
      pen.globalAlpha = name === 'text' ? 0 : 1;
      pen.strokeRect(left + 0.5, 0.5, length - 1, this.bottom() - 1);
    }
  }

  drawBackdrop() {
    const pen = this.penFor(this.backdrop);
    if (this.lanes.length) this.drawAxis(pen);
    this.lanes.forEach((lane, index) => this.drawLane(pen, lane, this.tops[index], this.tops[index + 1]));
    this.drawMarks(pen);
    this.draw();
  }

  /**
   * Where marks would overlap, only the gravest is drawn.
   * @param {CanvasRenderingContext2D} pen
   */
  drawMarks(pen) {
    /** @type {number[]} */
    const taken = [];
    pen.textAlign = 'center';
    for (const [kind, { sign, colour }] of Object.entries(MARK_KINDS)) {
      pen.fillStyle = this.colour(colour);
      for (const { span } of this.marks.filter((mark) => mark.kind === kind)) {
        const x = this.xOf((span.start + span.end) / 2);
        if (taken.some((other) => Math.abs(other - x) < CHART_SIZES.marks / 2)) continue;
        taken.push(x);
        pen.fillText(sign, x, CHART_SIZES.marks / 2);
      }
    }
  }

  /** @param {CanvasRenderingContext2D} pen */
  drawAxis(pen) {
    const { clientWidth } = this.canvas;
    const tick = niceStep(this.view.end - this.view.start, Math.max((clientWidth - CHART_SIZES.gutter) / 90, 1));
    const zone = new Date(this.view.start).getTimezoneOffset() * 60000;
    pen.textAlign = 'center';
    for (let time = Math.ceil((this.view.start - zone) / tick) * tick + zone; time < this.view.end; time += tick) {
      const x = Math.round(this.xOf(time));
      const clock = clockText(time).slice(0, tick < 60000 ? 8 : 5);
      const day = new Date(time).toLocaleDateString(undefined, { month: 'short', day: 'numeric' });
      pen.fillStyle = this.colour('shade');
      pen.fillRect(x, this.tops[0], 1, this.bottom() - this.tops[0] + 4);
      pen.fillStyle = this.colour('quiet');
      if (x < clientWidth - 24) pen.fillText(clock === '00:00' || tick >= 86400000 ? day : clock, x, this.bottom() + 12);
    }
  }

  /**
   * A step without data is left empty, and is not drawn as zero.
   * @param {CanvasRenderingContext2D} pen @param {Lane} lane @param {number} top @param {number} bottom
   */
  drawLane(pen, lane, top, bottom) {
    const { gutter, title } = CHART_SIZES;
    const highest = Math.max(0, ...lane.steps.map((_, step) => heightAt(lane, step) ?? 0));
    const ceiling = highest ? niceCeiling(highest, lane.isBytes) : 1;
    /** @param {number} value */
    const yOf = (value) => bottom - 1 - (Math.max(value, 0) / ceiling) * (bottom - 1 - top - title);

    pen.fillStyle = this.colour('rule');
    for (const y of [yOf(0), yOf(ceiling)]) pen.fillRect(gutter, Math.round(y), this.canvas.clientWidth - gutter, 1);
    pen.textAlign = 'right';
    pen.fillStyle = this.colour('quiet');
    pen.fillText('0', gutter - 6, yOf(0) - 4);
    if (highest) pen.fillText(lane.format(ceiling).replace('.0 ', ' '), gutter - 6, yOf(ceiling) + 1, gutter - 6);
    pen.textAlign = 'left';
    if (!highest) pen.fillText(lane.remark, gutter + 8, (top + title + bottom) / 2);
    pen.fillStyle = this.colour('text');
    pen.font = '600 11px system-ui, sans-serif';
    pen.fillText(lane.title, gutter, top + title / 2 + 2);
    pen.font = '11px system-ui, sans-serif';

    if (lane.isStacked) this.drawStacked(pen, lane, yOf);
    else this.drawLines(pen, lane, yOf);
  }

  /** @param {CanvasRenderingContext2D} pen @param {Lane} lane @param {(value: number) => number} yOf */
  drawStacked(pen, lane, yOf) {
    const below = lane.steps.map(() => 0);
    const edges = lane.steps.map(({ start, end }) => [Math.round(this.xOf(start)), Math.round(this.xOf(end))]);
    for (const { colour, values } of lane.lines) {
      pen.fillStyle = this.colour(colour);
      values.forEach((value, step) => {
        if (!value) return;
        const [left, right] = edges[step];
        const [low, high] = [yOf(below[step]), yOf(below[step] + value)];
        pen.fillRect(left, high, Math.max(right - left - (right - left > 6 ? 1 : 0), 1), low - high);
        below[step] += value;
      });
    }
  }

  /** @param {CanvasRenderingContext2D} pen @param {Lane} lane @param {(value: number) => number} yOf */
  drawLines(pen, lane, yOf) {
    pen.lineWidth = 1.5;
    for (const { colour, values } of [...lane.lines].reverse()) {
      const outline = new Path2D();
      values.forEach((value, step) => {
        if (value === null) return;
        const { start, end } = lane.steps[step];
        const goesOn = step > 0 && values[step - 1] !== null && start - lane.steps[step - 1].end < (end - start) / 2;
        outline[goesOn ? 'lineTo' : 'moveTo'](this.xOf(start), yOf(value));
        outline.lineTo(this.xOf(end), yOf(value));
      });
      pen.strokeStyle = this.colour(colour);
      pen.stroke(outline);
    }
  }
}
