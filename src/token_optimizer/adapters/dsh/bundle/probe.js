// Mounted only by `token-optimizer dsh install` and `doctor`: says how the boot went, and ends it.
export const name = 'token-optimizer-probe'

export function apply(ctx) {
  ctx.get('appReady').onReady(() => {
    process.stdout.write(`\n${name} ${JSON.stringify(ctx.get('tokenOptimizer') ?? null)}\n`)
    ctx.get('appExit')(0)
  })
}
