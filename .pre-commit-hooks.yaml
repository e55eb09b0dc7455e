# Hooks for https://pre-commit.com. They run the `usher` on PATH. See docs/writing-policies.md.
- id: usher-lint
  name: usher lint
  description: Finds likely mistakes in the policies that `args` names.
  entry: usher lint
  args: [policies]
  language: system
  files: \.(ya?ml|json)$
  pass_filenames: false
- id: usher-test
  name: usher test
  description: Runs the PolicyTests that `args` names.
  entry: usher test
  args: [policies]
  language: system
  files: \.(ya?ml|json)$
  pass_filenames: false
- id: usher-check
  name: usher check
  description: Checks the manifests that `args` names. They are read together, for their Namespaces.
  entry: usher check
  args: [--policies, policies, manifests]
  language: system
  files: \.(ya?ml|json)$
  pass_filenames: false
