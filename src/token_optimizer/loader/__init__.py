"""From YAML patches to mounted plugins."""
