//! Names as strings, although a file may hold any bytes, and names in messages.
//!
//! A byte that is not UTF-8 becomes one of the last 128 private-use characters. Where a file has
//! such a character itself, each of its bytes is escaped, so the mapping can be undone.

use std::borrow::Cow;

const ESCAPE_BASE: u32 = 0x10_ff00;
/// The first byte of every escape in UTF-8.
const ESCAPE_LEAD: u8 = 0xf4;

fn escaped_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(ESCAPE_BASE)?).ok().filter(|byte| !byte.is_ascii())
}

pub(crate) fn from_bytes(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| char::from_u32(ESCAPE_BASE + u32::from(byte));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match escaped_byte(c) {
                Some(_) => text.extend(c.to_string().as_bytes().iter().filter_map(escape)),
                None => text.push(c),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text
}

pub(crate) fn to_bytes(text: &str) -> Cow<'_, [u8]> {
    if !text.as_bytes().contains(&ESCAPE_LEAD) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::new();
    for c in text.chars() {
        match escaped_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes.into()
}

pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Text in quotes, with all escaped that a terminal would not show as it is.
pub(crate) fn quote_string(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match escaped_byte(c) {
            Some(byte) => quoted += &format!("\\x{byte:02x}"),
            None if c == '\'' => quoted.push(c),
            None => quoted.extend(c.escape_debug()),
        }
    }
    quoted + "\""
}

/// A name for a message: bare if it is an identifier, and otherwise quoted and escaped.
pub fn quote_name(name: &str) -> String {
    if is_identifier(name) { name.to_owned() } else { quote_string(name) }
}
