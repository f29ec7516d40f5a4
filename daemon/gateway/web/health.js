// Asks profd every few seconds whether it is there, says so when it is not, and tells the page when it is back.

const HEALTH_INTERVAL_MS = 3000;
const HEALTH_TIMEOUT_MS = 4000;

class Health {
  /** @param {Api} api @param {() => void} onReturn */
  constructor(api, onReturn) {
    this.api = api;
    this.onReturn = onReturn;
    /** @type {Date | null} since when it has not answered */
    this.silentSince = null;
    this.pid = 0;
    setTimeout(() => this.watch(), HEALTH_INTERVAL_MS);
  }

  async watch() {
    if (!document.hidden) await this.check();
    setTimeout(() => this.watch(), HEALTH_INTERVAL_MS);
  }

  async check() {
    const asking = new AbortController();
    setTimeout(() => asking.abort(), HEALTH_TIMEOUT_MS);
    try {
      const { pid = 0 } = await this.api.json('status', {}, asking.signal);
      const isBack = this.silentSince !== null || (this.pid !== 0 && pid !== this.pid);
      this.pid = pid;
      this.silentSince = null;
      element('health').hidden = true;
      if (isBack) this.onReturn();
    } catch (failure) {
      if (!(failure instanceof RequestFailure) || failure.isOutage) this.noteSilence();
    }
  }

  noteSilence() {
    this.silentSince ??= new Date();
    element('health').hidden = false;
    element('health').textContent =
      `profd has not answered since ${clockText(this.silentSince.getTime())}. It has stopped or is held up, so what is ` +
      'shown may be out of date. The page goes on by itself when profd is back.';
  }
}
