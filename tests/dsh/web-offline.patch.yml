# The web profile's own rows that can reach an outside host.
- {id: account-controller, disabled: true}
- {id: ui-settings-account, disabled: true}
- {id: desktop-product-telemetry, disabled: true}
- {id: product-analytics, disabled: true}
- {id: ui-plugin-manager, disabled: true}
- {id: office-to-pdf, disabled: true}
