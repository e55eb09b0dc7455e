// One rate throughout.

import { constant, optionsFor } from './lib/scenario.js';
import { rate, seconds } from './lib/settings.js';

export const options = optionsFor({ steady: constant(rate, seconds(60)) });

export { measure as default } from './lib/scenario.js';
