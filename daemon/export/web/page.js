// The page of the html format: ties a FlameGraph to the heading, the search box and the line of detail.

/** @param {string} id @returns {HTMLElement} */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {number} value @param {string} unit @returns {string} */
function formatValue(value, unit) {
  if (unit !== 'ns') return `${value} ${unit}`;
  if (value === 0) return '0';
  if (value < 1e6) return `${(value / 1e3).toFixed(1)} us`;
  return value < 1e9 ? `${(value / 1e6).toFixed(1)} ms` : `${(value / 1e9).toFixed(2)} s`;
}

/** @param {number} part @param {number} all @returns {string} */
function formatShare(part, all) {
  return `${(all ? (100 * part) / all : 0).toFixed(1)}%`;
}

function showPage() {
  /** @type {FlameData} */
  const data = JSON.parse(element('data').textContent ?? '');
  const search = /** @type {HTMLInputElement} */ (element('search'));
  const reset = /** @type {HTMLButtonElement} */ (element('reset'));
  element('title').textContent = document.title = data.title;
  element('quality').textContent = data.quality;

  const graph = new FlameGraph(element('graph'), data, update);
  const { tree } = graph;
  let searchedIn = 0;

  function runSearch() {
    const total = graph.search(search.value);
    searchedIn = graph.zoomed;
    const share = `${formatShare(total, tree.total[searchedIn])}${searchedIn ? ' of the view' : ''}`;
    element('matched').textContent = search.value ? `Matched ${formatValue(total, data.unit)} (${share})` : '';
  }

  /** @param {number} node */
  function update(node) {
    /** @param {number} value */
    const describe = (value) => `${formatValue(value, data.unit)} (${formatShare(value, tree.total[0])})`;
    reset.disabled = graph.zoomed === 0;
    element('detail').textContent =
      node < 0
        ? 'Click a frame to zoom. Arrow keys move, Enter zooms, Escape resets. Kernel frames are blue.'
        : `Total ${describe(tree.total[node])}, self ${describe(tree.self[node])}: ${tree.nameOf(node)}`;
    if (searchedIn !== graph.zoomed) runSearch();
  }

  search.addEventListener('input', runSearch);
  reset.addEventListener('click', () => {
    graph.zoom(0);
    graph.view.focus();
  });
  document.addEventListener('keydown', (event) => {
    if (event.key !== '/' || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  update(-1);
  graph.view.focus();
}

showPage();
