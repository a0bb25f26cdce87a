import pickle
from copy import copy
from dataclasses import replace

from zigzag_plus.hardware.reader import load_accelerator
from zigzag_plus.sweep.fingerprint import fingerprint


def test_what_is_kept_reaches_no_copy_pickle_or_fingerprint():
    used = load_accelerator("tpu_like")[0]
    fresh = replace(used)
    before = fingerprint(fresh)
    assert hash(used) == hash(fresh)
    assert used.levels("O") == fresh.levels("O")
    assert fingerprint(used) == fingerprint(fresh) == before
    for other in (copy(used), pickle.loads(pickle.dumps(used))):
        assert vars(other).keys() == used.__dataclass_fields__.keys()
        assert other == used
