# Only a cluster knows how much each team uses, so these cases test which requests are counted.
apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: gpu-budgets
spec:
  policies: [../gpu-budgets.yaml]
  cluster:
    - {apiVersion: v1, kind: Namespace, metadata: {name: models, labels: {team: research}}}
  cases:
    - name: a team's new Pod with a GPU is counted
      object: &training
        apiVersion: v1
        kind: Pod
        metadata: {name: training, namespace: models}
        spec:
          containers: [{name: main, image: "model:1", resources: {limits: {nvidia.com/gpu: 1}}}]
      expect: {matched: true}
    - name: an update never waits for the budget
      oldObject: *training
      object: *training
      expect: {matched: false}
    - name: a Pod without a GPU never waits for the budget
      object: {<<: *training, spec: {containers: [{name: main, image: "shop:1"}]}}
      expect: {matched: false}
