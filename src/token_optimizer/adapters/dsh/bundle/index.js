// The plugin: DSH's seams, handed to Python. Every decision is made there.
import { readFileSync } from 'node:fs'
import { BasicCompactionEngine } from '@deepseek-ai/dsh-compaction-basic'
import z from '@deepseek-ai/schemastery'
import { Child } from './child.js'
import { projection } from './figures.js'
import { Link } from './link.js'
import { NAME } from './surface.js'

export const name = NAME
export const inject = ['agents', 'tools', 'tokenMeter', 'sessionProjections', 'tokenOptimizerExpressions']

// Python checks the config. A stricter schema would stop the plugin, and `retrieve_spill` with it.
export const Config = z.any().default({}).volatile()

export async function apply(ctx, config) {
  const { python } = JSON.parse(readFileSync(new URL('installed.json', import.meta.url), 'utf8'))
  const plugin = {
    child: new Child(python, ctx.get('dshHomePath')()),
    row: () => ({ config: config.get(), rowKeys: Object.keys(ctx.fiber.entry.options) }),
    warn: warner(),
  }
  const links = new Map()
  const linkOf = (agent) => {
    if (!links.has(agent.session)) links.set(agent.session, new Link(ctx, agent, plugin))
    return links.get(agent.session)
  }
  ctx.effect(() => async () => {
    await Promise.all([...links.values()].map((link) => link.close()))
    plugin.child.close()
  })

  const { problem } = await plugin.child
    .request(() => ({ op: 'offer', ...plugin.row() }))
    .catch((error) => ({ problem: error.message }))
  if (problem) plugin.warn(problem)
  ctx.provide('tokenOptimizer', { problem })
  ctx.sessionProjections.register(projection)

  const offerAll = () => Promise.all(ctx.agents.list().map((agent) => linkOf(agent).offer()))
  ctx.on('agent/created', ({ agent }) => linkOf(agent).offer())
  ctx.on('loader/volatile-update', offerAll)
  ctx.on('agent/disposed', ({ agent }) => {
    links.get(agent.session)?.close()
    links.delete(agent.session)
  })
  ctx.on('session/event', (session, event) => {
    if (event.type === 'assistant/message') links.get(session)?.reply(event)
  })
  ctx.on('agent/turn-stopping', ({ agent }) => linkOf(agent).settled())
  watchResults(ctx, linkOf)
  watchPressure(ctx, linkOf)
  serveSettings(ctx, plugin)
  await offerAll()
}

/** Inside DSH's spill policy, so that we see a result before that cuts it. */
function watchResults(ctx, linkOf) {
  ctx.on('tools/post-execute', async (exec, result, next) => {
    const decision = await next()
    const decided = decision.kind !== 'accept' || 'value' in decision
    // DSH saves the whole of a capped search only if nobody replaces its text.
    const capped = ['grep', 'glob'].includes(exec.name) && result.meta?.truncated
    if (decided || capped || !exec.agent || exec.parent) return decision
    const call = { id: exec.callId, name: exec.name, arguments: exec.arguments }
    call.replaced = 'content' in decision
    const given = decision.content ?? result.content
    if (exec.name !== 'read') call.hostLimit = spillLimit(ctx)
    const content = await linkOf(exec.agent).reduce('result', call, given, result.isError)
    return content ? { ...decision, content } : decision
  })
  ctx.on('tools/ptc-dispatch-log', async ({ agent, subCallId, name, isError }, next) => {
    const content = await next()
    if (!agent) return content
    const call = { id: subCallId, name }
    return (await linkOf(agent).reduce('dispatch', call, content, isError)) ?? content
  })
}

/** The characters to which DSH cuts a result by itself, at four to a token. It spares `read`. */
function spillLimit(ctx) {
  for (const { options, fiber } of ctx.get('loader').entries()) {
    const tokens = options.name === '@deepseek-ai/dsh-spill-policy' && fiber?.config?.maxInlineTokens
    if (tokens) return 4 * tokens
  }
}

/** Outside DSH's own engine: we act before it does, and name what it cut before that is sent. */
function watchPressure(ctx, linkOf) {
  const beforeStep = async ({ agent, messages, signal }, next) => {
    await linkOf(agent).step(messages, signal)
    const decision = await next()
    await linkOf(agent).rescue()
    return decision
  }
  const afterError = async ({ agent, failure, signal }, next) => {
    if (failure.code !== 'CONTEXT_WINDOW_EXCEEDED' || signal.aborted) return next()
    if (await linkOf(agent).overflow(signal)) return { kind: 'retry' }
    const action = await next()
    await linkOf(agent).rescue()
    return action
  }
  ctx.on('agent/pre-step', beforeStep, { prepend: true })
  ctx.on('agent/request-error', afterError, { prepend: true })

  // DSH's engines would prune at 67.8%, whatever our threshold, and patches cannot reach those
  // inside presets. They stand down for a step that Python has seen to, and for no other.
  ctx.effect(() => {
    const engines = BasicCompactionEngine.prototype
    const stock = engines.compactIfNeeded
    engines.compactIfNeeded = async function (agent, ...rest) {
      return linkOf(agent).inCharge ? null : stock.call(this, agent, ...rest)
    }
    return () => void (engines.compactIfNeeded = stock)
  })
}

/** The settings page has Python fill in and check its form. DSH guards the route. */
function serveSettings(ctx, plugin) {
  const defaultModel = async () => {
    const { provider, model } = ctx.get('agentDefaultModel')?.currentSelection() ?? {}
    const info = await ctx.get('llm')?.resolveModelInfo(provider, model).catch(() => {})
    return { provider, model, window: info?.context?.contextWindow }
  }
  const fetch = async (request) => {
    const fields = { draft: await request.json(), model: await defaultModel() }
    const form = plugin.child.request(() => ({ op: 'form', ...plugin.row(), ...fields }))
    return Response.json(await form.catch((error) => ({ failure: 'python', detail: error.message })))
  }
  const route = { path: `/api/${NAME}/form`, methods: ['POST'], requestBody: 'buffered', fetch }
  ctx.inject(['connection'], (web) => void web.connection.fetch.register(route))
}

/** DSH's logger does not always reach the user. Each problem is told once. */
function warner() {
  const told = new Set()
  return (problem) => {
    if (told.has(problem)) return
    told.add(problem)
    process.stderr.write(`token-optimizer: ${problem}; see \`token-optimizer dsh doctor\`\n`)
  }
}
