// Requests to the API. Every failure becomes an Error whose message a person can act on.

// The server gives up on a store after 30 seconds, so a longer silence is not the store's.
const TIMEOUT_SECONDS = 60;

export const get = (path, query = {}) => send(path, query, {});

export const post = (path, body) =>
  send(path, {}, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });

async function send(path, query, request) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  const url = `api/v1/${path.map(encodeURIComponent).join("/")}?${new URLSearchParams(given)}`;
  const abandon = new AbortController();
  const timer = setTimeout(() => abandon.abort(), TIMEOUT_SECONDS * 1000);
  const options = { ...request, signal: abandon.signal };
  let response, text;
  try {
    response = await fetch(url, options);
    // Airflow 3.0 sets no cookie: its UI keeps the login here.
    const token = response.status === 401 && localStorage.getItem("token");
    if (token) response = await fetch(url, { ...options, headers: { ...options.headers, Authorization: `Bearer ${token}` } });
    text = await response.text();
  } catch {
    const fault = abandon.signal.aborted ? `Airflow gave no answer in ${TIMEOUT_SECONDS} seconds.` : "Airflow cannot be reached.";
    throw new Error(`${fault} Check your connection, and that its API server is running.`);
  } finally {
    clearTimeout(timer);
  }
  if (response.status === 401) throw Object.assign(new Error("Your Airflow session has ended. Reload this page to log in again."), { status: 401 });
  const answer = response.headers.get("Content-Type")?.includes("json") ? parsed(text) : null;
  if (response.ok && answer) return answer;
  const detail = Array.isArray(answer?.detail) ? answer.detail.map(({ loc, msg }) => `${loc.at(-1)}: ${msg}.`).join(" ") : answer?.detail;
  const error = new Error(detail ?? `Airflow answered ${response.status}. See the API server's log.`);
  throw Object.assign(error, { status: response.status });
}

// A whole number past 2^53 would be rounded, so it stays the text that was sent.
function parsed(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (key, value, context) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? context.source : value,
  );
}
