// The drills' load. It logs each write's start and end, so that `run` can wait for those under way.

import exec from 'k6/execution';

import { constant } from '../k6/lib/scenario.js';
import { namespace, rate } from '../k6/lib/settings.js';
import { write } from '../k6/lib/write.js';

export const options = {
  // `run` ends it sooner. There are callers enough for every write to wait out the webhook's 10 s.
  scenarios: { writes: { ...constant(rate, 240), preAllocatedVUs: 12 * rate } },
};

export default function () {
  const serial = exec.scenario.iterationInTest;
  const start = Date.now();
  console.log(`sent ${serial}`);
  const { outcome, detail } = write(namespace);
  console.log(`done ${serial} ${outcome} ${Date.now() - start} ${detail}`);
}
