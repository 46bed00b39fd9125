"""Folding through Convs: the graph stays on [N,C,rows,T/rows] from end to end."""
