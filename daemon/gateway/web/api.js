// The page's requests. The token moves out of the address, so that a link can be passed on without it.

/** @typedef {Record<string, string>} Fields */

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
    sessionStorage.setItem('profd-token', (this.token = token));
  }

  /** @param {string} route @param {Fields} fields @param {AbortSignal} [signal] @returns {Promise<Response>} */
  async get(route, fields, signal) {
    const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
    const headers = this.token ? { Authorization: `Bearer ${this.token}` } : undefined;
    const response = await fetch(`api/v1/${route}?${query}`, { headers, signal }).catch((failure) => {
      throw signal?.aborted
        ? failure
        : new Error('profd does not answer; check that it, or profctl web, is still running');
    });
    element('login').hidden = response.status !== 401;
    if (response.ok) return response;
    const failure = await response.json().catch(() => ({ message: `HTTP ${response.status}` }));
    throw new Error(response.status === 401 ? 'The token is missing or wrong.' : failure.message);
  }

  /** @param {string} route @param {Fields} fields @param {AbortSignal} [signal] @returns {Promise<any>} */
  async json(route, fields, signal) {
    return (await this.get(route, fields, signal)).json();
  }

  /** @param {string} route @param {Fields} fields @param {string} name */
  async download(route, fields, name) {
    const href = URL.createObjectURL(await (await this.get(route, fields)).blob());
    Object.assign(document.createElement('a'), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  }
}
