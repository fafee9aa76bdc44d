# Swaps the root compaction engine for one inside an isolated group.
# Copy this file, then give the engine a `config` of its own, such as `thresholdRatio: 0.5`,
# or change its `name` to an engine of your own.
- id: compaction
  disabled: true

- insert:
    - id: compaction-preset
      name: cordis:group
      group: true
      isolate:
        compaction: true
      config:
        - id: preset-engine
          name: token_optimizer.plugins.compaction:Engine
