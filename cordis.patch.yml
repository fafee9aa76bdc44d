# The bundle: one row that holds every setting, then one row for each plugin.
# These values equal the built-in defaults, so a patch names only what it changes.
- insert:
    - id: dsh-token-optimizer
      name: token_optimizer.settings
      config:
        profile: lean
        smallResultChars: 1200
        largeResultChars: 12000
        mediumHeadChars: 4096
        mediumTailChars: 1024
        previewChars: 1000
        archiveRoot: !!js dshHomePath('token-optimizer-spill')
        compaction: true
        ageing: true

    - id: archive
      name: token_optimizer.plugins.archive:Archive
    - id: retrieval
      name: token_optimizer.plugins.retrieval:Retrieval
    - id: result-policy
      name: token_optimizer.plugins.result_policy:ResultPolicy
    - id: classic
      name: token_optimizer.plugins.classic
    - id: lean
      name: token_optimizer.plugins.lean:Lean
    - id: repeats
      name: token_optimizer.plugins.repeats
    - id: history
      name: token_optimizer.plugins.ageing:Ageing
    - id: selector
      name: token_optimizer.plugins.selector:Selector
    - id: compaction
      name: token_optimizer.plugins.compaction:Engine
    - id: projection
      name: token_optimizer.plugins.projection
    - id: audit
      name: token_optimizer.plugins.audit:Audit
