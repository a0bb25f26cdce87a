"""The CPU time that the linter's stages add to a run, with their imports.

Run it as `python benchmarks/lint_stages.py`. Each model gets a process of its own, and no mapping is searched.
"""

import gc
import subprocess
import sys
import time
from contextlib import suppress

from zigzag_plus import Pipeline, Stage

MODELS = {"resnet18": {}, "bert_base": {"sequence": 128}}
STAGES = ("lint", "validate", "review")


class DoneError(Exception):
    pass


class Clock(Stage):
    def __init__(self, after, times):
        self.after, self.times = after, times

    @property
    def name(self):
        return f"clock after {self.after}"

    def run(self, context):
        self.times[self.after] = time.process_time()
        if self.after == STAGES[-1]:
            raise DoneError


def measure(model):
    # As the command line does.
    gc.set_threshold(500_000, 20, 20)
    pipeline, times = Pipeline.default(), {}
    names = [stage.name for stage in pipeline.stages]
    before = {name: names[names.index(name) - 1] for name in STAGES}
    for name in {*before, *before.values()}:
        pipeline = pipeline.insert_after(name, Clock(name, times))
    with suppress(DoneError):
        pipeline.run(model, "tpu_like", dims=MODELS[model])
    print(f"{model}: " + ", ".join(f"{name} {1000 * (times[name] - times[before[name]]):.0f} ms" for name in STAGES))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[1])
    else:
        for name in MODELS:
            subprocess.run([sys.executable, __file__, name], check=True)
