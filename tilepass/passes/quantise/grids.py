from tilepass.passes.quantise.parameters import Range

__all__ = ["Range"]
