"""The keys in a node's metadata by which a built decoder tells the lowering what ONNX has no attribute for."""

# On a mixture of experts: a number from 0 to 1, by which its expected count of experts is rounded.
EXPERT_ROUNDING = "zigzag_plus.expert_rounding"
# On an attention: its window is a mask, whose tiles flash attention skips. A band of blocks fuses far less well.
MASKED_WINDOW = "zigzag_plus.masked_window"
