# Only a cluster knows how full the pool is, so these cases test which requests are counted.
apiVersion: usher.dev/v1
kind: PolicyTest
metadata:
  name: windows-licence
spec:
  policies: [../windows-licence.yaml]
  cases:
    - name: a new Windows machine is counted
      object: &windows
        apiVersion: kubevirt.io/v1
        kind: VirtualMachineInstance
        metadata: {name: desk, annotations: {vm.kubevirt.io/os: windows11}}
        spec: {domain: {cpu: {cores: 2}}}
      expect: {matched: true}
    - name: more cores are counted
      oldObject: *windows
      object: {<<: *windows, spec: {domain: {cpu: {cores: 4}}}}
      expect: {matched: true}
    - name: a write of its status never waits for the pool
      oldObject: *windows
      object: {<<: *windows, status: {phase: Running}}
      expect: {matched: false}
    - name: a Linux machine is not counted
      object: {<<: *windows, metadata: {name: server}}
      expect: {matched: false}
