# The host's own services. Patches add to this list and override its rows by id.
- id: session-log
  name: token_optimizer.stores.choice:DefaultLog
- id: retention
  name: token_optimizer.stores.purge:Retention
