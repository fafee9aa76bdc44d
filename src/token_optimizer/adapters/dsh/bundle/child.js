// The Python child: started on demand, killed when it hangs, and started again when it is gone.
// channel.py describes the lines that pass between the two.
import { spawn } from 'node:child_process'
import { createInterface } from 'node:readline'

const START_MS = 30_000
const PATIENCE_MS = 1000 * Number(process.env.TOKEN_OPTIMIZER_DSH_TIMEOUT) || START_MS
// A child that keeps failing is left alone for a while, so that it cannot slow every step.
const MAX_FAILURES = 3
const REST_MS = 60_000

export class Child {
  #python
  #home
  #run
  #requests = 0
  #failures = 0
  #lastFailure
  #closed = false

  constructor(python, home) {
    this.#python = python
    this.#home = home
  }

  /**
   * Send the request that `build` makes, and resolve to its result.
   * `build` gets a token of the process, since a new one knows nothing that was sent before.
   * `answer` takes the child's questions, and the child is not timed while it does.
   */
  request(build, answer) {
    return new Promise((resolve, reject) => {
      const run = (this.#run ??= this.#start())
      const request = { ...build(run), id: ++this.#requests }
      run.waiting.set(request.id, { resolve, reject, answer })
      this.#send(run, request)
    })
  }

  /** The child exits when its input ends. */
  close() {
    this.#closed = true
    this.#run?.process.stdin.end()
  }

  #start() {
    if (this.#closed) throw new Error('the plugin has stopped')
    if (this.#failures >= MAX_FAILURES && Date.now() < this.#lastFailure.until) {
      throw this.#lastFailure.error
    }
    // Without -P, a file in the agent's workspace could stand in for one of our modules.
    const child = spawn(this.#python, ['-P', '-m', 'token_optimizer.adapters.dsh', this.#home], {
      env: { ...process.env, DSH_HOME: this.#home },
      stdio: ['pipe', 'pipe', 'inherit'],
      windowsHide: true,
    })
    const run = { process: child, waiting: new Map() }
    child.on('error', (error) => this.#end(run, `cannot be started (${error.code})`))
    child.on('exit', (code, signal) => this.#end(run, `stopped (${signal ?? `exit code ${code}`})`))
    child.stdin.on('error', () => {}) // The exit says it better.
    createInterface({ input: child.stdout }).on('line', (line) => this.#receive(run, line))
    return run
  }

  #send(run, message) {
    const waiter = run.waiting.get(message.id)
    if (!waiter) return
    const patience = run.answered ? PATIENCE_MS : Math.max(PATIENCE_MS, START_MS)
    waiter.timer = setTimeout(() => this.#end(run, 'did not answer in time'), patience)
    run.process.stdin.write(`${JSON.stringify(message)}\n`)
  }

  async #receive(run, line) {
    let message
    try {
      message = JSON.parse(line)
    } catch {
      return // Printed while Python started, before the child took over its output.
    }
    const waiter = run.waiting.get(message?.id)
    if (!waiter) return
    clearTimeout(waiter.timer)
    run.answered = true
    if (message.question) {
      // An error's message may quote the conversation, so only its code is passed on.
      const refusal = (error) => ({ error: error?.code ?? error?.name ?? 'cancelled' })
      waiter.answering = waiter.answer(message.question).catch(refusal)
      return this.#send(run, { id: message.id, answer: await waiter.answering })
    }
    run.waiting.delete(message.id)
    this.#failures = 0
    if ('result' in message) waiter.resolve(message.result)
    else waiter.reject(new Error(message.error))
  }

  #end(run, cause) {
    if (this.#run !== run) return
    this.#run = undefined
    run.process.kill('SIGKILL')
    const error = new Error(`${this.#python} ${cause}`)
    this.#failures += 1
    this.#lastFailure = { error, until: Date.now() + REST_MS }
    for (const { timer, answering, reject } of run.waiting.values()) {
      clearTimeout(timer)
      // A summary that is under way must finish before its step goes on.
      Promise.resolve(answering).then(() => reject(error))
    }
    run.waiting.clear()
  }
}
