// The `tokenOptimizer` projection. DSH's fold cannot wait for Python, so Python's figures are
// logged after each reply, as records that a DSH without this plugin skips.
import { appendPluginRecord } from '@deepseek-ai/dsh-session'
import { NAME } from './surface.js'

const RECORD = `plugin:${NAME}/figures`
const anything = { parse: (value) => value }

export const projection = {
  key: 'tokenOptimizer',
  // Version 1 was the TypeScript plugin's, whose cached states must not be taken for ours.
  stateVersion: 2,
  stateSchema: anything,
  // A fork's log opens with a copy of its parent's, whose savings are not its own.
  init: (_header, inherited) => ({ inherited, figures: null }),
  apply(state, { type, seq, data }) {
    if (type !== RECORD || seq < state.inherited) return state
    return { ...state, figures: { ...state.figures, ...data } }
  },
  wire: { viewSchema: anything, view: (state) => state.figures },
}

export function record(session, figures) {
  try {
    appendPluginRecord(session, RECORD, figures)
  } catch {
    // The session has closed. Python's own log has the figures.
  }
}
