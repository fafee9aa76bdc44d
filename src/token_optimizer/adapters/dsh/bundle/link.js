// One agent's side of the bridge. No method rejects: without Python, the turn goes on as it is.
import { record } from './figures.js'
import { Editor, blocksOf, messageAt, plain, stockCuts, textOf } from './surface.js'

export class Link {
  /** Whether Python has seen to this step's pressure, so that DSH's own engine need not. */
  inCharge = false
  #ctx
  #agent
  #plugin
  #row
  #mistaken = false
  #queue = Promise.resolve()
  #copying = Promise.resolve()
  #sent = {}
  #tools = new Map()
  #rescued = 0
  #first = false

  /** `plugin` has the `child`, the current `row()` and `warn`. */
  constructor(ctx, agent, plugin) {
    this.#ctx = ctx
    this.#agent = agent
    this.#plugin = plugin
  }

  /** Offer our tools. A blank session is not opened, as its user may yet change the settings. */
  offer() {
    return this.#queued(async () => {
      const { header, surface } = this.#agent.session
      const blank = !this.#row && !header.parentSession && !surface.nodes.length
      if (!blank) return this.#open()
      const { tools } = await this.#plugin.child.request(() => ({ op: 'offer', ...this.#plugin.row() }))
      this.#register(tools)
    })
  }

  /** The blocks to show, or to log, in place of a result's `content`; undefined to keep it. */
  reduce(op, call, content, isError) {
    return this.#queued(async () => {
      if (!this.#canRetrieve()) return
      const message = { role: 'tool', toolCallId: call.id, content, isError }
      const { text, blocked, copies = [] } = await this.#request(op, { call, message })
      // The archive has the text already, so the result does not wait for DSH's copy of it.
      for (const copy of copies) {
        this.#copying = this.#copying.then(() => this.#copy({ content: textOf(content), ...copy }))
      }
      const others = blocked ? [] : content.filter((block) => block.type !== 'text')
      return text === undefined ? undefined : [...blocksOf(text), ...others]
    })
  }

  /** Before a request. `pending` are the messages that DSH is about to append. */
  async step(pending, signal) {
    await this.#queued(() => {
      // A session keeps the row that it opened with, unless that had a mistake, now perhaps fixed.
      if (this.#mistaken) this.#row = undefined
      if (!this.#row || !this.#tools.size) return this.#open()
    })
    // DSH writes the system prompt and the tools after this, so a first request is counted later.
    this.#first = !this.#agent.session.requestHeader()
    await this.rescue()
    if (!this.#first) await this.#edit('step', pending, signal)
  }

  /** After a refused request. Resolves to whether it has become smaller. */
  async overflow(signal) {
    this.#first = false
    await this.rescue()
    const { surface } = this.#agent.session
    const before = surface.replaceGeneration
    await this.#edit('overflow', [], signal)
    await this.rescue() // A child that died during a summary has left DSH's checkpoint standing.
    return surface.replaceGeneration > before
  }

  /** After a reply: report its usage, and log the figures for the panel. */
  reply({ seq, data }) {
    return this.#queued(async () => {
      const fields = { usage: data.usage, first: this.#first }
      const { figures } = await this.#request('reply', fields, { upTo: seq })
      if (figures.problem) this.#plugin.warn(figures.problem)
      record(this.#agent.session, { ...figures, failed: false })
    })
  }

  /** Archive and name whatever DSH's own pruner or summaries have cut since the last look. */
  rescue() {
    const session = this.#agent.session
    return this.#queued(async () => {
      if (session.surface.replaceGeneration === this.#rescued || !this.#canRetrieve()) return
      const cuts = stockCuts(session)
      if (cuts.length) {
        const { rewrites } = await this.#request('rescue', { cuts })
        new Editor(this.#ctx, this.#agent).apply(rewrites)
      }
      this.#rescued = session.surface.replaceGeneration
    })
  }

  async settled() {
    await this.#queue
    await this.#copying
  }

  async close() {
    await this.settled()
    this.#register([])
    if (!this.#row) return
    const session = this.#agent.session.id
    await this.#plugin.child.request(() => ({ op: 'close', session })).catch(() => {})
  }

  async #open() {
    const { tools, problem } = await this.#request('open')
    this.#mistaken = Boolean(problem)
    this.#register(tools)
  }

  #edit(op, pending, signal) {
    this.inCharge = false
    return this.#queued(async () => {
      if (signal.aborted || !this.#canRetrieve()) return
      const editor = new Editor(this.#ctx, this.#agent)
      const answer = (question) => editor.summarize(question, signal)
      const { rewrites, inCharge } = await this.#request(op, {}, { pending, answer })
      editor.apply(rewrites)
      this.inCharge = inCharge
    })
  }

  /** Nothing is cut for an agent that could not get it back. */
  #canRetrieve() {
    return this.#tools.has('retrieve_spill')
  }

  #register(tools) {
    for (const [name, dispose] of this.#tools) {
      if (tools.some((tool) => tool.name === name)) continue
      dispose()
      this.#tools.delete(name)
    }
    for (const tool of tools.filter(({ name }) => !this.#tools.has(name))) {
      const output = { schema: { type: 'string' }, render: (_, text) => blocksOf(text) }
      const execute = async (args) => {
        const fields = { name: tool.name, arguments: args }
        const reply = await this.#queued(() => this.#request('tool', fields))
        if (!reply) throw new Error('the archive is not answering. Nothing is lost: try again.')
        return reply.text
      }
      this.#tools.set(tool.name, this.#agent.ctx.tools.register({ ...tool, output, execute }))
    }
  }

  async #copy(copy) {
    try {
      await this.#ctx.get('spillStore')?.saveText(copy)
    } catch (error) {
      this.#plugin.warn(`DSH's spill store took no copy (${error.code ?? error.name})`)
    }
  }

  /** Run `work` after everything before it. A failure is reported, and resolves to undefined. */
  #queued(work) {
    return (this.#queue = this.#queue.then(work).catch((error) => {
      this.#sent = {}
      this.#plugin.warn(error.message)
      record(this.#agent.session, { problem: error.message, failed: true })
    }))
  }

  /** `sync`, if given, has the surface sent along. */
  #request(op, fields = {}, sync = undefined) {
    const row = (this.#row ??= this.#plugin.row())
    const build = (run) => {
      const surface = sync && this.#surface(run, sync)
      return { op, ...row, agent: this.#identity(), surface, ...fields }
    }
    return this.#plugin.child.request(build, sync?.answer)
  }

  /** The order of the surface, with only those messages that this child has not had. */
  #surface(run, { pending = [], upTo = Infinity }) {
    const session = this.#agent.session
    const sent = this.#sent.run === run ? this.#sent : {}
    const order = session.surface.nodes.filter((seq) => seq <= upTo)
    const tools = session.requestHeader()?.tools
    this.#sent = { run, tools, seqs: new Set(order) }
    return {
      order,
      fresh: order.filter((seq) => !sent.seqs?.has(seq)).map((seq) => messageAt(session, seq)),
      pending: pending.map(plain),
      tools: tools === sent.tools ? undefined : (tools ?? null),
    }
  }

  /** The arguments of `Host.session`. */
  #identity() {
    const { session, options, ctx } = this.#agent
    const { id, parentSession, isSeeded } = session.header
    const route = session.requestHeader()?.config ?? options
    return {
      id,
      parent: parentSession,
      fork: Boolean(parentSession && isSeeded),
      provider: route.provider,
      model: route.model,
      max_output_tokens: route.maxTokens,
      context_window: session.requestContext()?.contextWindow,
      preset: this.#ctx.get('agentPresets')?.composedPreset(ctx),
    }
  }
}
