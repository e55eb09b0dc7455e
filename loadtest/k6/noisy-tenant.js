// A second namespace sends ten times as much. It may be shed, but the quiet one must lose nothing.

import { constant, optionsFor, staged } from './lib/scenario.js';
import { noisyNamespace, rate, seconds } from './lib/settings.js';

// It climbs, since k6 cannot open thousands of connections at once and still time the quiet one.
const noisy = staged(rate, seconds(60), [[1 / 3, 10 * rate], [2 / 3, 10 * rate]]);

export const options = optionsFor(
  {
    quiet: constant(rate, seconds(60)),
    noisy: { ...noisy, env: { TENANT_NAMESPACE: noisyNamespace() } },
  },
  ['noisy'],
);

export { measure as default } from './lib/scenario.js';
