"""The range guard: a host model that tells whether the NPU's result for a window can be kept."""
