//! Finds the resource that a call names, by evaluating the arguments that no request can change.

use std::mem;

use bumpalo::Bump;
use cel::common::ast::IdedExpr;

use crate::{
    compile::{
        CompileError,
        checker::{Checker, Typed},
    },
    eval::Interpreter,
    library::kyverno::resource,
    program::ResourceRead,
    runtime::{CostMeter, InputName, Inputs},
};

/// The cost that one call's arguments may take, and the work for all calls of one expression.
const NAMING_BUDGET: u64 = 1000;
const MAX_NAMING_WORK: u64 = 100_000;

impl<'s, 'a> Checker<'s, 'a> {
    /// Checks `expr`, and says whether it reads an input or the clock.
    pub(super) fn check_whether_varying(
        &mut self,
        expr: &'s IdedExpr,
    ) -> Result<(Typed<'a>, bool), CompileError> {
        let earlier_reads = mem::take(&mut self.info.reads);
        let earlier_clock = mem::take(&mut self.info.reads_clock);
        let earlier_name = mem::take(&mut self.kyverno.has_used_varying_name);
        let typed = self.check(expr)?;
        // `resource.ToGVR` counts as a lookup, and is constant. A real lookup fails without a cluster.
        let varies = self.info.reads & !InputName::Lookups.bit() != 0
            || self.info.reads_clock
            || self.kyverno.has_used_varying_name;
        self.info.reads |= earlier_reads;
        self.info.reads_clock |= earlier_clock;
        self.kyverno.has_used_varying_name |= earlier_name;
        Ok((typed, varies))
    }

    /// The resource that these leading arguments of a call name. None of them may vary.
    pub(super) fn resource_named(&mut self, args: &[Typed<'a>]) -> Option<ResourceRead> {
        if self.kyverno.naming_work > MAX_NAMING_WORK {
            return None;
        }
        // The values go to an arena of their own, so that the program does not grow.
        let arena = Bump::new();
        let inputs = Inputs::default();
        let meter = CostMeter::new(NAMING_BUDGET, &|| false);
        // It has no locals, so an argument that uses a loop's variable fails.
        let mut interpreter = Interpreter::new(&arena, self.scope.variables(), &inputs, meter);
        let values = args.iter().take(2).map_while(|arg| interpreter.eval(&arg.node).ok());
        let values: Vec<_> = values.collect();
        self.kyverno.naming_work += interpreter.effort();
        let (query, _) = resource::split_resource(&values)?;
        Some(ResourceRead {
            api_version: query.api_version.to_owned(),
            resource: query.resource.to_owned(),
            is_kind: query.is_kind,
        })
    }
}
