// Jumps to ten times the rate for a fifth of the time, as a large rollout does, and falls back.

import { optionsFor, staged } from './lib/scenario.js';
import { rate, seconds } from './lib/settings.js';

export const options = optionsFor({
  spike: staged(rate, seconds(60), [
    [0.39, rate],
    [0.01, 10 * rate],
    [0.2, 10 * rate],
    [0.01, rate],
    [0.39, rate],
  ]),
});

export { measure as default } from './lib/scenario.js';
