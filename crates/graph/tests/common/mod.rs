//! Protobuf written by hand, so that expected bytes do not come from the code under test.

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 128 {
        bytes.push((value % 128 + 128) as u8);
        value /= 128;
    }
    bytes.push(value as u8);
    bytes
}

pub(crate) fn int(number: u64, value: i64) -> Vec<u8> {
    [varint(number * 8), varint(value as u64)].concat()
}

pub(crate) fn bytes(number: u64, data: impl AsRef<[u8]>) -> Vec<u8> {
    let data = data.as_ref();
    [&varint(number * 8 + 2), &varint(data.len() as u64), data].concat()
}

pub(crate) fn message(number: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    bytes(number, fields.concat())
}

pub(crate) fn model(graph: &[Vec<u8>]) -> Vec<u8> {
    [int(1, 10), message(7, graph), message(8, &[bytes(1, ""), int(2, 18)])].concat()
}
