// Keeps a live page up to date. The server sends the whole content whenever it changes, and this
// patches the page in place, so that focus, scrolling, selections and typed text survive.

const main = document.querySelector("main");
const longestSilence = 45_000;
let source, timer, failures = 0;

// These say what the reader has done, and not what the server knows.
const readersOwn = (name) => name === "open" || name === "tabindex" || name === "selected";

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || old.matches("select:focus")) return;
  const chosen = old instanceof HTMLSelectElement ? old.value : null;
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name) && !readersOwn(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !readersOwn(name)) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
  if (chosen !== null) old.value = chosen;
}

const keyOf = (node) => node.getAttribute?.("id") ?? "";
const fits = (old, fresh) => old.nodeName === fresh.nodeName && keyOf(old) === keyOf(fresh);

// An element with an ID stays the same element, and is not moved unless the order has changed.
function patchChildren(parent, fresh) {
  const wanted = new Set([...fresh.children].map(keyOf));
  const keyed = new Map();
  for (const child of [...parent.children].filter(keyOf)) {
    if (wanted.has(keyOf(child))) keyed.set(keyOf(child), child);
    else child.remove();
  }
  let next = parent.firstChild;
  const dropUntil = (stop) => {
    while (next && !stop(next)) {
      const dropped = next;
      next = next.nextSibling;
      dropped.remove();
    }
  };
  for (const child of [...fresh.childNodes]) {
    const known = keyed.get(keyOf(child));
    if (known) dropUntil(keyOf);
    else if (child.nodeType === Node.ELEMENT_NODE && !keyOf(child)) dropUntil((node) => node.nodeType === Node.ELEMENT_NODE);
    const old = known ?? next;
    if (!old || !fits(old, child)) {
      parent.insertBefore(child, next);
      continue;
    }
    if (old === next) next = next.nextSibling;
    else parent.insertBefore(old, next);
    patch(old, child);
  }
  dropUntil(() => false);
}

const logs = () => [...main.querySelectorAll("[data-follow]")];

function followLogs(except = []) {
  for (const log of logs()) if (!except.includes(log)) log.scrollTop = log.scrollHeight;
}

function show(html) {
  const scrolledUp = logs().filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight > 24);
  const fresh = document.createElement("template");
  fresh.innerHTML = html;
  patchChildren(main, fresh.content);
  followLogs(scrolledUp);
  main.dispatchEvent(new Event("patched"));
}

function indicate(connected) {
  document.getElementById("pulse").hidden = !connected;
  // One failure may be only a replica handing over.
  document.getElementById("offline").hidden = connected || failures < 2;
}

function heard() {
  failures = 0;
  indicate(true);
  clearTimeout(timer);
  timer = setTimeout(lost, longestSilence);
}

function disconnect() {
  source?.close();
  clearTimeout(timer);
}

// The browser's own retries stop for good at a proxy's error page.
function lost() {
  disconnect();
  failures++;
  indicate(false);
  timer = setTimeout(connect, Math.min(250 * 2 ** failures, 5000));
}

// A hidden tab gives up its connection, as browsers allow only a few to one server.
function connect() {
  disconnect();
  if (document.hidden) return;
  source = new EventSource(location.pathname + location.search);
  source.onmessage = (event) => {
    heard();
    show(JSON.parse(event.data));
  };
  source.addEventListener("same", heard);
  source.addEventListener("reload", () => {
    disconnect();
    location.reload();
  });
  source.onerror = lost;
}

// A filter takes effect as it is typed, by following the address that it would lead to.
function filter(form) {
  const fields = [...new FormData(form)].filter(([, value]) => value !== "");
  history.replaceState(null, "", location.pathname + (fields.length ? "?" + new URLSearchParams(fields) : ""));
  connect();
}

if (main.hasAttribute("data-live")) {
  let typing;
  main.addEventListener("input", ({ target }) => {
    if (!target.form?.hasAttribute("data-instant")) return;
    clearTimeout(typing);
    typing = setTimeout(filter, 150, target.form);
  });
  document.addEventListener("visibilitychange", connect);
  addEventListener("pagehide", disconnect);
  addEventListener("pageshow", (event) => event.persisted && connect());
  followLogs();
  connect();
}
