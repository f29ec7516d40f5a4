// Ties a FlameGraph to the heading, the search box, the tooltip and the legend that every page with one has.

/**
 * @typedef {object} FlameListener
 * @property {() => void} [onZoom] after the user has zoomed
 * @property {() => void} [onSearch] after the user has changed the search
 */

class FlameView {
  /** @param {FlameListener} [listener] */
  constructor(listener = {}) {
    this.listener = listener;
    this.search = /** @type {HTMLInputElement} */ (element('search'));
    this.reset = /** @type {HTMLButtonElement} */ (element('reset'));
    this.graph = new FlameGraph(element('graph'), (node) => this.update(node));
    this.tip = document.body.appendChild(make('div', { className: 'tip', id: 'frame-tip', hidden: true }));
    this.searchedIn = 0;
    /** @type {number[]} the outermost frames that match, largest first */
    this.found = [];
    this.foundAt = -1;

    this.search.addEventListener('input', () => {
      this.runSearch();
      listener.onSearch?.();
    });
    this.search.addEventListener('keydown', (event) => this.onSearchKey(event));
    element('previous').addEventListener('click', () => this.step(-1));
    element('next').addEventListener('click', () => this.step(1));
    this.reset.addEventListener('click', () => {
      this.graph.zoom(0);
      this.graph.view.focus();
    });
    this.graph.canvas.addEventListener('mousemove', (event) => this.showTip(event.clientX, event.clientY));
    this.graph.view.addEventListener('keydown', (event) => event.key === 'c' && this.copy(this.pointedName()));
    document.addEventListener('keydown', (event) => {
      if (event.key !== '/' || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      this.search.focus();
    });
  }

  /** @param {FlameData} data @param {string[]} [path] to zoom to */
  show(data, path = []) {
    element('title').textContent = data.title;
    element('quality').textContent = data.quality;
    element('legend').replaceChildren(...FlameView.legendOf(data));
    this.graph.show(data);
    this.zoomTo(path);
  }

  /**
   * The listener is not told.
   * @param {string[]} path
   */
  zoomTo(path) {
    this.searchedIn = this.graph.tree.follow(path);
    this.graph.zoom(this.searchedIn);
    this.runSearch();
  }

  /** @param {FlameData} data @returns {HTMLElement[]} */
  static legendOf(data) {
    if (data.per)
      return [
        swatch(FlameGraph.colourOfChange({ base: 0, compared: 1, isReal: true }), 'More'),
        swatch(FlameGraph.colourOfChange({ base: 1, compared: 0, isReal: true }), 'Less'),
        swatch(FlameGraph.colourOfChange({ base: 1, compared: 1, isReal: false }), 'Noise'),
      ];
    return Object.entries(OWNERS)
      .filter(([letter, { name }]) => name && data.owners.includes(letter))
      .map(([, { name, hue, hues, saturation }]) => swatch(`hsl(${hue + hues / 2}, ${saturation}%, 74%)`, name));
  }

  /**
   * Escape first empties the box, as browsers do, and always resets the zoom.
   * @param {KeyboardEvent} event
   */
  onSearchKey(event) {
    if (event.key === 'Enter') this.step(event.shiftKey ? -1 : 1);
    if (event.key !== 'Escape') return;
    event.preventDefault();
    this.search.value = '';
    this.search.dispatchEvent(new Event('input'));
    this.graph.zoom(0);
  }

  /**
   * Points at the next match, or at the one before.
   * @param {number} direction
   */
  step(direction) {
    if (!this.found.length) return;
    if (this.foundAt < 0) this.found.sort((a, b) => this.graph.tree.total[b] - this.graph.tree.total[a]);
    this.foundAt = (Math.max(this.foundAt + direction, -1) + this.found.length) % this.found.length;
    element('position').textContent = `${this.foundAt + 1} of ${this.found.length}`;
    this.graph.reveal(this.found[this.foundAt]);
  }

  runSearch() {
    const { total, nodes } = this.graph.search(this.search.value);
    this.searchedIn = this.graph.zoomed;
    this.found = nodes;
    this.foundAt = -1;
    element('position').textContent = '';
    element('stepping').hidden = !nodes.length;
    this.showMatched(total, !this.graph.tree.data.leftOut);
  }

  /** @param {number} total @param {boolean} isWhole false if frames that are left out may match too */
  showMatched(total, isWhole) {
    const { tree, zoomed } = this.graph;
    const share = `${formatShare(total, tree.total[zoomed])}${zoomed ? ' of the view' : ''}`;
    const matched = tree.data.per ? share : `${formatValue(total, tree.data.unit)} (${share})`;
    const isBound = !isWhole && total < tree.total[zoomed];
    element('matched').textContent = this.search.value ? `Matched ${isBound ? 'at least ' : ''}${matched}` : '';
  }

  /** @returns {string} that of the frame which is pointed at, or else zoomed to */
  pointedName() {
    const { tree, pointed, zoomed } = this.graph;
    return tree.nameOf(pointed >= 0 ? pointed : zoomed);
  }

  /**
   * The clipboard's own interface is missing from pages that come over plain HTTP.
   * @param {string} text
   */
  copy(text) {
    /** @param {ClipboardEvent} event */
    const give = (event) => {
      event.clipboardData?.setData('text/plain', text);
      event.preventDefault();
    };
    document.addEventListener('copy', give);
    const isCopied = document.execCommand('copy');
    document.removeEventListener('copy', give);
    element('detail').textContent = isCopied ? `Copied ${text}` : 'The browser does not let the page copy.';
  }

  /** @param {number} node @returns {string} */
  describe(node) {
    const { tree } = this.graph;
    /** @param {number} amount */
    const value = (amount) => formatValue(amount, tree.data.unit);
    /** @param {number} amount */
    const part = (amount) => `${value(amount)} (${formatShare(amount, tree.total[0])})`;
    if (!tree.data.per) return `Total ${part(tree.total[node])}, self ${part(tree.self[node])}`;
    const { base, compared, error, isReal } = tree.changeOf(node);
    const change = `${formatRatio(base, compared)} (${value(compared - base)} ± ${value(error)})`;
    return `From ${value(base)} to ${value(compared)} a ${tree.data.per}, ${change}, ${isReal ? 'a change' : 'within noise'}`;
  }

  /** @param {number} x @param {number} y */
  showTip(x, y) {
    const { tree, pointed } = this.graph;
    if (pointed < 0) return;
    if (this.tip.dataset.node !== `${pointed}` || this.tip.hidden) {
      const owner = OWNERS[tree.data.owners[tree.name[pointed]]].name;
      this.tip.dataset.node = `${pointed}`;
      this.tip.replaceChildren(
        make('code', {}, tree.nameOf(pointed)),
        make('div', {}, this.describe(pointed)),
        make('div', { className: 'quiet' }, owner),
      );
    }
    placeTip(this.tip, x, y);
  }

  /** @param {number} node */
  update(node) {
    const { tree, zoomed } = this.graph;
    this.reset.disabled = zoomed === 0;
    this.tip.hidden = true;
    element('detail').textContent =
      node < 0
        ? 'Click a frame to zoom. Arrow keys move, Enter zooms, Escape resets, and C copies a name.'
        : `${this.describe(node)}: ${tree.nameOf(node)}`;
    if (this.searchedIn === zoomed) return;
    this.runSearch();
    this.listener.onZoom?.();
  }
}
