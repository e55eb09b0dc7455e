//! Enough of protobuf's text format to read the cel-spec suite.

use std::{iter::Peekable, str::Bytes};

/// A scalar has only bytes, and a message only fields.
#[derive(Default)]
pub(crate) struct Item {
    pub(crate) bytes: Vec<u8>,
    pub(crate) fields: Vec<(String, Item)>,
}

impl Item {
    pub(crate) fn parse(text: &str) -> Item {
        Reader(text.bytes().peekable()).message()
    }

    pub(crate) fn all<'i>(&'i self, name: &'i str) -> impl Iterator<Item = &'i Item> {
        self.fields.iter().filter(move |field| field.0 == name).map(|field| &field.1)
    }

    pub(crate) fn get<'i>(&'i self, name: &'i str) -> Option<&'i Item> {
        self.all(name).next()
    }

    pub(crate) fn text(&self) -> &str {
        str::from_utf8(&self.bytes).unwrap()
    }

    /// Whether any field, at any depth, has this name.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.0 == name || field.1.mentions(name))
    }
}

struct Reader<'t>(Peekable<Bytes<'t>>);

impl Reader<'_> {
    /// The next byte that means anything.
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.take(usize::MAX, |byte| byte.is_ascii_whitespace() || b":,;".contains(byte));
            if self.0.peek() != Some(&b'#') {
                return self.0.peek().copied();
            }
            self.take(usize::MAX, |byte| *byte != b'\n');
        }
    }

    fn take(&mut self, most: usize, wanted: impl Fn(&u8) -> bool) -> Vec<u8> {
        std::iter::from_fn(|| self.0.next_if(&wanted)).take(most).collect()
    }

    fn word(&mut self) -> Vec<u8> {
        let word = self.take(usize::MAX, |b| b.is_ascii_alphanumeric() || b"_.+-/[]".contains(b));
        assert!(!word.is_empty(), "unexpected {:?}", self.0.peek().copied().map(char::from));
        word
    }

    fn message(&mut self) -> Item {
        let mut fields = Vec::new();
        while !matches!(self.peek(), None | Some(b'}' | b'>')) {
            fields.push((String::from_utf8(self.word()).unwrap(), self.value()));
        }
        self.0.next();
        Item { fields, ..Item::default() }
    }

    fn value(&mut self) -> Item {
        let mut bytes = Vec::new();
        match self.peek() {
            Some(b'{' | b'<') => return self.0.next().map(|_| self.message()).unwrap(),
            Some(b'"' | b'\'') => {
                while let Some(quote @ (b'"' | b'\'')) = self.peek() {
                    self.0.next();
                    self.string(quote, &mut bytes);
                }
            }
            _ => bytes = self.word(),
        }
        Item { bytes, ..Item::default() }
    }

    fn string(&mut self, quote: u8, bytes: &mut Vec<u8>) {
        while let Some(byte) = self.0.next().filter(|byte| *byte != quote) {
            if byte != b'\\' {
                bytes.push(byte);
            } else if self.0.peek().is_some_and(u8::is_ascii_digit) {
                bytes.push(self.number(3, 8) as u8);
            } else {
                match self.0.next().unwrap() {
                    b'x' | b'X' => bytes.push(self.number(2, 16) as u8),
                    letter @ (b'u' | b'U') => {
                        let code = self.number(if letter == b'u' { 4 } else { 8 }, 16);
                        bytes.extend(char::from_u32(code).unwrap().to_string().bytes());
                    }
                    other => {
                        let control = b"abtnvfr".iter().position(|letter| *letter == other);
                        bytes.push(control.map_or(other, |at| 7 + at as u8));
                    }
                }
            }
        }
    }

    fn number(&mut self, most: usize, radix: u32) -> u32 {
        let digits = self.take(most, |byte| char::from(*byte).is_digit(radix));
        u32::from_str_radix(str::from_utf8(&digits).unwrap(), radix).unwrap()
    }
}
