//! Operators that old exporters wrote, and that the standard no longer has.

mod crop;
mod fill;
mod gru_unit;
mod scaling;

registry! {
    crop: Crop, DynamicSlice;
    fill: Fill [ConstantFill GivenTensorFill];
    gru_unit: GruUnit [GRUUnit];
    scaling: Scaling [Affine ImageScaler ParametricSoftplus Scale ScaledTanh];
}
