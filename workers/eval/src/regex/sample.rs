//! Making up a text that a pattern matches.

use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind, Look, Repetition};

use super::Pattern;
use crate::{error::Stop, meter::CostMeter};

/// The most times that `*`, `+` and `{n,}` repeat, as in Kyverno.
const MAX_REPEATS: u32 = 4096;
/// The work for one part of a pattern, with the choice that it may need.
const STEP_WORK: usize = 30;

/// Why a pattern gives no text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SampleError {
    #[error("the pattern has a word boundary, or a class that is empty")]
    Unsupported,
    #[error(transparent)]
    Stopped(#[from] Stop),
}

impl Pattern {
    /// A text that the pattern matches. `choose` gives a number below its argument, which is never
    /// zero.
    pub fn sample(
        &self,
        meter: &mut CostMeter<'_>,
        choose: &mut dyn FnMut(u32) -> u32,
    ) -> Result<String, SampleError> {
        let mut sampler = Sampler { meter, choose, text: String::new() };
        sampler.append(&self.syntax)?;
        Ok(sampler.text)
    }
}

struct Sampler<'s, 'm> {
    meter: &'s mut CostMeter<'m>,
    choose: &'s mut dyn FnMut(u32) -> u32,
    text: String,
}

impl Sampler<'_, '_> {
    fn append(&mut self, part: &Hir) -> Result<(), SampleError> {
        self.meter.work(STEP_WORK)?;
        match part.kind() {
            HirKind::Empty
            | HirKind::Look(Look::Start | Look::End | Look::StartLF | Look::EndLF) => Ok(()),
            HirKind::Literal(literal) => self.push(&String::from_utf8_lossy(&literal.0)),
            HirKind::Class(Class::Unicode(class)) => {
                self.meter.work(class.ranges().len())?;
                let chosen = self.character(class).ok_or(SampleError::Unsupported)?;
                self.push(chosen.encode_utf8(&mut [0; 4]))
            }
            HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => Err(SampleError::Unsupported),
            HirKind::Repetition(Repetition { min, max, sub, .. }) => {
                let optional = max.unwrap_or(MAX_REPEATS).saturating_sub(*min);
                let count = min + (self.choose)(optional + 1);
                (0..count).try_for_each(|_| self.append(sub))
            }
            HirKind::Capture(group) => self.append(&group.sub),
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.append(part)),
            HirKind::Alternation(choices) => {
                let chosen = (self.choose)(choices.len() as u32) as usize;
                self.append(choices.get(chosen).ok_or(SampleError::Unsupported)?)
            }
        }
    }

    /// One of a class's characters, each as likely as any other.
    fn character(&mut self, class: &ClassUnicode) -> Option<char> {
        let mut ranges = class.iter().map(|range| range.start()..=range.end());
        let size: usize = class.iter().map(|range| (range.start()..=range.end()).count()).sum();
        let mut position = (size > 0).then(|| (self.choose)(size as u32) as usize)?;
        ranges.find_map(|range| {
            let chosen = range.clone().nth(position);
            position = position.saturating_sub(range.count());
            chosen
        })
    }

    fn push(&mut self, text: &str) -> Result<(), SampleError> {
        self.meter.allocate(text.len())?;
        self.text.push_str(text);
        Ok(())
    }
}
