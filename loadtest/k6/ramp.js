// Climbs to five times the rate, and holds that.

import { optionsFor, staged } from './lib/scenario.js';
import { rate, seconds } from './lib/settings.js';

export const options = optionsFor({
  ramp: staged(rate, seconds(120), [
    [0.8, 5 * rate],
    [0.2, 5 * rate],
  ]),
});

export { measure as default } from './lib/scenario.js';
