// Ties a FlameGraph to the heading, the search box and the line of detail that every page with one has.

class FlameView {
  /** @param {() => void} [onMove] after the user has zoomed or searched */
  constructor(onMove) {
    this.onMove = onMove;
    this.search = /** @type {HTMLInputElement} */ (element('search'));
    this.reset = /** @type {HTMLButtonElement} */ (element('reset'));
    this.graph = new FlameGraph(element('graph'), (node) => this.update(node));
    this.searchedIn = 0;

    this.search.addEventListener('input', () => this.moved());
    this.reset.addEventListener('click', () => {
      this.graph.zoom(0);
      this.graph.view.focus();
    });
    document.addEventListener('keydown', (event) => {
      if (event.key !== '/' || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      this.search.focus();
    });
  }

  /** @param {FlameData} data @param {string[]} [path] to zoom to */
  show(data, path = []) {
    element('title').textContent = document.title = data.title;
    element('quality').textContent = data.quality;
    this.graph.show(data);
    this.searchedIn = this.graph.tree.follow(path);
    this.graph.zoom(this.searchedIn);
    this.runSearch();
  }

  moved() {
    this.runSearch();
    this.onMove?.();
  }

  runSearch() {
    const { tree, zoomed } = this.graph;
    const total = this.graph.search(this.search.value);
    this.searchedIn = zoomed;
    const share = `${formatShare(total, tree.total[zoomed])}${zoomed ? ' of the view' : ''}`;
    const matched = tree.data.per ? share : `${formatValue(total, tree.data.unit)} (${share})`;
    element('matched').textContent = this.search.value ? `Matched ${matched}` : '';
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

  /** @param {number} node */
  update(node) {
    const { tree, zoomed } = this.graph;
    const colours = tree.data.per ? 'Red is more, blue is less, and grey is noise.' : 'Kernel frames are blue.';
    this.reset.disabled = zoomed === 0;
    element('detail').textContent =
      node < 0
        ? `Click a frame to zoom. Arrow keys move, Enter zooms, Escape resets. ${colours}`
        : `${this.describe(node)}: ${tree.nameOf(node)}`;
    if (this.searchedIn !== zoomed) this.moved();
  }
}
