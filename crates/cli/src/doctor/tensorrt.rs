//! The GPUs and libraries that go with each release of TensorRT.
//!
//! These are documented facts: from the README on each release branch of NVIDIA/TensorRT, its issues
//! and NVIDIA's release notes.

use std::ops::RangeInclusive;

use super::Version;

pub(super) struct Release {
    /// The row holds from here to the next one.
    pub(super) since: Version,
    /// For each major version of CUDA that it is built for, the newest minor one.
    pub(super) cuda: &'static [(u32, u32)],
    /// The major version of cuDNN, where it needs that library.
    pub(super) cudnn: Option<u32>,
    pub(super) gpus: RangeInclusive<Version>,
}

/// From CUDA 11.1 on, the minor versions can stand in for each other.
const ANY: u32 = u32::MAX;

const fn row(
    since: (u32, u32),
    cuda: &'static [(u32, u32)],
    cudnn: Option<u32>,
    gpus: [(u32, u32); 2],
) -> Release {
    let [oldest, newest] = gpus;
    let gpus = Version::new(oldest.0, oldest.1)..=Version::new(newest.0, newest.1);
    Release { since: Version::new(since.0, since.1), cuda, cudnn, gpus }
}

const RELEASES: &[Release] = &[
    row((7, 0), &[(9, 0), (10, 2)], Some(7), [(3, 0), (7, 5)]),
    row((7, 1), &[(10, 2), (11, 0)], Some(8), [(3, 0), (8, 0)]),
    row((7, 2), &[(10, 2), (11, 1)], Some(8), [(3, 0), (8, 6)]),
    row((8, 0), &[(10, 2), (11, ANY)], Some(8), [(3, 5), (8, 6)]),
    row((8, 4), &[(10, 2), (11, ANY)], Some(8), [(3, 5), (8, 7)]),
    row((8, 5), &[(10, 2), (11, ANY)], Some(8), [(3, 5), (9, 0)]),
    row((8, 6), &[(11, ANY), (12, ANY)], Some(8), [(6, 0), (9, 0)]),
    row((10, 0), &[(11, ANY), (12, ANY)], None, [(7, 0), (9, 0)]),
    row((10, 5), &[(11, ANY), (12, ANY)], None, [(7, 5), (9, 0)]),
    row((10, 8), &[(11, ANY), (12, ANY)], None, [(7, 5), (12, 0)]),
    row((10, 13), &[(11, ANY), (12, ANY), (13, ANY)], None, [(7, 5), (12, ANY)]),
    row((10, 14), &[(12, ANY), (13, ANY)], None, [(7, 5), (12, ANY)]),
];

/// The first release of which nothing is known.
const TOO_NEW: Version = Version::new(11, 2);

pub(super) fn release(version: Version) -> Option<&'static Release> {
    RELEASES.iter().rfind(|release| release.since <= version).filter(|_| version < TOO_NEW)
}

impl Release {
    pub(super) fn cuda_builds(&self) -> String {
        let name = |&(major, minor): &(u32, u32)| match minor {
            ANY => format!("{major}.x"),
            1 => format!("{major}.0 or {major}.1"),
            _ => format!("{major}.{minor}"),
        };
        self.cuda.iter().map(name).collect::<Vec<_>>().join(" or ")
    }
}

/// The releases that have kernels for a compute capability.
pub(crate) fn advice_for(gpu: Version) -> String {
    let fits = |release: &Release| release.gpus.contains(&gpu);
    let Some(first) = RELEASES.iter().position(fits) else {
        return "no release of TensorRT that onnxsmith knows has kernels for it".to_owned();
    };
    let since = RELEASES[first].since;
    match RELEASES[first..].iter().find(|release| !fits(release)) {
        Some(end) => format!("it needs a TensorRT from {since} on, and before {}", end.since),
        None => format!("it needs TensorRT {since} or later"),
    }
}
