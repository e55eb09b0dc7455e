// One Pod create, and whether its verdict is that of deploy/policies/team-label.yaml.

import exec from 'k6/execution';
import http from 'k6/http';

import { brief, direct, timeout, token, url } from './settings.js';

const REFUSAL = 'Team label not set on pod';

// It meets the restricted Pod Security profile, so that only the label decides.
function pod(name, namespace, labelled) {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, namespace, labels: labelled ? { app: 'load', team: 'load' } : { app: 'load' } },
    spec: {
      securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      containers: [
        {
          name: 'app',
          image: __ENV.LOAD_IMAGE || 'registry.k8s.io/pause:3.10',
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
        },
      ],
    },
  };
}

function post(path, body, bearer) {
  const headers = { 'Content-Type': 'application/json' };
  if (bearer) headers.Authorization = `Bearer ${bearer}`;
  const reply = http.post(url + path, JSON.stringify(body), { headers, timeout: `${timeout}s`, redirects: 0 });
  try {
    return { reply, json: reply.json() || {} };
  } catch {
    return { reply, json: {} };
  }
}

function askUsher(object) {
  const { name, namespace } = object.metadata;
  const uid = crypto.randomUUID();
  const { reply, json } = post(`/validate?timeout=${brief ? 30 : 10}s`, {
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    request: {
      uid,
      kind: { group: '', version: 'v1', kind: 'Pod' },
      resource: { group: '', version: 'v1', resource: 'pods' },
      operation: 'CREATE',
      name,
      namespace,
      userInfo: { username: `load-${namespace}` },
      dryRun: true,
      object,
    },
  });
  const answer = (reply.status === 200 && json.response) || {};
  return {
    reply,
    admitted: answer.allowed === true,
    message: answer.status?.message,
    misaddressed: reply.status === 200 && answer.uid !== uid,
  };
}

function askApiServer(object) {
  const path = `/api/v1/namespaces/${object.metadata.namespace}/pods?dryRun=All`;
  const { reply, json } = post(path, object, token);
  return { reply, admitted: reply.status === 201 && json.kind === 'Pod', message: json.message };
}

function outcome(labelled, { reply, admitted, message, misaddressed }) {
  if (admitted && !labelled) return 'wrongly_admitted';
  if (misaddressed) return 'wrong_answer';
  if (admitted) return 'right';
  if (message?.includes(REFUSAL)) return labelled ? 'wrong_answer' : 'right';
  if (reply.status === 429 || message?.includes('not now, try again')) return 'shed';
  // k6's codes for a connection that was never made.
  return reply.error_code >= 1210 && reply.error_code <= 1213 ? 'unreached' : 'failed';
}

// Labelled and unlabelled Pods take turns.
export function write(namespace) {
  const serial = exec.scenario.iterationInTest;
  const labelled = serial % 2 === 0;
  const answer = (direct ? askUsher : askApiServer)(pod(`usher-load-${serial}`, namespace, labelled));
  const { status, error, timings } = answer.reply;
  const said = answer.misaddressed ? 'another uid' : answer.admitted ? 'admitted' : answer.message || error;
  return {
    outcome: outcome(labelled, answer),
    // A wait for a connection is part of what the caller feels.
    milliseconds: timings.blocked + timings.duration,
    detail: `${labelled ? 'labelled' : 'unlabelled'} Pod, HTTP ${status}: ${said}`.replace(/\s+/g, ' '),
  };
}
