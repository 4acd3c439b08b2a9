// Follows a pod's output. Lines only ever become text nodes.

const keptLines = 5000;
const page = document.getElementById("page");

function span(className, text) {
  return Object.assign(document.createElement("span"), { className, textContent: text });
}

function follow(log) {
  const state = document.getElementById("log-state");
  const say = (className, text) => Object.assign(state, { className, textContent: text });
  const source = new EventSource(log.dataset.source);
  let cause;
  source.addEventListener("lines", ({ data }) => {
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
    for (const { time, container, text } of JSON.parse(data)) {
      log.appendChild(document.createElement("div")).append(span("faint", `${time} ${container} `), text);
    }
    for (let surplus = log.childElementCount - keptLines; surplus > 0; surplus--) log.firstChild.remove();
    if (atEnd) log.scrollTop = log.scrollHeight;
    cause = undefined;
    say("faint", "Following.");
  });
  source.addEventListener("interrupted", ({ data }) => (cause = data));
  source.addEventListener("error", () => {
    const next = source.readyState === EventSource.CLOSED ? "Load the page again." : "Trying again…";
    say("bad", `Stale: ${cause ?? "the console's server does not answer"}. ${next}`);
  });
  source.addEventListener("end", ({ data }) => {
    source.close();
    say("warn", `No more will come: ${data}.`);
  });
}

// A pod that is pending gets its log when it gets a host.
let followed;
function look() {
  const log = document.getElementById("log");
  if (log && log !== followed) follow((followed = log));
}
page.addEventListener("refreshed", look);
look();
