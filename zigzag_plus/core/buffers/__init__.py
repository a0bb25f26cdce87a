"""The one planner of buffers: when each tensor is alive, which share a buffer, and where that lies."""
