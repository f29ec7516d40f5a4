// One function beside the flame graph: its lines, its callers and its callees.

/** @typedef {Record<string, any>} CostRow one of the lists that /api/v1/export gives for a function */

class FunctionPane {
  /** @param {Host} host @param {(name: string) => void} pick shows another function, or with '' none */
  constructor(host, pick) {
    this.host = host;
    this.pick = pick;
    this.name = '';
    /** @type {DataTable<CostRow>[]} */
    this.tables = ['lines', 'callers', 'callees'].map((id) => new DataTable(element(id)));
    element('close').addEventListener('click', () => pick(''));
    bind(host, 'focus', () => ({ focus: this.name, zoom: '' }));
    bind(host, 'hide', () => ({ hide: [...linesOf(readState().hide), this.name].join('\n'), zoom: '', search: '' }));
  }

  /** @param {string} name or '' to close it @param {Fields} fields of the profile @param {AbortSignal} signal */
  async load(name, fields, signal) {
    if (name !== this.name) this.clear('');
    this.name = name;
    element('one').hidden = !name;
    element('function-name').textContent = name;
    if (!name) return;
    const view = await this.host.api.json('export', { ...fields, function: name, format: 'json' }, signal);
    if (view.function.function !== name) return this.clear('It is not in this part of the profile.');

    const { unit } = view;
    const [self, total, all] = [view.function[`self_${unit}`], view.function[`total_${unit}`], view[`total_${unit}`]];
    element('function-cost').textContent =
      `${formatValue(total, unit)} (${formatShare(total, all)}) with its callees, ` +
      `${formatValue(self, unit)} (${formatShare(self, all)}) by itself`;

    /** @param {CostRow} row */
    const costOf = (row) => row[`total_${unit}`];
    /** @type {TableColumn<CostRow>[]} */
    const costs = [
      { heading: 'Total', key: costOf, show: (row) => formatValue(costOf(row), unit) },
      { heading: 'Share', key: costOf, show: (row) => formatShare(costOf(row), total) },
    ];
    const [lines, callers, callees] = this.tables;
    lines.show({
      columns: [
        { heading: 'Line', kind: 'name', key: (row) => row.line, show: (row) => `${row.source.split('/').pop()}:${row.line}` },
        ...costs,
      ],
      rows: view.lines,
    });
    /** @param {string} heading @param {CostRow[]} rows @returns {TableContent<CostRow>} */
    const callsOf = (heading, rows) => ({
      columns: [{ heading, kind: 'name', key: (row) => row.function }, ...costs],
      rows,
      onPick: (row) => this.pick(row.function),
    });
    callers.show(callsOf('Caller', view.callers));
    callees.show(callsOf('Callee', view.callees));
  }

  /** @param {string} remark */
  clear(remark) {
    element('function-cost').textContent = remark;
    for (const table of this.tables) table.show({ columns: [], rows: [] });
  }
}
