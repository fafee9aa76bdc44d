"""Reducers: pure functions from a tool's output to shorter text, with no I/O or session.

A *row* here is a line of output, or a record where lines are too long to use. A *gap* is a part
that is left out, and its *mark* names it for `retrieve_spill`. To *restate* a text is to write it
more briefly with nothing left out.
"""
