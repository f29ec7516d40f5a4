// A flame graph on a canvas, with its root at the top. Only the rows in view are drawn, so depth costs nothing.

const ROW_HEIGHT = 20;
const NARROWEST = 0.3;

/** @type {Record<string, {name: string, hue: number, hues: number, saturation: number}>} by the letters of FlameData */
const OWNERS = {
  a: { name: 'Application', hue: 18, hues: 26, saturation: 92 },
  l: { name: 'Library', hue: 140, hues: 30, saturation: 38 },
  r: { name: 'Runtime', hue: 255, hues: 25, saturation: 45 },
  k: { name: 'Kernel', hue: 200, hues: 20, saturation: 65 },
  n: { name: '', hue: 215, hues: 1, saturation: 10 },
};

class FlameGraph {
  /**
   * @param {HTMLElement} view scrolls, and takes the keyboard
   * @param {(node: number) => void} onChange gets the node pointed at, or -1, after any change
   */
  constructor(view, onChange) {
    this.view = view;
    this.tree = new FlameTree(NO_FLAME_DATA);
    this.onChange = onChange;
    this.zoomed = 0;
    this.pointed = -1;
    /** @type {boolean[] | null} for each name */
    this.matches = null;
    /** @type {string[]} for each node */
    this.colours = [];
    this.canvas = document.createElement('canvas');
    this.spacer = document.createElement('div');
    /** Frames the node that is pointed at, so that pointing draws nothing. */
    this.marker = Object.assign(document.createElement('div'), { className: 'marker', hidden: true });
    view.append(this.canvas, this.spacer, this.marker);

    this.canvas.addEventListener('mousemove', (event) => this.point(this.nodeAt(event.offsetX, event.offsetY)));
    this.canvas.addEventListener('mouseleave', () => this.point(-1));
    view.addEventListener('blur', () => this.point(-1));
    this.canvas.addEventListener('click', (event) => {
      const node = this.nodeAt(event.offsetX, event.offsetY);
      if (node >= 0) this.zoom(node);
    });
    view.addEventListener('keydown', (event) => this.onKey(event));
    view.addEventListener('scroll', () => this.draw());
    new ResizeObserver(() => this.layOut()).observe(view);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.draw());
  }

  /** @param {FlameData} data */
  show(data) {
    const tree = (this.tree = new FlameTree(data));
    const byName = data.names.map((name, index) => FlameGraph.colourOf(name, data.owners[index]));
    this.colours = Array.from(tree.name, (name, node) =>
      data.per ? FlameGraph.colourOfChange(tree.changeOf(node)) : byName[name],
    );
    this.zoomed = 0;
    this.pointed = -1;
    this.matches = null;
    this.layOut();
  }

  /**
   * Red for more, blue for less, and grey for noise.
   * @param {{base: number, compared: number, isReal: boolean}} change @returns {string}
   */
  static colourOfChange({ base, compared, isReal }) {
    const strength = Math.min((4 * Math.abs(compared - base)) / (base + compared), 1);
    return isReal ? `hsl(${compared > base ? 4 : 214}, 85%, ${Math.round(84 - 22 * strength)}%)` : 'hsl(210, 6%, 78%)';
  }

  /**
   * Each owner has a range of hues, within which a name always has the same.
   * @param {string} name @param {string} owner @returns {string}
   */
  static colourOf(name, owner) {
    let hash = 0;
    for (let i = 0; i < name.length; i++) hash = (Math.imul(hash, 31) + name.charCodeAt(i)) >>> 0;
    const { hue, hues, saturation } = OWNERS[owner];
    return `hsl(${hue + (hash % hues)}, ${saturation}%, ${70 + ((hash >>> 8) % 9)}%)`;
  }

  /**
   * Visits the zoomed node's callers, itself, and those below it that are wide enough to see.
   * @param {(node: number, x: number, width: number) => void} visit
   */
  eachVisible(visit) {
    const { tree, zoomed } = this;
    const width = this.view.clientWidth;
    for (let node = zoomed; node > 0;) visit((node = tree.parent[node]), 0, width);
    const scale = tree.total[zoomed] ? width / tree.total[zoomed] : 0;
    for (let node = zoomed; node < tree.end[zoomed];) {
      const isVisible = tree.total[node] * scale >= NARROWEST;
      if (isVisible) visit(node, (tree.left[node] - tree.left[zoomed]) * scale, tree.total[node] * scale);
      node = isVisible ? node + 1 : tree.end[node];
    }
  }

  /** @param {number} x @param {number} y @returns {number} the node there, or -1 */
  nodeAt(x, y) {
    const depth = Math.floor((y + this.view.scrollTop) / ROW_HEIGHT);
    let found = -1;
    this.eachVisible((node, left, width) => {
      if (this.tree.depth[node] === depth && x >= left && x < left + width) found = node;
    });
    return found;
  }

  layOut() {
    const { canvas, view } = this;
    let rows = 0;
    this.eachVisible((node) => (rows = Math.max(rows, this.tree.depth[node] + 1)));
    canvas.width = view.clientWidth * devicePixelRatio;
    canvas.height = view.clientHeight * devicePixelRatio;
    canvas.style.width = `${view.clientWidth}px`;
    canvas.style.height = `${view.clientHeight}px`;
    this.spacer.style.height = `${Math.max(0, rows * ROW_HEIGHT - view.clientHeight)}px`;
    this.placeMarker();
    this.draw();
  }

  placeMarker() {
    this.marker.hidden = true;
    this.eachVisible((node, x, width) => {
      if (node !== this.pointed) return;
      this.marker.hidden = false;
      this.marker.style.cssText = `left: ${x}px; width: ${Math.max(width - 1, 2)}px; top: ${this.tree.depth[node] * ROW_HEIGHT}px`;
    });
  }

  draw() {
    const { tree, view } = this;
    const pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext('2d'));
    const { scrollTop, clientWidth, clientHeight } = view;
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, clientWidth, clientHeight);
    pen.font = '12px ui-monospace, Menlo, Consolas, monospace';
    pen.textBaseline = 'middle';
    const fadedText = getComputedStyle(view).getPropertyValue('--text');
    const letter = pen.measureText('m').width;
    /** @type {number[]} for each row: the pixel after the last narrow frame, which filled its own */
    const filled = [];

    this.eachVisible((node, x, width) => {
      const y = tree.depth[node] * ROW_HEIGHT - scrollTop;
      if (y + ROW_HEIGHT < 0 || y > clientHeight) return;
      const isMatch = this.matches !== null && this.matches[tree.name[node]];
      if (width < 1 && !isMatch && x < filled[tree.depth[node]]) return;
      if (width < 1) [x, width, filled[tree.depth[node]]] = [Math.floor(x), 1, Math.floor(x) + 1];
      const isFaded = node < this.zoomed || (this.matches !== null && !isMatch);
      const inner = width > 2 ? width - 1 : width;
      pen.globalAlpha = isFaded ? 0.3 : 1;
      pen.fillStyle = this.colours[node];
      pen.fillRect(x, y, inner, ROW_HEIGHT - 1);

      const room = Math.floor((width - 6) / letter);
      if (room < 3) return;
      const name = tree.nameOf(node);
      pen.globalAlpha = 1;
      pen.fillStyle = isFaded ? fadedText : '#111';
      pen.fillText(name.length <= room ? name : `${name.slice(0, room - 1)}…`, x + 3, y + ROW_HEIGHT / 2, width - 6);
    });
  }

  /** @param {number} node */
  point(node) {
    if (node === this.pointed) return;
    this.pointed = node;
    this.canvas.style.cursor = node >= 0 ? 'pointer' : '';
    this.placeMarker();
    this.onChange(node);
  }

  /** @param {number} node */
  zoom(node) {
    this.zoomed = node;
    this.layOut();
    this.onChange(this.pointed);
  }

  /**
   * Marks the names that match `text`.
   * @param {string} text
   * @returns {{total: number, nodes: number[]}} of the stacks in view that have such a frame, and the outermost frames
   */
  search(text) {
    const { tree, zoomed } = this;
    const matcher = matcherOf(text);
    const matches = tree.names.map((name, index) => index > 0 && !!text && matcher(name));
    this.matches = text ? matches : null;
    this.draw();

    for (let node = zoomed; node > 0; node = tree.parent[node])
      if (matches[tree.name[node]]) return { total: tree.total[zoomed], nodes: [node] };
    const found = { total: 0, nodes: /** @type {number[]} */ ([]) };
    for (let node = zoomed; text && node < tree.end[zoomed];) {
      const isMatch = matches[tree.name[node]];
      if (isMatch) {
        found.total += tree.total[node];
        found.nodes.push(node);
      }
      node = isMatch ? tree.end[node] : node + 1;
    }
    return found;
  }

  /**
   * Scrolls to a node, and points at it.
   * @param {number} node
   */
  reveal(node) {
    const { view } = this;
    const y = this.tree.depth[node] * ROW_HEIGHT;
    view.scrollTop = Math.min(Math.max(view.scrollTop, y + ROW_HEIGHT - view.clientHeight), y);
    this.point(node);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { tree } = this;
    const from = this.pointed >= 0 ? this.pointed : this.zoomed;
    const siblings = from > this.zoomed ? tree.childrenOf(tree.parent[from]) : [from];
    /** @type {Record<string, number | undefined>} */
    const moves = {
      ArrowUp: tree.parent[from],
      ArrowDown: from < this.zoomed ? this.zoomed : (tree.childrenOf(from)[0] ?? from),
      ArrowLeft: siblings[siblings.indexOf(from) - 1] ?? from,
      ArrowRight: siblings[siblings.indexOf(from) + 1] ?? from,
    };
    const to = moves[event.key];
    if (to !== undefined) this.reveal(to);
    else if (event.key === 'Enter') this.zoom(from);
    else if (event.key === 'Escape') this.zoom(0);
    else return;
    event.preventDefault();
  }
}
