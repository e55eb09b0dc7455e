// One rate for a long time. Each half has its own thresholds, so a good start cannot hide a decline.

import { constant, optionsFor } from './lib/scenario.js';
import { rate, seconds } from './lib/settings.js';

const half = Math.ceil(seconds(1800) / 2);

export const options = optionsFor({
  early: constant(rate, half),
  late: { ...constant(rate, half), startTime: `${half}s` },
});

export { measure as default } from './lib/scenario.js';
