//! Open Policy Agent's Rego, evaluated over borrowed JSON.
