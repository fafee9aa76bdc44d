// The panel under the composer and the settings section. DSH serves one script for each plugin,
// so styles and words are here too. Figures and verdicts on settings come from Python.
window.__ModuleLoader__.load({
  id: 'dsh-token-optimizer',
  factory(require) {
    const { Fragment, createElement: h, useEffect, useRef, useState } = require('react')
    const { createPortal } = require('react-dom')
    const ui = require('@deepseek-ai/dsh-client-ui-primitives')
    const NAME = 'dsh-token-optimizer'

    // The panel.

    function count(value) {
      const size = Math.abs(value)
      const [unit, scale] = size >= 999_500 ? ['M', 1e6] : size >= 1000 ? ['K', 1e3] : ['', 1]
      const scaled = value / scale
      return `${Number(scaled.toFixed(size / scale >= 100 ? 0 : 1))}${unit}`.replace('-', '−')
    }
    const percent = (share) => `${(100 * share).toFixed(1)}%`.replace('-', '−')

    function money(dollars) {
      const size = Math.abs(dollars)
      return `${dollars < 0 ? '−' : ''}$${size.toFixed(size < 1 ? 4 : 2)}`
    }

    function context({ projectedTokens, pressureTokens, contextWindow } = {}) {
      const used = projectedTokens ?? pressureTokens
      if (used == null) return '--'
      if (!contextWindow) return `~${count(used)}`
      const share = percent(Math.min(1, used / contextWindow))
      return `${count(used)} / ${count(contextWindow)} (${share})`
    }

    function cacheHit({ uncachedInputTokens = 0, cacheReadTokens = 0, cacheWriteTokens = 0 } = {}) {
      const billed = uncachedInputTokens + cacheReadTokens + cacheWriteTokens
      return billed ? percent(cacheReadTokens / billed) : '--'
    }

    function Figures({ rows, t }) {
      const row = ([key, value]) => h(Fragment, { key }, h('dt', null, t(key)), h('dd', null, value))
      return h('dl', null, Object.entries(rows).filter(([, value]) => value != null).map(row))
    }

    function Panel({ useProjection, t }) {
      const figures = useProjection('tokenOptimizer') ?? {}
      const pressure = useProjection('contextPressure')
      const usage = useProjection('tokenUsage')
      const [open, setOpen] = useState(false)
      const anchorRef = useRef(null)
      const panelRef = useRef(null)
      const place = ui.useAnchoredPosition({ open, anchorRef, panelRef, side: 'top', gap: 8, margin: 12 })
      ui.useDismissOnOutsidePointer(anchorRef, open, setOpen, panelRef)

      const { netTokens = 0, netMoney, costRatio, basis, problem, profile } = figures
      const about = basis === 'measured' ? '' : '~'
      const label = t(netTokens < 0 ? 'spent' : 'saved', { count: about + count(Math.abs(netTokens)) })
      const state = problem ? t('trouble') : basis ? null : t('waiting')
      const net = {
        netTokens: about + count(netTokens),
        netMoney: netMoney == null ? null : money(netMoney),
        bill: costRatio == null ? null : percent(costRatio),
      }
      const counts = {
        removed: `~${count((figures.savedTokens ?? 0) + (figures.compactedTokens ?? 0))}`,
        reduced: figures.compressedResults ?? 0,
        spilled: figures.spilledResults || null,
        cuts: figures.cuts || null,
        summaries: figures.compactionCount ?? 0,
        retrievals: figures.retrievals ?? 0,
      }
      const details = h(
        'div',
        {
          ref: panelRef,
          role: 'dialog',
          'aria-label': t('title'),
          className: 'dto-details',
          style: place ?? { visibility: 'hidden' },
        },
        h('header', null, t('title'), profile && h('span', null, t(`profile.${profile}`))),
        problem && h('p', { className: 'dto-problem' }, problem),
        h(Figures, { rows: net, t }),
        h(Figures, { rows: { context: context(pressure), cacheHit: cacheHit(usage) }, t }),
        h(Figures, { rows: counts, t }),
        h('p', null, t(basis ?? 'estimated')),
      )
      const button = {
        ref: anchorRef,
        type: 'button',
        className: problem ? 'dto-pill dto-problem' : 'dto-pill',
        'aria-haspopup': 'dialog',
        'aria-expanded': open,
        onClick: () => setOpen(!open),
        onKeyDown: (event) => event.key === 'Escape' && setOpen(false),
      }
      const arrows = 'M8 1.5v4m-2.2-2L8 5.7l2.2-2.2M8 14.5v-4m-2.2 2L8 10.3l2.2 2.2M2.5 8h11'
      const icon = h('svg', { viewBox: '0 0 16 16', 'aria-hidden': true }, h('path', { d: arrows }))
      return h(
        Fragment,
        null,
        h('button', button, icon, h('span', null, state ? `${label} · ${state}` : label)),
        open && createPortal(details, document.body),
      )
    }

    // The settings.

    /** Python's verdict on the editable keys: `problem` or `settings`, and the choices. */
    async function check(values) {
      try {
        const body = JSON.stringify(values)
        return await (await fetch(`api/${NAME}/check`, { method: 'POST', body })).json()
      } catch (error) {
        return { problem: error.message }
      }
    }

    function Row({ title, hint, children }) {
      const words = h('div', null, title, hint && h('small', null, hint))
      return h('div', { className: 'dto-row' }, words, children)
    }

    function Choice({ label, value, options, onChange }) {
      const option = ([key, words]) => h('option', { key, value: key }, words)
      const props = { 'aria-label': label, value, onChange: (event) => onChange(event.target.value) }
      return h('select', props, options.map(option))
    }

    function Amount({ label, value, placeholder, onChange }) {
      const change = ({ target }) => onChange(target.value === '' ? undefined : target.valueAsNumber)
      const props = { 'aria-label': label, value: value ?? '', placeholder, onChange: change }
      return h('input', { type: 'number', step: 'any', ...props })
    }

    /** Drawn from the document's own keys. */
    function Custom({ custom, onChange, t }) {
      const choice = (key, names) =>
        h(
          Row,
          { title: t(`custom.${key}`) },
          h(Choice, {
            label: t(`custom.${key}`),
            value: custom[key],
            options: names.map((name) => [name, t(`custom.${name}`)]),
            onChange: (value) => onChange({ ...custom, [key]: value }),
          }),
        )
      const stage = ([name, { enabled, ...amounts }]) => {
        const title = t(`custom.${name}`)
        const set = (key) => (value) => onChange({ ...custom, [name]: { ...custom[name], [key]: value } })
        const amount = ([key, value]) => {
          const label = t(`custom.${key}`)
          return h('label', { key }, label, h(Amount, { label: `${title}: ${label}`, value, onChange: set(key) }))
        }
        const toggle = h(ui.Switch, { checked: enabled, label: title, onChange: set('enabled') })
        return h(
          'div',
          { key: name, className: 'dto-stage' },
          h(Row, { title, hint: t(`custom.${name}.hint`) }, toggle),
          h('div', { className: 'dto-amounts' }, Object.entries(amounts).map(amount)),
        )
      }
      return h(
        Fragment,
        null,
        h('h3', null, t('custom.title')),
        choice('unit', ['tokens', 'context-percent']),
        choice('prefixPolicy', ['pressure-break', 'preserve']),
        Object.entries(custom).filter(([, value]) => value?.constructor === Object).map(stage),
      )
    }

    function Settings({ useForm, mutate, t }) {
      const { value: stored, writable } = useForm((snapshot) => snapshot)
      const [changes, setChanges] = useState({})
      const [verdict, setVerdict] = useState({})
      const [outcome, setOutcome] = useState(null)
      const values = { ...stored, ...changes }
      const asked = JSON.stringify(values)
      useEffect(() => {
        let current = true
        // While a change is refused, the rest of the form keeps its last valid values.
        const take = (next) => setVerdict((last) => ({ ...last, problem: null, ...next, asked }))
        check(values).then((next) => current && take(next))
        return () => void (current = false)
      }, [asked])

      const change = (more) => {
        setOutcome(null)
        setChanges({ ...changes, ...more })
      }
      const save = async () => {
        const edit = ([key, value]) =>
          value === undefined ? { op: 'unset', path: [key] } : { op: 'set', path: [key], value }
        const accepted = await mutate(Object.entries(changes).map(edit)).catch(() => false)
        setOutcome(accepted ? 'stored' : 'refused')
        if (accepted) setChanges({})
      }
      const { problem, profiles, settings = {} } = verdict
      const profile = changes.profile ?? settings.profile ?? values.profile ?? profiles?.[0]
      const asPercent = (ratio) => ratio && Number((100 * ratio).toFixed(4))
      const threshold = values.autoCompactThresholdPercent ?? values.autoCompact?.thresholdPercent
      const setThreshold = (value) =>
        change({
          thresholdRatio: value && Number((value / 100).toFixed(6)),
          autoCompact: undefined,
          autoCompactThresholdPercent: undefined,
        })
      const setProfile = (name) => {
        const { custom: _hidden, ...kept } = changes // An edit out of sight must not block saving.
        setOutcome(null)
        setChanges({ ...kept, profile: name })
      }
      const ready = writable && Object.keys(changes).length && verdict.asked === asked && !problem
      const form = profiles && [
        h(
          Row,
          { title: t('profile'), hint: profiles.includes(profile) && t(`profile.${profile}.hint`) },
          h(Choice, {
            label: t('profile'),
            value: profile,
            options: profiles.map((name) => [name, t(`profile.${name}`)]),
            onChange: setProfile,
          }),
        ),
        h(
          Row,
          { title: t('compaction'), hint: t('compaction.hint') },
          h(ui.Switch, {
            label: t('compaction'),
            checked: values.compaction ?? settings.compaction ?? true,
            onChange: (compaction) => change({ compaction }),
          }),
        ),
        h(
          Row,
          { title: t('threshold'), hint: t('threshold.hint') },
          h(Amount, {
            label: t('threshold'),
            value: threshold ?? asPercent(values.thresholdRatio),
            placeholder: asPercent(settings.thresholdRatio),
            onChange: setThreshold,
          }),
        ),
        profile === 'custom' &&
          h(Custom, {
            custom: changes.custom ?? settings.custom ?? values.custom ?? verdict.custom,
            onChange: (custom) => change({ custom }),
            t,
          }),
      ]
      const failed = problem || outcome === 'refused'
      return h(
        'section',
        { className: 'dto-settings' },
        h('h2', null, t('title')),
        h('small', null, t('intro')),
        ...(form ?? []),
        h(
          'footer',
          null,
          h('small', { role: 'status', className: failed ? 'dto-problem' : null }, problem || (outcome && t(outcome))),
          h(ui.Button, { variant: 'primary', disabled: !ready, onClick: save }, t('save')),
        ),
      )
    }

    const STYLE = `
      .dto-pill { display: inline-flex; align-items: center; gap: 6px; min-width: 0; padding: 1px 8px;
        border: 0; border-radius: var(--dsw-radius-sm); background: none; cursor: pointer; font: inherit;
        font-size: calc(var(--dsh-content-font-size-secondary, 13px) - 1px); line-height: 20px;
        font-variant-numeric: tabular-nums; color: var(--dsw-alias-label-tertiary) }
      .dto-pill:hover, .dto-pill[aria-expanded=true] { background: var(--dsw-alias-interactive-bg-hover) }
      .dto-pill span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
      .dto-pill svg { flex: none; width: 14px; fill: none; stroke: currentColor; stroke-linecap: round }
      .dto-details { position: fixed; z-index: 1100; box-sizing: border-box; width: min(320px, 100vw - 24px);
        padding: 14px 16px; border-radius: var(--dsw-radius-lg, 12px); font-size: 12px; line-height: 18px;
        color: var(--dsw-alias-label-secondary); background: var(--dsw-alias-bg-layer-1);
        border: .5px solid var(--dsw-alias-border-l2); box-shadow: var(--dsw-elevation-prominent) }
      .dto-details header { display: flex; justify-content: space-between; font-weight: 500;
        color: var(--dsw-alias-label-primary) }
      .dto-details header span, .dto-details dt, .dto-details p { font-weight: 400;
        color: var(--dsw-alias-label-tertiary) }
      .dto-details dl, .dto-details p { margin: 10px 0 0; padding-top: 10px; overflow-wrap: anywhere;
        border-top: .5px solid var(--dsw-alias-border-l2) }
      .dto-details dl { display: grid; grid-template-columns: 1fr auto; gap: 6px 16px }
      .dto-details dd { margin: 0; text-align: right; font-variant-numeric: tabular-nums }
      .dto-details dl:first-of-type dd { font-weight: 600; color: var(--dsw-alias-label-primary) }
      .dto-settings { max-width: 760px; font-size: 14px; line-height: 20px; color: var(--dsw-alias-label-primary) }
      .dto-settings h2 { margin: 0 0 8px; font-size: 18px; font-weight: 600 }
      .dto-settings h3 { margin: 28px 0 0; font-size: 15px; font-weight: 600 }
      .dto-settings small { display: block; margin-top: 4px; font-size: 12px; line-height: 18px;
        color: var(--dsw-alias-label-tertiary) }
      .dto-row, .dto-settings footer { display: flex; align-items: center; justify-content: space-between;
        gap: 24px; padding: 16px 0 }
      .dto-settings > .dto-row, .dto-stage { border-bottom: .5px solid var(--dsw-alias-border-l2) }
      .dto-row > :last-child, .dto-settings footer button { flex: none }
      .dto-settings footer { position: sticky; bottom: -24px; background: var(--dsw-alias-bg-layer-2) }
      .dto-settings select, .dto-settings input { box-sizing: border-box; height: 34px; padding: 0 10px;
        border: .5px solid var(--dsw-alias-border-l3); border-radius: 8px; font: inherit; font-size: 13px;
        color: var(--dsw-alias-label-primary); background: var(--dsw-alias-bg-layer-1) }
      .dto-row > select { min-width: 150px }
      .dto-row > input { width: 150px }
      .dto-amounts { display: grid; grid-template-columns: repeat(auto-fill, minmax(120px, 1fr)); gap: 12px;
        padding-bottom: 16px; font-size: 12px; color: var(--dsw-alias-label-secondary) }
      .dto-amounts input { width: 100%; margin-top: 4px }
      .dto-problem.dto-problem { color: var(--dsw-alias-state-error-primary) }`

    /** Each entry is English, then Chinese. */
    const WORDS = {
      title: ['Token optimizer', 'Token 优化'],
      saved: ['{count} tokens saved', '净省 {count} tokens'],
      spent: ['{count} extra tokens', '多用 {count} tokens'],
      waiting: ['waiting for session projection', '等待会话统计'],
      trouble: ['needs attention', '需要处理'],
      netTokens: ['Net tokens saved', '净节省 Token'],
      netMoney: ['Net money saved', '净节省费用'],
      bill: ['Prompt bill, against no optimizer', '输入费用（相对未优化）'],
      context: ['Current context', '当前上下文'],
      cacheHit: ['Cumulative cache hit', '累计缓存命中'],
      removed: ['Tokens removed, gross', '已移除 Token（未扣开销）'],
      reduced: ['Results reduced', '已压缩结果'],
      spilled: ['Large ones among them', '其中大结果'],
      cuts: ['Cuts of old results', '旧结果清理次数'],
      summaries: ['Summaries', '摘要次数'],
      retrievals: ['Retrievals', '取回次数'],
      measured: [
        'Measured over all requests, net of markers, retrievals, summaries and cache rewrites.',
        '按全部请求实测，已扣除标记、取回、摘要和缓存重写的开销。',
      ],
      estimated: [
        'Estimated over all requests, net of markers, retrievals, summaries and cache rewrites.',
        '按全部请求估算，已扣除标记、取回、摘要和缓存重写的开销。',
      ],
      intro: [
        'Whatever is cut is archived, and the model can retrieve it. Changes reach new sessions only.',
        '删减的内容均会归档，模型可随时取回。更改仅对新会话生效。',
      ],
      save: ['Save', '保存'],
      stored: ['Saved. New sessions will use these settings.', '已保存，新会话将使用这些设置。'],
      refused: [
        'Not saved. A home patch or a --patch file may be setting this plugin’s config; edit it there.',
        '未能保存。此插件的配置可能由主目录补丁或 --patch 文件指定，请在该文件中修改。',
      ],
      compaction: ['Compact history', '压缩历史'],
      'compaction.hint': [
        'Age old results and summarise at the threshold. When off, only DSH’s own compaction runs. Older sessions follow after a restart.',
        '清理旧结果，并在达到阈值时生成摘要。关闭后仅运行 DSH 自带的压缩。已有会话在重启后跟随此开关。',
      ],
      threshold: ['Summary threshold (%)', '摘要阈值（%）'],
      'threshold.hint': [
        'A share of the context window. Leave it empty for the profile’s own.',
        '占上下文窗口的比例。留空则使用方案的默认值。',
      ],
      profile: ['Profile', '方案'],
      'profile.lean': ['Lean', '精简'],
      'profile.lean.hint': [
        'Reduces output by its content, keeps source code exact, and ages old results when that pays.',
        '按内容压缩输出，源代码保持原样，仅在划算时清理旧结果。',
      ],
      'profile.classic': ['Classic', '经典'],
      'profile.classic.hint': ['Keeps the head and tail of every long result.', '保留每个长结果的开头和结尾。'],
      'profile.off': ['Off', '关闭'],
      'profile.off.hint': ['Leaves results alone. Summaries still run.', '不改动结果，仍会生成摘要。'],
      'profile.native': ['Native', '原生'],
      'profile.native.hint': [
        'Cuts the middle of long results, only under context pressure.',
        '仅在上下文紧张时删去长结果的中段。',
      ],
      'profile.balanced': ['Balanced', '均衡'],
      'profile.balanced.hint': [
        'Reduces large new results, and ages old ones in batches.',
        '压缩较大的新结果，并分批清理旧结果。',
      ],
      'profile.cache-strict': ['Cache strict', '缓存优先'],
      'profile.cache-strict.hint': [
        'As Balanced, but rewrites what was sent only when the window is filling up.',
        '与均衡相同，但仅在窗口将满时改写已发送的内容。',
      ],
      'profile.savings': ['Savings', '节省'],
      'profile.savings.hint': ['As Balanced, with lower triggers and targets.', '与均衡相同，但触发值和目标值更低。'],
      'profile.adaptive': ['Adaptive', '自适应'],
      'profile.adaptive.hint': [
        'As Balanced, but ages old results only when the prices favour it.',
        '与均衡相同，但仅在价格上划算时清理旧结果。',
      ],
      'profile.custom': ['Custom', '自定义'],
      'profile.custom.hint': ['Your own stages and numbers, below.', '使用下方自定义的阶段和数值。'],
      'custom.title': ['Custom profile', '自定义方案'],
      'custom.unit': ['Unit of the amounts', '数值单位'],
      'custom.tokens': ['Tokens', 'Token 数'],
      'custom.context-percent': ['% of the window', '窗口百分比'],
      'custom.prefixPolicy': ['Rewrite what was sent', '改写已发送内容'],
      'custom.pressure-break': ['At the trigger', '达到触发值时'],
      'custom.preserve': ['Only when nearly full', '仅在窗口将满时'],
      'custom.fresh': ['Fresh', '新结果'],
      'custom.fresh.hint': ['Reduces one new result.', '压缩单个新结果。'],
      'custom.aggregate': ['Aggregate', '同批结果'],
      'custom.aggregate.hint': ['Reduces the new results of one step together.', '合并压缩同一步的新结果。'],
      'custom.history': ['History', '历史结果'],
      'custom.history.hint': ['Puts placeholders in place of old results.', '用占位符替换旧结果。'],
      'custom.tailTrim': ['Tail trim', '整组裁剪'],
      'custom.tailTrim.hint': ['Replaces old calls together with their results.', '将旧调用连同其结果一并替换。'],
      'custom.trigger': ['Trigger', '触发值'],
      'custom.target': ['Target', '目标值'],
      'custom.keepRecentToolCalls': ['Recent calls kept', '保留最近调用数'],
      'custom.keepRecentTokens': ['Recent tail kept', '保留最近内容量'],
      'custom.minReclaim': ['Least to reclaim', '最小回收量'],
    }

    function apply(ctx) {
      const language = (at) => Object.fromEntries(Object.entries(WORDS).map(([key, all]) => [key, all[at]]))
      ctx.effect(() => ctx.locale.register(NAME, { en: language(0), zh: language(1) }))
      ctx.effect(() => {
        const style = Object.assign(document.createElement('style'), { textContent: STYLE })
        document.head.append(style)
        return () => style.remove()
      })
      const mount = (name, options, component) =>
        ctx.slots.inject(name, () => ctx.slots.register({ name, id: NAME, locale: NAME, ...options }, component))
      const form = ctx.configForms.get(NAME)
      const inject = () => ({ hooks: { form }, mutate: (edits) => form.mutate(edits) })
      mount('conversation.composer.dock', { order: 10 }, Panel)
      mount('settings.section', { order: 50, label: () => ctx.locale.bind(NAME)('title'), inject }, Settings)
    }

    return { inject: ['slots', 'locale', 'configForms'], apply }
  },
})
