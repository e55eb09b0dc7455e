/* A linker script that keeps each optional feature's code together, apart from the code that every replica runs.

   The kernel maps a program in large blocks, so a function that runs makes its neighbours resident too. The patterns
   are for mangled names, and the first that matches wins. One that no longer matches costs only memory. */
SECTIONS {
  .text.features : {
    /* What even an unused feature runs, at the start and at the end */
    *(.text.*drop_in_place* .text.*trusted_roots* .text.*prefetch* .text.*Registries3new* .text.*Verifier4with*)
    *(.text.*builder_utils* .text.*builder_with_provider* .text.*cluster7changed* .text.*8assembly*)
    /* Commands other than `serve` */
    *(.text.*3cli5check* .text.*3cli4test* .text.*3cli7migrate* .text.*3cli6status* .text.*5usher7offline*)
    *(.text.*clap_complete* .text.*schemars* .text.*annotate_snippets*)
    /* Images */
    *(.text.*usher_workers8registry* .text.*usher_workers..registry* .text.*evaluators6images* .text.*moka*)
    *(.text.*usher_signatures* .text.*sigstore* .text._ZN3der* .text.*x509_cert* .text.*aws_sig* .text.*quick_xml*)
    *(.text.*jsonpath_rust* .text.*4pest* .text.*mldsa* .text.*p521* .text.*edwards25519*)
    /* Gatekeeper's and Kyverno's policies */
    *(.text.*usher_rego* .text.*10gatekeeper*)
    *(.text.*7kyverno*)
    /* Separate workers, and traces */
    *(.text.*5usher5peers* .text.*usher..peers* .text.*tonic* .text.*prost* .text._ZN2h2* .text.*opentelemetry*)
    /* Remote webhooks, and every other call */
    *(.text.*evaluators6remote* .text.*hyper_util6client* .text.*hyper_util..client* .text.*6rustls6client*)
    /* The cluster */
    *(.text.*kube_* .text.*serde_saphyr* .text.*5usher3api* .text.*5usher7cluster* .text.*serve9clustered*)
    *(.text.*5usher11controllers* .text.*usher_workers8webhooks*)
    /* Budgets and unique keys */
    *(.text.*[0-9]ledger* .text.*evaluators8capacity* .text.*usher_proto..capacity* .text.*evaluators6unique*)
  }
} INSERT AFTER .text;
