apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: container-defaults
spec:
  policies: [../container-defaults.yaml]
  cases:
    - name: every container gets both defaults
      object: &bare
        apiVersion: v1
        kind: Pod
        metadata: {name: web}
        spec:
          initContainers: [{name: setup, image: "shop:1"}]
          containers: [{name: main, image: "shop:1"}]
      expect:
        object:
          <<: *bare
          spec:
            initContainers:
              - name: setup
                image: shop:1
                securityContext: &defaults
                  allowPrivilegeEscalation: false
                  seccompProfile: {type: RuntimeDefault}
            containers: [{name: main, image: "shop:1", securityContext: *defaults}]
    - name: what a Pod already says is kept
      object: &privileged
        <<: *bare
        spec:
          securityContext: {seccompProfile: {type: Unconfined}}
          containers: [{name: main, image: "shop:1", securityContext: {privileged: true}}]
      expect: {object: *privileged}
    - name: a Windows Pod can have neither
      object: &windows
        <<: *bare
        spec: {os: {name: windows}, containers: [{name: main, image: "shop:1"}]}
      expect: {object: *windows}
    - name: kubectl debug changes only the new container
      subResource: ephemeralcontainers
      oldObject:
        <<: *bare
        spec: {containers: [{name: main, image: "shop:1"}]}
      object:
        <<: *bare
        spec:
          containers: [{name: main, image: "shop:1"}]
          ephemeralContainers: [{name: debug, image: "tools:1"}]
      expect:
        object:
          <<: *bare
          spec:
            containers: [{name: main, image: "shop:1"}]
            ephemeralContainers: [{name: debug, image: "tools:1", securityContext: *defaults}]
