"""AlexNet's convolutions on hardware/eyeriss.yaml, untuned, beside the silicon: python benchmarks/eyeriss.py

The mapping file places each layer on the array, so the active multipliers check that file and predict nothing. The
model counts their average, which is lower where the last pass is not full. Loop orders and tiles are searched.
"""

from math import prod
from statistics import mean

import zigzag_plus

# Chen et al., ISSCC 2016. We do not model compression, so we compare with the DRAM traffic before it.
COMPRESSED_DRAM_MB = (5.0, 4.0, 3.0, 2.1, 1.3)
COMPRESSION = (1.2, 1.4, 1.7, 1.8, 1.9)
SILICON = {
    "active multipliers": (154, 135, 156, 156, 156),
    "latency, ms": (20.9, 41.9, 23.6, 18.4, 10.5),
    "buffer traffic, MB": (18.5, 77.6, 50.2, 37.4, 24.9),
    "DRAM traffic, MB": tuple(map(prod, zip(COMPRESSED_DRAM_MB, COMPRESSION, strict=True))),
}
MULTIPLIERS, CYCLES_PER_MS, WORD_BYTES = 12 * 14, 200_000, 2


def megabytes(layer: dict, *memories: str) -> float:
    return sum(flow["elements"] for flow in layer["traffic"] if flow["memory"] in memories) * WORD_BYTES / 1e6


def modelled() -> dict[str, list[float]]:
    """Each layer starts and ends in DRAM, as on the chip."""
    result = zigzag_plus.run("alexnet_convolutions", "eyeriss", "eyeriss_alexnet", memory_plan=False)
    layers = result.to_dict()["layers"]
    return {
        "active multipliers": [layer["array"]["spatial_utilization"] * MULTIPLIERS for layer in layers],
        "latency, ms": [layer["latency_cycles"] / CYCLES_PER_MS for layer in layers],
        "buffer traffic, MB": [megabytes(layer, "global_buffer", "weight_buffer") for layer in layers],
        "DRAM traffic, MB": [megabytes(layer, "dram") for layer in layers],
    }


if __name__ == "__main__":
    print("| model / silicon | conv1 | conv2 | conv3 | conv4 | conv5 | mean error |\n|---|---|---|---|---|---|---|")
    for title, figures in modelled().items():
        pairs = list(zip(figures, SILICON[title], strict=True))
        cells = " | ".join(f"{ours:.1f} / {theirs:.1f}" for ours, theirs in pairs)
        print(f"| {title} | {cells} | {mean(abs(ours / theirs - 1) for ours, theirs in pairs):.0%} |")
