// A table that sorts by any column, and whose rows may lead somewhere, by mouse or by keyboard.

/**
 * @template Row
 * @typedef {object} TableColumn
 * @property {string} heading
 * @property {'text' | 'name'} [kind] a number without one. A name takes the room that the others leave
 * @property {(row: Row) => number | string} key what it sorts by
 * @property {(row: Row) => string | (Node | string)[]} [show] its key without one
 * @property {string} [help]
 */

/**
 * @template Row
 * @typedef {object} TableContent
 * @property {TableColumn<Row>[]} columns
 * @property {Row[]} rows in their first order
 * @property {(row: Row) => void} [onPick]
 * @property {(row: Row) => string} [classOf]
 * @property {string} [empty] what is said in place of no rows
 */

const TABLE_ROWS = 300;

/** @template Row */
class DataTable {
  /** @param {HTMLElement} holder @param {number} [firstRows] how many it shows until more are asked for */
  constructor(holder, firstRows = TABLE_ROWS) {
    this.holder = holder;
    this.firstRows = firstRows;
    /** @type {TableContent<Row>} */
    this.content = { columns: [], rows: [] };
    /** The user's order, which outlasts the content. */
    this.order = { heading: '', isRising: false };
    this.limit = firstRows;
  }

  /** @param {TableContent<Row>} content */
  show(content) {
    this.content = content;
    this.limit = this.firstRows;
    this.draw();
  }

  /** @returns {Row[]} */
  sortedRows() {
    const { columns, rows } = this.content;
    const column = columns.find(({ heading }) => heading === this.order.heading);
    if (!column) return rows;
    const sign = this.order.isRising ? 1 : -1;
    return [...rows].sort((first, second) => {
      const [a, b] = [column.key(first), column.key(second)];
      return sign * (typeof a === 'number' && typeof b === 'number' ? a - b : `${a}`.localeCompare(`${b}`));
    });
  }

  draw() {
    const { columns, rows, empty } = this.content;
    if (!rows.length) return this.holder.replaceChildren(...(empty ? [make('p', { className: 'empty' }, empty)] : []));
    const shown = this.sortedRows().slice(0, this.limit);
    const head = make('thead', {}, make('tr', {}, ...columns.map((column) => this.headingCell(column))));
    const table = make('table', {}, head, make('tbody', {}, ...shown.map((row, index) => this.rowElement(row, index))));
    if (rows.length > shown.length) {
      const onclick = () => {
        this.limit *= 4;
        this.draw();
      };
      table.createCaption().append(make('button', { onclick }, `Show more of the other ${rows.length - shown.length}`));
    }
    this.holder.replaceChildren(table);
  }

  /** @param {TableColumn<Row>} column @returns {HTMLElement} */
  headingCell(column) {
    const { heading, kind = '', help = '' } = column;
    const isSorted = this.order.heading === heading;
    const onclick = () => {
      this.order = { heading, isRising: isSorted ? !this.order.isRising : !!kind };
      this.draw();
      /** @type {HTMLElement | null} */ (this.holder.querySelector('th[aria-sort] button'))?.focus();
    };
    const cell = make('th', { className: kind, title: help }, make('button', { onclick }, heading));
    if (isSorted) cell.setAttribute('aria-sort', this.order.isRising ? 'ascending' : 'descending');
    return cell;
  }

  /** @param {Row} row @param {number} index @returns {HTMLElement} */
  rowElement(row, index) {
    const { columns, onPick, classOf } = this.content;
    const cells = columns.map(({ kind = '', key, show }) => {
      const content = show?.(row) ?? `${key(row)}`;
      if (typeof content !== 'string') return make('td', { className: kind }, ...content);
      return make('td', { className: kind, title: kind ? content : '' }, kind === 'name' ? make('span', {}, content) : content);
    });
    const line = make('tr', { className: classOf?.(row) ?? '' }, ...cells);
    if (!onPick) return line;

    line.classList.add('leads');
    line.tabIndex = index ? -1 : 0;
    line.onclick = (event) => /** @type {HTMLElement} */ (event.target).closest('a') || onPick(row);
    line.onkeydown = (event) => {
      if (event.key === 'Enter' && event.target === line) onPick(row);
      else if (event.key === 'ArrowDown') /** @type {HTMLElement | null} */ (line.nextElementSibling)?.focus();
      else if (event.key === 'ArrowUp') /** @type {HTMLElement | null} */ (line.previousElementSibling)?.focus();
      else return;
      event.preventDefault();
    };
    return line;
  }
}

/** @param {(number | null)[]} values @param {string} [colour] @returns {SVGElement} a small bar chart */
function sparkline(values, colour = '') {
  const most = Math.max(...values.map((value) => value ?? 0)) || 1;
  const bars = values.map((value, index) => {
    const height = value === null ? 0 : 1 + (15 * value) / most;
    return `M${index} 16h0.8v${-height.toFixed(1)}h-0.8z`;
  });
  const [picture, path] = ['svg', 'path'].map((tag) => document.createElementNS('http://www.w3.org/2000/svg', tag));
  path.setAttribute('d', bars.join(''));
  picture.setAttribute('viewBox', `0 0 ${Math.max(values.length, 1)} 16`);
  picture.setAttribute('preserveAspectRatio', 'none');
  picture.setAttribute('aria-hidden', 'true');
  picture.classList.add('spark');
  picture.style.fill = colour;
  picture.append(path);
  return picture;
}
