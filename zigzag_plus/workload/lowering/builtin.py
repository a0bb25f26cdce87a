"""The operators that are costed on the array, by domain and type."""

from functools import partial

from zigzag_plus.workload.lowering.attention import lower_attention, lower_flex_attention
from zigzag_plus.workload.lowering.convolution import lower_conv, lower_fused_conv
from zigzag_plus.workload.lowering.einsum import lower_einsum
from zigzag_plus.workload.lowering.experts import lower_grouped_matmul
from zigzag_plus.workload.lowering.linear_attention import lower_linear_attention
from zigzag_plus.workload.lowering.matrix_product import (
    lower_dynamic_quantize_matmul,
    lower_fused_matmul,
    lower_gemm,
    lower_gemm_fast_gelu,
    lower_matmul,
    lower_packed_matmul,
)
from zigzag_plus.workload.lowering.parts import Lowering
from zigzag_plus.workload.lowering.recurrent import lower_recurrent
from zigzag_plus.workload.lowering.runtime_attention import (
    lower_group_query_attention,
    lower_multi_head_attention,
    lower_projected_attention,
)
from zigzag_plus.workload.lowering.special_convolutions import lower_causal_conv, lower_deform_conv
from zigzag_plus.workload.lowering.transposed_convolution import lower_conv_transpose

LOWERINGS: dict[str, dict[str, Lowering]] = {
    "": {
        "Attention": lower_attention,
        "CausalConvWithState": lower_causal_conv,
        "Conv": lower_conv,
        "ConvInteger": lower_conv,
        "ConvTranspose": lower_conv_transpose,
        "DeformConv": lower_deform_conv,
        "Einsum": lower_einsum,
        "GRU": partial(lower_recurrent, gates=3),
        "Gemm": lower_gemm,
        "GroupedMatMul": lower_grouped_matmul,
        "LSTM": partial(lower_recurrent, gates=4),
        "LinearAttention": lower_linear_attention,
        "MatMul": lower_matmul,
        "MatMulInteger": lower_matmul,
        "QLinearConv": partial(lower_conv, weights_at=3),
        "QLinearMatMul": partial(lower_matmul, right_at=3),
        "RNN": partial(lower_recurrent, gates=1),
    },
    "ai.onnx.preview": {"FlexAttention": lower_flex_attention},
    "com.microsoft": {
        "Attention": lower_projected_attention,
        "DynamicQuantizeLSTM": partial(lower_recurrent, gates=4, quantizes=True),
        "DynamicQuantizeMatMul": lower_dynamic_quantize_matmul,
        "FusedConv": lower_fused_conv,
        "FusedGemm": lower_gemm,
        "FusedMatMul": lower_fused_matmul,
        "FusedMatMulActivation": lower_fused_matmul,
        "GemmFastGelu": lower_gemm_fast_gelu,
        "GroupQueryAttention": lower_group_query_attention,
        "MatMulBnb4": lower_packed_matmul,
        "MatMulInteger16": lower_matmul,
        "MatMulIntegerToFloat": lower_matmul,
        "MatMulNBits": lower_packed_matmul,
        "MultiHeadAttention": lower_multi_head_attention,
        "NhwcConv": lower_conv,
        "QAttention": partial(lower_projected_attention, past_at=8, filled_at=None, masks=(5,)),
        "QGemm": partial(lower_gemm, right_at=3),
        "QLinearConv": partial(lower_conv, weights_at=3),
        "TransposeMatMul": lower_fused_matmul,
    },
}
