//! Infers type parameters.

use std::mem::discriminant;

use super::{Shape, Signature, Type};

/// The most parts that a type may have; any further part is `dyn`. A type can double with every
/// step of an expression.
const MAX_PARTS: usize = 64;

/// What each [`Type::Param`] of one expression has turned out to be.
#[derive(Default)]
pub(crate) struct Bindings {
    bound: Vec<Option<Type>>,
    /// What the attempt in progress has overwritten.
    undo: Vec<(usize, Option<Type>)>,
    steps_left: usize,
}

impl Bindings {
    /// A new type parameter, not yet bound.
    pub(crate) fn fresh(&mut self) -> Type {
        self.bound.push(None);
        Type::Param(self.bound.len() - 1)
    }

    /// The result of calling `signature` with `args`, if it takes them.
    pub(crate) fn apply(&mut self, signature: &Signature, args: &[Type]) -> Option<Type> {
        fn renamed(of: &Type, first: usize) -> Type {
            match of {
                Type::Param(index) => Type::Param(first + index),
                other => other.with_parts(|part| renamed(part, first)),
            }
        }
        let first = self.bound.len();
        self.bound.extend([None, None]);
        let params: Vec<_> = signature.params.iter().map(|param| renamed(param, first)).collect();
        if self.attempt(args, &params) {
            return Some(self.resolve(&renamed(&signature.result, first)));
        }
        self.bound.truncate(first);
        None
    }

    /// Whether `given` may stand for `wanted`. If so, the parameters in both are bound to fit.
    pub(crate) fn accepts(&mut self, wanted: &Type, given: &Type) -> bool {
        self.attempt(std::slice::from_ref(given), std::slice::from_ref(wanted))
    }

    /// The type that covers both, as for the items of a list.
    pub(crate) fn join(&mut self, a: Type, b: &Type) -> Type {
        if self.accepts(b, &a) { more_general(&a, b) } else { Type::Dyn }
    }

    /// The type `of`, with the parameters that are known so far filled in.
    pub(crate) fn resolve(&self, of: &Type) -> Type {
        self.fill(of, false, &mut { MAX_PARTS })
    }

    /// The type `of`, with known parameters filled in and `dyn` for the others.
    pub(crate) fn settle(&self, of: &Type) -> Type {
        self.fill(of, true, &mut { MAX_PARTS })
    }

    fn fill(&self, of: &Type, settle: bool, room: &mut usize) -> Type {
        let Some(left) = room.checked_sub(1) else { return Type::Dyn };
        *room = left;
        match (of, self.binding(of)) {
            (_, Some(bound)) => self.fill(bound, settle, room),
            (Type::Param(_), None) if settle => Type::Dyn,
            _ => of.with_parts(|part| self.fill(part, settle, room)),
        }
    }

    fn binding(&self, of: &Type) -> Option<&Type> {
        if let Type::Param(index) = of { self.bound.get(*index)?.as_ref() } else { None }
    }

    /// Whether each given type fits its wanted type. Nothing is bound unless every pair fits.
    fn attempt(&mut self, given: &[Type], wanted: &[Type]) -> bool {
        self.steps_left = 16 * MAX_PARTS;
        let fits = self.all_fit(given, wanted);
        while let Some((index, before)) = self.undo.pop() {
            if let Some(slot) = self.bound.get_mut(index).filter(|_| !fits) {
                *slot = before;
            }
        }
        fits
    }

    fn all_fit(&mut self, a: &[Type], b: &[Type]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.fits(a, b))
    }

    fn fits(&mut self, a: &Type, b: &Type) -> bool {
        self.steps_left = self.steps_left.saturating_sub(1);
        match (a, b) {
            _ if a == b || self.steps_left == 0 => true,
            (other, Type::Param(index)) | (Type::Param(index), other) => self.bind(*index, other),
            (Type::Dyn, _) | (_, Type::Dyn) => true,
            (Type::Null, other) | (other, Type::Null) => matches!(
                other,
                Type::Named(_)
                    | Type::Object(_)
                    | Type::Optional(_)
                    | Type::Timestamp
                    | Type::Duration
            ),
            // When it runs, an object is a map like any other.
            (Type::Object(_), Type::Object(_) | Type::Map(_)) | (Type::Map(_), Type::Object(_)) => {
                true
            }
            (Type::Named(_), _) => false,
            _ => discriminant(a) == discriminant(b) && self.all_fit(a.parts(), b.parts()),
        }
    }

    fn bind(&mut self, index: usize, to: &Type) -> bool {
        let param = Type::Param(index);
        let before = self.binding(&param).cloned();
        let after = match &before {
            Some(before) if !self.fits(to, before) => return false,
            Some(before) => more_general(to, before),
            None => to.clone(),
        };
        if self.mentions(&after, &param, &mut { MAX_PARTS }) {
            return before.is_some() || self.resolve(&after) == param;
        }
        if let Some(slot) = self.bound.get_mut(index) {
            self.undo.push((index, slot.replace(after)));
        }
        true
    }

    fn mentions(&self, within: &Type, param: &Type, room: &mut usize) -> bool {
        let Some(left) = room.checked_sub(1) else { return false };
        *room = left;
        let mut inner = self.binding(within).into_iter().chain(within.parts());
        within == param || inner.any(|part| self.mentions(part, param, room))
    }
}

fn more_general(a: &Type, b: &Type) -> Type {
    fn covers(a: &Type, b: &Type) -> bool {
        a.is_open()
            || discriminant(a) == discriminant(b)
                && a.parts().iter().zip(b.parts()).all(|(a, b)| covers(a, b))
    }
    match (a, b) {
        (Type::Object(a), Type::Object(b)) => Type::Object(Shape::union(a, b)),
        (Type::Object(_), Type::Map(_) | Type::Null) => a.clone(),
        _ if a.has_objects() && discriminant(a) == discriminant(b) => {
            let mut others = b.parts().iter();
            a.with_parts(|part| more_general(part, others.next().unwrap_or(part)))
        }
        _ if covers(a, b) => a.clone(),
        _ => b.clone(),
    }
}
