# The defaults are Python's, so the row starts with no config.
- insert:
    - id: dsh-token-optimizer
      name: dsh-token-optimizer
