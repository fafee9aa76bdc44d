// DSH does not start a plugin whose config has a `!!js` expression that throws. This row starts
// first, and lets such an expression through as it is written, for Python to report.
import { NAME } from './surface.js'

export const name = `${NAME}-expressions`

export function apply(ctx) {
  function tolerate(config, next) {
    try {
      return next()
    } catch (error) {
      if (this.entry?.options.id !== NAME) throw error
      return evaluated(this.entry, config)
    }
  }
  ctx.on('internal/config', tolerate, { global: true, prepend: true })
  ctx.provide('tokenOptimizerExpressions', {})
}

function evaluated(entry, value) {
  if (value === null || typeof value !== 'object') return value
  if (Array.isArray(value)) return value.map((each) => evaluated(entry, each))
  if (!('__jsExpr' in value)) {
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, evaluated(entry, each)]))
  }
  try {
    return entry.evaluate(value.__jsExpr)
  } catch {
    return value
  }
}
