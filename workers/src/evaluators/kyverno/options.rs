//! What Kyverno's policies leave to the installation.

/// The defaults are those of files, to which none of an installation's filters applies.
#[derive(Clone, Debug, serde::Serialize)]
pub struct KyvernoOptions {
    /// Kyverno's namespace, which is left alone, as are the kubelets. `None` without a cluster.
    pub own_namespace: Option<String>,
    /// The resources that are left alone, each as a plural or as `plural/subresource`.
    pub ignored_resources: Vec<String>,
    /// What a namespaced policy may match and read, each as `plural.group`. `None` allows all.
    pub namespaced_resources: Option<Vec<String>>,
    /// The namespace whose PolicyExceptions count, or `*`. `None` if none do.
    pub exception_namespace: Option<String>,
    /// The Secrets, in Usher's namespace, with which `image.GetMetadata` logs in.
    pub image_pull_secrets: Vec<String>,
}

impl KyvernoOptions {
    /// What Kyverno's chart filters out.
    pub const IGNORED_RESOURCES: &str = "events,nodes,apiservices,tokenreviews,subjectaccessreviews,\
        selfsubjectaccessreviews,bindings,pods/binding,replicasets,ephemeralreports,clusterephemeralreports";

    /// What Kubernetes' `view` role lets a namespace's users read anyway.
    pub const NAMESPACED_RESOURCES: &str = "pods,services,configmaps,persistentvolumeclaims,\
        serviceaccounts,deployments.apps,replicasets.apps,statefulsets.apps,daemonsets.apps,jobs.batch,\
        cronjobs.batch,ingresses.networking.k8s.io,networkpolicies.networking.k8s.io,\
        poddisruptionbudgets.policy,horizontalpodautoscalers.autoscaling";
}

impl Default for KyvernoOptions {
    fn default() -> Self {
        Self {
            own_namespace: None,
            ignored_resources: Vec::new(),
            namespaced_resources: Some(
                Self::NAMESPACED_RESOURCES.split(',').map(String::from).collect(),
            ),
            exception_namespace: Some("*".into()),
            image_pull_secrets: Vec::new(),
        }
    }
}
