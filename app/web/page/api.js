// The server. Addresses are relative, so that the page also works under a proxy's prefix.

export async function fetched(path, options) {
  const response = await fetch(`api/${path}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Is reelmill serve running?");
  });
  if (response.ok) return response;
  if (response.status === 401) location.reload(); // the server then asks for its token, and returns to this search
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? `The server failed (${response.status}).`, { cause: response.status });
}

export const get = async (path, keys = {}, signal = null) =>
  (await fetched(`${path}?${new URLSearchParams(keys)}`, { signal })).json();

export async function post(path, body, signal = null) {
  const headers = { "content-type": "application/json" };
  return (await fetched(path, { method: "POST", headers, body: JSON.stringify(body), signal })).json();
}

export const videoPath = (hit) => `videos/${encodeURIComponent(hit.video_id)}`;
export const keyframeUrl = (hit) => `api/${videoPath(hit)}/keyframes/${hit.clip}`;
export const clipName = (hit) => `${hit.video_id}#${hit.clip}`;
