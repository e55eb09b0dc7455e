//! Compiles the methods of Kyverno's objects that reach outside the request. Unlike a library's
//! prefix, such an object is a variable, so a macro's variable of the same name hides it.

use cel::common::ast::IdedExpr;

use crate::{
    compile::checker::{CheckResult, Checker},
    program::Reach,
    runtime::InputName,
};

const OBJECTS: [&str; 4] = ["resource", "image", "http", "globalContext"];

impl<'s, 'a> Checker<'s, 'a> {
    pub(in crate::compile) fn is_kyverno_object(&self, name: &str) -> bool {
        self.scope.kyverno.is_some() && OBJECTS.contains(&name)
    }

    /// Checks `object.method(args)`, where the method's first letter may be in either case.
    pub(in crate::compile) fn kyverno_method(
        &mut self,
        id: u64,
        object: &str,
        method: &str,
        args: &'s [IdedExpr],
    ) -> CheckResult<'a> {
        let (first, rest) = method.split_at_checked(1).unwrap_or(("", method));
        let name = format!("{object}.{}{rest}", first.to_ascii_uppercase());
        if let Some(reason) = self.refusal(object, &name) {
            let error = self.error_before(id, name.len(), &format!("{object}.{method} {reason}"));
            return Err(error.unsupported_if(object != "image"));
        }
        self.info.reads |= InputName::Lookups.bit();
        self.info.cluster_reads.has_image_metadata |= name == "image.GetMetadata";
        match name.as_str() {
            "resource.Get" | "resource.List" => self.resource_read(id, &name, args),
            _ => self.function(id, &name, None, args),
        }
    }

    /// Why the function `name` may not be called, as the rest of a sentence about it.
    fn refusal(&self, object: &str, name: &str) -> Option<&'static str> {
        Some(match (object, name) {
            ("http", _) => {
                "is not supported; to ask another service, write an AdmissionPolicy with remote"
            }
            ("globalContext", _) => "is not supported; use resource.Get or resource.List",
            (_, "resource.Post") => {
                "is not supported; to check what a user may do, write an AdmissionPolicy, which has \
                 authorizer"
            }
            (_, "image.GetMetadata") if self.scope.kyverno == Some(Reach::Namespace) => {
                "is not available in a namespaced policy; use a cluster-wide policy"
            }
            _ => return None,
        })
    }

    /// Checks `resource.Get` or `resource.List`, and records the resource that it reads.
    fn resource_read(&mut self, id: u64, name: &str, args: &'s [IdedExpr]) -> CheckResult<'a> {
        let mut checked = Vec::new();
        let mut leading_constants = 0;
        for arg in args {
            let (typed, varies) = self.check_whether_varying(arg)?;
            if !varies && leading_constants == checked.len() {
                leading_constants += 1;
            }
            checked.push(typed);
        }
        match self.resource_named(checked.get(..leading_constants).unwrap_or_default()) {
            Some(read) => self.info.cluster_reads.add(&read),
            None => self.info.cluster_reads.has_unnamed_resource = true,
        }
        self.apply(id, name, false, checked)
    }
}
