// The page's requests. The token moves out of the address, so that a link can be passed on without it.

/** @typedef {Record<string, string>} Fields */

/** A request that profd did not answer, or refused. */
class RequestFailure extends Error {
  /** @param {string} message @param {number} status 0 if there was no answer */
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  get isOutage() {
    return this.status === 0 || this.status === 503;
  }
}

/** @param {string} text of profd's @returns {string} without the advice that is only of use on the command line */
function withoutCommands(text) {
  return text.replace(/(?:; |, (?=which --))[^;\n]*(?:--[a-z]|profctl )[^;\n]*|, with the single quotes.*/g, '');
}

class Api {
  constructor() {
    const given = new URLSearchParams(location.search).get('token');
    this.token = given ?? sessionStorage.getItem('profd-token') ?? '';
    if (given === null) return;
    this.setToken(given);
    history.replaceState(null, '', location.pathname + location.hash);
  }

  /** @param {string} token */
  setToken(token) {
    this.token = token;
    sessionStorage.setItem('profd-token', token);
  }

  /** @returns {Fields} A header holds bytes, so the token goes as those of its UTF-8 */
  headers() {
    const bytes = String.fromCharCode(...new TextEncoder().encode(this.token));
    return this.token ? { Authorization: `Bearer ${bytes}` } : {};
  }

  /** @param {string} route @param {Fields} fields @param {AbortSignal} [signal] @returns {Promise<Response>} */
  async get(route, fields, signal) {
    const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
    const response = await fetch(`api/v1/${route}?${query}`, { headers: this.headers(), signal }).catch((failure) => {
      throw signal?.aborted ? failure : new RequestFailure('profd does not answer.', 0);
    });
    if (response.ok) return response;
    const failure = await response.json().catch(() => ({ message: `HTTP ${response.status}` }));
    const message = response.status === 401 ? 'The token is missing or wrong.' : withoutCommands(failure.message);
    throw new RequestFailure(message, response.status);
  }

  /** @param {string} route @param {Fields} fields @param {AbortSignal} [signal] @returns {Promise<any>} */
  async json(route, fields, signal) {
    return (await this.get(route, fields, signal)).json();
  }

  /** @param {string} route @param {Fields} fields @param {string} name */
  async download(route, fields, name) {
    const href = URL.createObjectURL(await (await this.get(route, fields)).blob());
    make('a', { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }
}
