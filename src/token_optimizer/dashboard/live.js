// Asks for the page again; the server answers 304 until the log has changed.
const indicator = document.getElementById("status");
let version = "";

function show(next) {
  const main = document.querySelector("main");
  if (next.innerHTML === main.innerHTML) return;
  const focused = document.activeElement.getAttribute("href");
  const offsets = [...main.querySelectorAll(".scroll")].map((each) => each.scrollLeft);
  main.replaceWith(next);
  next.querySelectorAll(".scroll").forEach((each, at) => (each.scrollLeft = offsets[at] ?? 0));
  const links = [...next.querySelectorAll("a")];
  links.find((each) => each.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const reply = await fetch(location.href, { headers: { "If-None-Match": version } });
  if (reply.status === 304) return;
  if (reply.status === 403) throw new Error("another dashboard has taken this port");
  version = reply.ok ? reply.headers.get("ETag") : "";
  show(new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main"));
}

async function poll() {
  if (!document.hidden && getSelection().isCollapsed) {
    const lost = await refresh().then(() => false, () => true);
    indicator.className = lost ? "lost" : "";
    indicator.textContent = lost ? "Offline" : "Live";
  }
  setTimeout(poll, 1500);
}
setTimeout(poll, 1500);
