// What the scenarios share: open-loop arrivals, metrics and thresholds.

import { Counter, Trend } from 'k6/metrics';

import { address, brief, namespace, p99, timeout, url } from './settings.js';
import { write } from './write.js';

const OUTCOMES = ['right', 'wrongly_admitted', 'wrong_answer', 'shed', 'failed', 'unreached'];
const counters = Object.fromEntries(OUTCOMES.map((name) => [name, new Counter(name)]));
const latency = new Trend('latency', true);

// Enough callers for a stall of a second. A longer one shows as dropped_iterations.
function arrivals(peak) {
  return { preAllocatedVUs: Math.min(Math.max(peak, 10), 2000), gracefulStop: `${timeout + 1}s` };
}

export function constant(rate, seconds) {
  return { executor: 'constant-arrival-rate', rate, duration: `${seconds}s`, ...arrivals(rate) };
}

// Each stage is its share of the time, and the rate that it ends at.
export function staged(startRate, seconds, shares) {
  const stages = shares.map(([share, target]) => ({ duration: `${Math.round(share * seconds * 1000)}ms`, target }));
  const peak = Math.max(startRate, ...stages.map((stage) => stage.target));
  return { executor: 'ramping-arrival-rate', startRate, stages, ...arrivals(peak) };
}

// A scenario named in `sheddable` may be slow or be told "not now". None may get a wrong verdict.
export function optionsFor(scenarios, sheddable = []) {
  const none = ['count==0'];
  const thresholds = { wrongly_admitted: none, wrong_answer: none, failed: none, unreached: none };
  for (const name of Object.keys(scenarios)) {
    const only = `{scenario:${name}}`;
    thresholds[`right${only}`] = ['count>=2'];
    if (sheddable.includes(name)) continue;
    thresholds[`shed${only}`] = none;
    if (brief) continue;
    thresholds[`latency${only}`] = [`p(99)<${p99}`];
    thresholds[`dropped_iterations${only}`] = none;
  }
  return {
    scenarios,
    thresholds,
    hosts: address ? { [url.split('/')[2].replace(/:\d+$/, '')]: address } : {},
    summaryTrendStats: ['med', 'p(90)', 'p(99)', 'max'],
  };
}

let complained = false;

export function measure() {
  const { outcome, milliseconds, detail } = write(__ENV.TENANT_NAMESPACE || namespace);
  counters[outcome].add(1);
  latency.add(milliseconds);
  // Once for each caller, so that an outage does not flood the terminal.
  if (outcome !== 'right' && !complained) {
    complained = true;
    console.warn(`${outcome}: ${detail}`);
  }
}
