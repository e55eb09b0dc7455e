// The LOAD_* variables, checked before any request is sent.

function text(name, form, example, fallback) {
  const value = __ENV[name] || fallback;
  if (value === undefined || !form.test(value)) throw new Error(`Set ${name} to ${example}`);
  return value;
}

function whole(name, fallback, most) {
  const range = `a whole number from 1 to ${most}`;
  const value = Number(text(name, /^[1-9]\d*$/, range, String(fallback)));
  if (value > most) throw new Error(`Set ${name} to ${range}`);
  return value;
}

export const url = text('LOAD_URL', /^https:\/\/[^/]+/, "the target's https:// URL").replace(/\/+$/, '');
export const direct = text('LOAD_TARGET', /^(usher|apiserver)$/, 'usher or apiserver') === 'usher';
export const token = __ENV.LOAD_TOKEN;
export const address = __ENV.LOAD_ADDRESS;
export const namespace = __ENV.LOAD_NAMESPACE || 'default';
export const brief = text('LOAD_BRIEF', /^(true|false)$/, 'true or false', 'false') === 'true';
export const rate = whole('LOAD_RATE', brief ? 5 : direct ? 100 : 20, 100000);
export const p99 = whole('LOAD_P99_MS', direct ? 50 : 250, 60000);

// Longer than Usher's own deadline, so that a late answer is timed and not cut short.
export const timeout = brief ? 60 : 35;

export function seconds(usual) {
  return whole('LOAD_SECONDS', brief ? 2 : usual, 6 * 3600);
}

export function noisyNamespace() {
  const noisy = __ENV.LOAD_NOISY_NAMESPACE || (direct ? 'noisy' : namespace);
  if (noisy === namespace) throw new Error('Set LOAD_NOISY_NAMESPACE to a second namespace');
  return noisy;
}
