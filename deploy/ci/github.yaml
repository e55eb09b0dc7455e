# A GitHub workflow for a repository with the folders policies/ and manifests/.
# Save it as .github/workflows/policies.yaml, and set the two variables below to your copy of Usher.
name: Policies
on: [pull_request]
permissions:
  contents: read
jobs:
  usher:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Install Usher
        env:
          REPOSITORY: ${{ vars.USHER_REPOSITORY }}
          REVISION: ${{ vars.USHER_REVISION }}
        run: cargo install --locked --git "$REPOSITORY" --rev "$REVISION" usher
      - run: usher lint -o github policies
      - run: usher test -o github policies
      - run: usher check -o github --strict --policies policies manifests
