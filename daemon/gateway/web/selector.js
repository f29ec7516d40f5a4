// The labels of a selector, as the text between its braces.

/** @typedef {{name: string, operator: string, value: string, text: string}} LabelMatcher */

const MATCHER_PATTERN = /([A-Za-z_]\w*)\s*(=~|!~|!=|=)\s*(["'`])((?:\\.|(?!\3).)*)\3/g;

/** @param {string} labels @returns {LabelMatcher[]} those that are well formed */
function matchersIn(labels) {
  return [...labels.matchAll(MATCHER_PATTERN)].map(([text, name, operator, , quoted]) => ({
    name,
    operator,
    value: quoted.replace(/\\(["'`\\])/g, '$1'),
    text,
  }));
}

/** @param {string} name @param {string} value @param {string} [operator] @returns {string} */
function matcherText(name, value, operator = '=') {
  return `${name}${operator}"${value.replace(/["\\]/g, '\\$&')}"`;
}

/** @param {string} text @returns {string} a pattern that matches it */
function literalPattern(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

/** @param {string[]} names @returns {string} a pattern for just these, or '' for none */
function namesPattern(names) {
  return names.length ? `^(?:${names.map(literalPattern).join('|')})$` : '';
}

/** @param {string} labels @returns {string} their matchers on `recording`, which are empty for the history */
function recordingIn(labels) {
  return matchersIn(labels)
    .filter(({ name, operator, value }) => name === 'recording' && (value || operator !== '='))
    .map(({ text }) => text)
    .join(', ');
}

/** @param {string} labels @returns {string} a selector for all of their recording, or of the history */
function ownerOf(labels) {
  return `{${recordingIn(labels) || 'recording=""'}}`;
}

/** @param {string} labels @returns {boolean} whether they choose whole services of the history, or nothing */
function choosesServices(labels) {
  const hasOtherText = labels.replace(MATCHER_PATTERN, '').replace(/[\s,]/g, '') !== '';
  return !hasOtherText && matchersIn(labels).every(({ name }) => name === 'service_name');
}

/** @param {string} labels @param {Fields} values @returns {string} with those in place of their earlier matchers */
function withValues(labels, values) {
  const kept = matchersIn(labels).filter(({ name }) => !(name in values));
  const added = Object.entries(values).map(([name, value]) => matcherText(name, value));
  return [...kept.map(({ text }) => text), ...added].join(', ');
}

/** @param {string} labels @param {string} name @param {string} value @returns {string} matching that value too */
function withAlternative(labels, name, value) {
  const all = matchersIn(labels);
  const earlier = all.find((matcher) => matcher.name === name && matcher.operator.startsWith('='));
  if (!earlier) return [labels.replace(/[\s,]+$/, ''), matcherText(name, value)].filter(Boolean).join(', ');
  const pattern = earlier.operator === '=' ? literalPattern(earlier.value) : earlier.value;
  const either = matcherText(name, `${pattern}|${literalPattern(value)}`, '=~');
  return all.map((matcher) => (matcher === earlier ? either : matcher.text)).join(', ');
}

/**
 * Takes labels with or without their braces, a type before them, and the quotes that a shell needs around them.
 * @param {string} typed @returns {{type: string, labels: string}}
 */
function splitSelector(typed) {
  const text = typed.trim().replace(/^'(.*\})'$/s, '$1');
  const [, type = '', labels = text] = /^(\w*)\s*\{(.*)\}$/s.exec(text) ?? [];
  return { type, labels: labels.trim() };
}
