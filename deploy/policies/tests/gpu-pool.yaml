# Only a cluster knows how full the pool is, so these cases test which requests are counted.
apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: gpu-pool
spec:
  policies: [../gpu-pool.yaml]
  cases:
    - name: a new Pod with a GPU is counted
      object: &training
        apiVersion: v1
        kind: Pod
        metadata: {name: training}
        spec:
          containers: [{name: main, image: "model:1", resources: {limits: {nvidia.com/gpu: 1}}}]
      expect: {matched: true}
    - name: an update never waits for the pool
      oldObject: *training
      object: *training
      expect: {matched: false}
    - name: a Pod without a GPU never waits for the pool
      object: {<<: *training, spec: {containers: [{name: main, image: "shop:1"}]}}
      expect: {matched: false}
