//! Each parser, with `check` and `fix` behind it. A panic fails, and so does a wrong result.

use std::io::{Cursor, Write};

use onnxsmith::{Error, Model, Options, Report, Source, SourceOptions};
use zip::write::SimpleFileOptions;

/// Between the files of one input, which can then grow without upsetting an archive's offsets.
const SEPARATOR: &[u8] = b"\n-8<-\n";

pub fn protobuf(data: &[u8]) {
    Model::from_bytes(data.to_vec()).iter().for_each(|model| mend(model, data));
}

pub fn text(data: &[u8]) {
    Model::parse(&String::from_utf8_lossy(data)).iter().for_each(|model| mend(model, data));
}

/// An archive, or else its entries, each after a line with its name.
pub fn pt2(data: &[u8]) {
    let entries = parts(data).filter_map(|part| {
        let end = part.iter().position(|&byte| byte == b'\n')?;
        Some((str::from_utf8(&part[..end]).ok()?, &part[end + 1..]))
    });
    let archive = if data.starts_with(b"PK") { data.to_vec() } else { zipped(entries) };
    import(&[("model.pt2", &archive)], options(data));
}

/// The pickle of a weight that a program returns.
pub fn pickle(data: &[u8]) {
    let storage: Vec<_> = (0..96).collect();
    let saved = zipped([("data.pkl", data), ("data/0", &storage), ("data/1", &storage[..24])]);
    let archive = zipped([
        ("models/model.json", &include_bytes!("program.json")[..]),
        ("data/weights/model_weights_config.json", include_bytes!("weights.json")),
        ("data/weights/w", &saved),
        ("data/sample_inputs/model.pt", &saved),
    ]);
    import(&[("model.pt2", &archive)], options(data));
}

/// The symbol file, the weights, and the input's shape.
pub fn mxnet(data: &[u8]) {
    let (mut parts, mut options) = (parts(data), options(data));
    let [symbol, weights, shape] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    options.input_shapes.extend(String::from_utf8_lossy(shape).parse());
    import(&[("m-symbol.json", symbol), ("m-0000.params", weights)], options);
}

/// The length picks the goal.
fn options(data: &[u8]) -> Options {
    let mut options = Options::default();
    match data.len() % 8 {
        0 => options.opset = Some(11),
        1 => options.opset = Some(24),
        2 | 3 => options.simplify = true,
        4 => options.target = "horizon-x3".parse().ok(),
        5 => options.target = "mnn".parse().ok(),
        _ => {}
    }
    options
}

fn mend(model: &Model, data: &[u8]) {
    let options = options(data);
    _ = (onnxsmith::inspect(model, &[]), onnxsmith::check(model, &options));
    judge(onnxsmith::fix(model, &options));
}

fn import(files: &[(&str, &[u8])], options: Options) {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    let source = Source::read(folder.path().join(files[0].0), &SourceOptions::default(), &options);
    judge(source.and_then(|source| onnxsmith::import(&source, &options)));
}

fn judge(outcome: Result<(Model, Report), Error>) {
    match outcome {
        Ok((result, _)) => {
            _ = result.to_text();
            result.to_bytes().into_iter().for_each(|bytes| drop(Model::from_bytes(bytes).unwrap()));
        }
        // Verification has caught it, but a rule was wrong.
        Err(error) => {
            let mut found = error.report().into_iter().flat_map(|report| &report.diagnostics);
            if let Some(wrong) = found.find(|it| it.code == "results-differ") {
                panic!("{}", wrong.message);
            }
        }
    }
}

fn parts(data: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(data);
    std::iter::from_fn(move || {
        let whole = rest?;
        let end = whole.windows(SEPARATOR.len()).position(|it| it == SEPARATOR);
        rest = end.map(|end| &whole[end + SEPARATOR.len()..]);
        Some(&whole[..end.unwrap_or(whole.len())])
    })
}

fn zipped<'a>(entries: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in entries {
        if archive.start_file(format!("m/{name}"), SimpleFileOptions::default()).is_ok() {
            archive.write_all(contents).unwrap();
        }
    }
    archive.finish().map(Cursor::into_inner).unwrap_or_default()
}
