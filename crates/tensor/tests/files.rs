//! NumPy files and safe writing. `npyz` is the independent reader.

use std::fs;
use std::io::{Cursor, Write};

use onnxsmith_tensor::files::{AtomicFile, read_npy, read_npz, write_npz};
use onnxsmith_tensor::{DType, Tensor, f16};
use tempfile::tempdir;

fn npy(descr: &str, order: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn read(file: &[u8]) -> Result<Tensor, String> {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("x.npy"), file).unwrap();
    read_npy(folder.path().join("x.npy")).map_err(|error| error.to_string())
}

fn deflated(member: &[u8]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default()
        .compression_method(zip::CompressionMethod::Deflated);
    archive.start_file("x.npy", options).unwrap();
    archive.write_all(member).unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn orders_and_types_are_read() {
    let columns = npy("'>i2'", "True", "(2, 3)", &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0]);
    assert_eq!(read(&columns), Ok(Tensor::new(&[2, 3], vec![1i16, 2, 3, 4, 5, 256]).unwrap()));
    assert_eq!(read(&npy("'<f2'", "False", "()", &[0, 0x3c])), Ok(Tensor::scalar(f16::ONE)));
    let text = npy("'>U2'", "False", "(1,)", &[0, 0, 0, 0xe9, 0, 0, 0, 0]);
    assert_eq!(read(&text), Ok(Tensor::vector(vec!["é".as_bytes().to_vec()])));
}

#[test]
fn bad_arrays_are_named() {
    for (file, cause) in [
        (Vec::new(), "empty"),
        (b"1,2,3,4".to_vec(), "not a NumPy"),
        (deflated(b""), ".npz archive"),
        (npy("'|O'", "False", "(1,)", b""), "object arrays"),
        (npy("[('a', '<f4')]", "False", "(1,)", b""), "structured"),
        (npy("'<f4'", "False", "(-1,)", b""), "malformed"),
        (npy("'|u1'", "False", "(1,)", b"ab"), "too long"),
        (npy("'<f4'", "False", "(1048576, 1048576)", b"abcd"), "truncated"),
        (npy("'<f4'", "False", "(4294967296, 4294967296)", b""), "too large"),
    ] {
        let error = read(&file).unwrap_err();
        assert!(error.contains(cause) && error.contains("x.npy"), "{error}");
    }
}

#[test]
fn archives_round_trip_and_another_reader_agrees() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("x.npz");
    let arrays = [
        ("/a/b:0", Tensor::new(&[2, 1], vec![1.5f32, -2.0]).unwrap()),
        ("выход", Tensor::scalar(true)),
        ("none", Tensor::new(&[0, 3], Vec::<i64>::new()).unwrap()),
        ("text", Tensor::vector(vec!["größe".as_bytes().to_vec(), Vec::new()])),
        ("bytes", Tensor::vector(vec![vec![0xffu8, 1]])),
    ]
    .map(|(name, tensor)| (name.to_owned(), tensor));
    write_npz(&path, &arrays).unwrap();
    assert_eq!(read_npz(&path).unwrap(), arrays);

    let written = fs::read(&path).unwrap();
    let mut archive = zip::ZipArchive::new(Cursor::new(&written)).unwrap();
    let first = npyz::NpyFile::new(archive.by_name("/a/b:0.npy").unwrap()).unwrap();
    assert_eq!(first.shape(), [2, 1]);
    assert_eq!(first.into_vec::<f32>().unwrap(), [1.5, -2.0]);

    let packed = Tensor::from_bytes(DType::I4, &[2], vec![0]).unwrap();
    let error = write_npz(&path, &[("q".to_owned(), packed)]).unwrap_err();
    assert_eq!(error.cause, "array \"q\": NumPy has no int4 type");
    assert_eq!(fs::read(&path).unwrap(), written);
}

#[test]
fn a_damaged_archive_is_an_error_or_gives_the_same_values() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("x.npz");
    let archive = deflated(&npy("'|u1'", "False", "(3,)", &[7, 8, 9]));
    let expected = Tensor::vector(vec![7u8, 8, 9]);
    fs::write(&path, &archive).unwrap();
    assert_eq!(read_npz(&path).unwrap(), [("x".to_owned(), expected.clone())]);
    for position in 0..archive.len() {
        fs::write(&path, &archive[..position]).unwrap();
        assert!(read_npz(&path).is_err());
        let mut damaged = archive.clone();
        damaged[position] ^= 0x55;
        fs::write(&path, damaged).unwrap();
        assert!(read_npz(&path).unwrap_or_default().iter().all(|(_, found)| *found == expected));
    }
}

#[test]
fn an_unfinished_write_changes_nothing() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("out");
    fs::write(&path, "old").unwrap();
    AtomicFile::create(&path).unwrap().write_all(&[0; 100_000]).unwrap();
    let create = || AtomicFile::create(&path).unwrap();
    assert!(create().commit_new().is_err());
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn permissions_links_and_blobs_are_respected() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let mode = |name: &str| fs::metadata(at(name)).unwrap().permissions().mode() & 0o777;
    let write = |name: &str| {
        let mut file = AtomicFile::create(&at(name)).unwrap();
        file.write_all(b"new").unwrap();
        file.commit().unwrap();
    };
    fs::create_dir(at("blobs")).unwrap();
    for (link, target) in [("link", "plain"), ("cached", "blobs/0a")] {
        fs::write(at(target), "old").unwrap();
        fs::set_permissions(at(target), fs::Permissions::from_mode(0o604)).unwrap();
        symlink(target, at(link)).unwrap();
        write(link);
        assert_eq!(fs::read(at(link)).unwrap(), b"new");
    }
    assert!(at("link").is_symlink());
    assert_eq!(mode("plain"), 0o604);
    assert_eq!(fs::read(at("blobs/0a")).unwrap(), b"old");
    write("fresh");
    fs::write(at("usual"), "").unwrap();
    assert_eq!(mode("fresh"), mode("usual"));
}
