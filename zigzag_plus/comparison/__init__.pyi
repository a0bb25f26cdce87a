from .changes import Change as Change
from .changes import InputChange as InputChange
from .changes import LayerChange as LayerChange
from .changes import ModelChange as ModelChange
from .changes import SegmentChange as SegmentChange
from .runs import Diff as Diff
from .runs import diff as diff
