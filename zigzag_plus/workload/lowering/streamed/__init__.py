"""What each operator without MACs reads and computes, with a file per family."""
