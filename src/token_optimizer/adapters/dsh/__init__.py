"""DeepSeek Harness (DSH): the *bundle*, a JavaScript plugin, and its Python child process.

The bundle runs inside DSH and applies the edits. The child decides them.
"""
