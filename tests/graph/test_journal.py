import gc
import json
import pickle
import threading

import onnx_ir as ir
import pytest
from onnx_ir import journaling

from tests.onnx_models import parse
from zigzag_plus import ZigzagPlusError
from zigzag_plus.graph import Journal, optimize


@pytest.fixture
def model():
    text = """g (float[2, 2] x, float[1] spare) => (float[2, 2] y) <float[2] w = {1, 2}> {
        [soft] a = Softmax <axis = 0> (x) [add] y = Add(a, w) }"""
    model = ir.from_proto(parse(text))
    model.graph[0].metadata_props["old"] = model.graph[0].meta["old"] = "1"
    return model


def classes():
    modules = (ir._core, ir._graph_containers, ir._metadata)
    kinds = [kind for module in modules for kind in vars(module).values() if isinstance(kind, type)]
    return {(kind, name): member for kind in kinds for name, member in vars(kind).items() if name[:2] != "_a"}


def assert_restored(before):
    after = classes()
    assert after.keys() == before.keys()
    assert [key for key, member in after.items() if member is not before[key]] == []


@pytest.mark.parametrize(
    ("edit", "operation", "class_name"),
    [
        ("node.name = 'other'", "set_name", "Node"),
        ("node.op_type = 'Hardmax'", "set_op_type", "Node"),
        ("node.attributes['k'] = ir.AttrInt64('k', 1)", "set_attribute", "Node"),
        ("graph.remove(graph[1])", "remove", "Graph"),
        ("graph.append(ir.node('Relu', [x], {'k': 1}))", "append", "Graph"),
        ("graph.outputs.append(x)", "append_io", "Graph"),
        ("del graph.initializers['w']", "delete_initializer", "Graph"),
        ("x.shape = None", "set_shape", "Value"),
        ("ir.tensor([1])", "init", "Tensor"),
        ("model.clone()", "init", "Model"),
        # What onnx_ir's own journal misses.
        ("graph[1].replace_input_with(0, x)", "replace_input_with", "Node"),
        ("graph[1].replace_input_with(index=0, value=None)", "replace_input_with", "Node"),
        ("del node.attributes['axis']", "delete_attribute", "Node"),
        ("node.attributes.pop('axis')", "delete_attribute", "Node"),
        ("node.attributes.clear()", "delete_attribute", "Node"),
        ("x.dtype = ir.DataType.INT8", "set_dtype", "Value"),
        ("x.type.dtype = ir.DataType.INT8", "set_dtype", "TensorType"),
        ("x.shape = ir.Shape([2, 2]); x.shape[0] = 7", "set_dim", "Shape"),
        ("del graph.inputs[1]", "delete_io", "Graph"),
        ("node.metadata_props['k'] = 'v'", "set_metadata", "Node"),
        ("node.metadata_props.pop('old')", "delete_metadata", "Node"),
        ("node.metadata_props.clear()", "delete_metadata", "Node"),
        ("x.metadata_props.update(k='v')", "set_metadata", "Value"),
        ("graph.metadata_props.setdefault('k', 'v')", "set_metadata", "Graph"),
        ("model.metadata_props['k'] = 'v'", "set_metadata", "Model"),
        ("node.meta['k'] = 1", "set_meta", "Node"),
        ("del node.meta['old']", "delete_meta", "Node"),
        ("model.opset_imports[''] = 22", "set_opset", "Model"),
        ("del graph.opset_imports['custom']", "delete_opset", "Graph"),
        ("model.ir_version = 9", "set_ir_version", "Model"),
        ("graph.name = 'h'", "set_name", "Graph"),
        ("node.doc_string = 'why'", "set_doc_string", "Node"),
    ],
)
def test_an_edit_is_recorded_once_and_has_the_same_effect_as_unwatched(model, edit, operation, class_name):
    def apply(to):
        exec(edit, {"ir": ir, "model": to, "graph": to.graph, "node": to.graph[0], "x": to.graph.inputs[0]})

    plain = ir.from_proto(ir.to_proto(model))
    plain.graph[0].meta["old"] = "1"
    with Journal() as journal:
        journal.add_hook(lambda entry: entry.class_name == "Tensor" or repr(entry.obj))
        apply(model)
    count = len(journal.entries)
    apply(plain)
    assert len(journal.entries) == count
    (entry,) = journal.filter(operation, class_name)
    assert entry.location == "<string>:1 in <module>"
    assert ir.to_proto(model) == ir.to_proto(plain)


def test_reading_and_saving_record_nothing_and_see_plain_dicts(model):
    with Journal() as journal:
        props = model.graph[0].metadata_props
        assert isinstance(props, dict)
        assert json.loads(json.dumps(props)) == pickle.loads(pickle.dumps(props)) == {**props} == {"old": "1"}
        assert props | {"a": "b"} != props
        assert type(props.copy()) is dict
        str(model)
    assert not journal.entries


def test_the_fields_of_an_entry(model):
    node = model.graph[0]
    with Journal() as journal:
        node.name = "other"
    (entry,) = journal.entries
    assert set(journaling.JournalEntry.__dataclass_fields__) <= set(entry.__dataclass_fields__)
    assert (entry.operation, entry.class_, entry.class_name, entry.object_id) == ("set_name", ir.Node, "Node", id(node))
    assert (entry.obj, entry.ref(), entry.details, entry.stage) == (node, node, "'soft' -> 'other'", None)
    assert entry.stack_trace[-1].line == 'node.name = "other"'
    assert pickle.loads(pickle.dumps(entry)).to_dict() == entry.to_dict()


def test_entries_of_ones_own_keep_nothing_alive():
    journal = Journal()
    for obj in (ir.Value(name="v"), None, "text", 3):
        journal.record(obj, "note", details="why")
    gc.collect()
    assert [(entry.class_name, entry.obj) for entry in journal.entries] == [
        (name, None) for name in ("Value", "NoneType", "str", "int")
    ]
    assert journal.filter(name="v") == journal.entries[:1]


def test_display_briefly_and_in_full(model, capsys):
    with Journal() as journal:
        model.graph[0].name = "red\x1b[31m\n"
        model.graph[0].op_type = "Relu"
    journal.display()
    assert capsys.readouterr().out.splitlines()[1] == r"set_op_type Node `red\x1b[31m\n`: 'Softmax' -> 'Relu'"
    journal.entries[1].display()
    full = capsys.readouterr().out
    assert all(part in full for part in ("Timestamp", "Operation: set_op_type", "Object: Node(", '.op_type = "Relu"'))
    assert "\x1b" not in full


def test_hooks_may_edit_and_are_cleared(model):
    seen, journal = [], Journal()
    journal.add_hook(lambda entry: (seen.append(entry), setattr(entry.obj, "doc_string", "touched")))
    with journal:
        model.graph[0].name = "a"
        journal.clear_hooks()
        model.graph[0].name = "b"
    assert (seen, len(journal.entries), model.graph[0].doc_string) == (journal.entries[:1], 2, "touched")


def test_journals_nest_overlap_and_open_again(model):
    before, node, first, second = classes(), model.graph[0], Journal(), Journal()
    steps = (first.__enter__, first.__enter__, second.__enter__, first.__exit__, first.__exit__, second.__exit__)
    for number, step in enumerate(steps):
        step()
        node.name = str(number)
    assert [[entry.details[-2] for entry in each.entries] for each in (first, second)] == [list("0123"), list("234")]
    assert_restored(before)


def test_an_exception_restores_the_classes(model):
    before, journal = classes(), Journal()
    journal.add_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError), journal:
        model.graph[0].name = "a"
    assert_restored(before)


def test_it_nests_with_the_journal_of_onnx_ir(model):
    before = classes()
    with Journal() as ours:
        with journaling.Journal() as theirs:
            model.graph[0].name = "a"
        model.graph[0].name = "b"
    assert (len(ours.entries), len(theirs.entries)) == (2, 1)
    assert_restored(before)


def test_each_thread_records_its_own_edits(model):
    before, both_open, journals = classes(), threading.Barrier(2, timeout=60), {}

    def edit(node):
        with Journal() as journals[node.name]:
            both_open.wait()
            node.doc_string = "seen"
            both_open.wait()

    threads = [threading.Thread(target=edit, args=(node,)) for node in model.graph]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert {name: [entry.name for entry in each.entries] for name, each in journals.items()} == {
        "soft": ["soft"],
        "add": ["add"],
    }
    assert_restored(before)


def test_optimize_is_recorded_and_not_changed_by_it():
    source = parse("g (float[2] x) => (float[2] y) { [copy] a = Identity(x) y = Relu(a) }")
    with Journal() as journal:
        watched, _ = optimize(source)
    assert watched == optimize(source)[0]
    assert [entry.details for entry in journal.filter("remove", "Node")] == ["RemoveIdentity: Identity"]


def test_a_filter_takes_a_function_and_a_class():
    journal, value = Journal(), ir.Value(name="v")
    journal.record(value, "first")
    journal.record("text", "second")
    assert [entry.operation for entry in journal.filter(class_name=ir.Value)] == ["first"]
    assert [entry.operation for entry in journal.filter(lambda entry: entry.ref is None)] == ["second"]


@pytest.mark.parametrize("weights", [bytes(16), b"\xcd\xcc\x8c\x3f"])
def test_a_journal_replaces_text_and_no_weights(weights, tmp_path):
    journal, path = Journal(), tmp_path / "file"
    path.write_bytes(weights)
    with pytest.raises(ZigzagPlusError, match="not text"):
        journal.save(path)
    assert path.read_bytes() == weights
    path.write_text("old")
    journal.save(path)
    assert not path.read_text()
