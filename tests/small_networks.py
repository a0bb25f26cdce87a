"""Seeded networks and accelerators so small that every placement and mapping can be listed."""

from tests.small_problems import FLOWS, product_layer
from zigzag_plus import Pipeline, Stage
from zigzag_plus.core.branch import Branch
from zigzag_plus.keys import ACCELERATOR, WORKLOAD
from zigzag_plus.pipeline.inner_keys import SCHEDULE
from zigzag_plus.workload import Access, Einsum, Operations, Tensor, Workload, WorkloadNode

ROWS = 2
# The options under which each layer runs on its own, and loads its weights itself.
UNFUSED = {"fusion": False, "prefetch": False}


def memory(size, cost, width, operands, served=("D1",)):
    flows = [f"{operand}, {direction}" for operand, direction in FLOWS if operand in operands]
    port = {"name": "rw_port_1", "type": "read_write", "bandwidth_min": 8, "bandwidth_max": width, "allocation": flows}
    return {
        "size": size,
        "r_cost": cost,
        "w_cost": 1.2 * cost,
        "operands": list(operands),
        "served_dimensions": list(served),
        "ports": [port],
    }


def random_chip(rng):
    shared = rng.choice([("I1", "O"), ("I1", "I2", "O")])
    memories = {"buffer": memory(8 * rng.randint(8, 30), rng.choice([1, 4]), rng.choice([16, 32, 64]), shared)}
    if shared == ("I1", "O") and rng.random() < 0.5:
        memories["second"] = memory(8 * rng.randint(12, 40), rng.choice([3, 10]), rng.choice([8, 32]), shared)
    memories["dram"] = memory(2**20, rng.choice([10, 50]), rng.choice([8, 16, 64]), ("I1", "I2", "O"))
    array = {"dimensions": ["D1"], "sizes": [2], "unit_energy": 0.5}
    return {"name": "chip", "memories": memories, "operational_array": array, "dataflows": {"D1": ["K, 2"]}}


def random_network(rng, count, *, branching=False):
    """Products and residual sums on any earlier tensors; if `branching`, two arms write one of them."""
    widths, tensors, nodes = {"x": 4}, {"x": Tensor("x", (ROWS, 4), "input")}, []

    def add(name, made, width, branch):
        whole = {tensor: Access.of(tensor, ROWS * size) for tensor, size in widths.items()}
        alike = [tensor for tensor in widths if widths[tensor] == width]
        if alike and rng.random() < 0.45:
            sources = list(dict.fromkeys([alike[-1], rng.choice(alike)]))
            accesses = {"reads": tuple(whole[source] for source in sources), "writes": (Access.of(made, ROWS * width),)}
            pairs = tuple((made, source) for source in sources)
            work = {"einsum": Einsum((("R0", ROWS * width),), ()), "operations": (Operations(1, ("R0",)),)}
            return WorkloadNode(name, "Add", streamed=True, **work, may_overwrite=pairs, branch=branch, **accesses)
        source = rng.choice(list(widths)[-2:])
        tensors[f"w_{name}"] = Tensor(f"w_{name}", (widths[source], width), "weight")
        reads = (
            Access.of(source, ROWS * widths[source], operand="I"),
            Access.of(f"w_{name}", widths[source] * width, operand="W"),
        )
        einsum = product_layer(ROWS, widths[source], width).einsum
        return WorkloadNode(
            name, "Gemm", einsum, reads=reads, writes=(Access.of(made, ROWS * width, operand="O"),), branch=branch
        )

    fork = rng.randrange(1, count - 1) if branching else None
    for position in range(count):
        made, width = f"t{position}", rng.choice([2, 4, 4, 6])
        nodes += [add(f"n{position}_{arm}", made, width, arm) for arm in ((1, 2) if position == fork else (0,))]
        widths[made] = width
        tensors[made] = Tensor(made, (ROWS, width), "output" if position == count - 1 else "activation")
    branches = (Branch(1, 0, "fork", "then"), Branch(2, 0, "fork", "else")) if branching else ()
    return Workload(Workload.build(nodes, []).graph, branches, tensors)


class Given(Stage):
    provides = (WORKLOAD,)

    def __init__(self, workload):
        self.workload = workload

    def run(self, context):
        context[WORKLOAD] = self.workload


class Seen(Stage):
    needs = (WORKLOAD, ACCELERATOR, SCHEDULE)

    def run(self, context):
        self.workload, self.accelerator = context[WORKLOAD], context[ACCELERATOR]
        self.problems = {step.node.name: step.problem for step in context[SCHEDULE].steps if step.problem}


def run_and_see(model, accelerator, *arguments, **options):
    """The result, and what the stages saw on the way. `model` may be a workload graph."""
    pipeline, seen = Pipeline.default(), Seen()
    if isinstance(model, Workload):
        pipeline, model = pipeline.insert_after("workload", Given(model)), "small_cnn"
    return pipeline.insert_after("reuse", seen).run(model, accelerator, *arguments, **options), seen
