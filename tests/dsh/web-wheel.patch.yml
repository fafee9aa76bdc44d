# The 0.2.1rc2 wheel nests one package where workspace-controller cannot import it,
# so the web UI never mounts. This expression adds a resolver hook and leaves the row on.
# Tied to that wheel's layout; meant for tests, not for users' profiles.
- id: workspace-controller
  disabled: !!js >-
    (globalThis.pickerHook ??= process.getBuiltinModule('node:module').registerHooks({
    resolve: (name, context, next) => next(name === '@deepseek-ai/dsh-host-directory-picker'
    ? 'file:///snapshot/node/node_modules/@deepseek-ai/dsh/node_modules/@deepseek-ai/dsh-host-directory-picker-browse/node_modules/' + name + '/lib/index.js'
    : name, context) }), false)
- {id: office-to-pdf, disabled: true}

# The web profile's own rows that can reach an outside host.
- {id: account-controller, disabled: true}
- {id: ui-settings-account, disabled: true}
- {id: desktop-product-telemetry, disabled: true}
- {id: product-analytics, disabled: true}
- {id: ui-plugin-manager, disabled: true}
