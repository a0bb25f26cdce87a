"""The installed ZigZag as an oracle. Importing this takes a while, so tests do it only when they need it."""

import logging
from itertools import pairwise

from zigzag.cost_model.cost_model_imc import CostModelEvaluationForIMC
from zigzag.datatypes import LayerDim, LayerOperand
from zigzag.mapping.temporal_mapping import TemporalMapping, TemporalMappingType
from zigzag.parser.accelerator_factory import AcceleratorFactory
from zigzag.parser.accelerator_validator import AcceleratorValidator
from zigzag.parser.mapping_validator import MappingValidator
from zigzag.parser.workload_factory import LayerNodeFactory
from zigzag.stages.evaluation.cost_model_evaluation import CostModelStage
from zigzag.stages.mapping.spatial_mapping_conversion import SpatialMappingConversionStage

from zigzag_plus.workload.entry import layer_to_entry

logging.getLogger("zigzag").setLevel(logging.ERROR)


def accelerator(data):
    validator = AcceleratorValidator(data)
    assert validator.validate()
    return AcceleratorFactory(validator.normalized_data).create()


def macro_cost(layer, hardware, mapping, truncated=True):
    """ZigZag's evaluation of exactly this mapping. Unless `truncated`, its latency takes the average unrollings."""
    unrolled = {axis: [f"{loop}, {ways}" for loop, ways in loops] for axis, loops in mapping.spatial if loops}
    entries = MappingValidator([{"name": "default", "spatial_mapping": unrolled}]).normalized_data
    entry = {"id": 1, "name": "layer", "dimension_relations": [], "operand_source": {"W": 1, "I": 0}}
    node = LayerNodeFactory(entry | layer_to_entry(layer, "Conv"), entries).create()
    node.spatial_mapping.initialize_oa_dims(hardware.operational_array.dimension_sizes)
    conversion = SpatialMappingConversionStage([CostModelStage], accelerator=hardware, layer=node)
    average, whole = conversion.convert_user_spatial_mapping(node.spatial_mapping)
    spatial = average, whole if truncated else average
    by_level = {
        LayerOperand(operand): [
            [(LayerDim(loop), size) for loop, size in mapping.temporal[start:end]]
            for start, end in pairwise((0, *cuts))
        ]
        for operand, cuts in mapping.cuts
    }
    return CostModelEvaluationForIMC(
        hardware, node, *spatial, TemporalMapping(by_level, node, TemporalMappingType.UNEVEN)
    )
