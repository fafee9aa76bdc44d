// Reading a session's surface for Python, and appending the rewrites that Python plans.
import { BasicCompactionEngine } from '@deepseek-ai/dsh-compaction-basic'
import { PRUNE_MARKER } from '@deepseek-ai/dsh-compaction-tool-result-pruner'
import { createUserMessage, freezeMessage } from '@deepseek-ai/dsh-llm'

export const NAME = 'dsh-token-optimizer'

export const blocksOf = (text) => [{ type: 'text', text }]
export const textOf = (blocks) => blocks.map((b) => (b.type === 'text' ? b.text : '')).join('')

/** A message as messages.py reads it. */
export function plain({ role, content, source, toolCallId, isError }) {
  return { role, content, source: source?.kind, model: source?.model, toolCallId, isError }
}

export function messageAt(session, seq) {
  const event = session.eventAt(seq)
  const head = event.type === 'system/message' && seq === session.surface.nodes[0]
  return { ...plain(session.deriveEventMessage(event) ?? event.data.message), seq, head }
}

/** What DSH's own pruner and summaries have put on the surface, each with what it replaced. */
export function stockCuts(session) {
  return session.surface.nodes
    .filter((seq) => isStockCut(session, seq))
    .map((seq) => ({ shown: messageAt(session, seq), originals: originals(session, seq) }))
}

function isStockCut(session, seq) {
  const { type, data, surfaceOp } = session.eventAt(seq)
  if (surfaceOp === 'append') return false
  if (type === 'user/message') return data.source.kind === 'compact-checkpoint'
  if (type !== 'tool/result') return false
  const before = textOf(session.eventAt(surfaceOp.startSeq).data.message.content)
  const after = textOf(data.message.content)
  // Naming a pruned result lengthens it, so it is not named twice.
  return after.length < before.length && after.includes(PRUNE_MARKER)
}

function originals(session, seq) {
  if (!isStockCut(session, seq)) return [messageAt(session, seq)]
  return session
    .eventAt(seq)
    .sourceEventSeqs.filter((each) => session.eventAt(each).surfaceOp)
    .flatMap((each) => originals(session, each))
}

/** The edits of one step. Python names nodes by the seqs it knows, which these edits outdate. */
export class Editor {
  #ctx
  #agent
  #session
  #successors = new Map()

  constructor(ctx, agent) {
    this.#ctx = ctx
    this.#agent = agent
    this.#session = agent.session
  }

  apply(rewrites) {
    for (const each of rewrites) {
      if ('note' in each) this.#note(this.#now(each.start), this.#now(each.end), each.note)
      else this.#result(this.#now(each.seq), each.text)
    }
  }

  /** Answer Python's call for a summary. */
  async summarize({ rewrites, start, end, engine }, signal) {
    // An engine of its own takes our route and limit, and serves presets that have none.
    const scope = this.#ctx.isolate('compaction')
    let mounted
    try {
      this.apply(rewrites)
      mounted = scope.plugin(BasicCompactionEngine, { ...engine, auto: false })
      await mounted
      const range = [this.#now(start), this.#now(end)]
      const done = await scope.get('compaction').compactRegion(...range, this.#agent, signal)
      for (const seq of done.shadowedSeqs) this.#successors.set(seq, done.summarySeq + 1)
      return { text: textOf(done.summary), usage: this.#session.eventAt(done.summarySeq).data.usage }
    } finally {
      await mounted?.dispose()
    }
  }

  #now(seq) {
    while (this.#successors.has(seq)) seq = this.#successors.get(seq)
    return seq
  }

  #result(seq, text) {
    const event = this.#session.eventAt(seq)
    const old = this.#session.deriveEventMessage(event)
    if (textOf(old.content) === text) return
    const content = [...blocksOf(text), ...old.content.filter((block) => block.type !== 'text')]
    const message = freezeMessage({ ...old, content })
    this.#replace([seq], 'tool/result', { ...event.data, message })
  }

  #note(start, end, text) {
    if (start === end && textOf(messageAt(this.#session, start).content) === text) return
    const nodes = this.#session.surface.nodes
    const [first, last] = [nodes.indexOf(start), nodes.indexOf(end)]
    if (first < 0 || last < first) throw new Error('the history changed while it was being cut')
    const message = createUserMessage({ content: blocksOf(text), source: { kind: NAME } })
    this.#replace(nodes.slice(first, last + 1), 'user/message', message)
  }

  /** DSH's meter needs the price of what goes in the event just before its replacement. */
  #replace(seqs, type, data) {
    const session = this.#session
    const [start, end] = [seqs[0], seqs.at(-1)]
    const shown = seqs.map((seq) => session.deriveEventMessage(session.eventAt(seq))).filter(Boolean)
    session.append('compaction/prune', {
      shadowedRange: { start, end },
      shadowedSeqs: seqs,
      shadowedTokenCount: shown.reduce((sum, m) => sum + this.#ctx.tokenMeter.estimateMessage(m), 0),
    })
    const surfaceOp = { op: 'replace', startSeq: start, endSeq: end }
    const event = session.append(type, data, { surfaceOp, sourceEventSeqs: seqs })
    for (const seq of seqs) this.#successors.set(seq, event.seq)
  }
}
