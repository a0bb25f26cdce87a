import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import zigzag_plus

DOCS = Path(__file__).parents[1] / "docs"

PUBLIC = {
    "": """Context Diagnostic Key Pipeline Result Stage SweepResult ZigzagPlusError describe keys read_sweep run
        run_sweep""",
    ".pipeline.keys": "JOURNAL MODEL RESULT SHAPED_MODEL",
    ".graph": """BackendCase ComputeContext ComputeEvent Evaluator ExecutionEvent GraphBuilder InPlaceReuse Journal
        JournalEntry LocalRewriting MemoryPlan NewNode OptionalInfo Pattern Replacement RewriteContext SequenceInfo
        ShapesContext TensorInfo compact_text default_patterns get_test_case optimize register_pattern
        register_shape_rule replay save_model unroll_branches""",
    ".workload.lowering": "LoweringError register_lowering",
    ".lint": "RULES Design Finding Provider Report Rule lint",
    ".compat": """BRANCH_ATTRIBUTE DataDirection LayerDim LayerOperand MemoryOperand OnnxTensorCategory OnnxTensorType
        ZigzagPlusWarning add_attribute add_branch_attribute get_attribute_ints_with_name
        get_hardware_performance_zigzag get_hardware_performance_zigzag_imc get_node_input_output_dimension_shapes
        get_onnx_tensor_type is_dynamic logger parse_dynamic_onnx_model parse_onnx_model_from_path print_mapping
        unroll_branches""",
}


@pytest.mark.parametrize("package", PUBLIC)
def test_the_public_names(package):
    module = import_module(f"zigzag_plus{package}")
    assert sorted(module.__all__) == sorted(PUBLIC[package].split())
    assert all(getattr(module, name) is not None for name in module.__all__)


def test_nothing_else_is_handed_out():
    assert not hasattr(zigzag_plus, "solve_all")


def test_the_arguments_of_run():
    assert " ".join(inspect.signature(zigzag_plus.run).parameters) == (
        "model accelerator mapping objective dims input_shapes input_values "
        "memory_plan keep_weights precision branch_prob mixed even strict jobs progress journal"
    )


PAGES = "".join((DOCS / page).read_text() for page in ("python.md", "branches.md", "memory-plan.md"))


@pytest.mark.parametrize("code", re.findall(r"```python\n(.*?)```", PAGES, re.DOTALL))
def test_the_documented_examples_print_what_they_say(code, capsys):
    exec(code, {"__name__": "example"})
    assert capsys.readouterr().out.splitlines() == re.findall(r"# prints: (.*)", code)
