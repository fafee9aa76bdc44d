// Asks for the page again; the server answers 304 until the log has changed.
const indicator = document.getElementById("status");
const advice = document.getElementById("advice");
const NEW_ADDRESS = "open the new address that token-optimizer dashboard printed.";
let version = "";

function report(words, kind = "", next = "") {
  if (indicator.textContent !== words) indicator.textContent = words;
  if (advice.textContent !== next) advice.textContent = next;
  indicator.className = kind;
  advice.hidden = !next;
}

// Replacing the page would take away a selection, or the field that is being filled in.
// The empty page's command is selected to be run, and the page should then show its session.
function isInUse() {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.toString().trim() !== document.querySelector(".command")?.textContent;
  return isSelected || document.activeElement.matches("input, select");
}

function show(next) {
  const main = document.querySelector("main");
  if (next.innerHTML === main.innerHTML) return;
  const focused = document.activeElement.getAttribute("href");
  for (const field of next.querySelectorAll("input[type=search], select")) {
    field.value = main.querySelector(`[name=${field.name}]`)?.value ?? field.value;
  }
  main.replaceWith(next);
  const links = [...next.querySelectorAll("a")];
  links.find((each) => each.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const headers = { "If-None-Match": version };
  const reply = await fetch(location.href, { headers, signal: AbortSignal.timeout(5000) });
  if (reply.status === 304) return report("Live");
  if (reply.status === 403) return report("Restarted", "lost", `The dashboard was restarted: ${NEW_ADDRESS}`);
  if (reply.status === 500) return report("Failed", "lost", "The dashboard's terminal says why.");
  const next = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (isInUse()) return;
  version = reply.ok ? reply.headers.get("ETag") : "";
  show(next.querySelector("main"));
  const status = next.getElementById("status");
  report(status.textContent, status.className);
}

function reportFailure(error) {
  if (error.name === "TimeoutError") report("Not responding", "lost", "These figures may be old.");
  else report("Offline", "lost", `The dashboard has stopped. If you started it again, ${NEW_ADDRESS}`);
}

async function poll() {
  if (document.hidden) version = "";
  else if (isInUse()) report("Paused", "paused");
  else await refresh().catch(reportFailure);
  setTimeout(poll, 1500);
}
setTimeout(poll, 1500);
