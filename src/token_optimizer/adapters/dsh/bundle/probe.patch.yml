# For the boot that checks activation: no model, no network, no server and no task.
- {id: llm-deepseek, disabled: true}
- {id: llm-deepseek-account, disabled: true}
- {id: llm-pi-ai, disabled: true}

- {id: account-controller, disabled: true}
- {id: deepseek-account, disabled: true}
- {id: desktop-product-telemetry, disabled: true}
- {id: otel, disabled: true}
- {id: plugin-package-inventory-deepseek, disabled: true}
- {id: product-analytics, disabled: true}
- {id: session-log-deepseek, disabled: true}
- {id: session-telemetry-otel, disabled: true}
- {id: tool-web, disabled: true}
- {id: ui-plugin-manager, disabled: true}
- {id: ui-settings-account, disabled: true}
- {id: web-deepseek-api, disabled: true}
- {id: web-fetch-http, disabled: true}
- {id: web-search-deepseek, disabled: true}

- {id: acp, disabled: true}
- {id: acp-app-startup, disabled: true}
- {id: connection, disabled: true}
- {id: headless-runner, disabled: true}
- {id: headless-startup, disabled: true}
- {id: modules, disabled: true}
- {id: remote-access, disabled: true}
- {id: schedule, disabled: true}
- {id: sdk-app-startup, disabled: true}
- {id: sdk-jsonrpc-server, disabled: true}
- {id: web-runtime, disabled: true}
- {id: web-startup, disabled: true}
- {id: webserver, disabled: true}

- insert:
    - {id: token-optimizer-probe, name: ./probe.js}
