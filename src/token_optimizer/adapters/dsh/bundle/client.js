// The panel under the composer and the settings section. DSH serves one script for each plugin,
// so styles and words are here too. Figures and verdicts on settings come from Python.
window.__ModuleLoader__.load({
  id: 'dsh-token-optimizer',
  factory(require) {
    const { Fragment, createElement: h, useEffect, useRef, useState, useSyncExternalStore } = require('react')
    const { createPortal } = require('react-dom')
    const ui = require('@deepseek-ai/dsh-client-ui-primitives')
    const NAME = 'dsh-token-optimizer'

    /** What form.py makes of the saved settings and `draft`, or else a `failure`. */
    async function describe(draft) {
      try {
        const response = await fetch(`api/${NAME}/form`, { method: 'POST', body: JSON.stringify(draft) })
        if (response.status === 404) return { failure: 'stopped' }
        return await response.json()
      } catch {
        return { failure: 'offline' }
      }
    }

    /** The latest description. After a failure, the fields keep their last values. */
    function useForm(draft, ...triggers) {
      const [form, setForm] = useState({})
      useEffect(() => {
        let current = true
        describe(draft).then((next) => current && setForm((last) => (next.failure ? { ...last, ...next } : next)))
        return () => void (current = false)
      }, [JSON.stringify(draft), ...triggers])
      return form
    }

    /** A sentence in the page's language, with what Python said below it. */
    function Notice({ words, detail, children }) {
      return h('div', { className: 'dto-notice' }, h('p', null, words), detail && h('code', null, detail), children)
    }

    // The panel.

    function count(value) {
      const [unit, scale] = value >= 999_500 ? ['M', 1e6] : value >= 1000 ? ['K', 1e3] : ['', 1]
      return `${Number((value / scale).toFixed(value / scale >= 100 ? 0 : 1))}${unit}`
    }
    const percent = (share) => `${(100 * share).toFixed(1)}%`

    /** Always an estimate, since the bill with no optimizer was never sent. */
    function money(dollars) {
      return dollars > 0 && dollars < 0.0001 ? '<$0.0001' : `~$${dollars.toFixed(dollars < 1 ? 4 : 2)}`
    }

    /** The change in the bill: in dollars, or as a share of it where the prices are unknown. */
    function billChange({ netMoney, costRatio }) {
      const share = costRatio == null ? null : 1 - costRatio
      const change = netMoney ?? share
      if (change == null) return null
      const relative = share == null ? null : percent(Math.abs(share))
      if (netMoney == null) return { lost: change < 0, amount: `~${relative}` }
      return { lost: change < 0, amount: money(Math.abs(change)) + (relative ? ` (${relative})` : '') }
    }

    function context({ projectedTokens, pressureTokens, contextWindow } = {}) {
      const used = projectedTokens ?? pressureTokens
      if (used == null) return null
      if (!contextWindow) return `~${count(used)}`
      const share = percent(Math.min(1, used / contextWindow))
      return `${count(used)} / ${count(contextWindow)} (${share})`
    }

    function cacheHit({ uncachedInputTokens = 0, cacheReadTokens = 0, cacheWriteTokens = 0 } = {}) {
      const billed = uncachedInputTokens + cacheReadTokens + cacheWriteTokens
      return billed ? percent(cacheReadTokens / billed) : null
    }

    function Figures({ rows, note, t }) {
      const row = ([key, value]) => h(Fragment, { key }, h('dt', null, t(key)), h('dd', null, value))
      const shown = Object.entries(rows).filter(([, value]) => value != null)
      return shown.length > 0 && h('section', null, h('dl', null, shown.map(row)), note && h('p', null, t(note)))
    }

    function Savings({ figures, change, t }) {
      const { netMoney, baselineMoney, netTokens, basis } = figures
      const priced = netMoney != null && baselineMoney != null
      const bills = {
        [change.lost ? 'loss' : 'saving']: change.amount,
        bill: priced ? money(baselineMoney - netMoney) : null,
        baseline: priced ? money(baselineMoney) : null,
      }
      const tokens = {
        [netTokens < 0 ? 'moreTokens' : 'fewerTokens']: (basis === 'measured' ? '' : '~') + count(Math.abs(netTokens)),
        removed: `~${count(figures.savedTokens + figures.compactedTokens)}`,
      }
      const counts = {
        reduced: figures.compressedResults,
        cuts: figures.cuts,
        summaries: figures.compactionCount,
        retrievals: figures.retrievals,
      }
      return h(
        Fragment,
        null,
        h(Figures, { rows: bills, note: netMoney == null ? 'unpriced' : change.lost ? 'loss.note' : 'saving.note', t }),
        h(Figures, { rows: tokens, note: 'tokens.note', t }),
        h(Figures, { rows: counts, t }),
      )
    }

    function Panel({ useProjection, useSaved, t }) {
      const figures = useProjection('tokenOptimizer') ?? {}
      const pressure = useProjection('contextPressure') ?? {}
      const usage = useProjection('tokenUsage') ?? {}
      const [open, setOpen] = useState(false)
      // The figures are as old as the last reply, so the state of the settings is asked for afresh.
      const form = useForm({}, useSaved((saved) => saved.revision), figures.problem, open)
      const anchorRef = useRef(null)
      const panelRef = useRef(null)
      const place = ui.useAnchoredPosition({ open, anchorRef, panelRef, side: 'top', gap: 8, margin: 12 })
      ui.useDismissOnOutsidePointer(anchorRef, open, setOpen, panelRef)
      useEffect(() => {
        if (!open) return
        const close = (event) => {
          if (event.key !== 'Escape') return
          event.stopPropagation()
          setOpen(false)
          anchorRef.current.focus()
        }
        document.addEventListener('keydown', close, true)
        return () => document.removeEventListener('keydown', close, true)
      }, [open])

      const notices = [
        form.failure === 'stopped' && { words: t('failure.stopped') },
        (figures.failed || form.failure === 'python') && {
          words: t('failure.python'),
          detail: figures.failed ? figures.problem : form.detail,
        },
        form.problem && { words: t('misconfigured') },
        figures.lacksTokenizer && { words: t('lacksTokenizer') },
      ].filter(Boolean)
      const change = billChange(figures)
      const label = [
        change && t(change.lost ? 'lost' : 'saved', { amount: change.amount }),
        notices.length > 0 ? t('trouble') : !change && t('blank'),
      ]
      const details = h(
        'div',
        {
          ref: panelRef,
          role: 'dialog',
          'aria-label': t('title'),
          className: 'dto-details',
          style: place ?? { visibility: 'hidden' },
        },
        h('header', null, t('title'), figures.profile && h('span', null, t(`profile.${figures.profile}`))),
        ...notices.map((notice) => h(Notice, notice)),
        change ? h(Savings, { figures, change, t }) : h('section', null, t('blank.note')),
        h(Figures, { rows: { context: context(pressure), cacheHit: cacheHit(usage) }, t }),
      )
      const button = {
        ref: anchorRef,
        type: 'button',
        className: notices.length > 0 ? 'dto-pill dto-problem' : 'dto-pill',
        title: t('title'),
        'aria-haspopup': 'dialog',
        'aria-expanded': open,
        onClick: () => setOpen(!open),
      }
      const arrows = 'M8 1.5v4m-2.2-2L8 5.7l2.2-2.2M8 14.5v-4m-2.2 2L8 10.3l2.2 2.2M2.5 8h11'
      const icon = h('svg', { viewBox: '0 0 16 16', 'aria-hidden': true }, h('path', { d: arrows }))
      return h(
        Fragment,
        null,
        h('button', button, icon, h('span', null, label.filter(Boolean).join(' · '))),
        open && createPortal(details, document.body),
      )
    }

    // The settings.

    /** Unsaved changes, as form.py reads them. They last as long as the browser's tab. */
    const drafts = {
      read: () => sessionStorage.getItem(NAME) ?? '{}',
      subscribe(listener) {
        window.addEventListener(NAME, listener)
        return () => window.removeEventListener(NAME, listener)
      },
      update(change) {
        sessionStorage.setItem(NAME, JSON.stringify(change(JSON.parse(drafts.read()))))
        window.dispatchEvent(new Event(NAME))
      },
    }

    const hasMistakes = ({ mistakes = {} }) => Object.keys(mistakes).length > 0

    /** One field: its name, its control, and below them its mistake or warning. */
    function Field({ name, title, label = title, hint, options, placeholder, page, children }) {
      const { form, draft, change, t } = page
      const unit = name.startsWith('custom.') && !options ? form.values['custom.unit'] : undefined
      // What was typed in another unit is shown as Python has converted it.
      const value = draft[name] && draft[name].unit === unit ? draft[name].value : form.values[name]
      const set = (value) => change(name, { value, unit })
      const mistake = form.mistakes[name]
      const id = `dto-${name}`
      const ref = useRef(null)
      useEffect(() => {
        if (mistake && ref.current.contains(document.activeElement)) ref.current.scrollIntoView({ block: 'nearest' })
      }, [mistake?.kind])
      const props = {
        'aria-label': label,
        'aria-invalid': Boolean(mistake),
        'aria-describedby': mistake && id,
        onChange: (event) => set(event.target.value),
      }
      let control
      if (options) {
        const known = options.some(([key]) => key === value)
        const choices = options.map(([key, words]) => h('option', { value: key }, words))
        control = h('select', { ...props, value: known ? value : '' }, !known && h('option', { disabled: true }), ...choices)
      } else if (name === 'compaction' || name.endsWith('.enabled')) {
        control = h(ui.Switch, { label, checked: value === true, onChange: set })
      } else {
        control = h('input', { ...props, inputMode: 'decimal', placeholder, value: value ?? '' })
      }
      return h(
        'div',
        { ref, className: 'dto-field' },
        h('div', { className: 'dto-name' }, title, hint && h('small', null, hint)),
        control,
        mistake && h('small', { id, role: 'alert', className: 'dto-problem' }, t(`mistake.${mistake.kind}`, mistake)),
        children,
      )
    }

    function Profile({ page }) {
      const { form, t } = page
      const { values, recommended, tokenizer } = form
      const named = (name) => t(`profile.${name}`)
      const option = (name) => [name, name === recommended ? t('recommended', { profile: named(name) }) : named(name)]
      const hint = values.profile && t(`profile.${values.profile}.hint`)
      return h(
        Field,
        { name: 'profile', title: t('profile'), hint, options: form.profiles.map(option), page },
        h('small', null, t('recommendation', { profile: named(recommended) })),
        tokenizer &&
          h(Notice, {
            words: t(tokenizer.command ? 'tokenizer.missing' : 'tokenizer.unknown', tokenizer),
            detail: tokenizer.command,
          }),
      )
    }

    /** Drawn from the names of the fields, such as `custom.fresh.target`. */
    function Custom({ page }) {
      const { form, t } = page
      const names = Object.keys(form.values)
      const choice = (key, choices, hint) => {
        const options = choices.map((each) => [each, t(`custom.${each}`)])
        return h(Field, { name: `custom.${key}`, title: t(`custom.${key}`), hint, options, page })
      }
      const stage = (toggle) => {
        const key = toggle.replace('.enabled', '')
        const amount = (name) => {
          const last = name.split('.').at(-1)
          const inPercent = form.values['custom.unit'] === 'context-percent' && last !== 'keepRecentToolCalls'
          const title = t(`custom.${last}`) + (inPercent ? ' (%)' : '')
          return h(Field, { name, title, label: `${t(key)}: ${title}`, page })
        }
        const amounts = names.filter((name) => name.startsWith(`${key}.`) && name !== toggle)
        return h(
          'div',
          { className: 'dto-stage' },
          h(Field, { name: toggle, title: t(key), hint: t(`${key}.hint`), page }),
          h('div', { className: 'dto-amounts' }, ...amounts.map(amount)),
        )
      }
      return h(
        Fragment,
        null,
        h('h3', null, t('custom.title')),
        h('small', null, t('custom.hint')),
        choice('unit', ['tokens', 'context-percent'], t('custom.unit.hint', { window: count(form.window) })),
        choice('prefixPolicy', ['pressure-break', 'preserve']),
        ...names.filter((name) => name.endsWith('.enabled')).map(stage),
      )
    }

    /** The mistakes in the patch file that no field shows. */
    function FileMistakes({ page: { form, change, t } }) {
      const notice = ({ kind, key, detail }, button) => h(Notice, { words: t(`file.${kind}`, { key }), detail }, button)
      const remover = (setting) => {
        const onClick = () => change(`remove ${setting}`, { remove: setting })
        return setting && h(ui.Button, { variant: 'outline', onClick }, t('remove', { setting }))
      }
      const marked = hasMistakes(form) || form.elsewhere.length > 0
      const corrected = !marked && form.edits.length > 0
      const detail = !marked && !corrected && form.problem
      return h(
        Fragment,
        null,
        form.problem && h(Notice, { words: t(corrected ? 'file.corrected' : 'file'), detail }),
        ...form.replaced.map((mistake) => notice(mistake)),
        ...form.elsewhere.map((mistake) => notice(mistake, remover(mistake.setting))),
      )
    }

    function Settings({ useSaved, mutate, t }) {
      const draft = JSON.parse(useSyncExternalStore(drafts.subscribe, drafts.read))
      const [outcome, setOutcome] = useState(null)
      const saving = outcome === 'sending'
      const form = useForm(draft, useSaved((saved) => saved.revision), saving)
      const edit = (update) => {
        if (!saving) setOutcome(null)
        drafts.update(update)
      }
      const change = (name, entry) => edit((old) => ({ ...old, [name]: entry }))

      const save = async () => {
        setOutcome('sending')
        const checked = await describe(draft) // The form on the page may be a keystroke behind.
        if (checked.failure || hasMistakes(checked)) return setOutcome(null)
        if (!(await mutate(checked.edits).catch(() => false))) {
          return setOutcome((await describe(draft)).failure ? null : 'refused')
        }
        // What was typed in the meantime is not saved yet, and stays.
        const isSaved = (name, entry) =>
          checked.drafted.includes(name) && JSON.stringify(entry) === JSON.stringify(draft[name])
        drafts.update((now) => Object.fromEntries(Object.entries(now).filter((each) => !isSaved(...each))))
        setOutcome('stored')
      }

      const drafted = Object.keys(draft).length > 0
      const unsaved = form.failure ? drafted : form.edits?.length > 0
      const trouble = form.failure ? `failure.${form.failure}` : hasMistakes(form) ? 'marked' : outcome === 'refused' && outcome
      const status = saving ? outcome : trouble || (unsaved ? 'unsaved' : outcome)
      const ready = unsaved && !saving && (form.failure || !hasMistakes(form))
      const page = { form, draft, change, t }
      const field = (name, more) => h(Field, { name, title: t(name), hint: t(`${name}.hint`), page, ...more })
      const fields = form.values && [
        h(FileMistakes, { page }),
        h(Profile, { page }),
        field('compaction'),
        field('threshold', { placeholder: form.defaultThreshold }),
        'custom.unit' in form.values && h(Custom, { page }),
      ]
      return h(
        'section',
        { className: 'dto-settings' },
        h('div', { className: 'dto-fields' }, h('h2', null, t('title')), h('small', null, t('intro')), ...(fields ?? [])),
        h(
          'footer',
          null,
          h(
            'small',
            { role: 'status', className: trouble && !saving ? 'dto-problem' : null },
            status && t(status),
            form.failure === 'python' && h('code', null, form.detail),
          ),
          h(ui.Button, { variant: 'outline', disabled: !drafted || saving, onClick: () => edit(() => ({})) }, t('discard')),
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
        max-height: calc(100vh - 24px); overflow-y: auto; padding: 14px 16px;
        border-radius: var(--dsw-radius-lg, 12px); font-size: 12px; line-height: 18px;
        color: var(--dsw-alias-label-secondary); background: var(--dsw-alias-bg-layer-1);
        border: .5px solid var(--dsw-alias-border-l2); box-shadow: var(--dsw-elevation-prominent) }
      .dto-details header { display: flex; justify-content: space-between; font-weight: 500;
        color: var(--dsw-alias-label-primary) }
      .dto-details header span, .dto-details dt, .dto-details section p { font-weight: 400;
        color: var(--dsw-alias-label-tertiary) }
      .dto-details section { margin-top: 10px; padding-top: 10px; border-top: .5px solid var(--dsw-alias-border-l2) }
      .dto-details section p { margin: 6px 0 0; font-size: 11px; line-height: 16px }
      .dto-details dl { display: grid; grid-template-columns: 1fr auto; gap: 4px 16px; margin: 0 }
      .dto-details dd { margin: 0; text-align: right; font-variant-numeric: tabular-nums }
      .dto-details section:first-of-type :is(dt, dd):first-of-type { font-weight: 600;
        color: var(--dsw-alias-label-primary) }
      .dto-notice { margin-top: 10px; padding: 2px 0 2px 10px; font-size: 12px; line-height: 18px;
        overflow-wrap: anywhere; border-left: 3px solid var(--dsw-alias-state-error-primary) }
      .dto-notice p { margin: 0; color: var(--dsw-alias-label-primary) }
      .dto-notice code, .dto-settings code { display: block; margin-top: 4px; font-size: 11px; white-space: pre-wrap;
        color: var(--dsw-alias-label-secondary) }
      .dto-notice button { max-width: 100%; height: auto; min-height: 28px; margin-top: 6px; font-size: 12px }
      .dto-settings { display: flex; flex-direction: column; height: 100%; max-width: 760px; font-size: 14px;
        line-height: 20px; color: var(--dsw-alias-label-primary) }
      .dto-fields { flex: 1; min-height: 0; margin: 0 -12px; padding: 0 12px; overflow-y: auto; scroll-padding: 8px }
      .dto-settings h2 { margin: 0 0 8px; font-size: 18px; font-weight: 600 }
      .dto-settings h3 { margin: 28px 0 4px; font-size: 15px; font-weight: 600 }
      .dto-settings small { display: block; font-size: 12px; line-height: 18px; overflow-wrap: anywhere;
        color: var(--dsw-alias-label-tertiary) }
      .dto-field, .dto-settings footer { display: flex; flex-wrap: wrap; align-items: center; gap: 6px 16px;
        padding: 14px 0 }
      .dto-name, .dto-settings footer small { flex: 1 1 200px }
      .dto-field > small, .dto-field > .dto-notice { flex: 100%; margin: 0 }
      .dto-fields > .dto-field, .dto-stage { border-bottom: .5px solid var(--dsw-alias-border-l2) }
      .dto-settings footer { justify-content: end; column-gap: 8px; padding-bottom: 0;
        border-top: .5px solid var(--dsw-alias-border-l2) }
      .dto-settings select, .dto-settings input { box-sizing: border-box; width: 190px; height: 34px; padding: 0 10px;
        border: .5px solid var(--dsw-alias-border-l3); border-radius: 8px; font: inherit; font-size: 13px;
        color: var(--dsw-alias-label-primary); background: var(--dsw-alias-bg-layer-1) }
      .dto-settings [aria-invalid=true] { border: 1px solid var(--dsw-alias-state-error-primary) }
      .dto-amounts { display: grid; grid-template-columns: repeat(auto-fill, minmax(124px, 1fr)); gap: 12px;
        align-items: start; padding-bottom: 16px; font-size: 12px; color: var(--dsw-alias-label-secondary) }
      .dto-amounts .dto-field { gap: 4px; padding: 0 }
      .dto-amounts input { width: 100% }
      .dto-problem.dto-problem { color: var(--dsw-alias-state-error-primary) }
      @media (max-width: 600px) {
        [data-composer-dock]:has(.dto-pill) { flex-wrap: wrap; row-gap: 0 }
        .dto-settings footer small { flex-basis: 100% }
        /* DSH's list of sections would leave ours 106px, so while ours shows it goes on top. */
        [role=dialog]:has(.dto-settings) { flex-direction: column }
        [role=dialog]:has(.dto-settings) > * { width: auto; min-height: 0 }
        [role=dialog]:has(.dto-settings) > nav { padding-top: 12px; gap: 4px }
        [role=dialog]:has(.dto-settings) > nav > :last-child { flex-direction: row }
      }`

    /** Each entry is English, then Chinese. */
    const WORDS = {
      title: ['Token optimizer', 'Token 优化'],
      saved: ['{amount} saved', '节省 {amount}'],
      lost: ['{amount} extra cost', '多花 {amount}'],
      blank: ['No savings figures yet', '暂无节省统计'],
      'blank.note': ['The figures start with this session’s next reply.', '统计将从本会话的下一条回复开始。'],
      trouble: ['needs attention', '需要处理'],
      saving: ['Money saved', '节省费用'],
      loss: ['Extra cost', '多花费用'],
      bill: ['Bill', '实际费用'],
      baseline: ['Bill with no optimizer', '未优化时的费用'],
      'saving.note': [
        'An estimate, after paying for retrievals, summaries and cache rewrites.',
        '此为估算值，已扣除取回、摘要和缓存重写的开销。',
      ],
      'loss.note': [
        'An estimate. So far the retrieval tool, summaries and cache rewrites have cost more than the cuts brought in.',
        '此为估算值。到目前为止，取回工具、摘要和缓存重写的开销高于删减带来的收益。',
      ],
      unpriced: [
        'An estimate, as a share of the bill, because this model’s prices are unknown.',
        '此模型的价格未知，因此按占费用的比例估算。',
      ],
      fewerTokens: ['Fewer tokens, over all requests', '全部请求少用的 Token'],
      moreTokens: ['More tokens, over all requests', '全部请求多用的 Token'],
      removed: ['Tokens cut, counted once', '删减的 Token（只计一次）'],
      'tokens.note': [
        'Text that is cut once stays out of every later request, so the total can exceed what was cut.',
        '删减一次的内容在之后每次请求中都不再发送，因此合计可能大于删减量。',
      ],
      reduced: ['Results shortened', '已缩短的结果'],
      cuts: ['Cuts of old results', '旧结果清理次数'],
      summaries: ['Summaries', '摘要次数'],
      retrievals: ['Retrievals', '取回次数'],
      context: ['Current context', '当前上下文'],
      cacheHit: ['Cumulative cache hit', '累计缓存命中'],
      misconfigured: [
        'The settings have a mistake, so sessions that start or resume cut nothing. See Settings → Token optimizer.',
        '设置有误，新建或恢复的会话不会删减任何内容。请查看“设置 → Token 优化”。',
      ],
      lacksTokenizer: [
        'This session’s profile cuts nothing, because the model’s tokenizer is missing. See Settings → Token optimizer.',
        '缺少模型的分词器，本会话的方案不会删减任何内容。请查看“设置 → Token 优化”。',
      ],
      'failure.offline': [
        'DSH is not answering. Your changes are kept in this tab; save them when it is back.',
        'DSH 没有响应。更改已保留在此标签页中，请在它恢复后再保存。',
      ],
      'failure.stopped': [
        'The plugin is not running. To find out why, run: token-optimizer dsh doctor --profile web',
        '插件未运行。要查明原因，请运行：token-optimizer dsh doctor --profile web',
      ],
      'failure.python': [
        'The optimizer’s Python process failed. Results go to the model whole until it is back.',
        '优化器的 Python 进程出错。在它恢复之前，结果将原样发送给模型。',
      ],
      intro: [
        'Whatever is cut is archived, and the model can retrieve it. Changes reach new sessions only.',
        '删减的内容均会归档，模型可随时取回。更改仅对新会话生效。',
      ],
      save: ['Save', '保存'],
      discard: ['Discard', '放弃更改'],
      unsaved: ['You have unsaved changes.', '有未保存的更改。'],
      sending: ['Saving…', '正在保存…'],
      stored: ['Saved. New sessions will use these settings.', '已保存，新会话将使用这些设置。'],
      refused: [
        'DSH refused to save. If a home patch or a --patch file sets this plugin’s config, edit it there.',
        'DSH 拒绝保存。如果主目录补丁或 --patch 文件指定了此插件的配置，请在该文件中修改。',
      ],
      marked: ['Correct the marked fields to save.', '请先更正标出的字段再保存。'],
      'mistake.invalid': ['The saved value is not allowed. Set it again.', '已保存的值无效，请重新设置。'],
      'mistake.atLeast': ['Enter a whole number, {least} or more.', '请输入不小于 {least} 的整数。'],
      'mistake.integer': ['Enter a whole number from {least} to {most}.', '请输入 {least} 到 {most} 之间的整数。'],
      'mistake.share': ['Enter a percentage above 0 and at most 100.', '请输入大于 0 且不超过 100 的百分比。'],
      'mistake.shareOrNone': ['Enter a percentage from 0 to 100.', '请输入 0 到 100 之间的百分比。'],
      'mistake.belowTrigger': ['Must be below Trigger ({limit}).', '必须小于触发值（{limit}）。'],
      'mistake.atMostTrigger': ['Must not exceed Trigger ({limit}).', '不能大于触发值（{limit}）。'],
      'mistake.retained': [
        'Must be above {limit}%, the recent history that a summary leaves in place.',
        '必须大于 {limit}%，即生成摘要时保留的最近历史所占的比例。',
      ],
      file: [
        'The saved settings have a mistake. Until it is fixed, sessions that start or resume cut nothing.',
        '已保存的设置有误。在更正之前，新建或恢复的会话不会删减任何内容。',
      ],
      'file.corrected': [
        'The saved settings have a mistake. Save to replace them with those below.',
        '已保存的设置有误。保存后将以下方的设置替换。',
      ],
      'file.shape': [
        'In the patch file, “config” is not a set of keys and values.',
        '补丁文件中的“config”不是键值对。',
      ],
      'file.beside': [
        'In the patch file, “{key}” stands beside “config”. Edit the file, and indent it under “config”.',
        '补丁文件中的“{key}”与“config”同级。请编辑该文件，将它缩进到“config”之下。',
      ],
      'file.unknown': ['The patch file sets “{key}”, which is not a setting.', '补丁文件中的“{key}”不是有效的设置项。'],
      'file.value': ['In the patch file, the value of “{key}” is not allowed.', '补丁文件中“{key}”的值无效。'],
      remove: ['Remove “{setting}”', '移除“{setting}”'],
      recommended: ['{profile} (recommended)', '{profile}（推荐）'],
      recommendation: [
        '{profile} is the default. It saved the most on recorded sessions, and needs no tokenizer.',
        '“{profile}”是默认方案，在录制的会话中节省最多，且不需要分词器。',
      ],
      'tokenizer.missing': [
        'This profile cuts nothing without the tokenizer of {model}, which is missing. To get it, run:',
        '此方案需要 {model} 的分词器，否则不会删减任何内容。要获取分词器，请运行：',
      ],
      'tokenizer.unknown': [
        'This profile cuts nothing without a tokenizer, and {model} has none that works. Set “tokenizer” in the patch file.',
        '此方案没有分词器就不会删减任何内容，而 {model} 没有可用的分词器。请在补丁文件中设置“tokenizer”。',
      ],
      compaction: ['Compact history', '压缩历史'],
      'compaction.hint': [
        'Replace old results with placeholders, and summarise at the threshold. When off, only DSH’s own compaction runs. Older sessions follow after a restart.',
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
        'Cuts noise from tool output, keeps source code exact, and clears old results when that pays.',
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
        'Reduces large new results, and clears old ones in batches.',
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
        'As Balanced, but clears old results only when the prices favour it.',
        '与均衡相同，但仅在价格上划算时清理旧结果。',
      ],
      'profile.custom': ['Custom', '自定义'],
      'profile.custom.hint': ['Your own stages and numbers, below.', '使用下方自定义的阶段和数值。'],
      'custom.title': ['Custom profile', '自定义方案'],
      'custom.hint': [
        'A stage acts on text larger than its Trigger, and shortens it to its Target.',
        '内容超过触发值时，该阶段会将其缩短到目标值。',
      ],
      'custom.unit.hint': [
        'Changing it converts them, at the default model’s window of {window} tokens.',
        '切换单位时，将按默认模型 {window} Token 的窗口换算。',
      ],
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
      const inject = () => ({ hooks: { saved: form }, mutate: (edits) => form.mutate(edits) })
      mount('conversation.composer.dock', { order: 10, inject }, Panel)
      mount('settings.section', { order: 50, label: () => ctx.locale.bind(NAME)('title'), inject }, Settings)
    }

    return { inject: ['slots', 'locale', 'configForms'], apply }
  },
})
