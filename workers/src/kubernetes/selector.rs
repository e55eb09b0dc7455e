//! Label selectors.

use std::fmt;

use usher_cel::json::Json;
use usher_proto::matching::{LabelSelector, Operator, Requirement};

use super::{
    field::{FieldError, FieldPath},
    names,
};

/// Requirements that must all hold, in a canonical order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(Vec<Requirement>);

impl Selector {
    pub(crate) fn compile(
        selector: Option<&LabelSelector>,
        at: &FieldPath,
    ) -> Result<Self, FieldError> {
        let Some(selector) = selector else { return Ok(Self::default()) };
        let mut requirements = Vec::new();
        for (key, value) in &selector.match_labels {
            let operator = Operator::In;
            let values = vec![value.clone()];
            let requirement = Requirement { key: key.clone(), operator, values };
            requirements.push(checked(requirement, &at.field("matchLabels").field(key))?);
        }
        for (index, requirement) in selector.match_expressions.iter().enumerate() {
            requirements
                .push(checked(requirement.clone(), &at.field("matchExpressions").item(index))?);
        }
        Ok(Self(requirements).and(Self::default()))
    }

    pub(crate) fn label(key: &str, value: &str) -> Self {
        Self(vec![Requirement {
            key: key.into(),
            operator: Operator::In,
            values: vec![value.into()],
        }])
    }

    /// A selector that matches whatever either does, and as little else as one selector can.
    pub fn or(&self, other: &Self) -> Self {
        let widened = |ours: &Requirement| {
            if other.0.contains(ours) {
                return Some(ours.clone());
            }
            let theirs = other.0.iter().find(|theirs| {
                theirs.key == ours.key && [theirs.operator, ours.operator] == [Operator::In; 2]
            })?;
            let mut values = [ours.values.as_slice(), &theirs.values].concat();
            values.sort();
            values.dedup();
            Some(Requirement { values, ..ours.clone() })
        };
        Self(self.0.iter().filter_map(widened).collect())
    }

    pub(crate) fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self.0.sort();
        self.0.dedup();
        self
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches_object(&self, object: Json<'_>) -> bool {
        let labels = object.at(&["metadata", "labels"]);
        self.matches(|key| labels.get(key).and_then(Json::as_str))
    }

    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|Requirement { key, operator, values }| {
            let value = label(key);
            let listed = || value.is_some_and(|value| values.iter().any(|listed| listed == value));
            match operator {
                Operator::In => listed(),
                Operator::NotIn => !listed(),
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            }
        })
    }
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        Self(Vec::from_iter(requirements)).and(Self::default())
    }
}

/// The form in which the API server takes a selector in a query.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = self.0.iter().map(|Requirement { key, operator, values }| match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{key}"),
        });
        f.write_str(&terms.collect::<Vec<_>>().join(","))
    }
}

fn checked(mut requirement: Requirement, at: &FieldPath) -> Result<Requirement, FieldError> {
    let Requirement { key, operator, values } = &mut requirement;
    if !names::is_qualified(key) {
        return Err(at.error(format!("{key:?} is not a valid label key")));
    }
    if let Some(value) = values.iter().find(|v| !v.is_empty() && !names::is_label_part(v)) {
        return Err(at.error(format!("{value:?} is not a valid label value")));
    }
    match operator {
        Operator::In | Operator::NotIn => {
            at.require(!values.is_empty(), "In and NotIn need values")
        }
        _ => at.require(values.is_empty(), "Exists and DoesNotExist take no values"),
    }?;
    values.sort();
    Ok(requirement)
}
