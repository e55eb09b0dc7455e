//! Runs a review's policies. Admission, workers, the scan and `usher check` all come through here:
//! [`Engine::select`] finds the policies, and [`Admission::admit`] evaluates them.

mod admission; // One review with its policies.
mod applies; // Whether a policy applies, and why not.
mod checklists; // Sets aside the policies that simply pass.
mod commit; // Reservations, which come last.
mod decision;
mod exceptions;
mod explain; // What a policy's author wants to know.
mod made_up; // A template's Pod, as the API server would send it.
mod mutate;
mod observer;
mod run; // How each kind of evaluator is scheduled.
mod set;
mod shortcuts; // What spares a review a look at each policy.
mod source;
mod template; // Judging a workload by the Pod that it would make.
mod validate;
mod wire; // An admission and its decision as gRPC messages.

use std::sync::Arc;

pub use self::{
    admission::Admission,
    decision::{Decision, Excepted, PolicyOutcome},
    observer::{Observer, PolicyResult},
    set::PolicySet,
    source::PolicySource,
    wire::UnknownPolicy,
};
use crate::{
    host::{FileHost, Host},
    matching::Exemptions,
    objects::Objects,
    policy::Policy,
    runtime::Executor,
};

/// Makes the host for the objects that come with a set of policies.
pub type NewHost = Box<dyn Fn(Objects) -> Arc<dyn Host> + Send + Sync>;

/// What stays the same while policies come and go.
pub struct EngineConfig {
    pub exemptions: Exemptions,
    /// Policies that are in force unless another takes their place.
    pub built_in: Vec<Arc<Policy>>,
    pub executor: Executor,
    pub new_host: NewHost,
}

/// One set of policies, with all that evaluating them takes. A change of policies makes a new engine.
pub struct Engine {
    set: Arc<PolicySet>,
    host: Arc<dyn Host>,
    executor: Executor,
    observer: Option<Box<dyn Observer>>,
}

impl EngineConfig {
    /// A configuration that reaches nothing but the objects in files.
    pub fn offline(exemptions: Exemptions) -> Self {
        Self {
            exemptions,
            built_in: Vec::new(),
            executor: Executor::for_all_cores(),
            new_host: Box::new(|objects| Arc::new(FileHost(objects))),
        }
    }

    /// The engine for these policies. This is the one way to build a policy set.
    pub fn load(&self, source: PolicySource) -> Engine {
        let PolicySource { mut policies, exceptions, caches } = source;
        let is_replaced = |built_in: &Policy| {
            policies.iter().any(|policy| policy.replaces.as_ref() == Some(&built_in.name))
        };
        let built_in = Vec::from_iter(self.built_in.iter().filter(|it| !is_replaced(it)).cloned());
        policies.extend(built_in);
        let objects = Objects::new(caches);
        Engine {
            set: Arc::new(PolicySet::new(policies, exceptions, self.exemptions.clone(), &objects)),
            host: (self.new_host)(objects),
            executor: self.executor.clone(),
            observer: None,
        }
    }
}

impl Engine {
    pub fn observed_by(self, observer: impl Observer + 'static) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    /// The same policies and host for background work, which has threads of its own and no observer.
    pub fn for_background(&self, executor: Executor) -> Self {
        Self { set: self.set.clone(), host: self.host.clone(), executor, observer: None }
    }

    pub fn set(&self) -> &Arc<PolicySet> {
        &self.set
    }

    pub fn host(&self) -> &dyn Host {
        self.host.as_ref()
    }
}
