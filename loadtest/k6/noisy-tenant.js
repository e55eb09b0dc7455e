// A second namespace sends ten times as much. It may be shed, but the quiet one must lose nothing.

import { constant, optionsFor } from './lib/scenario.js';
import { noisyNamespace, rate, seconds } from './lib/settings.js';

export const options = optionsFor(
  {
    quiet: constant(rate, seconds(60)),
    noisy: { ...constant(10 * rate, seconds(60)), env: { TENANT_NAMESPACE: noisyNamespace() } },
  },
  ['noisy'],
);

export { measure as default } from './lib/scenario.js';
