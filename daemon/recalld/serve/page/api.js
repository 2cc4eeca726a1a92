// Requests to the daemon. A team's token is kept for this tab alone, and never goes into a link.

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (secret) => sessionStorage.setItem("token", secret),
  forget: () => sessionStorage.removeItem("token"),
};

/** The reply's JSON. For a status that is not 200, it has `error` and `status`. */
export async function ask(path, query, { method = "GET", body, secret = token.get() } = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  const url = new URL(`${path}?${new URLSearchParams(given)}`, location.origin + location.pathname);
  const reply = await fetch(url, {
    method,
    body: body && JSON.stringify(body),
    headers: secret ? { Authorization: `Bearer ${asBytes(secret)}` } : {},
    signal: AbortSignal.timeout(30000),
  });
  const data = await reply.json();
  return reply.ok ? data : { error: data.error ?? data.refused[0].message, status: reply.status };
}

/** A header holds bytes, and the daemon reads a token as UTF-8. */
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

/**
 * For a route that is too slow to ask with each refresh. The result gives the latest reply to a
 * query, or null while there is none, and has the page drawn again when one comes.
 */
export function polled(path, everyMs = 15000) {
  let last = {};
  return (query) => {
    const key = JSON.stringify([query, token.get()]);
    if (key !== last.key || Date.now() - last.at > everyMs) {
      const own = (last = { key, at: Infinity, reply: key === last.key ? last.reply : null });
      ask(path, query).catch(() => ({ error: "recalld did not answer, so this is not shown." })).then((reply) => {
        Object.assign(own, { reply, at: Date.now() });
        dispatchEvent(new Event("redraw"));
      });
    }
    return last.reply;
  };
}
