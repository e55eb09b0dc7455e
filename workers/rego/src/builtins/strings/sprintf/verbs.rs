//! Writing one argument. OPA gives Go a number as an `int`, a `*big.Int` or a `float64`, whichever
//! first fits its text, and any other value as a string of Rego source.

use num_bigint::{BigInt, Sign};

use super::float;
use crate::{
    builtins::{number::charge_bits, strings::split_after},
    value::{Halt, Text, Value, is_printable},
};

/// A directive: its verb and what modifies it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Spec {
    pub(super) verb: char,
    pub(super) sharp: bool,
    pub(super) zero: bool,
    pub(super) plus: bool,
    pub(super) minus: bool,
    pub(super) space: bool,
    /// `%#v` and `%+v`, whose flags mean something else.
    sharp_v: bool,
    plus_v: bool,
    pub(super) width: usize,
    pub(super) precision: Option<usize>,
}

enum Argument<'a> {
    Int(i64),
    Big(BigInt),
    Float(f64),
    String(&'a str),
}

impl<'a> Argument<'a> {
    fn of(out: &mut Text<'_, '_, 'a>, value: Value<'a>) -> Result<Self, Halt> {
        let Some(number) = value.as_number() else {
            let text = value.as_str().map_or_else(|| out.aside(|text| text.source(value)), Ok)?;
            return Ok(Argument::String(text));
        };
        if let Some(value) = number.as_i64() {
            return Ok(Argument::Int(value));
        }
        let text = number.text();
        charge_bits(out.meter, 4 * text.len() as u64)?;
        Ok(match (text.parse(), text.parse::<BigInt>(), text.parse::<f64>()) {
            (Ok(value), ..) => Argument::Int(value),
            (_, Ok(value), _) => Argument::Big(value),
            (.., Ok(value)) if value.is_finite() => Argument::Float(value),
            _ => Argument::String(out.aside(|out| out.push(&text))?),
        })
    }

    fn type_name(&self) -> &'static str {
        match self {
            Argument::Int(_) => "int",
            Argument::Big(_) => "*big.Int",
            Argument::Float(_) => "float64",
            Argument::String(_) => "string",
        }
    }
}

impl Spec {
    pub(super) fn of(verb: char) -> Spec {
        Spec { verb, ..Spec::default() }
    }

    pub(super) fn with_verb(self, verb: char) -> Spec {
        if !matches!(verb, 'v' | 'w') {
            return Spec { verb, ..self };
        }
        Spec { verb, sharp_v: self.sharp, plus_v: self.plus, sharp: false, plus: false, ..self }
    }

    #[inline]
    pub(super) fn write<'a>(
        self,
        out: &mut Text<'_, '_, 'a>,
        value: Value<'a>,
    ) -> Result<(), Halt> {
        if self == Spec::of(self.verb) {
            match (self.verb, value) {
                ('v' | 's', Value::String(text)) => return out.push(text),
                ('v' | 'd', Value::Int(_)) => return out.source(value),
                ('v' | 's', _) if value.as_number().is_none() => return out.source(value),
                _ => {}
            }
        }
        out.meter.work(20)?;
        let argument = Argument::of(out, value)?;
        self.write_argument(out, &argument)
    }

    /// Writes `int=1`.
    pub(super) fn write_typed<'a>(
        self,
        out: &mut Text<'_, '_, 'a>,
        value: Value<'a>,
    ) -> Result<(), Halt> {
        let argument = Argument::of(out, value)?;
        write!(out, "{}=", argument.type_name())?;
        self.write_argument(out, &argument)
    }

    fn write_argument(self, out: &mut Text, argument: &Argument) -> Result<(), Halt> {
        match (argument, self.verb) {
            (_, 'T') => self.string(out, argument.type_name()),
            (Argument::Int(value), 'v' | 'd' | 'b' | 'o' | 'O' | 'x' | 'X') => {
                self.integer(out, &BigInt::from(*value), false)
            }
            (Argument::Int(value), 'c' | 'q' | 'U') => self.character(out, *value),
            (Argument::Big(value), 'v' | 's' | 'd' | 'b' | 'o' | 'O' | 'x' | 'X') => {
                let sharp = self.sharp || self.sharp_v;
                Spec { sharp, plus: self.plus || self.plus_v, ..self }.integer(out, value, true)
            }
            (Argument::Big(value), verb) => write!(out, "%!{verb}(big.Int={value})"),
            (Argument::Float(value), 'v' | 'b' | 'e'..='g' | 'E'..='G' | 'x' | 'X') => {
                float::write(self, out, *value)
            }
            (Argument::String(text), 'v' | 's' | 'q') => self.string(out, text),
            (Argument::String(text), 'x' | 'X') => self.hexadecimal(out, text),
            (_, verb) => {
                write!(out, "%!{verb}({}=", argument.type_name())?;
                Spec { verb: 'v', ..self }.write_argument(out, argument)?;
                out.push(")")
            }
        }
    }

    /// Writes `text`, filled to the width.
    pub(super) fn pad(self, out: &mut Text, text: &str) -> Result<(), Halt> {
        let fill = self.width.saturating_sub(text.chars().count());
        out.repeat(if self.zero { "0" } else { " " }, if self.minus { 0 } else { fill })?;
        out.push(text)?;
        out.repeat(" ", if self.minus { fill } else { 0 })
    }

    pub(super) fn sign(self, is_negative: bool) -> &'static str {
        match self {
            _ if is_negative => "-",
            Spec { plus: true, .. } => "+",
            Spec { space: true, .. } => " ",
            _ => "",
        }
    }

    fn string(self, out: &mut Text, text: &str) -> Result<(), Halt> {
        let text = split_after(text, self.precision.unwrap_or(usize::MAX)).0;
        if self.verb != 'q' && !self.sharp_v {
            return self.pad(out, text);
        }
        let fits_backquotes = |c| c == '\t' || c >= ' ' && !"`\x7f\u{feff}".contains(c);
        let quoted = if self.sharp && text.chars().all(fits_backquotes) {
            out.aside(|out| write!(out, "`{text}`"))?
        } else {
            out.aside(|out| out.quote(text, '"', self.plus))?
        };
        self.pad(out, quoted)
    }

    fn hexadecimal(self, out: &mut Text, text: &str) -> Result<(), Halt> {
        let digits = out.aside(|out| {
            for (at, byte) in text.bytes().take(self.precision.unwrap_or(usize::MAX)).enumerate() {
                out.push(if self.space && at > 0 { " " } else { "" })?;
                if self.sharp && (self.space || at == 0) {
                    write!(out, "0{}", self.verb)?;
                }
                if self.verb == 'x' {
                    write!(out, "{byte:02x}")
                } else {
                    write!(out, "{byte:02X}")
                }?;
            }
            Ok(())
        })?;
        self.pad(out, digits)
    }

    fn integer(self, out: &mut Text, value: &BigInt, is_big: bool) -> Result<(), Halt> {
        let spaced = Spec { zero: false, ..self };
        if self.precision == Some(0) && value.sign() == Sign::NoSign {
            return spaced.pad(out, "");
        }
        let (radix, mut prefix) = match self.verb {
            'b' => (2, "0b"),
            'o' | 'O' => (8, "0"),
            'x' => (16, "0x"),
            'X' => (16, "0X"),
            _ => (10, ""),
        };
        let mut digits = value.magnitude().to_str_radix(radix);
        if self.verb == 'X' {
            digits.make_ascii_uppercase();
        }
        if !self.sharp || is_big && self.verb == 'O' {
            prefix = "";
        }
        let sign = self.sign(value.sign() == Sign::Minus);
        let octal = if self.verb == 'O' { "0o" } else { "" };
        // Only `big.Int` counts its prefix towards a width that is filled with zeros.
        let counted = sign.len() + if is_big { octal.len() + prefix.len() } else { 0 };
        let filled = if self.zero && !self.minus { self.width.saturating_sub(counted) } else { 0 };
        let zeros = self.precision.unwrap_or(filled).saturating_sub(digits.len());
        if prefix == "0" && !is_big && (zeros > 0 || digits == "0") {
            prefix = "";
        }
        let number = out.aside(|out| {
            write!(out, "{sign}{octal}{prefix}")?;
            out.repeat("0", zeros)?;
            out.push(&digits)
        })?;
        spaced.pad(out, number)
    }

    fn character(self, out: &mut Text, code: i64) -> Result<(), Halt> {
        let valid = u32::try_from(code).ok().and_then(char::from_u32);
        let c = valid.unwrap_or(char::REPLACEMENT_CHARACTER);
        let text = out.aside(|out| match self.verb {
            'c' => out.push_char(c),
            'q' => out.quote(c.encode_utf8(&mut [0; 4]), '\'', self.plus),
            _ => {
                let digits = format!("{code:04X}");
                out.push("U+")?;
                out.repeat("0", self.precision.unwrap_or(0).saturating_sub(digits.len()))?;
                out.push(&digits)?;
                let shown = valid.filter(|c| self.sharp && is_printable(*c));
                shown.map_or(Ok(()), |c| write!(out, " '{c}'"))
            }
        })?;
        Spec { zero: self.zero && self.verb != 'U', ..self }.pad(out, text)
    }
}
