// The table of functions, of a profile or of a comparison.

/**
 * @typedef {object} Listing
 * @property {string[]} headings for the numbers; the function comes after them
 * @property {{name: string, kind: string, texts: string[], keys: number[]}[]} rows in their first order
 */

const TABLE_ROWS = 500;

/** @param {any} profile as the json format gives it @returns {Listing} */
function listingOfProfile(profile) {
  const { unit } = profile;
  /** @param {any} row */
  const rowOf = (row) => {
    const [self, total] = [row[`self_${unit}`], row[`total_${unit}`]];
    const texts = [formatValue(self, unit), formatShare(self, profile[`total_${unit}`]), formatValue(total, unit)];
    return { name: row.function, kind: '', texts, keys: [self, self, total] };
  };
  return { headings: ['Self', 'Share', 'Total'], rows: profile.functions.map(rowOf) };
}

/** @param {any} diff as the json format gives it @returns {Listing} */
function listingOfDiff(diff) {
  /** @param {any} row */
  const rowOf = (row) => {
    const [base, compared, change, error] = ['base', 'compared', 'change', 'error'].map(
      (key) => row[`${key}_${diff.unit}_per_s`],
    );
    const texts = [
      formatValue(base, diff.unit),
      `${change > 0 ? '+' : ''}${formatValue(change, diff.unit)}`,
      `± ${formatValue(error, diff.unit)}`,
      row.verdict === 'noise' ? 'noise' : formatRatio(base, compared),
    ];
    return {
      name: row.function,
      kind: row.verdict === 'noise' ? 'quiet' : row.verdict,
      texts,
      keys: [base, Math.abs(change), error, Math.abs(change) / error || 0],
    };
  };
  return { headings: ['Base self', 'Change', 'Error', 'Verdict'], rows: diff.functions.map(rowOf) };
}

class FunctionTable {
  /** @param {(search: string) => void} onPick */
  constructor(onPick) {
    this.table = /** @type {HTMLTableElement} */ (element('functions').firstElementChild);
    this.head = this.table.createTHead().insertRow();
    this.body = this.table.createTBody();
    /** @type {Listing} */
    this.listing = { headings: [], rows: [] };
    this.search = '';

    /** @param {HTMLTableRowElement | null} row */
    const pick = (row) => row && onPick(row.classList.contains('marked') ? '' : `"${row.title}"`);
    this.body.addEventListener('click', (event) => pick(/** @type {HTMLElement} */ (event.target).closest('tr')));
    this.body.addEventListener('keydown', (event) => {
      const row = /** @type {HTMLTableRowElement} */ (event.target);
      if (event.key === 'Enter') pick(row);
      else if (event.key === 'ArrowDown') /** @type {HTMLElement | null} */ (row.nextElementSibling)?.focus();
      else if (event.key === 'ArrowUp') /** @type {HTMLElement | null} */ (row.previousElementSibling)?.focus();
      else return;
      event.preventDefault();
    });
  }

  /** @param {Listing} listing @param {string} search */
  show(listing, search) {
    this.listing = listing;
    this.search = search;
    this.head.replaceChildren(
      ...[...listing.headings, 'Function'].map((heading, column) => this.headingCell(heading, column)),
    );
    this.fill();
  }

  /** @param {string} heading @param {number} column @returns {HTMLElement} */
  headingCell(heading, column) {
    const cell = document.createElement('th');
    const button = cell.appendChild(Object.assign(document.createElement('button'), { textContent: heading }));
    const isName = column === this.listing.headings.length;
    button.addEventListener('click', () => {
      for (const other of this.head.cells) other.removeAttribute('aria-sort');
      cell.setAttribute('aria-sort', isName ? 'ascending' : 'descending');
      this.listing.rows.sort((a, b) => (isName ? a.name.localeCompare(b.name) : b.keys[column] - a.keys[column]));
      this.fill();
    });
    return cell;
  }

  /**
   * A search narrows the table, unless it is for one name, which is only marked.
   * @param {string} search
   */
  filter(search) {
    const keepsRows = [search, this.search].every((text) => !text || /^".+"$/.test(text));
    this.search = search;
    if (keepsRows) this.markRow();
    else this.fill();
  }

  markRow() {
    for (const row of this.body.rows) row.classList.toggle('marked', this.search === `"${row.title}"`);
  }

  fill() {
    const matcher = matcherOf(/^".+"$/.test(this.search) ? '' : this.search);
    const rows = this.listing.rows.filter((row) => matcher(row.name));
    this.body.replaceChildren();
    rows.slice(0, TABLE_ROWS).forEach(({ name, kind, texts }, index) => {
      const row = Object.assign(this.body.insertRow(), { title: name, className: kind, tabIndex: index ? -1 : 0 });
      for (const text of [...texts, name]) row.insertCell().textContent = text;
    });
    this.table.createCaption().textContent =
      rows.length > TABLE_ROWS ? `And ${rows.length - TABLE_ROWS} more; a search finds them.` : '';
    this.markRow();
  }
}
