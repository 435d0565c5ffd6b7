//! The operators that ONNX Runtime's quantizers leave in a model.

mod bytes;
mod channels_last;
mod gather_blocks;
mod linear;
mod matmul_bits;
mod networks;
mod products;
mod qlinear;

registry! {
    in "com.microsoft";
    channels_last: NhwcMaxPool, QLinearConv;
    gather_blocks: GatherBlockQuantized;
    linear: DequantizeLinear, QuantizeLinear;
    matmul_bits: MatMulNBits;
    networks: DynamicQuantizeLSTM, QAttention, QEmbedLayerNormalization;
    products: DynamicQuantizeMatMul, MatMulInteger16, MatMulIntegerToFloat, QGemm;
    qlinear: QLinear [
        QLinearAdd QLinearMul QLinearSigmoid QLinearLeakyRelu QLinearSoftmax QLinearConcat
        QLinearWhere QLinearAveragePool QLinearGlobalAveragePool QLinearReduceMean
    ];
}
