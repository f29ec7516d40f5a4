// The data of a flame graph, as a tree.

/**
 * @typedef {object} FlameData
 * @property {string} title
 * @property {string} quality
 * @property {string} unit
 * @property {string} per in a comparison, what its values are for: a second or a run. Otherwise empty
 * @property {number} labelDepth how many levels below the root are label values and not functions
 * @property {string[]} names
 * @property {string} owners a letter for each name: a for the application, l for a library, r for a runtime, k for the
 *   kernel, and n for a note or a label
 * @property {number} leftOut how many of the narrowest frames are summed as one under each caller
 * @property {number[]} nodes depth, name and total of each node, depth first; node 0 is the root.
 *   In a comparison, the total is that of the compared side, and the base's and the error follow
 */

/** @type {FlameData} */
const NO_FLAME_DATA = {
  title: '',
  quality: '',
  unit: '',
  per: '',
  labelDepth: 0,
  names: [''],
  owners: 'n',
  leftOut: 0,
  nodes: [0, 0, 0],
};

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
