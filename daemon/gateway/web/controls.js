// The page's fields: they show the state, and report what the user changes in it.

/** @type {Record<string, string>} each with its file's ending; a comparison has the first five */
const DOWNLOADS = {
  pprof: 'pb.gz',
  html: 'html',
  svg: 'svg',
  csv: 'csv',
  json: 'json',
  speedscope: 'speedscope.json',
  folded: 'folded',
  callgrind: 'callgrind',
  edges: 'edges.csv',
};
const DIFF_DOWNLOADS = 5;

/** @param {string} id @returns {HTMLInputElement} or a select or a button, which have the same members */
function field(id) {
  return /** @type {HTMLInputElement} */ (element(id));
}

/**
 * The chosen value is offered even if the list lacks it.
 * @param {string} id @param {string[]} values @param {string} chosen @param {(value: string) => string} [textOf]
 */
function offer(id, values, chosen, textOf = (value) => value) {
  element(id).replaceChildren(...[...new Set([...values, chosen])].map((value) => new Option(textOf(value), value)));
  field(id).value = chosen;
}

class Controls {
  /**
   * @param {(changes: Partial<State>) => void} change
   * @param {(label: string) => Promise<string[]>} valuesOf
   */
  constructor(change, valuesOf) {
    this.change = change;
    /** @param {string} id @param {() => Partial<State>} changes */
    const on = (id, changes) =>
      element(id).addEventListener(element(id) instanceof HTMLButtonElement ? 'click' : 'change', () =>
        change(changes()),
      );
    /** @param {string} id */
    const bare = (id) =>
      field(id)
        .value.trim()
        .replace(/^\{(.*)\}$/, '$1');
    const unselected = { selected: '', baseSelected: '' };

    on('type', () => ({ type: field('type').value, zoom: '' }));
    on('labels', () => Controls.withLabels(bare('labels')));
    on('add', () => {
      const added = matcherText(field('label').value, field('value').value);
      const others = readState().labels.replace(
        field('label').value === 'recording' ? ownerOf(readState().labels) : '',
        '',
      );
      return Controls.withLabels(
        [others.replace(/^[\s,]+|[\s,]+$/g, '').replace(/,\s*,/, ','), added].filter(Boolean).join(', '),
      );
    });
    on('range', () => ({ range: field('range').value, ...unselected }));
    on('compare', () => ({ compare: field('compare').checked ? '1' : '', baseSelected: '', baseLabels: '' }));
    on('base', () => ({ baseLabels: bare('base'), baseSelected: '' }));
    on('zoom', () => ({ range: readState().selected, ...unselected }));
    on('clear', () => unselected);
    on('by', () => ({ by: field('by').value, zoom: '' }));
    on('invert', () => ({ invert: field('invert').checked ? '1' : '', zoom: '' }));
    on('counters', () => ({
      counters:
        [...element('counters').querySelectorAll('input')]
          .filter((box) => box.checked)
          .map((box) => box.value)
          .join() || 'none',
    }));

    element('label').addEventListener('change', async () => {
      const label = field('label').value;
      field('value').disabled = field('add').disabled = true;
      const values = label ? await valuesOf(label) : [];
      if (label !== field('label').value) return;
      offer('value', values, values[0] ?? '');
      field('value').disabled = field('add').disabled = !values.length;
    });
  }

  /**
   * Another recording has another time.
   * @param {string} labels @returns {Partial<State>}
   */
  static withLabels(labels) {
    return ownerOf(labels) === ownerOf(readState().labels)
      ? { labels }
      : { labels, range: '', selected: '', baseSelected: '' };
  }

  /** @param {State} state @param {string} range */
  show(state, range) {
    field('labels').value = state.labels;
    field('base').value = state.baseLabels;
    field('search').value = state.search;
    field('invert').checked = !!state.invert;
    field('compare').checked = !!state.compare;
    element('sides').hidden = !state.compare;
    field('zoom').disabled = !state.selected;
    field('clear').disabled = !state.selected && !state.baseSelected;
    offer('range', Object.keys(RANGES), range, (value) => RANGES[value]?.[0] ?? 'Zoomed');
    const formats = Object.keys(DOWNLOADS).slice(0, state.compare ? DIFF_DOWNLOADS : undefined);
    offer('format', formats, formats.includes(field('format').value) ? field('format').value : formats[0]);
  }

  /** @param {string[]} labels @param {string} by */
  showLabels(labels, by) {
    offer('label', ['', ...new Set([...labels, 'recording'])], field('label').value, (value) => value || 'Filter by…');
    offer('by', ['', ...labels], by, (value) => value || 'nothing');
  }

  /** @param {string[]} names @param {string[]} shown */
  showCounters(names, shown) {
    const group = element('counters');
    if (group.dataset.names !== names.join()) {
      group.dataset.names = names.join();
      group.replaceChildren();
      for (const value of names)
        group
          .appendChild(document.createElement('label'))
          .append(Object.assign(document.createElement('input'), { type: 'checkbox', value }), ` ${value}`);
    }
    for (const box of group.querySelectorAll('input')) box.checked = shown.includes(box.value);
  }
}
