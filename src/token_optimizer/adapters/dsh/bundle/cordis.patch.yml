# The defaults are Python's, so the row starts with no config.
- insert:
    - id: dsh-token-optimizer-expressions
      name: dsh-token-optimizer/expressions
    - id: dsh-token-optimizer
      name: dsh-token-optimizer
