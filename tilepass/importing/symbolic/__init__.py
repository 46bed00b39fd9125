"""Proves from the graph which shapes and values are the same, or affine, at every length.

A few runs give the numbers. They cannot tell ``T`` from ``min(T, 150)``, so each size and each
value that shapes decide also gets a symbol, node by node: see ``symbols``.
"""
