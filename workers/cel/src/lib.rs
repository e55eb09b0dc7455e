//! Kubernetes' dialect of CEL.
