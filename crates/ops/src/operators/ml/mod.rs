//! Classical machine learning.
//!
//! The specification leaves much open here. Converters are written against ONNX Runtime, so its
//! behaviour fills the gaps.

pub(super) mod attributes;
mod encoders;
mod features;
mod linear;
mod maps;
mod preprocessing;
mod samples;
mod scores;
mod svm;
pub(super) mod table;
mod trees;

registry! {
    in "ai.onnx.ml";
    encoders: LabelEncoder [LabelEncoder CategoryMapper], OneHotEncoder;
    features: ArrayFeatureExtractor, FeatureVectorizer;
    linear: LinearClassifier, LinearRegressor;
    maps: CastMap, DictVectorizer, ZipMap;
    preprocessing: Binarizer, Imputer, Normalizer, Scaler;
    svm: SVMClassifier, SVMRegressor;
    trees: TreeEnsembleClassifier, TreeRegressor [TreeEnsemble TreeEnsembleRegressor];
}
