// A flame graph on a canvas, with its root at the top. Only the rows in view are drawn, so depth costs nothing.

/**
 * @typedef {object} FlameData
 * @property {string} title
 * @property {string} quality
 * @property {string} unit
 * @property {string} per in a comparison, what its values are for: a second or a run. Otherwise empty
 * @property {number} labelDepth how many levels below the root are label values and not functions
 * @property {string[]} names
 * @property {number[]} nodes depth, name and total of each node, depth first; node 0 is the root.
 *   In a comparison, the total is that of the compared side, and the base's and the error follow
 */

const ROW_HEIGHT = 18;
const NARROWEST = 0.3;

/** The nodes of a FlameData, with where each lies. */
class FlameTree {
  /** @param {FlameData} data */
  constructor(data) {
    const stride = data.per ? 5 : 3;
    const count = data.nodes.length / stride;
    this.data = data;
    this.count = count;
    this.names = data.names;
    this.labelDepth = data.labelDepth;
    this.depth = new Int32Array(count);
    this.name = new Int32Array(count);
    /** In a comparison, of both sides together, so that what is gone shows too. */
    this.total = new Float64Array(count);
    this.self = new Float64Array(count);
    this.left = new Float64Array(count);
    this.parent = new Int32Array(count);
    /** The node after each one's descendants. */
    this.end = new Int32Array(count).fill(count);

    /** @type {number[]} */
    const open = [];
    for (let node = 0; node < count; node++) {
      const at = stride * node;
      this.depth[node] = data.nodes[at];
      this.name[node] = data.nodes[at + 1];
      this.total[node] = this.self[node] = data.nodes[at + 2] + (data.per ? data.nodes[at + 3] : 0);
      for (const closed of open.splice(this.depth[node])) this.end[closed] = node;
      if (node > 0) {
        const parent = open[open.length - 1];
        this.parent[node] = parent;
        this.left[node] = this.left[parent] + this.total[parent] - this.self[parent];
        this.self[parent] -= this.total[node];
      }
      open.push(node);
    }
  }

  /** @param {number} node @returns {string} */
  nameOf(node) {
    return this.names[this.name[node]];
  }

  /** @param {number} node of a comparison */
  changeOf(node) {
    const [compared, base, error] = this.data.nodes.slice(5 * node + 2, 5 * node + 5);
    return { base, compared, error, isReal: Math.abs(compared - base) > error };
  }

  /** @param {number} node @returns {string[]} the names from below the root down to it */
  pathOf(node) {
    const path = [];
    for (; node > 0; node = this.parent[node]) path.push(this.nameOf(node));
    return path.reverse();
  }

  /** @param {string[]} path @returns {number} the node that is reached by following it as far as it leads */
  follow(path) {
    let node = 0;
    for (const name of path) {
      const next = this.childrenOf(node).find((child) => this.nameOf(child) === name);
      if (next === undefined) break;
      node = next;
    }
    return node;
  }

  /** @param {number} node @returns {number[]} */
  childrenOf(node) {
    const children = [];
    for (let child = node + 1; child < this.end[node]; child = this.end[child]) children.push(child);
    return children;
  }
}

class FlameGraph {
  /**
   * @param {HTMLElement} view scrolls, and takes the keyboard
   * @param {(node: number) => void} onChange gets the node pointed at, or -1, after any change
   */
  constructor(view, onChange) {
    this.view = view;
    this.tree = new FlameTree({
      title: '',
      quality: '',
      unit: '',
      per: '',
      labelDepth: 0,
      names: [''],
      nodes: [0, 0, 0],
    });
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
    this.canvas.addEventListener('click', (event) => {
      const node = this.nodeAt(event.offsetX, event.offsetY);
      if (node >= 0) this.zoom(node);
    });
    view.addEventListener('keydown', (event) => this.onKey(event));
    view.addEventListener('scroll', () => this.draw());
    new ResizeObserver(() => this.layOut()).observe(view);
  }

  /** @param {FlameData} data */
  show(data) {
    const tree = (this.tree = new FlameTree(data));
    const byName = data.names.map(FlameGraph.colourOf);
    this.colours = Array.from(tree.name, (name, node) =>
      data.per
        ? FlameGraph.colourOfChange(tree.changeOf(node))
        : tree.depth[node] <= tree.labelDepth
          ? '#b7d4b0'
          : byName[name],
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
   * Warm for programs, blue for the kernel, grey for remarks; the same for a name in every graph.
   * @param {string} name @returns {string}
   */
  static colourOf(name) {
    let hash = 0;
    for (let i = 0; i < name.length; i++) hash = (Math.imul(hash, 31) + name.charCodeAt(i)) >>> 0;
    const light = 66 + ((hash >>> 8) % 12);
    if (name.endsWith('_[k]')) return `hsl(${190 + (hash % 30)}, 55%, ${light}%)`;
    if (/^\[[a-z]+\]$/.test(name)) return 'hsl(210, 6%, 74%)';
    return `hsl(${10 + (hash % 40)}, 85%, ${light}%)`;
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
      pen.globalAlpha = !isFaded ? 1 : tree.data.per ? 0.45 : 0.6;
      pen.fillStyle = isMatch && !tree.data.per ? '#e879f9' : this.colours[node];
      pen.fillRect(x, y, inner, ROW_HEIGHT - 1);

      const room = Math.floor((width - 6) / letter);
      if (room < 3) return;
      const name = tree.nameOf(node);
      pen.globalAlpha = 1;
      pen.fillStyle = '#111';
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
   * @returns {number} the total of the stacks in view that have such a frame
   */
  search(text) {
    const { tree, zoomed } = this;
    const matcher = matcherOf(text);
    const matches = tree.names.map((name, index) => index > 0 && matcher(name));
    this.matches = text ? matches : null;
    this.draw();

    let total = 0;
    for (let node = zoomed; node < tree.end[zoomed];) {
      if (matches[tree.name[node]]) total += tree.total[node];
      node = matches[tree.name[node]] ? tree.end[node] : node + 1;
    }
    return total;
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { tree, view } = this;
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
    if (to !== undefined) {
      const y = tree.depth[to] * ROW_HEIGHT;
      view.scrollTop = Math.min(Math.max(view.scrollTop, y + ROW_HEIGHT - view.clientHeight), y);
      this.point(to);
    } else if (event.key === 'Enter') this.zoom(from);
    else if (event.key === 'Escape') this.zoom(0);
    else return;
    event.preventDefault();
  }
}
